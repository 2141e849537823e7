"""steadfit and its peers behind one interface. Each library is imported only when it is used."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
SPAN, ITERATIONS = 0.1, 3
SPANS, FOLDS = [0.02, 0.05, 0.1, 0.2, 0.4], 5  # for cross-validation


class Fit(NamedTuple):
    predict: Callable[[Array], Array]
    fitted: Callable[[slice], Array]  # at some of the training rows
    trusted: Array | None = None


def _steadfit(X: Array, y: Array, new_rows: bool) -> Fit:
    from steadfit import SteadyRegressor

    model = SteadyRegressor().fit(X, y)
    return Fit(model.predict, lambda rows: model.predict(X[rows]), model.inlier_mask_)


def _curve(x: Array, fitted: Array) -> Fit:
    def predict(X: Array) -> Array:
        order = np.argsort(x)
        return np.interp(X[:, 0], x[order], fitted[order])

    return Fit(predict, fitted.__getitem__)


def _fastlowess(X: Array, y: Array, new_rows: bool) -> Fit:
    from fastlowess import Lowess

    return _curve(X[:, 0], Lowess(fraction=SPAN, iterations=ITERATIONS).fit(X[:, 0], y).y)


def _statsmodels(X: Array, y: Array, new_rows: bool) -> Fit:
    """With the `delta` that its manual advises, of a range that far rows cannot stretch. At 0, time is quadratic."""
    from statsmodels.nonparametric.smoothers_lowess import lowess

    low, high = np.quantile(X[:10_000, 0], [0.02, 0.98])
    return _curve(X[:, 0], lowess(y, X[:, 0], SPAN, ITERATIONS, delta=0.01 * (high - low), return_sorted=False))


def _fastloess(X: Array, y: Array, new_rows: bool) -> Fit:
    from fastloess import Loess

    result = Loess(fraction=SPAN, iterations=ITERATIONS, dimensions=X.shape[1], retain_model=new_rows).fit(X.ravel(), y)
    return Fit(lambda X: result.predict(X.ravel()).y, lambda rows: result.y[rows])


def _lightgbm(X: Array, y: Array, new_rows: bool) -> Fit:
    import lightgbm

    model = lightgbm.train({"objective": "l1", "verbose": -1, "seed": 0}, lightgbm.Dataset(X, y))
    return Fit(lambda X: np.asarray(model.predict(X)), lambda rows: np.asarray(model.predict(X[rows])))


def _fastlowess_cv(X: Array, y: Array, new_rows: bool) -> Fit:
    from fastlowess import Lowess

    search = {"fractions": SPANS, "method": "kfold", "k": FOLDS}
    return _curve(X[:, 0], Lowess(iterations=ITERATIONS, cv=search, seed=0).fit(X[:, 0], y).y)


def _whittaker(X: Array, y: Array, new_rows: bool) -> Fit:
    """The rows count as evenly spaced, since it refuses inputs as close as random ones are."""
    from whittaker_eilers import WhittakerSmoother

    order, fitted = np.argsort(X[:, 0]), np.empty(len(y))
    search = WhittakerSmoother(lmbda=1, order=2, data_length=len(y)).smooth_optimal(y[order].tolist())
    fitted[order] = search.get_optimal().get_smoothed()
    return _curve(X[:, 0], fitted)


def _pygam(X: Array, y: Array, new_rows: bool) -> Fit:
    from pygam import LinearGAM

    model = LinearGAM().gridsearch(X, y, progress=False)
    return Fit(model.predict, lambda rows: model.predict(X[rows]))


def _pygam_table(table: Any, y: Array, new_rows: bool) -> Fit:
    """A factor for each category of a pandas frame, and a spline for each other column."""
    from pygam import LinearGAM, f, s
    from pygam.terms import TermList

    named = table.select_dtypes("category").columns

    def coded(rows: Any) -> Array:
        return rows.assign(**{name: rows[name].cat.codes for name in named}).to_numpy(float)

    terms = TermList(*(f(j) if name in named else s(j) for j, name in enumerate(table)))
    model = LinearGAM(terms).gridsearch(coded(table), y, progress=False)
    return Fit(lambda rows: model.predict(coded(rows)), lambda rows: model.predict(coded(table[rows])))


def _ebm(X: Any, y: Array, new_rows: bool) -> Fit:
    """Its defaults, which stop early and choose interactions, but on all cores."""
    from interpret.glassbox import ExplainableBoostingRegressor

    model = ExplainableBoostingRegressor(n_jobs=-1).fit(X, y)
    return Fit(model.predict, lambda rows: model.predict(X[rows]))


class Method(NamedTuple):
    fit: Callable[[Array, Array, bool], Fit]  # of X, y, and whether `predict` will be called
    most_inputs: float = np.inf


METHODS = {
    "steadfit": Method(_steadfit),
    "fastlowess": Method(_fastlowess, 1),
    "fastloess": Method(_fastloess),
    "statsmodels": Method(_statsmodels, 1),
    "LightGBM": Method(_lightgbm),
}
# Peers that choose their own smoothness. The first word of a name is the package.
SELF_TUNING = {
    "fastlowess CV": Method(_fastlowess_cv, 1),
    "whittaker-eilers": Method(_whittaker, 1),
    "pyGAM": Method(_pygam, 1),
}
TIMED = METHODS | SELF_TUNING
# For pandas frames whose text columns are categories. The last two tune themselves.
FOR_TABLES = {"steadfit": _steadfit, "LightGBM": _lightgbm, "EBM": _ebm, "pyGAM": _pygam_table}
