"""The law of an honest row's score, out to its far tails. P-values come from it.

It is kept as quantiles at fixed log odds. On that scale an exponential tail is a straight line, so lines join the
quantiles, and go on past the last.
"""

from dataclasses import dataclass
from math import copysign, erf, log1p, sqrt

import numpy as np

from steadfit.core.arrays import Array, plain
from steadfit.core.runtime.jit import loop

_OUTWARDS = np.array([0.5, 1, 1.5, 2, 2.5, 3, 3.5, 4, 4.5, 5, 5.5, 6, 7, 8, 9, 10, 12, 14, 17, 20])
LOG_ODDS = np.concatenate([-_OUTWARDS[::-1], [0], _OUTWARDS])
TAIL_ROWS = 1.2  # times the root of the rows: so many set a tail's slope. More are surer, but lie less far out
LONGEST_TAIL = 0.25  # of the rows
PRIOR_SLOPE, PRIOR_TAIL_ROWS = 0.6, 5.0  # in noise scales per unit of log odds: between the normal law's and Laplace's
# Beyond these log odds no tail is steeper than the normal law's at five scales: a row just past a hard edge is honest.
FAR_ODDS, LEAST_TAIL_SLOPE = 5.5, 0.2
OVERFIT = 0.8  # over the root of the rows: by this share new scores are larger, as the noise was fitted to the old
MET_ROWS = 0.07  # a score that a share of the trusted rows reach gets a p-value of about this much of it, or more
LEAST_P_VALUE = 1e-300


def _upper_quantiles(score: Array, weight: Array) -> Array:
    """Those above the median, from scores in falling order.

    Past the last few rows they are the posterior predictive ones of an exponential tail with a gamma prior on its rate.
    """
    rows, wanted = float(weight.sum()), 1 / (1 + np.exp(_OUTWARDS))
    reached = (weight.cumsum() - weight / 2) / rows
    share = min(TAIL_ROWS / sqrt(rows), LONGEST_TAIL)
    start = float(np.interp(share, reached, score))
    known = share * rows + PRIOR_TAIL_ROWS
    excess = float(weight @ np.maximum(score - start, 0)) + PRIOR_TAIL_ROWS * PRIOR_SLOPE
    fitted = start + excess * ((share / wanted) ** (1 / known) - 1)
    steepest = LEAST_TAIL_SLOPE * np.maximum(_OUTWARDS - FAR_ODDS, 0)
    fitted = np.maximum.accumulate(fitted - steepest) + steepest
    trusted = score[weight > 0.5]
    met = np.interp(wanted / MET_ROWS * rows, np.arange(1, len(trusted) + 1), trusted) if len(trusted) else fitted
    return np.where(wanted < share, np.maximum(fitted, met), np.interp(wanted, reached, score))


@loop
def _log_odds(score: Array, quantiles: Array, out: Array) -> None:
    """Interpolates, and goes on past the ends. To count the quantiles below a score is faster than to search them."""
    for i in range(len(score)):
        below = 0
        for k in range(1, len(quantiles) - 1):
            below += quantiles[k] < score[i]
        share = (score[i] - quantiles[below]) / max(quantiles[below + 1] - quantiles[below], 1e-300)
        odds = LOG_ODDS[below] + share * (LOG_ODDS[below + 1] - LOG_ODDS[below])
        past = abs(odds) / LOG_ODDS[-1] - 1
        out[i] = copysign(LOG_ODDS[-1] * (1 + log1p(min(past, 1e14))), odds) if past > 0 else odds


@dataclass(frozen=True, eq=False)
class Tails:
    quantiles: Array  # at LOG_ODDS

    def __post_init__(self) -> None:
        if self.quantiles.shape != LOG_ODDS.shape:
            raise ValueError("the noise's tails need a quantile at each of their log odds")

    @classmethod
    def of_scores(cls, score: Array, weight: Array) -> "Tails | None":
        """The scores must be out of sample, and `weight` is the chance that each row is honest. None without rows."""
        used = np.flatnonzero(weight > 1e-3)
        if not len(used):
            return None
        order = used[score[used].argsort()]
        score, weight = score[order] * (1 + min(OVERFIT / sqrt(len(used)), 0.25)), weight[order]
        middle = np.interp(weight.sum() / 2, weight.cumsum() - weight / 2, score)
        below, above = -_upper_quantiles(-score, weight), _upper_quantiles(score[::-1], weight[::-1])
        return cls(np.maximum.accumulate(np.concatenate([below[::-1], [middle], above])))

    @classmethod
    def of_quantiles(cls, normal_scores: Array, quantiles: Array) -> "Tails":
        """From the quantiles of bands. Each tail goes on with the slope that it has beyond a normal score of 1.5."""
        shares = np.array([(1 + erf(score / sqrt(2))) / 2 for score in normal_scores.tolist()])
        odds, outer = np.log(shares / (1 - shares)), int(np.count_nonzero(normal_scores > 1.5))
        below, above = (
            max((quantiles[last] - quantiles[first]) / (odds[last] - odds[first]), LEAST_TAIL_SLOPE)
            for first, last in ((outer, 0), (-1 - outer, -1))
        )
        past = LOG_ODDS - np.clip(LOG_ODDS, odds[0], odds[-1])
        return cls(np.interp(LOG_ODDS, odds, quantiles) + past * np.where(past < 0, below, above))

    def widened(self, other: "Tails") -> "Tails":
        """On each side, the longer of two."""
        lower, upper = np.minimum(self.quantiles, other.quantiles), np.maximum(self.quantiles, other.quantiles)
        return Tails(np.select([LOG_ODDS < 0, LOG_ODDS > 0], [lower, upper], self.quantiles))

    def p_values(self, score: Array, side: int = 0) -> Array:
        """Twice the chance of a score further out in the nearer tail; with a `side`, that of one further there.

        Past the last quantile the log odds grow ever more slowly, so that p-values rank even absurd rows.
        """
        odds = np.empty(len(score))
        _log_odds(plain(score), self.quantiles + 1e-9 * LOG_ODDS, odds)  # ties would leave the interpolation undefined
        chance = 1 / (1 + np.exp(np.minimum(side * odds if side else np.abs(odds), 700)))
        return np.maximum(chance if side else 2 * chance, LEAST_P_VALUE)

    def moments(self, limit: float) -> tuple[float, float]:
        """The mean and variance of the scores, once they are clipped to that size."""
        shares = (np.arange(500) + 0.5) / 500
        scores = np.clip(np.interp(np.log(shares / (1 - shares)), LOG_ODDS, self.quantiles), -limit, limit)
        return float(scores.mean()), float(scores.var())
