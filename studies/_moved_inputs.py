"""What the studies of moved inputs share: curves of a known smoothness, and the risk (2.2) on them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadfit.audit import Ball, adversarial_risk

Array = NDArray[np.float64]
Curve = Callable[[Array], Array]

OCTAVES = 17  # of a rough curve: its finest wave is far shorter than any window
POWERS = {2: "Power 2", np.inf: "Power inf"}


def rough_curve(smoothness: float, rng: np.random.Generator, axis: int = 0) -> Curve:
    """Weierstrass's sum of waves, in random phases, along one input.

    Unless `smoothness` is whole, the curve has that Hoelder smoothness everywhere and no more, so the rates are tight.
    """
    frequencies, steps = 2 ** np.arange(OCTAVES), 2 ** (OCTAVES + 1)
    spectrum = np.zeros(steps + 1, complex)
    spectrum[frequencies] = steps * frequencies**-smoothness * np.exp(2j * np.pi * rng.random(OCTAVES))
    values = np.fft.irfft(spectrum)  # the sum of f^-smoothness cos(pi f x + phase), for x from 0 to 2
    return lambda X: values[np.rint(X[:, axis] * steps).astype(int)]


def sample(truth: Curve, rows: int, noise: float, rng: np.random.Generator, inputs: int = 1) -> tuple[Array, Array]:
    X = rng.random((rows, inputs))
    return X, truth(X) + noise * rng.normal(size=rows)


def even_points(count: int, rng: np.random.Generator) -> Array:
    """One point in each of `count` equal parts of [0, 1], at random so that none keeps step with cells or waves."""
    return (np.arange(count)[:, None] + rng.random((count, 1))) / count


def risk(model: Any, points: Array, truth: Curve, radius: float, power: float) -> float:
    return adversarial_risk(model, points, truth, Ball(radius, domain=(0, 1)), power)


def radius_exponent(smoothness: float, power: float) -> float:
    """Theorem 1, where the attack dominates."""
    return min(smoothness, 1) * (1 if power == np.inf else power)


def rows_exponent(smoothness: float, power: float) -> float:
    """Theorem 1 for one input, where the noise dominates. For infinite power it is an exponent of n / log n."""
    return -smoothness / (2 * smoothness + 1) * (1 if power == np.inf else power)
