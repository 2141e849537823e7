"""Peng and Yang's measures of a model under moved inputs. Equation numbers are theirs.

Each supremum is found by search, so a risk is a lower bound on the true one, unless it is asked for with `proved=True`.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from steadfit.audit._inputs import as_column, as_function, as_rows, at_rows, check_power, mean_power
from steadfit.audit.attacks.evasion import find_extremes, found_range, within_answers
from steadfit.audit.certificates.ranges import prediction_range
from steadfit.audit.threats import Threat, check_threat
from steadfit.core.arrays import Array

NEAR_MOVES = (0.125, 0.25, 0.5, 0.75, 1.0)  # distances, in radii, at which a shifted distribution may put a row
FAR_MOVES = 12  # and the number of such distances beyond the radius: each costs one search


def _range(model: Any, X: ArrayLike, threat: Threat, proved: bool, effort: int) -> tuple[Array, Array]:
    return prediction_range(model, X, threat) if proved else found_range(model, X, threat, effort=effort)


def _farthest(ends: tuple[Array, Array], target: Array) -> Array:
    return np.maximum(ends[1] - target, target - ends[0])


def adversarial_risk(
    model: Any, X: ArrayLike, truth: Any, threat: Threat, power: float = 2, *, proved: bool = False, effort: int = 1
) -> float:
    """The mean error when each input is moved to its worst place: Peng and Yang's (2.2).

    It is the mean over rows x of `sup |predict(x') - truth(x)| ** power`, or the largest such sup for infinite power.
    `truth` is the true function, or its values at X. `proved=True` gives an upper bound from `prediction_range` in
    place of the search's lower bound.
    """
    power, truth = check_power(power), at_rows("truth", truth, X, as_rows(X))
    return mean_power(_farthest(_range(model, X, threat, proved, effort), truth), power)


def output_aware_risk(
    model: Any, X: ArrayLike, y: ArrayLike, threat: Threat, power: float = 2, *, proved: bool = False, effort: int = 1
) -> float:
    """The adversarial risk against labels, which the attacker sees before moving: Peng and Yang's (A.5).

    It is the mean of `sup |predict(x') - y| ** power`.
    """
    y = as_column("y", y, len(as_rows(X)))
    return adversarial_risk(model, X, y, threat, power, proved=proved, effort=effort)


def trades_risk(
    model: Any,
    X: ArrayLike,
    y: ArrayLike,
    threat: Threat,
    power: float = 2,
    *,
    balance: float = 1.0,
    proved: bool = False,
    effort: int = 1,
) -> float:
    """The error in place, plus a charge for how far a prediction can be moved: Peng and Yang's (2.4).

    It is the mean of `|predict(x) - y| ** power + sup |predict(x') - predict(x)| ** power / balance`, where `balance`
    is the paper's t.
    """
    power, rows = check_power(power), as_rows(X)
    if power == np.inf or not balance > 0:
        raise ValueError(f"TRADES needs a finite power and a balance above 0, got {power} and {balance!r}")
    y, predicted = as_column("y", y, len(rows)), as_function(model, X)(rows)
    movement = _farthest(_range(model, X, threat, proved, effort), predicted)
    return mean_power(np.abs(predicted - y), power) + mean_power(movement, power) / balance


def swing(
    model: Any, X: ArrayLike, threat: Threat, power: float = 2, *, proved: bool = False, effort: int = 1
) -> float:
    """How much a function varies within the threat sets: G in Peng and Yang's (4.3).

    It is half the L_power norm, over the rows, of the highest minus the lowest value in each set.
    `model` may be a plain function. Whatever the truth, a model's adversarial risk is at least its swing ** power.
    """
    power = check_power(power)
    low, high = _range(model, X, threat, proved, effort)
    return mean_power((high - low) / 2, power) ** (1 if power == np.inf else 1 / power)


def best_transport(gains: Array, costs: Array) -> float:
    """The largest mean gain when each row splits its mass among its columns, at a mean cost of at most 1.

    Column 0 must cost nothing. This linear program's dual has one variable, the price of cost, found by bisection.
    """
    rows = np.arange(len(gains))
    cheap, dear = 0.0, float(np.mean(gains.max(axis=1) - gains[:, 0]))  # a higher price exceeds the dual's value at 0
    for _ in range(60):
        price = (cheap + dear) / 2
        if costs[rows, (gains - price * costs).argmax(axis=1)].mean() > 1:
            cheap = price
        else:
            dear = price
    return float(dear + (gains - dear * costs).max(axis=1).mean())


def distributional_risk(
    model: Any, X: ArrayLike, truth: Any, threat: Threat, power: float = 2, *, order: float = 2, effort: int = 1
) -> float:
    """The mean error when the inputs' distribution is moved to its worst place: Peng and Yang's (A.6).

    It is the largest mean of `|predict - truth| ** power` over distributions in a Wasserstein ball around the rows.
    The threat gives the ball's radius, distance and domain: mass may go beyond the radius, so long as the mean of
    (distance / radius) ** order stays at most 1. Without a domain, none goes beyond len(X) ** (1 / order) radii,
    where one row uses up the whole budget.

    If `truth` is a function it is taken at the moved inputs, as in (A.6), which for power 2 is this plus the noise's
    variance. If it is an array of labels they travel with their rows, and the result is at least `output_aware_risk`.
    """
    power, order, rows = check_power(power), check_power(order, "order"), as_rows(X)
    if power == np.inf:
        raise ValueError("a distributional risk needs a finite power: any ball can put a little mass anywhere")
    threat, predict = within_answers(model, threat, rows.shape[1]), as_function(model, X)
    if callable(truth) or hasattr(truth, "predict"):
        true_values, target = as_function(truth, X), np.zeros(len(rows))

        def function(points: Array) -> Array:
            return predict(points) - true_values(points)
    else:
        function, target = predict, as_column("truth", truth, len(rows))  # type: ignore[assignment]

    def at_distance(radii: float) -> tuple[Array, Array]:
        found = find_extremes(function, rows, threat.changed(radius=radii * np.asarray(threat.radius)), effort)
        gains = np.abs(np.column_stack(found[:2]) - target[:, None]) ** power
        return gains, radii * np.column_stack([threat.size(found.step_low), threat.size(found.step_high)])

    if order == np.inf:
        return float(at_distance(1)[0].max(axis=1).mean())
    low, high = threat.ends(rows.shape[1])
    across = threat.towards(low, high)
    farthest = float(threat.size(across)) if np.isfinite(across).all() else len(rows) ** (1 / order)
    far = np.geomspace(1, farthest, FAR_MOVES + 1)[1:] if farthest > 1 else ()
    gains, distances = map(np.hstack, zip(*map(at_distance, (0, *NEAR_MOVES, *far)), strict=True))
    return best_transport(gains, distances**order)


def _score(model: Any, X: ArrayLike, y: ArrayLike, **settings: Any) -> float:
    return -output_aware_risk(model, X, y, **settings)


def adversarial_scorer(
    threat: Threat, power: float = 2, *, proved: bool = False, effort: int = 1
) -> Callable[..., float]:
    """Minus `output_aware_risk` on held-out rows, for the `scoring` of GridSearchCV or cross_val_score."""
    return partial(_score, threat=check_threat(threat), power=check_power(power), proved=proved, effort=effort)
