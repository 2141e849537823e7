"""With many --by values, rows are brought together and models stay on disk. Nothing else may change."""

import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from steadfit import load
from steadfit.cli import review
from steadfit.files import annotate, grouping, spool
from steadfit.files.model import stored
from steadfit.files.model.archive import ARRAYS, DOCUMENT, load_bundle
from steadfit.files.read import delimited

FIT = "fit data.csv --x t --y y --by k"


@pytest.fixture
def fleet(cli):
    """Interleaved rows of 12 values, of which T0 has many. Some lack a value or label. new.csv has a new value."""
    random = np.random.default_rng(0)
    hours, k = np.arange(900), np.maximum(random.integers(-4, 12, 900), 0)
    y = np.sin(hours / 200 + k) + random.normal(0, 0.1, 900) + 3 * (random.random(900) < 0.02 * (k % 5))
    names = np.array([*(f"T{number}" for number in range(11)), 'a,"order":"C","start":7}\n\\é'])[k]
    rows = pl.DataFrame(
        {"t": (3600_000 * hours).astype("M8[ms]"), "y": y, "k": names, "kind": np.array(["a", "b"])[k % 2]}
    )
    rows = rows.with_columns(rows["k"].scatter([5, 500], None), rows["y"].scatter([7], None), day=hours // 50)
    rows.write_csv("data.csv")
    rows.with_columns(pl.col("k").replace("T3", "other")).write_csv("new.csv")


@pytest.fixture
def as_many(monkeypatch):
    limits = [
        (stored, "FEW_MODELS", 3),
        (grouping, "MOST_ROWS_SENT", 200),
        (grouping, "SHARE_CELLS", 1500),
        (annotate, "BLOCK_ROWS", 170),
        (review, "EVENT_TABLES", 2),
        (spool, "IN_MEMORY", 1000),
        (delimited, "BLOCK_CHARACTERS", 9000),
    ]
    return lambda: [monkeypatch.setattr(*limit) for limit in limits]


@pytest.mark.parametrize("more", ["", "--x kind --groups day", "--estimator huber"])
@pytest.mark.parametrize("helped", [False, True])
def test_many_models_give_what_a_few_do(cli, fleet, as_many, request, helped, more):
    def outputs():
        lines = [
            f"{FIT} {more} --model model --out fit.csv --events events.csv --json",
            "screen model new.csv --out screen.csv",
            "predict model new.csv --out predict.csv --json",
            "table model --points 3 --out table.csv",
        ]
        ran = [cli(line) for line in lines]
        assert [one.status for one in ran] == [0] * 4, [one.err for one in ran]
        return [one.out for one in ran], {path.name: path.read_bytes() for path in Path().iterdir()}

    few = outputs()
    as_many()
    if helped:
        request.getfixturevalue("with_helpers")
    assert outputs() == few
    assert isinstance(load_bundle("model", light=True).models, stored.StoredModels)
    assert list(load("model"))[:11] == [f"T{number}" for number in range(11)]


def test_text_and_report_keep_to_the_most_flagged(cli, fleet, as_many, monkeypatch):
    as_many()
    monkeypatch.setattr(review, "MOST_NOTABLE", 2)
    models = sorted(cli(f"{FIT} --json").facts["models"], key=lambda own: -own["flagged_share"])
    text, page = cli(f"{FIT} --report page.html").out, Path("page.html").read_text()
    assert len(models) == 12
    assert "12: below, the 2 with the largest" in text
    assert {own["value"] for own in models if f">{own['value']}</a>" in page} == {own["value"] for own in models[:2]}


@pytest.mark.parametrize(
    ("member", "change"),
    [
        (DOCUMENT, lambda text: b'"bands":'.join(text.rsplit(b'"bands_":', 1))),
        (DOCUMENT, lambda text: b'"start":0,"_":'.join(text.rsplit(b'"start":', 1))),
        (DOCUMENT, lambda text: text[:-500]),
        (ARRAYS, lambda arrays: arrays[:-8]),
    ],
)
def test_damage_to_a_late_model_is_refused(cli, fleet, as_many, member, change):
    as_many()
    assert cli(f"{FIT} --model model").status == 0
    with zipfile.ZipFile("model") as old, zipfile.ZipFile("damaged", "w") as new:
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if name == member else old.read(name))
    assert "damaged model file" in cli("screen damaged data.csv --out out.csv").refusal
    assert not Path("out.csv").exists()


def test_a_flipped_bit_among_many_models_is_refused(cli, fleet, as_many):
    as_many()
    assert cli(f"{FIT} --model model").status == 0
    content = bytearray(Path("model").read_bytes())
    content[5000] ^= 1
    Path("model").write_bytes(content)
    assert "CRC" in cli("screen model data.csv").refusal
