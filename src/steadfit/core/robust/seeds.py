"""Chooses the pieces that the fit starts from: those on the backbone, unless a cliff parts them from larger ones."""

from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array, median
from steadfit.core.hints import Hints
from steadfit.core.robust import backbone, rough, strays
from steadfit.core.robust.contest import Contest
from steadfit.core.robust.links import USUAL
from steadfit.core.spline.ruler import Ruler

GOLDEN = (np.sqrt(5) - 1) / 2
AMID = -2  # in `Seeds.block`: a stray row among those of a piece that is held back


class Seeds(NamedTuple):
    trusted: Array  # per row
    block: Array  # per row: the number of its piece if that is held back as a whole, AMID, or -1
    step: Array  # per row: the usual step between its neighbours' labels
    jumps: Array  # places on a single input where the curve itself jumps
    doubtful: bool  # a large piece was kept or held back by its size alone


def _oriented(X: Array, y: Array, rulers: dict[int, Ruler]) -> Array:
    """The inputs on [0, 1], each turned the same way whichever way the user's axis runs."""
    U = np.column_stack([(X[:, j] - ruler.marks[0]) / ruler.span for j, ruler in rulers.items()])
    centred = U - U.mean(axis=0)
    lean = (centred * np.tanh(y)[:, None]).sum(axis=0) + 1e-3 * (centred * centred * centred).sum(axis=0)
    return np.where(lean < 0, 1 - U, U)


def _representatives(U: Array, y: Array) -> tuple[Array, Array]:
    """The rows that stand for the others, in order, and each row's nearest one. Tied rows are in order of y.

    Three rows stand for any number with the same inputs, so that usual steps are those from place to place.
    """
    order = np.lexsort(U.T[::-1]) if U.shape[1] > 1 else np.argsort(U[:, 0], kind="stable")
    first = np.concatenate([[True], (U[order[1:]] != U[order[:-1]]).any(axis=1)])
    own = np.arange(len(y))
    if not first.all():
        order = order[np.lexsort([y[order], np.cumsum(first)])]
        starts, site = np.flatnonzero(first), np.cumsum(first) - 1
        sizes = np.diff(starts, append=len(y))[site]
        thirds = (np.array([1, 0, 2]) + 0.1 + 0.8 * (site[:, None] ** 2 * GOLDEN % 1)) / 3  # as scattered as the rows
        picks = starts[site, None] + (thirds * sizes[:, None]).astype(np.int64)
        own = picks[own, np.abs(y[order[picks]] - y[order, None]).argmin(axis=1)]
    chosen = np.zeros(len(y), np.bool_)
    chosen[own] = True
    stands_for = np.empty(len(y), np.int64)
    stands_for[order] = (np.cumsum(chosen) - 1)[own]
    return order[chosen], stands_for


def _view(U: Array, y: Array, mass: Array, limits: Array, floor: float) -> tuple[Array, Array]:
    """The residuals from the backbone, and the coordinates in which neighbours are sought."""
    if U.shape[1] <= 3:
        return y - backbone.slope_limited(U, y, mass, limits, floor), U
    fitted, importance = backbone.additive(U, y, mass, floor)
    return y - fitted, U[:, np.argsort(-importance, kind="stable")[:4]]


def _jumps(x: Array, piece: Array, r: Array, step: Array) -> Array:
    """Between admitted pieces that meet with no gap. The rows are the admitted ones, in order."""
    jumps = []
    for i in np.flatnonzero(piece[1:] != piece[:-1]):
        before, after = slice(max(i - 5, 0), i + 1), slice(i + 1, i + 7)
        if 5 <= i < len(x) - 6 and (piece[before] == piece[i]).all() and (piece[after] == piece[i + 1]).all():
            rise = abs(median(r[after]) - median(r[before]))
            gap, middle = abs(x[i + 1] - x[i]), x[i] / 2 + x[i + 1] / 2
            if (
                rise > USUAL * step[i - 5 : i + 7].mean()
                and gap < 0.6 * abs(x[i + 6] - x[i - 5])
                and x[i] != middle != x[i + 1]
            ):
                jumps.append(middle)
    return np.sort(np.array(jumps[:64]))


def find_seeds(X: Array, y: Array, mass: Array, rulers: dict[int, Ruler], hints: Hints, floor: float) -> Seeds:
    """`mass` is how much of the data each row stands for; `hints.lipschitz` is in the units of `y`."""
    if len(y) < 6:
        spread = max(median(np.abs(y - median(y))), floor)
        trusted = (np.abs(y - median(y)) < 1e3 * spread) | (len(y) < 4)
        return Seeds(trusted, np.full(len(y), -1), np.full(len(y), spread), np.empty(0), False)
    limits = np.array([hints.lipschitz[j] * ruler.span for j, ruler in rulers.items()])
    U = _oriented(X, y, rulers)
    chosen, stands_for = _representatives(U, y)
    order = np.argsort(stands_for, kind="stable")
    r, V = np.empty(len(y)), U
    r[order], V = _view(U[order], y[order], mass[order], limits, floor)
    V = V[np.searchsorted(stands_for[order], np.arange(len(chosen)))]
    if V.shape[1] > 1:  # a nudge far above rounding error settles ties between distances on a grid
        V = V + 1e-5 * (np.outer(np.arange(len(V)) ** 2 % 9973, GOLDEN ** np.arange(1, V.shape[1] + 1)) % 1)
    if len(chosen) < 6:
        spread = np.maximum(np.full(len(y), 1.7 * median(np.abs(r))), floor)
        return Seeds(np.abs(r) <= USUAL * spread, np.full(len(y), -1), spread, np.empty(0), False)
    # The backbone leans towards a block and blurs its cliff, so it is taken off only where neighbours lie far apart.
    far_apart = U.shape[1] > 3 or min(len(ruler.levels) for ruler in rulers.values()) < backbone.FEW_LEVELS
    distinct = len(chosen) > 0.9 * len(y)
    links, linked, host = strays.link_without(V, (r if far_apart else y)[chosen], floor)
    V, chosen, stands_for = V[linked], chosen[linked], host[stands_for]
    if limits.any() and not far_apart:  # any rise that the user's slope limit allows is no cliff
        allowed = np.abs(V[links.near] - V[:, None]) @ limits
        links = links._replace(along=np.sign(links.height[links.near] - links.height[:, None]) * allowed)
    line = V[:, 0] if V.shape[1] == 1 else None
    if line is not None and distinct and rough.wanders(links.height):
        links = rough.joined_over_low_cliffs(links)
    contest = Contest(links, r[chosen], y[chosen], np.bincount(stands_for, mass), line, hints)
    admitted = contest.run()
    piece, step = links.piece[stands_for], links.step[stands_for]
    follows = np.abs(y - y[chosen][stands_for]) <= USUAL * step
    trusted = admitted[piece] & follows
    if limits.any():
        trusted &= np.abs(r) <= 2 * USUAL * np.maximum(step, median(step)) if limits.all() else True
    jumps = np.empty(0)
    if V.shape[1] == 1 and admitted.sum() > 1 and not limits.any() and not hints.period.any():
        kept = admitted[links.piece]
        jumps = _jumps(X[chosen[kept], next(iter(rulers))], links.piece[kept], y[chosen[kept]], links.step[kept])
    held = ~admitted[piece] & contest.solid[piece]
    return Seeds(trusted, np.where(held, np.where(follows, piece, AMID), -1), step, jumps, contest.doubtful)
