"""Reads a file of labels for `predict --invert`. This module is heavy: import it inside a command."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace

from steadfit.cli.reading import read_dataset
from steadfit.files.bundle import Bundle
from steadfit.files.model.stored_types import model_name
from steadfit.files.read.dataset import Dataset, Roles
from steadfit.files.read.source import Format


def read_labels(files: Sequence[str], bundle: Bundle, roles: Roles, form: Format) -> AbstractContextManager[Dataset]:
    """The file need not have the model's input. Its labels take that place: they are the rows' only column of X."""
    model = next(iter(bundle.models.values()))
    if not hasattr(model, "invert"):
        raise ValueError(f"{model_name(model)} has no --invert")
    if model.n_features_in_ != 1:
        raise ValueError(f"--invert needs a model with one input, and this one has {model.n_features_in_}")
    label, by = roles.y or (bundle.label and bundle.label.name), roles.by or bundle.by
    if not label:
        raise ValueError("the model's label has no name; give the column of readings with --y")
    if (by is None) != (None in bundle.models):
        raise ValueError("the file holds one model, so --by has no use" if by else "name the models' column with --by")
    form = replace(form, missing=(*form.missing, *bundle.options.get("missing", ())))
    return read_dataset(files, Roles([label], by=by), form)
