"""The only classes that a model file can hold, each under a name that never changes.

When a class is moved or renamed, change its path here and keep its name. The names of its settings, fields and fitted
attributes are part of the format too: see "Changing the format" in docs/reference/model-file.md.
"""

from functools import cache
from importlib import import_module

STORED_TYPES = {
    "adaptive_polynomial": "papers.peng_yang.adaptive_regressor.AdaptivePolynomialRegressor",
    "baseline": "estimators.baseline.BaselineRegressor",
    "certified": "wrappers.certified.CertifiedRegressor",
    "huber_kernel": "papers.zhao_wan.huber_regressor.HuberKernelRegressor",
    "huber_spline": "wrappers.huber_spline.HuberSplineRegressor",
    "lipschitz_corrected": "papers.zhao_wan.corrected_regressor.LipschitzCorrectedRegressor",
    "local_polynomial": "papers.peng_yang.local_regressor.LocalPolynomialRegressor",
    "partition_median": "wrappers.partition.PartitionMedianRegressor",
    "piecewise_polynomial": "papers.peng_yang.piecewise_regressor.PiecewisePolynomialRegressor",
    "screened": "wrappers.screened.ScreenedRegressor",
    "steady": "estimators.steady.regressor.SteadyRegressor",
    # Frozen dataclasses of fitted state.
    "axis": "core.spline.tensor.Axis",
    "bands": "core.model.bands.Bands",
    "basis": "core.spline.basis.Basis",
    "circle": "core.model.circle.Circle",
    "clock": "core.model.clock.Clock",
    "columns": "estimators.inputs._columns.Columns",
    "corridor": "core.certified.corridor.Corridor",
    "doubt": "core.model.findings.Doubt",
    "episodes": "core.model.episodes.Episodes",
    "even_cells": "papers.peng_yang.even_cells.EvenCells",
    "factor": "core.model.noise.Factor",
    "grid": "core.model.grid.Grid",
    "hats": "core.spline.tensor.Hats",
    "huber_fit": "papers.zhao_wan.huber.HuberFit",
    "huber_spline_fit": "core.certified.huber_spline.HuberSpline",
    "jump": "core.model.findings.Jump",
    "labels": "core.model.labels.Labels",
    "levels": "core.spline.tensor.Levels",
    "link": "core.model.link.Link",
    "local_fit": "papers.peng_yang.local_fit.LocalFit",
    "mixture": "core.model.mixture.Mixture",
    "noise": "core.model.noise.Noise",
    "rule": "core.model.rule.Rule",
    "skew": "core.model.bands.Skew",
    "sorted_rows": "papers.windows.SortedRows",
    "suspect_region": "core.model.findings.SuspectRegion",
    "tails": "core.watch.tails.Tails",
    "tensor": "core.spline.tensor.Tensor",
    "surface": "core.model.surface.Surface",
    "term": "core.model.surface.Term",
    "tier": "core.certified.huber_spline.Tier",
    # Only in files of version 1.
    "block": "files.model.version1_rule.Block",
    "judge": "files.model.version1_rule.Judge",
    "repeat": "files.model.version1_rule.Repeat",
    "rival": "files.model.version1_rule.Rival",
}

# What can use a saved estimator without the second that scikit-learn takes to import. It cannot be fitted again.
LIGHT_TYPES = {"steady": "estimators.steady._model.SteadyModel"}

NOT_STORED = {
    "inlier_mask_",  # one value per training row
    "_noise_rows",  # training rows; the noise that they show is stored
    "_empty_form",  # only other libraries' estimators need it
    "_metadata_request",  # scikit-learn's routing, which matters only while fitting
}

_NAMES = {f"steadfit.{path}": name for name, path in (*STORED_TYPES.items(), *LIGHT_TYPES.items())}
_NAMES["steadfit.estimators.steady._fitter.SteadyFitter"] = "steady"  # as the command line fits it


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
