"""Checks that the link which the user has named can give all the labels."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from steadfit.core.hints import Hints
from steadfit.core.passes.sources import Batch, Source


class LabelRange(NamedTuple):
    low: float
    high: float
    least_positive: float

    @classmethod
    def of(cls, batch: Batch) -> "LabelRange":
        y = batch.weighted().y
        return cls(float(y.min(initial=np.inf)), float(y.max(initial=-np.inf)), float(y[y > 0].min(initial=np.inf)))

    def joined(self, other: "LabelRange") -> "LabelRange":
        return LabelRange(min(self.low, other.low), max(self.high, other.high), min(self[2], other[2]))


def with_checked_link(source: Source, hints: Hints) -> Hints:
    """Also finds the top of the logit: the upper of the `bounds`, or the code of "yes" if there is just one, or 1."""
    if hints.link not in ("log", "logit") or (seen := source.total(LabelRange.of, LabelRange.joined)) is None:
        return hints
    remedy = 'Leave those rows out, or use link="auto", which can reject them'
    if seen.low < 0:
        raise ValueError(f'link="{hints.link}" needs labels of at least 0, and the lowest is {seen.low:.10g}. {remedy}')
    if hints.link == "log":
        return hints
    is_coded = seen.low == 0 and seen.least_positive == seen.high
    top = hints.bounds[1] if 1 < hints.bounds[1] < np.inf else seen.high if is_coded else 1.0
    if seen.high > top:
        raise ValueError(
            f'link="logit" needs labels from 0 to {top:.10g}, and the highest is {seen.high:.10g}. '
            f"For percentages, add bounds=(0, 100). {remedy}"
        )
    return replace(hints, highest_label=top)
