"""The model of the rows, and the one function that says how far a row is trusted.

A row comes from the curve with its honest noise, from diffuse junk, or from one of a few sheets: a level, or a curve
that is the true one shifted, scaled or mirrored. Each has its own share of the rows in each cell of a grid.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.jit import formula, vector_kernel
from steadfit.core.robust.shapes import HALFWAY, NODES

REASONS = np.array(["", "above", "below", "stuck", "second_curve", "suspect_region", "far_input", "group", "missing"])
TRUSTED, ABOVE, BELOW, STUCK, SECOND_CURVE, SUSPECT_REGION, FAR_INPUT, GROUP, MISSING = range(len(REASONS))
HONEST, JUNK, FIRST_SHEET = range(3)  # the columns of the shares
# The columns of a sheet: it lies at OFFSET + GAIN * fit + SHIFT * scale, with a spread of WIDTH + RELATIVE * scale.
OFFSET, GAIN, SHIFT, WIDTH, RELATIVE = range(5)
NEAR = 8.0  # in typical noise: so far from the curve junk is flat. Each further bin of it is twice as wide
JUNK_EDGES = NEAR * np.array([0, *2 ** np.arange(9)])
JUNK_WIDTHS = np.diff(JUNK_EDGES, append=1e6)
JUNK_BINS = np.searchsorted(JUNK_EDGES, NEAR * np.arange(257), "right") - 1  # by the distance in units of NEAR
BENEFIT_OF_DOUBT = 0.3  # the least honest share when a row is flagged: a dead place may come back to life
NEVER_FLAGGED = 2.0  # in noise scales: a row so near the curve is not flagged, whatever else passes there
REACHED = 2.5  # in noise scales: a row on a floor is stuck where the curve lies farther from it
FAINTEST = 0.1  # of the typical noise: where the noise is less, its fine structure is not taken for sheets
U = np.uint64


@formula
def shape_place(residual: float, scale: float) -> float:
    """Where a row lies among the nodes of the shape's table."""
    return (residual / (abs(residual) + HALFWAY * scale) + 1) * (0.49999999 * (NODES - 1))


@formula
def junk_slot(residual: float, per_level: float) -> int:
    """A row's bin of junk."""
    distance = min(abs(residual) * per_level * (1 / NEAR), len(JUNK_BINS) - 1.0)
    return len(JUNK_EDGES) * (residual > 0) + JUNK_BINS[U(distance)]


@vector_kernel
def _weigh(
    rows: tuple[Array, ...], tables: tuple[Array, ...], per_level: float, side: int, out: tuple[Array, ...]
) -> None:
    (y, fitted, scale, cell), (shape, junk, sheets, floors, shares), (trust, reason, parts, slots) = rows, tables, out
    keep = len(slots) > 0
    for i in range(len(y)):
        residual, c = y[i] - fitted[i], U(cell[i])
        size, above = abs(residual), residual > 0
        place = shape_place(residual, scale[i])
        node = U(place)
        density = shape[node] + (place - node) * (shape[node + U(1)] - shape[node])  # all are per noise scale
        slot = junk_slot(residual, per_level)
        may_be_bad = side * residual >= 0
        bad = diffuse = (shares[c, JUNK] * junk[U(slot)] * scale[i] * per_level + 1e-200) * may_be_bad
        why, likeliest = BELOW - above, diffuse
        for k in range(len(sheets)):
            spread = sheets[k, WIDTH] + sheets[k, RELATIVE] * scale[i]
            sheet = sheets[k, OFFSET] + sheets[k, GAIN] * fitted[i] + sheets[k, SHIFT] * scale[i]
            z = (y[i] - sheet) / spread
            part = 0.0
            if abs(z) < 7 and may_be_bad and max(abs(sheet - fitted[i]) / 3, scale[i]) * per_level > FAINTEST:
                part = shares[c, FIRST_SHEET + k] * 0.39894228 * scale[i] / spread * np.exp(-0.5 * z * z)
                bad += part
                if part > likeliest:
                    why, likeliest = SECOND_CURVE if sheets[k, RELATIVE] else STUCK, part
            if keep:
                parts[FIRST_SHEET + k, i] = part
        honest = shares[c, HONEST] * density + 1e-250
        trust[i] = honest / (honest + bad)
        flagged = (bad > max(shares[c, HONEST], BENEFIT_OF_DOUBT) * density) & (size > NEVER_FLAGGED * scale[i])
        reason[i] = why * flagged
        for k in range(len(floors)):
            if abs(y[i] - floors[k, 0]) <= floors[k, 1]:
                if abs(fitted[i] - floors[k, 0]) > max(REACHED * scale[i], 3 * floors[k, 1]):
                    trust[i], reason[i], honest, diffuse = 0.0, STUCK, 0.0, 0.0
                elif y[i] == floors[k, 0]:
                    trust[i] *= floors[k, 2]
        if keep:
            parts[HONEST, i], parts[JUNK, i], slots[0, i], slots[1, i] = honest, diffuse, int(place + 0.5), slot


class Weighed(NamedTuple):
    trust: Array  # the chance that a row is honest
    reason: Array  # an index into REASONS
    parts: Array  # (components, rows): each one's density at the row, per noise scale
    slots: Array  # (2, rows): the row's node in the shape's table, and its bin of junk


@dataclass(frozen=True, eq=False)
class Mixture:
    """In scaled labels."""

    shape: Array  # the honest noise's density, by score
    junk: Array  # its density per `level` in each bin, below the curve and then above
    sheets: Array  # (sheets, 5)
    floors: Array  # (floors, 3): the value, how far labels may leak from it, and the honest share of those on it
    shares: Array  # (cells, components)
    level: float  # the typical noise
    side: int  # the hint `outliers`

    def __post_init__(self) -> None:
        shapes = (
            self.shape.shape,
            self.junk.shape,
            self.sheets.shape[1:],
            self.floors.shape[1:],
            self.shares.shape[1:],
        )
        if shapes != ((NODES,), (2 * len(JUNK_EDGES),), (5,), (3,), (FIRST_SHEET + len(self.sheets),)):
            raise ValueError("the parts of a mixture do not fit together")

    def weigh(self, y: Array, fitted: Array, scale: Array, cell: Array, parts: bool = False) -> Weighed:
        """All must be finite, and the scale above 0. `parts` and `slots` are empty unless asked for."""
        rows, kept = len(y), len(y) * parts
        every = np.empty((self.shares.shape[1], kept)), np.empty((2 * parts, kept), np.int64)
        out = np.empty(rows), np.empty(rows, np.uint8), *every
        tables = self.shape, self.junk, self.sheets, self.floors, self.shares
        _weigh((y, fitted, scale, cell), tables, 1 / self.level, self.side, out)
        return Weighed(*out)
