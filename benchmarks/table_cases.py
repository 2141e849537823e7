"""Made-up tables with the traits of real ones: many inputs of few values, text, and inputs that go together."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator

from benchmarks.methods import Array
from benchmarks.problems import TURN


def _category(random: Generator, name: str, levels: int, rows: int) -> tuple[pd.Categorical, Array]:
    """Text whose later levels are rarer, and an effect of each row's level."""
    codes = (levels * random.random(rows) ** 2).astype(int)
    return pd.Categorical.from_codes(codes, [f"{name} {k}" for k in range(levels)]), random.normal(size=levels)[codes]


def survey(random: Generator, rows: int) -> tuple[pd.DataFrame, Array]:
    """Nine answers on scales of 2 to 12 points, which share a hidden trait. Three have no effect."""
    trait, points = random.normal(size=(rows, 1)), np.array([2, 4, 5, 5, 6, 6, 6, 7, 12])
    shares = 1 / (1 + np.exp(-trait - 1.2 * random.normal(size=(rows, len(points)))))
    answers = np.floor(shares * points)
    a, b, c, d, e, f = (answers / (points - 1)).T[[0, 2, 3, 5, 7, 8]]
    truth = 0.6 * a + 2 * b**2 - np.sqrt(c) + np.sin(3 * d) + 1.5 * e * f
    return pd.DataFrame(answers).add_prefix("answer_"), truth


def prices(random: Generator, rows: int) -> tuple[pd.DataFrame, Array]:
    """A rounded weight, three lengths that nearly repeat it, two idle measures and three grades."""
    weight = np.exp(random.normal(-0.4, 0.55, rows)).round(2)
    columns = {"weight": weight}
    columns |= {name: (6 * np.cbrt(weight) + random.normal(0, 0.08, rows)).round(2) for name in ("x", "y", "z")}
    columns |= {"depth": random.normal(62, 1.4, rows).round(1), "top": random.normal(57, 2, rows).round()}
    truth = 1.7 * np.log(weight) + 0.3 * (weight >= 1)
    for name, levels in {"cut": 5, "colour": 7, "clarity": 8}.items():
        columns[name], effect = _category(random, name, levels, rows)
        truth += 0.3 * effect * (1 + 0.5 * np.log(weight) * (name == "clarity"))
    return pd.DataFrame(columns), truth


def rentals(random: Generator, rows: int) -> tuple[pd.DataFrame, Array]:
    """Calendar columns and rounded weather. Working days have rush hours, and other days one broad peak."""
    hour, weekday, month = (random.integers(count, size=rows) for count in (24, 7, 12))
    holiday, year = random.random(rows) < 0.03, random.integers(2, size=rows)
    working = (weekday < 5) & ~holiday
    heat = (15 - 10 * np.cos(TURN * month / 12) + random.normal(0, 4, rows)).round()
    felt, damp, wind = (
        (heat + random.normal(0, 1.5, rows)).round(),
        random.integers(20, 101, rows),
        random.poisson(6, rows),
    )
    sky, effect = _category(random, "sky", 4, rows)
    rush = np.exp(-((hour - 8) ** 2) / 2) + np.exp(-((hour - 17.5) ** 2) / 4)
    truth = np.where(working, 3 * rush, 2 * np.exp(-((hour - 14) ** 2) / 20)) - ((heat - 24) / 15) ** 2
    truth += 0.4 * year + 0.3 * effect - (damp / 100) ** 4
    calendar = {"hour": hour, "weekday": weekday, "month": month, "year": year, "holiday": holiday, "working": working}
    weather = {"heat": heat, "felt": felt, "damp": damp, "wind": wind}
    return pd.DataFrame(calendar | weather, dtype=float).assign(sky=sky), truth


def factory(random: Generator, rows: int) -> tuple[pd.DataFrame, Array]:
    """Four numeric columns and four of text, with up to 200 levels. One of each kind has no effect."""
    columns, effects = {name: random.random(rows) for name in ("hour", "load", "age", "idle")}, {}
    for name, levels in {"shift": 3, "site": 12, "product": 200, "clerk": 30}.items():
        columns[name], effects[name] = _category(random, name, levels, rows)
    truth = np.sin(TURN * columns["hour"]) + np.exp(-3 * columns["age"]) + (2 + effects["shift"]) * columns["load"] ** 2
    return pd.DataFrame(columns), truth + effects["site"] + 0.5 * effects["product"]


class Table(NamedTuple):
    make: Callable[[Generator, int], tuple[pd.DataFrame, Array]]  # gives the inputs and the truth for so many rows
    rows: int


TABLES = {
    "survey": Table(survey, 6000),
    "prices": Table(prices, 50_000),
    "rentals": Table(rentals, 17_000),
    "factory": Table(factory, 20_000),
}
