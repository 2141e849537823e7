"""Scattered bad rows. Where they are many, some form pieces of their own, and these would bridge a cliff."""

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.robust.links import Links, link

LOUDER = 5.0  # a stray row's step is more than this many times that of the rows that it lies among
MANY = 0.05  # of the rows: fewer seldom meet
HARMLESS = 0.003  # of the rows: so many may be left with several inputs. Along a line, one run can make a bridge


def _calmer(links: Links) -> Array:
    """For each row, the neighbours whose step is far smaller than its own."""
    return (LOUDER * links.step)[links.near] < links.step[:, None]


def _are_many(calm: Array) -> bool:
    amid_calm = np.count_nonzero(calm, axis=1) > calm.shape[1] / 2
    return bool(np.count_nonzero(amid_calm) >= max(MANY * len(amid_calm), 10))


def _hosts(links: Links, calm: Array, line: bool) -> Array:
    """For a stray row, one of the calm rows that it lies among; for any other, the row itself.

    On a line there must be calm rows on both sides, so that the edge of a noisy stretch is not taken for strays.
    """
    host = np.arange(len(calm))
    among = calm[:, 0::2].any(axis=1) & calm[:, 1::2].any(axis=1) if line else calm.mean(axis=1) > 0.3
    rows = np.flatnonzero(among)
    rows = rows[~links.along[rows].any(axis=1)]  # a steep flank has large steps too
    host[rows] = links.near[rows, calm[rows].argmax(axis=1)]
    while (host[host] != host).any():
        host = host[host]
    return host


def link_without(U: Array, r: Array, floor: float) -> tuple[Links, Array, Array]:
    """Links the rows, less the strays if they are many. Also returns the linked rows, and each row's host in those."""
    links, line = link(U, r, floor), U.shape[1] == 1
    linked = home = np.arange(len(r))
    for turn in range(3):  # a run of strays is worn down from its ends
        calm = _calmer(links)
        if not turn and not _are_many(calm):
            break
        host = _hosts(links, calm, line)
        stays = host == np.arange(len(host))
        if np.count_nonzero(~stays) <= (0 if line else HARMLESS * len(host)) or stays.sum() < 6:
            break
        linked, home = linked[stays], (np.cumsum(stays) - 1)[host[home]]
        links = link(U[linked], r[linked], floor)
    return links, linked, home
