"""Finds, for each query, the least budget at which a certificate reaches a given distance."""

from collections.abc import Callable
from itertools import count

import numpy as np

from steadfit.core.arrays import Array

LEAP = 16  # the most that a trial may exceed the largest safe budget by, as a factor: large budgets cost more to prove
SHARED_TRIALS = 3  # the first are powers of two, so that queries share them: more suit many queries, fewer suit few
SECANTS = 8  # after so many trials every other one halves the bracket, which a certificate with steps needs


def least_budget(reach: Callable[[Array, Array], Array], queries: int, most: int) -> Array:
    """`reach(some, budgets)` is 1 at that distance. The result less one falls short; infinity if `most` does too.

    A range grows about in proportion to the budget, so secants need a quarter of the trials of bisection.
    One that grows faster is nearing the budget at which its proof gives out, and follows a hyperbola: 1 / reach is
    about linear in 1 / budget.
    """
    safe, enough = np.zeros(queries), np.full(queries, most + 1.0)
    tried, found = np.zeros((2, queries)), np.zeros((2, queries))  # the last two trials with a finite reach
    for turn in count():
        if not (some := np.flatnonzero(enough - safe > 1)).size:
            break
        (before, last), (earlier, later), low, high = tried[:, some], found[:, some], safe[some], enough[some]
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            secant = last + (1 - later) * (last - before) / (later - earlier)
            hyperbola = 1 / (1 / last + (1 - 1 / later) * (1 / last - 1 / before) / (1 / later - 1 / earlier))
            bends_up = (later / last - earlier / before) * (last - before) > 0
        secant = np.where(bends_up & (hyperbola > 0), hyperbola, secant)
        usable = (secant >= low) & ((secant <= high) | (high > most)) & (turn < SECANTS or turn % 2 == 0)
        trial = np.clip(np.where(usable, np.ceil(secant), (low + high) // 2), 1, np.maximum(LEAP * low, 1))
        trial = np.clip(2 ** np.floor(np.log2(trial)) if turn < SHARED_TRIALS else trial, low + 1, high - 1)
        share = reach(some, trial.astype(np.int64))
        short, finite = share < 1, np.isfinite(share)
        safe[some[short]], enough[some[~short]] = trial[short], trial[~short]
        tried[:, some[finite]], found[:, some[finite]] = (last[finite], trial[finite]), (later[finite], share[finite])
    return np.where(enough > most, np.inf, enough)
