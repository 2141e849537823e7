"""One model, its rows and its columns' names, asked the same way whichever estimator it is."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.reach import data_box
from steadfit.files.bundle import Column
from steadfit.views.digest import Digest

Name = str | Column


@contextmanager
def unnamed_inputs() -> Iterator[None]:
    """Views ask about points of their own, as plain arrays, even if the model was fitted to a data frame."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        yield


def _column(name: Name) -> Column:
    return name if isinstance(name, Column) else Column(str(name))


class Scene:
    """`X` holds the sampled rows' inputs as they are drawn: an input with a period is folded into one cycle."""

    def __init__(
        self, digest: Digest, inputs: Sequence[Name] = (), label: Name | None = None, level: float = 0.95
    ) -> None:
        self.digest, self.model, self.rows, self.level = digest, digest.model, digest.sample, level
        self.surface = getattr(self.model, "surface_", None)
        count = self.model.n_features_in_
        unnamed = ["x"] if count == 1 else [f"x{j}" for j in range(count)]
        self.inputs = [_column(name) for name in inputs or getattr(self.model, "feature_names_in_", unnamed)]
        if len(self.inputs) != count:
            raise ValueError(f"inputs has {len(self.inputs)} names, but the model has {count} inputs")
        self.label = _column("y" if label is None else label)
        self.X = self.rows.X if self.surface is None else self.surface.wrap(self.rows.X)
        self.regions = list(getattr(self.model, "suspect_regions_", ()))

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
            corners += list(data_box(self._trusted_inputs))
        if not corners:
            raise ValueError(f"pass X and y: a {type(self.model).__name__} does not know the range of its inputs")
        known = np.ma.masked_invalid(corners)
        return known.min(axis=0).filled(0), known.max(axis=0).filled(0)

    @cached_property
    def typical(self) -> Array:
        """The point that slices go through."""
        middle = np.median(self._trusted_inputs, axis=0) if len(self.X) else self.box[0] / 2 + self.box[1] / 2
        return np.clip(middle, *self._allowed)

    def grid(self, j: int, points: int) -> Array:
        """Evenly spaced values of input j at which the model answers."""
        ends = np.clip([self.box[0][j], self.box[1][j]], self._allowed[0][j], self._allowed[1][j])
        if self.axis(j) != self.inputs[j]:  # the end of a cycle wraps to its start
            ends[1] -= 1e-9 * (ends[1] - ends[0])
        return np.linspace(ends[0], ends[1], points)

    def predict(self, X: Array) -> Array:
        with unnamed_inputs():
            return self.model.predict(X)

    def band(self, X: Array, kind: str) -> tuple[Array, Array] | None:
        if not hasattr(self.model, "predict_interval"):
            return None
        with unnamed_inputs():
            return self.model.predict_interval(X, level=self.level, kind=kind)

    def measured(self, X: Array) -> Array:
        """False where the model says that no trusted row is near."""
        with unnamed_inputs():
            return self.model.support(X) == "measured" if hasattr(self.model, "support") else np.ones(len(X), bool)

    @property
    def _trusted_inputs(self) -> Array:
        return self.X if self.rows.flagged.all() else self.X[~self.rows.flagged]

    @property
    def _allowed(self) -> tuple[Any, Any]:
        if getattr(self.model, "extrapolate", None) in ("nan", "raise") and self.surface is not None:
            return self.surface.low, self.surface.high
        return np.full(len(self.inputs), -np.inf), np.full(len(self.inputs), np.inf)
