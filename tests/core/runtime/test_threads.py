"""Work that the caller shares with the pool."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier, get_ident

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from steadfit.core.runtime import threads
from steadfit.core.runtime.blas import lapack, serial_blas
from steadfit.core.runtime.threads import limited, ordered_map, read_ahead, thread_count


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(threads, "_cores", lambda: 2)
    threads._pool.cache_clear()
    yield
    threads._pool.cache_clear()


@pytest.mark.parametrize("n_jobs", [1, None])
def test_each_item_is_worked_once_and_few_are_read_ahead(n_jobs):
    read, worked = [], []
    items = (read.append(k) or k for k in range(200))
    for k, result in enumerate(ordered_map(lambda item: worked.append(item) or item**2, items, n_jobs)):
        assert result == k**2
        assert len(read) <= k + 5
    assert sorted(worked) == list(range(200))


def test_the_caller_works_beside_the_pool():
    both = Barrier(2, timeout=60)
    workers = set(ordered_map(lambda _: (both.wait(), get_ident())[1], range(2)))
    assert len(workers) == 2
    assert get_ident() in workers


def test_a_limit_holds_within_and_one_core_stays_one():
    with limited(-2):
        assert thread_count(None) == thread_count(2) == 1
    with limited(1), limited(None):
        assert set(ordered_map(lambda _: get_ident(), range(9))) == {get_ident()}
    assert thread_count(None) == 2


def counts():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def limited_to(threads):
    with threadpool_limits(threads, "blas"):
        return counts()


def test_fits_in_two_threads_leave_blas_to_the_user():
    lapack()
    before, wanted, first, second = counts(), limited_to(3), serial_blas(), serial_blas()
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        one.submit(first.__enter__).result()
        other.submit(second.__enter__).result()
        one.submit(first.__exit__, None, None, None).result()
        assert other.submit(counts).result() <= {1}
        other.submit(second.__exit__, None, None, None).result()
        assert counts() == before
        with serial_blas():
            pass
        assert one.submit(limited_to, 3).result() == other.submit(limited_to, 3).result() == wanted
    assert counts() == before


def test_fits_that_overlap_give_blas_its_threads_back():
    lapack()
    with threadpool_limits(2, "blas"):
        before, first, second = counts(), serial_blas(), serial_blas()
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert counts() <= {1}
        assert counts() == before


def test_work_may_use_the_pool_itself():
    assert list(ordered_map(lambda n: sum(ordered_map(abs, range(n))), range(9))) == [sum(range(n)) for n in range(9)]


@pytest.mark.parametrize("bad", range(4))
def test_an_error_in_any_thread_reaches_the_caller(bad):
    with pytest.raises(ZeroDivisionError):
        list(ordered_map(lambda k: 1 / (k - bad), range(9)))


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_reading_ahead_keeps_the_order_and_raises_an_error_in_its_turn(n_jobs):
    readers, seen = set(), []

    def items():
        for item in range(5):
            readers.add(get_ident())
            yield item
        raise ValueError("line 6 is broken")

    with limited(n_jobs), pytest.raises(ValueError, match="line 6"):
        seen.extend(read_ahead(items()))
    assert seen == list(range(5))
    assert (readers == {get_ident()}) == (n_jobs == 1)
