"""Which pieces are honest. The best supported one is; so is any that meets an honest one without a cliff.

A piece behind a cliff is a block of bad rows, unless it is so large that the cliff must be a jump in the curve.
"""

import numpy as np

from steadfit.core.arrays import Array, median, ranked
from steadfit.core.hints import Hints
from steadfit.core.robust import cliffs
from steadfit.core.robust.links import USUAL, Links, boundaries

ON_BACKBONE = 0.3  # the share of a piece's rows that must lie near the backbone, for it to count as supported
CLIFF = 2.0  # in mean steps: nearly every pair of neighbours across a cliff differs by more
CLOSEST = 6  # of a row's neighbours
REACH = 24  # rows along a line, within which a piece may go on
ALIKE = 2.0  # a cliff up to this many times as high as a known jump is like it
MOST_PIECES = 400  # that are weighed one by one; the rows of the others are judged singly

# The share of all rows from which a piece behind a cliff is believed. Lower keeps more real jumps, and more blocks.
STAIR = 0.04  # the curve goes on in the same direction after it
END = 0.1  # it ends the range, and its jump is not out of all proportion
LARGE = 0.24  # any other that is not enclosed, and any with several inputs
ENCLOSED = 0.35  # the curve returns on both sides


def _matched(own: Array, other: Array, level: Array) -> Array:
    """In order, the rows level with a partner of their own. A stray row is level with many: it counts once."""
    order = np.flatnonzero(level)[np.argsort(own[level], kind="stable")]
    own, other = own[order], other[order]
    rows, partners = np.unique(own, return_index=True)
    spread = other[partners + np.arange(len(rows)) % np.diff(partners, append=len(own))]
    return np.sort(rows[np.unique(spread, return_index=True)[1]])


class Contest:
    def __init__(self, links: Links, r: Array, y: Array, mass: Array, line: Array | None, hints: Hints) -> None:
        """`r` holds the residuals from the backbone. `line` is the input if there is just one, in order."""
        self.piece, self.step, self.line, self.side, self.y = links.piece, links.step, line, hints.side, y
        self.may_jump = not hints.lipschitz.any()
        self.near, self.level = links.near, links.height
        self.rows, self.share = np.bincount(self.piece), np.bincount(self.piece, mass) / mass.sum()
        self.sizeable = self.rows >= (3 if len(r) < 200 else 5)
        near = np.abs(r) <= USUAL * np.minimum(links.step, 2 * ranked(links.step))
        self.support = np.bincount(self.piece, mass * near) / mass.sum()
        self.supported = self.support >= ON_BACKBONE * self.share

        row, k = boundaries(links.near, self.piece)
        other, count = links.near[row, k], len(self.rows)
        foreign = np.bincount(self.piece[row], minlength=count) / (self.rows * links.near.shape[1])
        self.alone = self.sizeable & (foreign < np.maximum(0.55, 5 / self.rows))  # it has a territory of its own
        self.solid = self.alone & ((foreign < 0.55) | (len(r) < 200))  # a few rows among many are judged singly
        larger = np.bincount(row, self.rows[self.piece[other]] >= 0.1 * len(r), len(r)) > 0
        self.mingled = np.bincount(self.piece, larger) > 0.6 * self.rows  # it runs beside a large piece

        both = self.sizeable[self.piece[row]] & self.sizeable[self.piece[other]]
        row, other, k = row[both], other[both], k[both]
        explained = links.along[row, k]
        rise = links.height[other] - links.height[row]
        rise -= np.clip(rise, np.minimum(explained, 0), np.maximum(explained, 0))
        self.row, self.other = np.concatenate([row, other]), np.concatenate([other, row])
        self.height = np.concatenate([-rise, rise])  # of `row` above `other`
        order = np.argsort(self.piece[self.row], kind="stable")
        self.row, self.other, self.height = self.row[order], self.other[order], self.height[order]
        self.rank = np.tile(k, 2)[order]
        self.starts = np.searchsorted(self.piece[self.row], np.arange(count + 1))
        self.admitted = np.zeros(count, np.bool_)
        self.doubtful = False

    def run(self) -> Array:
        order = np.lexsort([-self.share, -self.support])
        self.admitted[order[0]] = True
        contenders = order[1:][(self.alone | (self.sizeable & (self.supported | bool(self.side))))[order[1:]]][
            :MOST_PIECES
        ].tolist()
        smooth = {piece: self._smooth_contacts(piece) for piece in contenders if self.alone[piece]}
        self._spread(smooth)
        for piece in contenders:
            if not self.admitted[piece] and self._stands(piece):
                self.admitted[piece] = True
                self._spread(smooth)
        if self.line is not None:
            self._look_past_blocks()
            if self.may_jump:
                self._allow_usual_jumps()
        wide = ~self.admitted & self.alone & ~self.mingled & (self.share >= STAIR / 2)
        if self.may_jump and self.share[wide].sum() > ENCLOSED + 0.05:  # a curve that jumps back and forth
            self.admitted |= wide
            self.doubtful = True
        return self.admitted

    def _look_past_blocks(self) -> None:
        """Admits a piece that a block cuts off, if an admitted one goes on at its level behind that block."""
        rows = np.flatnonzero((self.alone & ~self.mingled | self.admitted)[self.piece])
        runs = np.split(rows, np.flatnonzero(np.diff(self.piece[rows])) + 1)
        runs = [run for run in runs if len(run) >= REACH]
        for before, block, after in zip(runs, runs[1:], runs[2:], strict=False):
            pieces, ends = self.piece[[before[0], after[0]]], (before[-REACH:], after[:REACH])
            if self.admitted[pieces].sum() == 1 and not self.admitted[self.piece[block[0]]]:
                apart = abs(ranked(self.level[ends[0]]) - ranked(self.level[ends[1]]))
                self.admitted[pieces] |= apart < CLIFF * min(ranked(self.step[end]) for end in ends)

    def _allow_usual_jumps(self) -> None:
        """A curve that is known to jump may do so again: more readily, the more jumps it has as high as that."""
        own, other = self.piece[self.row], self.piece[self.other]
        solid = self.solid & ~self.mingled
        rising = np.flatnonzero(solid[own] & solid[other] & (own < other))
        contacts, number = np.unique(np.column_stack([own, other])[rising], axis=0, return_inverse=True)
        if not 2 <= len(contacts) <= MOST_PIECES:
            return
        heights = np.array([abs(ranked(self.height[rising[number == k]])) for k in range(len(contacts))])
        known = heights[self.admitted[contacts].all(axis=1)]
        for piece in np.flatnonzero(solid & ~self.admitted):
            if (rim := (contacts == piece).any(axis=1)).any():
                alike = np.count_nonzero(ALIKE * known >= heights[rim].max())
                if alike * self.share[piece] >= END:
                    self.admitted[piece] = self.doubtful = True

    def _rim(self, piece: int) -> Array:
        return np.arange(self.starts[piece], self.starts[piece + 1])

    def _nearest_first(self, piece: int, contact: float) -> Array:
        rows = np.flatnonzero(self.piece == piece)
        return rows[np.argsort(np.abs(rows - contact), kind="stable")]

    def _is_cliff(self, pairs: Array) -> bool:
        """Whether two pieces lie far apart all along their contact. It is enough for them to meet in one place."""
        own, other, height = self.row[pairs], self.other[pairs], self.height[pairs]
        # A cliff widens the steps of the rows beside it, so the usual step is read a little way back.
        step = np.sqrt(ranked(self.step[self.near[own[::4]]], 0.3) * ranked(self.step[self.near[other[::4]]], 0.3))
        low, close = height * np.sign(ranked(height)) <= CLIFF * step, self.rank[pairs] < CLOSEST
        if low.mean() > 0.4 or low[close].sum() > 0.45 * close.sum():  # a slope parts only rows that are far apart
            return False
        if self.line is None:
            return len(_matched(own, other, np.abs(height) <= step)) < max(4, 0.1 * len(np.unique(own)))
        if cliffs.is_a_gap(self.line, self.level, self.piece, own, other):
            return False
        if len(self.piece) >= 200:
            first, second = (self._nearest_first(self.piece[row[0]], ranked(own + other) / 2) for row in (own, other))
            if abs(ranked(height)) < (4 if min(len(first), len(second)) > 200 else 2) * CLIFF * step:
                if not cliffs.is_real(self.line, self.level, first, second):
                    return False
            elif cliffs.is_only_the_rim(self.line, self.level, first, second, CLIFF * ranked(self.step[second])):
                return False
        # A chain breaks where a run of bad rows happens to be long, so look past that run.
        reach, beyond = min(REACH, len(self.piece) // 40 + 1), self.piece[other[0]]
        own = np.repeat(rows := np.unique(own), 2 * reach + 1)
        other = np.clip(own + np.tile(np.arange(-reach, reach + 1), len(rows)), 0, len(self.piece) - 1)
        rows = _matched(
            own, other, (self.piece[other] == beyond) & (np.abs(self.level[own] - self.level[other]) <= step)
        )
        return not (rows[3:] - rows[:-3] <= 2 * reach).any()

    def _smooth_contacts(self, piece: int) -> list[int]:
        """The pieces that this one meets without a cliff."""
        rim = self._rim(piece)
        beyond = self.piece[self.other[rim]]
        others, pairs = np.unique(beyond, return_counts=True)
        return [other for other in others[pairs >= 8].tolist() if not self._is_cliff(rim[beyond == other])]

    def _spread(self, smooth: dict[int, list[int]]) -> None:
        while reached := [p for p, others in smooth.items() if not self.admitted[p] and self.admitted[others].any()]:
            self.admitted[reached] = True

    def _stands(self, piece: int) -> bool:
        """Whether a piece that no chain reaches is admitted all the same."""
        rim, share = self._rim(piece), self.share[piece]
        cliff = rim[self.admitted[self.piece[self.other[rim]]]]
        if len(cliff) < 4 or (len(cliff) < 8 and abs(ranked(self.height[cliff])) < ranked(self.step[self.row[cliff]])):
            if self.supported[piece] and self.alone[piece] and (share >= STAIR or len(rim) < 4):
                return True
        elif self.side * median(self.height[cliff]) < 0:
            return True  # on the side where the user says that no bad rows lie
        if self.mingled[piece] or share < STAIR or not self.may_jump:
            return False
        wanted = self._share_wanted(rim[self.share[self.piece[self.other[rim]]] >= STAIR / 2], cliff)
        self.doubtful |= bool(share >= max(END, 0.6 * wanted) and len(rim))
        return bool(share >= wanted)

    def _share_wanted(self, rim: Array, cliff: Array) -> float:
        if self.line is None or not len(rim):
            return LARGE
        after = self.other[rim] > self.row[rim]
        if after.any() and not after.all():
            if median(self.height[rim[after]]) * median(self.height[rim[~after]]) < 0:
                return STAIR
            if len(np.unique(self.other[cliff] > self.row[cliff])) != 1:
                return ENCLOSED
        low, high = np.quantile(self.y[self.admitted[self.piece]], [0.02, 0.98])
        jump = median(self.height[cliff if len(cliff) else rim])
        return END if abs(jump) <= 2.5 * (high - low) else LARGE
