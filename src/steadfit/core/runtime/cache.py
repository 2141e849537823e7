"""Keeps compiled kernels on disk. It builds on classes that are private to Numba."""

import logging
from contextlib import suppress
from functools import cache
from hashlib import sha256
from inspect import iscode
from typing import Any

import numpy as np
from numba.core.caching import CompileResultCacheImpl, FunctionCache, NullCache
from numba.core.runtime import rtsys
from numba.extending import is_jitted

NOTICE = "steadfit is compiling its numerical kernels, which can take half a minute. Later runs reuse them."


@cache
def _give_notice() -> None:
    """Once a process. A log record reaches standard error by default, and unlike a warning is never made an error."""
    logging.getLogger("steadfit").warning(NOTICE)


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


class _Folder(FunctionCache):
    """Numba's cache in the first of its folders that is writable, except that a damaged one counts as empty."""

    def _index_key(self, sig: Any, codegen: Any) -> tuple[Any, ...]:
        """Numba by itself notices only changes in the kernel's own file, and would run stale code after others."""
        return *super()._index_key(sig, codegen), sha256(repr(_compiled_in(self._py_func)).encode()).hexdigest()

    def holds(self, sig: Any, target_context: Any) -> bool:
        try:
            return self._cache_file.load(self._index_key(sig, target_context.codegen())) is not None
        except Exception:
            return False

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Numba's own method first imports its whole compiler, which makes `steadfit screen` take 35% longer."""
        rtsys.initialize(target_context)
        try:
            found = self._load_overload(sig, target_context)
        except Exception:  # a damaged pickle can raise nearly anything
            self._forget()
            return None
        # Two processes that compile a kernel for different types at once may write to the same file.
        return found if found is not None and found.signature.args == tuple(sig) else None

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)
        except Exception:
            self._forget()  # the index is written first, and may now point at an older kernel's code

    def _forget(self) -> None:
        with suppress(OSError):
            self.flush()


class _WritableOrNot(CompileResultCacheImpl):
    _locator_classes: Any = tuple(
        type(locator.__name__, (locator,), {"ensure_cache_path": lambda self: None})
        for locator in CompileResultCacheImpl._locator_classes
    )


class _FirstFolder(_Folder):
    """NUMBA_CACHE_DIR, or else the folder beside the source. Numba would pass over it if it is read-only."""

    _impl_class: Any = _WritableOrNot


class KernelCache(NullCache):
    """Reads a cache that another user has filled, as in a container image, and writes where it can."""

    def __init__(self, function: Any) -> None:
        self._folders: list[_Folder] = [_FirstFolder(function)]
        with suppress(RuntimeError):  # no folder is writable
            if (writable := _Folder(function)).cache_path != self.cache_path:
                self._folders.append(writable)

    @property
    def cache_path(self) -> str:
        return self._folders[-1].cache_path

    def holds(self, sig: Any, target_context: Any) -> bool:
        return any(folder.holds(sig, target_context) for folder in self._folders)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Numba compiles the kernel if this returns None."""
        for folder in self._folders:
            if (found := folder.load_overload(sig, target_context)) is not None:
                return found
        _give_notice()
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        self._folders[-1].save_overload(sig, data)
