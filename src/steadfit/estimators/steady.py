"""The default estimator."""

from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import replace
from functools import partial, reduce
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from steadfit.core.arrays import Array, is_empty
from steadfit.core.robust.mixture import ABOVE, BELOW, FAR_INPUT, GROUP, MISSING, STUCK, SUSPECT_REGION
from steadfit.core.robust.mixture import REASONS as JUDGED
from steadfit.core.stream import fitting
from steadfit.core.stream.sources import Batch, Batches, Source
from steadfit.core.surface import Surface
from steadfit.core.threads import map_chunks
from steadfit.estimators import _columns, _components, _dask, _events, _extrapolation, _rows, _settings
from steadfit.estimators._columns import Census, Columns
from steadfit.estimators._events import Event
from steadfit.estimators._hints import EXTRAPOLATIONS, check_width, hints_of
from steadfit.estimators._screening import MARGIN, Box, Screening, beyond

SUPPORTS = np.array(["bridged", "measured", "bridged", "outside", "unseen", "missing"])
REASONS, OUTSIDE = np.append(JUDGED, "outside"), len(JUDGED)
NO_ROWS = Screening(np.empty(0), np.empty(0), np.empty(0), np.empty(0, bool), REASONS[:0])
BESIDE = ("y", "groups", "sample_weight")  # the columns that `screen` takes after X
AHEAD = 0.25  # of the range: with seasons, rows so far past the data are judged, and at least a whole season
MARGIN_IN_BANDWIDTHS = 0.5  # the furthest past the data that a row is judged: the curve may turn further out


def _batch(columns: Columns, X: Any, *beside: Any) -> Batch:
    return _rows.batch_of(columns.encode(X), *beside)


def _on_block(method: Callable[..., Any], columns: Columns, X: Any, *beside: Any, **settings: Any) -> Any:
    return method(columns.marked(columns.encode(X)), *beside, **settings)


class SteadyRegressor(RegressorMixin, BaseEstimator):
    """A smooth curve or surface through the honest rows, with no tuning.

    The rows are a mixture of the curve with its noise, junk, second curves and stuck values. Of the explanations that
    fit, it takes the one that has trusted rows nearly everywhere, few cliffs and no needless detour.
    Time grows in proportion to the rows, and memory not at all. docs/method.md has the steps and their limits.

    Every setting is optional. Those per input take one value for all inputs or one for each, with 0 or None for "no
    hint"; lengths are in the data's own units. Along dates and durations they are seconds, timedeltas, or text
    such as "7d", and "0.5/h" for a slope.

    Parameters
    ----------
    outliers : "both", "above" or "below"
        The side of the curve on which bad rows lie. Rows on the other side are trusted.
    monotone : +1, -1 or 0, per input
        The fit never falls (+1) or never rises (-1) along that input.
    bounds : (low, high)
        The fit stays within these. Either may be None.
    period : number, per input
        The fit repeats with this period.
    extrapolate : "hold", "linear", "nan" or "raise"
        What `predict` does outside the box around the data.
    bandwidth : "auto" or number, per input
        Smooth about as much as a local fit over windows of this half-width.
    lipschitz : "auto" or number, per input
        The steepest slope of the true curve. Rows that only a steeper curve could reach do not start the fit.
    categorical : names or positions
        Inputs whose numbers are codes for levels. Text, category and boolean columns need not be listed.
    seasons : "auto", None or periods
        Cycles along time, such as ["1d", "1w"]. Time is the first input of dates, else the only or the first number.
    n_jobs : int
        Threads; None means every core. The result does not depend on it.
    random_state : int or RandomState
        Salts the hash by which large data is sampled.

    Attributes
    ----------
    inlier_mask_ : array of bool
        True for each training row that is trusted. It is not saved, and `fit_batches` does not set it.
    suspect_regions_ : list
        Boxes in which most rows were rejected, each with `low`, `high`, `rows` and `rejected_share`.
    doubts_ : list
        Where two explanations were about equally good: each has a `message`, a box from `low` to `high`, and
        the `hint` that would settle it.
    seasons_ : list of float
        The periods in use, shortest first; in seconds along dates.
    jumps_ : list
        The level shifts that the fit believes, each with `at` and `size`.
    stuck_values_ : list of float
        Labels that repeat too often for chance, and were rejected wherever they occur.
    noise_ : float
        The root mean square of the trusted rows' noise.
    bandwidth_ : array
        Per input, the bandwidth around a typical row; infinite for an input that the fit does not use.
    active_inputs_ : array of int
    n_rows_, n_flagged_ : int
        Rows with a weight above zero, and how many of those were flagged.
    columns_ : Columns
        The inputs' `names`, `kinds` and `levels`.
    judged_box_ : (low, high)
        Beyond it, `screen` gives the reason "outside".
    surface_ : Surface
        The piecewise polynomial that `predict` evaluates.
    """

    def __init__(
        self,
        *,
        outliers: str = "both",
        monotone: Any = None,
        bounds: Any = None,
        period: Any = None,
        extrapolate: str = "hold",
        bandwidth: Any = "auto",
        lipschitz: Any = "auto",
        categorical: Any = None,
        seasons: Any = "auto",
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.outliers = outliers
        self.monotone = monotone
        self.bounds = bounds
        self.period = period
        self.extrapolate = extrapolate
        self.bandwidth = bandwidth
        self.lipschitz = lipschitz
        self.categorical = categorical
        self.seasons = seasons
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Self:
        """`groups` names the episode of each row, such as a day or a device, so that none can outvote the others."""
        self._forget()
        if _dask.is_lazy(X):
            empty, blocks = _dask.empty_table(X), _dask.Blocks(X, y=y, sample_weight=sample_weight, groups=groups)
            check_width(empty)
            count_all = partial(blocks.gather, partial(Census.of, categorical=self.categorical), Census.joined)
            columns = _columns.learn_streamed(empty, self.categorical, count_all)
            self._fit(columns, _dask.BlockSource(blocks, partial(_batch, columns)), masks=False)
            work = self._on_workers("screen", X, judged_box_=None)  # the fit judges rows of weight zero anywhere
            self.inlier_mask_ = Screening(*blocks.map(work, NO_ROWS, *BESIDE)).reason == ""
            return self
        check_width(X)
        columns, rows = _columns.learn(X, "all", self.categorical)
        batch = _rows.batch_of(rows, y, sample_weight, groups)
        return self._fit(columns, Batches(lambda: [batch], self._threads(len(batch.y))), masks=True)

    def fit_batches(self, batches: Callable[[], Iterable[tuple[Any, ...]]]) -> Self:
        """Fits rows that do not fit in memory, with the same result as `fit`.

        Each call of `batches` must give all the rows again, as tuples `(X, y)` or `(X, y, sample_weight, groups)`.
        """
        self._forget()

        def filled() -> Iterable[tuple[Any, ...]]:
            return (batch for batch in batches() if len(batch[0]))

        def count_all() -> Census | None:
            counts = (Census.of(batch[0], self.categorical) for batch in filled())
            return None if (start := next(counts, None)) is None else reduce(Census.joined, counts, start)

        first = next(iter(filled()), None)
        if first is None:
            raise ValueError("there are no rows to fit")
        check_width(first[0])
        columns = _columns.learn_streamed(first[0], self.categorical, count_all)
        source = Batches(lambda: (_batch(columns, *batch) for batch in filled()), self._threads())
        return self._fit(columns, source, masks=False)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _forget(self) -> None:
        for name in [name for name in vars(self) if name[-1] == "_" and not name.startswith("__")]:
            delattr(self, name)

    def _threads(self, rows: float = np.inf) -> int | None:
        return _settings.jobs_for(self.n_jobs, rows)

    def _fit(self, columns: Columns, source: Source, masks: bool) -> Self:
        fit = fitting.fit(source, hints_of(self, columns), _settings.seed(self.random_state), masks)
        _columns.remember(self, columns)
        self.judge_, self.bands_, self.grid_, self.cell_support_ = fit.rule, fit.bands, fit.grid, fit.support
        self.suspect_regions_, self.doubts_, self.jumps_ = fit.regions, fit.doubts, fit.jumps
        self.stuck_values_ = fit.rule.stuck.tolist()
        self.n_rows_, self.n_flagged_, self.noise_ = fit.rows, fit.flagged, fit.noise
        self.bandwidth_, self.active_inputs_ = fit.bandwidths, np.isfinite(fit.bandwidths).nonzero()[0]
        if fit.mask is not None:
            self.inlier_mask_ = fit.mask
        low, high = fit.surface.low, fit.surface.high
        margin = np.minimum(MARGIN * (high - low), MARGIN_IN_BANDWIDTHS * fit.bandwidths)
        margin[np.isinf(fit.bandwidths)] = np.inf  # the fit does not depend on that input
        self.seasons_ = []
        for j, _, period in fit.surface.derived.tolist():
            if 0 < period < np.inf:
                self.seasons_.append(period)
                margin[int(j)] = max(margin[int(j)], period, AHEAD * (high - low)[int(j)])
        self.judged_box_: Box | None = (low - margin, high + margin)
        self.surface_ = fit.surface
        return self

    def _queries(self, X: ArrayLike) -> Array:
        check_is_fitted(self, "surface_")
        return _columns.queries(self, X)

    def _surface(self) -> Surface:
        """`extrapolate` may be changed after the fit."""
        linear = _settings.choice("extrapolate", self.extrapolate, EXTRAPOLATIONS) == "linear"
        return self.surface_ if linear == self.surface_.linear else replace(self.surface_, linear=linear)

    def _outside(self, X: Array) -> Array:
        return _extrapolation.outside(self.surface_, X)

    def _by_rule(self, work: Callable[[Array], Array], X: Array) -> Array:
        return _extrapolation.by_rule(self.surface_, self.extrapolate, self._threads(), work, X)

    def _on_workers(self, method: str, X: Any, **state: Any) -> Callable[..., Any]:
        """A method of a light copy, to send along with blocks of X."""
        check_is_fitted(self, "surface_")
        _columns.check_names(self, _dask.empty_table(X))
        light = copy(self).set_params(n_jobs=1)
        vars(light).pop("inlier_mask_", None)
        vars(light).update(state)
        return partial(_on_block, getattr(light, method), self.columns_)

    def _lazily(self, method: str, X: Any, *empty: Array, **settings: Any) -> tuple[Any, ...]:
        """A method's results on each block of a Dask collection. `empty` is what it gives for no rows."""
        work = partial(self._on_workers(method, X), **settings)
        return _dask.Blocks(X).map(work, empty)

    def predict(self, X: ArrayLike) -> Array:
        """The mean of the honest rows at each row of X."""
        if _dask.is_lazy(X):
            return self._lazily("predict", X, np.empty(0))[0]
        X = self._queries(X)
        return self._by_rule(self._surface().values, X)

    def gradient(self, X: ArrayLike) -> Array:
        """The slope of `predict` along each input: (rows, inputs)."""
        if _dask.is_lazy(X):
            return self._lazily("gradient", X, np.empty((0, _dask.empty_table(X).shape[1])))[0]
        X = self._queries(X)
        return self._by_rule(self._surface().gradient, X)

    def support(self, X: ArrayLike) -> Array:
        """Per row: "measured", "bridged" (in a gap or a rejected region) or "outside" (the box around the data).

        A row with a level that the fit has not met is "unseen", and one with no input at all "missing".
        """
        if _dask.is_lazy(X):
            return self._lazily("support", X, SUPPORTS[:0])[0]
        X = self._queries(X)
        return SUPPORTS[self._support(X)]

    def _support(self, X: Array) -> Array:
        levels = np.array([len(names) or np.nan for names in self.columns_.levels])
        support = np.where(self._outside(X), 3, self.cell_support_[self.grid_.cells(self.surface_.place(X))])
        return np.where(is_empty(X), 5, np.where((levels == X).any(axis=1), 4, support))

    def predict_interval(self, X: ArrayLike, level: float = 0.95, kind: str = "observation") -> tuple[Array, Array]:
        """The band that holds a new honest row ("observation") or the true curve ("curve") with chance `level`."""
        curve = _settings.choice("kind", kind, ("observation", "curve")) == "curve"
        level = _settings.level(level)
        if _dask.is_lazy(X):
            return self._lazily("predict_interval", X, np.empty(0), np.empty(0), level=level, kind=kind)
        X = self._queries(X)
        work = partial(self.bands_.interval, self._surface(), self.judge_, level, curve)
        low, high = self._by_rule(work, X).T.copy()
        return low, high

    def predict_quantile(self, X: ArrayLike, q: ArrayLike) -> Array:
        """The label that a share `q` of the honest rows lies below; for several shares, (rows, shares)."""
        shares = _settings.numbers(q)
        if shares.ndim > 1 or not shares.size or not ((shares > 0) & (shares < 1)).all():
            raise _settings.refusal("q", "one or more numbers between 0 and 1", q)
        if _dask.is_lazy(X):
            return self._lazily("predict_quantile", X, np.empty((0, *shares.shape)), q=q)[0]
        X = self._queries(X)
        values = self._by_rule(partial(self.bands_.quantile, self._surface(), self.judge_, shares.ravel()), X)
        return values if shares.ndim else values[:, 0]

    def components(self, X: ArrayLike) -> dict[str, Array]:
        """Each term's values by its name. They add up to the prediction.

        One input gives "trend", a "season ..." for each season, and "wander" if there is any. More give "intercept",
        and each input and interaction less its mean; time among them is "trend".
        """
        X, parts = self._queries(X), self._parts()
        return dict(zip(parts.names, self._by_rule(parts.values, X).T.copy(), strict=True))

    def component_errors(self, X: ArrayLike) -> dict[str, Array]:
        """The standard errors of `components`, but for "intercept" and "wander"."""
        X, parts = self._queries(X), self._parts()
        return dict(zip(parts.splines, self._by_rule(parts.errors, X).T.copy(), strict=True))

    def _parts(self) -> _components.Parts:
        return _components.Parts(self._surface(), self.bands_, self.judge_.labels.unit, self.columns_, self.seasons)

    def to_ppoly(self) -> Any:
        """The curve of one input over its range, as a `scipy.interpolate.PPoly`. Dates are in seconds."""
        check_is_fitted(self, "surface_")
        self.columns_.require_numbers("to_ppoly")
        return _components.piecewise_polynomial(self.surface_)

    def events(self, X: ArrayLike, y: ArrayLike, time: Any = None, groups: ArrayLike | None = None) -> list[Event]:
        """The flagged rows, merged where they are close in `time`: by default a date input, else the row's position."""
        return _events.events(self, X, y, time, groups)

    def screen(
        self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Screening:
        """Judges rows, new or old, as the fit judged its own.

        Two kinds of row are not judged, and so not flagged: "missing" ones, and those "outside" the range of the fit,
        whatever `extrapolate` is. Far inputs, stuck values and bad groups are flagged there too.
        `sample_weight` matters only if the fit found its weights to be inverse variances, and so to set the noise.
        """
        if _dask.is_lazy(X):
            work = self._on_workers("screen", X)
            return Screening(
                *_dask.Blocks(X, y=y, groups=groups, sample_weight=sample_weight).map(work, NO_ROWS, *BESIDE)
            )
        check_is_fitted(self, "surface_")
        X = _columns.queries(self, X)
        labels = _rows.column("y", y, len(X), complete=False)
        batch = _rows.batch_of(X, np.zeros(len(X)), sample_weight, groups)._replace(y=labels)
        parts = map_chunks(lambda rows: self._screen(*batch.take(rows)), len(X), self._threads())
        expected, scale, score, reason = (np.concatenate(part) for part in zip(*parts, strict=True))
        return Screening(
            expected, scale, score, (reason > 0) & (reason != MISSING) & (reason != OUTSIDE), REASONS[reason]
        )

    def _screen(
        self, X: Array, y: Array, weight: Array | None, keys: Array | None
    ) -> tuple[Array, Array, Array, Array]:
        unplaced = is_empty(X)
        missing = unplaced | np.isnan(y)
        expected, scale, _, reason = self.judge_.verdicts(self._surface(), X, np.nan_to_num(y), keys, weight)
        self._excuse_outside(X, np.nan_to_num(y), reason)
        off = np.flatnonzero((reason == ABOVE) | (reason == BELOW))
        reason[off[self._support(X[off]) == fitting.SUSPECT]] = SUSPECT_REGION
        scale *= self.judge_.labels.unit
        expected[unplaced], scale[unplaced], reason[missing] = np.nan, np.nan, MISSING
        with np.errstate(over="ignore"):
            score = np.clip((y - expected) / scale, -1e300, 1e300)
        if self.extrapolate == "nan":
            expected[self._outside(X)] = np.nan
        return expected, scale, score, reason

    def _excuse_outside(self, X: Array, y: Array, reason: Array) -> None:
        """Changes the reasons that rest on the curve, where the fit does not know the curve."""
        if self.judged_box_ is None:
            return
        rows = np.flatnonzero(self._outside(X) & ~np.isin(reason, (FAR_INPUT, STUCK, GROUP)))
        unknown = beyond(self.surface_.wrap(X[rows]), self.judged_box_)
        reason[rows[unknown]] = OUTSIDE
        # Just past the edge the curve may level off or go on, so a row is flagged only if it fits neither.
        if len(near := rows[~unknown & (reason[rows] > 0)]):
            other = replace(self.surface_, linear=not self._surface().linear)
            reason[near[self.judge_.verdicts(other, X[near], y[near]).reason == 0]] = 0
