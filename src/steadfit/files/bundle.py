"""Fitted models together with the table columns they were fitted to."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Literal, get_args

from steadfit.files.model.stored import StoredModels

Kind = Literal["number", "date", "duration", "category"]


@dataclass(frozen=True)
class Column:
    """A column, named as its file spells it. A date reaches an estimator as seconds since 1970.

    Its `kind` is "number", "date", "duration" or "category".
    """

    name: str
    kind: Kind = "number"

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or self.kind not in get_args(Kind):
            raise ValueError(f"a column needs a name, and one of the kinds {', '.join(get_args(Kind))}")


def model_inputs(model: Any) -> tuple[Column, ...]:
    """The columns that any fitted regressor knows of. Unnamed ones are x, or x0, x1 and so on."""
    count = model.n_features_in_
    typed = getattr(model, "columns_", None)
    names = list(getattr(typed, "names", ()) or getattr(model, "feature_names_in_", ()))
    names = names or (["x"] if count == 1 else [f"x{j}" for j in range(count)])
    kinds: list[Any] = [kind if kind in get_args(Kind) else "number" for kind in getattr(typed, "kinds", [""] * count)]
    return tuple(map(Column, names, kinds))


def model_levels(model: Any) -> tuple[tuple[str, ...], ...]:
    """The names of each input's levels: none but for a category."""
    return getattr(getattr(model, "columns_", None), "levels", ((),) * model.n_features_in_)


def level_name(levels: Sequence[str], code: float) -> str:
    return levels[int(code)] if 0 <= code < len(levels) else "(unseen)"


@dataclass(frozen=True, eq=False)
class Bundle:
    """What a model file holds: one estimator under the key None, or one for each value of the column `by`."""

    models: Mapping[Any, Any]
    inputs: tuple[Column, ...] = ()  # empty if the inputs have no names
    label: Column | None = None
    by: str | None = None
    options: dict[str, Any] = field(default_factory=dict)  # how the command line read the table

    def __post_init__(self) -> None:
        if not self.models:
            raise ValueError("there must be at least one model")
        if list(self.models) != [None] and not all(isinstance(key, str) for key in self.models):
            raise ValueError("each of several models needs a string as its key")
        if not isinstance(self.by, str | None) or not isinstance(self.options, dict):
            raise ValueError("`by` must be a column's name, and `options` a dictionary")

    @property
    def examples(self) -> Iterable[Any]:
        """Models among which each class and each set of columns occurs."""
        return islice(self.models.values(), 1 if isinstance(self.models, StoredModels) else None)

    @property
    def levels(self) -> tuple[tuple[str, ...], ...]:
        """For each input, the levels that any of the models knows."""
        distinct = set(map(model_levels, self.examples))
        return tuple(tuple(sorted(set().union(*known))) for known in zip(*distinct, strict=True))
