"""The default estimator on Dask arrays and data frames. Dask is imported only once one is passed.

Tasks are written straight into one graph. Data frames are not optimised first: Dask would then read and shuffle X and y
apart, and their rows could come out in different orders.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import cache, partial, reduce
from itertools import pairwise
from operator import call, itemgetter
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.passes.sources import Batch, Batches, Result
from steadfit.estimators.inputs._cells import as_array

FAN_IN = 8  # results joined by one task: more means fewer tasks, each holding more in memory

Graph = dict[Hashable, Any]


def is_lazy(X: Any) -> bool:
    return _is_frame(X) or (hasattr(type(X), "to_delayed") and hasattr(type(X), "map_blocks"))


def _is_frame(X: Any) -> bool:
    return hasattr(type(X), "map_partitions")


def empty_table(X: Any) -> Any:
    """X's columns and their types, with no rows."""
    if X.ndim != 2:
        raise ValueError(f"X must have shape (rows, inputs), got {X.ndim} dimension(s)")
    if _is_frame(X):
        import pandas as pd

        return pd.concat([pd.Series(dtype=dtype) for dtype in X.dtypes], axis=1).set_axis(X.columns, axis=1)
    if np.isnan(X.shape[1]):
        raise ValueError("the number of inputs in X is unknown; call X.compute_chunk_sizes() first")
    return np.empty((0, X.shape[1]), X.dtype)


def add(graph: Graph, label: str, tasks: Sequence[tuple[Any, ...]]) -> list[Hashable]:
    """Puts tasks, each a function and the keys of its arguments, into the graph. Returns their keys."""
    name = f"steadfit-{label}-{uuid4().hex}"
    keys: list[Hashable] = [(name, i) for i in range(len(tasks))]
    graph.update(zip(keys, tasks, strict=True))
    return keys


def _same(value: Any) -> Any:
    return value


def _constant(graph: Graph, value: Any) -> Hashable:
    """A value that is sent once, however many tasks use it."""
    return add(graph, "constant", [(partial(_same, value),)])[0]


def _compute(graph: Graph, key: Hashable) -> Any:
    from dask.delayed import Delayed

    return Delayed(key, graph).compute()


@cache
def _array_type() -> Any:
    import dask.array as da
    from dask.delayed import Delayed

    class Array(da.Array):
        __dask_optimize__ = staticmethod(Delayed.__dask_optimize__)

    return Array


def lazy_array(graph: Graph, name: str, chunks: tuple[Any, ...], like: Array) -> Any:
    """A Dask array whose tasks are sent as they stand, as those of the passes are.

    A plain one fuses the user's tasks but keeps their keys, so the scheduler would meet two tasks under one key.
    """
    return _array_type()(graph, name, chunks, meta=like)


class _Chunks(NamedTuple):
    keys: list[Hashable]
    rows: tuple[Any, ...]  # in each chunk; NaN if unknown


def _chunks(graph: Graph, values: Any) -> _Chunks:
    """Adds a lazy collection to the graph, in chunks of whole rows."""
    from dask.core import flatten

    if not _is_frame(values) and values.ndim == 2:
        values = values.rechunk({1: -1})
    graph.update(values.__dask_graph__())
    keys = list(flatten(values.__dask_keys__()))
    return _Chunks(keys, (np.nan,) * len(keys) if _is_frame(values) else values.chunks[0])


def _counted(graph: Graph, columns: dict[str, _Chunks]) -> dict[str, _Chunks]:
    """The same chunks with known sizes, from at most one pass."""
    unknown = [key for chunks in columns.values() if np.isnan(chunks.rows).any() for key in chunks.keys]
    if not unknown:
        return columns
    scratch = dict(graph)
    counts = add(scratch, "rows", [(len, key) for key in unknown])
    rows = dict(zip(unknown, _compute(scratch, add(scratch, "list", [(list, counts)])[0]), strict=True))
    return {
        name: _Chunks(chunks.keys, tuple(rows.get(key, size) for key, size in zip(*chunks, strict=True)))
        for name, chunks in columns.items()
    }


def _cut(start: int, stop: int, *blocks: Any) -> Array:
    """Rows `start` to `stop` of the blocks laid end to end."""
    parts = []
    for block in blocks:
        parts.append(as_array(block)[max(start, 0) : stop])
        start, stop = start - len(block), stop - len(block)
    join: Any = np.ma.concatenate if any(map(np.ma.isMaskedArray, parts)) else np.concatenate
    return join([part for part in parts if len(part)] or [np.empty(0)])


def _recut(graph: Graph, column: _Chunks, rows: tuple[int, ...]) -> list[Hashable]:
    """The keys of the column in chunks of so many rows."""
    if column.rows == rows:
        return column.keys
    old, new, tasks = np.cumsum([0, *column.rows]), np.cumsum([0, *rows]), []
    for start, stop in pairwise(new):
        first, last = np.searchsorted(old, start, "right") - 1, np.searchsorted(old, stop)
        tasks.append((partial(_cut, start - old[first], stop - old[first]), *column.keys[first:last]))
    return add(graph, "cut", tasks)


def _total_of_block(
    read: Callable[..., Batch], work: Callable[[Batch], Result], join: Callable[[Result, Result], Result], *block: Any
) -> Any:
    return Batches(lambda: [read(*block)], 1).total(work, join)


def _unless_empty(work: Callable[..., Result], *block: Any) -> Result | None:
    return work(*block) if len(block[0]) else None


def _join_some(join: Callable[[Result, Result], Result], *results: Result | None) -> Result | None:
    present = [result for result in results if result is not None]
    return reduce(join, present) if present else None


def _map_block(work: Callable[..., Any], empty: tuple[Array, ...], X: Any, *columns: Any) -> tuple[Array, ...]:
    if not len(X):
        return empty
    results = work(X, *columns)
    return tuple(results) if isinstance(results, tuple) else (results,)


class Blocks:
    """Rows that stay on the workers. Only the work and its small results travel."""

    def __init__(self, X: Any, **columns: Any) -> None:
        """Each column has one value per row, in Dask or in memory, or is None. A weight may be one number."""
        self.graph: Graph = {}
        lazy = {name: values for name, values in columns.items() if is_lazy(values)}
        for name, values in lazy.items():
            if not (values.ndim == 1 or (values.ndim == 2 and values.shape[1] == 1)):
                raise ValueError(f"{name} must have one value for each row of X, in a single column")
        chunks = {name: _chunks(self.graph, values) for name, values in {"X": X, **lazy}.items()}
        if columns:
            chunks = _counted(self.graph, chunks)
        self.rows, self.keys = chunks["X"].rows, {"X": chunks["X"].keys}
        for name, values in columns.items():
            self.keys[name] = self._beside(name, chunks.get(name, values))

    def _beside(self, name: str, values: Any) -> list[Hashable]:
        """The keys of a column, in the chunks of X."""
        if (values is None and name != "y") or (np.isscalar(values) and name == "sample_weight"):
            return [_constant(self.graph, values)] * len(self.rows)
        rows, lazy = sum(self.rows), isinstance(values, _Chunks)
        shape = (sum(values.rows),) if lazy else np.shape(values)
        if shape not in ((rows,), (rows, 1)):
            got = "None" if values is None else f"shape {shape}"
            raise ValueError(f"{name} must have one value for each of the {rows} rows of X, got {got}")
        if lazy:
            return _recut(self.graph, values, self.rows)
        parts = np.split(as_array(values), np.cumsum(self.rows)[:-1])
        return add(self.graph, name, [(partial(_same, part),) for part in parts])

    def each(self, graph: Graph, work: Callable[..., Any], columns: Sequence[str]) -> list[Hashable]:
        shared, blocks = _constant(graph, work), zip(*(self.keys[name] for name in columns), strict=True)
        return add(graph, "block", [(call, shared, *block) for block in blocks])

    def gather(self, work: Callable[..., Result], join: Callable[[Result, Result], Result], *columns: str) -> Any:
        """Joins what `work` makes of each block of X and these columns. None without rows."""
        graph, gather = dict(self.graph), partial(_join_some, join)
        keys = self.each(graph, partial(_unless_empty, work), ["X", *columns])
        while len(keys) > 1:
            keys = add(graph, "join", [(gather, *keys[i : i + FAN_IN]) for i in range(0, len(keys), FAN_IN)])
        return _compute(graph, keys[0])

    def map(self, work: Callable[..., Any], empty: tuple[Array, ...], *columns: str) -> tuple[Any, ...]:
        """Lazy arrays of what `work` makes of X and these columns. `empty` is its result for no rows."""
        graph, arrays = dict(self.graph), []
        keys = self.each(graph, partial(_map_block, work, empty), ["X", *columns])
        for k, like in enumerate(empty):
            name, across = f"steadfit-result-{uuid4().hex}", like.shape[1:]
            tasks: Graph = {(name, i, *[0] * len(across)): (itemgetter(k), key) for i, key in enumerate(keys)}
            arrays.append(lazy_array(graph | tasks, name, (self.rows, *((size,) for size in across)), like))
        return tuple(arrays)


class BlockSource(NamedTuple):
    """The source of a fit. `read` makes a batch of a block's X and of the columns `beside` it."""

    blocks: Blocks
    read: Callable[..., Batch]
    beside: tuple[str, ...] = ("y", "sample_weight", "groups")

    def total(self, work: Callable[[Batch], Result], join: Callable[[Result, Result], Result]) -> Result | None:
        return self.blocks.gather(partial(_total_of_block, self.read, work, join), join, *self.beside)
