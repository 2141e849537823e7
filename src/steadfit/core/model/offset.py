"""Terms along time that the rest of a fit takes as known, like the offset of a generalised linear model."""

from dataclasses import dataclass, replace

import numpy as np

from steadfit.core.arrays import Array, ranked
from steadfit.core.model.episodes import Episodes
from steadfit.core.model.link import IDENTITY, Link
from steadfit.core.model.noise import Factor
from steadfit.core.model.surface import Surface


@dataclass(frozen=True, eq=False)
class Offset:
    """A log's level shifts, routines and wander, in the user's units or in those of the `link`'s predictor."""

    column: int  # the input that is time
    along: Surface  # of that input alone
    term_errors: tuple[float, ...]  # the standard error of each of its terms
    errors: Factor | None  # with wander: the standard error of a row, along time
    wander: float  # its standard deviation
    episodes: Episodes | None  # rows that the rest of the fit must leave out
    link: Link = IDENTITY

    @classmethod
    def of_episodes(cls, episodes: Episodes) -> "Offset":
        return cls(episodes.column, Surface(0.0, (), np.zeros(1), np.ones(1)), (), None, 0.0, episodes)

    @property
    def least_noise(self) -> float:
        """What the rest of the fit should allow for, however closely the wander follows the rows."""
        return 0.0 if self.errors is None else float(np.quantile(self.errors.scales, 0.25)) / 2

    def bars(self, X: Array, y: Array) -> Array:
        """Marks the rows of episodes."""
        return np.zeros(len(y), np.bool_) if self.episodes is None else self.episodes.reason(X, y) > 0

    def values(self, X: Array) -> Array:
        return self.along.values(X[:, self.column, None])

    def in_labels(self, X: Array, y: Array) -> Array:
        """About what it adds to each label. Under a link, that is taken at the typical level of the labels."""
        values, link = self.values(X), self.link
        if link.is_identity:
            return values
        level = np.array(ranked(link.predictor(y, 0.01 * link.size) - values))
        return link.mean(level + values) - link.mean(level)

    def added_to(self, surface: Surface) -> Surface:
        first = len(surface.low) + len(surface.derived) - 1
        terms = tuple(
            replace(term, inputs=tuple(first + j if j else self.column for j in term.inputs))
            for term in self.along.terms
        )
        derived = np.vstack([surface.derived, self.along.derived + np.array([self.column, 0, 0])])
        clocks = (None,) * len(surface.derived) + self.along.clocks
        return replace(surface, terms=surface.terms + terms, derived=derived, clocks=clocks)
