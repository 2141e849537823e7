"""Slow, obvious versions of the audit's formulas, and surfaces to try them on."""

from itertools import product

import numpy as np
from scipy.optimize import linprog
from sklearn.base import BaseEstimator, RegressorMixin

from steadfit.audit import Ball, Segment, found_range
from steadfit.core.surface import Surface, Term


def threat_points(threat, x, count):
    """A dense sample of the threat set around one row: a grid with `count` steps per axis, and the boundary."""
    radius = np.broadcast_to(threat.radius, len(x))
    line = np.linspace(-1, 1, count)
    if isinstance(threat, Segment):
        unit = np.divide(threat.direction, np.linalg.norm(threat.direction))
        points = x + np.linspace(-1, 1, count**2)[:, None] * (radius * unit)
    else:
        steps = np.stack(np.meshgrid(*[line] * len(x)), axis=-1).reshape(-1, len(x))
        norms = np.linalg.norm(steps, threat.p, axis=1)
        points = x + radius * np.vstack([steps[norms <= 1], (steps[norms > 0] / norms[norms > 0, None]).clip(-1, 1)])
    low, high = threat.domain or (-np.inf, np.inf)
    nearest = points.clip(np.minimum(low, x), np.maximum(high, x))  # a ball holds these too: they sample its cut faces
    return np.vstack([x, nearest[(nearest == points).all(axis=1)] if isinstance(threat, Segment) else nearest])


def densely_sampled_range(model, X, threat):
    return sampled_range(model.predict, X, threat, 20_001 if X.shape[1] == 1 and isinstance(threat, Ball) else 201)


def sampled_range(function, X, threat, count):
    values = [function(threat_points(threat, x, count)) for x in X]
    return np.array([np.nanmin(v) for v in values]), np.array([np.nanmax(v) for v in values])


def searched_range(model, X, threat):
    """The most extreme predictions among the search's and those at random points."""
    sampled = model.predict(threat.sample(np.repeat(X, 200, axis=0), 0)).reshape(len(X), -1)
    values = np.column_stack([sampled, *found_range(model, X, threat)])
    return np.nanmin(values, axis=1), np.nanmax(values, axis=1)


def random_threat(rng, inputs):
    radius = 10 ** rng.uniform(-2, -0.3) * (rng.uniform(0.3, 1, inputs) if rng.random() < 0.5 else 1)
    domain = (0, 1) if rng.random() < 0.4 else None
    if rng.random() < 0.25:
        return Segment(rng.normal(size=inputs), radius, domain)
    return Ball(radius, rng.choice([0.5, 1, 2, 3, np.inf]), domain)


def transport_by_linear_program(gains, costs):
    rows, columns = gains.shape
    one_each = np.kron(np.eye(rows), np.ones(columns))
    return -linprog(-gains.ravel() / rows, [costs.ravel() / rows], [1], one_each, np.ones(rows)).fun


class SurfaceModel(RegressorMixin, BaseEstimator):
    """A given surface, as a fitted estimator."""

    def __init__(self, surface=None):
        self.surface = surface

    def fit(self, X=None, y=None):
        self.surface_, self.n_features_in_ = self.surface, len(self.surface.low)
        return self

    def predict(self, X):
        return self.surface_.values(np.asarray(X, float))


def uneven_edges(rng, cells):
    return np.concatenate([[0], np.cumsum(rng.dirichlet(np.full(cells, 4.0)))[:-1], [1]])


def jumpy_term(rng, inputs, cells, degree=3):
    powers = np.array(list(product(range(degree + 1), repeat=len(inputs))))
    edges = tuple(uneven_edges(rng, cells) for _ in inputs)
    return Term(tuple(inputs), edges, powers, rng.normal(size=(cells ** len(inputs), len(powers))))


def term_through(function, rng, inputs, cells):
    """Cubic in each axis and continuous: it passes through `function` at four points per cell and axis."""
    powers = np.array(list(product(range(4), repeat=len(inputs))))
    edges = tuple(uneven_edges(rng, cells) for _ in inputs)
    index = np.array(list(product(range(cells), repeat=len(inputs))))
    nodes = [e[index[:, [a]]] + np.diff(e)[index[:, [a]]] * powers[:, a] / 3 for a, e in enumerate(edges)]
    basis = np.prod((powers[:, None] / 3) ** powers, axis=2)
    return Term(tuple(inputs), edges, powers, np.linalg.solve(basis, function(*nodes).T).T)


def wavy_term(rng, inputs, cells):
    rates, phase = rng.uniform(-9, 9, (2, len(inputs))), rng.uniform(0, 6)
    return term_through(
        lambda *x: np.sin(np.tensordot(rates[0], x, 1) + phase) * np.cos(np.tensordot(rates[1], x, 1) / 2),
        rng,
        inputs,
        cells,
    )


def unit_model(terms, inputs, offset=0.0, **options):
    return SurfaceModel(Surface(offset, tuple(terms), np.zeros(inputs), np.ones(inputs), **options)).fit()


def random_surface_model(rng, inputs):
    """Up to four terms on different grids, with a random choice of every option."""
    terms = []
    for _ in range(rng.integers(1, 5)):
        columns = rng.permutation(inputs)[: rng.integers(1, 4)].tolist()
        terms.append((wavy_term if rng.random() < 0.6 else jumpy_term)(rng, columns, int(rng.integers(1, 7))))
    return unit_model(
        terms,
        inputs,
        offset=rng.normal(),
        period=rng.choice([0, 1, 1.3, 0.7], inputs) if rng.random() < 0.3 else None,
        bounds=(-0.8, 1.1) if rng.random() < 0.3 else (-np.inf, np.inf),
        linear=bool(rng.random() < 0.4),
    )
