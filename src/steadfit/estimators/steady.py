"""The default estimator."""

from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from steadfit.core.arrays import Array
from steadfit.core.robust.judge import ABOVE, BELOW, MISSING, REASONS, SUSPECT_REGION, within
from steadfit.core.stream import fitting
from steadfit.core.stream.sources import Batches, Source
from steadfit.core.surface import Surface
from steadfit.core.threads import map_chunks
from steadfit.estimators import _dask, _rows, _settings
from steadfit.estimators._hints import EXTRAPOLATIONS, hints_of

SUPPORTS = np.array(["bridged", "measured", "bridged", "outside"])


class Screening(NamedTuple):
    """What `SteadyRegressor.screen` finds, with one value per row in each array."""

    expected: Array
    scale: Array  # of the honest noise at that row
    score: Array  # (y - expected) / scale
    flagged: Array  # False for a row that is trusted, and for one that is skipped
    reason: Array  # empty for a trusted row


NO_ROWS = Screening(np.empty(0), np.empty(0), np.empty(0), np.empty(0, bool), REASONS[:0])


class SteadyRegressor(RegressorMixin, BaseEstimator):
    """A smooth curve or surface through the honest rows, with no tuning.

    Honest rows are connected to each other; bad rows sit behind a gap or a cliff. The fit starts from the best
    connected rows, learns their smoothness and noise from place to place, and takes in every row that they explain.
    Time grows in proportion to the rows, and memory not at all. docs/method.md has the steps and their limits.

    Every setting is optional. Those per input take one value for all inputs or one for each, with 0 or None for "no
    hint"; lengths are in the data's own units.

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
    n_jobs : int
        Threads; None means every core. The result does not depend on it.
    random_state : int
        Salts the hash by which large data is sampled.

    Attributes
    ----------
    inlier_mask_ : array of bool
        True for each training row that is trusted. It is not saved, and `fit_batches` does not set it.
    suspect_regions_ : list
        Boxes in which most rows were rejected, each with `low`, `high`, `rows` and `rejected_share`.
    doubts_ : list
        Where two explanations were about equally good: each has a `message` and the `hint` that would settle it.
    stuck_values_ : list of float
        Labels that repeat too often for chance, and were rejected wherever they occur.
    noise_ : float
        The root mean square of the trusted rows' noise.
    bandwidth_ : array
        Per input, the bandwidth around a typical row; infinite for an input that the fit does not use.
    active_inputs_ : array of int
    n_rows_, n_flagged_ : int
        Rows with a weight above zero, and how many of those were flagged.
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
        n_jobs: int | None = None,
        random_state: int | None = 0,
    ) -> None:
        self.outliers = outliers
        self.monotone = monotone
        self.bounds = bounds
        self.period = period
        self.extrapolate = extrapolate
        self.bandwidth = bandwidth
        self.lipschitz = lipschitz
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Self:
        """`groups` names the episode of each row, such as a day or a device, so that none can outvote the others."""
        self._forget()
        if _dask.is_lazy(X):
            validate_data(self, _dask.sample_row(X))
            blocks = _dask.Blocks(X, y=y, sample_weight=sample_weight, groups=groups)
            self._fit(blocks, masks=False)
            self.inlier_mask_ = ~Screening(*blocks.map(self._on_workers(X).screen, NO_ROWS, "y", "groups")).flagged
            return self
        inputs, labels = validate_data(self, X, y, dtype=np.float64, y_numeric=True)
        batch = _rows.batch_of(inputs, labels, sample_weight, groups)
        return self._fit(Batches(lambda: [batch], self._threads(len(batch.y))), masks=True)

    def fit_batches(self, batches: Callable[[], Iterable[tuple[Any, ...]]]) -> Self:
        """Fits rows that do not fit in memory, with the same result as `fit`.

        Each call of `batches` must give all the rows again, as tuples `(X, y)` or `(X, y, sample_weight, groups)`.
        """
        self._forget()
        first = next((batch for batch in batches() if len(batch[0])), None)
        if first is None:
            raise ValueError("there are no rows to fit")
        inputs = validate_data(self, first[0]).shape[1]
        return self._fit(
            Batches(lambda: (_rows.checked_batch(inputs, *b) for b in batches()), self._threads()), masks=False
        )

    def _forget(self) -> None:
        for name in [name for name in vars(self) if name.endswith("_") and not name.startswith("__")]:
            delattr(self, name)

    def _threads(self, rows: float = np.inf) -> int | None:
        jobs = _settings.jobs(self.n_jobs)
        return jobs if rows > 70_000 else 1

    def _fit(self, source: Source, masks: bool) -> Self:
        seed = 0 if self.random_state is None else _settings.integer("random_state", self.random_state, least=0)
        fit = fitting.fit(source, hints_of(self, self.n_features_in_), seed, masks)
        self.judge_, self.bands_, self.grid_, self.cell_support_ = fit.judge, fit.bands, fit.grid, fit.support
        self.suspect_regions_, self.doubts_ = fit.regions, fit.doubts
        self.stuck_values_ = [repeat.value for repeat in fit.judge.repeats if not repeat.share]
        self.n_rows_, self.n_flagged_, self.noise_ = fit.rows, fit.flagged, fit.noise
        self.bandwidth_, self.active_inputs_ = fit.bandwidths, np.flatnonzero(np.isfinite(fit.bandwidths))
        if fit.mask is not None:
            self.inlier_mask_ = fit.mask
        self.surface_ = fit.surface
        return self

    def _queries(self, X: ArrayLike, finite: bool = True) -> Array:
        check_is_fitted(self, "surface_")
        return validate_data(self, X, dtype=np.float64, reset=False, ensure_all_finite=finite)

    def _surface(self) -> Surface:
        """`extrapolate` may be changed after the fit."""
        linear = _settings.choice("extrapolate", self.extrapolate, EXTRAPOLATIONS) == "linear"
        return self.surface_ if linear == self.surface_.linear else replace(self.surface_, linear=linear)

    def _outside(self, X: Array) -> Array:
        return ~within(self.surface_.wrap(X), self.surface_.low, self.surface_.high)

    def _by_rule(self, work: Callable[[Array], Array], X: Array) -> Array:
        """`work` on all rows, in chunks, with the `extrapolate` rule applied."""
        outside = self._outside(X) if self.extrapolate in ("nan", "raise") else None
        if outside is not None and self.extrapolate == "raise" and outside.any():
            raise ValueError(
                f"{outside.sum()} of the {len(X)} rows lie outside the data that was fitted, and extrapolate is 'raise'"
            )
        values = np.concatenate(list(map_chunks(lambda rows: work(X[rows]), len(X), self._threads())))
        if outside is not None:
            values[outside] = np.nan
        return values

    def _on_workers(self, X: Any) -> Self:
        """A copy to send along with blocks of X, which have no column names."""
        self._queries(_dask.sample_row(X))
        light = copy(self).set_params(n_jobs=1)
        for name in ("inlier_mask_", "feature_names_in_"):
            vars(light).pop(name, None)
        return light

    def _lazily(self, method: str, X: Any, *empty: Array, **settings: Any) -> tuple[Any, ...]:
        """A method's results on each block of a Dask collection. `empty` is what it gives for no rows."""
        work = partial(getattr(self._on_workers(X), method), **settings)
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
            return self._lazily("gradient", X, np.empty((0, _dask.sample_row(X).shape[1])))[0]
        X = self._queries(X)
        return self._by_rule(self._surface().gradient, X)

    def support(self, X: ArrayLike) -> Array:
        """Per row: "measured", "bridged" (in a gap or a rejected region) or "outside" (the box around the data)."""
        if _dask.is_lazy(X):
            return self._lazily("support", X, SUPPORTS[:0])[0]
        X = self._queries(X)
        return SUPPORTS[self._support(X)]

    def _support(self, X: Array) -> Array:
        return np.where(self._outside(X), 3, self.cell_support_[self.grid_.cells(self.surface_.wrap(X))])

    def predict_interval(self, X: ArrayLike, level: float = 0.95, kind: str = "observation") -> tuple[Array, Array]:
        """The band that holds a new honest row ("observation") or the true curve ("curve") with chance `level`."""
        curve = _settings.choice("kind", kind, ("observation", "curve")) == "curve"
        if not (_settings.numbers(level).ndim == 0 and 0 < _settings.numbers(level) < 1):
            raise _settings.refusal("level", "a number between 0 and 1", level)
        if _dask.is_lazy(X):
            return self._lazily("predict_interval", X, np.empty(0), np.empty(0), level=level, kind=kind)
        X = self._queries(X)
        work = partial(self.bands_.interval, self._surface(), self.judge_, float(level), curve)
        low, high = self._by_rule(work, X).T.copy()
        return low, high

    def screen(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Screening:
        """Judges rows, new or old, as the fit judged its own. A row with NaN is skipped, with the reason "missing"."""
        if _dask.is_lazy(X):
            work = self._on_workers(X).screen
            return Screening(*_dask.Blocks(X, y=y, groups=groups).map(work, NO_ROWS, "y", "groups"))
        X = self._queries(X, finite=False)
        labels, keys = _rows.column("y", y, len(X), finite=False), _rows.keys(groups, len(X))
        if np.isinf(X).any() or np.isinf(labels).any():
            raise ValueError("X and y must not contain infinity; use NaN for a missing value")
        parts = map_chunks(
            lambda r: self._screen(X[r], labels[r], None if keys is None else keys[r]), len(X), self._threads()
        )
        expected, scale, score, reason = (np.concatenate(part) for part in zip(*parts, strict=True))
        return Screening(expected, scale, score, (reason > 0) & (reason != MISSING), REASONS[reason])

    def _screen(self, X: Array, y: Array, keys: Array | None) -> tuple[Array, Array, Array, Array]:
        unplaced = np.isnan(X).any(axis=1)
        missing, X = unplaced | np.isnan(y), np.nan_to_num(X)
        expected, scale, _, reason = self.judge_.verdicts(self._surface(), X, np.nan_to_num(y), keys)
        off = np.flatnonzero((reason == ABOVE) | (reason == BELOW))
        reason[off[self._support(X[off]) == fitting.SUSPECT]] = SUSPECT_REGION
        scale *= self.judge_.labels.unit
        expected[unplaced], scale[unplaced], reason[missing] = np.nan, np.nan, MISSING
        with np.errstate(over="ignore"):
            score = np.clip((y - expected) / scale, -1e300, 1e300)
        if self.extrapolate == "nan":
            expected[self._outside(X)] = np.nan
        return expected, scale, score, reason
