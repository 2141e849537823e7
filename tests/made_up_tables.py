"""Makes small files, and reads them as the command line does."""

import io
from datetime import UTC, datetime

import numpy as np
import openpyxl
import polars as pl

from steadfit.files.read.dataset import Dataset, Roles, joined
from steadfit.files.read.source import Format
from steadfit.files.read.table import expand, open_table

XY = Roles(["x"], "y")


def read_files(paths, roles=XY, **form):
    with open_table(expand([str(path) for path in paths]), roles.names, Format(**form)) as table:
        data = Dataset(table, roles, Format(**form))
        rows = joined(list(data.batches()))
        kept = table.real_columns()
        cells = [row for _, frame in data.with_cells(kept) for row in frame.fill_null("").rows()]
        return data, np.column_stack([rows.X, rows.y]), [tuple(table.names[place] for place in kept), *cells]


def column(*cells):
    return "x\ty\n" + "".join(f"{cell}\t1\n" for cell in cells)


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def as_parquet(**columns):
    file = io.BytesIO()
    pl.DataFrame(columns).write_parquet(file)
    return file.getvalue()


def moment(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp()
