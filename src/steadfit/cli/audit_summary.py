"""What an audit found, as facts for `--json` and as lines for a person."""

import textwrap
from collections.abc import Iterator
from typing import Any

from steadfit.audit.assessment import PLACES, Finding
from steadfit.views.pages.audit_story import Section, Story, settings_in_use

LINE = 100  # characters


def _damage(finding: Finding, sizes: list[dict[str, Any]]) -> dict[str, Any]:
    def pair(step: int, place: int) -> dict[str, Any]:
        proved = None if finding.proved is None else finding.proved[step, place]
        return {"found": finding.found[step, place], "proved": "unbounded" if proved == float("inf") else proved}

    return {
        "estimator": finding.name,
        "prediction": finding.predicted[0],
        "refusal": finding.refusal,
        "damage": [size | {name: pair(i, j) for j, name in enumerate(PLACES)} for i, size in enumerate(sizes)],
    }


def facts_of(story: Story) -> dict[str, Any]:
    done, names = story.assessment, [column.name for column in story.inputs]
    budgets = [{"budget": budget, "share": budget / len(done.y)} for budget in done.budgets]
    radii = [{"radius": dict(zip(names, threat.reach(len(names)), strict=True))} for threat in done.threats]
    return {
        "answer": " ".join(story.answer),
        "estimator": done.inputs.name,
        "x": names,
        "y": story.label.name,
        "used": len(done.y),
        "skipped": story.skipped,
        "point": dict(zip(names, done.probes[0], strict=True)),
        "refit_differs_by": done.drift,
        "probed_rows": len(done.probes) - 1,
        "changed_labels": [
            _damage(finding, budgets)
            | {
                "fixed_settings": settings_in_use(finding.model) if finding.proved is not None else None,
                "worst_attack": finding.attack and finding.attack.strategy,
            }
            for finding in done.labels
        ],
        "moved_inputs": _damage(done.inputs, radii),
    }


def _table(section: Section) -> Iterator[str]:
    rows = [[section.size_name, "found", "proved", "found", "proved"], *section.rows]
    first, width = max(len(row[0]) for row in rows), 3 + max(len(cell) for row in rows for cell in row[1:])
    yield " " * (2 + first) + "at the point".rjust(2 * width) + "at the worst row".rjust(2 * width)
    for size, *cells in rows:
        yield "  " + size.rjust(first) + "".join(cell.rjust(width) for cell in cells)


def lines_of(story: Story) -> Iterator[str]:
    yield f"Audited {story.title} in {story.source}: {story.counts}"
    yield ""
    for sentence in story.answer:
        yield from textwrap.wrap(sentence, LINE)
    yield ""
    for sentence in story.guide:
        yield from textwrap.wrap(sentence, LINE)
    for section in story.sections:
        yield from ["", section.title, *_table(section)]
        for note in section.notes:
            yield from textwrap.wrap(note, LINE, initial_indent="  ", subsequent_indent="  ")
