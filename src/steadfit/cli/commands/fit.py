"""steadfit fit"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from steadfit.cli import options as shared
from steadfit.cli.options import COLUMNS, ESTIMATOR, HINTS, OUTPUTS, option
from steadfit.cli.terminal import progress

MOST_WARNINGS = 5  # in the summary: with --by, every model may have one


class Side(StrEnum):
    both = "both"
    above = "above"
    below = "below"


class LinkName(StrEnum):
    auto = "auto"
    identity = "identity"
    log = "log"
    logit = "logit"


class Peaks(StrEnum):
    above = "above"
    below = "below"


class Beyond(StrEnum):
    hold = "hold"
    linear = "linear"
    nan = "nan"
    raise_ = "raise"


By = Annotated[str | None, option("--by", "COL", COLUMNS, "Fit one model for each value, such as each turbine.")]
Groups = Annotated[
    str | None, option("--groups", "COL", COLUMNS, "Each row's episode (day, device), so that none outvotes the rest.")
]
Weights = Annotated[str | None, option("--weights", "COL", COLUMNS, "Each row's weight; 0 leaves it out.")]
Categorical = Annotated[
    list[str] | None, option("--categorical", "COL", COLUMNS, "An input whose numbers are codes. Repeat for more.")
]
Model = Annotated[Path | None, option("--model", "FILE", OUTPUTS, "Save the model for predict, screen and table.")]
Outliers = Annotated[Side | None, option("--outliers", None, HINTS, "The side of the curve on which bad rows lie.")]
Monotone = Annotated[list[str] | None, option("--monotone", "[COL=]up|down", HINTS, "The curve only rises or falls.")]
Bounds = Annotated[
    tuple[float, float] | None,
    option("--bounds", "LOW HIGH", HINTS, "The curve stays between these; inf for no limit."),
]
Period = Annotated[list[str] | None, option("--period", "[COL=]LENGTH", HINTS, "The curve repeats: 360, or 1d or 1y.")]
Seasons = Annotated[
    str | None, option("--seasons", "auto|none|LENGTH,...", HINTS, "Cycles along time, on top of a trend: 1d,1w.")
]
Zone = Annotated[str | None, option("--zone", "NAME", HINTS, "The clock that routines follow: Europe/Berlin.")]
Link = Annotated[LinkName | None, option("--link", None, HINTS, "Whether effects add, multiply, or multiply odds.")]
Wrap = Annotated[float | None, option("--wrap", "TURN", HINTS, "The label is an angle with this full turn: 360.")]
Bandwidth = Annotated[list[str] | None, option("--bandwidth", "[COL=]LENGTH", HINTS, "How far to smooth.")]
Lipschitz = Annotated[list[str] | None, option("--lipschitz", "[COL=]SLOPE", HINTS, "The steepest believable slope.")]
Extrapolate = Annotated[Beyond | None, option("--extrapolate", None, HINTS, "What to predict outside the data.")]
Budget = Annotated[
    str | None, option("--budget", "N|N%", ESTIMATOR, "Prove how far this many bad rows can move the fit: 1%.")
]
Like = Annotated[
    Path | None,
    option("--like", "MODEL", ESTIMATOR, "A trusted fit: leave out the rows that it flags, or certify around it."),
]
Baseline = Annotated[
    Peaks | None, option("--baseline", None, ESTIMATOR, "Fit the slow curve under peaks (above) or over dips (below).")
]
Seed = Annotated[int | None, option("--seed", "N", ESTIMATOR, "Salts the choice of sampled rows.")]
Jobs = Annotated[int | None, option("--jobs", "N", ESTIMATOR, "Cores for the fit; by default all.")]


def _estimator(name: str, settings: list[str] | None, baseline: Peaks | None, plain: bool, like: Any) -> Any:
    """The `plain` default is spared the import of scikit-learn. With `like`, it starts from that model's settings."""
    from steadfit.cli.settings import make_estimator, with_settings
    from steadfit.estimators.steady._fitter import SteadyFitter

    if baseline:
        from steadfit.estimators.baseline import BaselineRegressor

        return BaselineRegressor(peaks=baseline.value)
    if like is not None:
        from steadfit.wrappers.certified import refit_of

        return with_settings(refit_of(like).set_params(categorical=None, n_jobs=None), settings)
    return SteadyFitter() if plain else make_estimator(name, settings)


def _budget(text: str | None, name: str, settings: list[str] | None) -> float:
    """That of --budget or of --estimator certified; 0 for none."""
    from steadfit.cli.settings import make_estimator

    if text is None:
        certified = name.lower() in ("certified", "certifiedregressor")
        text = str(make_estimator(name, settings).budget) if certified else None
    if text is not None and not shared.rows_or_share(text):
        raise ValueError(f"--budget must be a number of rows above 0, or a share such as 1%, got {text!r}")
    return 0 if text is None else shared.rows_or_share(text)


def fit(
    context: typer.Context,
    files: shared.Files,
    x: shared.Inputs = None,
    y: shared.Label = None,
    by: By = None,
    groups: Groups = None,
    weights: Weights = None,
    categorical: Categorical = None,
    time: shared.Time = None,
    out: shared.Out = None,
    events: shared.Events = None,
    model: Model = None,
    plot: shared.Plot = None,
    report: shared.Report = None,
    as_json: shared.Json = False,
    level: shared.Level = shared.DEFAULT_LEVEL,
    false_alarms: shared.FalseAlarms = None,
    missing: shared.Missing = None,
    decimal: shared.Decimal = None,
    date_order: shared.DateOrder = None,
    encoding: shared.Encoding = "utf-8",
    sheet: shared.Sheet = None,
    header: shared.Header = None,
    outliers: Outliers = None,
    monotone: Monotone = None,
    bounds: Bounds = None,
    period: Period = None,
    seasons: Seasons = None,
    zone: Zone = None,
    link: Link = None,
    wrap: Wrap = None,
    bandwidth: Bandwidth = None,
    lipschitz: Lipschitz = None,
    extrapolate: Extrapolate = None,
    budget: Budget = None,
    like: Like = None,
    baseline: Baseline = None,
    name: shared.Estimator = "steady",
    settings: shared.Settings = None,
    seed: Seed = None,
    jobs: Jobs = None,
) -> None:
    """Fit a curve or surface to a table, and find the rows that are wrong."""
    from steadfit.cli.reading import file_format, protecting, read_dataset, read_for_model, read_trusted, roles_like
    from steadfit.cli.settings import (
        apply_hints,
        certified,
        direction,
        length,
        per_input,
        periods,
        slope,
    )
    from steadfit.cli.summary import print_summary, summarise
    from steadfit.cli.verdicts import Results
    from steadfit.files.model.archive import save_bundle
    from steadfit.files.read.dataset import Roles
    from steadfit.files.read.levels import case_notes
    from steadfit.files.read.table import expand

    if not (like or (x and y)):
        raise ValueError(f"Missing option '{'--y' if x else '--x'}'.")
    alarms = shared.alarm_share(false_alarms)
    allowed, x = _budget(budget, name, settings), x or []
    if baseline and (name != "steady" or settings or budget or like or categorical or len(x) > 1):
        raise ValueError("--baseline takes one --x, and none of --estimator, --set, --budget, --like and --categorical")
    if like and categorical:
        raise ValueError("--like says which inputs are categories: leave out --categorical")
    trusted = read_trusted(like) if like else None
    files, form = expand(files), file_format(missing, decimal, date_order, encoding, sheet, header, allowed)
    with protecting(files, *filter(None, [like])) as outputs:
        results = Results(outputs, out, plot, report, shared.band_level(level), events)
        staged_model = model and outputs.stage(model)
        steady = name.lower() in ("steady", "steadyregressor") and not baseline
        if categorical and not steady:
            raise ValueError(f"--estimator {name} does not take --categorical")
        declared = dict.fromkeys(categorical or (), ())
        roles = Roles(x, y, weights, groups, by, time=time, categories=declared, find_categories=steady)
        reading = (
            read_for_model(files, trusted, roles_like(trusted, roles), form)
            if trusted
            else read_dataset(files, roles, form)
        )
        with reading as data:
            from steadfit.core.runtime.precompile import listed, precompile  # late, so a bad file is refused at once
            from steadfit.files.fitting import check_columns, fit_table
            from steadfit.files.read.zones import named_zones

            if zone is not None:
                data.zones = named_zones(zone, data.zones)
            example = next(iter(trusted.examples)) if trusted and steady else None
            estimator = _estimator(name, settings, baseline, steady and not settings and not allowed, example)
            check_columns(estimator, weights is not None, groups is not None)
            if getattr(estimator, "categorical", None) is not None:
                raise ValueError("name a category with --categorical COL, not with --set")
            hints = {
                "categorical": (
                    "--categorical",
                    [j for j, levels in enumerate(data.levels) if levels and steady] or None,
                ),
                "outliers": ("--outliers", outliers and outliers.value),
                "monotone": ("--monotone", per_input("--monotone", monotone, data.inputs, direction)),
                "bounds": ("--bounds", bounds),
                "link": ("--link", link and link.value),
                "wrap": ("--wrap", wrap),
                "period": ("--period", per_input("--period", period, data.inputs, length)),
                "seasons": ("--seasons", None if seasons is None else periods(seasons, data.inputs)),
                "bandwidth": ("--bandwidth", per_input("--bandwidth", bandwidth, data.inputs, length)),
                "lipschitz": ("--lipschitz", per_input("--lipschitz", lipschitz, data.inputs, slope)),
                "extrapolate": ("--extrapolate", extrapolate and extrapolate.value),
                "random_state": ("--seed", seed),
                "n_jobs": ("--jobs", None if by and not hasattr(estimator, "n_jobs") else jobs),
            }
            apply_hints(estimator, hints)
            estimator = certified(estimator, allowed, bool(trusted)) if allowed else estimator
            if trusted and not hasattr(estimator, "like"):
                raise ValueError("--like needs the default estimator, --budget or --estimator spline")
            warned: list[str] = []
            with progress("Fitting", None if data.small else data.table) as advance:
                precompile(listed("curve") if steady else [], jobs)
                bundle = fit_table(estimator, data, advance, jobs, warned.append, trusted.models if trusted else None)
            inherited = trusted.options.get("missing", ()) if trusted else ()
            bundle.options["missing"] = list(dict.fromkeys([*form.missing, *inherited]))
            if choices := data.choices:
                bundle.options["choices"] = choices
            if time and data.time:
                bundle.options["time"] = data.time.name
            if staged_model:
                save_bundle(bundle, staged_model)
            notes = [f"Warning: {message}." for message in warned[:MOST_WARNINGS]]
            notes += [f"And {len(warned) - MOST_WARNINGS:,} more warnings."] * (len(warned) > MOST_WARNINGS)
            notes += case_notes(data.by, bundle.models) if data.by else []
            outcome = results.produce(
                data, bundle, context.obj, fitted=True, notes=notes, jobs=jobs, false_alarms=alarms
            )
            outcome.written |= {"model": str(model)} if model else {}
            facts = summarise(data, bundle, outcome)
    print_summary(facts, "Fitted", as_json, results.aside)
