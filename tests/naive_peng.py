"""Peng and Yang's estimators, one query at a time and straight from the paper. Inputs are on the unit cube."""

from fractions import Fraction
from itertools import product
from math import factorial, floor, gamma, log, pi, prod, sqrt

import numpy as np


def multi_indices(inputs, degree):
    return np.array(sorted((s for s in product(range(degree + 1), repeat=inputs) if sum(s) <= degree), key=sum))


def taylor_basis(u, degree):
    """U(u) = u^s / s! for each row of u."""
    return np.column_stack([(u**s).prod(axis=1) / prod(map(factorial, s)) for s in multi_indices(u.shape[1], degree)])


def unit_mass_kernel(u, kernel):
    inputs, distance = u.shape[1], np.linalg.norm(u, axis=1)
    ball = pi ** (inputs / 2) / gamma(inputs / 2 + 1)
    inside = {
        "rectangular": 1 / ball,
        "epanechnikov": (inputs + 2) / (2 * ball) * (1 - distance**2),
        "tent": (inputs + 1) / ((inputs + 2) * ball) * (2 - distance),
    }[kernel]
    return np.where(distance <= 1, inside, 0)


def window_system(X, y, centre, bandwidth, degree, kernel):
    """B and a of (3.5) and (3.6)."""
    u = (X - centre) / bandwidth
    design = taylor_basis(u, degree)
    weight = unit_mass_kernel(u, kernel) / (len(X) * np.prod(bandwidth * np.ones(X.shape[1])))
    return design.T @ (weight[:, None] * design), design.T @ (weight * y)


def switched_ridge(matrix, ridge):
    """(3.8)."""
    return matrix + ridge * np.eye(len(matrix)) * (np.linalg.eigvalsh(matrix)[0] < ridge)


def window_coefficients(X, y, centre, bandwidth, degree, kernel, ridge="auto"):
    """(3.9). An empty window has a = 0, and so gives 0."""
    ridge = 1 / (len(X) * np.prod(bandwidth * np.ones(X.shape[1]))) if ridge == "auto" else ridge
    B, a = window_system(X, y, centre, bandwidth, degree, kernel)
    return np.linalg.solve(switched_ridge(B, ridge), a) if ridge else np.linalg.pinv(B, rcond=1e-12) @ a


def local_polynomial(X, y, queries, *, bandwidth, degree, kernel, ridge="auto"):
    return np.array([window_coefficients(X, y, x, bandwidth, degree, kernel, ridge)[0] for x in queries])


def nearest_centre(x, cells):
    """(3.10), in exact arithmetic. `min` keeps the first of equals, which is the one nearest to 0."""
    centres = [Fraction(2 * k + 1, 2 * cells) for k in range(cells)]
    return np.array([float(min(centres, key=lambda c, v=value: abs(c - Fraction(v)))) for value in x])


def _cell_value(X, y, x, centre, bandwidth, degree, kernel, ridge):
    coefficients = window_coefficients(X, y, centre, bandwidth, degree, kernel, ridge)
    return taylor_basis((x - centre)[None] / bandwidth, degree)[0] @ coefficients


def piecewise_polynomial(X, y, queries, *, cells, bandwidth, degree, kernel, ridge="auto"):
    """(3.11)."""
    return np.array([_cell_value(X, y, x, nearest_centre(x, cells), bandwidth, degree, kernel, ridge) for x in queries])


def lepski_ladder(n, inputs, max_smoothness):
    """(3.17) and (3.18)."""
    J = 2 * floor(log(n) * log(log(n)))
    top = min(J, floor(log(n) * log(max_smoothness)))
    return [n ** (-1 / (2 * (1 + 1 / log(n)) ** j + inputs)) for j in range(-J, top + 1)]


def lepski_bandwidth(X, y, centre, ladder, degree, kernel, threshold):
    """(3.21)."""
    n, inputs = X.shape
    orders = multi_indices(inputs, degree).sum(axis=1)
    systems = {h: window_system(X, y, centre, h, degree, kernel) for h in ladder}

    def agrees(narrow, wide, coefficients):
        B, a = systems[narrow]
        D = np.diag(switched_ridge(np.diag(np.diag(B)), 1 / (n * narrow**inputs)))
        left = np.abs((a - B @ ((narrow / wide) ** orders * coefficients)) / np.sqrt(D)).max()
        return left <= threshold * sqrt(log(n) / (n * narrow**inputs))

    for wide in reversed(ladder):
        coefficients = window_coefficients(X, y, centre, wide, degree, kernel)
        if all(agrees(narrow, wide, coefficients) for narrow in ladder if narrow <= wide):
            return wide
    return ladder[0]


def adaptive_polynomial(X, y, queries, *, cells, max_smoothness, degree, kernel, threshold):
    """(3.22): the values, and the bandwidths."""
    ladder, found = lepski_ladder(*X.shape, max_smoothness), []
    for x in queries:
        centre = nearest_centre(x, cells)
        h = lepski_bandwidth(X, y, centre, ladder, degree, kernel, threshold)
        found.append((_cell_value(X, y, x, centre, h, degree, kernel, "auto"), h))
    return np.array(found).T
