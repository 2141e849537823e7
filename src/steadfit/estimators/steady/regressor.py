"""The default estimator."""

from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags

from steadfit.estimators._like import LikeMixin, TrustedMixin
from steadfit.estimators.steady._fitter import SteadyFitter


class SteadyRegressor(TrustedMixin, LikeMixin, SteadyFitter, RegressorMixin, BaseEstimator):
    """A smooth curve or surface through the good rows, with no tuning.

    It models the rows as a mixture of a curve with its noise, scattered bad labels, second curves and stuck values. Of
    the explanations that fit, it takes the one whose curve has rows nearly everywhere, few sharp breaks and no needless
    excursion. Rows that it rejects are *flagged*, and the others *trusted*. Along time it also finds seasons.

    Every setting is optional. Those per input take one value for all inputs or one for each, with 0 or None for "no
    hint". Lengths are in the data's own units. Along dates and durations they are seconds, timedeltas, or text such as
    "7d", and "0.5/h" for a slope.

    Every method that takes `X` also takes Dask arrays and data frames, but for `components`, `component_errors`,
    `factors` and `score`.

    Parameters
    ----------
    outliers : "both", "above" or "below"
        The side of the curve on which bad rows lie. Rows on the other side are trusted.
    monotone : +1, -1 or 0, per input
        The fit never falls (+1) or never rises (-1) along that input.
    bounds : (low, high)
        The fit stays within these. Either may be None.
    period : number, per input
        The whole fit repeats with this period, as along a wind direction.
    extrapolate : "hold", "linear", "nan" or "raise"
        What `predict` does outside the box around the data: keep the edge's value, keep its slope, give NaN, or raise.
    bandwidth : "auto" or number, per input
        Smooth about as much as a local fit over windows of this half-width.
    lipschitz : "auto" or number, per input
        The steepest believable slope. The fit then does not jump, and rejects peaks that are too steep.
    categorical : names or positions
        Inputs whose numbers are codes for levels. Text, category and boolean columns need not be listed.
    seasons : "auto", None or periods
        Cycles along time, on top of a trend: up to 6 periods such as ["1d", "1w"], or None for none. Time is the first
        input of dates or durations, else the only or the first number.
    link : "auto", "identity", "log" or "logit"
        Whether effects add, multiply the mean, or multiply its odds. `predict` is always the mean in the label's units.
    wrap : number or None
        For labels that are angles, their full turn, such as 360. A band around a prediction may pass 0 or that.
    like : fitted SteadyRegressor or None
        A trusted fit to the same columns, such as last month's. The rows that its `screen` flags are left out, however
        many they are. It stays fitted through `clone`. Its `period`, `bounds` and `wrap` apply too, and no other hint.
    n_jobs : int or None
        Threads; None means every core. The result does not depend on it.
    random_state : int, RandomState or Generator
        Salts the hash by which large data is sampled.

    Attributes
    ----------
    inlier_mask_ : array of bool
        True for each training row that is trusted. It is not saved, and `fit_batches` does not set it.
    n_rows_, n_flagged_ : int
        Rows with a weight above zero, and how many of those were flagged.
    suspect_regions_ : list
        Boxes in which most rows were rejected. Each has the corners `low` and `high`, `rows` and `rejected_share`.
    doubts_ : list
        Places where two explanations were about equally good, or the rows contradict a setting. Each has a `message`,
        the `hint` that would settle it (empty if a setting is the cause), and a box from `low` to `high`, or None.
    stuck_values_ : list of float
        Labels that repeat too often for chance, and are rejected wherever they occur.
    jumps_ : list
        Level shifts that the fit follows and a person would point at, each with `at` and `size`.
    seasons_ : list of float
        The periods in use, shortest first; in seconds along dates.
    link_ : str
        The link in use.
    noise_ : float
        The root mean square of the trusted rows' noise.
    bandwidth_ : array
        Per input, the bandwidth around a typical row; infinite for an input that the fit does not use.
    active_inputs_ : array of int
        The indices of the inputs that the fit uses.
    n_left_out_ : int
        With `like`, the flagged rows that it rejected.
    moved_ : float
        With `like`, the root mean square distance between the two fits, over the rows that it accepted.
    columns_ : Columns
        The inputs' `names`, `kinds` and `levels`. Every method reads new rows by them.
    n_features_in_, feature_names_in_
        The number of inputs and, if they have any, their names.
    judged_box_ : (low, high)
        Beyond it, `screen` gives the reason "outside".
    surface_ : Surface
        The piecewise polynomial that `predict` evaluates, and its link.
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
