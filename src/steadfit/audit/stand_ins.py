"""Fits with a proof against changed labels, for the audit of one that has none."""

from typing import Any

import numpy as np
from sklearn.base import clone

from steadfit.audit.certificates.poisoning import poisoning_range, refusal
from steadfit.audit.certificates.poisoning_huber import is_bounded
from steadfit.core.arrays import Array
from steadfit.core.certified.corridor_plan import ROWS_PER_CHANGE
from steadfit.papers.zhao_wan.corrected_regressor import LipschitzCorrectedRegressor
from steadfit.papers.zhao_wan.huber_regressor import HuberKernelRegressor
from steadfit.wrappers.certified import CertifiedRegressor
from steadfit.wrappers.huber_spline import HuberSplineRegressor

WIDENINGS = (1, 2, 4, 8, 16)  # of the tuned bandwidth: more come closer to the best one, and each costs a certificate
SPARED = 0.15  # the share of probes with the widest ranges that do not count: the correction is there for them
NODES_PER_BANDWIDTH = 8  # more lose less to interpolation, and take longer to certify
JUDGED_PROBES = 20  # at which the candidates are compared: more are surer, and slower


def certified_twin(model: Any, X: Array, y: Array, budget: int) -> CertifiedRegressor | None:
    """The same fit within a corridor, unless the budget is too large for one."""
    return CertifiedRegressor(estimator=model, budget=budget).fit(X, y) if ROWS_PER_CHANGE * budget <= len(y) else None


def _fixed(model: Any) -> Any:
    if type(model) is HuberSplineRegressor:
        return HuberSplineRegressor(like=model.like_)
    chosen = {name: np.asarray(getattr(model, f"{name}_")).tolist() for name in getattr(model, "tuned_", ())}
    if type(model) is LipschitzCorrectedRegressor:
        chosen["estimator"] = _fixed(model.estimator_)
    return clone(model).set_params(**chosen)


def with_fixed_settings(model: Any, X: Array, y: Array) -> Any:
    """The model with what it chose from the labels held fixed, or None if that gives it no certificate."""
    if not hasattr(model, "tuned_"):
        return None
    fixed = _fixed(model).fit(X, y)
    return None if refusal(fixed) else fixed


def _short(numbers: Any) -> Any:
    """Settings are printed in full, so that they are the proved ones. These are rounded before the proof."""
    return [float(f"{value:.3g}") for value in numbers] if np.ndim(numbers) else float(f"{numbers:.3g}")


def papers_fit(X: Array, y: Array, probes: Array, own: Array, budget: int) -> Any:
    """The fit of Zhao and Wan's whose proved range stays closest to the predictions `own`.

    Tuning chooses a bandwidth for accuracy, and a wider one withstands more rows. The Huber certificate is sharp where
    rows are dense, and unbounded where the budget can fill a window. The corrected one carries over to such places if
    they are few, so its grid leaves out the thin ends.
    """
    judged, low, high = slice(None, None, -(-len(probes) // JUDGED_PROBES)), probes.min(axis=0), probes.max(axis=0)
    tuned = LipschitzCorrectedRegressor(domain=(low, high) if (low < high).all() else None).fit(X, y)

    def looseness(fit: Any) -> tuple[int, float]:
        reach = np.abs(poisoning_range(fit, probes[judged], budget) - np.nan_to_num(own[judged])).max(axis=0)
        reach = np.sort(reach)[: len(reach) - int(SPARED * len(reach))]
        return int(np.isinf(reach).sum()), float(reach.sum(where=np.isfinite(reach)))

    initial = tuned.estimator_
    widths = (_short(factor * initial.bandwidth_) for factor in WIDENINGS)
    fits = (HuberKernelRegressor(bandwidth=width, threshold=_short(initial.threshold_)).fit(X, y) for width in widths)
    huber = min(fits, key=looseness)
    if tuned.grid_size_ is None or is_bounded(huber.huber_fit_, probes, budget):
        return huber
    nodes = np.minimum(NODES_PER_BANDWIDTH * np.ptp(tuned.domain_, axis=0) // huber.bandwidth_ + 2, tuned.grid_size_)
    settings = {"estimator": huber, "lipschitz": _short(tuned.lipschitz_), "grid_size": nodes.astype(int).tolist()}
    return clone(tuned).set_params(**settings).fit(X, y)
