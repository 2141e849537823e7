"""How a `SteadyRegressor` is fitted. It does without scikit-learn, so that commands start soon."""

from collections.abc import Callable, Iterable
from copy import copy
from functools import partial, reduce
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from steadfit.core import default_fit
from steadfit.core.arrays import Array
from steadfit.core.passes.sources import Batch, Batches, Source
from steadfit.core.runtime.threads import limited
from steadfit.core.watch.alarms import Alarms
from steadfit.core.watch.tails import Tails
from steadfit.estimators.inputs import _columns, _dask, _rows, _settings, _tables
from steadfit.estimators.inputs._columns import Census, Columns
from steadfit.estimators.steady import _events, _refit, _watch
from steadfit.estimators.steady._hints import check_width, hints_of
from steadfit.estimators.steady._judged_box import judged_box, lasting_rule
from steadfit.estimators.steady._model import NO_ROWS, SteadyModel


def _batch(columns: Columns, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, time: Any = None) -> Batch:
    """Times become a last column, which only the `Gate` of a trusted model sees."""
    batch = _rows.batch_of(columns.encode(X), y, sample_weight, groups)
    return batch if time is None else batch._replace(X=np.column_stack([batch.X, _events.times(batch.X, time)]))


def _accepted(gate: _refit.Gate, columns: Columns, *block: Any) -> Array:
    return ~gate.rejects(gate.scored(_batch(columns, *block)))


class SteadyFitter(SteadyModel):
    """`SteadyRegressor`, but for what scikit-learn adds."""

    n_flagged_: int
    tails_: Tails | None

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        *,
        time: Any = None,
    ) -> Self:
        """Fits the curve, and judges each row. Returns the model.

        Parameters
        ----------
        X : table of (rows, inputs)
            Numbers, dates, durations or categories. Cells may be missing.
        y : one label per row
            A missing label is refused.
        sample_weight : one number per row
            They count as repeated rows, unless the residuals shrink as they grow: then they are inverse variances.
        groups : one key per row
            Each row's day, device or the like. No group can outvote the others, and the bands take the groups as the
            independent units.
        time : one date or number per row
            Serves only `like`, which then also rejects small shifts that last.
        """
        self._forget()
        time = None if self.like is None else time
        if _dask.is_lazy(X):
            empty = _dask.empty_table(X)
            like, categorical = self._prepared(empty)
            blocks = _dask.Blocks(X, y=y, sample_weight=sample_weight, groups=groups, time=time)
            count_all = partial(blocks.gather, partial(Census.of, categorical=categorical), Census.joined)
            columns = _columns.learn_streamed(empty, categorical, count_all)
            source = _dask.BlockSource(blocks, partial(_batch, columns), ("y", "sample_weight", "groups", "time"))
            gate = self._fit(columns, source, like, masks=False)
            own = self._light(judged_box_=None, _alarms=Alarms())  # the fit judges rows of weight zero anywhere
            self.inlier_mask_ = _watch.on_workers(own, blocks, NO_ROWS, None).reason == ""
            if gate is not None:
                accepted = partial(_accepted, gate, columns)
                self.inlier_mask_ &= blocks.map(accepted, (np.empty(0, bool),), *source.beside)[0]
            return self
        like, categorical = self._prepared(X)
        columns, rows = _columns.learn(X, "all", categorical)
        batch = _batch(columns, columns.marked(rows), y, sample_weight, groups, time)
        self._fit(columns, Batches(lambda: [batch], self._threads(len(batch.y))), like, masks=True)
        return self

    def fit_batches(self, batches: Callable[[], Iterable[tuple[Any, ...]]]) -> Self:
        """Fits rows that do not fit in memory, with the same result as `fit`.

        Each call of `batches` must give all the rows again, as tuples `(X, y)` or `(X, y, sample_weight, groups)`.
        For `like`, a fifth item may hold their times.
        """
        self._forget()

        def filled() -> Iterable[tuple[Any, ...]]:
            return (batch[: 4 if self.like is None else 5] for batch in batches() if len(batch[0]))

        def count_all() -> Census | None:
            counts = (Census.of(batch[0], categorical) for batch in filled())
            return None if (start := next(counts, None)) is None else reduce(Census.joined, counts, start)

        first = next(iter(filled()), None)
        if first is None:
            raise ValueError("there are no rows to fit")
        like, categorical = self._prepared(first[0])
        columns = _columns.learn_streamed(first[0], categorical, count_all)
        source = Batches(lambda: (_batch(columns, *batch) for batch in filled()), self._threads())
        self._fit(columns, source, like, masks=False)
        return self

    def _forget(self) -> None:
        for name in [name for name in vars(self) if name[-1] == "_" and not name.startswith("__")]:
            delattr(self, name)

    def _prepared(self, X: Any) -> tuple[SteadyModel | None, Any]:
        """The trusted model, and the inputs that are categories. It checks what it can before any column is read."""
        check_width(X)
        if self.like is None:
            return None, self.categorical
        from steadfit.estimators._like import trusted  # late, since it loads scikit-learn

        like, table = trusted(self.like, angles=True)._light(), _tables.as_table(X, least_rows=0)
        _refit.check_inputs(like, _tables.names_of(table), table.shape[1])
        return like, _refit.categories_of(like) if self.categorical is None else self.categorical

    def _fit(self, columns: Columns, source: Source, like: SteadyModel | None, masks: bool) -> _refit.Gate | None:
        """Returns what kept rows out, if there is a trusted model."""
        if like is None:
            self._fit_rows(self, columns, source, masks)
            return None
        settings = copy(self)
        for name in ("period", "bounds", "wrap"):
            setattr(settings, name, getattr(like if getattr(self, name) is None else self, name))
        accepted = _refit.Accepted.of(source, like, columns)
        self._fit_rows(settings, columns, accepted, masks)
        change = accepted.change(self._light(), masks)
        self.n_left_out_, self.moved_ = change.left_out, change.moved
        self.n_rows_, self.n_flagged_ = self.n_rows_ + change.left_out, self.n_flagged_ + change.left_out
        # The accepted rows lack the tails that `like` cut off, and each further refit would cut more.
        self.tails_ = _watch.baseline(self).tails.widened(accepted.gate.baseline.tails)
        if masks:
            mask = np.concatenate(change.accepted)
            mask[mask.copy()] = self.inlier_mask_
            self.inlier_mask_ = mask
        return accepted.gate

    def _fit_rows(self, settings: SteadyModel, columns: Columns, source: Source, masks: bool) -> None:
        hints = hints_of(settings, columns)
        with limited(self._threads()):
            fit = default_fit.fit(source, hints, _settings.seed(self.random_state), masks)
        _columns.remember(self, columns)
        self.bands_, self.grid_, self.cell_support_ = fit.bands, fit.grid, fit.support
        self.suspect_regions_, self.doubts_, self.jumps_ = fit.regions, fit.doubts, fit.jumps
        self.stuck_values_ = fit.surface.wound(fit.rule.stuck).tolist()
        self.n_rows_, self.n_flagged_, self.noise_ = fit.rows, fit.flagged, fit.noise
        self.bandwidth_, self.active_inputs_ = fit.bandwidths, np.isfinite(fit.bandwidths).nonzero()[0]
        if fit.mask is not None:
            self.inlier_mask_ = fit.mask
        self.seasons_ = [period for _, _, period in fit.surface.derived.tolist() if 0 < period < np.inf]
        time = hints.time if hints.dated else None
        self.judged_box_, self.tails_ = judged_box(fit, time), fit.tails
        self.judge_ = lasting_rule(fit.rule, self.judged_box_, time)
        self.surface_ = fit.surface
