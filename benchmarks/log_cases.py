"""Made-up sensor logs with planted faults. Every seed gives another."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter

from benchmarks.methods import Array

TURN = 2 * np.pi
FAULTS = ("spike", "offset", "dead", "frozen", "filled", "burst", "drift")
UNSCORED = -1


class Log(NamedTuple):
    kind: str
    time: Array
    y: Array
    per_day: int
    fault: Array  # per row: 0 if honest, else the fault's number from 1; or UNSCORED
    faults: list[str]


def _weather(random: Generator, days: Array, memory: float) -> Array:
    """Of variance 1, with a memory of so many days."""
    kept = np.exp(-(days[1] - days[0]) / memory)
    return lfilter([np.sqrt(1 - kept**2)], [1, -kept], random.normal(size=len(days)), zi=[kept * random.normal()])[0]


def air(random: Generator, days: Array) -> Array:
    """A temperature to a tenth of a degree, whose daily swing follows the clouds."""
    swing = 4 * np.exp(0.3 * _weather(random, days, 2))
    return np.round(12 + 3 * _weather(random, days, 5) - swing * np.cos(TURN * (days - 0.1)), 1)


def office(random: Generator, days: Array) -> Array:
    """A load that is high in working hours."""
    opens, hour = random.integers(6, 10), np.round(24 * days, 6) % 24
    is_open = (hour >= opens) & (hour < opens + 9) & (days % 7 < 5)
    return (30 + 70 * is_open + 2 * _weather(random, days, 1)) * random.lognormal(0, 0.03, len(days))


def panels(random: Generator, days: Array) -> Array:
    """Solar power, which is 0 all night."""
    clear = 1 / (1 + np.exp(-1 - 1.2 * _weather(random, days, 0.5)))
    return 8 * np.maximum(np.sin(TURN * (days - 0.25)), 0) * clear * random.lognormal(0, 0.03, len(days))


def river(random: Generator, days: Array) -> Array:
    """A stage that leaps in storms and recedes, to the millimetre."""
    stage = np.full(len(days), 0.5)
    for start in random.uniform(0, days[-1], 12):
        age = np.maximum(days - start, 0) / days[-1]
        stage += random.lognormal(-0.7, 0.6) * (np.exp(-age / 0.015) - np.exp(-age / 0.001))
    return np.round(stage + random.normal(0, 0.003, len(days)), 3)


def silo(random: Generator, days: Array) -> Array:
    """It is drawn down at a varying rate, and refilled when it runs low."""
    used = np.cumsum(random.gamma(4, 1, len(days)))
    used *= random.uniform(6, 15) / used[-1]
    refills = np.cumsum(np.append(0, random.uniform(0.6, 1.2, 30)))
    return 90 - 60 * (used - refills[refills.searchsorted(used) - 1]) + random.normal(0, 0.3, len(days))


def pump(random: Generator, days: Array) -> Array:
    """A pressure that is high while a pump runs, at no fixed hours."""
    switches = np.cumsum(random.uniform(0.5, 1.5, 80)) * days[-1] / 40
    return 2 + 3 * (switches.searchsorted(days) % 2) + random.normal(0, 0.08, len(days))


def tide(random: Generator, days: Array) -> Array:
    """Two tides that beat, and a surge."""
    waves = np.sin(TURN * days / 0.517525) + 0.35 * np.sin(TURN * days / 0.5 + 1)
    return waves + 0.2 * _weather(random, days, 2) + random.normal(0, 0.02, len(days))


KINDS: tuple[Callable[[Generator, Array], Array], ...] = (air, office, panels, river, silo, pump, tide)


def _faulty(name: str, random: Generator, clean: Array, start: int, stop: int) -> Array:
    size, rows = random.choice([-1, 1]) * random.uniform(1, 2.5) * np.ptp(clean), stop - start
    return {
        "spike": clean[start:stop] + size,
        "offset": clean[start:stop] + size,
        "dead": clean.min() - abs(size) / 2 + random.normal(0, abs(size) / 1000, rows),
        "frozen": np.full(rows, clean[start - 1]),
        "filled": np.linspace(clean[start - 1], clean[stop], rows + 2)[1:-1],
        "burst": clean[start:stop] + random.normal(0, abs(size) / 2, rows),
        "drift": clean[start:stop] + 1.5 * size * np.arange(1, rows + 1) / rows,
    }[name]


def make_log(seed: int, days: int | None = None) -> Log:
    """Four to twelve weeks, read every 15 to 60 minutes, with up to three faults that last up to three days."""
    random = np.random.default_rng([21, seed])
    kind, per_day = KINDS[seed % len(KINDS)], int(random.choice([24, 48, 96]))
    rows = per_day * (days or int(random.integers(28, 85)))
    clean = kind(random, np.arange(rows) / per_day)
    y, fault, faults = clean.copy(), np.zeros(rows, int), list(random.choice(FAULTS, random.integers(4)))
    for number, (name, fifth) in enumerate(zip(faults, random.permutation(4), strict=False), 1):
        start = int(rows * (0.1 + 0.2 * fifth + random.uniform(0, 0.05)))
        stop = start + (random.integers(1, 3) if name == "spike" else int(per_day * random.uniform(1.5, 3)))
        y[start:stop], fault[start:stop] = _faulty(name, random, clean, start, stop), number
        if name == "drift":  # no one can tell where it began
            fault[start : (2 * start + stop) // 3] = UNSCORED
    time = np.datetime64("2025-03-03", "s") + np.arange(rows) * (86_400 // per_day)
    return Log(kind.__name__, time, y, per_day, fault, faults)
