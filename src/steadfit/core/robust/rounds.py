"""Grows the fit from its seeds: fit the trusted rows, learn their noise, judge every row again, repeat."""

from copy import copy
from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array, median
from steadfit.core.hints import Hints
from steadfit.core.robust import misfit, tails
from steadfit.core.robust.labels import Labels
from steadfit.core.robust.noise import NoiseLearner
from steadfit.core.robust.seeds import AMID, Seeds
from steadfit.core.spline.ruler import Ruler
from steadfit.core.spline.smoother import Smoother
from steadfit.core.spline.terms import Patterns, needed_terms

MOST_ROUNDS = 12
LOUDEST = (7.0, 2.5)  # in noise scales: the most that a seed, and any other row, counts towards the local noise
QUIETEST = 0.03  # of the noise's root mean square: quieter rows get no more weight, or they would kink the fit
AGREES = 2.0  # in standard errors: how near the fit a held-back piece must start, to be let in
WORTH_CROWDING = 0.97  # once terms compete for knots, the last one must have cut the noise to this, to add another
LONG_TAIL = 4.5  # in noise scales
LEAST_JUMP = 3.0  # in noise scales
ONE_SIDED_CUT = 2.5  # on the side where the user says that bad rows lie


class Sample(NamedTuple):
    """The rows that the fit learns from, with the labels centred and scaled."""

    X: Array
    y: Array
    weight: Array  # scaled so that their sum is the effective number of rows
    mass: Array  # how much of the data each row stands for
    rulers: dict[int, Ruler]  # of the inputs that vary
    labels: Labels
    hints: Hints


class Rounds:
    """The state of the fit between rounds."""

    def __init__(self, sample: Sample, seeds: Seeds, aside: Array) -> None:
        """Rows that are `aside` are not judged: they have the trust in `fixed`."""
        self.sample, self.block, self.aside = sample, seeds.block.copy(), aside
        self.trust = seeds.trusted.astype(float)
        self.joined = seeds.trusted.copy()  # rows that may be trusted however unsure the fit is without them
        self.seeded = seeds.trusted
        self.fixed = np.zeros(len(aside))
        self.learner = NoiseLearner(sample.X, sample.rulers, sample.labels.floor)
        self.fitted = np.zeros(len(aside))
        self.noise, self.scale = self.learner.fit(self.fitted, seeds.step**2 / 1.3, sample.weight * self.trust)
        self.dispersion, self.cuts = 1.0, (tails.NEAREST_CUT, tails.NEAREST_CUT)
        self.whole = bool(sample.mass.sum() < 1.5 * sample.weight.sum())  # or else all rows will tune the fit again
        self.extra: Array | float = 1.0  # a factor for the weight of rows in a feature that the fit has missed
        self.vouched = np.empty(0, np.int64)  # rows known to be honest, which the cuts must take in
        self.spread = max(float(np.ptp(sample.y[seeds.trusted])), sample.labels.floor, 1e-3)
        self.smoother = Smoother(sample.rulers, sample.hints, self.spread, seeds.jumps)
        self.patterns = None
        terms: list[tuple[int, ...]] = [(j,) for j in sample.rulers]
        if len(terms) > 1:
            self.patterns = Patterns({j: ruler.place(sample.X[:, j]) for j, ruler in sample.rulers.items()})
            if self.rows() < 30 * len(terms):
                terms = (
                    self.patterns.more_terms([], sample.y * seeds.trusted, sample.weight * self.trust, self.rows())
                    or terms[:1]
                )
        self.tried, self.level_before = {frozenset(terms)}, np.inf  # the noise when terms were last added
        self.smoother.use_terms(terms, self.rows(), self.precision().sum())

    def copy(self) -> "Rounds":
        twin = copy(self)
        twin.smoother, twin.tried = copy(self.smoother), set(self.tried)
        twin.smoother.parts = [copy(part) for part in self.smoother.parts]
        return twin

    def restart(self) -> None:
        """Runs again after many rows have joined, from a supple fit."""
        terms, self.smoother.parts = self.smoother.terms, []
        self.smoother.use_terms(terms, self.rows(), self.precision().sum())
        self.run()

    def rows(self) -> float:
        return float((self.sample.weight * self.trust).sum())

    def quietest(self) -> float:
        return QUIETEST * self.noise.level

    def precision(self) -> Array:
        variance = self.dispersion * np.maximum(self.scale, self.quietest()) ** 2
        return self.sample.weight * self.trust * self.extra / variance

    def refit(self, steps: int) -> bool:
        """Fits the trusted rows. Returns whether the stiffness has settled."""
        X, y = self.sample.X, self.sample.y
        precision = self.precision()
        self.smoother.load(X, y, precision)
        settled = self.smoother.tune(steps)
        rows = self.smoother.rows(X)
        self.fitted, self.variance = rows.times(self.smoother.coef), np.maximum(rows.forms(self.smoother.inverse), 0)
        self.free = np.maximum(1 - precision * self.variance, 0.02)  # 1 less the leverage
        self.residual = y - self.fitted
        return settled

    def learn_noise(self, correction: float = 1.0) -> None:
        # Strays are all that a block leaves to learn from. They would widen the noise until it took the block in.
        weight = self.sample.weight * self.trust * (self.block != AMID)
        if side := self.sample.hints.side:  # only the other side is known to be clean
            weight = weight * (side * self.residual <= 0) + 1e-9 * weight
        squares = self.residual**2 * (correction / self.free)
        largest = np.where(self.seeded, LOUDEST[0], LOUDEST[1]) * self.scale
        self.noise, scale = self.learner.fit(self.fitted, np.minimum(squares, largest**2), weight * self.free)
        self.scale = scale
        relative = squares / np.maximum(scale, self.quietest()) ** 2
        self.dispersion = max(
            float((weight * self.free * relative).sum() / ((weight * self.free).sum() + 1e-300)), 0.05
        )

    def held_out_score(self) -> Array:
        """Each row is judged by the fit without it, so that it cannot vouch for itself."""
        return self.sample.labels.past_rounding(self.residual / self.free) / np.sqrt(
            self.scale**2 + self.variance / self.free
        )

    def joined_or_sure(self) -> Array:
        """Where the fit is less sure than the noise, one wild extrapolation could let in the rows that it hits."""
        return self.joined | (self.variance < self.scale**2)

    def judge(self) -> Array:
        score, side = self.held_out_score(), self.sample.hints.side
        open_ = (self.block < 0) & ~self.aside & self.joined_or_sure()
        below, above = tails.cuts(score, self.sample.weight * open_)
        if len(self.vouched):
            low, high = 1.1 * np.quantile(score[self.vouched], [0.001, 0.999])
            below, above = max(below, -low), max(above, high)
        self.cuts = (
            ONE_SIDED_CUT if side < 0 else np.inf if side else below,
            ONE_SIDED_CUT if side > 0 else np.inf if side else above,
        )
        trust = tails.trust_within(score, *self.cuts) * open_
        if max(self.cuts) > LONG_TAIL and not side:
            # Where rows are few, a stray one from far out in the tail would drag the fit and let in the next.
            reach = np.maximum(LONG_TAIL, 0.5 * self.scale / np.sqrt(self.variance + 1e-300))
            trust *= np.maximum(tails.trust_within(score / reach, 1.0, 1.0), self.seeded)
        self.joined |= trust > 0.5
        return trust + self.fixed if trust.sum() >= 1 else self.trust

    def _admit_blocks(self) -> bool:
        """Lets in each held-back piece that starts where the fit, carried on from the trusted rows, expects it."""
        held, changed = np.flatnonzero(self.block >= 0), False
        held = held[np.lexsort([self.variance[held], self.block[held]])]
        for rows in np.split(held, np.flatnonzero(np.diff(self.block[held])) + 1) if len(held) else ():
            nearest = rows[: max(5, min(len(rows) // 5, 6 * 3 ** len(self.sample.rulers) // 2))]
            spread = np.sqrt(self.scale[nearest] ** 2 + self.variance[nearest])
            if median(np.abs(self.residual[nearest]) / spread) < AGREES * 0.75:
                self.block[rows], self.joined[rows], self.trust[rows], changed = -1, True, 1.0, True
        return changed

    def _close_low_jumps(self) -> bool:
        """Seeds see jumps against the steps between neighbours. Noise that wanders is larger, and can explain them."""
        if not len(jumps := self.smoother.jumps):
            return False
        after = np.searchsorted(self.sample.X[:, next(iter(self.sample.rulers))], jumps).clip(1, len(self.fitted) - 1)
        noise = np.minimum(self.scale[after], self.scale[after - 1])
        real = np.abs(self.fitted[after] - self.fitted[after - 1]) > LEAST_JUMP * noise
        if real.all():
            return False
        self.smoother.keep_jumps(jumps[real & (real.mean() > 0.3)])  # if most were false, so are the others
        return True

    def change_terms(self) -> bool:
        if self.patterns is None:
            return False
        smoother, precision = self.smoother, self.precision()
        residual = np.clip(self.residual, -4 * self.scale, 4 * self.scale)
        more = smoother.terms
        if not smoother.crowded() or self.noise.level < WORTH_CROWDING * self.level_before:
            more = self.patterns.more_terms(smoother.terms, residual, precision, self.rows())
            self.level_before = self.noise.level if more != smoother.terms else self.level_before
        for terms in (more, None):
            terms = terms or needed_terms(smoother)
            if frozenset(terms) not in self.tried:
                self.tried.add(frozenset(terms))
                smoother.use_terms(terms, self.rows(), precision.sum())
                return True
        return False

    def _resolve(self) -> None:
        """A curve with more waves than the first knots can show would pass for noise, and never get more."""
        seeds = self.trust > 0.5
        x = self.sample.X[seeds, next(iter(self.sample.rulers))]
        while len(x) > 1000:
            self.refit(0)
            missed = misfit.is_smooth(x, self.residual[seeds])
            if not (missed and self.smoother.start_finer(self.rows(), self.precision().sum())):
                return

    def run(self, careful: int = 2) -> None:
        """The seeds keep their trust for the first `careful` rounds, until the fit is supple enough to judge them."""
        turn = changes = 0
        if careful and len(self.sample.rulers) == 1 and not self.sample.hints.bandwidth.any():
            self._resolve()
        while True:
            settled, before = self.refit(2 if self.smoother.crowded() else 4), self.scale
            self.learn_noise()
            change = np.abs(np.log(self.scale / before))
            settled &= bool(change.mean() < 0.1 and (self.patterns is not None or change.max() < 0.4))
            trust = self.judge()
            if turn < careful:
                trust = np.maximum(trust, self.trust)
            settled &= bool(np.abs(trust - self.trust).sum() <= 0.003 * len(trust)) and turn >= careful
            self.trust, turn = trust, turn + 1
            if len(self.sample.rulers) == 1:
                x = self.sample.X[:, next(iter(self.sample.rulers))]
                self.extra = misfit.extra_weight(x, self.residual, self.scale, trust > 0.5)
                settled &= bool(np.max(self.extra) < 5)
            if turn > careful and turn < MOST_ROUNDS - 1 and self._admit_blocks():
                settled = False
            if turn > careful and turn < MOST_ROUNDS - 1 and self._close_low_jumps():
                continue
            if changes < 40 and self.change_terms():
                turn, changes = min(turn, max(careful - 1, 0)), changes + 1
            elif not (turn < MOST_ROUNDS - 2 and self.smoother.reknot()) and (settled or turn >= MOST_ROUNDS):
                break
        self.refit(2 * self.whole)
        self.extra = 1.0
