"""Amounts that are mostly exactly 0, such as rain or claims. The rare others are the signal, and no junk."""

from steadfit.core.arrays import ranked
from steadfit.core.model.labels import FEWEST_AMOUNTS
from steadfit.core.robust.sample import Sample
from steadfit.core.robust.state import State

MOSTLY_ZERO = 0.85  # of the rows: with fewer zeros, the library of noise shapes has a law for the labels
MOST_BELOW = 0.1  # as a share of the amounts: with more labels below 0, those off 0 are junk on both sides
UNEXPLAINED = 0.4  # of the median amount: a curve that reaches more of it has a peak there, whose noise can be learnt
AMOUNT_NOISE = 0.5  # of the amounts' upper quartile: less rejects their long tail, and more lets wild labels in


def least_noise_of_amounts(sample: Sample, state: State) -> float:
    """In scaled labels; or 0 if the labels are not such amounts.

    Where a label may be an amount at any time, the noise is of that size, however many zeros there are. It is the same
    allowance as `LATTICE_NOISE` makes for yes or no.
    """
    y, labels = sample.given_y, sample.labels
    if not len(sample.repeated_values) or sample.hints.side > 0 or sample.mass @ (y == 0) < MOSTLY_ZERO:
        return 0.0
    amounts, below = (y > 0) & ~state.excluded, (y < 0) & ~state.excluded
    if state.excluded[y == 0].all() or amounts.sum() < max(FEWEST_AMOUNTS, below.sum() / MOST_BELOW):
        return 0.0
    if ranked((labels.centre + labels.unit * state.fitted[amounts]) / y[amounts]) > UNEXPLAINED:
        return 0.0
    return AMOUNT_NOISE * ranked(y[amounts], 0.75) / labels.unit
