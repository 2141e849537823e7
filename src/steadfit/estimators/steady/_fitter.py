"""How a `SteadyRegressor` is fitted. It does without scikit-learn, so that commands start soon."""

from collections.abc import Callable, Iterable
from functools import partial, reduce
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from steadfit.core import default_fit
from steadfit.core.passes.sources import Batch, Batches, Source
from steadfit.core.runtime.threads import limited
from steadfit.estimators._judged import MARGIN, Screening
from steadfit.estimators.inputs import _columns, _dask, _rows, _settings
from steadfit.estimators.inputs._columns import Census, Columns
from steadfit.estimators.steady._hints import check_width, hints_of
from steadfit.estimators.steady._model import BESIDE, NO_ROWS, SteadyModel

AHEAD = 0.25  # of the range: with seasons, rows so far past the data are judged, and at least a whole season
MARGIN_IN_BANDWIDTHS = 0.5  # the furthest past the data that a row is judged: the curve may turn further out


def _batch(columns: Columns, X: Any, *beside: Any) -> Batch:
    return _rows.batch_of(columns.encode(X), *beside)


class SteadyFitter(SteadyModel):
    """`SteadyRegressor`, but for what scikit-learn adds."""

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

    def _forget(self) -> None:
        for name in [name for name in vars(self) if name[-1] == "_" and not name.startswith("__")]:
            delattr(self, name)

    def _fit(self, columns: Columns, source: Source, masks: bool) -> Self:
        with limited(self._threads()):
            fit = default_fit.fit(source, hints_of(self, columns), _settings.seed(self.random_state), masks)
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
