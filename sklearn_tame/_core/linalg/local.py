"""Linear regression among a point's neighbors."""

import numpy as np
import scipy.sparse as sp

from sklearn_tame._core.arrays import Array, csr


class LocalPlanes:
    """For each query, a plane through its row of ``neighbors``, which are numbers of points."""

    def __init__(self, points: Array, queries: Array, neighbors: Array, masses: Array) -> None:
        self._neighbors, self._n_points = neighbors, len(points)
        self._masses = masses / masses.sum(axis=1, keepdims=True)
        offsets = points[neighbors] - queries[:, None]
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
        ridges = (ridge + np.maximum(self.eccentricity - usual, 0)) * self._variance / size
        covariance = self._covariance + ridges[:, None, None] * np.eye(size)
        slopes = np.linalg.solve(covariance, self._center.swapaxes(1, 2))
        weights = self._masses * (1 - (self._offsets @ slopes)[..., 0])
        starts = np.arange(0, weights.size + 1, weights.shape[1])
        return csr(weights.ravel(), self._neighbors.ravel(), starts, self._n_points)
