"""The public plot functions. Each draws on the Axes it is given, or on a new figure, and returns the Axes.

All but `plot_components` take any fitted regressor. Flags, bands and suspect regions appear if it provides them. Of
many rows they draw a sample that keeps the thinly covered parts; the legend counts them all.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from steadfit.core.arrays import Array
from steadfit.estimators.inputs import _columns, _tables
from steadfit.views.digest import Digest
from steadfit.views.scene import Name, Scene, unnamed_inputs

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from steadfit.views.plots.frame import Frame

# Matplotlib is imported on first use: a command that only counts rows with a Digest should not wait for it.


def plot_curve(
    model: Any,
    X: ArrayLike | None = None,
    y: ArrayLike | None = None,
    *,
    ax: "Axes | None" = None,
    groups: ArrayLike | None = None,
    inputs: Sequence[Name] = (),
    label: Name | None = None,
    level: float = 0.95,
) -> "Axes":
    """A model of one input: trusted and flagged rows, the curve, its bands at `level`, and suspect regions.

    `inputs` and `label` name the axes; by default the names come from a data frame. `groups` goes to `screen`.
    """
    from steadfit.views.plots.curves import draw_curve

    scene = _scene(model, X, y, groups, inputs, label, level)
    _require_inputs(scene, 1, "plot_curve")
    return _with_legend(draw_curve(ax or _new_axes(8, 5), scene))


def plot_map(
    model: Any,
    X: ArrayLike | None = None,
    y: ArrayLike | None = None,
    *,
    ax: "Axes | None" = None,
    groups: ArrayLike | None = None,
    inputs: Sequence[Name] = (),
    label: Name | None = None,
) -> "Axes":
    """A model of two inputs: contours with a colour bar, trusted and flagged rows, and suspect regions."""
    from steadfit.views.plots.maps import draw_map

    scene = _scene(model, X, y, groups, inputs, label)
    _require_inputs(scene, 2, "plot_map")
    if any(scene.levels):
        raise ValueError("plot_map cannot draw a category; use plot_slices")
    return _with_legend(draw_map(ax or _new_axes(8, 6), scene))


def plot_slices(
    model: Any,
    X: ArrayLike | None = None,
    y: ArrayLike | None = None,
    *,
    ax: "Axes | Sequence[Axes] | Array | None" = None,
    at: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    inputs: Sequence[Name] = (),
    label: Name | None = None,
    level: float = 0.95,
) -> Array:
    """The fit along each input with the others held at `at` (by default medians and commonest levels).

    Returns an array of Axes. Rows are drawn at their residual from each slice. With fewer Axes than inputs, those with
    the most effect are shown.
    """
    from steadfit.views.plots.curves import draw_slices, inputs_to_slice
    from steadfit.views.plots.picture import draw_all_slices, slices_size

    scene = _scene(model, X, y, groups, inputs, label, level)
    point = scene.typical if at is None else _point(scene, at)
    if ax is None:
        return np.array(draw_all_slices(_new_figure(*slices_size(scene)), scene, point))
    axes = list(np.ravel(np.asarray(ax, object)))
    chosen = inputs_to_slice(scene, point, len(axes))
    _with_legend(draw_slices(axes[: len(chosen)], scene, chosen, point)[0])
    return np.array(axes[: len(chosen)])


def plot_components(
    model: Any,
    X: ArrayLike | None = None,
    y: ArrayLike | None = None,
    *,
    ax: "Axes | Sequence[Axes] | Array | None" = None,
    groups: ArrayLike | None = None,
    inputs: Sequence[Name] = (),
    label: Name | None = None,
    level: float = 0.95,
) -> Array:
    """The default fit's `components` with their bands: trend, wander, seasons, inputs and interactions.

    Returns an array of Axes. Of more components than 12, or than the Axes given, the largest are shown. With X and y
    these are the largest over the trusted rows, and a category shows its commonest levels.
    """
    from steadfit.views.plots.components import draw_effect
    from steadfit.views.plots.picture import WIDTH, components_height, draw_components
    from steadfit.views.terms import component_columns, effects_of

    scene = _scene(model, X, y, groups, inputs, label, level)
    if not component_columns(scene):
        cause = "this fit is a constant" if hasattr(model, "components") else f"a {type(model).__name__} has none"
        raise ValueError(f"plot_components draws a fit's components, and {cause}; use plot_slices")
    if ax is None:
        effects = effects_of(scene)
        return np.array(draw_components(_new_figure(WIDTH, components_height(effects, WIDTH)), scene, effects))
    axes = list(np.ravel(np.asarray(ax, object)))
    pairs = zip(axes, effects_of(scene, len(axes)), strict=False)
    return np.array([draw_effect(one, scene, effect).ax for one, effect in pairs])


def plot_residuals(
    model: Any,
    X: ArrayLike,
    y: ArrayLike,
    *,
    ax: "Axes | None" = None,
    by_row: bool = False,
    groups: ArrayLike | None = None,
    inputs: Sequence[Name] = (),
    label: Name | None = None,
) -> "Axes":
    """Residuals against the input, the expected label if there are several inputs or, with `by_row`, the row number."""
    from steadfit.views.plots.residuals import draw_residuals

    scene = _scene(model, X, y, groups, inputs, label)
    return _with_legend(draw_residuals(ax or _new_axes(8, 4), scene, by_row))


def _scene(
    model: Any, X: Any, y: Any, groups: Any, inputs: Sequence[Name], label: Name | None, level: float = 0.95
) -> Scene:
    from sklearn.utils.validation import check_is_fitted

    check_is_fitted(model)
    if (X is None) != (y is None):
        raise ValueError("pass both X and y, or neither")
    digest = Digest(model)
    names = [inputs] if isinstance(inputs, Name) else list(inputs)
    if X is not None:
        typed: Any = getattr(model, "columns_", None)
        columns = list(getattr(X, "columns", ()))
        fitted = list(getattr(typed, "names", ()) or getattr(model, "feature_names_in_", ()))
        if columns and fitted and columns != fitted:
            raise ValueError(f"X has the columns {columns}, but the model was fitted to {fitted}")
        names, label = names or columns, label or getattr(y, "name", None) or None
        table = _tables.of_inputs("X", X)
        fits = isinstance(typed, _columns.Columns) and table.shape[1] == model.n_features_in_
        X = replace(typed, names=()).encode(table) if fits else _columns.learn(table, "none")[1]
        y = _columns.number_column("y", y if np.ndim(y) == 1 else np.ravel(y))
        if X.shape != (len(y), model.n_features_in_):
            raise ValueError(
                f"X must have shape {(len(y), model.n_features_in_)} to match y and the model, not {X.shape}"
            )
        with unnamed_inputs():
            digest.add(X, y, None if groups is None else model.screen(_columns.marked(model, X), y, groups=groups))
    return Scene(digest, names, label, level)


def _point(scene: Scene, at: Any) -> Array:
    if np.shape(at) != (len(scene.inputs),):
        raise ValueError(f"at needs one value for each of the {len(scene.inputs)} inputs, not shape {np.shape(at)}")
    if not any(scene.levels):
        return np.asarray(at, float)
    return scene.model.columns_.encode(np.array([list(at)], object))[0]


def _require_inputs(scene: Scene, count: int, function: str) -> None:
    if (actual := len(scene.inputs)) != count:
        other = {1: "plot_curve", 2: "plot_map"}.get(actual, "plot_slices")
        raise ValueError(f"{function} draws a model of {count} input(s), and this one has {actual}; use {other}")


def _new_figure(width: float, height: float) -> Any:
    from matplotlib import pyplot

    return pyplot.figure(figsize=(width, height), layout="constrained")


def _new_axes(width: float, height: float) -> "Axes":
    return _new_figure(width, height).subplots()


def _with_legend(frame: "Frame") -> "Axes":
    from steadfit.views.plots.frame import add_legend

    add_legend(frame.ax, frame.keys, frame.width * 1.15, loc="upper center", bbox_to_anchor=(0.5, 0), borderaxespad=4.2)
    return frame.ax
