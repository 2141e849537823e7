"""The model file: a ZIP archive of one JSON document and the bytes of its arrays. Reading one runs no code from it."""

import json
import os
import zipfile
from contextlib import suppress
from dataclasses import asdict
from typing import IO, Any

import numpy as np

from steadfit import __version__
from steadfit.files.atomic import PathName, replacing
from steadfit.files.bundle import Bundle, Column, model_inputs
from steadfit.files.model_types import stored_name
from steadfit.files.model_upgrade import upgraded
from steadfit.files.model_values import Decoder, Encoder

FORMAT = "steadfit-model"
VERSION = 2
DOCUMENT, ARRAYS = "model.json", "arrays.bin"

# Files are written uncompressed. This much room lets one be unpacked and zipped again; more would help only a ZIP bomb.
MAX_INFLATION = 16 * 2**20
MAX_INPUTS = 1_000_000  # far above real use; bounds the row that a loaded model is tried on


class ModelFileError(ValueError):
    """A file is not a model file that this version can read."""


def save(model: Any, path: PathName) -> None:
    """Writes a fitted steadfit estimator, or a dictionary of them with strings as keys, to `path`.

    The file is replaced in one step: if saving fails, an earlier file stays as it was.
    """
    if isinstance(model, str | os.PathLike):
        raise TypeError("save takes the model first and the path second")
    save_bundle(Bundle(model if isinstance(model, dict) else {None: model}), path)


def load(path: PathName) -> Any:
    """The estimator in a model file or, if it holds one per group, a dictionary of them.

    Raises ModelFileError, a ValueError, if the file is damaged, foreign or from a newer version.
    """
    models = load_bundle(path).models
    return models.get(None, models)


def save_bundle(bundle: Bundle, path: PathName) -> None:
    """`save`, with the names and kinds of the columns."""
    for model in bundle.models.values():
        _check_fitted(model)
        with suppress(ValueError):  # from parts that refuse to extrapolate to each other's rows: no noise is saved
            getattr(model, "noise_", None)  # the papers' estimators measure it on first use
    encoder = Encoder()
    document = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": f"steadfit {__version__}",
        "inputs": [asdict(column) for column in bundle.inputs],
        "label": asdict(bundle.label) if bundle.label else None,
        "by": bundle.by,
        "options": {name: encoder.encode(value) for name, value in bundle.options.items()},
        "models": [{"key": key, "model": encoder.encode(model)} for key, model in bundle.models.items()],
    }
    # A bare ZipInfo has a fixed date, so the same model always gives the same bytes.
    with replacing(path) as temporary, temporary.open("wb") as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(DOCUMENT), json.dumps(document, allow_nan=False, separators=(",", ":")))
        arrays = zipfile.ZipInfo(ARRAYS)
        arrays.file_size = encoder.size  # tells zipfile whether it needs 64-bit sizes
        with archive.open(arrays, "w") as member:
            for array in encoder.arrays:
                member.write(array.view(np.uint8).data)


def load_bundle(path: PathName, light: bool = False) -> Bundle:
    """`load`, with the names and kinds of the columns. `light` models load sooner, but cannot be fitted again."""
    with open(path, "rb") as file:
        try:
            return _build(*_unpack(file), light)
        except ModelFileError as error:
            raise ModelFileError(f"{path} {error}") from None
        except Exception as error:  # whatever a damaged value provokes, the cause is the file
            detail = f"{error} is missing" if isinstance(error, KeyError) else str(error).partition("\n")[0]
            raise ModelFileError(f"{path} is a damaged model file: {ascii(detail)[1:-1]:.200}") from error


def _check_fitted(model: Any) -> None:
    if stored_name(type(model)) is None or not hasattr(model, "predict"):
        raise TypeError(f"only steadfit's own estimators can be saved, not {type(model).__name__}")
    if not hasattr(model, "n_features_in_"):
        from sklearn.exceptions import NotFittedError

        raise NotFittedError(f"this {type(model).__name__} is not fitted yet; call fit before saving it")


def _unpack(file: IO[bytes]) -> tuple[dict[str, Any], bytes]:
    start = file.read(2)
    if not start:
        raise ModelFileError("is empty, not a steadfit model file")
    if start != b"PK":
        raise ModelFileError("is not a steadfit model file")
    if not zipfile.is_zipfile(file):
        raise ModelFileError("is cut short or damaged: it starts like a model file but has no end")
    size = file.seek(0, os.SEEK_END)
    with zipfile.ZipFile(file) as archive:
        if DOCUMENT not in archive.namelist():
            raise ModelFileError("is not a steadfit model file")
        inflated = sum(member.file_size for member in archive.infolist())
        if inflated > size + MAX_INFLATION:
            raise ModelFileError(f"would inflate from {size:,} to {inflated:,} bytes, which no model file does")
        document = json.loads(_read(archive, DOCUMENT))
        _check_version(document)
        return document, _read(archive, ARRAYS)


def _read(archive: zipfile.ZipFile, name: str) -> bytes:
    info = archive.getinfo(name)
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # zipfile inflates others without limit
        raise ValueError("it is compressed by an unsupported method")
    with archive.open(info) as member:
        return member.read(info.file_size + 1)  # a bare read() would inflate past a size that lies


def _check_version(document: Any) -> None:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ModelFileError("is not a steadfit model file")
    version = document["version"]
    if type(version) is not int or version < 1:
        raise ValueError("its version is not a positive whole number")
    if version > VERSION:
        raise ModelFileError(
            f"was saved by a newer steadfit (format version {version}; this one reads up to {VERSION}): "
            "upgrade steadfit to open it"
        )


def _build(document: dict[str, Any], data: bytes, light: bool) -> Bundle:
    document, decoder = upgraded(document, len(data)), Decoder(data, light)
    models = {entry["key"]: decoder.decode(entry["model"]) for entry in document["models"]}
    inputs = tuple(Column(**column) for column in document["inputs"])
    for model in models.values():
        _check_fitted(model)
        count, columns = model.n_features_in_, model.columns_
        if not 0 < count <= MAX_INPUTS or len(columns.kinds) != count or len(inputs) not in (0, count):
            raise ValueError("its number of inputs is wrong")
        if not inputs and (columns.names or not set(columns.kinds) <= {"number", "unrecorded"}):
            inputs = model_inputs(model)
        _try_out(model)
    label = None if document["label"] is None else Column(**document["label"])
    options = {name: decoder.decode(value) for name, value in document["options"].items()}
    return Bundle(models, inputs, label, document["by"], options)


def _try_out(model: Any) -> None:
    """Uses the model on one row, so that state which is missing or does not fit together is refused now."""
    from steadfit.estimators._inner import has_categories, inner_fits

    row = np.zeros((1, model.n_features_in_))
    if (surface := getattr(model, "surface_", None)) is not None:
        row = np.clip(row, surface.low, surface.high)
    row = model.columns_.marked(row)
    inner = inner_fits(model)
    if inner and (has_categories(model) or any(getattr(fit, "extrapolate", None) == "raise" for fit in inner)):
        for fit in inner:  # each has its own levels and range, so no one row suits them all
            _try_out(fit)
        return
    with np.errstate(all="ignore"):
        expected = model.predict(row)
        if hasattr(model, "screen"):
            model.screen(row, expected)
        if hasattr(model, "support"):
            model.predict_interval(row, kind="curve")
            model.support(row)
