"""The decorators that compile kernels with Numba. With NUMBA_DISABLE_JIT=1, kernels run as plain Python.

The cache class and the option `_nrt` are private to Numba, which is why pyproject.toml caps its version.
"""

from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from inspect import iscode
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import is_jitted

Function = TypeVar("Function", bound=Callable[..., Any])

INTERPRETED = bool(numba.config.DISABLE_JIT)  # type: ignore[attr-defined]
# For indices: Numba skips its test for a negative index if the type is unsigned. Do not use it as a dtype.
uint: Any = int if INTERPRETED else np.uint64

_REORDER = {"reassoc", "contract"}
_NO_ARRAYS = {"fastmath": _REORDER, "_nrt": False, "forceinline": True}


def _compiled_in(function: Any) -> list[object]:
    """The constants and other kernels that become a part of this one's code."""
    code = function.__code__
    found: list[object] = []
    for value in map(function.__globals__.get, code.co_names):
        if is_jitted(value):
            found.append(_compiled_in(value.py_func))
        elif isinstance(value, int | float | tuple | np.ndarray):
            found.append(value.tolist() if isinstance(value, np.ndarray) else value)
    return [code.co_code.hex(), code.co_names, [c for c in code.co_consts if not iscode(c)], *found]


class _ForgivingCache(FunctionCache):
    """Numba's cache, except that one that is damaged or cannot be written counts as empty."""

    def _index_key(self, sig: Any, codegen: Any) -> tuple[Any, ...]:
        """Numba by itself notices only changes in the kernel's own file, and would run stale code after others."""
        return *super()._index_key(sig, codegen), sha256(repr(_compiled_in(self._py_func)).encode()).hexdigest()

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Numba's own method first imports its whole compiler, which makes `steadfit screen` take 35% longer."""
        rtsys.initialize(target_context)
        try:
            return self._load_overload(sig, target_context)
        except Exception:  # a damaged pickle can raise nearly anything
            self._forget()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)
        except Exception:
            self._forget()  # the index is written first, and may now point at an older kernel's code

    def _forget(self) -> None:
        with suppress(OSError):
            self.flush()


def _compile(function: Function, **options: Any) -> Function:
    if INTERPRETED:
        return np.errstate(all="ignore")(function)  # compiled code does not warn either
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    compiled: Any = numba.njit(**options)(function)
    with suppress(RuntimeError):  # no folder for the cache is writable
        compiled._cache = _ForgivingCache(function)  # as cache=True does, which offers no choice of class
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
