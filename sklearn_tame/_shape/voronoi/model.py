"""The eigenfunction formula for Voronoi cells, whose eigenvalue is local.

With the weights w_j of a local plane, psi(x) = sum_j w_j psi_j / (1 - mu t(x)). The heat time t(x)
is the weights' variance over 2 k, and so is 0 at a training point.
"""

from functools import cached_property

import numpy as np
import scipy.sparse as sp

from sklearn_tame._core.graph.interpolation import NearestRows, nearness
from sklearn_tame._core.kernels.operators.bound import BoundKernel
from sklearn_tame._core.linalg.local import LocalPlanes, neighborhood_batches
from sklearn_tame._core.runtime.arrays import Array, Matrix, take_rows
from sklearn_tame._core.runtime.records import record
from sklearn_tame._core.runtime.threads import thread_map
from sklearn_tame._core.solvers.model import PSI, Model, Values, reciprocals

# The plane goes through this many points for each dimension, and as many more.
_PER_DIMENSION = 5
# This keeps the plane from tilting across the manifold, where the points say nothing.
_RIDGE = 0.003
# mu t levels off here, which keeps far points and high pairs away from the formula's pole.
_MOST_DECAY = 0.3


@record
class VoronoiModel(Model):
    """Its eigenvalues are 1 / (1 + mu r^2 / 2), and its bandwidth is a neighborhood's radius r."""

    dimension: int = 2
    most_decay: float = _MOST_DECAY

    kind = "voronoi"

    @property
    def rates(self) -> Array:
        """The Laplacian's eigenvalues mu."""
        return 2 * (reciprocals(self.eigenvalues) - 1) / self.kernel.bandwidth**2

    @property
    def how_to_join(self) -> str:
        return "Fill the gaps with points"

    def evaluate(self, X: Matrix, bound: BoundKernel | None = None) -> Values:
        psi = self.interpolate(self.coefficients[:, PSI], X, self.rates)
        return Values(psi, *np.zeros((2, X.shape[0])))

    def interpolate(self, values: Array, X: Matrix, rates: Array | float = 0.0) -> Array:
        """Carry values at the cells to any rows. ``rates`` is L f / f, for an eigenfunction."""

        def at(batch: Array) -> Array:
            weights, times = self._planes(take_rows(X, batch))
            decay = self.most_decay * np.tanh(times[:, None] * rates / (self.most_decay or 1))
            return weights @ values / (1 - decay)

        batches = neighborhood_batches(X.shape[0], self._count * X.shape[1])
        return np.vstack(thread_map(at, batches, "blocks"))

    @property
    def _count(self) -> int:
        return _PER_DIMENSION * (self.dimension + 1)

    @cached_property
    def nearest_rows(self) -> NearestRows:
        return NearestRows.euclidean(self.centers.points)

    def _planes(self, rows: Matrix) -> tuple[sp.csr_array, Array]:
        rows = self.nearest_rows.within_reach(rows)
        distances, found = self.nearest_rows.nearest(rows, self._count)
        planes = LocalPlanes(self.centers.points, rows, found, nearness(distances, 2))
        weights = planes.mixture(_RIDGE)
        return weights, planes.variance(weights) / (2 * self.dimension)
