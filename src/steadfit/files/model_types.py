"""The only classes that a model file can hold, each under a name that never changes.

When a class is moved or renamed, change its path here and keep its name. The names of its settings, fields and fitted
attributes are part of the format too: see "Changing the format" in docs/model-file.md.
"""

from functools import cache
from importlib import import_module

STORED_TYPES = {
    "adaptive_polynomial": "estimators.adaptive_polynomial.AdaptivePolynomialRegressor",
    "baseline": "estimators.baseline.BaselineRegressor",
    "certified": "estimators.certified.CertifiedRegressor",
    "huber_kernel": "estimators.huber.HuberKernelRegressor",
    "huber_spline": "estimators.huber_spline.HuberSplineRegressor",
    "lipschitz_corrected": "estimators.corrected.LipschitzCorrectedRegressor",
    "local_polynomial": "estimators.local_polynomial.LocalPolynomialRegressor",
    "partition_median": "estimators.partition.PartitionMedianRegressor",
    "piecewise_polynomial": "estimators.piecewise_polynomial.PiecewisePolynomialRegressor",
    "screened": "estimators.screened.ScreenedRegressor",
    "steady": "estimators.steady.SteadyRegressor",
    # Frozen dataclasses of fitted state.
    "axis": "core.spline.tensor.Axis",
    "bands": "core.robust.bands.Bands",
    "basis": "core.spline.basis.Basis",
    "columns": "estimators._columns.Columns",
    "corridor": "core.corridor.Corridor",
    "doubt": "core.robust.findings.Doubt",
    "even_cells": "core.even_cells.EvenCells",
    "factor": "core.robust.noise.Factor",
    "grid": "core.robust.regions.Grid",
    "hats": "core.spline.tensor.Hats",
    "huber_fit": "core.huber.HuberFit",
    "huber_spline_fit": "core.huber_spline.HuberSpline",
    "jump": "core.robust.findings.Jump",
    "labels": "core.robust.labels.Labels",
    "levels": "core.spline.tensor.Levels",
    "local_fit": "core.local_fit.LocalFit",
    "mixture": "core.robust.mixture.Mixture",
    "noise": "core.robust.noise.Noise",
    "rule": "core.robust.rule.Rule",
    "skew": "core.robust.bands.Skew",
    "sorted_rows": "core.windows.SortedRows",
    "suspect_region": "core.robust.findings.SuspectRegion",
    "tensor": "core.spline.tensor.Tensor",
    "surface": "core.surface.Surface",
    "term": "core.surface.Term",
    "tier": "core.huber_spline.Tier",
    # Only in files of version 1.
    "block": "files.version1_rule.Block",
    "judge": "files.version1_rule.Judge",
    "repeat": "files.version1_rule.Repeat",
    "rival": "files.version1_rule.Rival",
}

# What can use a saved estimator without the second that scikit-learn takes to import. It cannot be fitted again.
LIGHT_TYPES = {"steady": "estimators._steady_model.SteadyModel"}

NOT_STORED = {
    "inlier_mask_",  # one value per training row
    "_noise_rows",  # training rows; the noise that they show is stored
    "_empty_form",  # only other libraries' estimators need it
    "_metadata_request",  # scikit-learn's routing, which matters only while fitting
}

_NAMES = {f"steadfit.{path}": name for name, path in (*STORED_TYPES.items(), *LIGHT_TYPES.items())}
_NAMES["steadfit.estimators._steady_fitter.SteadyFitter"] = "steady"  # as the command line fits it


def stored_name(cls: type) -> str | None:
    """None for any other class, subclasses included: they would come back as something else."""
    return _NAMES.get(f"{cls.__module__}.{cls.__qualname__}")


def model_name(model: object) -> str:
    """That of its class or, for a light model, of the estimator that it stands for."""
    return STORED_TYPES.get(stored_name(type(model)) or "", type(model).__name__).rpartition(".")[2]


@cache
def stored_class(name: str, light: bool = False) -> type:
    if name not in STORED_TYPES:
        raise ValueError(f"it holds the unknown type {name!r:.60}")
    module, _, cls = ((light and LIGHT_TYPES.get(name)) or STORED_TYPES[name]).rpartition(".")
    return getattr(import_module(f"steadfit.{module}"), cls)
