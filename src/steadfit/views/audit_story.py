"""An audit in words and rounded numbers, as the terminal and the page both tell it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from functools import cached_property
from typing import Any

import numpy as np

from steadfit.audit.assessment import TAIL, Assessment, Finding
from steadfit.core.arrays import Array
from steadfit.files.bundle import Column
from steadfit.views.frame import DATE_RANGE, DAY
from steadfit.views.page import number

DIGITS = 3
MOST_NAMED = 3  # inputs whose radius is spelled out in a table's cell


def rounded(value: float, rounding: str) -> str:
    """A proved figure is rounded up and a found one down, so that both stay true."""
    if math.isinf(value):
        return "unbounded"
    return number(float(Context(DIGITS, rounding).create_decimal(repr(float(value)))), DIGITS)


def settings_in_use(model: Any) -> dict[str, Any]:
    """The numbers that a certificate against changed labels takes as fixed."""
    names = ("bandwidth", "threshold", "bound", "lipschitz", "grid_size", "parts")
    own = {name: value for name in names if (value := getattr(model, f"{name}_", None)) is not None}
    if getattr(model, "corrected_", False):
        own["domain"] = model.domain_
    return (settings_in_use(model.estimator_) if hasattr(model, "estimator_") else {}) | own


def _assumption(finding: Finding, stand_in: bool) -> str:
    """What a certificate against changed labels rests on, or that there is none."""
    if finding.proved is None:
        tuned = " while it chooses its settings from the labels" * hasattr(finding.model, "tuned_")
        return f"No proof covers this estimator{tuned}, so a fit that has one follows."
    settings = settings_in_use(finding.model)
    if list(settings) == ["parts"]:
        parts = settings["parts"]
        return f"The proof covers each part's tuning, for budgets under half of the number of parts, here {parts:,}."

    def spelled(value: Any) -> str:
        ends = (", ".join(f"{entry:.4g}" for entry in end) for end in np.atleast_2d(value))
        return " to ".join(f"({end})" if "," in end else end for end in ends)

    fixed = "; ".join(f"{name} {spelled(value)}" for name, value in settings.items())
    origin = " These were chosen from this file, and the proof says nothing about a fit that chooses them again."
    return f"The proof holds for a refit with the same settings: {fixed}.{origin * stand_in}"


def _position(column: Column, value: float) -> str:
    if column.kind == "date" and DATE_RANGE[0] < value < DATE_RANGE[1]:
        return str(np.datetime64(round(value), "s")).replace("T", " ").removesuffix(" 00:00:00")
    return f"{value:.7g}"


def _length(column: Column, value: float) -> str:
    if column.kind != "date":
        return number(value, DIGITS)
    unit, seconds = next((pair for pair in (("d", DAY), ("h", 3600), ("min", 60)) if value >= pair[1]), ("s", 1))
    return f"{number(value / seconds, DIGITS)}{unit}"


@dataclass(frozen=True, eq=False)
class Section:
    """One estimator under one kind of attack."""

    title: str
    finding: Finding
    size_name: str
    sizes: list[str]
    notes: list[str]

    @property
    def rows(self) -> list[list[str]]:
        """The size of the attack, then found and proved for each place."""
        found, proved = self.finding.found, self.finding.proved

        def pair(step: int, place: int) -> list[str]:
            proof = "no proof" if proved is None else rounded(proved[step, place], ROUND_CEILING)
            return [rounded(found[step, place], ROUND_FLOOR), proof]

        return [[size, *pair(step, 0), *pair(step, 1)] for step, size in enumerate(self.sizes)]


@dataclass(frozen=True, eq=False)
class Story:
    assessment: Assessment
    inputs: Sequence[Column]
    label: Column
    source: str
    skipped: int

    @property
    def title(self) -> str:
        names = [column.name for column in self.inputs]
        return f"{self.label.name} against {', '.join(names) if len(names) <= MOST_NAMED else f'{len(names)} inputs'}"

    @property
    def counts(self) -> str:
        return f"{len(self.assessment.y):,} rows used, {self.skipped:,} skipped"

    def _each(self, show: Any, values: Array) -> str:
        return ", ".join(f"{c.name} = {show(c, value)}" for c, value in zip(self.inputs, values, strict=True))

    @property
    def guide(self) -> list[str]:
        probes = self.assessment.probes
        return [
            f"Each figure is how far a prediction of {self.label.name} moves. Found is the worst attack that a search "
            "came upon, so a better attacker may do more. Proved is a limit that no attack can pass.",
            f"The point is {self._each(_position, probes[0])}. The worst row is the worst of that point and "
            f"{len(probes) - 1} rows spread over the data, without the outer {TAIL:.0%} at each end of an input.",
            f"The search moves a label by up to about {rounded(self.assessment.shift, ROUND_CEILING)}. "
            "The proofs allow any label.",
        ]

    @cached_property
    def sections(self) -> list[Section]:
        return [*map(self._changed_labels, self.assessment.labels), self._moved_inputs()]

    def _changed_labels(self, finding: Finding) -> Section:
        done, stand_in = self.assessment, finding is not self.assessment.labels[0]
        notes = [f"It predicts {number(finding.predicted[0])} at the point. {_assumption(finding, stand_in)}"]
        if finding.attack and finding.attack.damage and finding.attacked is not None:
            weakest = self._each(_position, done.probes[np.abs(finding.attacked - finding.predicted).argmax()])
            notes.append(f"The worst attack found ({finding.attack.strategy}) did most at {weakest}.")
        sizes = [f"{budget:,} ({100 * budget / len(done.y):.3g}%)" for budget in done.budgets]
        return Section(
            f"Changed labels: {finding.name}{' with fixed settings' * stand_in}",
            finding,
            "labels changed",
            sizes,
            notes,
        )

    def _moved_inputs(self) -> Section:
        done, notes = self.assessment, []
        radii = [threat.reach(len(self.inputs)) for threat in done.threats]
        if len(self.inputs) == 1:
            name, sizes = f"{self.inputs[0].name} off by", [_length(self.inputs[0], radius[0]) for radius in radii]
        else:
            name, sizes = "share of the radius", [f"{100 * r.max() / (radii[-1].max() or 1):g}%" for r in radii]
            norm = getattr(done.threats[-1], "p", None)
            notes.append(
                f"The radius is {self._each(_length, radii[-1])}" + (f", in the {norm:g}-norm." if norm else ".")
            )
        if done.inputs.refusal:
            notes.append(f"Nothing is proved: {done.inputs.refusal}.")
        return Section(f"Moved inputs: {done.inputs.name}", done.inputs, name, sizes, notes)
