"""Proves how far changed training rows can move a prediction, and how many it takes."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from steadfit.audit._inputs import as_column, model_rows
from steadfit.audit.certificates.budget_search import least_budget
from steadfit.audit.certificates.poisoning_corrected import CorrectedCeiling
from steadfit.audit.certificates.poisoning_huber import huber_ceiling, mirrored
from steadfit.audit.certificates.poisoning_spline import SplineProof
from steadfit.core.arrays import Array
from steadfit.core.certified.corridor import around_centre, middle, narrowed
from steadfit.core.certified.corridor_scale import rate_of, scale_bounds
from steadfit.estimators._inner import has_categories, predictions
from steadfit.estimators.inputs import _columns, _settings
from steadfit.papers.zhao_wan.corrected_regressor import LipschitzCorrectedRegressor
from steadfit.papers.zhao_wan.huber import HuberFit
from steadfit.papers.zhao_wan.huber_regressor import HuberKernelRegressor
from steadfit.papers.zhao_wan.node_grid import NodeGrid
from steadfit.wrappers.certified import CertifiedRegressor
from steadfit.wrappers.huber_spline import HuberSplineRegressor
from steadfit.wrappers.partition import PartitionMedianRegressor, part_predictions

# From inputs and a positive budget for each, upper bounds on the refitted predictions times a sign.
Ceiling = Callable[[Array, Array], Array]
# From the same, the low and the high ends as an array of (2, queries).
Proof = Callable[[Array, Array], Array]

CERTIFIABLE = (
    CertifiedRegressor,
    HuberSplineRegressor,
    HuberKernelRegressor,
    LipschitzCorrectedRegressor,
    PartitionMedianRegressor,
)
DIRECTIONS = {"either": [0, 1], "up": [1], "down": [0]}
INSTEAD = (
    "CertifiedRegressor(estimator=...) and PartitionMedianRegressor(estimator=...) can be certified around any "
    "estimator, its tuning included"
)


def refusal(model: Any) -> str | None:
    """Why a model has no certificate. Subclasses have none: the proofs are about the code of these classes."""
    name = type(model).__name__
    if type(model) not in CERTIFIABLE:
        return (
            f"cannot certify a {name} against changed labels. HuberSplineRegressor, HuberKernelRegressor and "
            f"LipschitzCorrectedRegressor can be, with fixed settings, and {INSTEAD}. For any other model, poison "
            "searches without proof"
        )
    check_is_fitted(model)
    if type(model) is HuberSplineRegressor and model.tuned_:
        return (
            f"cannot certify a {name} that tuned itself: changed labels would change its knots, penalty and noise too. "
            f"Give like= a SteadyRegressor that was fitted to rows you trust. Or, {INSTEAD}"
        )
    if getattr(model, "tuned_", ()):
        return (
            f"cannot certify a {name} whose {' and '.join(model.tuned_)} came from 'auto': changed labels would change "
            f"its settings too. Give numbers that do not depend on these labels. Or, {INSTEAD}"
        )
    return refusal(model.estimator_) if type(model) is LipschitzCorrectedRegressor else None


def _median_ceiling(model: PartitionMedianRegressor, sign: int, X: Array, budget: Array) -> Array:
    """Each changed label sends at most one part's prediction anywhere; at worst the lowest ones go to infinity."""
    high, parts = np.empty(len(X)), model.estimators_
    for block, values in part_predictions(parts, model._passed_on(model.columns_.marked(X), X)):
        ordered = np.r_[np.sort(sign * values, axis=0), np.full((1, values.shape[1]), np.inf)]
        ranks = np.minimum(budget[block] + [[(len(parts) - 1) // 2], [len(parts) // 2]], len(parts))
        central = np.take_along_axis(ordered, ranks, axis=0)
        high[block] = central[0] if len(parts) % 2 else central.mean(axis=0)
        if np.isnan(values).any():
            raise ValueError("cannot certify a median of parts that predict NaN; let them extrapolate")
    return high


def _huber(model: HuberKernelRegressor, sign: int) -> HuberFit:
    return model.huber_fit_ if sign > 0 else mirrored(model.huber_fit_)


def _ceiling(model: Any, sign: int) -> Ceiling:
    if type(model) is HuberKernelRegressor:
        return partial(huber_ceiling, _huber(model, sign))
    if type(model) is PartitionMedianRegressor:
        return partial(_median_ceiling, model, sign)
    if type(model) is not LipschitzCorrectedRegressor:
        proof = _proof(model)
        return lambda X, budget: sign * proof(X, budget)[int(sign > 0)]
    inner = model.estimator_
    if not model.corrected_:
        return _ceiling(inner, sign)
    assert model.grid_size_ is not None
    assert model.lipschitz_ is not None
    low, high = model.domain_
    grid = NodeGrid(low, high, model.grid_size_)
    initial = sign * predictions(inner, grid.nodes())
    huber = _huber(inner, sign) if type(inner) is HuberKernelRegressor else None
    return CorrectedCeiling(grid, grid.steps(model.lipschitz_), initial, _ceiling(inner, sign), huber)


def _each_budget(prove: Callable[[Array, int], Any], X: Array, budget: Array) -> Array:
    ends = np.empty((2, len(X)))
    for rows in np.unique(budget):
        ends[:, budget == rows] = prove(X[budget == rows], int(rows))
    return ends


def _spline_range(model: HuberSplineRegressor, proof: SplineProof, X: Array, budget: int) -> Array:
    placed = model.placed(X)
    return model.unscaled(model.spline_.values(*placed) + proof.moves(*placed, budget), placed[0])


def _holds_foreign_code(model: Any) -> bool:
    """Whether changed labels may make its fit fail, or give NaN, although it has a proof."""
    inner = getattr(model, "estimator_", None)
    return type(model) is PartitionMedianRegressor or (
        type(model) is LipschitzCorrectedRegressor and _holds_foreign_code(inner)
    )


def scales_itself(model: CertifiedRegressor) -> bool:
    """Whether its rows chose the corridor's metric, so that added, removed or moved rows can change it."""
    return model.scale_ is not None and model.like_ is None and _settings.is_auto(model.scale)


def _corridor_ends(model: CertifiedRegressor, own: Array | None, X: Array, budget: int) -> tuple[Array, Array]:
    """Measured from the centre. `own` is the estimator's range against changed labels; None covers any rows."""
    corridor = model.with_time(model.corridor_)  # a refit has that, even if the model comes from an older file
    changed = min(budget, len(corridor.y))
    if own is None and scales_itself(model):
        most, least = rate_of(scale_bounds(corridor.X, corridor.is_category, corridor.budget, changed))
        most, least = np.maximum(most, corridor.rate), np.minimum(least, corridor.rate)
        if (least < most).any():
            return replace(corridor, rate=most).hull(X, changed, least)
    may_fail, possible = own is not None and _holds_foreign_code(model.estimator_), corridor.limits(X, changed)
    ends = [narrowed(limits, *((-np.inf, np.inf) if own is None else own)) for limits in possible]
    ends += [middle(limits) for limits in possible if may_fail]
    return np.min([low for low, _ in ends], axis=0), np.max([high for _, high in ends], axis=0)


def _corridor_range(model: CertifiedRegressor, inner: Proof | None, X: Array, budget: int) -> Array:
    own, centre = None if inner is None else np.tile([[-np.inf], [np.inf]], len(X)), model.centre(X)
    if inner is not None and own is not None and (complete := ~np.isnan(X).any(axis=1)).any():
        own[:, complete] = inner(X[complete], np.full(complete.sum(), budget)) - centre[complete]
    return around_centre(np.array(_corridor_ends(model, own, X, budget)), centre)


def has_inner_proof(model: CertifiedRegressor) -> bool:
    return refusal(model.estimator_) is None and not has_categories(model)


def _proof(model: Any, any_rows: bool = False) -> Proof:
    if type(model) is HuberSplineRegressor:
        return partial(_each_budget, partial(_spline_range, model, SplineProof(model.spline_)))
    if type(model) is CertifiedRegressor:
        inner = _proof(model.estimator_) if not any_rows and has_inner_proof(model) else None
        return partial(_each_budget, partial(_corridor_range, model, inner))
    down, up = _ceiling(model, -1), _ceiling(model, 1)
    return lambda X, budget: np.array([-down(X, budget), up(X, budget)])


def _saturation(model: Any) -> int:
    """A budget beyond which the certificate no longer changes."""
    if type(model) is LipschitzCorrectedRegressor:
        return _saturation(model.estimator_)
    if type(model) is CertifiedRegressor:
        return len(model.corridor_.y)
    if type(model) is HuberSplineRegressor:
        return len(model.spline_.y)
    return len(model.huber_fit_.rows.y if type(model) is HuberKernelRegressor else model.estimators_)


def _queries(model: Any, X: ArrayLike, any_rows: bool) -> Array:
    if reason := refusal(model):
        raise ValueError(reason)
    if _settings.flag("any_rows", any_rows) and type(model) is not CertifiedRegressor:
        raise ValueError("only a CertifiedRegressor can be certified against rows that are added, removed or moved")
    if type(model) in (CertifiedRegressor, HuberSplineRegressor):
        return _columns.queries(model, X)
    return model_rows(model, X)


def poisoning_range(model: Any, X: ArrayLike, budget: int, *, any_rows: bool = False) -> tuple[Array, Array]:
    """Proved bounds (low, high) on the predictions at X after refitting with any `budget` training labels changed.

    The attacker knows everything and may write any finite labels. A blank label removes its row, which is another
    attack. An end is infinite where nothing finite can be proved. A Huber, spline or corrected model must have fixed
    settings, and the proof takes them as fixed; a certified model or a partition median may hold any estimator.

    A `CertifiedRegressor`'s range also holds for rows that are added, removed or moved, unless its estimator's own
    proof narrows it. `any_rows=True` insists on that cover, and is refused for other models.
    """
    rows = _queries(model, X, any_rows)
    if isinstance(budget, bool) or not (isinstance(budget, Real) and 0 <= float(budget) < np.inf and budget % 1 == 0):
        raise ValueError(f"budget is a number of rows, so it must be a whole number of at least 0, got {budget!r}")
    if budget == 0:
        return model.predict(X), model.predict(X)
    return poisoning_ranges(model, rows, [int(budget)], any_rows)[0]


def poisoning_ranges(model: Any, rows: Array, budgets: list[int], any_rows: bool = False) -> list[tuple[Array, Array]]:
    """`poisoning_range` at checked rows for several positive budgets, which share some of the work."""
    proof = _proof(model, any_rows)
    ends = (proof(rows, np.full(len(rows), min(budget, _saturation(model)))) for budget in budgets)
    return [(low, high) for low, high in ends]


def rows_needed(
    model: Any, X: ArrayLike, amount: ArrayLike, *, direction: str = "either", any_rows: bool = False
) -> Array:
    """For each row of X, a proved least number of changed labels that can move its prediction by `amount`.

    It is the least budget at which `poisoning_range` reaches that far, so it is exact for the Huber estimator and a
    lower bound for the others. It is infinite where no budget would do, as beyond `bound`.

    Parameters
    ----------
    amount : positive number, or one per row
        How far the prediction must move.
    direction : "either", "up" or "down"
        Which way.
    any_rows : bool
        As for `poisoning_range`.
    """
    rows = _queries(model, X, any_rows)
    sides = DIRECTIONS[_settings.choice("direction", direction, DIRECTIONS)]
    amounts = as_column("amount", amount, len(rows))
    if not (amounts > 0).all():
        raise ValueError("amount must be above 0; to move a prediction down, use direction='down'")
    now, proof = model.predict(X), _proof(model, any_rows)

    def reach(some: Array, budget: Array) -> Array:
        with np.errstate(over="ignore"):
            return ((proof(rows[some], budget) - now[some]) * [[-1], [1]])[sides].max(axis=0) / amounts[some]

    return least_budget(reach, len(rows), _saturation(model))
