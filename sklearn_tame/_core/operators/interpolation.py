"""The kernel that carries values at the points of a Voronoi Laplacian to any other point."""

import numpy as np
import scipy.sparse as sp

from sklearn_tame._core.arrays import Array, Matrix
from sklearn_tame._core.linalg.local import LocalPlanes, neighborhood_batches
from sklearn_tame._core.operators.bound import BoundKernel, KernelMatrix
from sklearn_tame._core.operators.interface import KernelOperator
from sklearn_tame._core.operators.matrices import SparseOperator
from sklearn_tame._core.threads import Workers

# The plane goes through this many points for each dimension, and as many more.
_PER_DIMENSION = 5
# This keeps the plane from tilting across the manifold, where the points say nothing.
_RIDGE = 0.003


class InterpolationKernel(BoundKernel):
    """Each row holds the weights of a local plane, which sum to 1.

    A point's weight in the fit has a pole at that point and vanishes at the last neighbor. So the
    result is continuous, and takes the given values at the centers. Far away it is a local mean.
    """

    @property
    def _count(self) -> int:
        return _PER_DIMENSION * (self.kernel.params["dimension"] + 1)

    def blocks(self, X: Matrix) -> list[Array]:
        return neighborhood_batches(X.shape[0], self._count * X.shape[1])

    def mixture(self, rows: Matrix) -> sp.csr_array:
        rows = self._clip_far_rows(rows)
        distances, found = self.neighbors.nearest(rows, self._count)
        ratios = distances / distances[:, -1:]
        masses = ((1 + 1e-9 - ratios) / (ratios + 1e-9)) ** 2
        return LocalPlanes(self.centers.points, rows, found, masses).mixture(_RIDGE)

    def block(self, rows: Matrix) -> KernelOperator:
        return SparseOperator(self.mixture(rows))

    def scaled_product(self, rows: Matrix, V: Array, largest: float) -> tuple[Array, Array]:
        return self.mixture(rows) @ V, np.zeros(rows.shape[0])

    def square(
        self, X: Matrix, workers: Workers, distances: sp.csr_array | None = None
    ) -> KernelMatrix:
        identity = sp.csr_array(sp.identity(self.n_centers))
        return KernelMatrix(self.kernel, self.centers, SparseOperator(identity))
