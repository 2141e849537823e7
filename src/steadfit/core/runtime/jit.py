"""The decorators that compile kernels with Numba. With NUMBA_DISABLE_JIT=1, kernels run as plain Python.

`_cache`, `_compile_for_args` and the option `_nrt` are private to Numba, which is why pyproject.toml caps its version.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import numba
import numpy as np

from steadfit.core.runtime.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

INTERPRETED = bool(numba.config.DISABLE_JIT)  # type: ignore[attr-defined]
# For indices: Numba skips its test for a negative index if the type is unsigned. Do not use it as a dtype.
uint: Any = int if INTERPRETED else np.uint64

_REORDER = {"reassoc", "contract"}
_NO_ARRAYS = {"fastmath": _REORDER, "_nrt": False, "forceinline": True}


def _as_writable(value: Any) -> Any:
    """A value of the same type to Numba, except that none of its arrays is read-only."""
    if isinstance(value, tuple):
        return getattr(type(value), "_make", tuple)(map(_as_writable, value))
    if isinstance(value, np.ndarray) and value.flags.c_contiguous and not value.flags.writeable:
        return np.empty((0,) * value.ndim, value.dtype) if value.flags.aligned else value
    return value


def _code_for(compiled: Any, *arguments: Any) -> Any:
    """Numba asks this for code when it meets new types. The arrays of a memory-mapped model are read-only.

    They need no code of their own, since kernels write only to arrays that were made for them.
    """
    return type(compiled)._compile_for_args(compiled, *map(_as_writable, arguments))


def _compile(function: Function, **options: Any) -> Function:
    if INTERPRETED:
        return np.errstate(all="ignore")(function)  # compiled code does not warn either
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    compiled: Any = numba.njit(**options)(function)
    compiled._compile_for_args = partial(_code_for, compiled)
    with suppress(RuntimeError):  # the function has no source file
        compiled._cache = KernelCache(function)  # as cache=True does, which offers no choice of class
    return compiled


def kernel(function: Function) -> Function:
    """A serial loop that releases the GIL."""
    return _compile(function)


def vector_kernel(function: Function) -> Function:
    """A kernel whose sums may be reordered into vector instructions. NaN and infinity keep their meaning."""
    return _compile(function, fastmath=_REORDER)


def loop(function: Function) -> Function:
    """A vector kernel that makes no array. Without reference counts it compiles sooner, and costs less to call.

    It is inlined into any kernel that calls it. Otherwise the call could reach either of two compiled copies that round
    differently, and results would depend on which was loaded first.
    """
    return _compile(function, **_NO_ARRAYS)


def formula(function: Function) -> Function:
    """Like `loop`, but only other kernels can call it."""
    return _compile(function, **_NO_ARRAYS, no_cpython_wrapper=True)
