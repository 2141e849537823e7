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

PSEUDO_COUNT = 0.5  # of the least label above 0: with it, the logarithm of a count is nearly unbiased
LEAST_PADDING = 0.01  # of a typical label: less makes readings near 0 swing more widely than all the others
MOST_ZEROS = 0.02  # of the trusted labels: with more, routines add unless the user has named a link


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
        return cls(link, max(least, LEAST_PADDING * ranked(positive) * bool(at_zero)))

    @property
    def _padded(self) -> Link:
        return replace(self.link, size=self.link.size + 2 * self.padding)

    def forward(self, y: Array) -> Array:
        return self._padded.predictor(y + self.padding, self.padding)

    def episodes(self, episodes: Episodes | None) -> Episodes | None:
        """With the range of each one's labels in the user's units."""
        if episodes is None or self.link.is_identity:
            return episodes
        boxes = episodes.boxes.copy()
        ends = self._padded.mean(boxes[:, 2:] + [-1e-9, 1e-9]) - self.padding  # wider, for rounding
        boxes[:, 2:] = np.where(ends < 0, [-np.inf, 0.0], ends)  # all labels below 0 were read as 0
        return replace(episodes, boxes=boxes)
