"""Plots and the HTML report.

Each plot draws on `ax`, or on a new figure, and returns the Axes. All but `plot_components` take any fitted regressor,
and show flags, bands and suspect regions if it has them. Past 20,000 rows they draw a sample that keeps the thinly
covered parts; the legend counts all rows. A row far off the scale is a triangle at the edge.

All take `groups`, which goes to `screen`, and `inputs` and `label`, which name the axes. By default the names and dates
come from the model. `inputs=[Column("time", "date")]` shows seconds since 1970 as dates.
"""

from steadfit.files.bundle import Column
from steadfit.views.plots.functions import plot_components, plot_curve, plot_map, plot_residuals, plot_slices

__all__ = ["Column", "plot_components", "plot_curve", "plot_map", "plot_residuals", "plot_slices"]
