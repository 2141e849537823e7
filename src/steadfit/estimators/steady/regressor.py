"""The default estimator."""

from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags

from steadfit.estimators._like import LikeMixin, TrustedMixin
from steadfit.estimators.steady._fitter import SteadyFitter


class SteadyRegressor(TrustedMixin, LikeMixin, SteadyFitter, RegressorMixin, BaseEstimator):
    """A smooth curve or surface through the honest rows, with no tuning.

    The rows are a mixture of the curve with its noise, junk, second curves and stuck values. Of the explanations that
    fit, it takes the one that has trusted rows nearly everywhere, few cliffs and no needless detour.
    Time grows in proportion to the rows, and memory not at all. docs/method/default-fit.md has the steps.

    Every setting is optional. Those per input take one value for all inputs or one for each, with 0 or None for "no
    hint"; lengths are in the data's own units. Along dates and durations they are seconds, timedeltas, or text
    such as "7d", and "0.5/h" for a slope.

    Parameters
    ----------
    outliers : "both", "above" or "below"
        The side of the curve on which bad rows lie. Rows on the other side are trusted.
    monotone : +1, -1 or 0, per input
        The fit never falls (+1) or never rises (-1) along that input.
    bounds : (low, high)
        The fit stays within these. Either may be None.
    period : number, per input
        The fit repeats with this period.
    extrapolate : "hold", "linear", "nan" or "raise"
        What `predict` does outside the box around the data.
    bandwidth : "auto" or number, per input
        Smooth about as much as a local fit over windows of this half-width.
    lipschitz : "auto" or number, per input
        The steepest slope of the true curve. Rows that only a steeper curve could reach do not start the fit.
    categorical : names or positions
        Inputs whose numbers are codes for levels. Text, category and boolean columns need not be listed.
    seasons : "auto", None or periods
        Cycles along time, such as ["1d", "1w"]. Time is the first input of dates, else the only or the first number.
    link : "auto", "identity", "log" or "logit"
        Whether effects add, multiply the mean, or multiply its odds. `predict` is always the mean in the label's units.
    wrap : number or None
        For labels that are angles, their full turn, such as 360. A band around a prediction may pass 0 or that.
    like : fitted SteadyRegressor or None
        A trusted fit to the same columns, such as last month's. The rows that its `screen` flags are left out, however
        many they are. It stays fitted through `clone`. Its `period`, `bounds` and `wrap` apply too, and no other hint.
    n_jobs : int
        Threads; None means every core. The result does not depend on it.
    random_state : int or RandomState
        Salts the hash by which large data is sampled.

    Attributes
    ----------
    inlier_mask_ : array of bool
        True for each training row that is trusted. It is not saved, and `fit_batches` does not set it.
    suspect_regions_ : list
        Boxes in which most rows were rejected, each with `low`, `high`, `rows` and `rejected_share`.
    doubts_ : list
        Where two explanations were about equally good: each has a `message`, a box from `low` to `high`, and
        the `hint` that would settle it.
    link_ : str
        The link in use.
    seasons_ : list of float
        The periods in use, shortest first; in seconds along dates.
    jumps_ : list
        The level shifts that the fit believes, each with `at` and `size`.
    stuck_values_ : list of float
        Labels that repeat too often for chance, and were rejected wherever they occur.
    noise_ : float
        The root mean square of the trusted rows' noise.
    bandwidth_ : array
        Per input, the bandwidth around a typical row; infinite for an input that the fit does not use.
    active_inputs_ : array of int
    n_rows_, n_flagged_ : int
        Rows with a weight above zero, and how many of those were flagged.
    n_left_out_ : int
        With `like`, the flagged rows that it rejected.
    moved_ : float
        With `like`, the root mean square distance between the two fits, over the rows that it accepted.
    columns_ : Columns
        The inputs' `names`, `kinds` and `levels`.
    judged_box_ : (low, high)
        Beyond it, `screen` gives the reason "outside".
    surface_ : Surface
        The piecewise polynomial that `predict` evaluates, and its link.
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
