"""The uncertainty that comes from not knowing how much to smooth.

The penalty is multiplied by each of a grid of factors, and the fits are weighed by their marginal likelihood. What
their mixture's covariance has beyond that of the chosen fit is added to the bands.
"""

import numpy as np
from scipy.linalg import eigh

from steadfit.core.arrays import Array
from steadfit.core.spline.smoother import Smoother

LOG_FACTORS = np.arange(-14.0, 6.1, 0.5)
MOST_COEFFICIENTS = 150  # the cost is their cube, and a spline that needs more has shown its smoothness clearly
UNPENALISED = 1e-3  # a direction that has a smaller share of its precision from the penalty is in its null space
LEAST_GAIN = 0.02  # of a direction's variance: a smaller gain is not worth storing


def full_matrix(band: Array) -> Array:
    """The symmetric matrix that a band holds."""
    size = len(band)
    row, lag = np.nonzero(np.add.outer(np.arange(size), np.arange(band.shape[1])) < size)
    matrix = np.zeros((size, size))
    matrix[row, row + lag] = matrix[row + lag, row] = band[row, lag]
    return matrix


def smoothing_loadings(smoother: Smoother) -> Array:
    """(coefficients, directions): its product with its transpose is the further covariance of the coefficients."""
    size = len(smoother.coef)
    if size > MOST_COEFFICIENTS or smoother.hinted:
        return np.empty((size, 0))
    gram = full_matrix(smoother.sums.gram)
    precision = gram + full_matrix(smoother.penalty)
    # In these directions the posterior is standard normal, and the rows give that share of the precision.
    from_rows, directions = eigh(gram, precision + np.diag(1e-12 * precision.diagonal()), check_finite=False)
    from_rows, scores = from_rows.clip(0, 1), (smoother.sums.moments[:, 0] + gram @ smoother.base) @ directions
    penalised = from_rows < 1 - UNPENALISED
    from_rows, scores, directions = from_rows[penalised], scores[penalised], directions[:, penalised]
    variances = 1 / (from_rows + np.exp(LOG_FACTORS)[:, None] * (1 - from_rows))
    log_evidence = (np.log(variances) + LOG_FACTORS[:, None] + scores**2 * variances).sum(axis=1) / 2
    chance = np.exp(log_evidence - log_evidence.max())
    chance /= chance.sum()
    moved = scores * (variances - 1)
    gains, turned = np.linalg.eigh(np.diag(chance @ variances - 1) + moved.T * chance @ moved)
    return np.asarray(directions @ turned[:, gains > LEAST_GAIN] * np.sqrt(gains[gains > LEAST_GAIN]))
