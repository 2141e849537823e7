"""Which inputs matter, and which of them interact: terms are added while the residuals show a pattern."""

from functools import reduce
from itertools import combinations

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.spline.banded import dense
from steadfit.core.spline.smoother import Smoother

Inputs = tuple[int, ...]
BINS = ((3, 9, 41), (2, 4, 9), (2, 3, 5))  # per axis, by number of axes: each pattern is sought at several scales
ROWS_PER_BIN = 5
MARGIN = (0.6, 1.4, 1.8)  # standard deviations past what the best of the candidates reaches by chance
MOST_CANDIDATES = 250  # of each number of axes, those with the strongest inputs first
MOST_CHANGES = 40
WORTH_CROWDING = 0.9  # the factor by which the last terms must have cut the noise, for a crowded sum to take more
MOST_TERMS = (64, 12, 4)  # by number of axes


def _normal_score(chi_square: float, freedom: float) -> float:
    """Wilson and Hilferty's transform of a chi-square variable."""
    return ((max(chi_square, 0) / freedom) ** (1 / 3) - 1 + 2 / (9 * freedom)) / np.sqrt(2 / (9 * freedom))


class Patterns:
    """Looks for patterns in residuals over bins of one, two or three inputs."""

    def __init__(self, places: dict[int, Array]) -> None:
        self.places = places
        self._bins: dict[tuple[int, int], Array] = {}

    def _cells(self, inputs: Inputs, bins: int) -> Array:
        for j in inputs:
            if (j, bins) not in self._bins:  # the offset keeps evenly spaced levels off the edges
                self._bins[j, bins] = np.minimum(self.places[j] * bins + 1e-7, bins - 1).astype(np.int16)
        return reduce(lambda cells, more: cells * bins + more, (self._bins[j, bins] for j in inputs))

    def strongest(self, inputs: Inputs, residual: Array, weight: Array) -> tuple[float, Array]:
        """The normal score of the clearest pattern, and that pattern at each row.

        Each sum is measured against its own rows' squares, so that a noise model that is still off finds no patterns.
        """
        best, pattern, pull = -np.inf, np.zeros(1), weight * residual
        squares = pull * pull
        if len(inputs) < 3:  # a plain slope, or a product of two, needs the fewest rows to show
            shape = reduce(np.multiply, (self.places[j] - np.average(self.places[j], weights=weight) for j in inputs))
            along, size = (pull * shape).sum(), (weight * shape * shape).sum() + 1e-300
            best, pattern = _normal_score(along**2 / ((squares * shape**2).sum() + 1e-300), 1), along / size * shape
        for bins in BINS[len(inputs) - 1]:
            if ROWS_PER_BIN * bins ** len(inputs) <= len(residual):
                cells = self._cells(inputs, bins)
                total, mass = np.bincount(cells, pull), np.bincount(cells, weight)
                means, chance = total / (mass + 1e-300), np.bincount(cells, squares) + 1e-300
                score = _normal_score((total**2 / chance).sum(), max(int(np.count_nonzero(mass)) - 1, 1))
                if score > best:
                    best, pattern = score, means[cells]
        return best, pattern

    def more_terms(self, terms: list[Inputs], residual: Array, weight: Array, rows: float) -> list[Inputs]:
        """`terms` with those added that the residuals call for, lowest order first."""
        used = list(dict.fromkeys(j for term in terms for j in term))
        ranked = used + [j for j in self.places if j not in used]
        residual = residual - np.average(residual, weights=weight)
        for axes in (1, 2, 3):
            pool = sorted(combinations(range(len(ranked)), axes), key=lambda picks: picks[::-1])
            candidates = [tuple(sorted(ranked[k] for k in picks)) for picks in pool[: MOST_CANDIDATES * (4 - axes)]]
            candidates = [c for c in candidates if not any(set(c) <= set(term) for term in terms)]
            room = min(MOST_TERMS[axes - 1] - sum(len(term) == axes for term in terms), rows / 2**axes / 2 - len(terms))
            if not candidates or room < 1 or rows < 5 * 2**axes * (axes > 1):
                continue
            if found := self._pick(candidates, residual, weight, int(min(room, 64 if axes == 1 else 3))):
                return [term for term in terms if not any(set(term) < set(new) for new in found)] + found
        return terms

    def _pick(self, candidates: list[Inputs], residual: Array, weight: Array, most: int) -> list[Inputs]:
        needed = np.sqrt(2 * np.log(3 * len(candidates))) + MARGIN[len(candidates[0]) - 1]
        scores = {c: self.strongest(c, residual, weight)[0] for c in candidates}
        found: list[Inputs] = []
        for candidate in sorted(scores, key=lambda c: -scores[c]):
            if len(found) == most or scores[candidate] < (needed - 1 if found else needed):
                break
            score, pattern = self.strongest(candidate, residual, weight)
            if score >= needed:  # still there when the stronger patterns are gone
                found.append(candidate)
                residual = residual - pattern
        return found


def _needed_terms(smoother: Smoother) -> list[Inputs]:
    """The smoother's terms without the single input, if any, that the others make needless."""
    if len(smoother.parts) < 2:
        return smoother.terms
    covariance, evidence = dense(smoother.inverse), {}
    for part, span in zip(smoother.parts, smoother.basis.spans, strict=True):
        if len(part.tensor.axes) == 1 and part.tensor.size <= 64:
            block = np.triu(covariance[span, span]) + np.triu(covariance[span, span], 1).T
            steps = np.diff(smoother.coef[span])
            evidence[part.tensor.inputs] = (
                steps @ np.linalg.lstsq(np.diff(np.diff(block), axis=0), steps, rcond=1e-13)[0]
            )
    weakest = min(evidence, key=lambda term: evidence[term], default=None)
    return [term for term in smoother.terms if term != weakest or evidence[term] > 6]


class TermSearch:
    """Adds and drops terms between the rounds of one fit. Without `patterns` there is one input, and one term."""

    def __init__(self, inputs: list[int], patterns: Patterns | None, known: list[Inputs] | None) -> None:
        self.inputs, self.patterns, self.known = inputs, patterns, known
        self.tried: set[frozenset[Inputs]] = set()
        self.noise_before = np.inf  # when terms were last added

    def first(self, y: Array, weight: Array) -> list[Inputs]:
        terms = self.known or [(j,) for j in self.inputs]
        if self.patterns is not None and not self.known and weight.sum() < 10 * len(terms):
            terms = self.patterns.more_terms([], y, weight, weight.sum()) or terms[:1]
        self.tried.add(frozenset(terms))
        return terms

    def change(
        self, smoother: Smoother, residual: Array, precision: Array, rows: float, noise: float, may_drop: bool
    ) -> bool:
        if self.patterns is None or len(self.tried) > MOST_CHANGES:
            return False
        more = smoother.terms
        if not smoother.crowded() or noise < WORTH_CROWDING * self.noise_before:
            more = self.patterns.more_terms(smoother.terms, residual, precision, rows)
            self.noise_before = noise if more != smoother.terms else self.noise_before
        for terms in (more, None) if may_drop else (more,):
            terms = terms or _needed_terms(smoother)
            if frozenset(terms) not in self.tried:
                self.tried.add(frozenset(terms))
                smoother.use_terms(terms, rows, precision.sum())
                return True
        return False
