"""Series and tables whose truth is known."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

HOUR, DAY, WEEK = 3600.0, 86_400.0, 604_800.0
SITES = {"east": -1.0, "north": 0.0, "south": 0.5, "west": 1.5}


def cosine(rows, inputs=1, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.random((rows, inputs))
    return X, np.cos(5 * X[:, 0]) + 0.2 * rng.normal(size=rows)


def wandering(rng, rows, memory):
    """AR(1) noise of variance 1, whose correlation falls to 1/e over `memory` rows."""
    kept = np.exp(-1 / memory)
    return lfilter([np.sqrt(1 - kept**2)], [1, -kept], rng.normal(size=rows + 500))[500:]


def dates(seconds):
    return pd.DataFrame({"time": np.datetime64("2024-01-01", "ms") + np.rint(1000 * seconds).astype("m8[ms]")})


def daily(seconds):
    return 2 * np.sin(2 * np.pi * seconds / DAY) + 0.7 * np.cos(4 * np.pi * seconds / DAY)


def weekly(seconds):
    return np.sin(2 * np.pi * seconds / WEEK)


def load_curve(seconds):
    return 20 + seconds / (60 * DAY) + daily(seconds) + weekly(seconds)


def sensor_log(days=70, step=HOUR, wander=0.0, seed=0):
    """The seconds, and labels with noise of 0.2 around `load_curve`."""
    rng, seconds = np.random.default_rng(seed), np.arange(0, days * DAY, step)
    noise = rng.normal(0, 0.2, len(seconds)) + wander * wandering(rng, len(seconds), 10)
    return seconds, load_curve(seconds) + noise


def table(rows=1500, holes=0.0, seed=0):
    """A frame, labels with noise of 0.1, and their truth. Holes hide a share of `x` and of `site`."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x": rng.random(rows), "z": rng.random(rows), "site": rng.choice(list(SITES), rows)})
    truth = (0.5 * np.sin(5 * X.x) + 2 * X.z**2 + X.site.map(SITES)).to_numpy(float)
    for name in ("x", "site"):
        X.loc[rng.random(rows) < holes, name] = np.nan
    return X, truth + rng.normal(0, 0.1, rows), truth


def site_log(rows, step, seed=0):
    """A daily cycle beside a category and a number with holes. One label in 31 is 8 too high."""
    rng, seconds = np.random.default_rng(seed), step * np.arange(rows)
    X = dates(seconds).assign(site=rng.choice(list(SITES), rows), x=rng.random(rows))
    truth = daily(seconds) + (X.site.map(SITES) + 0.5 * X.x).to_numpy(float)
    X.loc[rng.random(rows) < 0.05, "x"] = np.nan
    return X, truth + rng.normal(0, 0.2, rows) + 8 * (np.arange(rows) % 31 == 7), truth


def rms(values):
    return float(np.sqrt(np.mean(np.square(values))))
