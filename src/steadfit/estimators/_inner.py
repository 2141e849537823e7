"""For estimators that wrap another one."""

from inspect import signature
from typing import Any

import numpy as np

from steadfit.core.arrays import Array
from steadfit.estimators.inputs import _columns, _rows, _settings, _tables

MOST_REPEATED_ROWS = 10_000_000  # that stand in for weights in one fit: bounds their memory


def fresh(estimator: Any, default: Any, seed: int) -> Any:
    """An unfitted copy of the setting `estimator`. Seeds left as None are fixed, so that a refit is repeatable."""
    if estimator is None:
        return default
    if isinstance(estimator, type) or not all(hasattr(estimator, name) for name in ("fit", "predict", "get_params")):
        raise _settings.refusal("estimator", "None or a scikit-learn regressor", estimator)
    from sklearn.base import clone  # late, since loading a model needs only `inner_fits`

    copy = clone(estimator)
    unseeded = [k for k, v in copy.get_params().items() if k.rpartition("__")[2] == "random_state" and v is None]
    return copy.set_params(**dict.fromkeys(unseeded, seed))


def refuse_angles(estimator: Any) -> None:
    """For wrappers that put labels or predictions in order. Their proofs would take 359 and 1 to lie far apart."""
    for name, turn in estimator.get_params().items():
        if name.rpartition("__")[2] == "wrap" and turn is not None:
            raise ValueError(
                "angles (wrap) cannot be certified: a proof against bad rows needs labels that lie on a line. "
                "Certify their sine and cosine, or angles that stay clear of the seam without wrap"
            )


def fit_rows(estimator: Any, table: Any, labels: Array, weight: Array | None, rows: Array) -> Any:
    """Fits on the rows at these positions. For an estimator that takes no weights, whole ones repeat their rows."""
    from sklearn.utils.validation import has_fit_parameter

    if weight is not None and has_fit_parameter(estimator, "sample_weight"):
        return estimator.fit(_tables.take(table, rows), labels[rows], sample_weight=weight[rows])
    if weight is not None and np.ptp(weight[rows]):
        if (weight[rows] % 1).any() or weight[rows].sum() > MOST_REPEATED_ROWS:
            raise ValueError(
                f"{type(estimator).__name__} takes no sample_weight, so rows are repeated instead: the weights must "
                f"be whole numbers that add up to at most {MOST_REPEATED_ROWS:,}. Or use an estimator that takes them"
            )
        rows = np.repeat(rows, weight[rows].astype(np.intp))
    return estimator.fit(_tables.take(table, rows), labels[rows])


def fit_parameters(estimator: Any, metadata: dict[str, Any]) -> dict[str, Any]:
    """Weights and groups under the names by which an estimator takes them when scikit-learn does not route them."""
    from sklearn.pipeline import Pipeline
    from sklearn.utils.validation import has_fit_parameter

    def name_in(model: Any, name: str) -> str:
        if has_fit_parameter(model, name):
            return name
        if isinstance(model, Pipeline):
            return f"{model.steps[-1][0]}__{name_in(model[-1], name)}"
        if not any(each.kind is each.VAR_KEYWORD for each in signature(model.fit).parameters.values()):
            raise ValueError(f"{type(model).__name__} takes no {name}")
        if name == "groups" and hasattr(model, "cv"):  # a search splits by them
            return name
        inner = getattr(model, "estimator", getattr(model, "regressor", None))
        return name if inner is None else name_in(inner, name)

    return {name if "__" in name else name_in(estimator, name): value for name, value in metadata.items()}


def predictions(estimator: Any, X: Any) -> Array:
    """`X` is a table as the estimator was fitted on or, for one of ours that has no categories, rows of numbers."""
    if type(X) is np.ndarray and X.dtype == np.float64 and not has_categories(estimator):
        X = _columns.marked(estimator, X)
    return np.asarray(estimator.predict(X), np.float64).reshape(len(X))


def inner_fits(model: Any) -> list[Any]:
    """The fits that make a wrapper's predictions."""
    return [model.estimator_] if hasattr(model, "estimator_") else list(getattr(model, "estimators_", ()))


def has_categories(model: Any) -> bool:
    """Whether the model, or one inside it, codes levels. Each does so in its own way."""
    if not isinstance(getattr(model, "columns_", None), _columns.Columns):
        return False
    return any(model.columns_.levels) or any(map(has_categories, inner_fits(model)))


class WrapperMixin:
    """Hands the user's table on as it is, and leaves it to the inner estimator to refuse text or missing cells."""

    columns_: _columns.Columns
    estimator: Any
    _empty_form: Any  # the table without rows: points of our own, such as nodes, are passed on in its form

    def _training(self, X: Any, y: Any, like: Any = None) -> tuple[Any, Array, Array]:
        """The table to pass on, its rows as numbers, and the labels. A model `like` says what each input is."""
        columns, rows = _columns.learn(X, "passed on") if like is None else _columns.learn_like(like, X)
        X = columns.marked(rows) if isinstance(X, _columns.Encoded) else X
        labels = _rows.labels(y, rows)
        _columns.remember(self, columns)
        self._empty_form = None
        for name in ("estimator_", "estimators_"):
            vars(self).pop(name, None)
        table = self._passed_on(X, rows)
        if not isinstance(table, _columns.Encoded):
            self._empty_form = _tables.take(table, np.arange(0))
        return table, rows, labels

    def _passed_on(self, X: Any, rows: Array) -> Any:
        """`rows` are the numbers of `X`."""
        if not isinstance(X, _columns.Encoded):
            table = _tables.as_table(X)
            return table if _tables.is_frame(table) or set(self.columns_.kinds) != {"number"} else rows
        if has_categories(self) and any(getattr(fit, "columns_", None) != self.columns_ for fit in inner_fits(self)):
            raise ValueError(
                f"this {type(self).__name__} has categories, so it can only be asked about rows of a table"
            )
        ours = self.estimator is None or type(self.estimator).__module__.startswith("steadfit.")
        return X if ours else _tables.like(getattr(self, "_empty_form", None), rows)
