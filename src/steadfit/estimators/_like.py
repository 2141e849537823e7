"""The setting `like`: a fitted model that another estimator holds fixed."""

from copy import copy
from typing import Any, Self
from weakref import WeakKeyDictionary, ref

from steadfit.estimators.inputs import _settings

_ORIGINALS: WeakKeyDictionary[Any, ref[Any]] = WeakKeyDictionary()  # of the clones of fitted models


class TrustedMixin:
    """For a model that can be given as `like`.

    A scikit-learn search clones every value in its grid just before it sets it, and a clone is not fitted. So the
    clone's original is noted, for `LikeMixin.set_params` to take in its place.
    """

    def __sklearn_clone__(self) -> Self:
        twin: Self = super().__sklearn_clone__()  # type: ignore[misc]
        if hasattr(self, "surface_"):
            _ORIGINALS[twin] = ref(self)
        return twin


class LikeMixin:
    """For an estimator with the setting `like`, which stays fitted through `clone` and has no settings to tune."""

    like: Any

    def __sklearn_clone__(self) -> Self:
        twin: Self = super().__sklearn_clone__()  # type: ignore[misc]
        twin.like = copy(self.like) if "surface_" in getattr(self.like, "__dict__", ()) else self.like
        return twin

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The settings, without those of `like`."""
        params = super().get_params(deep)  # type: ignore[misc]
        return {name: value for name, value in params.items() if not name.startswith("like__")}

    def set_params(self, **params: Any) -> Self:
        """Changes settings. Those of `like` are refused, since it is already fitted."""
        if inner := [name for name in params if name.startswith("like__")]:
            raise ValueError(
                f"{inner[0]} would have no effect, since like is already fitted and is held fixed. "
                "Fit one model for each value, and search over like itself"
            )
        like = params.get("like")
        if isinstance(like, TrustedMixin) and like in _ORIGINALS and not hasattr(like, "surface_"):
            params["like"] = copy(_ORIGINALS[like]()) or like
        return super().set_params(**params)  # type: ignore[misc]


def trusted(like: Any, angles: bool = False) -> Any:
    """A copy of the fitted `SteadyRegressor` that the setting holds, which later fits of the original leave alone."""
    from sklearn.frozen import FrozenEstimator

    from steadfit.estimators.steady.regressor import SteadyRegressor

    model = like.estimator if isinstance(like, FrozenEstimator) else like
    if not (isinstance(model, SteadyRegressor) and hasattr(model, "surface_")):
        raise _settings.refusal("like", "None or a fitted SteadyRegressor", like)
    if model.surface_.circle is not None and not angles:
        raise ValueError("like was fitted with wrap, and a proof against bad rows needs labels that lie on a line")
    return copy(model)
