"""An audit in words and rounded numbers, as the terminal and the page both tell it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from functools import cached_property
from typing import Any

import numpy as np

from steadfit.audit.assessment import TAIL, Assessment, Finding
from steadfit.audit.certificates.poisoning import has_inner_proof, scales_itself
from steadfit.core.arrays import Array
from steadfit.files.bundle import Column
from steadfit.views.pages.page import number
from steadfit.views.plots.frame import DATE_RANGE, DAY
from steadfit.wrappers.certified import CertifiedRegressor

DIGITS = 3
MOST_NAMED = 3  # inputs whose radius is spelled out in a table's cell


def rounded(value: float, rounding: str) -> str:
    """A proved figure is rounded up and a found one down, so that both stay true."""
    if math.isinf(value):
        return "unbounded"
    return number(float(Context(DIGITS, rounding).create_decimal(repr(float(value)))), DIGITS)


def settings_in_use(model: Any) -> dict[str, Any]:
    """The numbers that a certificate against changed labels takes as fixed."""
    if type(model) is CertifiedRegressor:
        inner = settings_in_use(model.estimator_) if has_inner_proof(model) else {}
        metric = {"scale": model.scale_} if model.lipschitz_ is None else {"lipschitz": model.lipschitz_}
        metric = {} if scales_itself(model) else metric  # the proof covers that choice
        inner = {f"estimator__{name}": value for name, value in inner.items()}
        return {"budget": model.budget} | ({} if model.n_features_in_ == 1 and "scale" in metric else metric) | inner
    names = ("bandwidth", "threshold", "bound", "lipschitz", "grid_size", "parts")
    own = {name: value for name in names if (value := getattr(model, f"{name}_", None)) is not None}
    if getattr(model, "corrected_", False):
        own["domain"] = model.domain_
    return (settings_in_use(model.estimator_) if hasattr(model, "estimator_") else {}) | own


def _spelled(value: Any) -> str:
    """With every digit: a rounded setting would not be the proved one."""
    ends = (", ".join(repr(entry).removesuffix(".0") for entry in end) for end in np.atleast_2d(value).tolist())
    return " to ".join(f"({end})" if "," in end else end for end in ends)


def _assumption(finding: Finding, stand_in: bool) -> str:
    """What a certificate against changed labels rests on, or that there is none."""
    if finding.proved is None:
        tuned = " while it chooses its settings from the labels" * hasattr(finding.model, "tuned_")
        return f"No proof covers this estimator{tuned}, so fits that have one follow."
    settings = settings_in_use(finding.model)
    if list(settings) == ["parts"]:
        parts = settings["parts"]
        return f"The proof covers each part's tuning, for budgets under half of the number of parts, here {parts:,}."
    fixed = "; ".join(f"{name} {_spelled(value)}" for name, value in settings.items())
    if _covers_any_rows(finding.model):
        return (
            "The proof covers the inner fit's tuning, and rows that are added, removed, blank or moved. It holds for a "
            f"refit with the same settings: {fixed}."
        )
    fixed = fixed or "the knots, penalty and noise of like"
    origin = " These were chosen from this file, and the proof says nothing about a fit that chooses them again."
    return f"The proof holds for a refit with the same settings: {fixed}.{origin * stand_in}"


def _covers_any_rows(model: Any) -> bool:
    return type(model) is CertifiedRegressor and not has_inner_proof(model)


def _limit(finding: Finding) -> str:
    assert finding.proved is not None
    at_point, at_worst = (rounded(value, ROUND_CEILING) for value in finding.proved[-1])
    if at_point == "unbounded":
        return "no limit can be proved at this budget"
    elsewhere = ", but has no limit" if at_worst == "unbounded" else f" and {at_worst}"
    return f"it provably moves by at most {at_point} at the point{elsewhere} at the worst row"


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
    def answer(self) -> list[str]:
        """What the whole budget can do to the user's own fit, and what would limit that."""
        done, (own, *others) = self.assessment, self.assessment.labels
        at_point, at_worst = (rounded(value, ROUND_FLOOR) for value in own.found[-1])
        budget = done.budgets[-1]
        attack = (
            f"Changing {budget:,} label{'s' * (budget > 1)} ({100 * budget / len(done.y):.3g}%) moved your fit of "
            f"{self.label.name} by {at_point} at the point ({self._each(_position, done.probes[0])}) and by "
            f"{at_worst} at the worst row."
        )
        if own.proved is not None:
            return [f"{attack} Whatever those labels are, {_limit(own)}."]
        answer = [f"{attack} No proof limits it: another attack may do more."]
        if type(others[0].model) is CertifiedRegressor:
            clipped = int((others[0].predicted[1:] != own.predicted[1:]).sum())
            answer.append(
                f"With steadfit fit --budget {budget} (a CertifiedRegressor), {_limit(others[0])}. That changes "
                f"today's prediction at {clipped or 'none'} of the {len(done.probes) - 1} rows probed."
            )
        return answer

    @property
    def guide(self) -> list[str]:
        probes, drift = self.assessment.probes, self.assessment.drift
        refitted = (
            f"Fitted again to this file, without weights or groups, the saved model differs by up to "
            f"{number(drift, DIGITS)}. Changed labels are measured from that fit, and moved inputs on the saved one."
        )
        return [
            f"Each figure is how far a prediction of {self.label.name} moves. Found is the worst attack that a search "
            "came upon, so a better attacker may do more. Proved is a limit that no attack can pass.",
            f"The point is {self._each(_position, probes[0])}. The worst row is the worst of that point and "
            f"{len(probes) - 1} rows spread over the data, without the outer {TAIL:.0%} at each end of an input.",
            f"The search moves a label by up to about {rounded(self.assessment.shift, ROUND_CEILING)}. "
            "The proofs allow any number. A blank label removes its row, which only a proof that says so covers.",
            *[refitted] * (drift > 0),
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
        kind = " around your fit" if type(finding.model) is CertifiedRegressor else " with fixed settings"
        sizes = [f"{budget:,} ({100 * budget / len(done.y):.3g}%)" for budget in done.budgets]
        return Section(
            f"Changed labels: {finding.name}{kind * stand_in}",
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
