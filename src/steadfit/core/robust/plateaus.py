"""Labels that stay near one value while the curve moves on: a curtailed turbine, a sensor stuck but for its jitter.

They make narrow heaps among the labels of the rows that run beside the seeds. Noise thins out steadily away from the
curve, and makes none.
"""

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.robust.repeats import REACHED, Repeat
from steadfit.core.robust.rounds import Rounds, Sample
from steadfit.core.robust.seeds import Seeds

STANDS_OUT = 4.0  # times the rows in a window as wide on either side
WIDEST = 0.02  # half-width, as a share of the range of the seeds' labels
FEWEST = 15  # rows
MOST_PLATEAUS = 8


def _best_heap(off: Array, least_width: float, most_width: float) -> tuple[float, float] | None:
    """The middle and half-width of the window of sorted labels that stands out most from those beside it."""
    best, heap, rows = 0.0, None, FEWEST
    while rows <= len(off):
        start = np.arange(0, len(off) - rows + 1, rows // 8)
        middle = (off[start] + off[start + rows - 1]) / 2
        width = np.maximum(1.3 * (middle - off[start]), least_width)
        below, inside, above = np.diff(np.searchsorted(off, middle + np.outer([-3, -1, 1, 3], width)), axis=0)
        excess = (inside - STANDS_OUT * (np.maximum(below, above) + 3)) * (width <= most_width)
        if excess.max() > best:
            best, heap = excess.max(), (float(middle[excess.argmax()]), float(width[excess.argmax()]))
        rows = int(1.4 * rows)
    return heap


def find_plateaus(sample: Sample, seeds: Seeds, aside: Array) -> list[tuple[float, float]]:
    """The middle and half-width of each plateau, in scaled labels."""
    y, plateaus = sample.y, []
    left = ~seeds.trusted & (seeds.block < 0) & ~aside
    widths = max(sample.labels.step, sample.labels.floor), WIDEST * float(np.ptp(y[seeds.trusted]))
    for _ in range(MOST_PLATEAUS):
        if (heap := _best_heap(np.sort(y[left]), *widths)) is None:
            break
        middle, width = heap
        near = np.abs(y - middle) <= width
        below, inside, above = np.histogram(y[~aside], middle + width * np.array([-3, -1, 1, 3]))[0]
        if inside - max(below, above) > 0.5 * np.count_nonzero(near & left):  # not just the edge of the seeds
            plateaus.append((middle, 2 * width))  # the window that stands out most leaves off the tails
        left &= np.abs(y - middle) > 3 * width
    return plateaus


def without_plateaus(rounds: Rounds, seeds: Seeds) -> tuple[Rounds, list[Repeat]]:
    """Fits again without the plateaus, if there are several. Returns the rules that reject them too."""
    sample = rounds.sample
    if len(plateaus := find_plateaus(sample, seeds, rounds.aside)) < 2:  # one is just a second curve
        return rounds, []
    stuck = np.zeros(len(sample.y), np.bool_)
    for middle, width in plateaus:
        on = (np.abs(sample.y - middle) <= width) & ~rounds.aside
        stuck |= on & ~seeds.trusted if seeds.trusted[on].mean() > 0.6 else on  # the curve may rest at that level too
    rounds = Rounds(sample, seeds._replace(trusted=seeds.trusted & ~stuck), rounds.aside | stuck)
    rounds.run()
    rounds.fixed = (stuck & (np.abs(rounds.residual) < REACHED * rounds.scale)).astype(float)
    rounds.trust = np.maximum(rounds.trust, rounds.fixed)
    rounds.refit(2)
    values = [(sample.labels.centre + sample.labels.unit * middle, width) for middle, width in plateaus]
    return rounds, [Repeat(value, side, REACHED, 1.0, width) for value, width in values for side in (1, -1)]
