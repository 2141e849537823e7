"""A weighted penalised spline fit that learns its own smoothing. It sees rows only through the normal equations.

Besides each term's roughness penalty, a weak penalty on slopes (the tension) keeps the fit level across gaps.
"""

from collections.abc import Callable, Iterable, Iterator
from copy import copy
from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array, total
from steadfit.core.hints import Hints
from steadfit.core.model.surface import Term
from steadfit.core.runtime.jit import loop
from steadfit.core.runtime.threads import map_chunks
from steadfit.core.spline import interactions, knots
from steadfit.core.spline.algebra.banded import SparseRows, add_products, product_diagonal, solve_and_invert, times
from steadfit.core.spline.algebra.warm_start import Squares, minimised
from steadfit.core.spline.basis import Basis
from steadfit.core.spline.matern import Matern, lattice
from steadfit.core.spline.rare_levels import RareLevels, RareSums
from steadfit.core.spline.ruler import Ruler
from steadfit.core.spline.shrinkage import Shrinkage
from steadfit.core.spline.stiffness import Stiffness, flexible_start
from steadfit.core.spline.tensor import Axis, Tensor, interpolated

SLACK = 2.0  # sets the tension: the prior SD of the fit's change over an input's range, in ranges of the labels
KINK_WEIGHT = 1e4  # the penalty on a jump at a kink, as a multiple of the data's weight there
CENTRED = 30.0  # the penalty that keeps main effects out of an interaction, as a multiple of a coefficient's weight
AMONG_ROWS = 0.02  # the share of the tension that applies where there are rows: less lets a curve of few rows swing
BANDWIDTH_TOLERANCE = 0.03  # a relative change of bandwidth that is too small to matter
WINDOW_PER_BANDWIDTH = 3.0  # the half-width of a local fit that smooths as much as a penalty of bandwidth 1
MOST_FIRST_CELLS = (160, 14, 5)  # knot intervals at the start, by number of axes: many, so that narrow features show
FORMS_AT_ONCE = 1_500_000  # products of two entries in a row, for one thread: fewer are not worth handing over
FEW_VALUES = 24  # data count as a table if an input has this few values. Their interactions are random effects

Part = Stiffness | Shrinkage | Matern


class Sums(NamedTuple):
    """B' W B as a band, and B' W r and B' W 1 as two columns, where r is the residual from the smoother's `base`."""

    gram: Array
    moments: Array

    @classmethod
    def zero(cls, basis: Basis) -> "Sums":
        return cls(np.zeros(basis.band_shape), np.zeros((basis.band_shape[0], 2)))

    def joined(self, other: "Sums") -> "Sums":
        return Sums(self.gram + other.gram, self.moments + other.moments)


@loop
def _add_penalty(
    column: Array, value: Array, weight: Array, base: Array, band: Array, right: Array, work: Array
) -> None:
    """Adds a penalty to the normal equations for the change from the coefficients `base`."""
    times(column, value, base, work)
    for r in range(len(work)):
        work[r] = -work[r]
    add_products(column, value, weight, work, band, right)


@loop
def _slacken(pairs: Array, moments: Array, slack: float, tension: Array) -> None:
    """Multiplies the tension by `slack` between coefficients that both have data."""
    for r in range(len(tension)):
        tension[r] *= slack if min(moments[pairs[r, 0], 1], moments[pairs[r, 1], 1]) > 0 else 1.0


@loop
def _add_ridge(gram: Array, firm: float, least: float, band: Array, ridge: Array) -> None:
    for i in range(len(band)):
        ridge[i] = firm * (1e-9 * gram[i, 0] + 1e-14 * band[i, 0]) + least
        band[i, 0] += ridge[i]


class Smoother:
    """Call `load` with rows, or set `sums` and `rare_sums`; then `tune`. Weights are inverse variances."""

    def __init__(
        self,
        rulers: dict[int, Ruler],
        hints: Hints,
        spread: float,
        jumps: Array = knots.NO_JUMPS,
        kinks: Array = knots.NO_JUMPS,
        order: int = 3,
    ) -> None:
        """At `kinks` the curve is free to turn, but not to jump. `order` is that of the penalised derivative.

        With 1, a term in two inputs is a Matern field, if it is the only term.
        """
        self.rulers, self.hints, self.spread, self.order = rulers, hints, spread, order
        self.true_jumps, self.kinks, self.jumps = jumps, kinks, np.union1d(jumps, kinks) if len(kinks) else jumps
        self.hinted = "bandwidth" in hints.given
        real = [ruler for ruler in rulers.values() if not ruler.derived]
        self.tabular = len(real) > 2 and any(r.counts is not None or r.distinct <= FEW_VALUES for r in real)
        self.tension = 1 / (SLACK * spread) ** 2
        self.most = np.inf  # coefficients of a surface
        self.room = interactions.FIRST_ROOM
        self.parts: list[Part] = []
        self.terms: list[tuple[int, ...]] = []
        self.sums: Sums
        self.rare_sums: RareSums | None = None
        self.inverse: Array
        self.last_change = 0.0  # of the penalties, as a relative change of bandwidth
        self._ridge: Array  # of the last exact solve, like the next
        self._solved_spans: tuple[slice, ...]  # the parts may have grown since

    def _carried(self, tensor: Tensor) -> Array:
        """Coefficients near the present fit of that term.

        The ridge of a sum of terms draws them to where they start. Drawn to 0, a fit without noise would wiggle.
        """
        coef = np.zeros(tensor.size)
        if tensor.inputs in self.terms:
            old, own = self.parts[k := self.terms.index(tensor.inputs)].tensor, self.coef[self.basis.spans[k]]
            if old is tensor:
                return own
            if not self.is_shrunk(tensor.inputs):
                coef[tensor.positions] = interpolated(own[old.positions], old, tensor)
        return coef

    def _rebuild(self, parts: list[Part]) -> None:
        carried = np.concatenate([self._carried(part.tensor) for part in parts]) if len(parts) > 1 else None
        self.parts, self.basis = parts, Basis(tuple([part.tensor for part in parts]))
        self.terms = [part.tensor.inputs for part in parts]
        self._sizes = self._budget(self.terms, parts)
        self.coef = self.base = np.zeros(self.basis.band_shape[0]) if carried is None else carried
        self._rows: SparseRows | None = None
        self.rare = RareLevels.of(self.basis)

    def _switch_to(self, parts: list[Part]) -> bool:
        """Returns whether they are other parts. If not, the basis and its design matrix are kept."""
        if changed := parts != self.parts:
            self._rebuild(parts)
        return changed

    def _before(self, breaks: Array) -> Array:
        """The last coefficient before each break. The curve ends on it, and starts again on the next."""
        (axis,) = self.parts[0].tensor.axes
        assert isinstance(axis, Axis)
        return axis.splines[axis.edges.searchsorted(breaks), 0] - 1

    def jump_sizes(self) -> Array:
        return np.diff(self.coef)[self._before(self.true_jumps)]

    def is_shrunk(self, inputs: tuple[int, ...]) -> bool:
        """Whether that term is a random effect. Such an interaction is added to its main effects, which stay."""
        rulers = [self.rulers[j] for j in inputs]
        if any(ruler.counts is not None for ruler in rulers):
            return True
        return len(inputs) > 1 and (self.tabular or any(ruler.derived for ruler in rulers))

    @property
    def is_field(self) -> bool:
        return isinstance(self.parts[0], Matern) if self.parts else False

    def _smooth_parts(self) -> list[tuple[int, Stiffness]]:
        return [(k, part) for k, part in enumerate(self.parts) if isinstance(part, Stiffness)]

    def _budget(self, terms: list[tuple[int, ...]], parts: Iterable[Part]) -> dict[tuple[int, ...], float]:
        smooth = [inputs for inputs in terms if not self.is_shrunk(inputs)]
        taken = sum(part.tensor.size for part in parts if isinstance(part, Shrinkage))
        sizes = zip(smooth, knots.budget([len(inputs) for inputs in smooth], taken), strict=True)
        return {inputs: min(size, self.most) if len(inputs) > 1 else size for inputs, size in sizes}

    def use_terms(self, terms: list[tuple[int, ...]], rows: float, weight: float, cells: float = np.inf) -> None:
        """Switches to `terms`, keeping the tensors that it has. A new curve starts with at most `cells` cells."""
        self.most = knots.most_for(rows)
        parts = {inputs: part for inputs, part in zip(self.terms, self.parts, strict=True) if inputs in terms}
        new = [inputs for inputs in terms if inputs not in parts and self.is_shrunk(inputs)]
        room = interactions.room_left(self.room, parts.values())
        parts |= {part.tensor.inputs: part for part in interactions.new_effects(new, self.rulers, room, rows, weight)}
        if self.order == 1 and len(terms) == 1 and len(terms[0]) == 2 and not self.parts:
            parts[terms[0]] = Matern.loose(lattice(terms[0], self.rulers, rows), weight)
        for inputs, size in self._budget(terms, parts.values()).items():
            if inputs in parts and (parts[inputs].tensor.size <= 1.5 * size or isinstance(parts[inputs], Matern)):
                continue
            axes, each = len(inputs), rows / len(terms)
            most = MOST_FIRST_CELLS[axes - 1] if len(terms) == 1 else min(MOST_FIRST_CELLS[axes - 1], 2 ** (6 - axes))
            most = min(most, cells, (each / 4) ** (1 / axes))
            tensor = knots.first_tensor(inputs, self.rulers, most, size, self.jumps)
            few = each < 4 * 3**axes or min(len(self.rulers[j].levels) for j in inputs) < 5
            parts[inputs] = flexible_start(tensor, min(2 if few else 3, self.order), weight, 0.6, rows)
        if not self._switch_to([parts[inputs] for inputs in terms]):
            self._sizes = self._budget(terms, self.parts)

    def _next_tensors(self, finer: float) -> Iterator[tuple[int, Stiffness, Tensor]]:
        for k, part in self._smooth_parts():
            yield k, part, knots.next_tensor(part, self.rulers, self._sizes[part.tensor.inputs], finer)

    def reknot(self, finer: float = 1.0) -> bool:
        """Moves the knots to where the stiffness calls for them. If it does, the fit must be loaded again."""
        moved = {k: part.moved_to(tensor) for k, part, tensor in self._next_tensors(finer) if tensor is not part.tensor}
        if moved:
            self._rebuild([moved.get(k, part) for k, part in enumerate(self.parts)])
        return bool(moved)

    def refine(self, rows: float, weight: float) -> bool:
        """Starts a single input again with four times the knots, if the rows and the budget allow."""
        part, size = self.parts[0], knots.LARGEST[0]
        if len(self.parts) > 1 or not isinstance(part, Stiffness):
            return False
        places = len(self.rulers[part.tensor.inputs[0]].levels)
        if (cells := min(4 * part.tensor.size, size, rows / 1.5, places)) < 1.3 * part.tensor.size:
            return False
        tensor = knots.first_tensor(part.tensor.inputs, self.rulers, cells, size, self.jumps)
        if tensor.size <= part.tensor.size:  # the places differ only by rounding
            return False
        self._rebuild([flexible_start(tensor, part.order, weight, 0.6, rows)])
        return True

    def _interactions(self) -> list[tuple[int, Shrinkage, float]]:
        """For each shrunk interaction: its place among the parts, the part, and its last degrees of freedom."""
        if not (found := [(k, part) for k, part in enumerate(self.parts) if interactions.is_interaction(part)]):
            return []
        dof = product_diagonal(self.inverse, self.sums.gram)
        return [(k, part, total(dof[self._solved_spans[k]])) for k, part in found]

    def enlarge(self, rows: float, weight: float, is_missed: Callable[[tuple[int, ...]], bool]) -> bool:
        """Gives more coefficients to each shrunk interaction that has used its own up, or `is_missed`."""
        parts = list(self.parts)
        for k, part, dof in self._interactions():
            if dof > interactions.SATURATED * part.tensor.size or is_missed(part.tensor.inputs):
                room = interactions.room_left(self.room, parts)
                parts[k] = interactions.tripled(part, self.rulers, room, rows, weight)
        return self._switch_to(parts)

    def _grown_parts(self, rows: float, weight: float) -> list[Part]:
        grown = {k: interactions.grown(part, dof, self.rulers, rows, weight) for k, part, dof in self._interactions()}
        return [grown.get(k, part) for k, part in enumerate(self.parts)]

    def grow(self, rows: float, weight: float) -> None:
        """Takes the final room, and gives the interactions the sizes that they wanted."""
        self.room = interactions.FINAL_ROOM
        self._switch_to(self._grown_parts(rows, weight))

    @property
    def has_grown(self) -> bool:
        return self.room == interactions.FINAL_ROOM

    def wants_growth(self, rows: float) -> bool:
        """Whether an interaction that the rows make use of was kept small."""
        return self._grown_parts(rows, 1.0) != self.parts

    def uses_interactions(self) -> bool:
        """False if there are shrunk interactions, and the rows support little of them."""
        found = self._interactions()
        return sum(dof for *_, dof in found) >= interactions.IN_USE * sum(part.tensor.size for _, part, _ in found)

    def free_places(self) -> int:
        """For how many more shrunk interactions there is room."""
        return max(interactions.room_left(self.room, self.parts), 0) // interactions.USEFUL_SIZE

    def crowded(self) -> bool:
        """Whether a sum of terms is near its budget of knots."""
        return len(self.parts) > 1 and len(self.coef) > 0.8 * knots.LARGEST_SUM

    def wants_knots(self) -> bool:
        """Whether the knots limit the detail, and the budget allows many more."""
        return any(tensor.size > 1.4 * part.tensor.size for _, part, tensor in self._next_tensors(1.0))

    def rows(self, X: Array) -> SparseRows:
        """The design matrix of the sample, which is always the same X."""
        if self._rows is None:
            rows = self.basis.rows(X)
            self._rows = rows.without_zeros() if self.tabular else rows
        return self._rows

    def load(self, X: Array, y: Array, weight: Array) -> None:
        """Forms the normal equations for the change from the last fit, which rounds less than those for the fit."""
        rows, self.base = self.rows(X), self.coef
        self.sums = Sums.zero(self.basis)
        rows.add_products(weight, residual := y - rows.times(self.base), *self.sums)
        self.rare_sums = None if self.rare is None else self.rare.sums(X, rows, len(self.base), residual, weight)

    def values(self, X: Array, rows: SparseRows | None = None) -> Array:
        """The fit at the sample, or at other inputs with their design `rows`."""
        values = (self.rows(X) if rows is None else rows).times(self.coef)
        return values if self.rare is None else values + self.rare.values(X)

    def variances(self, X: Array, weight: Array) -> Array:
        """The fit's posterior variance at the sample, which was loaded with that `weight`."""
        rows = self.rows(X)
        size = max(FORMS_AT_ONCE // rows.value.shape[1] ** 2, 1)
        parts = map_chunks(lambda part: rows.take(part).forms(self.inverse), len(X), size=size)
        variances = np.maximum(np.concatenate(list(parts)), 0)
        return variances if self.rare is None else self.rare.variance(X, weight, variances)

    def polynomials(self, unit: float) -> tuple[Term, ...]:
        """The fit times `unit`, as the terms of a `Surface`."""
        terms = self.basis.terms(self.coef * unit)
        return terms if self.rare is None else self.rare.added_to(terms, unit)

    def _tensions(self) -> list[Array]:
        """Per part, the tension's weight on each difference between neighbouring coefficients.

        It is for gaps in the data. Where a curve has rows it is much weaker, so that steep slopes are fitted.
        """
        tensions = []
        for part, span in zip(self.parts, self.basis.spans, strict=True):
            tension = self.tension * part.steps[2]
            if len(part.tensor.axes) == 1:
                slack = min(AMONG_ROWS, (MOST_FIRST_CELLS[0] / part.tensor.size) ** 2)
                _slacken(part.steps[0].column, self.sums.moments[span], slack, tension)
            tensions.append(tension)
        return tensions

    def _penalise(self, sums: Sums, span: slice, rows: SparseRows, weight: Array) -> None:
        _add_penalty(*rows.shifted(span.start), weight, self.base, *sums, np.empty(len(weight)))

    def _tensed(self, tensions: list[Array]) -> Sums:
        """The normal equations with the penalties that are not tuned: the tension, and the ties at kinks."""
        gram, spans = self.sums.gram, self.basis.spans
        sums = Sums(gram.copy(), self.sums.moments.copy())
        if len(self.kinks):
            tied, tensions = self._before(self.kinks), [tensions[0].copy(), *tensions[1:]]
            tensions[0][tied] += KINK_WEIGHT * np.maximum(gram[tied, 0], gram[tied + 1, 0])
        for part, span, tension in zip(self.parts, spans, tensions, strict=True):
            self._penalise(sums, span, part.steps[0], tension)
        return sums

    @staticmethod
    def _tuned_penalties(part: Part) -> list[tuple[SparseRows, Array]]:
        """Rows and their weights: the part's own penalty, and then any that keep main effects out of it."""
        penalties = [(part.rows[0], part.weights())]
        if isinstance(part, Shrinkage):
            firm = CENTRED * max(np.exp(part.level.max()), np.exp(part.typical))
            penalties += [(rows, np.full(len(rows.value), firm)) for rows in part.means]
        return penalties

    def _system(self, tensed: Sums) -> tuple[Sums, Array, list[Array]]:
        """The equations for the change from `base`, their ridge, and the weights of each part's penalty."""
        sums, ridge, weights = Sums(tensed.gram.copy(), tensed.moments.copy()), np.empty(len(self.base)), []
        for part, span in zip(self.parts, self.basis.spans, strict=True):
            penalties = self._tuned_penalties(part)
            weights.append(penalties[0][1])
            for rows, weight in penalties:
                self._penalise(sums, span, rows, weight)
        # Terms that share an input overlap. Without a firmer ridge, rounding in the sums would show in their fit.
        _add_ridge(self.sums.gram, 1000.0 if len(self.parts) > 1 else 1.0, 1e-9 * self.tension, sums.gram, ridge)
        return sums, ridge, weights

    @property
    def penalty(self) -> Array:
        """The prior's precision."""
        return self._system(self._tensed(self._tensions()))[0].gram - self.sums.gram

    def _solve(self, tensed: Sums) -> tuple[Array, list[Array]]:
        """Returns the ridge, and the weights of each part's penalty."""
        (band, right), ridge, weights = self._system(tensed)
        change, self.inverse = solve_and_invert(band, right[:, 0], self.basis.core)
        if self.rare is not None and self.rare_sums is not None:
            ridges = [float(weights[k][0]) for k in self.rare.terms]
            self.rare, change = self.rare.solved(self.rare_sums, ridges, self.inverse, change)
        self.coef, self._ridge, self._solved_spans = self.base + change, ridge, self.basis.spans
        return ridge, weights

    def solve_held(self, held: list[Array]) -> None:
        """Solves with `held` added to the penalty on each difference between neighbouring coefficients."""
        self._solve(self._tensed([tension + more for tension, more in zip(self._tensions(), held, strict=True)]))

    def _update(self, tensions: list[Array], ridge: Array, weights: list[Array], fixed: list[int]) -> float:
        """One step of every part's penalty. Returns the largest change."""
        dof, moved = product_diagonal(self.inverse, self.sums.gram), 0.0
        for k, (part, span) in enumerate(zip(self.parts, self.basis.spans, strict=True)):
            if not isinstance(part, Stiffness):
                moved = max(moved, part.update(self.coef[span], part.rows[0].shifted(span.start).forms(self.inverse)))
            elif k not in fixed:
                spare = float(len(self.kinks)) * (k == 0)
                if len(self.parts) > 1:
                    slopes = part.steps[0].shifted(span.start).forms(self.inverse)
                    spare += (ridge[span] * self.inverse[span, 0]).sum() + (tensions[k] * slopes).sum()
                moved = max(moved, part.update(self.coef[span], weights[k], dof[span], spare))
        return moved

    def tune(self, steps: int, ahead: bool = False) -> bool:
        """Solves, and updates the penalties for at most `steps` steps. Returns whether they have converged.

        With `ahead`, there is no solve after the last update. The next call will solve, with new weights.
        """
        for k, part in self._smooth_parts():
            part.observe(self.sums.moments[self.basis.spans[k]])
        fixed, tensions, settled = self._fix_bandwidths() if self.hinted else [], self._tensions(), not steps
        solved = self._solve(tensed := self._tensed(tensions))
        while steps and not settled:
            self.last_change = self._update(tensions, *solved, fixed)
            steps, settled = steps - 1, self.last_change < BANDWIDTH_TOLERANCE
            if self.hinted:
                self._fix_bandwidths()
            if not ahead or (steps and not settled):
                solved = self._solve(tensed)
        return settled

    def solve_with_last_inverse(self, X: Array, y: Array, weight: Array) -> bool:
        """Fits these rows with the present penalties, and keeps `inverse` and `sums`. Returns whether it could."""
        objective = [Squares(self.rows(X), weight, y)]
        for part, span, tension in zip(self.parts, self.basis.spans, self._tensions(), strict=True):
            penalties = (part.steps[0], tension), *self._tuned_penalties(part)
            objective += [Squares.penalty(rows.shifted(span.start), each) for rows, each in penalties]
        if (coef := minimised(objective, self.coef, self._ridge, self.inverse)) is not None:
            self.coef = coef
        return coef is not None

    def copy(self) -> "Smoother":
        """One to fit further while this one stays as it is. They share arrays, which no method overwrites."""
        twin = copy(self)
        twin.parts = [copy(part) for part in self.parts]
        return twin

    def resume(self, other: "Smoother") -> None:
        """Starts from the terms, knots and stiffness of another fit to the same rows."""
        self._rebuild([copy(part) for part in other.parts])
        self.basis, self._rows, self.coef, self.base = other.basis, other._rows, other.coef, other.coef
        self.sums, self.inverse = other.sums, other.inverse
        self._ridge, self._solved_spans = other._ridge, other._solved_spans

    def _fix_bandwidths(self) -> list[int]:
        """Applies the hint `bandwidth`, and returns the tensors for which that leaves nothing to learn."""
        fixed = []
        for k, part in self._smooth_parts():
            given = np.array([self.hints.bandwidth[j] / self.rulers[j].span for j in part.tensor.inputs])
            if given.any():
                shares = np.clip(given / WINDOW_PER_BANDWIDTH, 1e-6, 2.0)
                part.fix(np.where(given > 0, shares, part.bandwidths()))
            fixed += [k] * bool(given.all())
        return fixed

    def effective_dof(self) -> float:
        return float(product_diagonal(self.inverse, self.sums.gram).sum())

    def dof_along(self, column: int | None) -> float:
        each, spans = product_diagonal(self.inverse, self.sums.gram), zip(self.terms, self.basis.spans, strict=True)
        return sum(total(each[span]) for inputs, span in spans if inputs == (column,))

    def bandwidths(self) -> Array:
        """Per input, in the user's units; infinite for an input that is not used."""
        widths = np.full(len(self.hints.period), np.inf)
        for _, part in self._smooth_parts():
            for j, share in zip(part.tensor.inputs, part.bandwidths(), strict=True):
                widths[j] = min(widths[j], WINDOW_PER_BANDWIDTH * share * self.rulers[j].span)
        if self.is_field:  # each degree of freedom is a square of side two bandwidths
            for j in self.terms[0]:
                widths[j] = WINDOW_PER_BANDWIDTH * self.rulers[j].span / (2 * np.sqrt(1 + self.effective_dof()))
        for j in {j for inputs in self.terms for j in inputs if widths[j] == np.inf}:
            widths[j] = self.rulers[j].span * (self.rulers[j].counts is None)
        return widths
