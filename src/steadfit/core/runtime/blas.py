"""Keeps BLAS to one thread. Its own threads change its rounding, and spin on the cores that ours need."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from threading import Lock
from typing import Any

from threadpoolctl import ThreadpoolController

LONG = 10_000  # entries: OpenBLAS takes one thread for a shorter vector anyway

_lock = Lock()
_limits: list[Any] = []  # one for each caller within: the first can restore the user's setting


@cache
def lapack() -> Any:
    from scipy.linalg import lapack  # late: it is slow to import, and predictions never need it

    return lapack


@cache
def _libraries() -> ThreadpoolController:
    lapack()  # only libraries that are loaded are found
    return ThreadpoolController()


@contextmanager
def serial_blas() -> Iterator[None]:
    """The setting is the whole process's, so it is the last caller to leave who restores it."""
    libraries = _libraries()
    with _lock:
        _limits.append(None if _limits else libraries.limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _lock:
            if first := _limits.pop():
                first.restore_original_limits()


def serial_blas_for(rows: int) -> AbstractContextManager[None]:
    return serial_blas() if rows > LONG else nullcontext()
