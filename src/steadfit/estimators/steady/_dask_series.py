"""`smooth(x, y, by=keys)` on Dask: all rows of a key meet in one task, and their values go back to their blocks."""

from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple
from uuid import uuid4
from zlib import crc32

import numpy as np

from steadfit.core.arrays import Array
from steadfit.estimators.inputs import _columns, _dask, _rows
from steadfit.estimators.inputs._columns import Census, Columns
from steadfit.estimators.steady import _series
from steadfit.estimators.steady.regressor import SteadyRegressor

# There are as many shares of the keys as blocks, within these limits. More keep more workers busy and need less memory
# each, but the graph has two tasks for each pair of a block and a share.
LEAST_SHARES, MOST_SHARES = 16, 256


class _Piece(NamedTuple):
    """The rows of one block that belong to one share."""

    places: Array  # in the block
    X: Array
    y: Array
    keys: Array


def _dealt(columns: Columns, shares: int, block: Any, y: Any, by: Any) -> list[_Piece | None]:
    if not len(block):
        return [None] * shares
    X, keys = columns.encode(block), _series.read_keys(by, len(block))
    labels, texts = _rows.column("y", y, len(X), complete=False), np.array(keys.texts, object)
    share = keys.mapped([crc32(text.encode(errors="surrogatepass")) % shares for text in keys.texts])
    members = (np.flatnonzero(share == k) for k in range(shares))
    return [
        _Piece(rows, X[rows], labels[rows], texts[keys.values[rows].astype(np.intp)]) if len(rows) else None
        for rows in members
    ]


def _fitted(plan: _series.Plan, *pieces: _Piece | None) -> dict[int, tuple[Array, Array]]:
    """For each block that has rows of this share, their places and values."""
    filled = {block: piece for block, piece in enumerate(pieces) if piece is not None}
    if not filled:
        return {}
    _, X, y, keys = map(np.concatenate, zip(*filled.values(), strict=True))
    values = _series.each_key(plan, X, [y], _series.read_keys(keys, len(X)))[0][:, 0]
    parts = np.split(values, np.cumsum([len(piece.y) for piece in filled.values()])[:-1])
    return {block: (piece.places, part) for (block, piece), part in zip(filled.items(), parts, strict=True)}


def _of_block(block: int, share: dict[int, tuple[Array, Array]]) -> tuple[Array, Array] | None:
    return share.get(block)


def _returned(rows: int, *parts: tuple[Array, Array] | None) -> Array:
    values = np.full(rows, np.nan)
    for places, found in filter(None, parts):
        values[places] = found
    return values


def smooth_by(x: Any, y: Any, by: Any, hints: dict[str, Any]) -> Any:
    """A lazy array, in the chunks of `x`."""
    if x.ndim == 1:
        x = x.to_frame() if hasattr(x, "to_frame") else x[:, None]
    model, empty, blocks = SteadyRegressor(**hints), _dask.empty_table(x), _dask.Blocks(x, y=y, by=by)
    count_all = partial(blocks.gather, partial(Census.of, categorical=model.categorical), Census.joined)
    columns = _columns.learn_streamed(empty, model.categorical, count_all)
    plan = _series.Plan.of(model.set_params(n_jobs=1), columns)

    graph, shares = dict(blocks.graph), min(max(len(blocks.rows), LEAST_SHARES), MOST_SHARES)
    dealt = blocks.each(graph, partial(_dealt, columns, shares), ["X", "y", "by"])
    pieces = [_dask.add(graph, "piece", [(itemgetter(k), key) for key in dealt]) for k in range(shares)]
    fit = partial(_fitted, plan)
    fitted, name = _dask.add(graph, "fit", [(fit, *share) for share in pieces]), f"steadfit-smooth-{uuid4().hex}"
    for block, rows in enumerate(blocks.rows):
        parts = _dask.add(graph, "part", [(partial(_of_block, block), key) for key in fitted])
        graph[name, block] = (partial(_returned, rows), *parts)
    return _dask.lazy_array(graph, name, (blocks.rows,), np.empty(0))
