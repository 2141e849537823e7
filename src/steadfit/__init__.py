"""Smooth curves and surfaces from data you cannot fully trust."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from steadfit.core.lipschitz import lipschitz_projection
    from steadfit.estimators.adaptive_polynomial import AdaptivePolynomialRegressor
    from steadfit.estimators.baseline import baseline
    from steadfit.estimators.certified import CertifiedRegressor
    from steadfit.estimators.corrected import LipschitzCorrectedRegressor
    from steadfit.estimators.huber import HuberKernelRegressor
    from steadfit.estimators.huber_spline import HuberSplineRegressor
    from steadfit.estimators.local_polynomial import LocalPolynomialRegressor
    from steadfit.estimators.partition import PartitionMedianRegressor
    from steadfit.estimators.piecewise_polynomial import PiecewisePolynomialRegressor
    from steadfit.estimators.screened import ScreenedRegressor
    from steadfit.estimators.smooth import DoubtWarning, smooth
    from steadfit.estimators.steady import SteadyRegressor
    from steadfit.files.model import load, save

__version__ = "0.1.0"
__all__ = [
    "AdaptivePolynomialRegressor",
    "CertifiedRegressor",
    "DoubtWarning",
    "HuberKernelRegressor",
    "HuberSplineRegressor",
    "LipschitzCorrectedRegressor",
    "LocalPolynomialRegressor",
    "PartitionMedianRegressor",
    "PiecewisePolynomialRegressor",
    "ScreenedRegressor",
    "SteadyRegressor",
    "baseline",
    "lipschitz_projection",
    "load",
    "save",
    "smooth",
]

# Each name is imported on first use, so that `steadfit --help` loads neither Numba nor scikit-learn.
_HOMES = {
    "AdaptivePolynomialRegressor": "estimators.adaptive_polynomial",
    "CertifiedRegressor": "estimators.certified",
    "DoubtWarning": "estimators.smooth",
    "HuberKernelRegressor": "estimators.huber",
    "HuberSplineRegressor": "estimators.huber_spline",
    "LipschitzCorrectedRegressor": "estimators.corrected",
    "LocalPolynomialRegressor": "estimators.local_polynomial",
    "PartitionMedianRegressor": "estimators.partition",
    "PiecewisePolynomialRegressor": "estimators.piecewise_polynomial",
    "ScreenedRegressor": "estimators.screened",
    "SteadyRegressor": "estimators.steady",
    "baseline": "estimators.baseline",
    "lipschitz_projection": "core.lipschitz",
    "load": "files.model",
    "save": "files.model",
    "smooth": "estimators.smooth",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'steadfit' has no attribute {name!r}")
    return globals().setdefault(name, getattr(import_module(f"steadfit.{_HOMES[name]}"), name))


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
