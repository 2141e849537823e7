"""The search for a second population, which passes for wide or lopsided noise when judged row by row.

Where the residuals are not normal, two curves are fitted; the second is believed only if it stands clear of the first.
"""

from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array, median
from steadfit.core.robust.mixture import Mixture
from steadfit.core.robust.normality import looks_normal
from steadfit.core.robust.rival import CLEAR, Rival
from steadfit.core.robust.rounds import Rounds

EVEN = 0.42  # a second population with a larger share is as good a claim to the truth as the first
NARROWER = 2.0  # how many times less noise a fit from the densest rows must have, to replace the first
WIDEST = 2.0  # a second population with more noise than this, over the first's, is a tail and not a curve


class Finding(NamedTuple):
    rounds: Rounds
    rival: Rival | None
    doubtful: bool  # two populations are about equally large


def seek_rival(rounds: Rounds) -> Finding:
    if rounds.sample.hints.side or looks_normal(rounds):
        return Finding(rounds, None, False)
    mixture = Mixture(rounds)
    core = mixture.rounds.copy()
    return _second_curve(rounds, mixture) or Finding(_narrowed(rounds, core) or _calmed(rounds, core), None, False)


def _regrown(rounds: Rounds, kept: Array, scale: Array) -> Rounds:
    again = rounds.copy()
    again.seeded, again.trust, again.scale = again.seeded & kept, again.trust * kept, scale
    again.run(careful=0)
    return again


def _narrowed(rounds: Rounds, core: Rounds) -> Rounds | None:
    """Where neighbours lie far apart, seeds take in bad rows, and these pass for a long tail around a narrow `core`.

    The fit is grown again from that core. A real tail comes back, because it thins out steadily from there. Skewed
    noise and many zeros make a core too, but with all other rows on one side, or of one repeated value.
    """
    if len(rounds.sample.rulers) == 1 or rounds.fixed.any() or median(rounds.scale / core.scale) < NARROWER:
        return None
    kept = np.abs(core.residual) < 3 * core.scale
    below, above = np.bincount(core.residual > 0, rounds.trust * ~kept, 2) / rounds.trust.sum()
    if below + above > 0.4 or min(below, above) < 0.1 * (below + above):
        return None
    again = _regrown(rounds, kept | rounds.aside, core.scale)
    return again if median(rounds.scale / again.scale) > NARROWER else None


def _calmed(rounds: Rounds, core: Rounds) -> Rounds:
    """In a thinly covered place, a few wild rows can pass for noise. The `core` fit keeps to the densest rows there."""
    ratio, apart = rounds.scale / core.scale, np.abs(core.residual) / core.scale
    loud = (ratio > 3 * median(ratio)) & (rounds.scale > rounds.noise.level) & (rounds.block < 0) & ~rounds.aside
    if not 10 <= loud.sum() <= 0.05 * len(loud) or np.mean(apart[loud] < 3) < 0.6:
        return rounds
    return _regrown(rounds, ~loud | (apart < 5), np.where(loud, core.scale * median(ratio), rounds.scale))


def _second_curve(rounds: Rounds, mixture: Mixture) -> Finding | None:
    if mixture.rows() < 10:
        return None
    mixture, smooth, pivot = mixture.start()
    for turn in range(2, 14):
        if mixture.rows() < 10 or mixture.first.sum() < 10:
            return None
        mixture.fit_second(smooth or turn > 8, pivot if turn < 7 else None)
        if turn == 7 and mixture.share > 0.5:
            mixture.first, mixture.second, mixture.width = mixture.second, mixture.first, 1 / mixture.width
            mixture.open, mixture.remainder.parts = mixture.usable, []
            mixture.fit_first(reknot=False)
        else:
            if not mixture.stands_clear(0.8 * CLEAR):
                return None
            mixture.fit_first(reknot=turn < 11)
    mixture = mixture.uncrossed()
    if not (mixture.width < WIDEST and mixture.stands_clear(CLEAR) and mixture.has_two_humps()):
        return None
    even = np.average(mixture.second, weights=(mixture.first + mixture.second) * (mixture.apart() > CLEAR)) > EVEN
    if mixture.share > EVEN and np.average(rounds.trust, weights=mixture.second) > 0.5:
        return Finding(rounds, None, True)
    mixture.fit_second(smooth=True)
    if len(freed := mixture.blocks_on_second()):  # the second curve explains them, unless they are the first one's
        rounds = rounds.copy()
        rounds.block, rounds.joined = rounds.block.copy(), rounds.joined.copy()
        rounds.block[freed], rounds.joined[freed] = -1, True
        rounds.trust = np.maximum(rounds.trust, np.isin(np.arange(len(rounds.trust)), freed))
        rounds.run()
        if (again := seek_rival(rounds)).rival is not None:
            return again
    mixture.rounds.cuts = (4.0, 4.0)
    terms = mixture.remainder.basis.terms(mixture.remainder.coef)
    return Finding(
        mixture.rounds,
        Rival(mixture.mix, terms, mixture.width, float(mixture.share)),
        bool(even and mixture.share > EVEN),
    )
