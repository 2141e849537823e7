"""Spreads many small fits over processes: they hold the GIL for too much of their time to gain from threads.

This process works along with its helpers, so it loses nothing while they start. That needs an executor of our own:
joblib's `Parallel` leaves the caller idle, and shares its one set of workers with the user's code.
"""

import logging
import os
import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import suppress
from functools import lru_cache
from multiprocessing import Pipe, current_process, parent_process
from threading import Thread
from time import perf_counter
from typing import Any, TypeVar

from steadfit.core.runtime.threads import on_one_core, thread_count

Item = TypeVar("Item")
Result = TypeVar("Result")

WORTH_STARTING = 1.5  # seconds of work left. A helper spends about one on its imports, so less would be a loss
WORTH_SENDING = 0.02  # the same, for helpers that are running
IDLE = 300.0  # seconds after which helpers without work end, and free their memory
AHEAD = 3  # items sent to each helper: more hide the time that sending takes, and leave this process idle at the end
WAITING = 256  # results held behind an unfinished one: enough to go on while helpers start
TASK_ROWS, ROWS_PER_FIT = 6000, 200  # the rows of one item, where each fit counts as so many more. See `in_tasks`
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "POLARS_MAX_THREADS"), "1")


def _start_helper(lifeline: Any) -> None:
    """Ctrl-C reaches every process of a terminal, but is the caller's to handle. A helper ends when the caller does."""

    def end_with_caller() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv_bytes()  # nothing is ever sent: this returns once the caller's end is closed
        os._exit(0)

    logging.getLogger("steadfit").disabled = True  # the caller says that kernels are compiling
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=end_with_caller, daemon=True).start()


class _Helpers:
    """Processes that start when they are first sent work."""

    def __init__(self, count: int) -> None:
        self.count, self._last_used = count, -IDLE
        self._pool: Any = None
        self._lifeline: Any = None

    def are_worth(self, seconds: float) -> bool:
        running = self._pool is not None and perf_counter() - self._last_used < IDLE
        return seconds >= (WORTH_SENDING if running else WORTH_STARTING)

    def submit(self, work: Callable[[Item], Result], item: Item) -> Future[Result]:
        from joblib.externals.loky import ProcessPoolExecutor  # late, since most runs need no helper

        self._last_used, self._lifeline = perf_counter(), self._lifeline or Pipe(duplex=False)
        if self._pool is not None:
            with suppress(BrokenExecutor):  # a helper has died since, so new ones start
                return self._pool.submit(on_one_core, work, item)
        self._pool = ProcessPoolExecutor(
            self.count, timeout=IDLE, initializer=_start_helper, initargs=self._lifeline[:1], env=ONE_THREAD
        )
        return self._pool.submit(on_one_core, work, item)

    def stop(self) -> None:
        pool, self._pool = self._pool, None
        if pool is not None:
            pool.shutdown(kill_workers=True)


_helpers = lru_cache(maxsize=1)(_Helpers)

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_helpers.cache_clear)


def in_tasks(sizes: Iterable[int]) -> Iterator[range]:
    """Groups consecutive fits of so many rows into tasks: larger ones cost less to send, smaller ones end together."""
    start, end, rows = 0, 0, 0
    for end, size in enumerate(sizes, 1):
        if (rows := rows + size + ROWS_PER_FIT) >= TASK_ROWS:
            yield range(start, end)
            start, rows = end, 0
    if start < end:
        yield range(start, end)


def _here(work: Callable[[Item], Result], item: Item) -> Future[Result]:
    """An error waits its turn, as a helper's does, so that the first one is raised whoever met it."""
    done: Future[Result] = Future()
    try:
        done.set_result(on_one_core(work, item))
    except Exception as error:
        done.set_exception(error)
    return done


def _shared(work: Callable[[Item], Result], items: Iterator[Item], left: int, helpers: _Helpers) -> Iterator[Result]:
    """If a helper dies, this process does the work that was lost, and then the rest."""
    waiting: deque[tuple[Future[Result], list[Item]]] = deque()  # with the item, if it was sent
    sent: list[Future[Result]] = []
    count = helpers.count

    def next_result() -> Result:
        nonlocal count
        future, item = waiting.popleft()
        if not (item and isinstance(future.exception(), BrokenExecutor)):
            return future.result()
        count = 0
        helpers.stop()
        return on_one_core(work, item[0])

    try:
        for item in items:
            sent, left = [future for future in sent if not future.done()], left - 1
            if len(sent) < count * min(AHEAD, left):
                sent.append(helpers.submit(work, item))
                waiting.append((sent[-1], [item]))
            else:
                waiting.append((_here(work, item), []))
            while waiting and (waiting[0][0].done() or len(waiting) > WAITING + AHEAD * count):
                yield next_result()
        while waiting:
            yield next_result()
    except (KeyboardInterrupt, SystemExit):
        helpers.stop()
        raise
    finally:
        if parent_process():  # a process that multiprocessing started waits for its own children before it ends
            helpers.stop()


def map_fits(
    work: Callable[[Item], Result], items: Iterable[Item], count: int, n_jobs: int | None = None
) -> Iterator[Result]:
    """`map` over `count` items, which brings in other processes once the first items show that this will pay.

    `work`, the items and the results must pickle. Few items are in flight.
    """
    items, spent = iter(items), 0.0
    cores = 1 if count < 4 or current_process().daemon else thread_count(n_jobs)  # a daemon may start no process
    for timed, item in enumerate(items):
        start = perf_counter()
        result = work(item)
        spent += perf_counter() - start if timed else 0  # the first item loads or compiles the kernels
        yield result
        left = count - timed - 1
        if min(cores, left) > 1 and (helpers := _helpers(cores - 1)).are_worth(spent * left / max(timed, 1)):
            yield from _shared(work, items, left, helpers)
