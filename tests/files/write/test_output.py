"""Tables that are written batch by batch."""

import polars as pl

from steadfit.files.write.output import table_writer


def test_parquet_takes_types_that_suit_every_batch_and_names_stay_text(tmp_path):
    header = ["*", "^a.*$", "note"]
    with table_writer(path := tmp_path / "rows.parquet", header) as write:
        write(pl.DataFrame({"0": [1, 2], "1": [None, None], "2": ["a", "a"]}))
        write(pl.DataFrame({"0": [2.5], "1": ["late"], "2": ["b"]}))
    table = pl.read_parquet(path)
    assert table.columns == header
    assert table.rows() == [(1.0, None, "a"), (2.0, None, "a"), (2.5, "late", "b")]
    assert list(tmp_path.iterdir()) == [path]
