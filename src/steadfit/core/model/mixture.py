"""The mixture model of the rows, and the one function that says how far a row is trusted.

A row comes from the curve with its honest noise, from diffuse junk, or from one of a few secondary curves. Such a curve
is a constant level, or the main one shifted, scaled or mirrored. The mixing weights, or shares, vary over a grid.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.model.noise_shapes import HALFWAY, NODES
from steadfit.core.runtime.jit import formula, loop, uint

ROW_REASONS = ("", "above", "below", "stuck", "second_curve", "suspect_region", "far_input", "group", "missing")
TRUSTED, ABOVE, BELOW, STUCK, SECOND_CURVE, SUSPECT_REGION, FAR_INPUT, GROUP, MISSING_INPUT, SPIKE = range(10)
LOG_REASONS = ("spike", "offset", "dead", "frozen", "filled", "burst", "drift", "shifted")  # of rows in time
REASONS = np.array([*ROW_REASONS, *LOG_REASONS])
HONEST, JUNK, FIRST_SECONDARY = range(3)  # the components, as the columns of the shares
# A secondary curve lies at OFFSET + GAIN * fit + SHIFT * scale. Its standard deviation is WIDTH + RELATIVE * scale.
OFFSET, GAIN, SHIFT, WIDTH, RELATIVE = range(5)
FIRST_JUNK_BIN = 8.0  # in typical noise scales. Junk's density is a histogram of residuals whose bins then double
JUNK_EDGES = FIRST_JUNK_BIN * np.array([0, *2 ** np.arange(9)])
JUNK_WIDTHS = np.diff(JUNK_EDGES, append=1e6)
LAST_JUNK_EDGE = float(JUNK_EDGES[-1] / FIRST_JUNK_BIN)
BENEFIT_OF_DOUBT = 0.3  # the least honest share assumed in flagging, so that a new row can be trusted in any cell
NEVER_FLAGGED = 2.0  # in noise scales: a row so near the curve is not flagged, whatever else passes there
REACHED = 2.5  # in noise scales: a row on a floor is stuck where the curve lies farther from it
NEGLIGIBLE_NOISE = 0.1  # of the typical noise: where the noise is less, its fine structure is no secondary curve

Arrays = tuple[Array, ...]
Tables = tuple[Array, Array, Array, Array, Array, float, int]


@formula
def shape_place(residual: float, scale: float) -> float:
    """Where a row lies among the nodes of the shape's table."""
    return (residual / (abs(residual) + HALFWAY * scale) + 1) * (0.49999999 * (NODES - 1))


@formula
def per_junk_unit(per_level: float, scale: float) -> float:
    """1 over the unit of junk's bins: the typical noise or, if `per_level` is 0, the row's own."""
    return per_level if per_level else 1 / scale


@formula
def junk_slot(residual: float, per_level: float) -> int:
    """A row's bin of junk. The bins double in width, so it is the exponent of the distance as a float."""
    distance = abs(residual) * per_level * (1 / FIRST_JUNK_BIN)
    distance = distance if distance > 0.5 else 0.5
    bits = np.float64(distance if distance < LAST_JUNK_EDGE else LAST_JUNK_EDGE).view(np.int64)
    return len(JUNK_EDGES) * (residual > 0) + int(bits >> 52) - 1022


@loop
def weigh_into(rows: Arrays, tables: Tables, trust: Array, reason: Array, parts: Array) -> None:
    """`Mixture.weigh` for kernels. `parts` needs a row for each component, and a spare one.

    The first loop and the one that decides read no table, so that they vectorise. Until then `trust` holds the place
    in the shape's table and then the density there, `reason` the bin of junk, and `parts[HONEST]` the honest share.
    """
    (y, fitted, scale, cell), (shape, junk, secondaries, floors, shares, per_level, side) = rows, tables
    honest, diffuse = parts[HONEST], parts[JUNK]
    bad = parts[FIRST_SECONDARY + len(secondaries) if len(secondaries) else JUNK]  # all components but the honest one
    for i in range(len(y)):
        trust[i] = shape_place(y[i] - fitted[i], scale[i])
        reason[i] = junk_slot(y[i] - fitted[i], per_junk_unit(per_level, scale[i]))
    for i in range(len(y)):
        c, node = uint(cell[i]), np.int64(trust[i])
        left, right = shape[uint(node)], shape[uint(node + 1)]
        density = left + (trust[i] - node) * (right - left)  # all are per noise scale
        trust[i], honest[i], diffuse[i] = density, shares[c, HONEST], shares[c, JUNK] * junk[reason[i]]
    for i in range(len(y)):
        residual, part = y[i] - fitted[i], diffuse[i] * scale[i] * per_junk_unit(per_level, scale[i]) + 1e-200
        diffuse[i], reason[i] = part if side * residual >= 0 else 0.0, ABOVE if residual > 0 else BELOW
    for i in range(len(y) if len(secondaries) else 0):
        total = likeliest = diffuse[i]
        for k in range(len(secondaries)):
            spread = secondaries[k, WIDTH] + secondaries[k, RELATIVE] * scale[i]
            secondary = secondaries[k, OFFSET] + secondaries[k, GAIN] * fitted[i] + secondaries[k, SHIFT] * scale[i]
            z, part = (y[i] - secondary) / spread, 0.0
            visible = not per_level or max(abs(secondary - fitted[i]) / 3, scale[i]) * per_level > NEGLIGIBLE_NOISE
            if abs(z) < 7 and diffuse[i] and visible:
                share = shares[uint(cell[i]), FIRST_SECONDARY + k]
                part = share * 0.39894228 * scale[i] / spread * np.exp(-0.5 * z * z)
                total += part
                if part > likeliest:
                    reason[i], likeliest = SECOND_CURVE if secondaries[k, RELATIVE] else STUCK, part
            parts[FIRST_SECONDARY + k, i] = part
        bad[i] = total
    for i in range(len(y)):
        share, density = honest[i], trust[i]
        off = bad[i] > (share if share > BENEFIT_OF_DOUBT else BENEFIT_OF_DOUBT) * density
        part = share * density + 1e-250
        flagged = off & (abs(y[i] - fitted[i]) > NEVER_FLAGGED * scale[i])
        honest[i], trust[i], reason[i] = part, part / (part + bad[i]), reason[i] * flagged
    for k in range(len(floors)):
        floor, leak = floors[k, 0], floors[k, 1]
        for i in range(len(y)):
            if abs(y[i] - floor) <= leak:
                if abs(fitted[i] - floor) > max(REACHED * scale[i], 3 * leak):
                    trust[i], reason[i], honest[i], diffuse[i] = 0.0, STUCK, 0.0, 0.0
                elif y[i] == floor:
                    trust[i] *= floors[k, 2]


class Weighed(NamedTuple):
    trust: Array  # the chance that a row is honest
    reason: Array  # an index into REASONS
    parts: Array  # (components, rows): each one's density at the row, per noise scale


@dataclass(frozen=True, eq=False)
class Mixture:
    """In scaled labels."""

    shape: Array  # the honest noise's density, at the nodes of `noise_shapes`
    junk: Array  # junk's density per `level` in each bin, below the curve and then above
    sheets: Array  # the secondary curves, with the five columns from OFFSET to RELATIVE
    floors: Array  # (floors, 3): the value, how far labels may leak from it, and the honest share of those on it
    shares: Array  # (cells, components): the mixing weights
    level: float  # the typical noise
    side: int  # the hint `outliers`
    relative: bool = False  # under a link: junk is measured in each row's own noise, since faults multiply too

    def __post_init__(self) -> None:
        shapes = self.shape.shape, self.junk.shape, *(a.shape[1:] for a in (self.sheets, self.floors, self.shares))
        if shapes != ((NODES,), (2 * len(JUNK_EDGES),), (5,), (3,), (FIRST_SECONDARY + len(self.sheets),)):
            raise ValueError("the parts of a mixture do not fit together")

    @property
    def tables(self) -> Tables:
        return self.shape, self.junk, self.sheets, self.floors, self.shares, (not self.relative) / self.level, self.side

    @property
    def never_flagged(self) -> float:
        """In noise scales: no row nearer the curve is flagged. A leak from a floor can be a third nearer."""
        return min(NEVER_FLAGGED, 2 / 3 * REACHED) if len(self.floors) else NEVER_FLAGGED

    def room(self, rows: int) -> tuple[Array, Array, Array]:
        """Empty arrays for the results of `weigh_into`."""
        return np.empty(rows), np.empty(rows, np.uint8), np.empty((self.shares.shape[1] + 1, rows))

    def weigh(self, y: Array, fitted: Array, scale: Array, cell: Array) -> Weighed:
        """The E step. `cell` is each row's in the grid of shares. All must be finite, and the scale above 0."""
        trust, reason, parts = self.room(len(y))
        weigh_into((y, fitted, scale, cell), self.tables, trust, reason, parts)
        return Weighed(trust, reason, parts[:-1])
