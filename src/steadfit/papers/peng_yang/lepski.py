"""Lepski's method as Peng and Yang state it: a grid of candidate bandwidths (3.17)-(3.18), and their test (3.21)."""

from math import exp, floor, log

import numpy as np

from steadfit.core.arrays import Array, plain
from steadfit.core.runtime.jit import kernel
from steadfit.papers.windows import Sums


def log_rows(rows: int) -> float:
    """The grid needs log log n to be positive."""
    return log(max(rows, 3))


def _half_length(rows: int) -> int:
    return 2 * floor(log_rows(rows) * log(log_rows(rows)))


def lepski_bandwidths(rows: int, inputs: int, max_smoothness: float) -> Array:
    """The set (3.18) on the unit cube, ascending. It keeps its first candidate however small `max_smoothness` is."""
    half = _half_length(rows)
    top = max(-half, floor(min(half, log_rows(rows) * log(max_smoothness))))
    smoothness = (1 + 1 / log_rows(rows)) ** np.arange(-half, top + 1)
    return max(rows, 3) ** (-1 / (2 * smoothness + inputs))


def smoothness_of_candidate(rows: int, candidate: int) -> float:
    """A `max_smoothness` whose grid ends at the given candidate."""
    return exp((candidate - _half_length(rows) + 0.5) / log_rows(rows))


@kernel
def _disagreement(
    gram: Array, cross: Array, coef: Array, raised: Array, ridge: float, trust: Array, out: Array
) -> None:
    """Candidates run along the last axis of the work arrays, so that the innermost loops vectorise."""
    candidates, terms = raised.shape
    wide, residual, worst = np.empty((terms, candidates)), np.empty(candidates), np.empty(candidates)
    for c in range(len(gram)):
        for k in range(candidates):
            worst[k] = 0.0
            for t in range(terms):
                wide[t, k] = coef[c, k, t] / raised[k, t]
        for narrow in range(candidates):
            if gram[c, narrow, 0, 0] == 0 or trust[c, narrow] == 0:
                continue
            added, count = 0.0, candidates - narrow
            for s in range(terms):
                if gram[c, narrow, s, s] < ridge:
                    added = ridge
            for s in range(terms):
                for k in range(count):
                    residual[k] = cross[c, narrow, s]
                for t in range(terms):
                    entry, wider = gram[c, narrow, s, t] * raised[narrow, t], wide[t, narrow:]
                    for k in range(count):
                        residual[k] -= entry * wider[k]
                scale, seen = trust[c, narrow] / np.sqrt(max(gram[c, narrow, s, s] + added, 1e-300)), worst[narrow:]
                for k in range(count):
                    seen[k] = max(seen[k], abs(residual[k]) * scale)
        for k in range(candidates):
            out[c, k] = worst[k]


def disagreement(sums: Sums, coef: Array, raised: Array, ridge: float, trust: Array) -> Array:
    """For each centre and candidate h, the largest left side of (3.21) over h' <= h, each times the `trust` of its h'.

    `raised` holds h^|s| per candidate and term. In the window sums' scale, the right side is the same for every h':
    C sqrt(log n) times the root of the kernel's mass.
    """
    out = np.empty(coef.shape[:2])
    _disagreement(plain(sums.gram), plain(sums.cross), plain(coef), plain(raised), float(ridge), plain(trust), out)
    return out


def noise_trust(sums: Sums, coef: Array, noise: float, height: float) -> Array:
    """`noise` over each window's own residual scale, and at most 1: a noisy window must disagree by more to count."""
    freedom = np.maximum(sums.weight - height * coef.shape[2], height)
    with np.errstate(over="ignore", invalid="ignore"):
        explained = np.einsum("cks,cks->ck", coef, 2 * sums.cross - np.einsum("ckst,ckt->cks", sums.gram, coef))
        return 1 / np.sqrt(np.fmax((sums.squares - explained) / freedom / noise / noise, 1))


def choose_candidate(scores: Array, limit: float, retreat: Array) -> Array:
    """Column k: the candidate that a grid ending at k chooses.

    That is the widest within `limit`, or else the narrowest; if it is not k, its `retreat` stands in. A candidate
    whose score is NaN is never chosen.
    """
    candidates, narrowest = np.arange(scores.shape[1]), np.argmax(~np.isnan(scores), axis=1)[:, None]
    widest = np.maximum.accumulate(np.where(scores <= limit, candidates, narrowest), axis=1)
    return np.where(widest < candidates, np.maximum(retreat[widest], narrowest), widest)
