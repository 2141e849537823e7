"""Peng and Yang's regularised local polynomial (3.8)-(3.9) around given centres, with the bandwidth (3.21)."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array, plain
from steadfit.core.kernels import KERNELS
from steadfit.core.ladder import choose_rung, disagreement
from steadfit.core.monomials import Basis, basis_for
from steadfit.core.ridge import CENTRINGS, EMPTY, solve_windows
from steadfit.core.threads import map_chunks
from steadfit.core.windows import SortedRows

WIDENING = 2.0  # an empty window grows to this times the distance to its nearest row: more blends a gap's two sides
CHUNK_NUMBERS = 1 << 19  # in the systems of one chunk of centres: bounds the memory of a thread
CHUNK_CENTRES = 256  # fewer share the work better among threads, more spend less time in Python


def kernel_mass(kernel: str, inputs: int) -> float:
    """What the paper's tau = 1 / (n h^d) comes to in the scale of the window sums, whose kernel is not normalised."""
    return max(KERNELS[kernel].mass(inputs), 1e-300)  # it underflows with hundreds of inputs


class Polynomials(NamedTuple):
    """One polynomial per centre, in u = (x - centre) / bandwidth and the basis u^s / s!."""

    coef: Array  # (centres, terms)
    bandwidth: Array  # (centres, inputs)


@dataclass(frozen=True, eq=False)
class LocalFit:
    """Rows, and the rule that turns those around a centre into a polynomial.

    With several `radii`, each centre takes the widest bandwidth that agrees with all narrower ones.
    """

    rows: SortedRows
    degree: int
    kernel: str
    centring: str  # what the ridge shrinks towards; "zero" is the literal formula, which leaves empty windows empty
    bandwidth: Array  # per input; the widest, if there is a ladder
    resolution: Array  # per input: how far from its centre a polynomial is used
    ridge: float  # tau, scaled like the sums of SortedRows
    radii: Array  # the ladder, as shares of `bandwidth`
    limit: float = np.inf  # the largest disagreement that a bandwidth may have

    def __post_init__(self) -> None:
        inputs = len(self.rows.columns)
        if self.kernel not in KERNELS or self.centring not in CENTRINGS or not self.ridge >= 0:
            raise ValueError("a local fit needs a known kernel and centring, and a ridge that is not negative")
        if self.bandwidth.shape != (inputs,) or self.resolution.shape != (inputs,) or not (self.bandwidth > 0).all():
            raise ValueError("a local fit needs a positive bandwidth and a resolution for each input")
        if self.radii.ndim != 1 or not 0 < len(self.radii) <= 1000 or not (self.radii > 0).all():
            raise ValueError("a local fit needs a short ladder of positive radii")
        basis_for(inputs, self.degree)

    @property
    def basis(self) -> Basis:
        return basis_for(len(self.bandwidth), self.degree)

    @property
    def chunk_size(self) -> int:
        return int(np.clip(CHUNK_NUMBERS // (len(self.radii) * self.basis.terms**2), 1, CHUNK_CENTRES))

    def sums(self, centres: Array) -> tuple[Array, Array, Array]:
        """The sums of SortedRows, and the widths of the windows: `bandwidth`, or more where that holds no row."""
        widths = np.tile(self.bandwidth, (len(centres), 1))
        rule = self.radii, KERNELS[self.kernel], self.basis
        gram, cross = self.rows.sums(centres, widths, *rule)
        empty = np.flatnonzero(gram[:, -1, 0, 0] < EMPTY)
        if self.centring != "zero" and len(empty):
            widths[empty] *= WIDENING * self.rows.nearest(centres[empty], self.bandwidth)[:, None]
            gram[empty], cross[empty] = self.rows.sums(centres[empty], widths[empty], *rule)
        return gram, cross, widths

    def solve(self, gram: Array, cross: Array, widths: Array) -> Array:
        """The coefficients of every window, in the shape of `cross`."""
        reach = self.resolution / (widths[:, None] * self.radii[:, None])
        terms, inputs = self.basis.terms, widths.shape[1]
        flat = gram.reshape(-1, terms, terms), cross.reshape(-1, terms), reach.reshape(-1, inputs)
        return solve_windows(*flat, self.ridge, self.centring).reshape(cross.shape)

    def ladder(self, centres: Array) -> tuple[Array, Array, Array]:
        """Each rung's coefficients and disagreement (NaN if it cannot be chosen), and the widest rung's widths."""
        gram, cross, widths = self.sums(centres)
        coef = self.solve(gram, cross, widths)
        if len(self.radii) == 1:
            return coef, np.zeros((len(centres), 1)), widths
        scores = disagreement(gram, cross, coef, self.radii[:, None] ** self.basis.order[: coef.shape[2]], self.ridge)
        if self.centring != "zero":
            scores[gram[:, :, 0, 0] < EMPTY] = np.nan
        return coef, scores, widths

    def at(self, centres: Array) -> Polynomials:
        def work(chunk: slice) -> tuple[Array, Array]:
            coef, scores, widths = self.ladder(plain(centres[chunk]))
            rung = choose_rung(scores, self.limit)[:, -1]
            return coef[np.arange(len(coef)), rung], widths * self.radii[rung, None]

        chunks = zip(*map_chunks(work, len(centres), size=self.chunk_size), strict=True)
        return Polynomials(*(np.concatenate(parts) for parts in chunks))
