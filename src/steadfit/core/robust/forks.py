"""Finds where the rows fork into an upper and a lower branch, and which branch has fewer rows."""

import numpy as np

from steadfit.core.arrays import Array

FORKED = 0.76  # of the variance, the share that the best cut explains: 0.64 for normal noise, 0.75 for flat noise
LEAST_SHARE = 0.1  # of a run's rows, on the lesser branch
FADE = 0.5  # from one run to the next, of its say in which branch is the lesser


def lesser_branch(residual: Array, run: int) -> Array:
    """Marks the rows on the lesser branch. They must be in order along the curve, and are read `run` at a time."""
    runs, lesser = len(residual) // run, np.zeros(len(residual), np.bool_)
    if not runs:
        return lesser
    run = len(residual) // runs
    start = (len(residual) - runs * run) // 2
    rows = residual[start : start + runs * run].reshape(runs, run)
    rows = rows - rows.mean(axis=1, keepdims=True)
    ordered, below = np.sort(rows, axis=1), np.arange(1, run)
    explained = np.cumsum(ordered, axis=1)[:, :-1] ** 2 * run / (below * (run - below))
    cut, each = explained.argmax(axis=1), np.arange(runs)
    lead = run - 2.0 * (cut + 1)  # of the upper branch
    forked = (explained[each, cut] > FORKED * (rows * rows).sum(axis=1)) & (np.abs(lead) < (1 - 2 * LEAST_SHARE) * run)
    if forked.sum() < max(2, 0.05 * runs):
        return lesser
    upper_leads = FADE ** np.abs(each[:, None] - each) @ (lead * forked) > 0
    upper = rows > ordered[each, cut, None]
    lesser[start : start + runs * run] = (forked[:, None] & (upper != upper_leads[:, None])).ravel()
    return lesser
