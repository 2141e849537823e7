"""Stretches of new rows that lie a little off the model, but for so long that chance cannot explain it.

Means of the scores over windows of each length are compared with the spread of such means. Correlated noise makes that
spread wide. It is measured on differences between adjacent windows, which a shift touches only at its two ends. What
those leave unexplained of the variance that the fit met must be noise that lasts longer still.
"""

from collections.abc import Iterator
from math import sqrt

import numpy as np

from steadfit.core.arrays import Array, median
from steadfit.core.logs.faults.episodes import Episode, best_path, runs
from steadfit.core.watch.tails import Tails

SCORE_LIMIT = 3.5  # scores are clipped so far from their level, so that a few far rows make no shift
LEVEL_ROWS, DISSENTERS = 31, 6  # a level away from 0 is one that all but so many of the rows around reach
FARTHEST_LEVEL = 8.0
LARGE_SHIFT = 3.0  # its ends are found as if it were no larger: a loss in proportion is small where the output is
PRICE_OF_END = 4.0  # in log odds: what a shift must gain by ending before the rows do, or by starting after them
SHORTEST_SHIFT = 16  # rows
SIGNIFICANCE = 4.8  # standard errors of a window's mean. Fewer find smaller shifts, and more false ones
SHORT_WINDOWS = 5.0  # over the root of a window's rows, so many more: short ones are many, and far from normal
LEAST_WINDOWS = 20  # of a length, for their spread to be measured. Longer windows extrapolate it
WINSOR = 9.0  # times the median: the most that one squared difference of windows counts. It is two deviations
DECAY = (0.55, 0.85)  # limits of that extrapolation, as a variance ratio per doubling. Independent rows have 0.5
MODEL_ERROR = 0.08  # in noise scales: the lasting error that any fit may have, however many rows it rests on
FIT_FREEDOM = 10.0  # over the training rows, the variance of the lasting error that their noise left in the fit
MISSING_VARIANCE = 0.1  # of the scores' variance: a file may lack so much without a sign of lasting noise
PRICE_OF_SPLIT = 12.0  # in log odds: what two shifts must gain over one that holds both


def local_level(score: Array) -> Array:
    """It is 0 unless nearly all the scores around a row lie on one side, so that scattered junk does not move it."""
    from scipy.ndimage import rank_filter  # late, since it is slow to import

    low, high = (rank_filter(score, rank, LEVEL_ROWS, mode="mirror") for rank in (DISSENTERS, -1 - DISSENTERS))
    return np.clip(np.maximum(low, 0) + np.minimum(high, 0), -FARTHEST_LEVEL, FARTHEST_LEVEL)


def window_sums(running: Array, length: int) -> Array:
    return running[length:] - running[:-length]


def _haar_variances(running: Array, doublings: int) -> Array:
    """For windows of 1, 2, 4 ... rows: how much of the variance of their means is lost when their length doubles."""
    rows = len(running) - 1
    found: list[float] = []
    while (length := 2 ** len(found)) * LEAST_WINDOWS <= max(rows, LEAST_WINDOWS):
        means = window_sums(running, length) / length
        squares = (means[length:] - means[:-length]) ** 2 / 4
        found.append(float((np.minimum(squares, WINSOR * median(squares)) if length > 4 else squares).mean()))
    later, earlier = sum(found[-2:]), sum(found[-3:-1])
    decay = np.clip(later / earlier, *DECAY) if len(found) > 2 and earlier else DECAY[1]
    return np.concatenate([found, found[-1] * decay ** np.arange(1, doublings - len(found) + 1)])


def mean_variances(score: Array, variance: float, training_rows: int) -> Array:
    """The variance of the mean of 1, 2, 4 ... honest scores in a row. `variance` is that of one, in training."""
    lost = _haar_variances(np.append(0, score.cumsum()), 64)
    unseen = (1 - MISSING_VARIANCE + sqrt(2 / len(score))) * variance - lost.sum()  # with a standard error to spare
    lasting = max(unseen, 0) + MODEL_ERROR**2 + FIT_FREEDOM / training_rows
    return np.maximum(lost[::-1].cumsum()[::-1], variance / 2.0 ** np.arange(len(lost))) + lasting


def _best_stretch(gain: Array) -> tuple[int, int]:
    """The start and stop of the rows whose gains have the largest sum."""
    running = np.append(0, gain.cumsum())
    stop = int((running - np.minimum.accumulate(running)).argmax())
    return int(running[: stop + 1].argmin()), stop


def _candidates(score: Array, variances: Array, side: int) -> Iterator[Episode]:
    """Each run of significant windows, with the ends that a step of its size makes likeliest."""
    running, doublings = np.append(0, score.cumsum()), np.arange(len(variances))
    for length in np.unique(np.geomspace(SHORTEST_SHIFT, len(score), 2 * int(np.log2(len(score))) - 6).round()):
        length = int(length)
        means = window_sums(running, length) / length
        least = (SIGNIFICANCE + SHORT_WINDOWS / sqrt(length)) * sqrt(np.interp(np.log2(length), doublings, variances))
        for sign in (side,) if side else (-1, 1):
            for first, last in zip(*runs(sign * means > least), strict=True):
                first, last, size = max(first - length, 0), last + 2 * length, means[first:last].mean()
                size = sign * min(abs(size), LARGE_SHIFT)
                gains = size * (score[first:last] - size / 2) / variances[0]
                gains[0] += PRICE_OF_END * (first == 0)
                gains[-1] += PRICE_OF_END * (last >= len(score))
                start, stop = _best_stretch(gains)
                if (rows := stop - start) >= SHORTEST_SHIFT:
                    total = running[first + stop] - running[first + start]
                    gain = total**2 / rows / (2 * variances[0]) - PRICE_OF_SPLIT
                    yield Episode(int(first + start), int(first + stop), "shifted", max(gain, 1e-3))


def shifts(score: Array, flagged: Array, tails: Tails, training_rows: int, side: int) -> list[Episode]:
    """`score` is in the order of time, and NaN for rows that say nothing. `side` is the hint `outliers`.

    Rows that are `flagged` by themselves count only near a level, which their neighbours then share.
    """
    rows = np.flatnonzero(~np.isnan(score))
    if len(rows) < SHORTEST_SHIFT:
        return []
    score, (mean, variance) = score[rows], tails.moments(SCORE_LIMIT)
    level = local_level(score)
    level = np.where(np.abs(level) > 1, level, 0.0)
    kept = ~flagged[rows] | (score * level > 0)
    rows, score = rows[kept], (level + np.clip(score - level, -SCORE_LIMIT, SCORE_LIMIT) - mean)[kept]
    if len(rows) < SHORTEST_SHIFT or variance < 1e-6:  # without noise, each row speaks for itself
        return []
    calm = score[np.abs(level[kept]) < LARGE_SHIFT]  # the ends of a large shift would hide a small one
    variances = mean_variances(calm if len(calm) >= SHORTEST_SHIFT else score, variance, training_rows)
    found = best_path(_candidates(score, variances, side))
    return [each._replace(start=int(rows[each.start]), stop=int(rows[each.stop - 1]) + 1) for each in found]
