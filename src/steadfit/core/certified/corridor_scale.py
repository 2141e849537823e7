"""The length along each input that a corridor counts as equally far, and how far bad rows can change it.

The length is made of order statistics. An attack on q rows adds at most q values and removes at most q, so it shifts
each of them by at most q ranks.
"""

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.certified.corridor_plan import budget_rows

TAIL = 0.05  # of the values at each end, that the spread leaves out: more resist more stray inputs
TAIL_BUDGETS = 3  # and at least so many budgets, up to a quarter of the values: more give the attacker less say


def order_statistic(ordered: Array, rank: int) -> float:
    """Counted from 1. Minus infinity before the first value, and infinity past the last."""
    return -np.inf if rank < 1 else np.inf if rank > len(ordered) else float(ordered[rank - 1])


def median_bounds(ordered: Array, changed: int) -> tuple[float, float]:
    """On the lower median of sorted values, once up to `changed` are removed and up to `changed` are added."""
    middle = (len(ordered) + 1) // 2
    return order_statistic(ordered, middle - changed), order_statistic(ordered, max(middle, 1) + changed)


def _tail_rank(values: int, budget: int) -> int:
    return min(max(int(TAIL * values), TAIL_BUDGETS * budget), values // 4) + 1


def _spread_bounds(x: Array, budgets: Array, changed: int) -> tuple[float, float]:
    """The spread is the distance between the tails. Where that is 0, it is the median distance of the other values."""
    ordered = np.sort(x[~np.isnan(x)]) / 2  # halved, so that no distance overflows
    count = len(ordered)

    def between_tails(rank: int) -> float:
        return 2 * max(order_statistic(ordered, count + 1 - rank) - order_statistic(ordered, rank), 0.0)

    least = between_tails(_tail_rank(count + changed, budgets[1]) + changed)
    most = between_tails(_tail_rank(max(count - changed, 0), budgets[0]) - changed)
    if least > 0:
        return least, most
    common, other = median_bounds(ordered, changed)
    if common != other:
        return 0.0 if changed else np.inf, np.inf
    nearest, farthest = median_bounds(np.sort(2 * np.abs(ordered[ordered != common] - common)), changed)
    if not changed:
        return farthest, farthest
    return 0.0 if most > 0 else max(nearest, 0.0), max(most, farthest)


@np.errstate(over="ignore")
def scale_bounds(X: Array, is_category: Array, budget: float, changed: int = 0) -> Array:
    """(2, inputs): the least and the greatest automatic scale that `changed` rows can bring about.

    Without any, both are the scale of these rows. It is infinite for an input that does not vary.
    """
    if X.shape[1] == 1:  # any scale gives the same windows, so the data need no say
        return np.ones((2, 1))
    budgets = budget_rows(budget, np.array([max(len(X) - changed, 1), len(X) + changed])) * np.ones(2, np.int64)
    each = [
        (1.0, 1.0) if named else _spread_bounds(x, budgets, changed) for x, named in zip(X.T, is_category, strict=True)
    ]
    return np.array(each).T


def rate_of(scale: Array) -> Array:
    """The distance per unit of each input."""
    return 1 / np.maximum(scale, np.finfo(float).tiny)
