"""The arguments and options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

COLUMNS, OUTPUTS, READING, HINTS, ESTIMATOR = "Columns", "Outputs", "Reading the file", "Hints", "Estimator"
DEFAULT_LEVEL = "95%"
FLAG = " "  # the metavar of an option that takes no value


def option(name: str, metavar: str | None, panel: str, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel=panel)


class DecimalMark(StrEnum):
    point = "point"
    comma = "comma"


class Order(StrEnum):
    dmy = "dmy"
    mdy = "mdy"
    ymd = "ymd"


class BandKind(StrEnum):
    observation = "observation"
    curve = "curve"


Files = Annotated[
    list[str],
    typer.Argument(metavar="FILE", help="CSV, .csv.gz, Parquet or .xlsx files, a pattern, or - for standard input."),
]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A file saved by fit --model, or by steadfit.save.")]

Inputs = Annotated[
    list[str] | None, option("--x", "COL", COLUMNS, "An input column: numbers, dates or text. Repeat for more.")
]
Label = Annotated[str | None, option("--y", "COL", COLUMNS, "The column to explain.")]
OtherInputs = Annotated[
    list[str] | None, option("--x", "COL", COLUMNS, "The input columns in order, if not named as in the model.")
]
Time = Annotated[
    str | None, option("--time", "COL", COLUMNS, "Each row's time, for events and shifts; by default a date input.")
]
OtherBy = Annotated[str | None, option("--by", "COL", COLUMNS, "The --by column, if not named as in the model.")]

Out = Annotated[str | None, option("--out", "CSV", OUTPUTS, "Write every row with its verdict; - for standard output.")]
OutOrStandard = Annotated[str, option("--out", "CSV", OUTPUTS, "Where to write; - is standard output.")]
Plot = Annotated[Path | None, option("--plot", "PNG", OUTPUTS, "Draw the fit (.png, .svg or .pdf).")]
Report = Annotated[Path | None, option("--report", "HTML", OUTPUTS, "Write a self-contained page.")]
Events = Annotated[
    str | None, option("--events", "CSV", OUTPUTS, "Write the flagged rows merged into events; - for standard output.")
]
Json = Annotated[bool, option("--json", FLAG, OUTPUTS, "Print the summary as JSON.")]
Level = Annotated[str, option("--level", "SHARE", OUTPUTS, "The coverage of the band from low to high.")]
FalseAlarms = Annotated[
    str | None, option("--false-alarms", "SHARE", OUTPUTS, "Flag the rows whose p-value is at most this: 0.1%.")
]
Band = Annotated[BandKind, option("--band", None, OUTPUTS, "Whether the band holds new rows or the true curve.")]
Gradient = Annotated[bool, option("--gradient", FLAG, OUTPUTS, "Add the slope along each input.")]
Proved = Annotated[bool, option("--proved", FLAG, OUTPUTS, "Add the proved range of a model fitted with --budget.")]

Missing = Annotated[
    list[str] | None, option("--missing", "CODE", READING, "A number or word that means no value. Repeat for more.")
]
Decimal = Annotated[DecimalMark | None, option("--decimal", None, READING, "The decimal mark, if it is ambiguous.")]
DateOrder = Annotated[Order | None, option("--date-order", None, READING, "The order in dates, if it is ambiguous.")]
Encoding = Annotated[str, option("--encoding", "NAME", READING, "The text encoding, such as cp1252.")]
Header = Annotated[str | None, option("--header", "A,B,...", READING, "The columns' names, if the file has none.")]
Sheet = Annotated[str | None, option("--sheet", "NAME", READING, "The sheet; by default the first with the columns.")]

ESTIMATORS = {
    "steady": "SteadyRegressor",
    "huber": "HuberKernelRegressor",
    "corrected": "LipschitzCorrectedRegressor",
    "partition": "PartitionMedianRegressor",
    "local": "LocalPolynomialRegressor",
    "piecewise": "PiecewisePolynomialRegressor",
    "adaptive": "AdaptivePolynomialRegressor",
    "spline": "HuberSplineRegressor",
    "certified": "CertifiedRegressor",
}
Estimator = Annotated[str, option("--estimator", "NAME", ESTIMATOR, f"One of {', '.join(ESTIMATORS)}.")]
Settings = Annotated[
    list[str] | None, option("--set", "NAME=VALUE", ESTIMATOR, "Any setting of the estimator. Repeat for more.")
]


def share(text: str, name: str) -> float:
    """From `5%` or `0.05`."""
    try:
        value = float(text.strip().removesuffix("%")) / (100 if text.strip().endswith("%") else 1)
    except ValueError:
        value = -1
    if not 0 <= value < 1:
        raise ValueError(f"{name} must be a share below 100%, such as 5% or 0.05, got {text!r}")
    return value


def rows_or_share(text: str) -> float:
    """The option --budget: a whole number of rows, or a share below 1. 0 if it is neither."""
    try:
        return int(text) if text.strip().isdecimal() else share(text, "--budget")
    except ValueError:
        return 0


def alarm_share(text: str | None) -> float | None:
    if text is None:
        return None
    if not (value := share(text, "--false-alarms")):
        raise ValueError("--false-alarms must be above 0")
    return value


def band_level(text: str) -> float:
    if not (level := share(text, "--level")):
        raise ValueError("--level must be above 0")
    return level
