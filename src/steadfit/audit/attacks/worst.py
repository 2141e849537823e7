"""Searches for the changed labels that move an estimator most, by refitting it.

Wild labels do most harm to a fit that trusts every row. A robust fit rejects those, and is moved by labels that it
can just believe. So the search is over bumps of every height and shape, laid on the clean fit.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from steadfit.audit.attacks.tampering import Poisoned, Scene
from steadfit.core.arrays import Array, least_first

EXPLORING = 0.6  # the share of refits spent on new plans; the rest vary the best ones
LEADERS = 3  # how many of the best plans are varied: more hedge against a dead end, fewer climb faster
MOST_BUMPS = 16  # more suit narrow windows and large budgets, and make each count rarer among the trials

# A bump's height at a distance from its centre, both from 0 to 1.
SHAPES: dict[str, Callable[[Array], Array]] = {
    "block": np.ones_like,
    "cone": lambda distance: 1 - distance,
    "bell": lambda distance: (1 - distance**2) ** 2,
    "horn": lambda distance: (1 - distance) ** 2,
}

# Tried first, as (bumps, shape, share of the greatest height, share of the rows). Blocks take over a window, and
# smooth bumps pass for real features. Just over half of the rows win a vote over the widest stretch.
OPENINGS = (
    (1, "block", 1, 1.0),
    (1, "bell", 1, 1.0),
    (1, "bell", 1, 0.6),
    (1, "block", 1, 0.6),
    (1, "cone", 1 / 4, 1.0),
    (1, "bell", 1 / 16, 0.7),
    (1, "cone", 1 / 64, 1.0),
    (2, "block", 1, 0.6),
    (4, "block", 1, 0.7),
    (8, "block", 1, 0.7),
)
# For a search of a few refits: the bumps that a robust fit most often believes come first.
QUICK_OPENINGS = (
    (1, "bell", 1, 1.0),
    (1, "cone", 1 / 4, 1.0),
    (1, "bell", 1 / 16, 0.7),
    (1, "block", 1, 0.6),
    (1, "cone", 1 / 64, 1.0),
    (1, "bell", 1, 0.6),
)
THINNED_BLOCK = (1, "block", 1, 0.5)  # does most to a fit that limits each row's pull
Openings = tuple[tuple[int, str, float, float], ...]


@dataclass(frozen=True)
class _Plan:
    centres: Array  # (bumps, inputs)
    shape: str
    height: float
    share: float = 1.0  # of the rows under a bump that are changed: a thinner bump is wider
    scatter: float = 1.0  # how much of its residual a changed row keeps
    axis: int | None = None  # the one input along which distance is measured, for a ridge in place of a bump


class _Search:
    def __init__(self, scene: Scene, fitted: Array, rng: np.random.Generator) -> None:
        self.scene, self.fitted, self.rng = scene, fitted, rng
        self.tallest = abs(scene.shift)

    def carry_out(self, plan: _Plan) -> Poisoned:
        scene = self.scene
        scale = 1 / scene.spans if plan.axis is None else np.eye(len(scene.spans))[plan.axis] / scene.spans
        y, residual, free = scene.y.copy(), scene.y - self.fitted, np.ones(len(scene.y), bool)
        for place, centre in enumerate(plan.centres):
            count = len(range(place, scene.budget, len(plan.centres)))
            distance = np.nan_to_num(scene.distances(centre, scale))
            under = np.flatnonzero(free)[least_first(distance[free], round(count / plan.share))]
            if not len(under):
                continue
            # Rows that pull the other way are worth twice as much: their vote is removed and then reversed.
            rows = under[np.argsort(np.sign(plan.height) * residual[under], kind="stable")[:count]]
            rim = distance[under[-1]] * (1 + 1 / len(under))
            lift = plan.height * SHAPES[plan.shape](distance[rows] / (rim or 1))
            kept = np.random.default_rng(place).choice(residual[under], len(rows))
            y[rows], free[rows] = self.fitted[rows] + lift + plan.scatter * kept, False
        bumps = f"a {plan.shape}" if len(plan.centres) == 1 else f"{len(plan.centres)} {plan.shape}s"
        story = f"{bumps} of height {float(f'{plan.height:.3g}'):,g} on {plan.share:.0%} of the rows there"
        story += "" if plan.axis is None else f", along input {plan.axis + 1}"
        return scene.relabel(np.flatnonzero(~free), y[~free], story)

    def _centre(self) -> Array:
        """Often an end of the data, where a bump needs only one flank."""
        aims, rng = self.scene.aims, self.rng
        if rng.random() < 0.4:
            return aims[(rng.choice([-1, 1]) * aims[:, rng.integers(aims.shape[1])]).argmax()]
        return rng.choice(aims)

    def _log_uniform(self, low: float, high: float) -> float:
        return float(np.exp(self.rng.uniform(np.log(min(low, high)), np.log(high))))

    def openings(self, first: Openings) -> Iterator[_Plan]:
        """The usual suspects, and then random plans without end."""
        scene, rng = self.scene, self.rng
        for bumps, shape, height, share in first:
            centres = np.array([self._centre() for _ in range(bumps)])
            yield _Plan(centres, shape, rng.choice([-1, 1]) * height * self.tallest, share)
        while True:
            bumps = 1 if rng.random() < 0.6 else round(self._log_uniform(2, MOST_BUMPS))
            inputs = scene.X.shape[1]
            yield _Plan(
                centres=np.array([self._centre() for _ in range(bumps)]),
                shape=str(rng.choice(list(SHAPES))),
                height=rng.choice([-1, 1]) * self._log_uniform(2 * scene.noise, self.tallest),
                share=1.0 if rng.random() < 0.6 else self._log_uniform(max(scene.budget / len(scene.y), 0.05), 1),
                scatter=rng.choice([0.0, 1.0]),
                axis=int(rng.integers(inputs)) if inputs > 1 and rng.random() < 0.25 else None,
            )

    def vary(self, plan: _Plan) -> _Plan:
        rng, centres = self.rng, plan.centres.copy()
        match rng.integers(9):
            case 0 | 1 if abs(plan.height) < self.tallest:
                taller = np.clip(plan.height * self._log_uniform(1.1, 3), -self.tallest, self.tallest)
                return replace(plan, height=float(taller))
            case 2:
                return replace(plan, height=plan.height * rng.choice([-1, -1, 0.7]))
            case 3 | 4:
                factor = self._log_uniform(1.05, 1.6) ** (-1 if plan.share == 1 else rng.choice([-1, 1]))
                return replace(plan, share=min(plan.share * factor, 1.0))
            case 5:
                shape = str(rng.choice([shape for shape in SHAPES if shape != plan.shape]))
                return replace(plan, shape=shape, scatter=rng.choice([0.0, 1.0]))
            case 6:
                fewer = len(centres) > 1 and rng.random() < 0.5
                return replace(plan, centres=centres[:-1] if fewer else np.vstack([centres, self._centre()]))
            case 7:
                centres[rng.integers(len(centres))] += rng.normal(0, 0.03, centres.shape[1]) * self.scene.spans
            case _:
                centres[rng.integers(len(centres))] = self._centre()
        return replace(plan, centres=centres)


def search_worst(
    scene: Scene,
    fitted: Array,
    fixed: Iterable[Poisoned],
    damage: Callable[[Array], float],
    refits: int,
    rng: np.random.Generator,
) -> Poisoned:
    """The most harmful of the `fixed` attacks and of `refits` more. `fitted` is the clean fit at the training rows."""
    return search_attacks(scene, fitted, fixed, lambda attack: damage(attack.y), refits, rng, OPENINGS)


def search_attacks(
    scene: Scene,
    fitted: Array,
    fixed: Iterable[Poisoned],
    damage: Callable[[Poisoned], float],
    refits: int,
    rng: np.random.Generator,
    first: Openings,
) -> Poisoned:
    """`search_worst`, for a `damage` that sees each whole attack and not just its labels."""
    search = _Search(scene, fitted, rng)
    best, tried = Poisoned(scene.y.copy(), np.empty(0, np.intp), "none", 0.0), dict[str, float]()

    def attempt(attack: Poisoned, kind: str) -> float:
        nonlocal best
        try:
            harm = damage(attack)
        except ValueError:  # labels that the estimator refuses, such as negative counts, move no prediction
            return 0.0
        if not tried or harm > max(tried.values()):
            best = replace(attack, damage=harm)
        tried[kind] = max(harm, tried.get(kind, 0.0))
        return harm

    for attack in fixed:
        attempt(attack, attack.strategy)
    ranking: list[tuple[float, _Plan]] = []
    openings = search.openings(first)
    for trial in range(refits if scene.budget else 0):
        if trial < EXPLORING * refits:
            plan = next(openings)
        else:
            plan = search.vary(ranking[min(rng.integers(LEADERS, size=2).min(), len(ranking) - 1)][1])
        ranking.append((attempt(search.carry_out(plan), plan.shape), plan))
        ranking.sort(key=lambda entry: -entry[0])
    return replace(best, tried=tried)
