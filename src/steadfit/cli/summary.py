"""What a command found, as facts for `--json` and as lines for a person."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from steadfit.cli.facts import Facts, clipping, counts_of, totals_of
from steadfit.cli.terminal import show, show_json
from steadfit.cli.verdicts import Outcome
from steadfit.files.bundle import Bundle
from steadfit.files.events import Events
from steadfit.files.model.stored_types import model_name
from steadfit.files.names import listed
from steadfit.files.read.dataset import Dataset
from steadfit.files.verdicts import SKIPPED

MOST_LISTED = 8  # suspect regions or stuck values of one model in the text; --json has them all
EVENTS_IN_TEXT, EVENTS_IN_JSON = 5, 20  # the largest; --events has them all
LINKS = {"log": "log: the effects multiply", "logit": "logit: the effects multiply the odds"}
USAGE = {
    "--wrap": "--wrap, the length of a full turn,",
    "--outliers": "--outliers above or below",
    "--lipschitz": "--lipschitz, the steepest believable slope,",
}
GLOSSES = {  # the reasons of rows in time, whose names do not say enough
    "spike": "leaps away from the rows around it",
    "offset": "a stretch that jumps away from the level and back",
    "dead": "a stretch that stands still at zero, at a limit or far off",
    "frozen": "a stretch that repeats the last reading",
    "filled": "a stretch that is perfectly straight",
    "burst": "a stretch that is far noisier than the rest",
    "drift": "a departure that grows until a jump takes it back",
    "shifted": "a stretch that stays on one side of the fit",
}


def summarise(data: Dataset, bundle: Bundle, outcome: Outcome) -> Facts:
    facts = {
        "files": [source.name for source in data.table.sources],
        "estimator": model_name(next(iter(bundle.models.values()))),
        "x": [column.name for column in data.inputs],
        "categories": {
            column.name: len(levels) for column, levels in zip(data.inputs, data.levels, strict=True) if levels
        },
        "y": data.label and data.label.name,
        "by": data.by,
        **counts_of(outcome.total),
    }
    facts |= (
        next(iter(outcome.each)) if data.by is None else totals_of(outcome.each.totals()) | {"models": outcome.each}
    )
    facts.pop("value", None)
    if hasattr(next(iter(bundle.examples)), "corridor_"):
        facts |= clipping(sum(own["clipped"] for own in outcome.each), outcome.total)
    if outcome.events:
        facts |= _events(outcome.events, data.by)
    return facts | {"notes": outcome.notes, "written": outcome.written}


def _events(events: Events, by: str | None) -> Facts:
    largest = events.written(events.largest(EVENTS_IN_JSON))
    return {
        "time": events.time.name,
        "event_count": len(events.table),
        "events": (largest if by else largest.drop("value")).to_dicts(),
    }


def print_summary(facts: Facts, verb: str, as_json: bool, aside: bool) -> None:
    if as_json:
        show_json(facts, aside)
    else:
        show(_lines(facts, verb), aside)


def _lines(facts: Facts, verb: str) -> Iterator[str]:
    files = facts["files"]
    by = f" for each {facts['by']}" if facts["by"] else ""
    source = files[0] if len(files) == 1 else f"{len(files):,} files"
    yield f"{verb} {facts['y']} against {', '.join(facts['x'])}{by} in {source}"
    yield ""
    skipped = {reason: count for reason, count in facts["reasons"].items() if reason in SKIPPED}
    flagged = {reason: count for reason, count in facts["reasons"].items() if reason not in SKIPPED}
    yield from _entry("Rows", [f"{facts['used']:,} used, {facts['skipped']:,} skipped{_causes(skipped)}"])
    yield from _entry("Flagged", [f"{facts['flagged']:,} ({percent(facts['flagged_share'])}){_causes(flagged)}"])
    yield from _entry("", [f"{reason}: {GLOSSES[reason]}" for reason in flagged if reason in GLOSSES])
    if (clipped := facts.get("clipped")) is not None:
        share = percent(facts["clipped_share"])
        yield from _entry("Clipped", [f"{clipped:,} ({share}) of the predictions were moved into the corridor"])
    if categories := [f"{name} ({count:,} levels)" for name, count in facts["categories"].items()]:
        yield from _entry("Categories", [", ".join(_capped(categories))])
    if outside := facts["outside"]:
        share = percent(outside / facts["rows"])
        yield from _entry("Outside", [f"{outside:,} ({share}) lie outside the data of the fit, and were not judged"])
    if facts["by"]:
        yield from _entry("Total", [_balance(facts)])
        models = facts["models"].notable()
        if len(models) < len(facts["models"]):
            which = f"below, the {len(models):,} with the largest flagged share; --json has them all"
            yield from _entry("Models", [f"{len(facts['models']):,}: {which}"])
        yield from _table(facts["by"], models)
        alike = defaultdict(list)
        for own in models:
            alike[tuple(_findings(own))].append(own["value"])
        for findings, values in alike.items():
            yield from ["", f"  {facts['by']} {', '.join(values)}", *findings] if findings else []
    else:
        yield from _entry("Noise", [f"{figure(facts['noise'], 3)} (typical standard deviation of a good row)"])
        if "moved" in facts:
            moved = f"{figure(facts['moved'], 3)} from the trusted fit (root mean square)"
            yield from _entry("Moved", [f"{moved}, without the {facts['left_out']:,} rows that it rejects"])
        if budget := facts.get("budget"):
            yield from _entry(
                "Certified", [f"against {budget:,} bad row{'s' * (budget > 1)}; predict --proved gives the range"]
            )
        if facts.get("suspect_regions") == [] and facts["estimator"] == "SteadyRegressor":
            yield from _entry("Suspect regions", ["none"])
        yield from _findings(facts)
    if "events" in facts:
        yield from ["", *_event_lines(facts)]
    closing = list(facts["notes"])
    if saved := [path for path in facts["written"].values() if path != "-"]:
        closing.append(f"Saved {', '.join(saved)}")
    yield from ["", *closing] if closing else []


def _event_lines(facts: Facts) -> Iterator[str]:
    count, shown = facts["event_count"], facts["events"][:EVENTS_IN_TEXT]
    yield from _entry("Events", [f"{count:,}" + "; the largest:" * (count > len(shown)) if count else "none"])
    if not shown:
        return
    dated = "T" in str(shown[0]["start"])
    rows = [[facts["time"], "rows", f"excess ({facts['y']}{' x h' * dated})", "reason", facts["by"] or ""]]
    for event in shown:
        ends = [end.replace("T", " ") if dated else f"{end:.12g}" for end in (event["start"], event["end"])]
        if dated and all(end[16:] == ":00" for end in ends):
            ends = [end[:16] for end in ends]
        excess = f"{float(figure(event['excess'], 4)):+,.12g}"
        rows.append(
            [" to ".join(dict.fromkeys(ends)), f"{event['rows']:,}", excess, event["reason"], event.get("value", "")]
        )
    yield from (f"    {line}" for line in _aligned(rows, "<>><<"))


def _aligned(rows: Sequence[Sequence[str]], sides: str) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(f"{cell:{side}{width}}" for cell, side, width in zip(row, sides, widths, strict=True)).rstrip()


def _entry(title: str, lines: Sequence[str]) -> Iterator[str]:
    for number, line in enumerate(lines):
        yield f"  {'' if number else title:<18}{line}"


def _causes(counts: dict[str, int]) -> str:
    if len(counts) == 1:
        return f": {next(iter(counts))}"
    return ": " * bool(counts) + ", ".join(f"{count:,} {reason}" for reason, count in counts.items())


def _findings(facts: Facts) -> Iterator[str]:
    regions = sorted(facts.get("suspect_regions", ()), key=lambda region: -region["rows"])
    yield from _entry("Suspect regions", _capped([_region(region) for region in regions]))
    if stuck := facts.get("stuck_values"):
        yield from _entry("Stuck at", [", ".join(_capped([f"{value:.10g}" for value in stuck]))])
    if idle := facts.get("idle_inputs"):
        yield from _entry("No effect found", [", ".join(idle)])
    if link := LINKS.get(facts.get("link", "")):
        yield from _entry("Link", [link])
    if seasons := facts.get("seasons"):
        yield from _entry("Seasons", [f"{', '.join(season['name'] for season in seasons)} along {seasons[0]['along']}"])
    jumps = sorted(facts.get("jumps", ()), key=lambda jump: -abs(jump["size"]))
    yield from _entry("Level shifts", _capped([_jump(jump) for jump in jumps]))
    for doubt in facts.get("doubts", ()):
        where = [f"at {_place(doubt)}"] if doubt["along"] else []
        settle = [f"{USAGE.get(doubt['option'], doubt['option'])} would settle it"] if doubt["option"] else []
        yield from _entry("Two explanations" if settle else "In doubt", [doubt["message"], *where, *settle])


def _capped(items: list[str]) -> list[str]:
    return items if len(items) <= MOST_LISTED else [*items[:MOST_LISTED], f"and {len(items) - MOST_LISTED} more"]


def _jump(jump: Facts) -> str:
    return f"{'+' * (jump['size'] > 0)}{figure(jump['size'], 3)} at {jump['along']} {_span(jump['at'], jump['at'])}"


def _region(region: Facts) -> str:
    return f"{_place(region)}: {percent(region['rejected_share'])} of {region['rows']:,.0f} rows rejected"


def _place(box: Facts) -> str:
    def extent(name: str) -> str:
        return listed(box["levels"][name]) if name in box["levels"] else _span(box["low"][name], box["high"][name])

    return ", ".join(f"{name} {extent(name)}" for name in box["along"]) or "everywhere"


def _span(low: Any, high: Any) -> str:
    """With just enough digits to tell the ends apart."""
    if low is None or high is None:
        return f"up to {_span(high, high)}" if high is not None else "any" if low is None else f"from {_span(low, low)}"
    if isinstance(low, str):
        days = (np.datetime64(high) - np.datetime64(low)) / np.timedelta64(1, "D")
        return " to ".join(
            end[: 10 if days > 10 else 16 if days > 0.02 else 19].replace("T", " ")
            for end in dict.fromkeys((low, high))
        )
    if low == high:
        return f"{low:.10g}"
    digits = 3 + int(np.log10(max(abs(low), abs(high), high - low) / (high - low)))
    return f"{figure(low, digits)} to {figure(high, digits)}"


def _total(value: float) -> str:
    return f"{float(figure(value, 5)):,.12g}"


def _balance(facts: Facts) -> str:
    share = "" if facts["loss_share"] is None else f" ({facts['loss_share']:z.1%})"
    actual, expected, loss = (_total(facts[key]) for key in ("actual", "expected", "loss"))
    return f"{actual} against {expected} expected: a loss of {loss}{share}"


def _table(by: str, models: Sequence[Facts]) -> Iterator[str]:
    refits = ["left out", "moved"] * any("moved" in own for own in models)
    rows = [[by, "used", "skipped", "flagged", "share", "noise", "actual", "expected", "loss", *refits]]
    largest = max((abs(own["expected"]) for own in models), default=0)
    style = f"z,.{max(4 - int(np.floor(np.log10(largest))), 0)}f" if 1e-3 < largest < 1e15 else ".4g"
    for own in models:
        counts = (f"{own[key]:,}" for key in ("used", "skipped", "flagged"))
        totals = (format(own[key], style) for key in ("actual", "expected", "loss"))
        moved = [f"{own['left_out']:,}", figure(own["moved"], 3)] if refits else []
        rows.append([own["value"], *counts, percent(own["flagged_share"]), figure(own["noise"], 3), *totals, *moved])
    yield from ["", *(f"  {line}" for line in _aligned(rows, "<".ljust(len(rows[0]), ">")))]


def percent(share: float | None) -> str:
    return "-" if share is None else f"{100 * share:.2g}%" if 0 < share < 0.001 else f"{share:.1%}"


def figure(value: float, digits: int) -> str:
    """Rounded, and without an exponent at everyday sizes."""
    return f"{float(f'{value:.{digits}g}'):.15g}" if 1e-4 <= abs(value) < 1e15 else f"{value:.{digits}g}"
