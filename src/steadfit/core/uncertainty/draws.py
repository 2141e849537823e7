"""Plausible curves: the fitted one plus errors that are drawn with the covariance of its bands."""

from dataclasses import replace
from zlib import crc32

import numpy as np
from numpy.random import Generator
from scipy import sparse
from scipy.optimize import isotonic_regression
from scipy.special import chdtri, ndtri

from steadfit.core.arrays import Array
from steadfit.core.model.bands import Bands
from steadfit.core.model.rule import Rule
from steadfit.core.model.surface import Surface, Term
from steadfit.core.spline.algebra.banded import dense
from steadfit.core.uncertainty.envelope import monotone_along, monotone_inputs

JITTER = 1e-12  # of each variance: added, so that rounding leaves a stiff spline's covariance positive definite
WAVES = 64  # in the error of a routine or of wander: more make it more like a Gaussian process, and take longer


def correlated(band: Array, normal: Array) -> Array:
    """Turns (coefficients, draws) of independent `normal` numbers into ones whose covariance has that `band`.

    The precision is a band matrix, so each coefficient depends on the later ones only through those within the band.
    """
    size, width = band.shape
    deviation = np.sqrt(np.maximum(band[:, :1], 0))
    per_deviation = np.divide(1, deviation[:, 0], out=np.zeros(size), where=deviation[:, 0] > 0)
    if not deviation.any():
        return np.zeros(normal.shape)
    if width > size:
        values, vectors = np.linalg.eigh(dense(band) * np.outer(per_deviation, per_deviation), UPLO="U")
        return np.asarray(deviation * (vectors * np.sqrt(np.maximum(values, 0)) @ normal))
    drawn, later = np.empty(normal.shape), np.empty((0, 0))  # `later` has the correlations of the next coefficients
    for i in range(size - 1, -1, -1):
        reach = min(width, size - i)
        window = np.empty((reach, reach))
        window[0] = window[:, 0] = band[i, :reach] * per_deviation[i] * per_deviation[i : i + reach]
        window[0, 0], window[1:, 1:] = 1 + JITTER, later[: reach - 1, : reach - 1]
        slopes, later = np.linalg.solve(window[1:, 1:], window[0, 1:]), window
        drawn[i] = slopes @ drawn[i + 1 : i + reach] + np.sqrt(max(1 - float(slopes @ window[0, 1:]), 0.0)) * normal[i]
    return np.asarray(deviation * drawn)


def _made_monotone(bands: Bands, surface: Surface, errors: Array) -> Array:
    """The errors that are left when each drawn spline is moved to the nearest monotone one.

    Nearness is by each coefficient's precision, so a swing in a gap is cut off and leaves the rows beside it alone. An
    input that several terms share is left as it is: their errors largely cancel, and would then no longer.
    """
    assert bands.basis is not None
    assert bands.coef is not None
    drawn, tensors = bands.coef[:, None] + errors, bands.basis.tensors
    variance = bands.covariance[:, 0] + (0 if bands.loadings is None else (bands.loadings**2).sum(axis=1))
    for tensor, span in zip(tensors, bands.basis.spans, strict=True):
        signs = {
            tensor.inputs.index(j): sign
            for j, sign in monotone_inputs(surface).items()
            if j in tensor.inputs and sum(j in other.inputs for other in tensors) == 1
        }
        grid, weight = drawn[span][tensor.positions], 1 / np.maximum(variance[span][tensor.positions], 1e-100)
        for axis, sign in signs.items():
            lines, weights = np.moveaxis(grid, axis, -1), np.moveaxis(weight, axis, -1)
            for line in np.argwhere((sign * np.diff(lines) < 0).any(axis=-1)):
                at = tuple(line)
                lines[at] = isotonic_regression(lines[at], weights=weights[at[:-1]], increasing=sign > 0).x
        for axis, sign in signs.items():  # one axis's regression can undo another's a little
            grid = monotone_along(grid, axis, sign)
        drawn[span][tensor.positions] = grid
    return np.asarray(drawn - bands.coef[:, None])


def _is_wander(surface: Surface, term: Term) -> bool:
    derived = term.inputs[0] - len(surface.low)
    return derived >= 0 and bool(np.isinf(surface.derived[derived, 2]))


class Waves:
    """A stationary error of variance 1 along a term's input, which changes about as fast as the term itself does."""

    def __init__(self, term: Term, rng: Generator, count: int) -> None:
        edges, values = term.edges[0], term.coef[:, 0]
        widths, rises = np.diff(edges), term.coef[:, 1:].sum(axis=1)
        variance = np.average((values - np.average(values, weights=widths)) ** 2, weights=widths)
        frequency = np.sqrt((rises**2 / widths).sum() / widths.sum() / variance) if variance else 0.0
        self.column, self.start = term.inputs[0], edges[0]
        self.frequencies = frequency * ndtri(0.5 + (np.arange(WAVES) + rng.random(WAVES)) / (2 * WAVES + 1e-6))
        self.heights = rng.standard_normal((2 * WAVES, count)) / np.sqrt(WAVES)

    def __call__(self, placed: Array) -> Array:
        angles = np.outer(placed[:, self.column] - self.start, self.frequencies)
        return np.asarray(np.hstack([np.cos(angles), np.sin(angles)]) @ self.heights)


class Draws:
    """So many curves. Calling it gives their values, (rows, count), and a row's do not depend on the other rows."""

    def __init__(self, bands: Bands, surface: Surface, rule: Rule, count: int, seed: int) -> None:
        self.bands, self.surface, self.rule, (_, self.unit) = bands, surface, rule, surface.link.scaling(rule.labels)
        # Each model has numbers of its own, so that the draws of two models are independent even with one seed.
        own = crc32(np.array([rule.labels.centre, rule.labels.unit, *bands.quantiles]).astype("<f8").tobytes())
        rng = np.random.default_rng([seed % 2**64, own])
        self.errors = correlated(
            np.ascontiguousarray(bands.covariance), rng.standard_normal((len(bands.covariance), count))
        )
        if bands.loadings is not None and bands.loading_dofs is not None:
            dofs, which = np.unique(np.minimum(bands.loading_dofs, 1e9), return_inverse=True)
            student = np.sqrt(dofs[:, None] / chdtri(dofs[:, None], rng.uniform(0, 1 - 1e-12, count)))
            self.errors += bands.loadings @ (rng.standard_normal((len(which), count)) * student[which])
        if bands.coef is not None:
            self.errors = _made_monotone(bands, surface, self.errors)
        first = len(surface.terms) - len(bands.offset_variances)
        terms = list(zip(surface.terms[first:], bands.offset_variances, strict=True))
        terms += [(term, bands.wander) for term in surface.terms if _is_wander(surface, term)][:1]
        self.waves = [(np.sqrt(variance), Waves(term, rng, count)) for term, variance in terms if variance]
        self.categories = getattr(rule, "level_errors", ())  # the rule of a file of format 1 has none
        codes = [int(factor.nodes[-1]) + 1 for factor in self.categories]
        self.rare_levels = [rng.standard_normal((levels, count)) for levels in codes]
        self.beyond = rng.standard_normal(count)

    def _past_the_data(self, placed: Array, edge: Array) -> Array:
        """The further error of each row outside the box. Along a monotone input it goes only one way."""
        spread = np.sqrt(self.bands.variance(edge))
        grown = self.bands.grown(self.surface, self.unit, placed, spread)
        errors = np.outer(np.sqrt(np.maximum(grown**2 - spread**2, 0)), self.beyond)
        for j, sign in monotone_inputs(self.surface).items() if self.bands.coef is not None else ():
            errors[sign * np.sign(placed[:, j] - edge[:, j])[:, None] * errors < 0] = 0.0
        return errors

    def __call__(self, X: Array) -> Array:
        surface, basis, placed = self.surface, self.bands.basis, self.surface.place(X)
        edge = self.bands.on_box(surface, placed)
        errors = self._past_the_data(placed, edge)
        if basis is None:
            errors += self.errors
        else:
            column, value = basis.rows(edge)
            entries = value.ravel(), column.ravel().astype(np.intp), np.arange(len(X) + 1) * column.shape[1]
            errors += sparse.csr_array(entries, shape=(len(X), len(self.errors))) @ self.errors
        for deviation, waves in self.waves:
            errors += deviation * waves(placed)
        for factor, variance, normal in zip(
            self.categories, self.rule.level_variances(X), self.rare_levels, strict=True
        ):
            errors += np.sqrt(variance)[:, None] * normal[np.fmin(X[:, factor.column], len(normal) - 1).astype(np.intp)]
        # Bands lie around the curve as it is cut to its bounds. But only the whole spline plus its error is monotone.
        centre = surface if self.bands.coef is None else replace(surface, bounds=(-np.inf, np.inf))
        return np.clip(centre.varied(placed, self.unit * errors), *surface.bounds) + surface.turns(placed)
