"""Other guesses at the honest rows, made from the present state. The comparison chooses among them.

A proposer yields only where it sees a reason to, which saves time. One gate does more: `values._decide_floor`.
"""

from collections.abc import Callable, Iterator

from steadfit.core.robust.proposals.combinations import combinations
from steadfit.core.robust.proposals.links import cut_offs, links
from steadfit.core.robust.proposals.models import curves, field, larger, rougher
from steadfit.core.robust.proposals.pieces import everything, gaps, islands, peaks, segments, stretches
from steadfit.core.robust.proposals.populations import branches, core, scattered, secondary, shortcuts
from steadfit.core.robust.proposals.values import repeats
from steadfit.core.robust.sample import Sample
from steadfit.core.robust.start.first_guess import InitialFit
from steadfit.core.robust.state import Proposal, State

Proposer = Callable[[Sample, InitialFit, State], Iterator[Proposal]]
PROPOSERS: dict[str, tuple[Proposer, ...]] = {  # by the kind of fit, in the order in which they are tried
    "curve": (
        repeats,
        stretches,
        secondary,
        everything,
        segments,
        shortcuts,
        branches,
        peaks,
        gaps,
        core,
        curves,
        links,
    ),
    "surface": (
        cut_offs,
        repeats,
        links,
        larger,
        combinations,
        field,
        secondary,
        segments,
        shortcuts,
        branches,
        peaks,
        scattered,
        core,
        rougher,
        gaps,
    ),
    # A rough surface can follow any half of the rows, so no proposal splits them.
    "rough": (repeats, combinations, shortcuts, rougher, segments, islands, peaks, scattered, core, gaps, field, links),
}


def proposals_from(sample: Sample, initial: InitialFit, state: State) -> Iterator[Proposal]:
    kind = "curve" if sample.only_input is not None else "surface" if state.smoother.order == 3 else "rough"
    for propose in PROPOSERS[kind]:
        yield from propose(sample, initial, state)
