"""Peng and Yang's regularised local polynomial (3.8)-(3.9) around given centres, with the bandwidth (3.21)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array, distinct_rows, plain
from steadfit.core.runtime.threads import map_chunks
from steadfit.papers.kernels import KERNELS
from steadfit.papers.monomials import Basis, basis_for
from steadfit.papers.peng_yang.lepski import choose_candidate, disagreement, noise_trust
from steadfit.papers.peng_yang.ridge import CENTRINGS, EMPTY, solve_windows
from steadfit.papers.windows import SortedRows, Sums

WIDENING = 2.0  # an empty window grows to this times the distance to its nearest row: more blends a gap's two sides
BRIDGE_ROOM = 2.0  # standard deviations of a window's labels that its line may leave their mean by, in a gap
MOST_WIDENINGS = 60  # of a window that has too few rows; by then only far-off rows are left outside it
LEAST_ROWS = 2.0  # per term, counted by kernel weight, in a guarded window: fewer resolve jumps, and chase wild labels
RETREAT = 3.5  # a bandwidth that just passes has a bias of about this many standard errors; a guarded fit aims for one
GUARDED_RIDGE = 0.03  # of the paper's tau, which flattens real curvature in any window of under about 200 rows
CHUNK_NUMBERS = 1 << 19  # in the systems of one chunk of centres: bounds the memory of a thread
CHUNK_CENTRES = 256  # fewer share the work better among threads, more spend less time in Python
LINE_CHUNKS = (
    16  # of as many centres as rows, for one input: each sums its blocks anew, but more keep more threads busy
)


def default_ridge(kernel: str, inputs: int, guarded: bool) -> float:
    """In the scale of the window sums, whose kernel is not normalised, the paper's 1 / (n h^d) is the kernel's mass."""
    return kernel_mass(kernel, inputs) * (GUARDED_RIDGE if guarded else 1)


def kernel_mass(kernel: str, inputs: int) -> float:
    return max(KERNELS[kernel].mass(inputs), 1e-300)  # it underflows with hundreds of inputs


class Polynomials(NamedTuple):
    """One polynomial per centre, in u = (x - centre) / bandwidth and the basis u^s / s!."""

    coef: Array  # (centres, terms)
    bandwidth: Array  # (centres, inputs)


@dataclass(frozen=True, eq=False)
class LocalFit:
    """Rows, and the rule that turns those around a centre into a polynomial.

    With several `radii`, each centre takes the widest bandwidth that agrees with all narrower ones. Given the
    `noise`, that choice is guarded: it passes over windows of very few rows, allows for noise that varies, and steps
    back from a bandwidth that only just passes.
    """

    rows: SortedRows
    degree: int
    kernel: str
    centring: str  # what the ridge shrinks towards; "zero" is the literal formula, which leaves empty windows empty
    bandwidth: Array  # per input; the widest, if there is a Lepski grid
    resolution: Array  # per input: how far from its centre a polynomial is used
    ridge: float  # tau, scaled like the sums of SortedRows
    radii: Array  # the Lepski grid, as shares of `bandwidth`
    limit: float = np.inf  # the largest disagreement that a bandwidth may have
    noise: float = 0.0  # the usual size of the labels' noise, or 0 for the paper's rule

    def __post_init__(self) -> None:
        inputs = len(self.rows.columns)
        if self.kernel not in KERNELS or self.centring not in CENTRINGS or not self.ridge >= 0:
            raise ValueError("a local fit needs a known kernel and centring, and a ridge that is not negative")
        if self.bandwidth.shape != (inputs,) or self.resolution.shape != (inputs,) or not (self.bandwidth > 0).all():
            raise ValueError("a local fit needs a positive bandwidth and a resolution for each input")
        if self.radii.ndim != 1 or not 0 < len(self.radii) <= 1000 or not (self.radii > 0).all():
            raise ValueError("a local fit needs a short Lepski grid of positive radii")
        basis_for(inputs, self.degree)

    @property
    def basis(self) -> Basis:
        return basis_for(len(self.bandwidth), self.degree)

    @property
    def chunk_size(self) -> int:
        most = max(CHUNK_CENTRES, len(self.rows.y) // LINE_CHUNKS if len(self.bandwidth) == 1 else 0)
        return int(np.clip(CHUNK_NUMBERS // (len(self.radii) * self.basis.terms**2), 1, most))

    @property
    def retreat(self) -> Array:
        """For each candidate, the one to use if the next fails the test. Bias over standard error grows as h^growth."""
        growth = self.degree + 1 + len(self.bandwidth) / 2
        wanted = np.log(self.radii) - (np.log(RETREAT) / growth if self.noise else 0)
        return np.abs(np.log(self.radii) - wanted[:, None]).argmin(axis=1)

    @property
    def least_weight(self) -> float:
        """Of a window that may be chosen."""
        rows = min(LEAST_ROWS * self.basis.terms, len(self.rows.y) / 4)
        return KERNELS[self.kernel].height * rows if self.noise else EMPTY

    def sums(self, centres: Array) -> tuple[Sums, Array, Array]:
        """The window sums; the widest windows' widths, grown where they held too little; and which centres had none."""
        widths = np.tile(self.bandwidth, (len(centres), 1))
        rule = self.radii, KERNELS[self.kernel], self.basis
        sums = self.rows.sums(centres, widths, *rule)
        if self.centring == "zero":
            return sums, widths, np.arange(0)
        empty = np.flatnonzero(sums.weight[:, -1] < EMPTY)
        widths[empty] *= self.rows.nearest(centres[empty], self.bandwidth)[:, None]
        for _ in range(MOST_WIDENINGS):
            short = np.flatnonzero(sums.weight[:, -1] < self.least_weight)
            if not len(short):
                break
            widths[short] *= WIDENING
            for whole, part in zip(sums, self.rows.sums(centres[short], widths[short], *rule), strict=True):
                whole[short] = part
        return sums, widths, empty

    def solve(self, sums: Sums, widths: Array) -> Array:
        """The coefficients of every window, as (centres, radii, terms)."""
        reach = self.resolution / (widths[:, None] * self.radii[:, None])
        terms, inputs = self.basis.terms, widths.shape[1]
        flat = sums.gram.reshape(-1, terms, terms), sums.cross.reshape(-1, terms), reach.reshape(-1, inputs)
        return solve_windows(*flat, self.ridge, self.centring).reshape(sums.cross.shape)

    def candidates(self, centres: Array) -> tuple[Array, Array, Array]:
        """Each candidate's coefficients and disagreement (NaN if it cannot be chosen), and the widest one's widths."""
        sums, widths, empty = self.sums(centres)
        coef = self.solve(sums, widths)
        if len(empty):
            coef[empty] = self._bridge(Sums(*(part[empty] for part in sums)), widths[empty])
        if len(self.radii) == 1:
            return coef, np.zeros((len(centres), 1)), widths
        usable = (sums.weight >= self.least_weight) | (self.centring == "zero")
        usable[:, -1] = True
        trust = noise_trust(sums, coef, self.noise, KERNELS[self.kernel].height) if self.noise else 1.0
        raised = self.radii[:, None] ** self.basis.order[: coef.shape[2]]
        return coef, np.where(usable, disagreement(sums, coef, raised, self.ridge, usable * trust), np.nan), widths

    def _bridge(self, sums: Sums, widths: Array) -> Array:
        """For centres in a gap: a line, held level where it leaves the labels. A curve would swing far from them."""
        curved = slice(1 + widths.shape[1], None)
        sums.gram[:, :, curved] = sums.gram[:, :, :, curved] = sums.cross[:, :, curved] = 0
        coef, weight = self.solve(sums, widths), np.maximum(sums.weight, EMPTY)
        with np.errstate(over="ignore", invalid="ignore"):
            mean = sums.cross[:, :, 0] / weight
            room = BRIDGE_ROOM * np.sqrt(np.fmax(sums.squares / weight - mean**2, 0))
        held = np.clip(coef[:, :, 0], mean - room, mean + room)
        coef[held != coef[:, :, 0]] = 0
        coef[:, :, 0] = held
        return coef

    def at(self, centres: Array) -> Polynomials:
        def work(chunk: slice) -> tuple[Array, Array]:
            coef, scores, widths = self.candidates(plain(distinct[chunk]))
            candidate = choose_candidate(scores, self.limit, self.retreat)[:, -1]
            return coef[np.arange(len(coef)), candidate], widths * self.radii[candidate, None]

        distinct, back = distinct_rows(centres)  # in order, so that the windows of a chunk share their rows
        chunks = zip(*map_chunks(work, len(distinct), size=self.chunk_size), strict=True)
        return Polynomials(*(np.concatenate(parts)[back] for parts in chunks))
