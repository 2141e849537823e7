"""How kernels are compiled.

A kernel calls only kernels of its own file: Numba's cache does not notice changes in another one.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])


class _ForgivingCache(FunctionCache):
    """A cache only saves time, so one that is damaged or cannot be written counts as empty."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Numba's own method first imports its whole compiler, of which compiled code needs only the allocator."""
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
    return _compile(function, fastmath={"reassoc", "contract"})
