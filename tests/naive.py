"""Slow, obvious versions of each formula, as oracles for the tests."""

import itertools

import numpy as np
from scipy import optimize


def _slope_limited_program(values, weights, steps):
    """Zhao and Wan (4) as min cost @ z with A @ z <= b. z holds the nodes, then one absolute error per value."""
    shape, k = values.shape[:-1], values.shape[-1]
    number = np.arange(np.prod(shape)).reshape(shape)
    unit, rows, limits = np.eye(number.size + values.size), [], []
    for node, sign in itertools.product(np.ndindex(shape), (1, -1)):
        for j in range(k):
            rows.append(sign * unit[number[node]] - unit[number.size + k * number[node] + j])
            limits.append(sign * values[node][j])
        for axis, at in enumerate(node):
            if at + 1 < shape[axis]:
                after = (*node[:axis], at + 1, *node[axis + 1 :])
                rows.append(sign * (unit[number[node]] - unit[number[after]]))
                limits.append(steps[axis][at])
    return np.r_[np.zeros(number.size), weights.ravel()], np.array(rows), np.array(limits)


def slope_limited_cost(values, weights, steps):
    """The least cost of (4), by linear programming. `values` and `weights` are (*shape, k)."""
    return optimize.linprog(*_slope_limited_program(values, weights, steps), bounds=(None, None)).fun


def slope_limited_midpoint(values, weights, steps):
    """Among the solutions of (4), the mean of those with the least and the greatest sum."""
    cost, A, b = _slope_limited_program(values, weights, steps)
    A, b = np.vstack([A, cost]), np.r_[b, slope_limited_cost(values, weights, steps) + 1e-10]
    is_node = np.arange(len(cost)) < values[..., 0].size
    least, greatest = (optimize.linprog(sign * is_node, A, b, bounds=(None, None)).x[is_node] for sign in (1, -1))
    return ((least + greatest) / 2).reshape(values.shape[:-1])
