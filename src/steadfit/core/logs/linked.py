"""Under a link, the model for logs works on transformed readings, so that routines and wander multiply.

A transformation loses the mean. The scattered fit that follows restores it, since it fits the labels as they are.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array, ranked
from steadfit.core.hints import Hints
from steadfit.core.model.episodes import Episodes
from steadfit.core.model.link import IDENTITY, Link
from steadfit.core.model.offset import Offset
from steadfit.core.model.surface import Term, locate

PSEUDO_COUNT = 0.5  # of the least label above 0: with it, the logarithm of a count is nearly unbiased
LEAST_PADDING = 0.01  # of a low label, where few are 0: with more, small labels no longer multiply
ZERO_PADDING = 0.25  # of a typical label, where many are 0: less makes the way down to 0 look like a cliff
MOST_ZEROS = 0.1  # of the trusted labels: with more, routines add unless the user has named a link
LEAST_FACTOR, RATIO_STEPS = 0.1, 3  # a step lowers a node of a routine by at most this factor; more steps get nearer 0


def _matched(term: Term, placed: Array, y: Array, mean: Array) -> Term:
    """Moves each node of a broken line by the log ratio of the labels to the `mean` near it, less what is chance."""
    (cell,), (place,) = locate(placed, term.inputs, term.edges)

    def near(values: Array) -> Array:
        nodes = len(term.coef) + 1
        return np.bincount(cell, (1 - place) * values, nodes) + np.bincount(cell + 1, place * values, nodes)

    excess, chance = near(y - mean), near((y - mean) ** 2)
    excess *= np.maximum(1 - chance / (excess**2 + 1e-300), 0)
    step = np.log(np.maximum(1 + excess / (near(mean) + 1e-300), LEAST_FACTOR))
    return replace(term, coef=term.coef + np.column_stack([step[:-1], np.diff(step)]))


class Transformation(NamedTuple):
    """The link's predictor of a label, after `padding` has moved the link's limits outward."""

    link: Link
    padding: float = 0.0

    @classmethod
    def of(cls, y: Array, hints: Hints, chosen: Link, trusted: Array) -> "Transformation":
        """`chosen` is the link of the fit that ignores the order of the rows, and `trusted` its trusted labels."""
        at_zero = len(trusted) and np.mean(trusted <= 0) > MOST_ZEROS
        name = hints.link if hints.link != "auto" else "log" if chosen.name == "log" and not at_zero else "identity"
        if name == "identity":
            return cls(IDENTITY)
        positive = y[y > 0] if (y > 0).any() else np.ones(1)
        link = Link(name, ranked(positive) if name == "log" else hints.highest_label)
        least = min(PSEUDO_COUNT * float(positive.min()), np.inf if at_zero else LEAST_PADDING * ranked(positive, 0.05))
        return cls(link, max(least, ZERO_PADDING * ranked(positive) * bool(at_zero)))

    @property
    def _padded(self) -> Link:
        return replace(self.link, size=self.link.size + 2 * self.padding)

    def forward(self, y: Array) -> Array:
        return self._padded.predictor(y + self.padding, self.padding)

    def calibrated(self, offset: Offset, time: Array, y: Array) -> Offset:
        """The offset for this link. Padding flattens routines that reach 0, so they are matched to trusted labels."""
        along, placed = offset.along, offset.along.place(time[:, None])
        periodic = [(1 + j,) for j, period in enumerate(along.derived[:, 2].tolist()) if period < np.inf]
        routines = [k for k, term in enumerate(along.terms) if term.inputs in periodic]
        for k in routines * RATIO_STEPS if self.link.name == "log" and (y == 0).any() else ():
            shape = self.link.mean(along.values_at(placed)) / self.link.size
            term = _matched(
                along.terms[k], placed, y / self.link.size, shape * (y.mean() / self.link.size / shape.mean())
            )
            along = replace(along, terms=(*along.terms[:k], term, *along.terms[k + 1 :]))
        return replace(offset, along=along, link=self.link)

    def episodes(self, episodes: Episodes | None) -> Episodes | None:
        """With the range of each one's labels in the user's units."""
        if episodes is None or self.link.is_identity:
            return episodes
        boxes = episodes.boxes.copy()
        ends = self._padded.mean(boxes[:, 2:] + [-1e-9, 1e-9]) - self.padding  # wider, for rounding
        boxes[:, 2:] = np.where(ends < 0, [-np.inf, 0.0], ends)  # all labels below 0 were read as 0
        return replace(episodes, boxes=boxes)
