"""Forward selection of inputs and interactions: terms are added while the residuals show a pattern."""

from functools import partial
from itertools import combinations, islice

import numpy as np
from scipy.linalg import lstsq

from steadfit.core.arrays import Array
from steadfit.core.spline.algebra.banded import dense
from steadfit.core.spline.patterns import BinnedInputs, Inputs
from steadfit.core.spline.ruler import Ruler
from steadfit.core.spline.smoother import Smoother
from steadfit.core.spline.stiffness import Stiffness

SIGNIFICANCE_MARGIN = (0.6, 1.4, 1.8)  # by number of axes: SDs beyond the best candidate's score by chance
# Taken off that margin in a table, where a needless interaction shrinks to 0; but not once its interactions are idle.
SHRUNK_MARGIN = 2.0
PLAIN_PATTERN = 5.0  # the normal score of what an interaction has left in the residuals, for it to be enlarged
MOST_CANDIDATES = 250  # of each number of axes, those with the strongest inputs first
MOST_CHANGES = 40
WORTH_CROWDING = 0.9  # near its budget of knots, a model takes more terms only if the last cut the noise by this factor
MOST_TERMS = ((64, 12, 4), (64, 30, 8))  # by number of axes; and the same in a table, where they are cheaper
AT_ONCE = (3, 6)  # interactions that one round may add, elsewhere and in a table
LARGEST_TABLE = 2000  # coefficients, past which no more are added
TRIPLES_FIRST = 600  # coefficients of a table past which triples are tried before pairs: the strong pairs are in
START_WITH_ALL = 12  # up to this many inputs all start in the model; more are screened first


def _most_new(smoother: Smoother, axes: int, rows: float) -> int:
    """How many terms with so many axes one round may add."""
    terms, table = smoother.terms, smoother.tabular
    most = min(MOST_TERMS[table][axes - 1] - sum(len(term) == axes for term in terms), rows / 2**axes / 2 - len(terms))
    if axes > 1:
        allowed = rows >= 5 * 2**axes and len(smoother.coef) <= LARGEST_TABLE
        most = min(most, AT_ONCE[table] * allowed, smoother.free_places() if table else most)
    return max(int(most), 0)


class Patterns:
    """Picks the inputs, pairs and triples over which residuals show a pattern."""

    def __init__(self, X: Array, rulers: dict[int, Ruler]) -> None:
        self.inputs, self.binned = list(rulers), BinnedInputs(X, rulers)

    def strongest(self, inputs: Inputs, residual: Array, weight: Array) -> tuple[float, Array]:
        """The normal score of the clearest pattern, and that pattern at each row."""
        (scores,) = self.binned.scores([inputs], residual, weight)
        return scores.max(), self.binned.pattern(inputs, int(scores.argmax()), residual, weight)

    def is_plain(self, inputs: Inputs, residual: Array, weight: Array) -> bool:
        return bool(self.binned.scores([inputs], residual, weight).max() > PLAIN_PATTERN)

    def telling(self, y: Array, weight: Array) -> list[int]:
        """The inputs that show a pattern by themselves, or once the stronger ones' are gone."""
        found: list[Inputs] = []
        residual = y - np.average(y, weights=weight)
        while len(found) < MOST_TERMS[0][0]:
            more = self._pick(
                [(j,) for j in self.inputs if (j,) not in found], residual, weight, MOST_TERMS[0][0] - len(found)
            )
            if not more:
                break
            found += more
            for inputs in 2 * found:
                residual = residual - self.strongest(inputs, residual, weight)[1]
        return [j for (j,) in found]

    def more_terms(self, smoother: Smoother, residual: Array, weight: Array, rows: float) -> list[Inputs]:
        """The smoother's terms with those added that the residuals call for, lowest order first."""
        terms, rulers, table = smoother.terms, smoother.rulers, smoother.tabular
        used = list(dict.fromkeys(j for term in terms for j in term))
        ranked = used + [j for j in self.inputs if j not in used]
        residual = residual - np.average(residual, weights=weight)
        is_lenient = table and smoother.uses_interactions()
        derived = {j for j, ruler in rulers.items() if ruler.derived}
        whole_terms = [term for term in terms if not smoother.is_shrunk(term)]  # these contain their margins
        taken = {*terms, *(margin for term in whole_terms for k in (1, 2) for margin in combinations(term, k))}
        for axes in (1, 3, 2) if table and len(smoother.coef) > TRIPLES_FIRST else (1, 2, 3):
            if not (most := _most_new(smoother, axes, rows)):
                continue
            # In this order the strongest inputs come first, and the many combinations of the others are never made.
            pool = ((*others, j) for k, j in enumerate(ranked) for others in combinations(ranked[:k], axes - 1))
            candidates = [tuple(sorted(picks)) for picks in islice(pool, MOST_CANDIDATES * (4 - axes))]
            candidates = [c for c in candidates if c not in taken and len(derived.intersection(c)) < 2]
            if found := self._pick(candidates, residual, weight, most, SHRUNK_MARGIN * (is_lenient and axes > 1)):
                whole = [set(new) for new in found if not smoother.is_shrunk(new)]
                return [term for term in terms if not any(set(term) < new for new in whole)] + found
        return terms

    def _pick(
        self, candidates: list[Inputs], residual: Array, weight: Array, most: int, less: float = 0.0
    ) -> list[Inputs]:
        if not candidates:
            return []
        needed = np.sqrt(2 * np.log(3 * len(candidates))) + SIGNIFICANCE_MARGIN[len(candidates[0]) - 1] - less
        scores = dict(
            zip(candidates, self.binned.scores(candidates, residual, weight).max(axis=1).tolist(), strict=True)
        )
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
    """The smoother's terms without the weakest main effect, if a Wald test finds it needless.

    The last main effect always stays: shrunk interactions have no intercept, and their penalty needs a dense matrix.
    """
    if sum(len(term) == 1 or not smoother.is_shrunk(term) for term in smoother.terms) < 2:
        return smoother.terms
    covariance, evidence = dense(smoother.inverse), {}
    for part, span in zip(smoother.parts, smoother.basis.spans, strict=True):
        alone = not any(set(part.tensor.inputs) < set(term) for term in smoother.terms)
        if isinstance(part, Stiffness) and len(part.tensor.axes) == 1 and part.tensor.size <= 64 and alone:
            block = np.triu(covariance[span, span]) + np.triu(covariance[span, span], 1).T
            steps, of_steps = np.diff(smoother.coef[span]), np.diff(np.diff(block), axis=0)
            solved = lstsq(of_steps, steps, 1e-13, check_finite=False, lapack_driver="gelsy")[0]
            evidence[part.tensor.inputs] = steps @ solved  # Wald's statistic for a constant curve
    weakest = min(evidence, key=lambda term: evidence[term], default=None)
    return [term for term in smoother.terms if term != weakest or evidence[term] > 6]


class TermSearch:
    """Adds and drops terms between the rounds of one fit. Without `patterns` there is one input, and one term."""

    def __init__(self, rulers: dict[int, Ruler], patterns: Patterns | None, known: list[Inputs] | None) -> None:
        self.rulers, self.patterns, self.known = rulers, patterns, known
        self.tried: set[frozenset[Inputs]] = set()
        self.noise_before = np.inf  # when terms were last added

    def first(self, y: Array, weight: Array) -> list[Inputs]:
        terms = self.known or [(j,) for j in self.rulers]
        if (
            self.patterns is not None
            and not self.known
            and (weight.sum() < 10 * len(terms) or len(terms) > START_WITH_ALL)
        ):
            chosen = {*self.patterns.telling(y, weight), *(j for j, ruler in self.rulers.items() if ruler.derived)}
            terms = [(j,) for j in self.rulers if j in chosen] or terms[:1]
        self.tried.add(frozenset(terms))
        return terms

    def change(
        self, smoother: Smoother, residual: Array, precision: Array, rows: float, noise: float, may_drop: bool
    ) -> bool:
        if self.patterns is None or len(self.tried) > MOST_CHANGES:
            return False
        more = smoother.terms
        if not smoother.crowded() or noise < WORTH_CROWDING * self.noise_before:
            more = self.patterns.more_terms(smoother, residual, precision, rows)
            self.noise_before = noise if more != smoother.terms else self.noise_before
        for terms in (more, None) if may_drop else (more,):
            terms = terms or _needed_terms(smoother)
            if frozenset(terms) not in self.tried:
                self.tried.add(frozenset(terms))
                smoother.use_terms(terms, rows, precision.sum())
                return True
        is_missed = partial(self.patterns.is_plain, residual=residual, weight=precision)
        return may_drop and not smoother.crowded() and smoother.enlarge(rows, precision.sum(), is_missed)
