"""The model file: a ZIP archive of one JSON document and the bytes of its arrays. Reading one runs no code from it."""

import json
import os
import re
import shutil
import struct
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from io import BufferedReader
from itertools import pairwise
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import numpy as np

from steadfit import __version__
from steadfit.files.bundle import Bundle, Column, model_inputs
from steadfit.files.model import ModelFileError, stored
from steadfit.files.model.encoding import Decoder, Encoder
from steadfit.files.model.stored import Entry, StoredModels, as_json
from steadfit.files.model.stored_types import stored_name
from steadfit.files.model.upgrade import upgraded
from steadfit.files.spool import IN_MEMORY, Spool
from steadfit.files.write.atomic import PathName, replacing

FORMAT = "steadfit-model"
VERSION = 3
DOCUMENT, ARRAYS = "model.json", "arrays.bin"
MODELS = b',"models":['  # the document's last key
KEY = re.compile(rb'\{"key":("(?:[^"\\]|\\.)*"),.*?"order":"[CF]","start":(\d{1,18})')  # and its first array's start
READ_BYTES = 2**20

# Files are written uncompressed. This much room lets one be unpacked and zipped again; more would help only a ZIP bomb.
MAX_INFLATION = 16 * 2**20
MAX_INPUTS = 1_000_000  # far above real use; bounds the row that a loaded model is tried on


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
    for model in bundle.examples:
        _check_fitted(model)
    encoder = Encoder()
    head = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": f"steadfit {__version__}",
        "inputs": [asdict(column) for column in bundle.inputs],
        "label": asdict(bundle.label) if bundle.label else None,
        "by": bundle.by,
        "options": {name: encoder.encode(value) for name, value in bundle.options.items()},
    }
    models, line_end = bundle.models, b"\n" * (len(bundle.models) > 1)
    with (
        replacing(path) as temporary,
        temporary.open("wb") as file,
        zipfile.ZipFile(file, "w") as archive,
        SpooledTemporaryFile(IN_MEMORY) as document,
    ):
        document.write(as_json(head)[:-1] + MODELS)
        # A bare ZipInfo has a fixed date, so the same model always gives the same bytes.
        with archive.open(zipfile.ZipInfo(ARRAYS), "w", force_zip64=True) as arrays:
            size = sum(map(arrays.write, encoder.buffers()))
            for number, key in enumerate(models):
                entry = models.entry(key) if isinstance(models, StoredModels) else Entry.of(key, models[key])
                document.write(b"," * bool(number) + line_end + entry.text_from(size).rstrip(b",\n"))
                size += sum(map(arrays.write, entry.arrays))
        document.write(line_end + b"]}")
        document.seek(0)
        with archive.open(zipfile.ZipInfo(DOCUMENT), "w", force_zip64=True) as member:
            shutil.copyfileobj(document, member)


def load_bundle(path: PathName, light: bool = False) -> Bundle:
    """`load`, with the names and kinds of the columns.

    `light` models load sooner, but cannot be fitted again. Many stay in the file, and each is checked when used.
    """
    with open(path, "rb") as file, _blaming(path), _archive(file) as archive:
        if light and (bundle := _left_in_file(path, file, archive)):
            return bundle
        document = json.loads(_read(archive, DOCUMENT))
        _check_version(document)
        return _build(document, _read(archive, ARRAYS), light)


@contextmanager
def _blaming(path: PathName) -> Iterator[None]:
    try:
        yield
    except ModelFileError as error:
        raise ModelFileError(f"{path} {error}") from None
    except Exception as error:  # whatever a damaged value provokes, the cause is the file
        detail = f"{error} is missing" if isinstance(error, KeyError) else str(error).partition("\n")[0]
        raise ModelFileError(f"{path} is a damaged model file: {ascii(detail)[1:-1]:.200}") from error


def _left_in_file(path: PathName, file: IO[bytes], archive: zipfile.ZipFile) -> Bundle | None:
    """For a file as `steadfit fit --by` writes it, with one of many models on each line. Otherwise None."""
    if any(info.compress_type != zipfile.ZIP_STORED for info in archive.infolist()):
        return None
    with BufferedReader(archive.open(DOCUMENT), READ_BYTES) as lines:  # type: ignore[type-var]
        if not (first := lines.readline(READ_BYTES)).endswith(MODELS + b"\n"):
            return None
        head = json.loads(first + b"]}")
        _check_version(head)
        if head["version"] < 2 or not head["by"] or not head["inputs"]:
            return None
        texts, arrays = (_member(file, archive.getinfo(name)) for name in (DOCUMENT, ARRAYS))
        models = StoredModels(texts, arrays, partial(_stored_model, path, len(head["inputs"])))
        texts.ends[0] += len(first)
        for line in lines:
            if key := KEY.match(line):
                models.numbers[json.loads(key[1])] = len(texts.ends) - 1
                texts.ends.append(texts.ends[-1] + len(line))
                if len(texts.ends) > 2:  # the arrays of one model end where those of the next begin
                    arrays.ends.append(arrays.ends[0] + int(key[2]))
            elif line != b"]}":
                return None
    arrays.ends.append(arrays.ends[0] + archive.getinfo(ARRAYS).file_size)
    if len(models) <= stored.FEW_MODELS or not all(start <= end for start, end in pairwise(arrays.ends)):
        return None
    with archive.open(ARRAYS) as member:
        while member.read(READ_BYTES):  # for the checksum
            pass
    return _bundle(head, models, tuple(Column(**column) for column in head["inputs"]), Decoder(b""))


def _member(file: IO[bytes], info: zipfile.ZipInfo) -> Spool:
    """Its bytes begin after its local header, which ends in the lengths of two more fields."""
    file.seek(info.header_offset + 26)
    start = info.header_offset + 30 + sum(struct.unpack("<2H", file.read(4)))
    return Spool(os.fdopen(os.dup(file.fileno()), "rb", 0), start)


def _stored_model(path: PathName, inputs: int, entry: Entry) -> Any:
    with _blaming(path):
        return _checked(entry.model(), inputs)


def _check_fitted(model: Any) -> None:
    if stored_name(type(model)) is None or not hasattr(model, "predict"):
        raise TypeError(f"only steadfit's own estimators can be saved, not {type(model).__name__}")
    if not hasattr(model, "n_features_in_"):
        from sklearn.exceptions import NotFittedError

        raise NotFittedError(f"this {type(model).__name__} is not fitted yet; call fit before saving it")


def _archive(file: IO[bytes]) -> zipfile.ZipFile:
    start = file.read(2)
    if not start:
        raise ModelFileError("is empty, not a steadfit model file")
    if start != b"PK":
        raise ModelFileError("is not a steadfit model file")
    if not zipfile.is_zipfile(file):
        raise ModelFileError("is cut short or damaged: it starts like a model file but has no end")
    size, archive = file.seek(0, os.SEEK_END), zipfile.ZipFile(file)
    if DOCUMENT not in archive.namelist():
        raise ModelFileError("is not a steadfit model file")
    inflated = sum(member.file_size for member in archive.infolist())
    if inflated > size + MAX_INFLATION:
        raise ModelFileError(f"would inflate from {size:,} to {inflated:,} bytes, which no model file does")
    return archive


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
        columns = _checked(model, len(inputs)).columns_
        if not inputs and (columns.names or not set(columns.kinds) <= {"number", "unrecorded"}):
            inputs = model_inputs(model)
    return _bundle(document, models, inputs, decoder)


def _bundle(
    document: dict[str, Any], models: Mapping[Any, Any], inputs: tuple[Column, ...], decoder: Decoder
) -> Bundle:
    label = None if document["label"] is None else Column(**document["label"])
    options = {name: decoder.decode(value) for name, value in document["options"].items()}
    return Bundle(models, inputs, label, document["by"], options)


def _checked(model: Any, inputs: int) -> Any:
    """`inputs` is 0 if the file names none."""
    _check_fitted(model)
    count = model.n_features_in_
    if not 0 < count <= MAX_INPUTS or len(model.columns_.kinds) != count or inputs not in (0, count):
        raise ValueError("its number of inputs is wrong")
    _try_out(model)
    return model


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
