"""Any regressor, held within a corridor that a budget of bad rows cannot move far."""

import warnings
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import rankdata
from sklearn import get_config
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, get_routing_for_object, process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from steadfit.core.arrays import Array, plain
from steadfit.core.certified.corridor import Corridor, narrowed
from steadfit.core.certified.corridor_plan import budget_rows, plans
from steadfit.core.certified.corridor_scale import rate_of, scale_bounds
from steadfit.estimators import _inner, _like
from steadfit.estimators._screening import Screening
from steadfit.estimators.inputs import _cells, _columns, _dask, _rows, _settings, _units
from steadfit.estimators.steady._hints import time_input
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
OFF_THE_CURVE = ("", "above", "below", "second_curve", "suspect_region")  # the reasons that rest on the prediction


def _inner_has(name: str) -> Any:
    def check(model: "CertifiedRegressor") -> bool:
        inner = vars(model).get("estimator_", SteadyRegressor() if model.estimator is None else model.estimator)
        return hasattr(inner, name)

    return available_if(check)


def _trusted_scale(like: SteadyRegressor) -> Array:
    """The sides of its box. An input that does not vary there has no say."""
    sides = like.surface_.high - like.surface_.low
    return np.where([bool(levels) for levels in like.columns_.levels], 1, np.where(sides > 0, sides, np.inf))


def refit_of(like: SteadyRegressor) -> SteadyRegressor:
    """An unfitted model with its settings, but one that gives every row a value."""
    changed: dict[str, Any] = {"extrapolate": "linear" if like.extrapolate == "linear" else "hold", "like": None}
    return SteadyRegressor(**like.get_params() | changed)


class CertifiedRegressor(_like.LikeMixin, _inner.WrapperMixin, RegressorMixin, BaseEstimator):
    """Clips a regressor's predictions to a corridor around the nearest labels, so that `poisoning_range` covers it.

    The range is finite up to `budget`. It holds whatever the regressor does, its tuning included, and for rows that are
    changed, added, removed or moved. The price: a feature that rests on less than a few budgets of rows is cut off.

    Parameters
    ----------
    estimator : regressor or None
        It is cloned. By default a `SteadyRegressor`, with the settings of `like` if that is given. Where it gives NaN,
        or everywhere if its fit fails on these labels, the prediction is the middle of the corridor.
    budget : int or float
        The number of bad rows to withstand or, if below 1, their share, rounded up. A share must be under a quarter.
    lipschitz : None, or number per input
        The steepest slope of the true curve, which gives a narrower corridor. Between levels, the largest step. With
        `like`, the steepest slope of the change from it.
    scale : "auto", or number per input
        Without `lipschitz`, the length along each input that counts as equally far; infinity ignores an input. "auto"
        is its spread, and the proof allows for bad rows changing that; with `like`, it is its range in that model.
    like : fitted SteadyRegressor or None
        A model that is trusted and held fixed, such as last month's. The corridor is then made of the residuals from
        it, which is far narrower with several inputs or with seasons, and the inputs are read as it reads them.

    Attributes
    ----------
    estimator_
        The fitted regressor, or None if its fit failed. Its flags and doubts are attributes of this model too.
    like_ : SteadyRegressor or None
        A copy of the trusted model.
    budget_ : int
        The budget in rows.
    scale_, lipschitz_
        Per input; one of them is None.
    columns_, n_features_in_
        The inputs, as for `SteadyRegressor`.
    """

    def __init__(
        self,
        *,
        estimator: Any = None,
        budget: float = 0.01,
        lipschitz: Any = None,
        scale: Any = "auto",
        like: Any = None,
    ) -> None:
        self.estimator = estimator
        self.budget = budget
        self.lipschitz = lipschitz
        self.scale = scale
        self.like = like

    def __getattr__(self, name: str) -> Any:
        if name in PASSED_ON and vars(self).get("estimator_") is not None:
            return getattr(self.estimator_, name)
        if name == "like_" and "corridor_" in vars(self):  # model files before format 3 do not hold it
            return None
        return object.__getattribute__(self, name)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "corridor_")  # set last, so that a fit that failed does not count

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        with suppress(AttributeError):  # a regressor that has no tags
            inner = SteadyRegressor() if self.estimator is None else self.estimator
            tags.input_tags.allow_nan = get_tags(inner).input_tags.allow_nan
        return tags

    def _routes(self) -> bool:
        """Whether the estimator asks for metadata in scikit-learn's way, itself or for those within it."""
        routing = get_routing_for_object(self.estimator)
        return isinstance(routing, MetadataRouter) or any(routing.fit.requests.values())

    def get_metadata_routing(self) -> Any:
        """This model's own requests, and the estimator's if it makes any."""
        own = super().get_metadata_routing()
        if not self._routes():
            return own
        for name in [name for name, wanted in own.fit.requests.items() if wanted is None]:
            own.fit.add_request(param=name, alias=False)
        router = MetadataRouter(owner=type(self).__name__).add_self_request(own)
        return router.add(estimator=self.estimator, method_mapping=MethodMapping().add(caller="fit", callee="fit"))

    def _for_estimator(self, estimator: Any, metadata: dict[str, Any]) -> dict[str, Any]:
        metadata = {name: value for name, value in metadata.items() if value is not None}
        if get_config()["enable_metadata_routing"] and self._routes():
            return dict(process_routing(self, "fit", **metadata).estimator.fit)
        return _inner.fit_parameters(estimator, metadata)

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        **metadata: Any,
    ) -> Self:
        """`sample_weight`, `groups` and any other metadata go to the regressor, which may be a pipeline or a search.

        The corridor counts every row of positive weight once.
        """
        self.__dict__.pop("corridor_", None)
        self.like_ = like = None if self.like is None else _like.trusted(self.like)
        estimator = _inner.fresh(self.estimator, SteadyRegressor() if like is None else refit_of(like), 0)
        _inner.refuse_angles(estimator)
        budget = _settings.positive("budget", self.budget)
        if budget > 1 and budget % 1:
            raise _settings.refusal("budget", "a whole number of rows, or a share below 1", self.budget)
        if _dask.is_lazy(X):
            raise TypeError("CertifiedRegressor needs the rows in memory: compute the Dask collection first")
        table, rows, labels = self._training(X, y, like)
        if like is not None and self.estimator is None:
            table = self.columns_.marked(rows)
        weight = _rows.weights(sample_weight, len(rows))
        extras = self._for_estimator(estimator, {"sample_weight": weight, "groups": groups, **metadata})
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
            if scale is None:
                scale = scale_bounds(rows, is_category, budget)[0] if self.like_ is None else _trusted_scale(self.like_)
            self.scale_, rate = scale, rate_of(scale)
        sloped, residuals = self.lipschitz is not None, self.like_ is not None
        labels = labels - self.centre(rows)
        return self.with_time(Corridor(rows.copy(), labels, rate, is_category, budget, sloped, residuals))

    def with_time(self, corridor: Corridor) -> Corridor:
        """The corridor, told along which input a log would have its seasons. The kinds of the inputs decide that."""
        time = None if corridor.sloped else time_input(self.columns_, "auto")
        dated = time is not None and self.columns_.kinds[time] in _cells.TIMES
        return corridor if time == corridor.time else replace(corridor, time=time, dated=dated)

    def centre(self, rows: Array) -> Array:
        """At encoded rows, what the corridor's labels are measured from: the trusted model held at its edges, or 0."""
        if self.like_ is None:
            return np.zeros(len(rows))
        return replace(self.like_.surface_, linear=False).values(plain(self.like_.columns_.recode(rows, self.columns_)))

    def _clip(self, rows: Array, own: Array) -> Array:
        centre = self.centre(rows)
        inside = self.corridor_.clip(rows, own - centre)
        return np.where(inside == own - centre, own, centre + inside)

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
        """The regressor's prediction, clipped to the corridor."""
        rows, own = self._unclipped(X)
        return self._clip(rows, own)

    def clipped(self, X: ArrayLike) -> Array:
        """True for each row at which the prediction is not the regressor's own."""
        rows, own = self._unclipped(X)
        return self._clip(rows, own) != own

    def corridor(self, X: ArrayLike) -> tuple[Array, Array]:
        """The low and high end that predictions are clipped to. `poisoning_range` is wider: bad rows shift them."""
        check_is_fitted(self)
        rows = _columns.queries(self, X)
        low, high = self.centre(rows) + narrowed(self.corridor_.limits(rows)[0], -np.inf, np.inf)
        return low, high

    @_inner_has("predict_interval")
    def predict_interval(self, X: ArrayLike, level: float = 0.95, kind: str = "observation") -> tuple[Array, Array]:
        """The regressor's band. Where the prediction is clipped, the band is stretched to follow it."""
        return self._band_around(self.predict(X), X, level=level, kind=kind)

    def _band_around(self, predicted: Array, X: ArrayLike, **settings: Any) -> tuple[Array, Array]:
        """`predict_interval` for a caller who has the predictions, since clipping takes most of the time."""
        rows, own = self._unclipped(X)
        low, high = self.estimator_.predict_interval(self._passed_on(X, rows), **settings)
        shift = predicted - own
        return low + np.minimum(shift, 0), high + np.maximum(shift, 0)

    @_inner_has("screen")
    def screen(
        self,
        X: ArrayLike,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        *,
        time: Any = None,
        false_alarms: float | None = None,
    ) -> Screening:
        """Judges rows by the regressor's noise and rule, against the clipped prediction."""
        check_is_fitted(self)
        rows = _columns.queries(self, X)
        table = self._passed_on(X, rows)
        screen = partial(self.estimator_.screen, table, groups=groups, time=time, false_alarms=false_alarms)
        own = screen(y)
        expected, known = own.expected.copy(), ~np.isnan(own.expected)
        expected[known] = self._clip(rows[known], expected[known])
        if not (clipped := known & (expected != own.expected)).any():
            return own
        # The regressor can only judge against its own curve, so each label moves by as much as the prediction did.
        labels = _rows.column("y", y, len(rows), complete=False)
        moved = screen(np.where(clipped, labels - (expected - own.expected), labels))
        again = clipped & np.isin(own.reason, OFF_THE_CURVE)
        flagged, reason = np.where(again, moved.flagged, own.flagged), np.where(again, moved.reason, own.reason)
        return own._replace(expected=expected, score=moved.score, flagged=flagged, reason=reason, p_value=moved.p_value)

    @_inner_has("support")
    def support(self, X: ArrayLike) -> Array:
        """The regressor's `support`, if it has one."""
        check_is_fitted(self)
        return self.estimator_.support(self._passed_on(X, _columns.queries(self, X)))
