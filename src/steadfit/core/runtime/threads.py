"""Runs serial kernels over chunks of a fixed size, so that no result depends on the number of threads."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

CHUNK_ROWS = 65_536  # larger chunks spend less time in Python, smaller ones stay in the processor's cache

_limit: ContextVar[int | None] = ContextVar("limit", default=None)  # as `n_jobs`


@cache
def _cores() -> int:
    from joblib import cpu_count  # late, since small work needs no threads

    return cpu_count()


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(1, _cores() - 1), thread_name_prefix="steadfit")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child inherits the pool but not its threads


def _count(n_jobs: int | None) -> int:
    return _cores() if n_jobs is None else max(1, _cores() + 1 + n_jobs) if n_jobs < 0 else min(n_jobs, _cores())


def thread_count(n_jobs: int | None) -> int:
    """None and -1 mean every core, -2 all but one, and so on; but no more than `limited` allows."""
    return 1 if 1 in (n_jobs, _limit.get()) else min(_count(n_jobs), _count(_limit.get()))


@contextmanager
def limited(n_jobs: int | None) -> Iterator[None]:
    """Limits the threads of all work within. Work that has one core keeps to it."""
    before = _limit.set(1 if _limit.get() == 1 else n_jobs)
    try:
        yield
    finally:
        _limit.reset(before)


def _next_result(work: Callable[[Item], Result], waiting: deque[tuple[Future[Result], Item]]) -> Result:
    """Until it is ready, the caller takes items from the pool. Waking a thread in its place can cost a short pass."""
    for k, (future, item) in enumerate(list(waiting)):
        if not waiting[0][0].done() and future.cancel():
            waiting[k] = (own := Future[Result]()), item
            own.set_result(work(item))
    return waiting.popleft()[0].result()


def ordered_map(work: Callable[[Item], Result], items: Iterable[Item], n_jobs: int | None = None) -> Iterator[Result]:
    """`map` on the shared pool and the caller's thread, with few items in flight."""
    threads = thread_count(n_jobs)
    if threads == 1:
        yield from map(work, items)
        return
    ahead = 2 * threads if threads == _cores() else threads
    waiting: deque[tuple[Future[Result], Item]] = deque()
    for item in items:
        if len(waiting) == ahead:
            yield _next_result(work, waiting)
        waiting.append((_pool().submit(work, item), item))
    while waiting:
        yield _next_result(work, waiting)


def map_chunks(
    work: Callable[[slice], Result], rows: int, n_jobs: int | None = None, size: int = CHUNK_ROWS
) -> Iterator[Result]:
    """The results of `work` on consecutive slices of `rows`, in order. A single chunk runs in the caller's thread."""
    chunks = [slice(start, min(start + size, rows)) for start in range(0, max(rows, 1), size)]
    return ordered_map(work, chunks, n_jobs if len(chunks) > 1 else 1)


def read_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """The same items, none of which is None. While the caller uses one, a thread of its own makes the next."""
    if thread_count(None) == 1:
        yield from items
        return
    with ThreadPoolExecutor(1, thread_name_prefix="steadfit") as reader:
        coming = reader.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = reader.submit(next, items, None)
            yield item


def on_one_core(work: Callable[[Item], Result], item: Item) -> Result:
    with limited(1):
        return work(item)
