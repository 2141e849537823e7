"""The fit of a log that wanders and has no other input. The model for logs then judges every row itself."""

from dataclasses import replace
from functools import partial

import numpy as np

from steadfit.core.arrays import median, total
from steadfit.core.logs.analysis import Analysis
from steadfit.core.logs.decomposition import Decomposition
from steadfit.core.logs.faults.spikes import ErrorLaw
from steadfit.core.model.bands import Bands
from steadfit.core.model.grid import Grid
from steadfit.core.model.mixture import FIRST_JUNK_BIN, JUNK_EDGES, Mixture
from steadfit.core.model.noise import Noise
from steadfit.core.model.noise_shapes import NODE_SCORES
from steadfit.core.model.offset import Offset
from steadfit.core.model.rule import Rule
from steadfit.core.model.surface import Surface
from steadfit.core.passes.fitting import Details, Found
from steadfit.core.passes.frame import Frame
from steadfit.core.robust.results.quantiles import noise_shapes
from steadfit.core.spline.basis import Basis
from steadfit.core.spline.tensor import Tensor
from steadfit.core.watch.tails import Tails


def _mixture(law: ErrorLaw, side: int) -> Mixture:
    """The law as tables. The first bin of junk is its flat part."""
    shape = law.deviation * law.honest(NODE_SCORES * law.deviation)
    shape[[0, -1]] = 0.0
    level = law.reach / FIRST_JUNK_BIN
    junk = np.tile(level * law.junk(1.4 * level * JUNK_EDGES), 2)
    shares = np.array([[1 - law.junk_share, law.junk_share]])
    return Mixture(shape, junk, np.zeros((0, 5)), np.zeros((0, 3)), shares, level, side)


def _bounds(found: Analysis) -> tuple[float, float]:
    """The user's, narrowed to a floor or ceiling at which the log rests, and to 0 if no trusted label is less."""
    labels, (low, high) = found.readings.raw[found.judged.trusted], found.hints.bounds
    rests = np.isin([labels.min(), labels.max()], found.readings.repeated)
    least = labels.min() if rests[0] else 0.0 if labels.min() >= 0 else -np.inf
    narrowed = float(max(low, least)), float(min(high, labels.max() if rests[1] else np.inf))
    return narrowed if narrowed[0] < narrowed[1] else (low, high)


def _basis(parts: Decomposition, column: int) -> Basis:
    """The trend's, along the input that is time."""
    (axis,) = parts.trend.basis.tensors[0].axes
    return Basis((Tensor((replace(axis, column=column),)),))


def _tails(found: Analysis, parts: Decomposition) -> Tails | None:
    """A row among the readings is off by its noise, and a later one by the wander too. The longer tail serves both."""
    judged = found.judged
    weight, spread = judged.level.weight * judged.trusted, np.sqrt(parts.spread + median(judged.standard_error) ** 2)
    among, later = (
        Tails.of_scores(score, weight) for score in (judged.error / judged.standard_error, parts.rest / spread)
    )
    return among and later and among.widened(later)


def _details(found: Analysis, parts: Decomposition, offset: Offset, inputs: int) -> Details:
    assert parts.wander is not None
    judged, unit, trend = found.judged, found.readings.labels.unit, parts.trend
    quantiles, _ = noise_shapes(
        judged.error / judged.standard_error, judged.level.weight, np.zeros(len(judged.error)), 0
    )
    bands = Bands(_basis(parts, offset.column), trend.inverse, quantiles, trend.penalty).with_offset(offset, unit)
    residual = parts.rest - parts.wander.smoothed(parts.rest).mean
    variance = total(judged.level.weight * np.abs(residual * judged.error)) / total(judged.level.weight)
    bandwidths = np.where(np.arange(inputs) == offset.column, trend.bandwidths()[0], np.inf)
    noise = unit * max(float(np.sqrt(variance)), found.readings.labels.floor)
    return Details(bands, [], noise, bandwidths, _tails(found, parts))


def wandering_fit(found: Analysis, parts: Decomposition, offset: Offset, frame: Frame) -> Found:
    labels, hints = found.readings.labels, found.hints
    terms = _basis(parts, offset.column).terms(parts.trend.coef * labels.unit)
    surface = Surface(labels.centre, terms, *frame.box(), None, _bounds(found), hints.linear, fill=frame.fill)
    noise = Noise(labels.floor / 2, (), labels.floor / 2)  # the rest of it is in the offset's errors
    rule = Rule(
        labels, noise, _mixture(found.judged.law, hints.side), Grid((), ()), frame.reach, found.stuck, np.empty(0)
    )
    details = partial(_details, found, parts, offset, len(frame.low))
    return Found(offset.added_to(surface), rule.with_offset(offset), frame, [], lambda: [offset.column], details)
