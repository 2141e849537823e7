"""Fits two curves at once, and says whether they are really two."""

from copy import copy
from typing import Self

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.robust.forks import lesser_branch
from steadfit.core.robust.rival import CLEAR, FAINTEST, STRAY, densities, distance
from steadfit.core.robust.rounds import Rounds
from steadfit.core.spline.smoother import Smoother

RUN = 50  # rows along one input in which a fork can be seen
WORTH_A_REMAINDER = 0.3  # log-likelihood per row of the second curve, for it to start with a shape of its own


class Mixture:
    """Expectation and maximisation for two curves, on a copy of the rounds."""

    def __init__(self, rounds: Rounds) -> None:
        self.rounds = rounds = rounds.copy()
        self.open = (rounds.block < 0) & ~rounds.aside & rounds.joined_or_sure()
        self.usable = (rounds.block < 0) & ~rounds.aside
        plausible = rounds.trust > 0
        lesser = self._lesser_branch(np.flatnonzero(plausible & self.usable))
        if lesser.any():
            rounds.trust = rounds.trust * ~lesser
            rounds.smoother.soften(0.6)
            rounds.refit(1)
            rounds.learn_noise()
        for turn in range(6):  # these weights close in on the nearest curve and its own noise
            nearness = np.exp(-0.5 * np.minimum(np.abs(rounds.residual) / rounds.scale, 30) ** 2)
            rounds.trust = (self.open & ~lesser) * nearness + rounds.fixed
            if turn == 4:
                rounds.smoother.reknot()
            rounds.refit(int(turn > 1))
            rounds.learn_noise(correction=2.0)
        size = np.abs(rounds.residual) / rounds.scale
        self.second = self.usable * (size > 2.5) * (lesser if lesser.any() else plausible | (size < 10)) * 1.0
        self.first = self.open * (size <= 2.5) * 1.0
        self.remainder = Smoother(rounds.sample.rulers, rounds.sample.hints, rounds.spread)
        self.share, self.width = 0.0, 1.0
        self.curve = np.zeros(len(size))

    def _lesser_branch(self, rows: Array) -> Array:
        """With several inputs, rows are ordered by the fit: a gain, a shift or a mirror image depends on that alone."""
        rounds, lesser = self.rounds, np.zeros(len(self.open), np.bool_)
        if len(rounds.sample.rulers) > 1:
            rows = rows[np.argsort(rounds.fitted[rows], kind="stable")]
        run = RUN * (1 if len(rounds.sample.rulers) == 1 else 3)
        lesser[rows] = lesser_branch((rounds.residual / rounds.scale)[rows], max(run, len(rows) // 200))
        return lesser

    def rows(self) -> float:
        return float((self.rounds.sample.weight * self.second).sum())

    def fit_second(self, smooth: bool, pivot: float | None = None) -> float:
        """Returns the log-likelihood. At the level `pivot` of the fit, the two curves are made to meet."""
        rounds, (X, y, weight, *_) = self.rounds, self.rounds.sample
        scale = np.maximum(rounds.scale, FAINTEST * rounds.noise.level)
        precision = weight * self.second / (self.width * scale) ** 2
        design = np.column_stack([np.ones(len(y)), rounds.fitted, rounds.scale])
        if pivot is None:
            normal = (design.T * precision) @ design
            self.mix = np.linalg.lstsq(normal + 1e-5 * np.diag(normal.diagonal()), design.T @ (precision * y))[0]
        else:
            lever = rounds.fitted - pivot
            gain = (precision * lever * (y - pivot)).sum() / ((precision * lever**2).sum() + 1e-300)
            self.mix = np.array([pivot * (1 - gain), gain, 0.0])
        self.curve = design @ self.mix
        if smooth:
            if not self.remainder.parts:
                self.remainder.use_terms(rounds.smoother.terms, min(self.rows(), 200.0), 1e3 * precision.sum())
            self.remainder.load(X, y - self.curve, precision)
            self.remainder.tune(2)
            self.curve += self.remainder.rows(X).times(self.remainder.coef)
        squares = (weight * self.second * np.minimum(np.abs(y - self.curve) / scale, 1e3) ** 2).sum()
        self.width = max(float(np.sqrt(squares / (self.rows() + 1e-9))), 0.1)
        self.share = self.rows() / (self.rows() + (weight * self.first).sum())
        first, second = densities(y, rounds.fitted, self.curve, scale, self.width, self.share)
        self.first, self.second = (
            self.open * first / (first + second + STRAY),
            self.usable * second / (first + second + STRAY),
        )
        self.likelihoods = weight * self.usable * np.log((first + second + STRAY) / scale)
        return float(self.likelihoods.sum())

    def start(self, may_bend: bool = True) -> tuple[Self, bool, float | None]:
        """The likeliest of several starts for the second curve, and its arguments for `fit_second`."""
        fitted, starts = self.rounds.fitted, []
        for smooth, pivot in [(False, None), (False, fitted.min()), (False, fitted.max())] + [(True, None)] * may_bend:
            trial = copy(self)
            trial.remainder = copy(self.remainder)
            likelihood = [trial.fit_second(smooth, pivot) for _ in range(4)][-1]
            starts.append((likelihood - smooth * WORTH_A_REMAINDER * self.rows(), trial, smooth, pivot))
        return max(starts, key=lambda start: start[0])[1:]

    def fit_first(self, reknot: bool) -> None:
        rounds = self.rounds
        rounds.trust = self.first + rounds.fixed
        if reknot and not rounds.change_terms():
            rounds.smoother.reknot()
        rounds.refit(2)
        rounds.learn_noise()

    def uncrossed(self) -> Self:
        """Curves can swap branches halfway. If they cross, this also tries each on one side, and keeps the best."""
        rounds = self.rounds
        self.fit_second(smooth=True)
        above = np.average(self.curve > rounds.fitted, weights=self.second * (self.apart() > CLEAR) + 1e-300)
        if not 0.03 < above < 0.97:
            return self
        upper = rounds.sample.y > (rounds.fitted + self.curve) / 2
        trials = [self, self._restarted(upper), self._restarted(~upper)]
        parted = np.any([trial.apart() > CLEAR for trial in trials], axis=0)  # other rows say nothing about a swap
        return max(trials, key=lambda trial: trial.likelihoods[parted].sum() - trial.complexity())

    def complexity(self) -> float:
        """Schwarz's charge for both curves: a swap fits well, but only by turning sharply."""
        return (self.rounds.smoother.freedom() + self.remainder.freedom()) * np.log(len(self.curve)) / 2

    def _restarted(self, second: Array) -> Self:
        """The mixture that is reached from these rows on the second curve, or this one if that fails."""
        trial, either, sample = copy(self), self.first + self.second, self.rounds.sample
        trial.rounds, trial.remainder = self.rounds.copy(), Smoother(sample.rulers, sample.hints, self.rounds.spread)
        trial.first, trial.second = either * ~second * self.open, either * second * (self.apart() > CLEAR)
        if trial.rows() < 10 or trial.first.sum() < 10:
            return self
        for reknot in (False, True):
            trial.fit_first(reknot)
        trial, _, pivot = trial.start(may_bend=False)
        for turn in range(8):
            if trial.rows() < 10 or trial.first.sum() < 10:
                return self
            trial.fit_first(reknot=turn < 4)
            trial.fit_second(turn > 4, pivot if turn < 4 else None)
        return trial if trial.share < 0.5 else self

    def apart(self) -> Array:
        return distance(self.curve - self.rounds.fitted, self.rounds.scale, self.rounds.noise.level, self.width)

    def stands_clear(self, clear: float) -> bool:
        rounds = self.rounds
        second = rounds.sample.weight * self.second
        rows, heard = second[self.apart() > clear].sum(), second[rounds.scale > FAINTEST * rounds.noise.level].sum()
        return bool(rows >= max(0.2 * heard, 0.015 * self.rounds.rows(), 10))

    def blocks_on_second(self) -> Array:
        """The rows of the held-back pieces that lie mostly on the second curve."""
        rounds, held = self.rounds, np.flatnonzero(self.rounds.block >= 0)
        near = (np.abs(rounds.sample.y - self.curve) < 2.5 * self.width * rounds.scale)[held]
        on, rows = np.bincount(rounds.block[held], near), np.bincount(rounds.block[held])
        return held[((on > 0.5 * rows) & (rows >= 10))[rounds.block[held]]]

    def has_two_humps(self) -> bool:
        """Flat noise also splits into two curves, but has no valley between them and no tail behind the first."""
        rounds, clear = self.rounds, self.usable & (self.apart() > CLEAR)
        gap = (self.curve - rounds.fitted)[clear]
        along, behind = rounds.residual[clear] / gap, (rounds.residual / rounds.scale)[clear] * np.sign(gap)
        valley, hump = (np.count_nonzero(np.abs(along - place) < 0.12) for place in (1.1 / (1 + self.width), 1))
        return bool(valley < 0.5 * hump or np.count_nonzero(behind < -2) > 0.02 * np.count_nonzero(behind < 0))
