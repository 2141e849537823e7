"""Plots and the HTML report."""

from steadfit.files.bundle import Column
from steadfit.views.plots.functions import plot_components, plot_curve, plot_map, plot_residuals, plot_slices

__all__ = ["Column", "plot_components", "plot_curve", "plot_map", "plot_residuals", "plot_slices"]
