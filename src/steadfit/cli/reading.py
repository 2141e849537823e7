"""From a command's arguments to a checked table. This module is heavy: import it inside a command."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from steadfit.cli.terminal import progress
from steadfit.files.annotate import Destination
from steadfit.files.bundle import Bundle
from steadfit.files.model.archive import load_bundle
from steadfit.files.model.stored_types import model_name
from steadfit.files.names import listed, loose, matches
from steadfit.files.read.dataset import Dataset, Roles
from steadfit.files.read.source import Format
from steadfit.files.read.table import STANDARD_INPUT, open_table
from steadfit.files.write.atomic import Outputs
from steadfit.files.write.output import check_table_path


def file_format(
    missing: Sequence[str] | None,
    decimal: str | None,
    date_order: str | None,
    encoding: str,
    sheet: str | None,
    header: str | None,
    budget: float = 0,
) -> Format:
    names = tuple(name.strip() for name in header.split(",")) if header else ()
    return Format(tuple(missing or ()), decimal, date_order, encoding, sheet, names, budget)


def protecting(files: Sequence[str], *others: Path) -> Outputs:
    """Outputs that refuse to overwrite these inputs, among them a file that the shell feeds to standard input."""
    return Outputs([*("/dev/stdin" if file == STANDARD_INPUT else file for file in files), *others])


def read_model(path: Path, light: bool = True) -> Bundle:
    """Columns are matched by the bundle's names, so its models take plain arrays without a warning."""
    bundle = load_bundle(path, light)
    for model in bundle.examples:
        vars(model).pop("feature_names_in_", None)
    return bundle


def destination(outputs: Outputs, out: str | None) -> Destination | None:
    if out is None:
        return None
    check_table_path(out)
    return Destination(None if out == "-" else outputs.stage(out))


@contextmanager
def read_dataset(files: Sequence[str], roles: Roles, form: Format, **optional: Any) -> Iterator[Dataset]:
    """`optional` names, by role, columns to use if all the files have them."""
    with open_table(files, roles.names, form) as table:
        for role, name in optional.items():
            if name and all(len(matches(name, source.names)) == 1 for source in table.sources):
                roles = replace(roles, **{role: name})
        with progress("Reading", table):
            data = Dataset(table, roles, form)
        yield data


def read_trusted(path: Path) -> Bundle:
    """The option --like."""
    bundle = read_model(path, light=False)
    if others := {model_name(model) for model in bundle.examples} - {"SteadyRegressor"}:
        raise ValueError(
            f"--like takes a plain fit, but {path} holds a {others.pop()}; fit the trusted rows without --budget, "
            "--baseline and --estimator"
        )
    return bundle


def roles_like(bundle: Bundle, roles: Roles) -> Roles:
    """For a fit that reads its columns as a trusted model did: in its order, and with its marks and orders of dates."""
    names, y = [column.name for column in bundle.inputs], roles.y or (bundle.label and bundle.label.name)
    x = names if sorted(map(loose, roles.x)) in ([], sorted(map(loose, names))) else roles.x
    if not y:
        raise ValueError("the model of --like does not name its label; give --y")
    saved = bundle.options.get("choices", {})
    pairs = [*zip(x, names, strict=False), (y, bundle.label and bundle.label.name), (roles.weights, roles.weights)]
    choices = {str(own): saved[name] for own, name in pairs if name in saved}
    return replace(roles, x=x, y=y, choices=choices, new_levels=True, find_categories=False)


@contextmanager
def read_for_model(files: Sequence[str], bundle: Bundle, roles: Roles, form: Format) -> Iterator[Dataset]:
    """The model supplies the column names that `roles` leaves out, and the missing codes of its own fit.

    With `roles.new_levels` the table is to be fitted, so --by may split it although the model is a single one.
    """
    count = next(iter(bundle.models.values())).n_features_in_
    x = roles.x or [column.name for column in bundle.inputs]
    if len(x) != count:
        known = f" ({listed([column.name for column in bundle.inputs])})" if bundle.inputs else " without a name"
        raise ValueError(f"the model has {count} input{'s' * (count != 1)}{known}; give --x once for each, in order")
    by = roles.by or bundle.by
    if (by is None) != (None in bundle.models) and not (by and roles.new_levels):
        raise ValueError("the file holds one model, so --by has no use" if by else "name the models' column with --by")
    form = replace(form, missing=(*form.missing, *bundle.options.get("missing", ())))
    optional = {role: bundle.options.get(role) for role in ("groups", "time") if roles.y and not getattr(roles, role)}
    categories = {name: levels for name, levels in zip(x, bundle.levels, strict=True) if levels}
    durations = [name for name, column in zip(x, bundle.inputs, strict=False) if column.kind == "duration"]
    roles = replace(roles, x=x, by=by, durations=durations, categories=categories)
    with read_dataset(files, roles, form, **optional) as data:
        for fitted, found in zip(bundle.inputs, data.inputs, strict=False):
            if fitted.kind != found.kind and found.name not in data.empty_columns:
                raise ValueError(
                    f"column {found.name!r} of {data.table.name} holds {found.kind}s, "
                    f"but the model was fitted to {fitted.kind}s"
                )
        yield data
