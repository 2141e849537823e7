"""One estimator on one table: the damage that is found and the damage that is proved, at several sizes of attack."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np
from sklearn.base import clone

from steadfit.audit._inputs import answered_box
from steadfit.audit.attacks import poison
from steadfit.audit.evasion import found_range
from steadfit.audit.poisoning import poisoning_range
from steadfit.audit.ranges import prediction_range
from steadfit.audit.tampering import Poisoned, default_shift, spread
from steadfit.audit.threats import Threat
from steadfit.core.arrays import Array
from steadfit.estimators.corrected import LipschitzCorrectedRegressor
from steadfit.estimators.huber import HuberKernelRegressor

Band = tuple[Array, Array]

SHARES = (1 / 16, 1 / 4, 1)  # of the budget and the radius: each more costs 2 or 3 searches for each estimator
PROBED_ROWS = 200  # at which the damage is measured: more come closer to the weakest spot, and take longer to certify
TAIL = 0.01  # of the rows at each end of each input are not probed: a handful of labels decides any fit out there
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
    return np.vstack([point, rows[np.lexsort(rows.T[::-1])[ranks]]])


def _reach(ends: Band, predicted: Array) -> Array:
    return np.maximum(ends[1] - predicted, predicted - ends[0])


def _moves(ends: Band, predicted: Array) -> Array:
    moves = _reach(ends, predicted)
    return np.array([moves[0], moves.max()])


def _certified(
    model: Any, probes: Array, certify: Callable[..., Band], sizes: list[Any]
) -> tuple[list[Band], str | None]:
    """A certificate for each size of attack, or none and the reason."""
    try:
        return [certify(model, probes, size) for size in sizes], None
    except ValueError as refusal:
        return [], str(refusal)


def _finding(model: Any, predicted: Array, found: Any, bands: list[Band], refusal: str | None) -> Finding:
    found = np.maximum.accumulate(found)  # a larger attack may copy a smaller one
    if not bands:
        return Finding(model, predicted, found, None, None, refusal)
    return Finding(model, predicted, found, bands[-1], np.array([_moves(band, predicted) for band in bands]), None)


def _moved_inputs(model: Any, probes: Array, threats: list[Threat]) -> Finding:
    predicted = model.predict(probes)
    found = [_moves(found_range(model, probes, threat), predicted) for threat in threats]
    return _finding(model, predicted, found, *_certified(model, probes, prediction_range, threats))


def _changed_labels(
    model: Any, probes: Array, budgets: list[int], search: Callable[..., Poisoned], X: Array
) -> Finding:
    predicted, (bands, refusal) = model.predict(probes), _certified(model, probes, poisoning_range, budgets)
    found, attacks = [], []
    for step, budget in enumerate(budgets):
        # A search over all probes seldom hits the weakest one, but a certificate shows which that is.
        weakest = probes[[_reach(bands[step], predicted).argmax()]] if bands else None
        at_point = search(model, budget, [probes[:1]])
        anywhere = search(model, budget, [probes] if weakest is None else [probes, weakest])
        found.append([_damage(at_point), max(_damage(at_point), _damage(anywhere))])
        attacks += [at_point, anywhere]
    worst = max(attacks, key=_damage)
    attacked = clone(model).fit(X, worst.y).predict(probes)
    return replace(_finding(model, predicted, found, bands, refusal), attack=worst, attacked=attacked)


def _damage(attack: Poisoned) -> float:
    return attack.damage or 0.0


def _with_fixed_settings(model: Any) -> Any:
    """An unfitted copy of a Huber or corrected model, with the numbers that "auto" chose in its place."""
    chosen = {name: np.asarray(getattr(model, f"{name}_")).tolist() for name in model.tuned_}
    if hasattr(model, "estimator_"):
        chosen["estimator"] = _with_fixed_settings(model.estimator_)
    return clone(model).set_params(**chosen)


def _certifiable_stand_ins(model: Any, X: Array, y: Array, probes: Array, budget: int) -> list[Any]:
    """The model itself with fixed settings, if that has a certificate. Or else those of Zhao and Wan's that do best.

    The Huber certificate is sharp where rows are dense, and unbounded where the budget can fill a window. The corrected
    one is looser, but carries over to such places if they are few, so its grid leaves out the thin ends.
    """
    if type(getattr(model, "estimator_", model)) is HuberKernelRegressor:
        return [_with_fixed_settings(model).fit(X, y)]
    low, high = probes.min(axis=0), probes.max(axis=0)
    with warnings.catch_warnings(action="ignore"):  # that many inputs leave it uncorrected
        tuned = LipschitzCorrectedRegressor(domain=(low, high) if (low < high).all() else None).fit(X, y)
    fits = [_with_fixed_settings(fit).fit(X, y) for fit in [tuned] * tuned.corrected_ + [tuned.estimator_]]
    proved = [_moves(poisoning_range(fit, probes, budget), fit.predict(probes)) for fit in fits]
    return [fits[best] for best in np.unique(np.argmin(proved, axis=0))]


def assess(
    estimator: Any,
    X: Array,
    y: Array,
    point: Array,
    budget: int,
    threat: Threat,
    refits: int,
    on_progress: Callable[[float], None] = lambda share: None,
) -> Assessment:
    """`refits` is the effort of each search for changed labels. `on_progress` hears the share that is done."""
    model = clone(estimator).fit(X, y)
    probes = _probes(model, X, point)
    budgets = sorted({max(1, round(share * budget)) for share in SHARES})
    threats = [threat.changed(radius=share * np.asarray(threat.radius)) for share in SHARES]
    inputs, searches = _moved_inputs(model, probes, threats), count(1)

    models = [model]
    try:
        poisoning_range(model, point[None], 0)
    except ValueError:
        models += _certifiable_stand_ins(model, X, y, probes, budget)

    def search(model: Any, budget: int, aims: list[Array]) -> Poisoned:
        attacks = [poison(X, y, budget, estimator=model, at=at, power=np.inf, refits=refits) for at in aims]
        on_progress(next(searches) / (len(models) * len(PLACES) * len(budgets)))
        return max(attacks, key=_damage)

    labels = [_changed_labels(model, probes, budgets, search, X) for model in models]
    return Assessment(X, y, probes, budgets, threats, labels, inputs, default_shift(y))
