"""Fits a small experiment afresh, starting from the rows that the search trusts.

With few rows the search's spline cannot tell a steep start from noise, since it tunes one model by local steps. Here
every model is weighed, and so is every set of bad rows that a short climb reaches.
"""

from dataclasses import replace

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.model.mixture import HONEST, JUNK
from steadfit.core.model.noise import Noise
from steadfit.core.robust.refine.mixture_step import weigh_rows
from steadfit.core.robust.sample import Sample
from steadfit.core.robust.start.breaks import FEW_ROWS
from steadfit.core.robust.state import State
from steadfit.core.runtime.blas import serial_blas
from steadfit.core.small.averaging import Average, Design, Posterior
from steadfit.core.small.rows import RowSearch
from steadfit.core.small.smoother import AveragedSmoother, spline_nodes

SITES = (4, 32)  # distinct inputs: fewer show no shape; more take long, and are enough for the spline to adapt
LEAST_GAP = 1e-7  # of the range: sites that are nearer each other would make the spline singular
SECOND_CURVE_ROWS = 40  # with fewer, a secondary curve is as likely to be chance, and its rows are judged one by one
FLOOR_SITES = 2  # a curve that rests on an exact floor at more inputs is left to the search, which gives it a kink
BRIDGED_SITES = 5  # so many rejected in a row are left to the search's bridge: a process swings wide in such a gap
UNEVEN_NOISE = 1.3  # the rows are weighed again if the noise's scale varies by more than this factor


def _sites(sample: Sample, state: State) -> Array | None:
    """The distinct inputs, if the sample is a small experiment, with nothing that only the search can model."""
    x, hints, smoother = sample.only_input, sample.hints, state.smoother
    if x is None or sample.total > FEW_ROWS or len(sample.axes) > 1 or np.ndim(sample.offset):
        return None
    if not SITES[0] <= len(sample.gaps[1]) + 1 <= SITES[1]:
        return None
    if hints.side or hints.given & {"period", "bandwidth", "lipschitz"} or len(smoother.jumps):
        return None
    if not state.response.is_linear or len(np.unique(x[np.isin(sample.y, state.floors[:, 0])])) > FLOOR_SITES:
        return None
    if (state.is_flat and len(x) >= SECOND_CURVE_ROWS) or np.count_nonzero(~state.excluded) < 6:
        return None
    sites = np.union1d(x, next(iter(sample.rulers.values())).marks[[0, -1]])
    apart = len(sites) > 1 and np.diff(sites).min() > LEAST_GAP * max(np.ptp(sites), 1e-6 * np.abs(sites).max())
    return sites if apart else None


def _blanks(sample: Sample) -> Array:
    """Marks the repeated values that may be what an end of the design reads, such as 0 before a drug is given.

    Such a value is most of the rows at one end, is rare at all other inputs, and lies near the other labels.
    """
    x, others, blank = sample.only_input, sample.y[sample.unrepeated], np.zeros(len(sample.repeated_values), np.bool_)
    assert x is not None
    for k in range(len(blank) if len(others) else 0):
        own = sample.value_index == k
        near = np.abs(others - sample.y[own][0]).min() < np.ptp(others)
        blank[k] = near and any(min(own[end].mean(), end[own].mean()) > 0.5 for end in (x == x[0], x == x[-1]))
    return blank


def _at_rows(design: Design, average: Average, posterior: Posterior) -> tuple[Array, Array, Array]:
    """The fit, its variance, and 1 less each row's leverage."""
    nodes = design.site_nodes[design.site]
    influence = np.maximum(posterior.influence.diagonal()[nodes], 0)
    return posterior.mean[nodes], influence * posterior.noise_variance, np.maximum(1 - average.weight * influence, 1e-3)


def _noise_shape(sample: Sample, design: Design, average: Average, trusted: Array) -> Noise:
    """How the noise's scale varies along the input, around a level of 1."""
    fitted, _, residual_dof = _at_rows(design, average, average.posterior())
    squares = np.where(trusted, (sample.y - fitted) / sample.noise_factor, 0.0) ** 2 / residual_dof
    noise, _ = sample.noise_learner.fit(fitted, squares, sample.weight * trusted * residual_dof)
    return replace(noise, level=1.0, floor=0.0)


def small_fit(sample: Sample, searched: State) -> State | None:
    """None if the sample is no small experiment, or has lost a whole stretch."""
    if (sites := _sites(sample, searched)) is None:
        return None
    with serial_blas():  # threads only slow down so many small matrices
        return _averaged(sample, searched, sites)


def _averaged(sample: Sample, searched: State, sites: Array) -> State | None:
    assert sample.only_input is not None
    edges, nodes = spline_nodes(sites)
    design, usable = Design.of(sample.only_input, nodes), ~sample.excluded(searched.honest_values | _blanks(sample))

    def chosen(shape: Array, start: Array) -> tuple[Array, Average] | None:
        precision = (shape * sample.noise_factor) ** -2.0
        search = RowSearch(design, sample.y, sample.weight, precision, sample.labels.floor, usable)
        return None if (best := search.best(start)) is None else (best, search.average(best))

    if (found := chosen(sample.ones, searched.trusted)) is None:
        return None
    noise = _noise_shape(sample, design, found[1], found[0] | (searched.trusted & (len(usable) >= SECOND_CURVE_ROWS)))
    if (shape := noise.scale(sample.X, sample.y)).max() > UNEVEN_NOISE * shape.min():
        found = chosen(shape, found[0]) or found
    else:
        noise = replace(noise, factors=())
    trusted, average = found
    if np.diff(sites.searchsorted(sample.only_input[trusted | searched.trusted])).max() > BRIDGED_SITES:
        return None
    posterior = average.posterior()
    noise = replace(noise, level=float(np.sqrt(posterior.noise_variance)), floor=sample.labels.floor)
    smoother = AveragedSmoother(sample.axes, sample.hints, searched.smoother.spread)
    smoother.adopt(posterior, edges, nodes, (sample.X, sample.y, average.weight / posterior.noise_variance))
    smoother.residual_dof = average.dof
    state = replace(searched, smoother=smoother, noise=noise, scale=noise.scale(sample.X, sample.y), is_flat=())
    kept_values = np.isin(np.arange(len(sample.repeated_values)), sample.value_index[trusted])
    state.honest_values, state.floors = searched.honest_values | kept_values, searched.floors[:0]
    state.excluded = sample.excluded(state.honest_values)
    state.weight_factor, state.misfit_weight, state.dispersion = np.ones((state.grid.size, 2)), sample.ones, 1.0
    state.fitted, state.variance, state.residual_dof = _at_rows(design, average, posterior)
    state.residual, responsibility = sample.y - state.fitted, np.zeros((2, len(trusted)))
    responsibility[HONEST], responsibility[JUNK] = trusted, ~state.excluded & ~trusted
    state.predictor = state.fitted
    state.assign(responsibility)
    weigh_rows(sample, state, normal=False)  # for the mixture by which all rows are judged
    return state
