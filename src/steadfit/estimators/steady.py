"""The default estimator."""

from collections.abc import Callable, Iterable
from functools import partial, reduce
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags

from steadfit.core.stream import fitting
from steadfit.core.stream.sources import Batch, Batches, Source
from steadfit.estimators import _columns, _dask, _rows, _settings
from steadfit.estimators._columns import Census, Columns
from steadfit.estimators._hints import check_width, hints_of
from steadfit.estimators._judged import MARGIN, Screening
from steadfit.estimators._steady_model import BESIDE, NO_ROWS, SteadyModel

AHEAD = 0.25  # of the range: with seasons, rows so far past the data are judged, and at least a whole season
MARGIN_IN_BANDWIDTHS = 0.5  # the furthest past the data that a row is judged: the curve may turn further out


def _batch(columns: Columns, X: Any, *beside: Any) -> Batch:
    return _rows.batch_of(columns.encode(X), *beside)


class SteadyRegressor(SteadyModel, RegressorMixin, BaseEstimator):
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
        self.judged_box_ = (low - margin, high + margin)
        self.surface_ = fit.surface
        return self
