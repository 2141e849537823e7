"""Proves how far changed training labels can move a prediction, and how many it takes."""

from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted, validate_data

from steadfit.audit._inputs import as_column
from steadfit.audit.poisoning_corrected import CorrectedCeiling
from steadfit.audit.poisoning_huber import huber_ceiling, mirrored
from steadfit.core.arrays import Array, plain
from steadfit.core.huber import HuberFit
from steadfit.core.node_grid import NodeGrid
from steadfit.estimators import _settings
from steadfit.estimators._inner import predictions
from steadfit.estimators.corrected import LipschitzCorrectedRegressor
from steadfit.estimators.huber import HuberKernelRegressor
from steadfit.estimators.partition import PartitionMedianRegressor, part_predictions

# From inputs and a positive budget for each, upper bounds on the refitted predictions times a sign.
Ceiling = Callable[[Array, Array], Array]

DIRECTIONS = {"either": (1, -1), "up": (1,), "down": (-1,)}
INSTEAD = "PartitionMedianRegressor(estimator=...) can be certified around any estimator, its tuning included"


def _check_certifiable(model: Any) -> None:
    """Subclasses are refused too: the proofs are about the code of these three."""
    name = type(model).__name__
    if type(model) not in (HuberKernelRegressor, LipschitzCorrectedRegressor, PartitionMedianRegressor):
        raise ValueError(
            f"cannot certify a {name} against changed labels. HuberKernelRegressor and LipschitzCorrectedRegressor can "
            f"be, with numeric settings, and {INSTEAD}. For any other model, poison searches without proof"
        )
    check_is_fitted(model)
    if type(model) is PartitionMedianRegressor:
        return
    if model.tuned_:
        raise ValueError(
            f"cannot certify a {name} whose {' and '.join(model.tuned_)} came from 'auto': changed labels would change "
            f"its settings too. Give numbers that do not depend on these labels. Or, {INSTEAD}"
        )
    if type(model) is LipschitzCorrectedRegressor:
        _check_certifiable(model.estimator_)


def _median_ceiling(parts: list[Any], sign: int, X: Array, budget: Array) -> Array:
    """Each changed label sends at most one part's prediction anywhere; at worst the lowest ones go to infinity."""
    high = np.empty(len(X))
    for block, values in part_predictions(parts, X):
        ordered = np.r_[np.sort(sign * values, axis=0), np.full((1, values.shape[1]), np.inf)]
        ranks = np.minimum(budget[block] + [[(len(parts) - 1) // 2], [len(parts) // 2]], len(parts))
        middle = np.take_along_axis(ordered, ranks, axis=0)
        high[block] = middle[0] if len(parts) % 2 else middle.mean(axis=0)
        if np.isnan(values).any():
            raise ValueError("cannot certify a median of parts that predict NaN; let them extrapolate")
    return high


def _huber(model: HuberKernelRegressor, sign: int) -> HuberFit:
    return model.huber_fit_ if sign > 0 else mirrored(model.huber_fit_)


def _ceiling(model: Any, sign: int) -> Ceiling:
    if type(model) is HuberKernelRegressor:
        return partial(huber_ceiling, _huber(model, sign))
    if type(model) is PartitionMedianRegressor:
        return partial(_median_ceiling, model.estimators_, sign)
    inner = model.estimator_
    if not model.corrected_:
        return _ceiling(inner, sign)
    low, high = model.domain_
    grid = NodeGrid(low, high, model.grid_size_)
    initial = sign * predictions(inner, grid.nodes())
    huber = _huber(inner, sign) if type(inner) is HuberKernelRegressor else None
    return CorrectedCeiling(grid, grid.steps(model.lipschitz_), initial, _ceiling(inner, sign), huber)


def _saturation(model: Any) -> int:
    """A budget beyond which the certificate no longer changes."""
    if type(model) is LipschitzCorrectedRegressor:
        return _saturation(model.estimator_)
    return len(model.huber_fit_.rows.y if type(model) is HuberKernelRegressor else model.estimators_)


def _queries(model: Any, X: ArrayLike) -> Array:
    _check_certifiable(model)
    return plain(validate_data(model, X, reset=False, dtype=np.float64))


def poisoning_range(model: Any, X: ArrayLike, budget: int) -> tuple[Array, Array]:
    """Proved bounds (low, high) on the predictions at X after refitting with any `budget` training labels changed.

    The attacker knows everything and may write any finite labels, but adds, drops and moves no row. The bounds are
    sharp for the Huber estimator, and may be infinite. A Huber or corrected model must have numeric settings, and the
    proof takes them as fixed. A partition median may hold any estimator whose fit depends on its own rows alone.
    """
    rows = _queries(model, X)
    if isinstance(budget, bool) or not (isinstance(budget, Real) and 0 <= float(budget) < np.inf and budget % 1 == 0):
        raise ValueError(f"budget is a number of rows, so it must be a whole number of at least 0, got {budget!r}")
    if budget == 0:
        return model.predict(X), model.predict(X)
    budgets = np.full(len(rows), min(int(budget), _saturation(model)))
    return -_ceiling(model, -1)(rows, budgets), _ceiling(model, 1)(rows, budgets)


def _least_budget(ceiling: Ceiling, X: Array, target: Array, most: Array) -> Array:
    """The least budget from 1 to `most` at which each ceiling reaches its target, or else `most` + 1."""
    safe, enough = np.zeros(len(X), np.int64), most + 1
    while (open_ := np.flatnonzero(enough - safe > 1)).size:
        # Halving powers of two first, as budgets are mostly small, and so that queries share the budgets tried.
        trial = np.minimum(2 * safe + 1, (safe + enough) // 2)[open_]
        reached = ceiling(X[open_], trial) >= target[open_]
        enough[open_[reached]], safe[open_[~reached]] = trial[reached], trial[~reached]
    return enough


def rows_needed(model: Any, X: ArrayLike, amount: ArrayLike, *, direction: str = "either") -> Array:
    """For each row of X, a proved least number of changed labels that can move its prediction by `amount`.

    It is the least budget at which `poisoning_range` reaches that far, so it is exact for the Huber estimator and a
    lower bound for the others. It is infinite where no budget would do, as beyond `bound`.

    Parameters
    ----------
    amount : positive number, or one per row
    direction : "either", "up" or "down"
    """
    rows = _queries(model, X)
    signs = DIRECTIONS[_settings.choice("direction", direction, DIRECTIONS)]
    amounts = as_column("amount", amount, len(rows))
    if not (amounts > 0).all():
        raise ValueError("amount must be above 0; to move a prediction down, use direction='down'")
    now, most = model.predict(X), _saturation(model)
    needed = np.full(len(rows), most + 1)
    for sign in signs:
        needed = _least_budget(_ceiling(model, sign), rows, sign * now + amounts, needed - 1)
    return np.where(needed > most, np.inf, needed)
