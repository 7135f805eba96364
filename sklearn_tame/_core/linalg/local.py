"""Linear regression among a point's neighbors."""

import numpy as np
import scipy.sparse as sp

from sklearn_tame._core.runtime.arrays import (
    Array,
    Matrix,
    as_matrix,
    batched,
    clipped,
    dense,
    row_shares,
    take_rows,
)

# A batch has at most this many queries, and this many values in one array.
_RUN = 512
_VALUES = 2**21


class LocalPlanes:
    """For each query, a plane through its row of ``neighbors``, which are numbers of points."""

    def __init__(self, points: Matrix, queries: Matrix, neighbors: Array, masses: Array) -> None:
        self._neighbors = neighbors
        self._n_points = points.shape[0]
        self._n_features = points.shape[1]
        self._masses = row_shares(masses)
        offsets = local_offsets(points, queries, neighbors)
        self._center = self._masses[:, None] @ offsets
        self._offsets = offsets = offsets - self._center
        self._covariance = (offsets * self._masses[..., None]).swapaxes(1, 2) @ offsets
        self._variance = np.trace(self._covariance, axis1=1, axis2=2) + 1e-200
        # The query's squared distance from its neighbors' center, over their variance.
        self.eccentricity = (self._center**2).sum(axis=(1, 2)) / self._variance

    def mixture(self, ridge: float, usual: float = 1.0) -> sp.csr_array:
        """Return the weights that turn values at the points into values at the queries.

        ``ridge`` is relative to the neighbors' variance, and a large one gives their mean. A query
        that is more eccentric than ``usual`` is taken to be noisy, and the excess adds to it.
        """
        size = self._offsets.shape[2]
        ridges = (
            (ridge + np.maximum(self.eccentricity - usual, 0)) * self._variance / self._n_features
        )
        covariance = self._covariance + ridges[:, None, None] * np.eye(size)
        slopes = np.linalg.solve(covariance, self._center.swapaxes(1, 2))
        weights = self._masses * (1 - (self._offsets @ slopes)[..., 0])
        return as_matrix(weights, self._neighbors, self._n_points)

    def variance(self, mixture: sp.csr_array) -> Array:
        """Return the mean squared distance of a mixture's points from their mean."""
        weights = mixture.data.reshape(self._masses.shape)
        means = (weights[:, None] @ self._offsets)[:, 0]
        return (weights * (self._offsets**2).sum(axis=2)).sum(axis=1) - (means**2).sum(axis=1)


def local_offsets(points: Matrix, queries: Matrix, neighbors: Array) -> Array:
    """Return each query's vectors to its neighbors, turned into at most that many coordinates."""
    count = neighbors.shape[1]
    around = dense(take_rows(points, neighbors.ravel())).reshape(len(neighbors), count, -1)
    offsets = np.subtract(around, dense(queries)[:, None], dtype=float)
    if offsets.shape[2] <= count:
        return offsets
    return np.swapaxes(np.linalg.qr(offsets.swapaxes(1, 2), mode="r"), 1, 2)


def neighborhood_batches(n_queries: int, values_each: int) -> list[Array]:
    """Cut the queries into runs whose work takes little memory."""
    return batched(n_queries, clipped(_VALUES // values_each, 1, _RUN))
