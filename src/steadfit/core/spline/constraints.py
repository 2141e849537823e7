"""Constraints on a fitted spline's coefficients: in gaps, past the last rows, and for the hint `monotone`."""

import numpy as np

from steadfit.core.spline.smoother import Smoother
from steadfit.core.spline.stiffness import Stiffness
from steadfit.core.uncertainty.envelope import monotone_along


def hold_bridges(smoother: Smoother, low: float, high: float) -> None:
    """In gaps of the data, clips a single tensor's coefficients, and so its values, to the range from low to high."""
    if len(smoother.parts) == 1 and isinstance(smoother.parts[0], Stiffness):
        measured = smoother.sums.moments[:, 1] * (high - low) ** 2 > 10
        if np.count_nonzero(measured) < len(measured):
            smoother.coef = np.where(measured, smoother.coef, np.clip(smoother.coef, low, high))


def hold_ends(smoother: Smoother, error: float) -> None:
    """Past the trusted rows of a single input, extrapolates until the standard error is `error`, then stays level."""
    trend, span = smoother.parts[0], smoother.basis.spans[0]
    if (
        not isinstance(trend, Stiffness)
        or sum(not r.derived for r in smoother.rulers.values()) > 1
        or trend.tensor.axes[0].periodic
    ):
        return
    sure = ((smoother.sums.moments[span, 1] > 0) | (smoother.inverse[span, 0] < error**2)).nonzero()[0]
    if 0 < len(sure) < span.stop:
        smoother.coef = np.append(
            smoother.coef[np.clip(np.arange(span.stop), sure[0], sure[-1])], smoother.coef[span.stop :]
        )


def make_monotone(smoother: Smoother) -> None:
    """Applies the hint `monotone` by an active-set method: a spline is monotone if its coefficients are."""
    signs = [smoother.hints.monotone[part.steps[1]] for part in smoother.parts]
    if not any(sign.any() for sign in signs):
        return
    spans, inverse = smoother.basis.spans, smoother.inverse
    firm = 1e4 * smoother.sums.gram[:, 0].max()
    held = [np.zeros(len(sign)) for sign in signs]
    for turn in range(40):
        falls = [
            sign * p.steps[0].times(smoother.coef[s]) < 0
            for sign, p, s in zip(signs, smoother.parts, spans, strict=True)
        ]
        if turn >= 25:  # releasing constraints can cycle, so from here on they are only added
            falls = [fall | (was > 0) for fall, was in zip(falls, held, strict=True)]
        if all(np.array_equal(fall, was > 0) for fall, was in zip(falls, held, strict=True)):
            break
        held = [firm * fall for fall in falls]
        smoother.solve_held(held)
    smoother.inverse, smoother.coef = inverse, smoother.coef.copy()  # the constraint should not narrow the bands
    for part, span in zip(smoother.parts, spans, strict=True):
        grid = smoother.coef[span][part.tensor.positions]
        for a, j in enumerate(part.tensor.inputs):
            if sign := smoother.hints.monotone[j]:
                grid = monotone_along(grid, a, sign)
        smoother.coef[span][part.tensor.positions] = grid
