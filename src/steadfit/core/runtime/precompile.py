"""Compiles kernels before they are needed, on all cores.

Python calls each kernel with one set of types, and signatures.toml lists them. So kernels can be compiled in any
order and in any process, with no data to run them on.
"""

import tomllib
from collections.abc import Callable
from importlib import import_module
from importlib.resources import files
from typing import Any, NamedTuple

from numba import types

from steadfit.core.runtime.jit import INTERPRETED
from steadfit.core.runtime.processes import map_fits


class Listed(NamedTuple):
    """A line of signatures.toml."""

    name: str
    signature: str

    @property
    def kernel(self) -> Any:
        module, _, name = self.name.rpartition(".")
        return getattr(import_module(f"steadfit.{module}"), name)

    @property
    def argument_types(self) -> tuple[Any, ...]:
        """Numba reads its own signatures by `eval` too. Here the kernel's module supplies the named tuples."""
        return tuple(map(_as_type, eval(f"[{self.signature}]", self.kernel.py_func.__globals__ | vars(types))))

    def is_cached(self) -> bool:
        return self.kernel._cache.holds(self.argument_types, self.kernel.targetctx)

    def compile(self) -> None:
        self.kernel.compile(self.argument_types)


def _as_type(value: Any) -> Any:
    return types.BaseTuple.from_types([*map(_as_type, value)], type(value)) if isinstance(value, tuple) else value


def listed(*groups: str) -> list[Listed]:
    """The kernels in some groups of signatures.toml, or in all."""
    table = tomllib.loads(files(__package__).joinpath("signatures.toml").read_text(encoding="utf-8"))
    return [Listed(*line) for group in groups or table for line in table[group].items()]


def precompile(
    kernels: list[Listed], n_jobs: int | None = None, on_progress: Callable[[float], None] = lambda share: None
) -> int:
    """Compiles those that the cache lacks, and returns how many they were."""
    missing = [] if INTERPRETED else [kernel for kernel in kernels if not kernel.is_cached()]
    for done, _ in enumerate(map_fits(Listed.compile, missing, len(missing), n_jobs), 1):
        on_progress(done / len(missing))
    return len(missing)
