"""Scattered bad rows. Where they are many, some form pieces of their own, and these would bridge a cliff."""

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.steady.links import Links

LOUDER = 5.0  # a stray row's step is more than this many times that of the rows that it lies among
MANY = 0.05  # of the rows: fewer seldom meet


def _calmer(links: Links) -> Array:
    """For each row, the neighbours whose step is far smaller than its own."""
    return (LOUDER * links.step)[links.near] < links.step[:, None]


def are_many(links: Links) -> bool:
    amid_calm = np.count_nonzero(_calmer(links), axis=1) > links.near.shape[1] / 2
    return bool(np.count_nonzero(amid_calm) >= max(MANY * len(amid_calm), 10))


def hosts(links: Links, line: bool) -> Array:
    """For a stray row, one of the calm rows that it lies among; for any other, the row itself.

    On a line there must be calm rows on both sides, so that the edge of a noisy stretch is not taken for strays.
    """
    calm, host = _calmer(links), np.arange(len(links.step))
    among = calm[:, 0::2].any(axis=1) & calm[:, 1::2].any(axis=1) if line else calm.mean(axis=1) > 0.3
    rows = np.flatnonzero(among)
    rows = rows[~links.along[rows].any(axis=1)]  # a steep flank has large steps too
    host[rows] = links.near[rows, calm[rows].argmax(axis=1)]
    while (host[host] != host).any():
        host = host[host]
    return host
