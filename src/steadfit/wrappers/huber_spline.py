"""Zhao and Wan's loss on the default fit's spline."""

import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from steadfit.core.arrays import Array, plain
from steadfit.core.certified.huber_spline import HuberSpline
from steadfit.core.model.labels import HUGE
from steadfit.core.runtime.threads import map_chunks
from steadfit.estimators._like import LikeMixin, trusted
from steadfit.estimators._screening import MARGIN, ResidualNoiseMixin, beyond
from steadfit.estimators.inputs import _columns, _dask, _rows
from steadfit.estimators.steady.regressor import SteadyRegressor

QUIETLY_LEFT_OUT = 0.01  # the share of rows beyond the knots above which a fit warns: lower also warns of stray inputs
NO_NOISE = 2e-6  # in scaled labels, for a row without inputs if the fit is exact: about what its other rows get


class HuberSplineRegressor(LikeMixin, ResidualNoiseMixin, RegressorMixin, BaseEstimator):
    """A spline with the terms, knots, penalty and local noise of a `SteadyRegressor`, fitted under Huber's loss.

    No label can pull by more than a fixed amount, so `poisoning_range` proves a narrow range, for any number of inputs.
    It rejects no row: bad rows on one side bias it, and a block that outnumbers the good rows is followed. It keeps its
    rows, and holds its value beyond the knots.

    Parameters
    ----------
    like : fitted SteadyRegressor or None
        The fit whose choices are taken over, such as last year's. It stays fitted through `clone`. Its `period`,
        `bounds` and link apply too; its other hints do not. None fits one to the same rows.

    Attributes
    ----------
    like_ : SteadyRegressor
        The fit whose choices were taken over.
    domain_ : (low, high)
        The box around the rows that were fitted.
    tuned_ : tuple of str
        ("like",) if that was fitted to these labels. `poisoning_range` needs it to be empty.
    columns_, n_features_in_
        The inputs, as for `SteadyRegressor`.
    judged_box_ : (low, high)
        Beyond it, `screen` gives the reason "outside".
    """

    def __init__(self, *, like: SteadyRegressor | None = None) -> None:
        self.like = like

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "spline_")  # set last, so that a fit that failed does not count

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(SteadyRegressor()).input_tags
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Rows beyond the range of `like` are left out: it has no knots there."""
        self.__dict__.pop("spline_", None)
        if _dask.is_lazy(X):
            raise TypeError("HuberSplineRegressor needs the rows in memory: compute the Dask collection first")
        self.tuned_ = ("like",) if self.like is None else ()
        self.like_ = like = SteadyRegressor().fit(X, y, sample_weight) if self.like is None else self._given()
        _columns.remember(self, like.columns_)
        rows = _columns.queries(like, X)
        labels, weight = _rows.labels(y, rows), _rows.weights(sample_weight, len(rows))
        weight = np.ones(len(rows)) if weight is None else weight
        used = self._covered(rows, weight > 0)
        rows, labels, weight = rows[used], labels[used], weight[used]
        self._keep_for_noise(rows, labels)
        self.domain_ = np.fmin.reduce(rows), np.fmax.reduce(rows)

        scaling, bands = like.judge_.labels, like.bands_
        penalty = np.zeros((1, 1)) if bands.basis is None else bands.penalty
        assert penalty is not None
        placed, noise = self.placed(rows)
        if like.surface_.link.is_identity:
            labels, guess = (scaling.scaled(y - self._routines(placed)) for y in (labels, like.surface_.values(rows)))
        else:
            guess, mean, slope = self._tangent(placed)
            labels = guess + np.clip((labels / 2 - mean / 2) / (HUGE * slope), -0.5, 0.5) * (2 * HUGE)
            labels, guess = labels - self._routines(placed), guess - self._routines(placed)
        self.spline_ = HuberSpline.fit(bands.basis, penalty, placed, labels, noise, weight, guess)
        return self

    def _given(self) -> SteadyRegressor:
        like: SteadyRegressor = trusted(self.like)
        if like.bands_.basis is not None and like.bands_.penalty is None:
            raise ValueError("like comes from a model file of format 1, which holds no penalty; fit it again")
        return like

    def _covered(self, rows: Array, used: Array) -> Array:
        surface = self.like_.surface_
        margin = MARGIN * (surface.high - surface.low)
        margin[(margin == 0) | (False if surface.period is None else surface.period > 0)] = np.inf
        covered = used & ~beyond(rows, (surface.low - margin, surface.high + margin))
        if not covered.any():
            raise ValueError("every row has a sample_weight of zero or lies beyond the range that like was fitted on")
        if not self.tuned_ and (left_out := used.sum() - covered.sum()) > QUIETLY_LEFT_OUT * used.sum():
            message = f"{left_out:,} of {used.sum():,} rows lie beyond the range of like, and are left out of the fit"
            warnings.warn(message, stacklevel=3)
        return covered

    def _routines(self, placed: Array) -> Array | float:
        """A log's routines and level shifts, which are taken from `like` as they are. Its wander is not."""
        surface, bands = self.like_.surface_, self.like_.bands_
        terms = surface.terms[len(surface.terms) - len(bands.offset_variances) : -1 if bands.wander else None]
        return sum((term.values(placed) for term in terms), 0.0)

    def _tangent(self, placed: Array) -> tuple[Array, Array, Array]:
        """The predictor of `like`, its mean, and the slope of its link there.

        That tangent stands in for the link. So the fit stays linear in its coefficients, as the proof needs.
        """
        surface = self.like_.surface_.held
        predictor = surface.predictor(placed)
        return predictor, surface.link.mean(predictor), surface.link.slope(predictor)

    def placed(self, rows: Array) -> tuple[Array, Array]:
        """Encoded rows as the spline takes them, and their noise in its units. No label enters."""
        like = self.like_
        if np.isnan(rows).any():
            like.support(like.columns_.marked(rows))  # raises, unless it can place such rows
        noise = like._noise_at(rows)
        unit = like.judge_.labels.unit
        placed, noise = plain(like.surface_.place(rows)), np.where(noise > 0, noise, like.noise_ or NO_NOISE * unit)
        return placed, noise / (unit if like.surface_.link.is_identity else self._tangent(placed)[2])

    def unscaled(self, values: Array, placed: Array) -> Array:
        """From the spline's values at the `placed` rows to the user's units. It never changes their order."""
        surface, scaling = self.like_.surface_, self.like_.judge_.labels
        if surface.link.is_identity:
            return np.clip(scaling.centre + scaling.unit * values + self._routines(placed), *surface.bounds)
        predictor, mean, slope = self._tangent(placed)
        return np.clip(mean + slope * (values + self._routines(placed) - predictor), *surface.bounds)

    def _values(self, rows: Array) -> Array:
        placed, noise = self.placed(rows)
        return self.unscaled(self.spline_.values(placed, noise), placed)

    def predict(self, X: ArrayLike) -> Array:
        """The spline's value at each row."""
        check_is_fitted(self)
        rows = _columns.queries(self, X)
        return np.concatenate(list(map_chunks(lambda some: self._values(rows[some]), len(rows), 1)))
