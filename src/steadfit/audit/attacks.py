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
    as_function,
    as_rows,
    at_rows,
    check_count,
    check_power,
    per_input,
)
from steadfit.audit.tampering import FIXED, Poisoned, Scene
from steadfit.audit.worst import search_worst
from steadfit.core.arrays import Array

MEASURED_ROWS = 5000  # at most this many training rows measure the damage: more are slower, fewer miss narrow harm


def _check_budget(budget: Any, rows: int) -> int:
    if isinstance(budget, bool) or not (isinstance(budget, Real) and 0 <= float(budget) <= rows and budget % 1 == 0):
        raise ValueError(f"budget is a number of rows, so it must be a whole number from 0 to {rows}, got {budget!r}")
    return int(float(budget))


def _aims(at: ArrayLike | None, rows: Array) -> Array:
    if at is None:
        return rows[np.argsort(rows[:, 0], kind="stable")[:: -(-len(rows) // MEASURED_ROWS)]]
    aims = np.asarray(at, float)
    aims = as_rows(aims.reshape(-1, 1) if aims.ndim < 2 and rows.shape[1] == 1 else np.atleast_2d(aims), "at")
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
    """A copy of y in which at most `budget` labels are changed. The result has `.y` and `.rows`.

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
        The point or points to aim at, and at which damage is measured. By default, the training rows.
    shift
        How far a label is moved; by default 10 times the range of y. Its sign is the direction of a fixed strategy.
    power
        Damage is this norm of the change in the predictions: 2 for the root mean square, infinity for the largest.
    truth, noise, lipschitz
        For "indistinguishable": the true function or its values at X, the noise's standard deviation and the cone's
        slope. Those left out are taken from the data, and the two truths are then only nearly indistinguishable.
    """
    rows = as_rows(X)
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
    scene = Scene(rows, labels, budget, _aims(at, rows), shift, noise, slopes, truth)

    # Each fixed strategy starts from the same seed, so the search tries exactly the attacks that they return alone.
    seed = int(np.random.default_rng(random_state).integers(2**63))
    fixed = (FIXED[name](scene, np.random.default_rng(seed)) for name in (FIXED if strategy == "worst" else [strategy]))
    if estimator is None:
        return next(fixed)

    model = clone(estimator).fit(X, labels)
    clean, answered = as_function(model, X), answered_box(model, rows.shape[1])
    measured = np.clip(scene.aims, *answered) if at is None else scene.aims
    before = clean(measured)

    def damage(changed: Array) -> float:
        moved = np.abs(as_function(clone(estimator).fit(X, changed), X)(measured) - before)
        moved = moved[~np.isnan(moved)]  # a model may decline to predict outside its data
        largest = float(moved.max(initial=0))
        if power == np.inf or not 0 < largest < np.inf:
            return largest
        return largest * float(np.mean((moved / largest) ** power)) ** (1 / power)

    if strategy != "worst":
        attack = next(fixed)
        return replace(attack, damage=damage(attack.y))
    fitted = clean(np.clip(rows, *answered))
    fitted = np.where(np.isfinite(fitted), fitted, labels)
    return search_worst(scene, fitted, fixed, damage, refits, np.random.default_rng([seed, 1]))
