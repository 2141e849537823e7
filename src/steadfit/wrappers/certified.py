"""Any regressor, held within a corridor that a budget of bad rows cannot move far."""

import warnings
from contextlib import suppress
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from steadfit.core.arrays import Array, plain
from steadfit.core.certified.corridor import Corridor, narrowed
from steadfit.core.certified.corridor_plan import budget_rows, plans
from steadfit.estimators import _inner
from steadfit.estimators._screening import Screening
from steadfit.estimators.inputs import _columns, _dask, _rows, _settings, _units
from steadfit.estimators.steady.regressor import SteadyRegressor

PASSED_ON = (
    "inlier_mask_",
    "suspect_regions_",
    "doubts_",
    "jumps_",
    "stuck_values_",
    "noise_",
    "n_rows_",
    "n_flagged_",
)
PROBED_BAD_ROWS = 50  # around which bad rows are counted: more are surer to find the worst place, and slower
TAIL = 0.05  # of each input's values at each end, that scale="auto" leaves out: more resist more stray inputs


def _inner_has(name: str) -> Any:
    def check(model: "CertifiedRegressor") -> bool:
        inner = vars(model).get("estimator_", SteadyRegressor() if model.estimator is None else model.estimator)
        return hasattr(inner, name)

    return available_if(check)


def _spread(x: Array) -> float:
    known = x[~np.isnan(x)] / 2
    if not len(known):
        return np.inf
    return 2 * float(np.ptp(np.quantile(known, [TAIL, 1 - TAIL])) or np.ptp(known)) or np.inf


class CertifiedRegressor(_inner.WrapperMixin, RegressorMixin, BaseEstimator):
    """Clips a regressor's predictions to a corridor around the nearest labels, so that `poisoning_range` covers it.

    The range is finite up to `budget`. It holds whatever the regressor does, its tuning included, and for rows that are
    changed, added, removed or moved. The price: a feature that rests on less than a few budgets of rows is cut off.

    Parameters
    ----------
    estimator : regressor or None
        It is cloned. By default, `SteadyRegressor()`. Where it gives NaN, or everywhere if its fit fails on these
        labels, the prediction is the middle of the corridor.
    budget : int or float
        The number of bad rows to withstand or, if below 1, their share, rounded up. A share must be under a quarter.
    lipschitz : None, or number per input
        The steepest slope of the true curve, which gives a narrower corridor. Between levels, the largest step.
    scale : "auto", or number per input
        Without `lipschitz`, the length along each input that counts as equally far; infinity ignores an input. "auto"
        is its spread. With several inputs, a proof against added, removed or moved rows takes `scale_` as fixed.

    Attributes
    ----------
    estimator_
        The fitted regressor, or None if its fit failed. Its flags and doubts are attributes of this model too.
    budget_ : int
    scale_, lipschitz_
        Per input; one of them is None.
    """

    def __init__(
        self, *, estimator: Any = None, budget: float = 0.01, lipschitz: Any = None, scale: Any = "auto"
    ) -> None:
        self.estimator = estimator
        self.budget = budget
        self.lipschitz = lipschitz
        self.scale = scale

    def __getattr__(self, name: str) -> Any:
        if name in PASSED_ON and vars(self).get("estimator_") is not None:
            return getattr(self.estimator_, name)
        return object.__getattribute__(self, name)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "corridor_")  # set last, so that a fit that failed does not count

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        with suppress(AttributeError):  # a regressor that has no tags
            inner = SteadyRegressor() if self.estimator is None else self.estimator
            tags.input_tags.allow_nan = get_tags(inner).input_tags.allow_nan
        return tags

    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Self:
        """`sample_weight` and `groups` go to the regressor. The corridor counts every row of positive weight once."""
        self.__dict__.pop("corridor_", None)
        estimator, budget = (
            _inner.fresh(self.estimator, SteadyRegressor(), 0),
            _settings.positive("budget", self.budget),
        )
        if budget > 1 and budget % 1:
            raise _settings.refusal("budget", "a whole number of rows, or a share below 1", self.budget)
        if _dask.is_lazy(X):
            raise TypeError("CertifiedRegressor needs the rows in memory: compute the Dask collection first")
        table, rows, labels = self._training(X, y)
        weight = _rows.weights(sample_weight, len(rows))
        extras = {name: given for name, given in (("sample_weight", weight), ("groups", groups)) if given is not None}
        if refused := [name for name in extras if not has_fit_parameter(estimator, name)]:
            raise ValueError(f"{type(estimator).__name__} takes no {refused[0]}")
        used = np.ones(len(rows), bool) if weight is None else weight > 0
        corridor = self._corridor(plain(rows[used]), labels[used], budget)
        self.estimator_ = self._fitted(estimator, table, labels, extras)
        self._warn_if_crowded(corridor, table, labels, weight, used)
        self.corridor_ = corridor
        return self

    def _corridor(self, rows: Array, labels: Array, budget: float) -> Corridor:
        if not len(rows):
            raise ValueError("sample_weight is zero for every row")
        if not plans(budget, len(rows), sloped=False):
            raise ValueError(
                f"budget={self.budget!r} is too large for n_samples={len(rows)}: it may be a third of the rows or, "
                "as a share, under a quarter"
            )
        self.budget_ = int(budget_rows(budget, len(rows)))
        columns, inputs = self.columns_, rows.shape[1]
        is_category = np.array([bool(levels) for levels in columns.levels])
        self.scale_: Array | None = None
        self.lipschitz_: Array | None = None
        if self.lipschitz is not None:
            given = _units.slopes("lipschitz", self.lipschitz, columns)
            rate = self.lipschitz_ = _settings.per_input("lipschitz", given, inputs, zero=True)
        else:
            given = _units.lengths("scale", self.scale, columns)
            scale = _settings.per_input_or_auto("scale", given, inputs, infinite=True)
            if scale is None:  # with one input any scale gives the same windows, so the data need no say
                scale = np.ones(1) if inputs == 1 else np.where(is_category, 1, [_spread(x) for x in rows.T])
            self.scale_, rate = scale, 1 / np.maximum(scale, np.finfo(float).tiny)
        return Corridor(rows.copy(), labels, rate, is_category, budget, self.lipschitz is not None)

    def _fitted(self, estimator: Any, table: Any, labels: Array, extras: dict[str, Any]) -> Any:
        """None if these labels make the fit fail. What it refuses with harmless labels too is the caller's mistake."""
        try:
            return clone(estimator).fit(table, labels, **extras)
        except Exception as error:
            if isinstance(error, ValueError | TypeError):
                clone(estimator).fit(table, rankdata(labels) / (len(labels) + 1), **extras)
            warnings.warn(
                f"{type(estimator).__name__} failed on these rows ({error}), so the corridor's middle is predicted",
                stacklevel=3,
            )
            return None

    def _warn_if_crowded(self, corridor: Corridor, table: Any, labels: Array, weight: Any, used: Array) -> None:
        trusted = getattr(self.estimator_, "inlier_mask_", None)
        if trusted is None:
            try:
                trusted = SteadyRegressor().fit(table, labels, weight).inlier_mask_
            except (ValueError, TypeError):  # inputs that only the given regressor can read
                return
        if (bad := ~trusted[used]).sum() > self.budget_:
            places = corridor.X[bad][np.lexsort(corridor.X[bad].T[::-1])]
            if (
                most := int(corridor.most_in_a_window(bad, places[:: -(-len(places) // PROBED_BAD_ROWS)]))
            ) > self.budget_:
                warnings.warn(
                    f"{most:,} rows in one place look bad, more than the budget of {self.budget_:,}: the corridor may "
                    "follow them there. Raise the budget, or leave those rows out",
                    stacklevel=3,
                )

    def _unclipped(self, X: ArrayLike) -> tuple[Array, Array]:
        """The rows as numbers, and the regressor's predictions."""
        check_is_fitted(self)
        rows = _columns.queries(self, X)
        if self.estimator_ is None:
            return rows, np.full(len(rows), np.nan)
        return rows, _inner.predictions(self.estimator_, self._passed_on(X, rows))

    def predict(self, X: ArrayLike) -> Array:
        rows, own = self._unclipped(X)
        return self.corridor_.clip(rows, own)

    def clipped(self, X: ArrayLike) -> Array:
        """True for each row at which the prediction is not the regressor's own."""
        rows, own = self._unclipped(X)
        return self.corridor_.clip(rows, own) != own

    def corridor(self, X: ArrayLike) -> tuple[Array, Array]:
        """The low and high end that predictions are clipped to. `poisoning_range` is wider: bad rows shift them."""
        check_is_fitted(self)
        return narrowed(self.corridor_.limits(_columns.queries(self, X))[0], -np.inf, np.inf)

    @_inner_has("predict_interval")
    def predict_interval(self, X: ArrayLike, level: float = 0.95, kind: str = "observation") -> tuple[Array, Array]:
        """The regressor's band. Where the prediction is clipped, the band is stretched to follow it."""
        rows, own = self._unclipped(X)
        low, high = self.estimator_.predict_interval(self._passed_on(X, rows), level=level, kind=kind)
        shift = self.corridor_.clip(rows, own) - own
        return low + np.minimum(shift, 0), high + np.maximum(shift, 0)

    @_inner_has("screen")
    def screen(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Screening:
        """The regressor's flags and reasons. `expected` and `score` follow the clipped prediction."""
        check_is_fitted(self)
        rows = _columns.queries(self, X)
        found = self.estimator_.screen(self._passed_on(X, rows), y, groups)
        expected, known = found.expected.copy(), ~np.isnan(found.expected)
        expected[known] = self.corridor_.clip(rows[known], expected[known])
        return found._replace(expected=expected, score=found.score - (expected - found.expected) / found.scale)

    @_inner_has("support")
    def support(self, X: ArrayLike) -> Array:
        check_is_fitted(self)
        return self.estimator_.support(self._passed_on(X, _columns.queries(self, X)))
