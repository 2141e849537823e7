import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from files.saved_models import FOLDER, NAMES, answers, fitted_models, rows
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression

from steadfit import PartitionMedianRegressor, SteadyRegressor, load, save
from steadfit.files.model.archive import DOCUMENT, VERSION, ModelFileError
from steadfit.files.model.stored_types import STORED_TYPES, stored_class, stored_name


@pytest.fixture(scope="module")
def models():
    return fitted_models()


@pytest.fixture
def file(tmp_path, models):
    save(models["SteadyRegressor"], tmp_path / "model")
    return tmp_path / "model"


def rewrite(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    document = json.loads(members[DOCUMENT])
    change(document)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in (members | {DOCUMENT: json.dumps(document)}).items():
            archive.writestr(name, content)


def test_every_estimator_comes_back_bit_for_bit(models, tmp_path):
    for name, model in models.items():
        save(model, tmp_path / "first")
        loaded = load(tmp_path / "first")
        assert repr(loaded) == repr(model)
        before, after = answers(model), answers(loaded)
        assert {key: a.tobytes() for key, a in after.items()} == {key: a.tobytes() for key, a in before.items()}, name
        save(loaded, tmp_path / "second")
        assert (tmp_path / "second").read_bytes() == (tmp_path / "first").read_bytes(), name


@pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("*/*.steadfit")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_a_kept_file_still_gives_its_answers(path):
    now = answers(load(path))
    stored = json.loads(path.with_suffix(".json").read_text())
    if "flagged" in stored and "p_value" not in stored:  # its version passed some rows that are plainly off
        stricter = now["flagged"] & ~np.array(stored["flagged"]) & (now["p_value"] < 0.0025)
        now["flagged"], now["reason"] = now["flagged"] & ~stricter, np.where(stricter, "", now["reason"])
    for question, then in stored.items():
        if now[question].dtype.kind == "f":  # another processor may round differently
            np.testing.assert_allclose(now[question], then, rtol=1e-9, atol=1e-9, err_msg=question)
        else:
            assert now[question].tolist() == then, question


def test_each_estimator_has_a_kept_file_of_the_current_version():
    assert {path.stem for path in (FOLDER / f"v{VERSION}").glob("*.steadfit")} >= set(NAMES)


def test_the_kept_files_hold_seasons_wander_levels_holes_and_jumps():
    timed, table, jumping = (
        answers(load(FOLDER / f"v{VERSION}" / f"steady_{name}.steadfit"))
        for name in ("seasons_wander", "categories_holes", "jump")
    )
    assert {"component season 1d", "component wander"} <= set(timed)
    assert {"component site", "component x missing"} <= set(table)
    assert len(jumping["jumps"]) == 1


def test_every_listed_type_exists():
    assert [stored_name(stored_class(name)) for name in STORED_TYPES] == list(STORED_TYPES)


def test_the_default_models_file_holds_no_rows(tmp_path):
    X, y = rows(50_000, 1)
    save(SteadyRegressor().fit(X, y), tmp_path / "model")
    content = (tmp_path / "model").read_bytes()
    assert len(content) < y.nbytes / 4
    assert not any(label.tobytes() in content for label in y[y != -200][:2000])
    assert not hasattr(load(tmp_path / "model"), "inlier_mask_")


def test_column_names_and_dictionaries_of_models_are_kept(tmp_path):
    X, y = rows(100, 1)
    save({"north": SteadyRegressor().fit(pd.DataFrame({"wind": X[:, 0]}), y)}, tmp_path / "model")
    assert load(tmp_path / "model")["north"].feature_names_in_.tolist() == ["wind"]


def test_a_failed_save_leaves_the_earlier_file(file):
    before = file.read_bytes()
    with pytest.raises(NotFittedError):
        save(SteadyRegressor(), file)
    with pytest.raises(TypeError, match="LinearRegression"):
        save(PartitionMedianRegressor(estimator=LinearRegression()).fit(*rows(100, 1)), file)
    assert [path.read_bytes() for path in file.parent.iterdir()] == [before]


def test_a_file_cut_short_or_with_a_changed_byte_is_refused(file):
    whole = file.read_bytes()
    cut = [whole[:end] for end in np.linspace(0, len(whole) - 1, 20, dtype=int)]
    changed = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in (100, len(whole) - 200)]
    for content in cut + changed:
        file.write_bytes(content)
        with pytest.raises(ModelFileError, match=r"empty|cut short|damaged"):
            load(file)


def test_a_foreign_file_is_refused_and_none_of_it_runs(file):
    class Toucher:
        def __reduce__(self):
            return Path.touch, (file.with_name("ran"),)

    np.savez(file.with_name("arrays.npz"), np.zeros(3))
    for content in (pickle.dumps(Toucher()), file.with_name("arrays.npz").read_bytes(), b"x,y\n1,2\n"):
        file.write_bytes(content)
        with pytest.raises(ModelFileError, match="is not a steadfit model file"):
            load(file)
    assert not file.with_name("ran").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda document: document.update(version=VERSION + 1), "newer steadfit.*upgrade"),
        (lambda document: document.update(padding=" " * 20_000_000), "would inflate"),
        (lambda document: document.update(models=[]), "at least one model"),
        (lambda document: document["models"][0]["model"].update(type="pathlib.Path"), "unknown type"),
        (lambda document: document["models"][0]["model"]["state"].update(predict=1), "not fitted state"),
        (lambda document: document["models"][0]["model"]["state"].pop("surface_"), "damaged"),
        (lambda document: document["models"][0]["model"]["state"].update(n_features_in_=10**9), "number of inputs"),
    ],
)
def test_a_changed_document_is_refused(file, change, message):
    rewrite(file, change)
    with pytest.raises(ModelFileError, match=message):
        load(file)
