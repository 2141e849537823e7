"""How lively a log is from row to row: a product of factors, each kept if it predicts rows that it has not seen."""

from collections.abc import Iterator, Sequence

import numpy as np

from steadfit.core.arrays import Array, total

HALF_WINDOWS = (10, 40, 250)  # rows on each side, over which volatility may be averaged
AS_IF_TYPICAL = 3.0  # rows of typical size that are added to each average: more follow changes less closely
LOUDEST_ROW = 6.0  # times the volatility so far: the most that one row counts for
CALMEST = 0.1  # of the mean: a quieter row counts as this, so that exact rows do not rule the fit
FACTOR_PRICE = 4.0  # the log-likelihood that it must gain


def running_sum(values: Array, half_window: int) -> Array:
    """Over each row and so many on either side."""
    sums = np.concatenate([np.zeros(half_window + 1), np.cumsum(values)])
    sums = np.concatenate([sums, np.full(half_window, sums[-1])])
    return sums[2 * half_window + 1 :] - sums[: len(values)]


def _others_mean(sums: Array, rows: Array, size: Array, weight: Array) -> Array:
    return (np.maximum(sums - size * weight, 0) + AS_IF_TYPICAL) / (rows - weight + AS_IF_TYPICAL)


def _by_window(size: Array, weight: Array, slow: bool) -> Iterator[Array]:
    for half in HALF_WINDOWS[slow:]:
        if 4 * half < len(size):
            yield _others_mean(running_sum(size * weight, half), running_sum(weight, half), size, weight)


def _by_class(size: Array, weight: Array, classes: Sequence[Array]) -> Iterator[Array]:
    for own in classes:
        yield _others_mean(np.bincount(own, size * weight)[own], np.bincount(own, weight)[own], size, weight)


def _best(factors: Iterator[Array], size: Array, weight: Array) -> Array | float:
    """Under Laplace's law, which a few wild rows cannot sway."""
    best: Array | float = 1.0
    least = total(weight * size) - FACTOR_PRICE
    for factor in factors:
        if (loss := total(weight * (size / factor + np.log(factor)))) < least:
            best, least = factor, loss
    return best


def volatility_of(error: Array, weight: Array, before: Array, classes: Sequence[Array], slow: bool) -> Array:
    """The mean size of each row's `error`, as the other rows tell it. `before` is the last such estimate.

    Each of `classes` sorts the rows into kinds that may differ in volatility, such as the hours of the day. With
    `slow` the shortest window is not tried, since a cluster of junk would fill it.
    """
    size = np.minimum(np.abs(error), LOUDEST_ROW * before)
    mean = total(size * weight) / total(weight) + 1e-300
    size = size / mean
    factor = np.ones(len(size)) * _best(_by_class(size, weight, classes), size, weight)
    size = size / factor
    return mean * np.maximum(factor * _best(_by_window(size, weight, slow), size, weight), CALMEST)
