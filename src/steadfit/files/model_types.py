"""The only classes that a model file can hold, each under a name that never changes.

When a class is moved or renamed, change its path here and keep its name. The names of its settings, fields and fitted
attributes are part of the format too: see "Changing the format" in docs/model-file.md.
"""

from importlib import import_module

STORED_TYPES = {
    "adaptive_polynomial": "estimators.adaptive_polynomial.AdaptivePolynomialRegressor",
    "huber_kernel": "estimators.huber.HuberKernelRegressor",
    "lipschitz_corrected": "estimators.corrected.LipschitzCorrectedRegressor",
    "local_polynomial": "estimators.local_polynomial.LocalPolynomialRegressor",
    "partition_median": "estimators.partition.PartitionMedianRegressor",
    "piecewise_polynomial": "estimators.piecewise_polynomial.PiecewisePolynomialRegressor",
    "steady": "estimators.steady.SteadyRegressor",
    # Frozen dataclasses of fitted state.
    "axis": "core.steady.splines.Axis",
    "bands": "core.steady.bands.Bands",
    "basis": "core.steady.splines.Basis",
    "block": "core.steady.judge.Block",
    "doubt": "core.steady.learning.Doubt",
    "even_cells": "core.even_cells.EvenCells",
    "factor": "core.steady.noise.Factor",
    "grid": "core.steady.regions.Grid",
    "huber_fit": "core.huber.HuberFit",
    "judge": "core.steady.judge.Judge",
    "labels": "core.steady.labels.Labels",
    "local_fit": "core.local_fit.LocalFit",
    "noise": "core.steady.noise.Noise",
    "repeat": "core.steady.repeats.Repeat",
    "rival": "core.steady.rival.Rival",
    "sorted_rows": "core.windows.SortedRows",
    "suspect_region": "core.steady.regions.SuspectRegion",
    "tensor": "core.steady.splines.Tensor",
    "surface": "core.surface.Surface",
    "term": "core.surface.Term",
}

NOT_STORED = {
    "inlier_mask_",  # one value per training row
    "_metadata_request",  # scikit-learn's routing, which matters only while fitting
}

_NAMES = {f"steadfit.{path}": name for name, path in STORED_TYPES.items()}


def stored_name(cls: type) -> str | None:
    """None for any other class, subclasses included: they would come back as something else."""
    return _NAMES.get(f"{cls.__module__}.{cls.__qualname__}")


def stored_class(name: str) -> type:
    if name not in STORED_TYPES:
        raise ValueError(f"it holds the unknown type {name!r:.60}")
    module, _, cls = STORED_TYPES[name].rpartition(".")
    return getattr(import_module(f"steadfit.{module}"), cls)
