"""Attacks on a regression model, and proofs of what no attack can do.

`poison`, `evade`, `found_range` and the risks search, so they give lower bounds on the harm. `prediction_range` and
`poisoning_range` prove upper bounds, or refuse.
"""

from steadfit.audit.attacks.evasion import evade, found_range
from steadfit.audit.attacks.poison import poison
from steadfit.audit.attacks.tampering import Poisoned
from steadfit.audit.certificates.poisoning import poisoning_range, rows_needed
from steadfit.audit.certificates.ranges import prediction_range
from steadfit.audit.risks import (
    adversarial_risk,
    adversarial_scorer,
    distributional_risk,
    output_aware_risk,
    swing,
    trades_risk,
)
from steadfit.audit.threats import Ball, Segment, Threat

__all__ = [
    "Ball",
    "Poisoned",
    "Segment",
    "Threat",
    "adversarial_risk",
    "adversarial_scorer",
    "distributional_risk",
    "evade",
    "found_range",
    "output_aware_risk",
    "poison",
    "poisoning_range",
    "prediction_range",
    "rows_needed",
    "swing",
    "trades_risk",
]
