"""How kernels are compiled."""

from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from inspect import iscode
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.core.types import unliteral
from numba.extending import is_jitted

Function = TypeVar("Function", bound=Callable[..., Any])

uint: Any = np.uint64  # for indices: Numba skips its test for negative ones on these

_REORDER = {"reassoc", "contract"}
_BARE = {"fastmath": _REORDER, "_nrt": False, "forceinline": True}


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
    """A cache only saves time, so one that is damaged or cannot be written counts as empty."""

    def _index_key(self, sig: Any, codegen: Any) -> tuple[Any, ...]:
        """Numba by itself notices only changes in the kernel's own file."""
        return *super()._index_key(sig, codegen), sha256(repr(_compiled_in(self._py_func)).encode()).hexdigest()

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
    template = compiled.get_call_template  # which would compile it once more for each constant that a kernel passes
    compiled.get_call_template = lambda given, named: template([unliteral(kind) for kind in given], named)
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

    It is inlined into any kernel that calls it. Else that call could reach either of two copies, which round
    differently, according to which was loaded first.
    """
    return _compile(function, **_BARE)


def formula(function: Function) -> Function:
    """Like `loop`, but only for other kernels. Python can call its `py_func`."""
    return _compile(function, **_BARE, no_cpython_wrapper=True)
