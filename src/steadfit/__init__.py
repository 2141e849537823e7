"""Smooth curves and surfaces from data you cannot fully trust.

Start with `SteadyRegressor`, or with `smooth` for one call. `steadfit.audit` attacks a fit and proves what no attack
can do, and `steadfit.views` draws it.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from steadfit.estimators.baseline import baseline
    from steadfit.estimators.steady.clean import clean
    from steadfit.estimators.steady.regressor import SteadyRegressor
    from steadfit.estimators.steady.smooth import DoubtWarning, smooth
    from steadfit.files.model.archive import load, save
    from steadfit.papers.peng_yang.adaptive_regressor import AdaptivePolynomialRegressor
    from steadfit.papers.peng_yang.local_regressor import LocalPolynomialRegressor
    from steadfit.papers.peng_yang.piecewise_regressor import PiecewisePolynomialRegressor
    from steadfit.papers.zhao_wan.corrected_regressor import LipschitzCorrectedRegressor
    from steadfit.papers.zhao_wan.huber_regressor import HuberKernelRegressor
    from steadfit.papers.zhao_wan.lipschitz import lipschitz_projection
    from steadfit.wrappers.certified import CertifiedRegressor
    from steadfit.wrappers.huber_spline import HuberSplineRegressor
    from steadfit.wrappers.partition import PartitionMedianRegressor
    from steadfit.wrappers.screened import ScreenedRegressor

__version__ = "0.2.0"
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
    "clean",
    "lipschitz_projection",
    "load",
    "save",
    "smooth",
]

# Each name is imported on first use, so that `steadfit --help` loads neither Numba nor scikit-learn.
_HOMES = {
    "AdaptivePolynomialRegressor": "papers.peng_yang.adaptive_regressor",
    "CertifiedRegressor": "wrappers.certified",
    "DoubtWarning": "estimators.steady.smooth",
    "HuberKernelRegressor": "papers.zhao_wan.huber_regressor",
    "HuberSplineRegressor": "wrappers.huber_spline",
    "LipschitzCorrectedRegressor": "papers.zhao_wan.corrected_regressor",
    "LocalPolynomialRegressor": "papers.peng_yang.local_regressor",
    "PartitionMedianRegressor": "wrappers.partition",
    "PiecewisePolynomialRegressor": "papers.peng_yang.piecewise_regressor",
    "ScreenedRegressor": "wrappers.screened",
    "SteadyRegressor": "estimators.steady.regressor",
    "baseline": "estimators.baseline",
    "clean": "estimators.steady.clean",
    "lipschitz_projection": "papers.zhao_wan.lipschitz",
    "load": "files.model.archive",
    "save": "files.model.archive",
    "smooth": "estimators.steady.smooth",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'steadfit' has no attribute {name!r}")
    return globals().setdefault(name, getattr(import_module(f"steadfit.{_HOMES[name]}"), name))


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
