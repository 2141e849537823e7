"""Keeps BLAS to one thread. Its own threads change its rounding, and spin on the cores that ours need."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from threading import Lock
from typing import Any, NamedTuple

from threadpoolctl import ThreadpoolController

LONG = 10_000  # entries: OpenBLAS takes one thread for a shorter vector anyway

_lock = Lock()
_changed: list[list[tuple[Any, int]]] = []  # one for each caller within; the first holds the user's settings


@cache
def lapack() -> Any:
    from scipy.linalg import lapack  # late: it is slow to import, and predictions never need it

    return lapack


class _Libraries(NamedTuple):
    shared: ThreadpoolController  # have one setting for the whole process
    own: ThreadpoolController  # have one for each thread
    none: ThreadpoolController


@cache
def _libraries() -> _Libraries:
    lapack()  # only libraries that are loaded are found
    blas = ThreadpoolController().select(user_api="blas")
    own = blas.select(internal_api="mkl", threading_layer="openmp")
    shared = [each.filepath for each in blas.lib_controllers if each not in own.lib_controllers]
    return _Libraries(blas.select(filepath=shared), own, blas.select(filepath=[]))


@contextmanager
def _in_turn() -> Iterator[list[Any]]:
    """The shared libraries, to one thread at a time.

    threadpoolctl lets the thread that last changed OpenBLAS keep the setting to itself until a `with` block of limits
    ends there. The block over no libraries gives that claim up, and leaves the setting as it is.
    """
    libraries = _libraries()
    with _lock, libraries.none.limit():
        yield libraries.shared.lib_controllers


@contextmanager
def serial_blas() -> Iterator[None]:
    """A shared setting is restored by the last caller to leave, unless the user has changed it since."""
    with _in_turn() as shared:
        before = []
        for library in () if _changed else shared:
            threads = library.num_threads
            library.set_num_threads(1)
            before += [(library, threads)] * (library.num_threads != threads)
        _changed.append(before)
    try:
        with _libraries().own.limit(limits=1):
            yield
    finally:
        with _in_turn():
            for library, threads in _changed.pop():
                if library.num_threads == 1:
                    library.set_num_threads(threads)


def serial_blas_for(rows: int) -> AbstractContextManager[None]:
    return serial_blas() if rows > LONG else nullcontext()
