"""The default estimator on Dask arrays and data frames. Dask is imported only once one is passed."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from steadfit.core.steady.sources import Batch, Batches, Result
from steadfit.estimators._rows import checked_batch

FAN_IN = 8  # results joined by one task: more means fewer tasks, each holding more in memory


def is_lazy(X: Any) -> bool:
    return hasattr(X, "__dask_graph__")


def _is_frame(X: Any) -> bool:
    return hasattr(X, "npartitions") and not hasattr(X, "chunks")


def sample_row(X: Any) -> Any:
    """One made-up row with X's columns, for scikit-learn to read their number and names from."""
    if X.ndim != 2:
        raise ValueError(f"X must have shape (rows, inputs), got {X.ndim} dimension(s)")
    return type(X._meta)(np.zeros((1, X.shape[1])), columns=X.columns) if _is_frame(X) else np.zeros((1, X.shape[1]))


def _as_array(values: Any) -> Any:
    import dask.array as da

    if _is_frame(values):
        return values.to_dask_array(lengths=True)
    array = da.asarray(values) if is_lazy(values) else da.from_array(np.asarray(values), chunks=-1)
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape[0]) else array


def aligned(X: Any, **columns: Any) -> tuple[Any, ...]:
    """X and the columns as Dask arrays with the same chunks of whole rows."""
    X, arrays = _as_array(X).rechunk({1: -1}), []
    for name, values in columns.items():
        array = None if values is None else _as_array(values)
        if array is not None and array.shape not in ((len(X),), (len(X), 1)):
            raise ValueError(f"{name} must have one value for each of the {len(X)} rows of X, got shape {array.shape}")
        arrays.append(None if array is None else array.reshape(-1).rechunk((X.chunks[0],)))
    return X, *arrays


def _blocks(arrays: tuple[Any, ...]) -> list[tuple[Any, ...]]:
    count = arrays[0].numblocks[0]
    return list(zip(*([None] * count if a is None else a.to_delayed().ravel() for a in arrays), strict=True))


def _total_of_block(
    work: Callable[[Batch], Result], join: Callable[[Result, Result], Result], *block: Any
) -> Result | None:
    batch = checked_batch(block[0].shape[1], *block)
    return Batches(lambda: [batch], 1).total(work, join)


def _join_some(join: Callable[[Result, Result], Result], *results: Result | None) -> Result | None:
    present = [result for result in results if result is not None]
    return reduce(join, present) if present else None


class Blocks:
    """A source whose rows stay on the workers. Only the work and its small results travel."""

    def __init__(self, arrays: tuple[Any, ...]) -> None:
        self.blocks = _blocks(arrays)

    def total(self, work: Callable[[Batch], Result], join: Callable[[Result, Result], Result]) -> Result | None:
        from dask import delayed

        task, gather = delayed(partial(_total_of_block, work, join)), delayed(partial(_join_some, join))
        results = [task(*block) for block in self.blocks]
        while len(results) > 1:
            results = [gather(*results[start : start + FAN_IN]) for start in range(0, len(results), FAN_IN)]
        return results[0].compute()


def map_rows(work: Callable[..., tuple[Any, ...]], arrays: tuple[Any, ...], dtypes: tuple[Any, ...]) -> tuple[Any, ...]:
    """Lazy arrays of what `work` returns for each block: one value per row in each."""
    import dask.array as da
    from dask import delayed

    task = delayed(work, nout=len(dtypes))
    results = [tuple(task(*block)) for block in _blocks(arrays)]
    return tuple(
        da.concatenate(
            [da.from_delayed(r[k], (rows,), dtype) for r, rows in zip(results, arrays[0].chunks[0], strict=True)]
        )
        for k, dtype in enumerate(dtypes)
    )
