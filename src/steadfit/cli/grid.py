"""Reads the option --grid."""

import math
import re

import polars as pl

from steadfit.cli.settings import length, number
from steadfit.files.bundle import Column
from steadfit.files.read.spellings import read_date
from steadfit.files.write.lookup import Axis


def read_axis(text: str, column: Column) -> Axis:
    """VALUE, LOW..HIGH or LOW..HIGH..STEP. Between numbers, colons do as well. A category takes a level."""
    if column.kind == "category":
        return Axis(level=text)
    parts = re.split(r"\.\." if column.kind == "date" else r"\.\.|:", text)
    if len(parts) > 3 or "..." in text:
        raise ValueError(f"{text!r} is none of VALUE, LOW..HIGH and LOW..HIGH..STEP")
    ends = [_position(part.strip(), column) for part in parts[:2]]
    step = length(parts[2], column) if len(parts) == 3 else None
    if not 0 <= ends[-1] - ends[0] < math.inf or (step is not None and not 0 < step < math.inf):
        raise ValueError(f"{text!r} needs finite ends in increasing order, and a step above 0")
    return Axis(ends[0], ends[-1], step)


def _position(text: str, column: Column) -> float:
    if column.kind == "duration":
        return length(text, column)
    if column.kind != "date":
        return number(text)
    if (moment := read_date(pl.Series([text]))[0]) is None:
        raise ValueError(f"{column.name!r} holds dates, and {text!r} is no date like 2024-01-31")
    return moment
