"""Slow, obvious versions of Zhao and Wan's estimators and of their certificates."""

import itertools

import numpy as np


def huber_weights(X, x, bandwidth, kernel):
    """The kernel weights around x. An empty window reaches one bandwidth past the nearest row."""

    def weights(u):
        return {"rectangular": np.ones(len(u)), "tent": 2 - u, "epanechnikov": 1 - u**2}[kernel] * (u <= 1 + 1e-13)

    u = np.linalg.norm((X - x) / bandwidth, axis=1)
    return weights(u) if weights(u).max() > 1e-12 else weights(u / (u.min() * (1 + 1e-9) + 1))


def huber_location(y, w, threshold):
    """The midpoint of the minimisers of (5), each end by bisection on the derivative."""
    if threshold == np.inf:
        return np.average(y, weights=w)
    ends = []
    for tie in (1e-13, -1e-13):
        low, high = y.min(), y.max()
        for _ in range(80):
            s = (low + high) / 2
            terms = w * np.clip(y - s, -threshold, threshold)
            low, high = (s, high) if terms.sum() > tie * np.abs(terms).sum() else (low, s)
        ends.append(s)
    return np.mean(ends)


def huber_predictions(X, y, queries, bandwidth, threshold, kernel="tent", bound=np.inf):
    values = [huber_location(y, huber_weights(X, x, bandwidth, kernel), threshold) for x in queries]
    return np.clip(values, -bound, bound)


def range_over_subsets(predict, y, budget, far):
    """The extremes of predict(labels), over every way of setting `budget` labels to -far, or to far."""
    found = [predict(y)]
    for rows, label in itertools.product(itertools.combinations(range(len(y)), budget), (-far, far)):
        found.append(predict(np.where(np.isin(np.arange(len(y)), rows), label, y)))
    return np.min(found, axis=0), np.max(found, axis=0)
