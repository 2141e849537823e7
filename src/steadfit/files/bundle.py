"""Fitted models together with the table columns they were fitted to."""

from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class Column:
    """A column, named as its file spells it. A date reaches an estimator as seconds since 1970."""

    name: str
    kind: Literal["number", "date"] = "number"

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or self.kind not in ("number", "date"):
            raise ValueError('a column needs a name, and the kind "number" or "date"')


@dataclass(frozen=True, eq=False)
class Bundle:
    """What a model file holds: one estimator under the key None, or one for each value of the column `by`."""

    models: dict[Any, Any]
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
