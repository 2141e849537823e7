"""One model, its rows and its columns' names, asked the same way whichever estimator it is."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.far_inputs import data_box
from steadfit.estimators.inputs._columns import marked
from steadfit.files.bundle import Column, model_inputs, model_levels
from steadfit.files.verdicts import proved_range
from steadfit.views.digest import TICKET_SEED, Digest

Name = str | Column
LEVEL_WIDTH = 0.6  # of the distance between two levels: wider shows more rows, and runs the levels together
SHORT_BATCH = 0.5  # of the time that the model covers: rows that span less are drawn without the rest of it


@contextmanager
def unnamed_inputs() -> Iterator[None]:
    """Views ask about points of their own, as plain arrays, even if the model was fitted to a data frame."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        yield


def _column(name: Name, kind: Any = "number") -> Column:
    return name if isinstance(name, Column) else Column(str(name), kind)


class Scene:
    """`X` holds the sampled rows' inputs as they are drawn: an input with a period is folded into one cycle."""

    def __init__(
        self,
        digest: Digest,
        inputs: Sequence[Name] = (),
        label: Name | None = None,
        level: float = 0.95,
        time: Column | None = None,
    ) -> None:
        self.time = time or Column("row")
        self.digest, self.model, self.rows, self.level = digest, digest.model, digest.sample, level
        self.surface = getattr(self.model, "surface_", None)
        known = model_inputs(self.model)
        if len(inputs) not in (0, len(known)):
            raise ValueError(f"inputs has {len(inputs)} names, but the model has {len(known)} inputs")
        self.inputs = [_column(name, column.kind) for name, column in zip(inputs or known, known, strict=True)]
        self.levels = model_levels(self.model)
        self.label = _column("y" if label is None else label)
        self.X = self.rows.X if self.surface is None else self.surface.wrap(self.rows.X)
        self.X = np.where(np.isnan(self.rows.X), np.nan, self.X)
        self.regions = list(getattr(self.model, "suspect_regions_", ()))

    @property
    def is_map(self) -> bool:
        """Contours cannot follow seasons or wander."""
        timed = self.surface is not None and self.surface.derived[:, 2].any()
        return len(self.inputs) == 2 and not any(self.levels) and not timed

    @property
    def is_sliced(self) -> bool:
        return len(self.inputs) > 1 and not self.is_map

    def across(self, j: int) -> Array:
        """Where the rows are drawn along input j. Those of a level are spread out, so that their number shows."""
        spread = (
            LEVEL_WIDTH * (np.random.default_rng([TICKET_SEED, 1 + j]).random(len(self.X)) - 0.5)
            if self.levels[j]
            else 0
        )
        return self.X[:, j] + spread

    def axis(self, j: int) -> Column:
        """Input j as an axis names it."""
        folded = self.surface is not None and self.surface.period is not None and self.surface.period[j]
        return Column(f"{self.inputs[j].name} (folded)", self.inputs[j].kind) if folded else self.inputs[j]

    @cached_property
    def box(self) -> tuple[Array, Array]:
        """The range of each input that is worth drawing: the model's own, and that of the trusted rows."""
        corners = []
        if self.surface is not None:
            corners += [self.surface.low, self.surface.high]
        elif hasattr(self.model, "domain_"):
            corners += list(self.model.domain_)
        if len(self.X):
            boxes = [data_box(x[:, None]) if len(x) else ([np.nan], [np.nan]) for x in self._trusted_inputs]
            corners += list(np.array(boxes)[:, :, 0].T)
        if not corners:
            raise ValueError(f"pass X and y: a {type(self.model).__name__} does not know the range of its inputs")
        known = np.ma.masked_invalid(corners)
        return known.min(axis=0).filled(0), known.max(axis=0).filled(0)

    def window(self, j: int) -> tuple[float, float]:
        """The part of the `box` in which rows are drawn along input j. Along time, a short batch gets its own range."""
        low, high = self.box[0][j], self.box[1][j]
        derived = np.empty((0, 3)) if self.surface is None else self.surface.derived
        is_time = self.inputs[j].kind == "date" or derived[derived[:, 0] == j, 2].any()
        if is_time and self.axis(j) == self.inputs[j] and len(x := self.X[~np.isnan(self.X[:, j]), j]):
            (first,), (last,) = data_box(x[:, None])
            if 0 < last - first < SHORT_BATCH * (high - low):
                return first, last
        return low, high

    @cached_property
    def typical(self) -> Array:
        """The point that slices go through: medians, and the commonest levels."""
        middle = self.box[0] / 2 + self.box[1] / 2
        for j, (x, levels) in enumerate(zip(self._trusted_inputs, self.levels, strict=True)):
            if levels:
                middle[j] = np.bincount(x.astype(np.intp), minlength=len(levels))[: len(levels)].argmax()
            elif len(x):
                middle[j] = np.median(x)
        return np.clip(middle, *self._allowed)

    def grid(self, j: int, points: int, within: tuple[float, float] | None = None) -> Array:
        """Evenly spaced values of input j at which the model answers; by default, across the `box`."""
        if self.levels[j]:
            return np.arange(len(self.levels[j]), dtype=float)
        ends = np.clip(within or (self.box[0][j], self.box[1][j]), self._allowed[0][j], self._allowed[1][j])
        if self.axis(j) != self.inputs[j]:  # the end of a cycle wraps to its start
            ends[1] -= 1e-9 * (ends[1] - ends[0])
        return np.linspace(ends[0], ends[1], points)

    def predict(self, X: Array) -> Array:
        with unnamed_inputs():
            return self.model.predict(marked(self.model, X))

    def band(self, X: Array, kind: str) -> tuple[Array, Array] | None:
        """Only a model that knows its `support` has a band for the curve."""
        if not hasattr(self.model, "support" if kind == "curve" else "predict_interval"):
            return None
        return self.model.predict_interval(marked(self.model, X), level=self.level, kind=kind)

    def proved(self, X: Array) -> tuple[Array, Array] | None:
        return proved_range(self.model, X) if hasattr(self.model, "corridor_") else None

    def measured(self, X: Array) -> Array:
        """False where the model says that no trusted row is near."""
        if not hasattr(self.model, "support"):
            return np.ones(len(X), bool)
        return self.model.support(marked(self.model, X)) == "measured"

    @property
    def _trusted_inputs(self) -> list[Array]:
        """Each input's values, without the missing ones."""
        return [x[~np.isnan(x)] for x in (self.X if self.rows.flagged.all() else self.X[~self.rows.flagged]).T]

    @property
    def _allowed(self) -> tuple[Any, Any]:
        if getattr(self.model, "extrapolate", None) in ("nan", "raise") and self.surface is not None:
            return self.surface.low, self.surface.high
        return np.full(len(self.inputs), -np.inf), np.full(len(self.inputs), np.inf)
