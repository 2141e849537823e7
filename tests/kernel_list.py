"""Finds the package's kernels, and spells their types as core/runtime/signatures.toml does."""

import pkgutil
import re
from importlib import import_module

from numba import types
from numba.extending import is_jitted

import steadfit


def all_kernels():
    names = [module.name for module in pkgutil.walk_packages(steadfit.__path__, "steadfit.")]
    modules = [import_module(name) for name in names if not re.search("__main__|dask", name)]
    return {value for module in modules for value in vars(module).values() if is_jitted(value)}


def name_of(kernel):
    return f"{kernel.py_func.__module__.removeprefix('steadfit.')}.{kernel.py_func.__name__}"


def spelled(kind):
    if isinstance(kind, types.Array):
        if kind.layout != "C" or not (kind.mutable and kind.aligned):
            return f"<{kind}: pass it through plain()>"
        return f"{spelled(kind.dtype)}[{':, ' * (kind.ndim - 1)}::1]"
    if isinstance(kind, types.BaseTuple):
        name = kind.instance_class.__name__ if isinstance(kind, types.BaseNamedTuple) else ""
        return f"{name}({', '.join(map(spelled, kind))}{',' * (len(kind) == 1)})"
    return "b1" if kind == types.boolean else f"{kind.name[0]}{kind.bitwidth // 8}"


def line_for(kernel, argument_types):
    return f'"{name_of(kernel)}" = "{", ".join(map(spelled, argument_types))}"'
