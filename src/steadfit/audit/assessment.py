"""One estimator on one table: the damage that is found and the damage that is proved, at several sizes of attack."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from math import ceil
from typing import Any

import numpy as np
from scipy.spatial import KDTree
from sklearn.base import clone

from steadfit.audit._inputs import answered_box
from steadfit.audit.attacks.evasion import found_range
from steadfit.audit.attacks.tampering import FIXED, Poisoned, Scene, default_shift, spread
from steadfit.audit.attacks.worst import QUICK_OPENINGS, THINNED_BLOCK, search_attacks
from steadfit.audit.certificates.poisoning import poisoning_ranges, refusal
from steadfit.audit.certificates.ranges import prediction_range
from steadfit.audit.stand_ins import certified_twin, papers_fit, with_fixed_settings
from steadfit.audit.threats import Threat
from steadfit.core.arrays import Array, lexical_order
from steadfit.wrappers.certified import CertifiedRegressor

Band = tuple[Array, Array]

SHARES = (1 / 16, 1 / 4, 1)  # of the budget and the radius: each more costs 2 or 3 searches
SMALLER_EFFORT = 1 / 3  # of the refits, for a budget under the full one: more find more there, and take longer
PROBED_ROWS = 200  # at which the damage is measured: more come closer to the weakest spot, and take longer to certify
TAIL = 0.01  # of the rows at each end of each input are not probed: a handful of labels decides any fit out there
COUNTED_ROWS = 1000  # of a budget, in finding the thinnest place: a larger one is counted in a sample of the rows
PLACES = ("at_point", "worst_row")  # the columns of a Finding: at the chosen point, and the most at any probe


@dataclass(frozen=True, eq=False)
class Finding:
    """How far one model's predictions move. `found` and `proved` are (sizes of attack, PLACES)."""

    model: Any
    predicted: Array  # at the probes
    found: Array
    band: Band | None  # the certificate at the probes, for the largest size
    proved: Array | None
    refusal: str | None  # why nothing is proved
    attack: Poisoned | None = None  # the changed labels that did most damage
    attacked: Array | None = None  # the predictions at the probes after refitting with those

    @property
    def name(self) -> str:
        return type(self.model).__name__


@dataclass(frozen=True, eq=False)
class Assessment:
    X: Array
    y: Array
    probes: Array  # the chosen point, and then rows of X
    budgets: list[int]
    threats: list[Threat]
    labels: list[Finding]  # for the estimator and, if that has no certificate, for some that have
    inputs: Finding
    shift: float  # about the most by which a search moves a label
    drift: float  # the most by which a saved model differs from its refit, at the probes


def central_row(X: Array) -> Array:
    return X[(np.abs(X - np.median(X, axis=0)) / spread(X)).sum(axis=1).argmin()]


def _probes(model: Any, X: Array, point: Array) -> Array:
    """The point, and rows at even ranks of the first input."""
    low, high = answered_box(model, X.shape[1])
    if ((point < low) | (point > high)).any():
        raise ValueError("the point to audit lies outside the data, where this model makes no prediction")
    first, last = np.quantile(X, [TAIL, 1 - TAIL], axis=0, method="nearest").clip(low, high)
    rows = X[(X.clip(first, last) == X).all(axis=1)]
    ranks = np.unique(np.linspace(0, len(rows) - 1, min(PROBED_ROWS, len(rows))).round().astype(int))
    return np.vstack([point, rows[lexical_order(*rows.T[::-1])[ranks]]])


def _reach(ends: Band, predicted: Array) -> Array:
    return np.maximum(ends[1] - predicted, predicted - ends[0])


def _moves(ends: Band, predicted: Array) -> Array:
    moves = _reach(ends, predicted)
    return np.array([moves[0], moves.max()])


def _finding(model: Any, predicted: Array, found: Any, bands: list[Band], reason: str | None) -> Finding:
    found = np.maximum.accumulate(found)  # a larger attack may copy a smaller one
    if not bands:
        return Finding(model, predicted, found, None, None, reason)
    return Finding(model, predicted, found, bands[-1], np.array([_moves(band, predicted) for band in bands]), None)


def _moved_inputs(model: Any, probes: Array, threats: list[Threat]) -> Finding:
    predicted = model.predict(probes)
    found = [_moves(found_range(model, probes, threat), predicted) for threat in threats]
    try:
        return _finding(model, predicted, found, [prediction_range(model, probes, threat) for threat in threats], None)
    except ValueError as error:
        return _finding(model, predicted, found, [], str(error))


@dataclass(frozen=True, eq=False)
class _Trial:
    attack: Poisoned
    predicted: Array  # at the probes, after refitting


@dataclass(frozen=True, eq=False)
class _Attacker:
    """Every refit is measured at all probes, so a search that aims at one place counts for the others too."""

    X: Array
    y: Array
    probes: Array
    budgets: list[int]
    refits: int
    on_step: Callable[[], None]

    def refit(self, model: Any, attack: Poisoned) -> _Trial:
        return _Trial(attack, clone(model).fit(self.X, attack.y).predict(self.probes))

    def search(self, model: Any, fitted: Array, budget: int, aim: int, refits: int) -> list[_Trial]:
        """Of the attacks on one probe, those that did most at the point and anywhere. With no refits it is a block."""
        before, scene = model.predict(self.probes), Scene(self.X, self.y, budget, self.probes[[aim]])
        seen: list[_Trial] = []

        def damage(attack: Poisoned) -> float:
            seen[:] = _leaders([*seen, trial := self.refit(model, attack)], before)
            return float(_distance(trial, before)[: None if aim else 1].max())

        rng = np.random.default_rng(0)
        fixed = [] if refits else [FIXED["concentrated"](scene, rng)]
        first = QUICK_OPENINGS if refusal(model) else (THINNED_BLOCK, *QUICK_OPENINGS)
        search_attacks(scene, fitted, fixed, damage, refits, rng, first)
        return seen

    def thinnest(self, budget: int) -> int:
        """The probe around which a budget of rows covers the widest stretch."""
        every = 1 + budget // COUNTED_ROWS
        spans, rows = spread(self.X[::every]), self.X[::every]
        tree = KDTree(rows / spans, balanced_tree=False)
        return int(tree.query(self.probes / spans, [max(budget // every, 1)])[0].argmax())

    def finding(self, model: Any, trials_at: Callable[[int, list[int]], list[_Trial]]) -> tuple[Finding, list[Any]]:
        """Also the best trials at each budget. `trials_at` gets a step, and any probe with the widest proof."""
        before, reason = model.predict(self.probes), refusal(model)
        bands = [] if reason else poisoning_ranges(model, self.probes, self.budgets)
        none, best = _Trial(Poisoned(self.y, np.empty(0, np.intp), "none"), before), []
        for step in range(len(self.budgets)):
            weakest = [int(_reach(bands[step], before).argmax())] if bands else []
            best.append(_leaders([none, *trials_at(step, weakest)], before))
            self.on_step()
        found = [[_distance(at_point, before)[0], _distance(anywhere, before).max()] for at_point, anywhere in best]
        worst = _leaders([trials[1] for trials in best], before)[1]
        attack = replace(worst.attack, damage=float(_distance(worst, before).max()))
        return replace(_finding(model, before, found, bands, reason), attack=attack, attacked=worst.predicted), best

    def searched(self, model: Any) -> tuple[Finding, list[Any]]:
        fitted = model.predict(np.clip(self.X, *answered_box(model, self.X.shape[1])))
        fitted = np.where(np.isfinite(fitted), fitted, self.y)

        def trials_at(step: int, weakest: list[int]) -> list[_Trial]:
            budget = self.budgets[step]
            refits = self.refits if budget == self.budgets[-1] else ceil(SMALLER_EFFORT * self.refits)
            aims = dict.fromkeys([0, self.thinnest(budget), *weakest])
            efforts = sorted({refits, 0} if weakest else {refits})  # the fits that have a proof follow a block
            return [
                trial for aim in aims for some in efforts for trial in self.search(model, fitted, budget, aim, some)
            ]

        return self.finding(model, trials_at)

    def clipped(self, twin: CertifiedRegressor, known: list[Any]) -> Finding:
        """The best attacks on the inner model, whose refits need only be clipped."""

        def trials_at(step: int, weakest: list[int]) -> list[_Trial]:
            corridors = ((trial, replace(twin.corridor_, y=trial.attack.y)) for trial in dict.fromkeys(known[step]))
            return [_Trial(trial.attack, corridor.clip(self.probes, trial.predicted)) for trial, corridor in corridors]

        return self.finding(twin, trials_at)[0]

    def replayed(self, model: Any, known: list[Any]) -> Finding:
        """The best attacks on another model, and a block at the point and at the weakest probe."""

        def trials_at(step: int, weakest: list[int]) -> list[_Trial]:
            blocks = [
                trial for aim in [0, *weakest] for trial in self.search(model, self.y, self.budgets[step], aim, 0)
            ]
            return blocks + [self.refit(model, trial.attack) for trial in dict.fromkeys(known[step])]

        return self.finding(model, trials_at)[0]


def _distance(trial: _Trial, before: Array) -> Array:
    return np.nan_to_num(np.abs(trial.predicted - before), posinf=np.inf)


def _leaders(trials: list[_Trial], before: Array) -> list[_Trial]:
    """For each of PLACES, the trial that moved most."""
    return [max(trials, key=lambda trial: _distance(trial, before)[:probes].max()) for probes in (1, None)]


def assess(
    estimator: Any,
    X: Array,
    y: Array,
    point: Array,
    budget: int,
    threat: Threat,
    refits: int,
    on_progress: Callable[[float], None] = lambda share: None,
    saved: bool = False,
) -> Assessment:
    """`refits` is the effort of a search at the full budget. `on_progress` hears the share that is done.

    A `saved` estimator is already fitted, and is itself the target of the moved inputs.
    """
    model = clone(estimator).fit(X, y)
    deployed = estimator if saved else model
    probes = _probes(deployed, X, point)
    budgets = sorted({max(1, round(share * budget)) for share in SHARES})
    threats = [threat.changed(radius=share * np.asarray(threat.radius)) for share in SHARES]
    inputs, unproved = _moved_inputs(deployed, probes, threats), refusal(model) is not None
    steps = iter(np.linspace(0, 1, len(budgets) * (3 if unproved else 1) + 1)[1:])
    attacker = _Attacker(X, y, probes, budgets, refits, lambda: on_progress(next(steps)))

    with warnings.catch_warnings(action="ignore"):  # they would be about the attacks, and the fits that stand in
        own, known = attacker.searched(model)
        labels = [own]
        if unproved:
            if twin := certified_twin(model, X, y, budget):
                labels.append(attacker.clipped(twin, known))
            other = with_fixed_settings(model, X, y) or papers_fit(X, y, probes, own.predicted, budget)
            labels.append(attacker.replayed(other, known))
    drift = float(np.nanmax(np.abs(inputs.predicted - own.predicted), initial=0))
    return Assessment(X, y, probes, budgets, threats, labels, inputs, default_shift(y), drift)
