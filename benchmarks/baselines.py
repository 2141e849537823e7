"""`baseline`, untuned, beside arPLS on spectra and the biweight on transits, each at its best setting in hindsight.

Run: python -m benchmarks.baselines [--cases 12] [--seed 0]
"""

import argparse

import numpy as np
from pybaselines import Baseline
from wotan import flatten

import steadfit
from benchmarks.markdown import print_table
from benchmarks.peaked import SPECTRA, TRANSITS, Case, cases, error

PENALTIES = 10 ** np.arange(2, 13.1, 0.5)  # arPLS's lam
WINDOWS = np.geomspace(0.1, 6.4, 13)  # the biweight's window_length, in days


def peer_errors(case: Case) -> list[float]:
    """At each setting of the peer that suits the case."""
    if case.peaks == "above":
        return [error(case, Baseline(case.x).arpls(case.y, lam=lam)[0]) for lam in PENALTIES]
    trends = (flatten(case.x, case.y, method="biweight", window_length=days, return_trend=True)[1] for days in WINDOWS)
    return [np.nan_to_num(error(case, trend), nan=np.inf) for trend in trends]


def compare(kind: str, count: int, seed: int) -> np.ndarray:
    """Per case, the log of our error over the peer's: at its best setting for that case, and for the kind."""
    made = list(cases(kind, count, seed))
    ours = np.log([error(case, steadfit.baseline(case.x, case.y, peaks=case.peaks)) for case in made])
    theirs = np.log([peer_errors(case) for case in made])
    return np.column_stack([ours - theirs.min(axis=1), ours - theirs[:, theirs.mean(axis=0).argmin()]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=12, help="of each kind")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    for title, kinds in (("Spectra, against arPLS", SPECTRA), ("Transits, against the biweight", TRANSITS)):
        ratios = {kind: compare(kind, args.cases, args.seed) for kind in kinds}
        ratios["all"] = np.concatenate(list(ratios.values()))
        print_table(
            [title, "Peer tuned for each case", "Peer tuned for each kind", "Worst case"],
            ([kind, *(f"{r:.2f}" for r in np.exp([*logs.mean(axis=0), logs.max()]))] for kind, logs in ratios.items()),
            text_columns=1,
        )


if __name__ == "__main__":
    main()
