"""Rows that lack an input. Their labels have a hump for each value that it may have had, and every hump is honest."""

import numpy as np

from steadfit.core.arrays import Array, ranked
from steadfit.core.robust.sample import Sample
from steadfit.core.robust.state import State

BEYOND_EFFECTS = 3.0  # in noise scales of the complete rows: how far past the input's extreme effects a label may lie


def explained_by_holes(sample: Sample, state: State) -> Array:
    """Marks the rows whose residual is one that some value of their missing inputs would explain."""
    smoother, complete = state.smoother, state.trusted & ~sample.holed
    rows, (low, high) = smoother.rows(sample.X), np.zeros((2, len(sample.y)))
    for column in sample.more_rulers:
        source, missing = sample.derived[column - sample.inputs.shape[1], 0], sample.X[:, column] > 0
        if any(source in inputs for inputs in smoother.terms) and (known := state.trusted & ~missing).any():
            chosen = smoother.basis.of_terms([source in inputs or column in inputs for inputs in smoother.terms])
            effect = rows.times(smoother.coef * chosen)
            low[missing] += effect[known].min() - effect[missing]
            high[missing] += effect[known].max() - effect[missing]
    margin = BEYOND_EFFECTS * ranked(state.scale[complete] if complete.any() else state.scale)
    return np.asarray((high - low > margin) & (low - margin < state.residual) & (state.residual < high + margin))
