"""How kernels are compiled.

A kernel calls only kernels of its own file: Numba's cache does not notice changes in another one.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def _compile(function: Function, **options: Any) -> Function:
    options |= {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no folder for the cache is writable
        return numba.njit(**options)(function)


def kernel(function: Function) -> Function:
    """A serial loop that releases the GIL."""
    return _compile(function)


def vector_kernel(function: Function) -> Function:
    """A kernel whose sums may be reordered into vector instructions. NaN and infinity keep their meaning."""
    return _compile(function, fastmath={"reassoc", "contract"})
