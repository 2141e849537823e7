"""The inputs that an attacker may present in place of a given one: A(x) in Peng and Yang."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from steadfit.audit._inputs import as_rows, per_input
from steadfit.core.arrays import Array

Domain = tuple[ArrayLike, ArrayLike]

SLACK = 1e-12  # of the radius: a point this far outside a set still counts as in it, as it may be there by rounding


def _numbers(name: str, value: Any) -> Array:
    try:
        numbers = np.asarray(value, float)
    except (TypeError, ValueError):
        numbers = np.array(np.nan)
    if numbers.ndim > 1 or not numbers.size or np.isnan(numbers).any():
        raise ValueError(f"{name} must be a number or one number per input, got {value!r}")
    return numbers


def _norm(vectors: Array, p: float) -> Array:
    """Along the last axis. Scaled first, since a large or small p would overflow."""
    sizes = np.abs(vectors)
    largest = sizes.max(axis=-1)
    if p == np.inf or sizes.shape[-1] == 1:
        return largest
    with np.errstate(over="ignore"):
        return largest * (_ratio(sizes, largest[..., None]) ** p).sum(axis=-1) ** (1 / p)


def _ratio(top: Array, bottom: Array) -> Array:
    """top / bottom, and 0 where the bottom is 0."""
    zero = bottom == 0
    return np.where(zero, 0.0, top) / np.where(zero, 1.0, bottom)


class Threat(ABC):
    """A set of inputs around each row x, which always holds x itself.

    Searches work with steps: a step of size at most 1 leads from x to a point of its set. Proofs work with boxes.
    """

    radius: ArrayLike
    domain: Domain | None

    def __post_init__(self) -> None:
        radius = _numbers("radius", self.radius)
        if not (np.isfinite(radius) & (radius >= 0)).all():
            raise ValueError(f"radius must be finite and not negative, got {self.radius!r}")
        if self.domain is not None:
            if not hasattr(self.domain, "__len__") or len(self.domain) != 2:
                raise ValueError(f"domain must be a pair (low, high) or None, got {self.domain!r}")
            low, high = (_numbers("each end of domain", end) for end in self.domain)
            if (low.size != high.size and 1 not in (low.size, high.size)) or (low > high).any():
                raise ValueError(f"domain must be (low, high) with low <= high for each input, got {self.domain!r}")

    def contains(self, X: ArrayLike, moved: ArrayLike) -> Array:
        """Whether each row of `moved` is in the set around the same row of `X`, up to rounding."""
        X, moved = as_rows(X), as_rows(moved)
        if X.shape != moved.shape:
            raise ValueError(f"X and moved must have the same shape, got {X.shape} and {moved.shape}")
        low, high = self.box(X)
        first, last = self.shrink(X, moved, moved)
        return np.asarray(((low <= moved) & (moved <= high) & (first <= last)).all(axis=1))

    def sample(self, X: ArrayLike, random_state: int | np.random.Generator | None = None) -> Array:
        """One random point from the set around each row. About half lie on the boundary, so they are not uniform."""
        X, rng = as_rows(X), np.random.default_rng(random_state)
        steps = rng.normal(size=(len(X), self.freedom(X.shape[1])))
        lengths = np.minimum(rng.uniform(0, 2, len(X)), 1)
        return self.move(X, self.confine(X, steps * _ratio(lengths, self.size(steps))[:, None]))

    def changed(self, **settings: Any) -> Self:
        """A copy with some settings replaced."""
        return replace(self, **settings)  # type: ignore[type-var]

    def ends(self, inputs: int) -> tuple[Array, Array]:
        """The domain's low and high end for each input."""
        low, high = (-np.inf, np.inf) if self.domain is None else self.domain
        return per_input("domain", low, inputs), per_input("domain", high, inputs)

    def box(self, X: Array) -> tuple[Array, Array]:
        """The box around each set. A row outside the domain may move towards it, but no farther out."""
        low, high = self.ends(X.shape[-1])
        reach = np.abs(self.reach(X.shape[-1]))
        return np.maximum(X - reach, np.minimum(low, X)), np.minimum(X + reach, np.maximum(high, X))

    def move(self, X: Array, steps: Array) -> Array:
        """Where the steps lead, kept within the box."""
        return np.clip(X + steps * self.reach(X.shape[-1]), *self.box(X))

    def confine(self, X: Array, steps: Array) -> Array:
        """Shortens the steps that would leave the set."""
        steps = np.clip(steps, *self.limits(X))
        return steps / np.maximum(self.size(steps), 1)[..., None]

    def limits(self, X: Array) -> tuple[Array, Array]:
        """The least and the greatest value that the domain leaves to each entry of a step."""
        reach = self.reach(X.shape[-1])
        low, high = self.ends(X.shape[-1])
        with np.errstate(over="ignore"):
            down, up = _ratio(np.minimum(low - X, 0), reach), _ratio(np.maximum(high - X, 0), reach)
        return np.maximum(np.minimum(down, up), -1), np.minimum(np.maximum(down, up), 1)

    def _blur(self, X: Array) -> Array:
        """How far rounding may put a computed point from its true place, along each input."""
        reach = np.abs(self.reach(X.shape[-1]))
        return SLACK * reach + 2 * np.spacing(np.abs(X) + reach) * (reach > 0)

    @abstractmethod
    def reach(self, inputs: int) -> Array:
        """The change of each input that a step of 1 makes."""

    @abstractmethod
    def freedom(self, inputs: int) -> int:
        """The number of entries in a step."""

    @abstractmethod
    def size(self, steps: Array) -> Array:
        """The length of each step, as a share of the radius."""

    @abstractmethod
    def towards(self, X: Array, points: Array) -> Array:
        """The steps that lead to the points, or near them."""

    @abstractmethod
    def steepest(self, X: Array, slope: Array) -> Array:
        """The step within each set that gains most on a plane, whose slope is given per entry of a step."""

    @abstractmethod
    def shrink(self, X: Array, low: Array, high: Array) -> tuple[Array, Array]:
        """Smaller boxes that hold all of the set that these did. One that held none has low > high somewhere."""

    @abstractmethod
    def rise(self, X: Array, low: Array, high: Array, slope: Array) -> Array:
        """An upper bound on slope . (x' - x), over the points x' that are in both the set and the box."""


@dataclass(frozen=True)
class Ball(Threat):
    """The inputs x' with `norm((x' - x) / radius, p) <= 1` that lie in `domain`.

    `radius` is in the inputs' own units: one number, or one per input, where 0 keeps an input fixed. `p` is any
    number above 0, or infinity. `domain` is a box (low, high), each end a number or one per input.
    """

    radius: ArrayLike
    p: float = 2
    domain: Domain | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (isinstance(self.p, int | float | np.number) and self.p > 0):
            raise ValueError(f"p must be a number above 0, or infinity, got {self.p!r}")

    def reach(self, inputs: int) -> Array:
        return per_input("radius", self.radius, inputs)

    def freedom(self, inputs: int) -> int:
        return inputs

    def size(self, steps: Array) -> Array:
        return _norm(steps, self.p)

    def towards(self, X: Array, points: Array) -> Array:
        return _ratio(points - X, self.reach(X.shape[-1]))

    def steepest(self, X: Array, slope: Array) -> Array:
        least, greatest = self.limits(X)
        room = np.where(slope > 0, greatest, -least) * (slope != 0)
        if self.p == np.inf:
            return np.sign(slope) * room
        full = room == 0
        while True:  # an input that hits the domain stops there, and the others share what is left of the radius
            pull = np.abs(slope) * ~full
            if self.p > 1:
                share = _ratio(pull, pull.max(axis=1, keepdims=True)) ** (1 / (self.p - 1))
            else:
                share = (np.arange(X.shape[1]) == pull.argmax(axis=1)[:, None]) * np.sign(pull)
            left = np.maximum(1 - ((room * full) ** self.p).sum(axis=1), 0) ** (1 / self.p)
            steps = np.where(full, room, share * _ratio(left, self.size(share))[:, None])
            if not (steps > room).any():
                return np.sign(slope) * steps
            full |= steps > room

    def shrink(self, X: Array, low: Array, high: Array) -> tuple[Array, Array]:
        if self.p == np.inf or X.shape[1] == 1:
            return low, high
        reach, blur = self.reach(X.shape[1]), self._blur(X)
        with np.errstate(over="ignore", invalid="ignore"):
            used = np.minimum(_ratio(np.maximum(np.maximum(low - X, X - high) - blur, 0), reach) ** self.p, 2)
            spare = 1 + SLACK - used.sum(axis=1, keepdims=True)
            extent = np.where(spare < 0, -np.inf, reach * np.clip(spare + used, 0, 1) ** (1 / self.p) + 2 * blur)
        return np.maximum(low, X - extent), np.minimum(high, X + extent)

    def rise(self, X: Array, low: Array, high: Array, slope: Array) -> Array:
        dual = np.inf if self.p <= 1 else 1 if self.p == np.inf else self.p / (self.p - 1)
        return _norm(slope * self.reach(X.shape[1]), dual) + 4 * (np.abs(slope) * self._blur(X)).sum(axis=1)


@dataclass(frozen=True)
class Segment(Threat):
    """The inputs `x + t * direction / norm(direction)` with `|t| <= radius` that lie in `domain`.

    This is the least that Peng and Yang's Definition 4 asks of an attack. With one radius per input, each stretches
    its own entry of the unit direction.
    """

    direction: ArrayLike
    radius: ArrayLike
    domain: Domain | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        direction = _numbers("direction", self.direction)
        if not (np.isfinite(direction).all() and direction.any()):
            raise ValueError(f"direction must be finite and not all zero, got {self.direction!r}")

    def reach(self, inputs: int) -> Array:
        direction = np.atleast_1d(np.asarray(self.direction, float))
        if len(direction) != inputs:
            raise ValueError(f"direction has {len(direction)} entries, but X has {inputs} inputs")
        return per_input("radius", self.radius, inputs) * (direction / _norm(direction, 2))

    def freedom(self, inputs: int) -> int:
        return 1

    def size(self, steps: Array) -> Array:
        return np.abs(steps[..., 0])

    def box(self, X: Array) -> tuple[Array, Array]:
        low, high = super().box(X)
        first, last = (X + step * self.reach(X.shape[-1]) for step in self.limits(X))
        blur = self._blur(X)
        return np.maximum(low, np.minimum(first, last) - blur), np.minimum(high, np.maximum(first, last) + blur)

    def limits(self, X: Array) -> tuple[Array, Array]:
        moving = self.reach(X.shape[-1]) != 0
        least, greatest = super().limits(X)
        return (
            least.max(axis=-1, keepdims=True, where=moving, initial=-1),
            greatest.min(axis=-1, keepdims=True, where=moving, initial=1),
        )

    def towards(self, X: Array, points: Array) -> Array:
        reach = self.reach(X.shape[-1])
        longest = [np.abs(reach).argmax()]
        return _ratio((points - X)[..., longest], reach[longest])

    def steepest(self, X: Array, slope: Array) -> Array:
        return self.confine(X, np.sign(slope))

    def _stretch(self, X: Array, low: Array, high: Array) -> tuple[Array, Array]:
        """The first and the last step at which the line is within each box."""
        reach, blur = self.reach(X.shape[1]), self._blur(X)
        with np.errstate(over="ignore"):
            one, other = _ratio(low - X - blur, reach), _ratio(high - X + blur, reach)
        return (
            np.minimum(one, other).max(axis=1, keepdims=True, where=reach != 0, initial=-1),
            np.maximum(one, other).min(axis=1, keepdims=True, where=reach != 0, initial=1),
        )

    def shrink(self, X: Array, low: Array, high: Array) -> tuple[Array, Array]:
        first, last = self._stretch(X, low, high)
        one, other = (X + np.clip(step, -1, 1) * self.reach(X.shape[1]) for step in (first, last))
        blur = np.where(first > last, -np.inf, 2 * self._blur(X))
        return np.maximum(low, np.minimum(one, other) - blur), np.minimum(high, np.maximum(one, other) + blur)

    def rise(self, X: Array, low: Array, high: Array, slope: Array) -> Array:
        along = (slope * self.reach(X.shape[1])).sum(axis=1, keepdims=True)
        first, last = self._stretch(X, low, high)
        return np.maximum(along * first, along * last)[:, 0] + 4 * (np.abs(slope) * self._blur(X)).sum(axis=1)


def check_threat(threat: Any) -> Threat:
    if not isinstance(threat, Threat):
        raise TypeError(f"threat must be a Ball or a Segment, such as Ball(0.1), got {threat!r}")
    return threat
