"""Which windows of nearest rows make a corridor, and how deep into their sorted labels its ends lie.

A plan depends on the budget and the number of rows alone. Both are rounded to a geometric grid first, so that an
attacker who adds or removes rows can bring about only a few plans.
"""

from math import isqrt, sqrt
from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array

COUNTS = np.unique(np.round(2 ** (np.arange(8 * 48) / 8)).astype(np.int64))  # finer wastes less, and gives more plans
ROWS_PER_CHANGE = 3  # the fewest rows for each one in the budget: with fewer, the ends of a corridor could cross
WINDOW = 6  # in budgets: wider is harder to shift, and clips wider features
SLOPED_SIZES = COUNTS[COUNTS >= 16][::4]  # closer sizes find a tighter one, and take longer
SLOPED_WINDOWS = 8  # more help small budgets and gentle slopes, and take longer
CONFIDENCE = 2.5  # standard errors from the median to a sloped end: fewer are narrower, and clip honest fits more often


class Stage(NamedTuple):
    rows: int  # in the window; all of them, if there are fewer
    depth: int  # the rank of each end, counted from its own side


Plan = tuple[Stage, ...]


def budget_rows(budget: float, rows: int | Array) -> Array:
    """A share, below 1, is rounded up."""
    return np.clip(np.ceil(np.round(budget * np.asarray(rows), 6)) if budget < 1 else budget, 1, COUNTS[-1]).astype(
        np.int64
    )


def _plan(budget: int, rows: int, sloped: bool) -> Plan:
    size = WINDOW * budget + isqrt(rows)
    if not sloped:
        return (Stage(size, max(budget + 1, min(size, rows) // 4)),)
    stages = (Stage(int(k), int((k - CONFIDENCE * sqrt(k)) / 2)) for k in SLOPED_SIZES[rows >= SLOPED_SIZES])
    return tuple(stage for stage in stages if stage.depth > budget)[:SLOPED_WINDOWS] or (Stage(size, budget + 1),)


def plans(budget: float, rows: int, sloped: bool, changed: int = 0) -> list[Plan]:
    """Those of all fits with up to `changed` rows more or fewer. A fit with too few rows has none."""
    counts = np.arange(max(rows - changed, 1), rows + changed + 1)
    # A share must still cover the budget of a larger fit, from which that many rows were removed.
    budgets = np.broadcast_to(budget_rows(budget, (counts + 1) / (1 - budget) if budget < 1 else counts), counts.shape)
    places = np.array([np.searchsorted(COUNTS, budgets), np.searchsorted(COUNTS, counts, "right") - 1])
    places = places[:, counts >= ROWS_PER_CHANGE * budgets]
    distinct = COUNTS[places[:, np.diff(places, prepend=-1).any(axis=0)]]
    return list(dict.fromkeys(_plan(up, down, sloped) for up, down in distinct.T.tolist()))
