"""The one refinement: expectation and maximisation, from any first guess at the honest rows to a fixed point."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array, ranked
from steadfit.core.robust import misfit
from steadfit.core.robust.breaks import BESIDE_JUMP, jumps_of, kinks_of
from steadfit.core.robust.mixture import FIRST_SHEET, HONEST, JUNK, JUNK_WIDTHS, NEVER_FLAGGED, REACHED, Mixture
from steadfit.core.robust.noise import Noise
from steadfit.core.robust.regions import Grid, grid_for, telling_inputs
from steadfit.core.robust.sample import Sample
from steadfit.core.robust.shapes import LOUDEST, normal_shape, shape_of
from steadfit.core.robust.shares import says, tallies
from steadfit.core.robust.sheets import fit_sheets
from steadfit.core.robust.start import Start
from steadfit.core.spline.smoother import Smoother
from steadfit.core.spline.terms import TermSearch

MOST_ROUNDS = 14  # since the terms last changed: more settle slow cases, and cost time in those that never settle
STEPS = (4, 2)  # of the stiffness in each round, for one input and for more, where solving costs far more than a round
CAREFUL = 2  # rounds in which the first guess keeps its trust, until the fit is supple enough to judge it
MOST_CAREFUL = 7  # the same for runs of rows that the fit misses alike, as it does a sharp feature
SETTLED = (0.003, 0.08)  # the mean changes of trust and of the log noise that are too small to go on for
QUIETEST = 0.03  # of the typical noise: no row weighs as if it had less, so that exact rows do not rule the fit
ON_FLOOR = 0.1  # of the usual noise: what a row on an exact floor counts as. Less erodes the noisy rows beside it
APPROACHING = 6.0  # in noise scales: rejected rows so near the curve suggest others that are nearer still
OVERCONFIDENT = 3.0  # how much more than its variance says the fit may be off, far from other rows
LEAK = 0.01  # of the labels' spread: a floor may leak this much, as a turbine at rest draws a little power
KURTOSIS = 1.0  # times the excess that is seen, which capping and the scale itself hide in part
LEAST_FREE = 0.35  # of a row's error without it that counts as noise, so that a fit through all rows does not see none
UNSURE = (0.3, 0.9)  # the trust needed to stay in, and to come in, where the fit is less sure than the noise
ROWS_PER_PLACE = 12  # of the grid on which the mixture's shares are learnt


class Proposal(NamedTuple):
    name: str
    trust: Array
    honest: Array  # per repeated value: whether its rows are weighed like any others
    sheets: Array  # (sheets, rows): how far each row belongs to each
    level: tuple[bool, ...] = ()  # per sheet: whether it is flat
    floors: tuple[float, ...] = ()  # the honest repeated values that the curve does not cross, in scaled labels
    held: Array | None = None  # rows behind cliffs, which the fit may not grow into
    jumps: Array | None = None  # by default, the cliffs among the trusted rows
    narrow: int = 0  # rounds in which the noise is taken to be normal


@dataclass(eq=False)
class State:
    """One explanation of the sample."""

    smoother: Smoother
    grid: Grid
    cell: Array
    honest: Array
    aside: Array
    held: Array
    belongs: Array  # (components, rows)
    level: tuple[bool, ...]
    noise: Noise
    scale: Array  # per row, before `Sample.spread`
    mixture: Mixture
    fitted: Array
    variance: Array  # of the fit
    free: Array  # 1 less the leverage
    density: Array  # of each row under the mixture, and under its honest part alone
    say: Array  # (cells, 2): factors for the rows' weight in the noise and in the curve
    dispersion: float = 1.0
    extra: Array | float = 1.0  # a factor for the weight of rows in a feature that the fit has missed

    @property
    def trust(self) -> Array:
        return self.belongs[HONEST]

    def covering(self, y: Array, other: Array) -> Array:
        """The trust; but a row on the curve that the `other` trusts does not uncover its place for a sheet there."""
        if not self.level:
            return self.trust
        on_curve = np.abs(y - self.fitted) < NEVER_FLAGGED * self.scale
        return self.trust + np.minimum(
            self.belongs[FIRST_SHEET:].sum(axis=0) * on_curve, np.maximum(other - self.trust, 0)
        )

    def quietest(self) -> float:
        return QUIETEST * self.noise.level


def precision(sample: Sample, state: State) -> Array:
    variance = state.dispersion * (np.maximum(state.scale, state.quietest()) * sample.spread) ** 2
    return sample.weight * state.trust * state.extra * state.say[state.cell, 1] / variance


def fit_curve(sample: Sample, state: State, steps: int, ahead: bool = False) -> bool:
    """Fits the trusted rows. Returns whether the stiffness has settled."""
    smoother, weight = state.smoother, precision(sample, state)
    smoother.load(sample.X, sample.y, weight)
    settled = smoother.tune(steps, ahead)
    rows = smoother.rows(sample.X)
    state.fitted, state.variance = rows.times(smoother.coef), np.maximum(rows.forms(smoother.inverse), 0)
    state.free = np.maximum(1 - weight * state.variance, 1e-3)
    return settled


def _says(state: State, score: Array) -> Array:
    """Per cell, a factor for its rows' weight in the noise, and one for that in the curve.

    Beside a place with far more bad rows than most, those that lie near the curve pass for noise; and where a stream of
    them runs into the curve, they would draw it after them.
    """
    shape, rejected = state.grid.shape, state.belongs[JUNK]
    near = rejected * (np.abs(score) < APPROACHING)
    counts = np.column_stack(
        [np.bincount(state.cell, part, state.grid.size) for part in (~state.aside, rejected, near)]
    )
    return says(counts, shape)


def _learn_noise(sample: Sample, state: State) -> float:
    """Returns how much the scale changed."""
    free, before = state.free * max(1.0, LEAST_FREE / np.average(state.free, weights=state.trust + 1e-9)), state.scale
    squares = ((sample.y - state.fitted) / (state.free * sample.spread)) ** 2 * free
    weight = sample.weight * state.trust * free * state.say[state.cell, 0]
    if state.honest.any() and (others := (sample.repeat < 0) & (state.trust > 0.5)).any():
        squares = np.maximum(squares, (sample.repeat >= 0) * (ON_FLOOR * ranked(before[others])) ** 2)
    if side := sample.hints.side:  # only the other side is known to be clean
        weight = weight * (1e-9 + (side * (sample.y - state.fitted) <= 0))
    squares = np.minimum(squares, (LOUDEST * before) ** 2)
    relative = squares / before**2
    kurtosis = (weight @ relative**2) * weight.sum() / ((weight @ relative) ** 2 + 1e-300)
    state.noise, state.scale = sample.noise_learner.fit(
        state.fitted, squares, weight, 3 + KURTOSIS * max(kurtosis - 3, 0)
    )
    relative = squares / np.maximum(state.scale, state.quietest()) ** 2
    state.dispersion = max(float((weight * relative).sum() / (weight.sum() + 1e-300)), 0.05)
    return float(np.abs(np.log(state.scale / before)).mean())


def _floors(sample: Sample, state: State, scale: Array) -> Array:
    """A value that is stuck in places far from the curve is stuck as often where the curve reaches it."""
    floors = state.mixture.floors.copy()
    for floor in floors:
        on, far = sample.y == floor[0], np.abs(state.fitted - floor[0]) > REACHED * scale
        rows, stuck = (np.bincount(state.cell, far * part, state.grid.size) for part in (1.0, on))
        if rows.sum() > 0.1 * len(far) and (on & ~far).any():
            rate = min(stuck.sum() / rows.sum(), 2 * ranked(stuck[rows > 0] / rows[rows > 0]))
            floor[2] = max(1 - rate / on[~far].mean(), 0.05)
    return floors


def _weigh_rows(sample: Sample, state: State, normal: bool) -> Array:
    """Learns the mixture, and returns each row's new responsibilities. A row is judged by the fit without it."""
    weight, old = sample.weight, state.mixture
    without = sample.y - (sample.y - state.fitted) / state.free
    noise, doubt = state.scale * sample.spread, state.variance / state.free
    scale = np.sqrt(noise**2 + doubt * (1 + OVERCONFIDENT * doubt / (doubt + noise**2)))
    level = max(state.noise.level, sample.labels.floor)
    sheets, kept = fit_sheets(sample, state.belongs[FIRST_SHEET:], state.level, state.fitted, scale)
    belongs = state.belongs[[HONEST, JUNK, *(FIRST_SHEET + kept)]]
    state.level = tuple(state.level[k] for k in kept)
    bare = Mixture(
        old.shape, old.junk, sheets[:0], old.floors, np.ones((state.grid.size, 2)), state.noise.level, old.side
    )
    slots = bare.weigh(sample.y, without, scale, state.cell, parts=True).slots
    shares, scores, junk = tallies(belongs, weight, state.cell, slots, state.grid.shape, old.side)
    shape = normal_shape() if normal else shape_of(scores)
    state.mixture = Mixture(shape, junk, sheets, _floors(sample, state, scale), shares, level, old.side)
    trust, _, parts, _ = state.mixture.weigh(sample.y, without, scale, state.cell, parts=True)
    total = parts.sum(axis=0) + 1e-280
    state.density, belongs = np.array([total, parts[HONEST] / shares[state.cell, HONEST]]) / scale, parts / total
    belongs[HONEST] = trust
    unsure = np.flatnonzero(doubt > noise**2)  # a little trust would move the fit all the way, and let in the next row
    belongs[HONEST, unsure] = belongs[HONEST, unsure] > np.where(state.trust[unsure] > 0.5, *UNSURE)
    belongs[JUNK, unsure] = 1 - belongs[HONEST, unsure]
    belongs[JUNK] += belongs[HONEST] * state.held
    belongs[HONEST] *= ~state.held
    return belongs * ~state.aside


def _first_state(sample: Sample, first: Start, proposal: Proposal, terms: TermSearch, like: State | None) -> State:
    aside, rows, rulers = sample.aside(proposal.honest), len(sample.y), sample.rulers
    trust = proposal.trust * ~aside
    held = np.zeros(rows, np.bool_) if proposal.held is None else proposal.held & (trust < 0.5)
    belongs = np.array([trust, np.maximum(1 - trust - proposal.sheets.sum(axis=0), 0), *proposal.sheets]) * ~aside
    inputs = telling_inputs(sample.X, (trust < 0.5) & ~aside, rulers, [list(rulers)[a] for a in first.inputs])
    grid = grid_for(rulers, inputs, rows, ROWS_PER_PLACE)
    noise = Noise(float(np.sqrt(np.mean(first.rough**2))), (), sample.labels.floor)
    jumps = jumps_of(sample, first, trust > 0.5) if proposal.jumps is None else proposal.jumps
    smoother = Smoother(rulers, sample.hints, first.reach, jumps, kinks_of(sample, trust > 0.5, proposal.floors, jumps))
    floors = np.array([[value, LEAK * first.reach, 1.0] for value in proposal.floors]).reshape(-1, 3)
    nothing = np.zeros(2 * len(JUNK_WIDTHS)), np.zeros((0, 5)), floors, np.ones((grid.size, 2))
    mixture, zeros = Mixture(normal_shape(), *nothing, noise.level, sample.hints.side), np.zeros(rows)
    described = proposal.honest, aside, held, belongs, proposal.level, noise, first.rough / sample.spread, mixture
    state = State(
        smoother, grid, grid.cells(sample.X), *described, zeros, zeros, zeros + 1, zeros, np.ones((grid.size, 2))
    )
    count, weight = float(sample.weight @ trust), precision(sample, state).sum()
    if like is not None and sample.line is None:
        smoother.resume(like.smoother)
        state.scale = np.minimum(state.scale, like.scale)
    smoother.use_terms(terms.first(sample.y * trust, sample.weight * trust), count, weight)
    while sample.line is not None and not sample.hints.bandwidth.any():
        # A curve with more waves than the first knots can show would pass for noise, and never get more.
        fit_curve(sample, state, 0)
        kept = (trust > 0.5) & (sample.repeat < 0)
        x, residual = sample.line[kept], (sample.y - state.fitted)[kept]
        if not misfit.is_smooth(x, residual, misfit.FAINTLY):
            break
        rough = np.sqrt(np.mean(misfit.roughness(x, residual) / state.scale[kept][1:-1] ** 2))
        state.scale = np.maximum(state.scale * min(rough, 1), sample.labels.floor)
        if not smoother.refine(count, precision(sample, state).sum()):
            break
    return state


def refine(sample: Sample, first: Start, proposal: Proposal, like: State | None = None) -> State:
    """With several inputs, the search for terms goes on from those of `like`."""
    terms = TermSearch(
        list(sample.rulers), sample.patterns if sample.line is None else None, like.smoother.terms if like else None
    )
    state, turn, rounds = _first_state(sample, first, proposal, terms, like), 0, 0
    smoother = state.smoother
    while True:
        settled = fit_curve(sample, state, STEPS[sample.line is None], ahead=True)
        settled &= (calm := _learn_noise(sample, state) < SETTLED[1])
        before, belongs = state.trust, _weigh_rows(sample, state, rounds < proposal.narrow)
        if rounds < CAREFUL or (sample.line is not None and rounds < MOST_CAREFUL):
            kept = proposal.trust * ~state.aside
            if rounds >= CAREFUL and sample.line is not None:
                kept *= misfit.in_runs(sample.line, sample.y - state.fitted, kept > 0.5) * (before > 0.5)
            kept = np.maximum(belongs[HONEST], kept)
            settled &= bool(rounds < CAREFUL or (kept - belongs[HONEST]).max() < 0.5)
            belongs *= (1 - kept) / (1 - belongs[HONEST] + 1e-12)
            belongs[HONEST] = kept
        if (belongs[HONEST] > 0.5).any():
            state.belongs = belongs
        settled &= bool(np.abs(state.trust - before).mean() <= SETTLED[0]) and rounds >= max(CAREFUL, proposal.narrow)
        turn, rounds, residual = turn + 1, rounds + 1, sample.y - state.fitted
        state.say = _says(state, residual / (state.scale * sample.spread))
        if sample.line is not None:
            state.extra = misfit.extra_weight(
                sample.line, residual, state.scale, (state.trust > 0.5) & (sample.repeat < 0)
            )
            settled &= bool(np.max(state.extra) < 5)
        residual = np.clip(residual, -4 * state.scale, 4 * state.scale)
        if terms.change(
            smoother, residual, precision(sample, state), float(sample.weight @ state.trust), state.noise.level, calm
        ):
            turn = 0
        elif not (turn < MOST_ROUNDS - 2 and smoother.reknot()) and (settled or turn >= MOST_ROUNDS):
            break
    jumps = np.setdiff1d(smoother.jumps, smoother.kinks)
    if (
        len(jumps) and sample.line is not None
    ):  # a stretch between jumps that has lost its rows would be free to go anywhere
        enough = np.bincount(np.searchsorted(jumps, sample.line), state.trust, len(jumps) + 1) > BESIDE_JUMP / 2
        if not enough.all():
            return refine(sample, first, proposal._replace(trust=state.trust, jumps=jumps[enough[1:] & enough[:-1]]))
    fit_curve(sample, state, 2 * (sample.line is not None))
    return state
