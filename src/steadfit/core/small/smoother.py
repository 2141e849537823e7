"""The averaged curve as a spline, so that all later steps treat it as any other."""

import numpy as np

from steadfit.core.arrays import Array
from steadfit.core.model.bands import band_of_product
from steadfit.core.small.averaging import Posterior
from steadfit.core.spline.basis import Basis
from steadfit.core.spline.knots import NO_JUMPS
from steadfit.core.spline.smoother import Smoother
from steadfit.core.spline.stiffness import flexible_start
from steadfit.core.spline.tensor import Axis, Tensor

MOST_CELLS, CELLS_PER_GAP = 48, 4  # the gaps between sites are cut into cells: more follow the average more closely
NEGLIGIBLE_VARIANCE = 1e-10  # of the largest: directions in which the coefficients vary less are not kept


def spline_nodes(sites: Array) -> tuple[Array, Array]:
    """The edges of the spline's cells; and the nodes that fix it, which are those and the middle of each end cell."""
    cuts = min(max(MOST_CELLS // (len(sites) - 1), 1), CELLS_PER_GAP)
    edges = np.append(sites[:-1, None] + np.diff(sites)[:, None] * np.arange(cuts) / cuts, sites[-1])
    return edges, np.union1d(edges, (edges[[0, -2]] + edges[[1, -1]]) / 2)


class AveragedSmoother(Smoother):
    """Its coefficients and their covariance come from a `Posterior`.

    It also has an ordinary penalty, tuned on the same rows. That gives its bandwidth, and the Huber spline borrows it.
    """

    root: Array  # (coefficients, directions): its product with its transpose is the covariance
    influence: Array  # the inverse of the normal equations, averaged over the models
    residual_dof: float

    def adopt(self, posterior: Posterior, edges: Array, nodes: Array, rows: tuple[Array, Array, Array]) -> None:
        """`rows` are the arguments of `load`."""
        (column,), (X, _, weight) = self.rulers, rows
        tensor = Tensor((Axis(column, edges, NO_JUMPS),))
        self._rebuild([flexible_start(tensor, self.order, weight.sum(), 1.0, len(X))])
        self.load(*rows)
        self.tune(4)
        to_coef = np.linalg.inv(_design_matrix(self.basis, np.tile(nodes[:, None], X.shape[1])))
        self.coef = self._unconstrained = to_coef @ posterior.mean
        self.influence = to_coef @ posterior.influence @ to_coef.T * posterior.noise_variance
        variances, directions = np.linalg.eigh(posterior.covariance)
        kept = variances > NEGLIGIBLE_VARIANCE * variances[-1]
        self.root = to_coef @ directions[:, kept] * np.sqrt(variances[kept])
        self.inverse = band_of_product(self.root, self.basis.band_shape[1])

    def solve_held(self, held: list[Array]) -> None:
        steps = np.flatnonzero(held[0])
        root, rises = np.diff(self.root, axis=0)[steps], np.diff(self._unconstrained)[steps]
        pull = np.linalg.solve(root @ root.T + np.diag(1 / held[0][steps]), rises)
        self.coef = self._unconstrained - self.root @ (root.T @ pull)


def _design_matrix(basis: Basis, X: Array) -> Array:
    rows, matrix = basis.rows(X), np.zeros((len(X), basis.band_shape[0]))
    np.put_along_axis(matrix, rows.column.astype(np.intp), rows.value, axis=1)
    return matrix
