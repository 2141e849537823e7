"""Groups of rows, such as episodes: none may dominate, and one that disagrees with the rest is rejected whole."""

from hashlib import blake2b
from typing import NamedTuple

import numpy as np

from steadfit.core.arrays import Array, lower_medians

MAX_GROUP_SHARE = 0.15  # of the total weight that one group may have, unless the median group has more
GROUP_OUTLIER_SCORE = 5.0  # in standard deviations among groups: less finds smaller shifts, and rejects honest groups
FEWEST_GROUPS, GROUP_ROWS = 6, 5  # fewer groups do not show how groups differ, and fewer rows not how one does
ORDINARY_SCATTER = 3.0  # times the usual scatter within or between groups: a group with more is no ordinary one
STRAY_IN_GROUP = 6.0  # in median deviations within a group: a row that lies farther off is judged by itself


def group_keys(groups: Array) -> Array:
    """A 64-bit key for each row that depends only on how its group is spelt."""
    names, which = np.unique(groups.astype(str) if groups.dtype == object else groups, return_inverse=True)
    spelt = (str(int(n) if isinstance(n, float) and n.is_integer() else n) for n in names.tolist())
    digests = b"".join(blake2b(name.encode(errors="surrogatepass"), digest_size=8).digest() for name in spelt)
    return np.frombuffer(digests, "<u8").astype(np.uint64)[which]


class GroupSizes(NamedTuple):
    keys: Array  # in increasing order
    sizes: Array

    @classmethod
    def of(cls, keys: Array, weight: Array | None) -> "GroupSizes":
        distinct, which = np.unique(keys, return_inverse=True)
        return cls(distinct, np.bincount(which, weight, len(distinct)).astype(float))

    def joined(self, other: "GroupSizes") -> "GroupSizes":
        return GroupSizes.of(np.concatenate([self.keys, other.keys]), np.concatenate([self.sizes, other.sizes]))

    def limited(self) -> "GroupWeights | None":
        """The factors that cut the largest groups down to `MAX_GROUP_SHARE`; None if no group is too large."""
        cap, typical = self.sizes.max(), np.quantile(self.sizes, 0.5, method="lower")
        while cap > typical and cap > MAX_GROUP_SHARE * np.minimum(self.sizes, cap).sum():
            cap = max(0.95 * cap, typical)
        large = self.sizes > 1.25 * cap
        return GroupWeights(self.keys[large], cap / self.sizes[large]) if large.any() else None


class GroupWeights(NamedTuple):
    keys: Array
    shares: Array  # the factor for the weight of each of these groups' rows

    def of(self, keys: Array) -> Array:
        place = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        return np.where(self.keys[place] == keys, self.shares[place], 1.0)


def in_ordinary_groups(keys: Array, score: Array) -> Array:
    """Marks the rows of groups that differ from the curve no more than groups do from each other, trusted or not.

    Animals or devices each have a curve of their own. A search that ignores them can take a few for a second curve.
    """
    _, which, rows = np.unique(keys, return_inverse=True, return_counts=True)
    if len(rows) < FEWEST_GROUPS:
        return np.zeros(len(keys), np.bool_)
    centre = lower_medians(which, score, rows)
    scatter, apart = lower_medians(which, np.abs(score - centre[which]), rows), np.abs(centre - np.median(centre))
    between = 1.5 * np.median(apart[rows >= np.median(rows)])
    alike = scatter <= ORDINARY_SCATTER * max(np.median(scatter), between)
    return np.asarray((alike & (apart < GROUP_OUTLIER_SCORE * between) & (rows >= GROUP_ROWS))[which])


def rows_to_restore(keys: Array, score: Array, trust: Array) -> Array:
    """Marks the rows of ordinary groups that are mostly rejected, but for those that lie far from their own group."""
    _, which, rows = np.unique(keys, return_inverse=True, return_counts=True)
    off = np.abs(score - lower_medians(which, score, rows)[which])
    near = off <= STRAY_IN_GROUP * lower_medians(which, off, rows)[which]
    return np.asarray(in_ordinary_groups(keys, score) & (np.bincount(which, trust) < 0.6 * rows)[which] & near)


def bad_groups(keys: Array, score: Array, trust: Array) -> Array:
    """Decides which groups are rejected whole, given each row's standardised residual and trust.

    They are those whose rows are mostly rejected, or whose mean residual is an outlier among the groups' means. None
    is, if together they would hold half of the rows; nor is an ordinary one.
    """
    distinct, which, rows = np.unique(keys, return_inverse=True, return_counts=True)
    if len(distinct) < 3:
        return distinct[:0]
    kept = np.bincount(which, trust)
    rejected, usual = 1 - kept / rows, min(0.5, float(np.median(1 - kept / rows)))
    bad = (rows >= GROUP_ROWS) & (rejected > 0.5 + usual / 2) & (rejected - usual > 3 * np.sqrt(0.25 / rows))
    means = np.bincount(which, trust * np.clip(score, -10, 10)) / (kept + 1e-9)
    if np.count_nonzero(~bad) >= 5:
        apart = np.abs(means - np.median(means[~bad]))
        deviation = np.sqrt((1.5 * np.median(apart[~bad])) ** 2 + 1 / (kept + 1e-9))  # between groups, and within
        bad |= (apart > GROUP_OUTLIER_SCORE * deviation) & (apart > 1)
    bad[which[in_ordinary_groups(keys, score)]] = False
    return distinct[bad] if rows[bad].sum() < 0.5 * len(keys) else distinct[:0]
