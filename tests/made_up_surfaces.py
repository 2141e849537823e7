"""Surfaces and threats to try the audit on."""

import itertools

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin

from steadfit.audit import Ball, Segment
from steadfit.core.model.surface import Surface, Term


def random_threat(rng, inputs):
    radius = 10 ** rng.uniform(-2, -0.3) * (rng.uniform(0.3, 1, inputs) if rng.random() < 0.5 else 1)
    domain = (0, 1) if rng.random() < 0.4 else None
    if rng.random() < 0.25:
        return Segment(rng.normal(size=inputs), radius, domain)
    return Ball(radius, rng.choice([0.5, 1, 2, 3, np.inf]), domain)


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
    powers = np.array(list(itertools.product(range(degree + 1), repeat=len(inputs))))
    edges = tuple(uneven_edges(rng, cells) for _ in inputs)
    return Term(tuple(inputs), edges, powers, rng.normal(size=(cells ** len(inputs), len(powers))))


def term_through(function, rng, inputs, cells):
    """Cubic in each axis and continuous: it passes through `function` at four points per cell and axis."""
    powers = np.array(list(itertools.product(range(4), repeat=len(inputs))))
    edges = tuple(uneven_edges(rng, cells) for _ in inputs)
    index = np.array(list(itertools.product(range(cells), repeat=len(inputs))))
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
