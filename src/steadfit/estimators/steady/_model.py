"""All that a fitted `SteadyRegressor` can do. It needs neither scikit-learn nor the fit, so commands start soon."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from steadfit.core.arrays import Array, is_empty
from steadfit.core.model.bands import Bands
from steadfit.core.model.findings import SUSPECT
from steadfit.core.model.grid import Grid
from steadfit.core.model.mixture import ABOVE, BELOW, FAR_INPUT, GROUP, MISSING_INPUT, SPIKE, STUCK, SUSPECT_REGION
from steadfit.core.model.mixture import REASONS as JUDGED
from steadfit.core.model.rule import Rule
from steadfit.core.model.surface import Surface
from steadfit.core.runtime.threads import map_chunks
from steadfit.core.uncertainty.inverse import Inverse
from steadfit.core.watch.alarms import Alarms, Baseline, Scores
from steadfit.estimators import _extrapolation
from steadfit.estimators._judged import Box, Screening, alarm_share, beyond
from steadfit.estimators.inputs import _columns, _dask, _rows, _settings
from steadfit.estimators.inputs._columns import Columns
from steadfit.estimators.steady import _components, _events, _watch
from steadfit.estimators.steady._events import Event
from steadfit.estimators.steady._hints import EXTRAPOLATIONS

SUPPORTS = np.array(["bridged", "measured", "bridged", "outside", "unseen", "missing"])
REASONS, OUTSIDE = np.append(JUDGED, "outside"), len(JUDGED)
NO_ROWS = Screening(np.empty(0), np.empty(0), np.empty(0), np.empty(0, bool), REASONS[:0], np.empty(0))


def _on_block(method: Callable[..., Any], columns: Columns, X: Any, *beside: Any, **settings: Any) -> Any:
    return method(columns.marked(columns.encode(X)), *beside, **settings)


class SteadyModel:
    """The settings and the methods. `SteadyRegressor.fit`, or a model file, sets the state."""

    columns_: Columns
    surface_: Surface
    judge_: Rule
    bands_: Bands
    grid_: Grid
    cell_support_: Array
    judged_box_: Box | None
    n_rows_: int
    _alarms: Alarms | None = None  # in a copy that screens one batch of many: what all of them gave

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
        link: str = "auto",
        wrap: float | None = None,
        like: Any = None,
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
        self.link = link
        self.wrap = wrap
        self.like = like
        self.n_jobs = n_jobs
        self.random_state = random_state

    @property
    def link_(self) -> str:
        """The link in use, which is "identity", "log" or "logit"."""
        return self.surface_.link.name

    def _threads(self, rows: float = np.inf) -> int | None:
        return _settings.jobs_for(self.n_jobs, rows)

    def _check_fitted(self) -> None:
        if not hasattr(self, "surface_"):
            from sklearn.utils.validation import check_is_fitted

            check_is_fitted(self, "surface_")

    def _queries(self, X: ArrayLike) -> Array:
        self._check_fitted()
        return _columns.queries(self, X)

    def _surface(self) -> Surface:
        """`extrapolate` may be changed after the fit."""
        linear = _settings.choice("extrapolate", self.extrapolate, EXTRAPOLATIONS) == "linear"
        return self.surface_ if linear == self.surface_.linear else replace(self.surface_, linear=linear)

    def _outside(self, X: Array) -> Array:
        return _extrapolation.outside(self.surface_, X)

    def _by_rule(self, work: Callable[[Array], Array], X: Array) -> Array:
        return _extrapolation.by_rule(self.surface_, self.extrapolate, self._threads(), work, X)

    def _light(self, **state: Any) -> Self:
        """A copy without the training rows' marks, the trusted model and threads, to send along with blocks of rows."""
        light = copy(self)
        vars(light).pop("inlier_mask_", None)
        vars(light).update(state, like=None, n_jobs=1)
        return light

    def _check_lazy(self, X: Any) -> None:
        self._check_fitted()
        _columns.check_names(self, _dask.empty_table(X))

    def _lazily(self, method: str, X: Any, *empty: Array, **settings: Any) -> tuple[Any, ...]:
        """A method's results on each block of a Dask collection. `empty` is what it gives for no rows."""
        self._check_lazy(X)
        work = partial(_on_block, getattr(self._light(), method), self.columns_, **settings)
        return _dask.Blocks(X).map(work, empty)

    def predict(self, X: ArrayLike) -> Array:
        """The mean of the good rows at each row of X."""
        if _dask.is_lazy(X):
            return self._lazily("predict", X, np.empty(0))[0]
        X = self._queries(X)
        return self._by_rule(self._surface().values, X)

    def gradient(self, X: ArrayLike) -> Array:
        """The slope of `predict` along each input: (rows, inputs). It is 0 along an input that is missing."""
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
        return SUPPORTS.take(self._support(X))

    def _support(self, X: Array) -> Array:
        levels = np.array([len(names) or np.nan for names in self.columns_.levels])
        support = np.where(self._outside(X), 3, self.cell_support_[self.grid_.cells(self.surface_.place(X))])
        return np.where(is_empty(X), 5, np.where((levels == X).any(axis=1), 4, support))

    def predict_interval(self, X: ArrayLike, level: float = 0.95, kind: str = "observation") -> tuple[Array, Array]:
        """The band that holds a new good row ("observation") or the true curve ("curve") with chance `level`.

        Returns `(low, high)`.
        """
        curve = _settings.choice("kind", kind, ("observation", "curve")) == "curve"
        level = _settings.level(level)
        if _dask.is_lazy(X):
            return self._lazily("predict_interval", X, np.empty(0), np.empty(0), level=level, kind=kind)
        X = self._queries(X)
        work = partial(self.bands_.interval, self._surface(), self.judge_, level, curve)
        low, high = self._by_rule(work, X).T.copy()
        return low, high

    def predict_quantile(self, X: ArrayLike, q: ArrayLike) -> Array:
        """The label that a share `q` of the good rows lies below; for several shares, (rows, shares)."""
        shares = _settings.numbers(q)
        if shares.ndim > 1 or not shares.size or not ((shares > 0) & (shares < 1)).all():
            raise _settings.refusal("q", "one or more numbers between 0 and 1", q)
        if _dask.is_lazy(X):
            return self._lazily("predict_quantile", X, np.empty((0, *shares.shape)), q=q)[0]
        X = self._queries(X)
        values = self._by_rule(partial(self.bands_.quantile, self._surface(), self.judge_, shares.ravel()), X)
        return values if shares.ndim else values[:, 0]

    def draws(self, X: ArrayLike, count: int, random_state: Any = 0) -> Array:
        """So many plausible true curves at the rows of X: (rows, count). They spread as the curve's band does.

        The same `count` and `random_state` give the same curves at any rows. Other models' draws are independent.
        """
        from steadfit.core.uncertainty.draws import Draws  # late, since its imports are slow

        count, seed = _settings.integer("count", count), _settings.seed(random_state)
        if _dask.is_lazy(X):
            return self._lazily("draws", X, np.empty((0, count)), count=count, random_state=seed)[0]
        X = self._queries(X)
        return self._by_rule(Draws(self.bands_, self._surface(), self.judge_, count, seed), X)

    def invert(self, y: ArrayLike, level: float = 0.95, kind: str = "observation") -> tuple[Array, Array, Array]:
        """For one input, `(estimate, low, high)`: where the curve takes each `y`, and where its band holds it.

        The band is that for a new reading or, with `kind="curve"`, for the true curve. The estimate is NaN for a value
        that the curve does not take. An end is infinite if the band still holds the value where the data stop. Dates
        and durations are in seconds.
        """
        self._check_fitted()
        curve = _settings.choice("kind", kind, ("observation", "curve")) == "curve"
        band = partial(self.bands_.interval, self._surface(), self.judge_, _settings.level(level), curve)
        if (inputs := len(self.columns_.kinds)) > 1:
            raise ValueError(f"invert needs a fit with one input, and this one has {inputs}")
        self.columns_.require_numbers("invert")
        y = np.reshape(y, 1) if np.ndim(y) == 0 else y
        labels, inverse = _rows.column("y", y, np.shape(y)[0], complete=False), Inverse(self._surface(), band)
        parts = map_chunks(lambda rows: inverse(labels[rows]), len(labels), self._threads())
        estimate, low, high = np.concatenate([np.empty((0, 3)), *parts]).T.copy()
        return estimate, low, high

    def components(self, X: ArrayLike) -> dict[str, Array]:
        """A dictionary from each term's name to its values. They add up to the prediction.

        One input gives "trend", a "season ..." for each season, and "wander" if the noise lasts from row to row. More
        inputs give "intercept", and each input and interaction less its mean; time among them is "trend".
        """
        X, parts = self._queries(X), self._parts()
        return dict(zip(parts.names, self._by_rule(parts.values, X).T.copy(), strict=True))

    def factors(self, X: ArrayLike) -> dict[str, Array]:
        """Under a link, `components` as factors. Their product is the prediction or, for "logit", its odds.

        The first is in the label's units, or is odds. Each other one depends on its own inputs alone.
        """
        X, parts = self._queries(X), self._parts()
        return dict(zip(parts.names, self._by_rule(parts.factors, X).T.copy(), strict=True))

    def component_errors(self, X: ArrayLike) -> dict[str, Array]:
        """The standard errors of `components`, but for "intercept" and "wander"."""
        X, parts = self._queries(X), self._parts()
        return dict(zip(parts.splines, self._by_rule(parts.errors, X).T.copy(), strict=True))

    def _parts(self) -> _components.Parts:
        return _components.Parts(self._surface(), self.bands_, self.judge_.labels.unit, self.columns_, self.seasons)

    def to_ppoly(self) -> Any:
        """The curve of one input over its range, as a `scipy.interpolate.PPoly`. Dates are in seconds."""
        self._check_fitted()
        self.columns_.require_numbers("to_ppoly")
        return _components.piecewise_polynomial(self.surface_)

    def events(
        self,
        X: ArrayLike,
        y: ArrayLike,
        time: Any = None,
        groups: ArrayLike | None = None,
        *,
        false_alarms: float | None = None,
    ) -> list[Event]:
        """The rows that `screen` flags, merged into events where they are close in `time`, in the order of time.

        `time` is by default the first input of dates, else the row's position from 0. Each event has the times `start`
        and `end`, its number of `rows`, their commonest `reason`, and the `excess`: the sum of the label less the fit.
        Along dates and durations each row counts for its step in hours, so kW gives kWh.
        """
        return _events.events(self, X, y, time, groups, false_alarms)

    def screen(
        self,
        X: ArrayLike,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        time: Any = None,
        false_alarms: float | None = None,
    ) -> Screening:
        """Judges rows, new or old: as the fit judged its own, and by how rarely a good row lies so far out.

        Parameters
        ----------
        groups : one key per row
            The rows of a group that the fit rejected are flagged.
        sample_weight : one number per row
            It matters only if the fit found its own weights to be inverse variances.
        time : one date or number per row
            With it, or with an input that is time, stretches can be "shifted", "frozen", "dead" or "filled".
        false_alarms : share or None
            The share of good rows that may be flagged. By default the cut for the p-values depends on all the rows, so
            that a long healthy file gets hardly a flag and a bad one many.

        Returns
        -------
        expected : array
            The fit at each row. The six arrays come as a named tuple.
        scale : array
            The standard deviation of a good row there.
        score : array
            The label less `expected`, over `scale`.
        flagged : array of bool
            False for a row that is trusted, and for one that is not judged.
        reason : array of str
            Why the row is flagged or not judged; empty for a trusted row.
        p_value : array
            The chance that a good row lies so far out; NaN for a row that is not judged.

        Notes
        -----
        Two kinds of row are not judged: "missing" ones, and those "outside" the range of the fit, whatever
        `extrapolate` is. Far inputs, stuck values and bad groups are flagged there all the same.

        A row just past the edge, by at most half a bandwidth and 2% of the range, is flagged only if it fits neither
        the edge's value nor its slope. With seasons, rows are judged for a quarter of the range ahead, or for the
        longest season if that is more. Along dates, they are judged at least until a trend of the same pace would have
        moved by the noise. No row is "outside" along one of several inputs whose whole effect is less than the noise.
        """
        share = alarm_share(false_alarms)
        if _dask.is_lazy(X):
            self._check_lazy(X)
            blocks = _dask.Blocks(X, y=y, groups=groups, sample_weight=sample_weight, time=time)
            return _watch.on_workers(self._light(), blocks, NO_ROWS, share)
        self._check_fitted()
        return _watch.in_memory(self, X, y, groups, sample_weight, time, false_alarms=share)

    def _scores(self, known: Baseline, X: Array, y: Array, weight: Array | None, keys: Array | None) -> Scores:
        """All that can be said of each row by itself."""
        unplaced, unlabelled = is_empty(X), np.isnan(y)
        labels = np.where(unlabelled, 0.0, y)
        expected, scale, _, reason = self.judge_.verdicts(self._surface(), X, labels, keys, weight)
        y, labels = self.surface_.unwound(y, expected), self.surface_.unwound(labels, expected)
        nearest = self._excuse_outside(X, labels, expected, reason)
        unit, gain = self.judge_.labels.unit, self.surface_.link.gain(expected, self.judge_.labels)
        error = np.sqrt(scale**2 + gain**2 * self._fit_variance(X))
        scale *= unit
        expected[unplaced], scale[unplaced], reason[unplaced | unlabelled] = np.nan, np.nan, MISSING_INPUT
        with np.errstate(over="ignore"):
            score = np.clip((labels - nearest) / unit / error, -1e300, 1e300)
        score[(reason == MISSING_INPUT) | (reason == OUTSIDE) | (reason == FAR_INPUT)] = np.nan
        return Scores(y, expected, scale, score, known.tails.p_values(score, known.side), reason)

    def _noise_at(self, X: Array) -> Array:
        """The `scale` that `screen` gives, without its other work."""
        scale = self.judge_.verdicts(self._surface(), X, np.zeros(len(X))).scale
        return np.where(is_empty(X), np.nan, scale * self.judge_.labels.unit)

    def _fit_variance(self, X: Array) -> Array:
        """Of the spline. Past the data it is that at their edge."""
        placed, inputs = self.surface_.place(X).copy(), X.shape[1]
        np.clip(placed[:, :inputs], self.surface_.low, self.surface_.high, out=placed[:, :inputs])
        return self.bands_.variance(np.nan_to_num(placed, copy=False)) + sum(self.bands_.offset_variances)

    def _excuse_outside(self, X: Array, y: Array, expected: Array, reason: Array) -> Array:
        """Changes the reasons that rest on the curve, where the fit does not know the curve.

        Just past the edge the curve may level off or go on, so a row is flagged only if it fits neither. Returns the
        value nearest each label that the curve may have.
        """
        if self.judged_box_ is None:
            return expected
        rows = np.flatnonzero(self._outside(X) & ~np.isin(reason, (FAR_INPUT, STUCK, GROUP)))
        unknown = beyond(self.surface_.wrap(X[rows]), self.judged_box_)
        reason[rows[unknown]] = OUTSIDE
        if not len(near := rows[~unknown]):
            return expected
        other = self.judge_.verdicts(replace(self.surface_, linear=not self._surface().linear), X[near], y[near])
        reason[near[other.reason == 0]] = 0
        nearest = expected.copy()
        nearest[near] = np.clip(y[near], *np.sort([expected[near], other.expected], axis=0))
        return nearest

    def _verdicts(self, X: Array, scores: Scores, reason: Array) -> tuple[Array, ...]:
        """The arguments of `_screening`, once the alarms have given each row its `reason`."""
        off = np.flatnonzero((reason == ABOVE) | (reason == BELOW))
        reason[off[self._support(X[off]) == SUSPECT]] = SUSPECT_REGION
        if getattr(self.judge_, "episodes", None) is not None:  # in a log, a lone row off the level is a spike
            reason[off[(reason[off] != SUSPECT_REGION) & ~self._outside(X[off])]] = SPIKE
        with np.errstate(over="ignore"):
            score = np.clip((scores.label - scores.expected) / scores.scale, -1e300, 1e300)
        expected = np.where(self._outside(X), np.nan, scores.expected) if self.extrapolate == "nan" else scores.expected
        return self.surface_.wound(expected), scores.scale, score, reason, scores.p_value

    @staticmethod
    def _screening(expected: Array, scale: Array, score: Array, reason: Array, p_value: Array) -> Screening:
        flagged = (reason > 0) & (reason != MISSING_INPUT) & (reason != OUTSIDE)
        return Screening(expected, scale, score, flagged, REASONS.take(reason), p_value)
