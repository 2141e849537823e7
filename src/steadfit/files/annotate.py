"""One pass over a table that hands each row to its model, counts the reasons, and writes the rows with new columns."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from steadfit.core.arrays import Array
from steadfit.files.dataset import Dataset, Rows
from steadfit.files.output import table_writer, with_new_names
from steadfit.files.verdicts import Tally

# What each new column holds for a row that no model takes. Its type is the column's type.
Blanks = Mapping[str, float | bool | str]
# The new columns for the rows of one --by value, "reason" among them, or None if that value has no model
Annotate = Callable[[str | None, Rows], dict[str, Array] | None]


@dataclass(frozen=True)
class Destination:
    path: Path | None  # None is standard output


def annotate_table(
    data: Dataset, annotate: Annotate, blanks: Blanks, out: Destination | None
) -> tuple[dict[str | None, Tally], dict[str, str]]:
    """The counts for each --by value, and the new columns that had to take another name."""
    tallies: dict[str | None, Tally] = defaultdict(Tally)

    def parts(rows: Rows) -> Iterator[tuple[Array, dict[str, Array]]]:
        for value, places, part in rows.split():
            columns = annotate(value, part)
            if columns is None:
                columns = {"reason": np.full(len(part), "missing" if value is None else "no_model")}
            tallies[value].add(columns["reason"])
            yield places, columns

    if out is None:
        for rows in data.batches():
            for _ in parts(rows):
                pass
        return dict(tallies), {}
    kept = data.table.real_columns()
    header = with_new_names([data.table.names[place] for place in kept], list(blanks))
    with table_writer(out.path, header, verbatim=data.table.is_text) as write:
        for rows, cells in data.with_cells(kept):
            added = {name: _filled(len(rows), blank) for name, blank in blanks.items()}
            for places, columns in parts(rows):
                for name, values in columns.items():
                    used = values != "" if isinstance(blanks[name], str) else slice(None)  # most reasons are empty
                    added[name][places[used]] = values[used]
            write(cells.hstack([as_series(name, values) for name, values in added.items()]))
    renamed = zip(blanks, header[len(kept) :], strict=True)
    return dict(tallies), {name: written for name, written in renamed if name != written}


def _filled(rows: int, blank: Any) -> Array:
    return np.full(rows, blank, object if isinstance(blank, str) else type(blank))


def as_series(name: str, values: Array) -> pl.Series:
    if values.dtype.kind in "OUT":
        return pl.Series(name, values.tolist(), pl.String)
    return pl.Series(name, values, nan_to_null=True)
