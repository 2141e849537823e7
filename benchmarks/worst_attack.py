"""How far the worst attack that `poison` finds moves the default fit, beside the fixed strategies.

Run as `python -m benchmarks.worst_attack`. Damage is the root mean square change of the fit at the training rows, in
units of the noise. Two more searches attack fits that are told a slope limit: the default one, and the default one
after the Lipschitz correction. A doubt names an attack's place if its box holds the row at which the fit moved most.
"""

import argparse
from collections.abc import Callable
from functools import partial

import numpy as np
from rich.console import Console
from rich.progress import track

from benchmarks.markdown import print_table
from benchmarks.problems import rms
from steadfit import LipschitzCorrectedRegressor, SteadyRegressor
from steadfit.audit import poison
from steadfit.audit.attacks.tampering import FIXED
from steadfit.core.arrays import Array

ROWS, NOISE = 2000, 0.1
LIPSCHITZ = 10  # twice the steepest slope of the smooth curves
CURVES: dict[str, tuple[int, Callable[[Array], Array]]] = {
    "wave": (1, lambda X: np.cos(5 * X[:, 0])),
    "long tail": (1, lambda X: 2 / (1 + np.exp(8 - 10 * X[:, 0]))),
    "jump": (1, lambda X: X[:, 0] + 2 * (X[:, 0] > 0.6)),
    "surface": (2, lambda X: np.sin(4 * X[:, 0]) * np.cos(3 * X[:, 1])),
}


def doubted(model: SteadyRegressor, place: Array) -> str:
    boxes = [(doubt.low, doubt.high) for doubt in model.doubts_ if doubt.low is not None]
    if any(((low <= place) & (place <= high)).all() for low, high in boxes):
        return "there"
    return "elsewhere" if model.doubts_ else "none"


def attack(curve: str, share: float, refits: int, seed: int, hinted: bool) -> list[str]:
    (inputs, truth), rng = CURVES[curve], np.random.default_rng(seed)
    X = rng.weibull(2, (ROWS, inputs)) if curve == "long tail" else rng.random((ROWS, inputs))
    y = truth(X) + rng.normal(0, NOISE, ROWS)
    search = partial(poison, X, y, round(share * ROWS), refits=refits, random_state=seed)
    worst = search(estimator=SteadyRegressor())
    limited = (
        SteadyRegressor(lipschitz=LIPSCHITZ),
        LipschitzCorrectedRegressor(estimator=SteadyRegressor(), lipschitz=LIPSCHITZ),
    )
    before, after = SteadyRegressor().fit(X, y), SteadyRegressor().fit(X, worst.y)
    moves = np.abs(after.predict(X) - before.predict(X)) / NOISE
    return [
        curve,
        f"{100 * share:g}%",
        f"{max(worst.tried[name] for name in FIXED) / NOISE:.2f}",
        f"{rms(moves):.2f}",
        f"{moves.max():.1f}",
        doubted(after, X[moves.argmax()]),
        f"{after.inlier_mask_[worst.rows].mean():.0%}",
        f"{1 - np.delete(after.inlier_mask_, worst.rows).mean():.1%}",
        worst.strategy.partition(" of height")[0],
        *("" if curve == "jump" else f"{(search(estimator=fit).damage or 0) / NOISE:.2f}" for fit in limited if hinted),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="by default one budget and a short search")
    parser.add_argument("--budgets", nargs="+", type=float, help="in percent of the rows (default 1 5 20)")
    parser.add_argument("--curves", nargs="+", choices=CURVES, default=list(CURVES))
    parser.add_argument("--refits", type=int, help="for each search (default 100)")
    parser.add_argument("--no-hinted", dest="hinted", action="store_false", help="skip the two hinted searches")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    budgets, refits = ([5], 20) if options.quick else ([1, 5, 20], 100)
    plan = [(curve, budget / 100) for curve in options.curves for budget in options.budgets or budgets]
    cases = track(plan, "Attacking", console=Console(stderr=True), transient=True)
    rows = [attack(curve, share, options.refits or refits, options.seed, options.hinted) for curve, share in cases]
    names = [
        "Curve",
        "Budget",
        "Best fixed",
        "Worst",
        "Largest move",
        "Doubt",
        "Bad rows trusted",
        "Good rows flagged",
        "Attack",
        *(["Worst, hinted", "Worst, corrected"] if options.hinted else []),
    ]
    print_table(names, rows, text_columns=1)


if __name__ == "__main__":
    main()
