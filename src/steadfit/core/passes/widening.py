"""Completes a scattered fit's bands: for the smoothing's own uncertainty, for groups, and for `monotone` and `bounds`.

Groups take one more pass over all rows, which adds up each group's weighted residuals.
"""

import operator
from dataclasses import replace
from functools import partial

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.model.bands import Bands
from steadfit.core.model.surface import Surface
from steadfit.core.passes.frame import Frame
from steadfit.core.passes.sample_fit import SampleFit
from steadfit.core.passes.sources import Batch, Source
from steadfit.core.robust.refine.curve_step import least_slope, working_rows
from steadfit.core.robust.select.groups import GroupSizes
from steadfit.core.runtime.blas import serial_blas
from steadfit.core.small.smoother import AveragedSmoother
from steadfit.core.spline.smoother import Smoother
from steadfit.core.uncertainty.groups import Folds, group_loadings
from steadfit.core.uncertainty.smoothing import smoothing_loadings


def _scores(
    fit: SampleFit, smoother: Smoother, surface: Surface, unit_weight: float, folds: Folds, batch: Batch
) -> Array:
    (X, y, given, keys), rule, state = batch.weighted(), fit.rule, fit.state
    assert keys is not None
    if not len(y):
        return np.zeros((len(smoother.coef), folds.count))
    verdicts, placed = rule.verdicts(surface, X, y, keys, given), surface.place(X)
    scale = np.maximum(rule.scale(placed, verdicts.expected), state.min_scale())
    weight = verdicts.trust * state.weight_factor[rule.grid.cells(placed), 1] / (state.dispersion * scale**2)
    if given is not None:
        weight *= given / (rule.unit_weight or unit_weight)
    if folds.limits is not None:
        weight *= folds.limits.of(keys)
    if not state.response.is_linear:
        centre, unit = surface.link.scaling(rule.labels)
        spline = (surface.predictor(placed) - centre) / unit
        weight *= state.response.working(spline, rule.labels.scaled(y), least_slope(state))[1]
    residual = np.where(weight > 0, rule.labels.scaled(y) - rule.labels.scaled(verdicts.expected), 0.0)
    return folds.scores(smoother.basis.rows(placed), len(smoother.coef), keys, weight * residual)


def _between_groups(
    source: Source, groups: GroupSizes, fit: SampleFit, smoother: Smoother, surface: Surface, frame: Frame
) -> tuple[Array, float]:
    """The loadings of the coefficients' further covariance, and its degrees of freedom."""
    assert frame.groups is not None
    folds = Folds.of_groups(groups, fit.rule.bad_groups)
    if folds.count < 2:
        return np.empty((len(smoother.coef), 0)), np.inf
    scores = source.total(partial(_scores, fit, smoother, surface, frame.unit_weight, folds), operator.add)
    assert scores is not None
    weight = working_rows(fit.sample, fit.state)[1] * frame.mass
    with serial_blas():
        return group_loadings(smoother, folds, scores, fit.sample.X, weight, frame.groups), folds.dof


def label_bounds(bounds: tuple[float, float], least: float, most: float) -> tuple[float, float]:
    """Those of the curve's `bounds` that also hold for the trusted labels, which run from `least` to `most`."""
    return bounds[0] if least >= bounds[0] else -np.inf, bounds[1] if most <= bounds[1] else np.inf


def completed(
    bands: Bands,
    rows: tuple[Source, GroupSizes | None],
    fit: SampleFit,
    smoother: Smoother,
    surface: Surface,
    frame: Frame,
) -> Bands:
    """`bands` has the covariance of the final `smoother`, as if its penalty were known and all rows independent."""
    (source, groups), labels, trusted = rows, fit.rule.labels, fit.sample.y[fit.state.trusted]
    least, most = labels.centre + labels.unit * np.array(
        [trusted.min(initial=np.inf) + 1e-9, trusted.max(initial=-np.inf) - 1e-9]
    )
    low, high = label_bounds(fit.sample.hints.bounds, least, most)
    bands = replace(bands, label_bounds=(max(low, bands.label_bounds[0]), min(high, bands.label_bounds[1])))
    if bands.basis is None:
        return bands
    if isinstance(smoother, AveragedSmoother):
        bands, parts = replace(bands, covariance=0 * bands.covariance), [(smoother.root, smoother.residual_dof)]
    else:
        with serial_blas():  # threads only slow down such small matrices
            parts = [(smoothing_loadings(smoother), np.inf)]
    if groups is not None:
        parts.append(_between_groups(source, groups, fit, smoother, surface, frame))
    dofs = np.concatenate([np.full(loadings.shape[1], dof) for loadings, dof in parts])
    if len(dofs):
        bands = replace(bands, loadings=np.hstack([loadings for loadings, _ in parts]), loading_dofs=dofs)
    return bands if surface.monotone is None else replace(bands, coef=smoother.coef)
