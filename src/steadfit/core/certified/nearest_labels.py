"""Windows of nearest rows, and the order statistics of their labels, for many queries at once."""

import numpy as np

from steadfit.core.arrays import Array

ROUNDING = 1e-3  # of a row's weight: more than a sum of fractional weights can be off by


def radius_of(distance: Array, size: int) -> Array:
    """(queries, 1): the distance of each query's `size`-th nearest row."""
    return np.partition(distance, size - 1, axis=1)[:, size - 1, None]


def positions_of(chosen: Array) -> tuple[Array, Array]:
    """Per query: the positions of its chosen rows, filled up to one length, and which of those count."""
    counts = chosen.sum(axis=1, keepdims=True)
    used = np.arange(counts.max()) < counts
    positions = np.zeros(used.shape, np.intp)
    positions[used] = np.flatnonzero(chosen) % chosen.shape[1]
    return positions, used


def nearest_rows(distance: Array, size: int) -> tuple[Array, Array, Array]:
    """Per query: the positions of its window's rows, their weights as whole numbers, and the weight of a full row.

    A window with fewer rows than another is filled up with weights of 0.
    """
    size = min(size, distance.shape[1])
    radius = radius_of(distance, size)
    inside = np.flatnonzero(distance <= radius)
    ends = inside.searchsorted(distance.shape[1] * np.arange(len(distance) + 1))[:, None]
    counts = ends[1:] - ends[:-1]
    if len(inside) == size * len(distance):
        return inside.reshape(-1, size) % distance.shape[1], np.ones((len(distance), size), np.int64), counts // size
    slots = np.arange(counts.max())
    rows, used = inside[ends[:-1] + np.minimum(slots, counts - 1)], slots < counts
    tied = (distance.take(rows) == radius) & used
    unit = tied.sum(axis=1, keepdims=True)
    return rows % distance.shape[1], np.where(tied, size - (counts - unit), unit * used), unit


def ranked(values: Array, rank: int) -> float:
    return np.partition(values, rank - 1)[rank - 1] if rank <= len(values) else np.inf


def order_statistics(values: Array, weight: Array, unit: Array, ranks: Array) -> Array:
    """(2, ranks, queries): weighted order statistics, counted up from the least value and down from the greatest.

    They are infinite outwards for a rank below 1, and inwards past the total.
    """
    queries, slots = values.shape
    if (weight == unit).all():
        found, total = np.sort(values, axis=1).take([ranks - 1, slots - ranks], axis=1, mode="clip"), slots
        found = found.swapaxes(0, 1)
    else:
        order = values.argsort(axis=1) + slots * np.arange(queries)[:, None]
        own, reached = weight.sum(axis=1, keepdims=True), weight.take(order).cumsum()
        last = reached[slots - 1 :: slots, None]
        places = reached.searchsorted([last - own + ranks * unit, last - ranks * unit + 1])
        found, total = values.take(order.take(places, mode="clip")), own // unit
    outwards = np.reshape([-np.inf, np.inf], (2, 1, 1))
    return np.where(ranks < 1, outwards, np.where(ranks > total, -outwards, found)).swapaxes(1, 2)


def outermost_order_statistics(values: Array, most_weight: Array, ranks: Array) -> Array:
    """As `order_statistics`, but as far out as they can lie if no row has more than `most_weight`."""
    if (most_weight == 1).all():
        return order_statistics(values, most_weight, np.ones((len(values), 1)), ranks)
    rising, ends = values.argsort(axis=1), []
    for order in (rising, rising[:, ::-1]):
        reached = np.take_along_axis(most_weight, order, 1).cumsum(axis=1)
        places = np.array([own.searchsorted(ranks - ROUNDING) for own in reached])
        ends.append(np.take_along_axis(values, np.take_along_axis(order, places, 1), 1).T)
    return np.array(ends)
