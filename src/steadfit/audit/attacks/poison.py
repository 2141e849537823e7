"""Changes a budget of training labels."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone

from steadfit.audit._inputs import (
    answered_box,
    as_column,
    at_rows,
    check_count,
    check_power,
    per_input,
)
from steadfit.audit.attacks.tampering import FIXED, Poisoned, Scene
from steadfit.audit.attacks.worst import search_worst
from steadfit.core.arrays import Array, plain
from steadfit.estimators._inner import predictions
from steadfit.estimators.inputs import _cells, _columns, _tables

MEASURED_ROWS = 5000  # at most this many training rows measure the damage: more are slower, fewer miss narrow harm


def _check_budget(budget: Any, rows: int) -> int:
    if isinstance(budget, bool) or not (isinstance(budget, Real) and 0 <= float(budget) <= rows and budget % 1 == 0):
        raise ValueError(f"budget is a number of rows, so it must be a whole number from 0 to {rows}, got {budget!r}")
    return int(float(budget))


def _filled(rows: Array, training: Array) -> Array:
    """Attacks need a place for every row, so a missing input counts as its column's median."""
    if not np.isnan(rows).any():
        return plain(rows)
    return np.where(np.isnan(rows), np.ma.median(np.ma.masked_invalid(training), axis=0).filled(0), rows)


def _aims(at: Any, table: Any, rows: Array) -> Any:
    """The points to aim at, as a table."""
    if at is None:
        return _tables.take(table, np.argsort(rows[:, 0], kind="stable")[:: -(-len(rows) // MEASURED_ROWS)])
    aims = _tables.of_inputs("at", at)
    if np.ndim(at) == 1 and rows.shape[1] > 1:
        aims = _cells.as_array(at)[None]
    if aims.shape[1] != rows.shape[1]:
        raise ValueError(f"at has {aims.shape[1]} inputs, but X has {rows.shape[1]}")
    return aims


def poison(
    X: ArrayLike,
    y: ArrayLike,
    budget: int,
    strategy: str = "worst",
    estimator: Any = None,
    random_state: int | np.random.Generator | None = 0,
    *,
    at: ArrayLike | None = None,
    shift: float | None = None,
    power: float = 2,
    refits: int = 100,
    truth: Any = None,
    noise: float | None = None,
    lipschitz: ArrayLike | None = None,
) -> Poisoned:
    """A copy of y in which at most `budget` labels are changed. The result is a `Poisoned`.

    Parameters
    ----------
    strategy
        "random" moves random rows up or down by `shift`, "one_sided" moves them all by `shift`, and "concentrated"
        does that to the rows nearest one point. "indistinguishable" makes the labels equally likely under the truth
        and under the truth plus a cone (Zhao and Wan, section 4). "worst" tries these four with the same
        `random_state`, then `refits` attacks of its own, and returns the one that did most damage.
    estimator
        Any scikit-learn regressor; it is cloned. "worst" needs one. With it the result has a `.damage`, which is a
        lower bound on what an attacker can do.
    at
        The point or points to aim at, and at which damage is measured. By default, up to 5,000 training rows.
    shift
        How far a label is moved; by default 10 times the range of y. Its sign is the direction of a fixed strategy.
    power
        Damage is this norm of the change in the predictions: 2 for the root mean square, infinity for the largest.
    truth, noise, lipschitz
        For "indistinguishable": the true function or its values at X, the noise's standard deviation and the cone's
        slope. Those left out are taken from the data, and the two truths are then only nearly indistinguishable.
    refits
        The attacks of its own that "worst" tries: bumps of many heights, shapes and places.
    random_state
        With the same value, "worst" does at least the damage of each fixed strategy.
    """
    table = _tables.as_table(X)
    columns, numbers = _columns.learn(table, "passed on")
    rows = _filled(numbers, numbers)
    if strategy != "worst" and strategy not in FIXED:
        raise ValueError(f"strategy must be one of {', '.join(map(repr, [*FIXED, 'worst']))}, got {strategy!r}")
    if strategy == "worst" and estimator is None:
        raise ValueError("strategy='worst' refits an estimator: pass estimator=, or choose a fixed strategy")
    if shift is not None and not (np.isfinite(shift) and shift != 0):
        raise ValueError(f"shift must be finite and not 0, got {shift!r}")
    if noise is not None and not 0 < noise < np.inf:
        raise ValueError(f"noise must be finite and above 0, got {noise!r}")
    slopes = None if lipschitz is None else per_input("lipschitz", lipschitz, rows.shape[1])
    if slopes is not None and not (np.isfinite(slopes) & (slopes >= 0)).all():
        raise ValueError(f"lipschitz must be finite and not negative, got {lipschitz!r}")
    power, refits = check_power(power), check_count("refits", refits, 0)
    truth = None if truth is None else at_rows("truth", truth, X, rows)
    labels, budget = as_column("y", y, len(rows)), _check_budget(budget, len(rows))
    aims = _aims(at, table, rows)
    places = (columns if rows.shape[1] > 1 else replace(columns, names=())).encode(aims)
    if at is not None:
        columns.require_complete(places, "at")
    scene = Scene(rows, labels, budget, _filled(places, numbers), shift, noise, slopes, truth)

    # Each fixed strategy starts from the same seed, so the search tries exactly the attacks that they return alone.
    seed = int(np.random.default_rng(random_state).integers(2**63))
    fixed = (FIXED[name](scene, np.random.default_rng(seed)) for name in (FIXED if strategy == "worst" else [strategy]))
    if estimator is None:
        return next(fixed)

    model = clone(estimator).fit(X, labels)
    answered = answered_box(model, rows.shape[1])

    def answerable(points: Any) -> Any:
        """Points that the model would decline are moved into its range."""
        return model.columns_.marked(np.clip(model.columns_.encode(points), *answered)) if declines else points

    declines = np.isfinite(answered).any()
    if at is None:
        aims = answerable(aims)
    elif _tables.names_of(aims) != columns.names and not any(columns.levels):
        aims = _tables.like(table, places)
    before = predictions(model, aims)

    def damage(changed: Array) -> float:
        moved = np.abs(predictions(clone(estimator).fit(X, changed), aims) - before)
        moved = moved[~np.isnan(moved)]  # a model may decline to predict outside its data
        largest = float(moved.max(initial=0))
        if power == np.inf or not 0 < largest < np.inf:
            return largest
        return largest * float(np.mean((moved / largest) ** power)) ** (1 / power)

    if strategy != "worst":
        attack = next(fixed)
        return replace(attack, damage=damage(attack.y))
    fitted = predictions(model, answerable(table))
    fitted = np.where(np.isfinite(fitted), fitted, labels)
    return search_worst(scene, fitted, fixed, damage, refits, np.random.default_rng([seed, 1]))
