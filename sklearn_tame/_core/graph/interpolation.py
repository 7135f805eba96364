"""The one way from values at some points to values at any row: through its nearest points."""

from functools import cached_property

import numpy as np
import scipy.sparse as sp

from sklearn_tame._core.kernels.families import DistanceKernel
from sklearn_tame._core.kernels.kernel import Kernel
from sklearn_tame._core.neighbors.blocks import FarLimit
from sklearn_tame._core.neighbors.choice import neighbors_among
from sklearn_tame._core.neighbors.interface import Neighbors
from sklearn_tame._core.neighbors.scan import BruteNeighbors, StoredNeighbors
from sklearn_tame._core.runtime.arrays import Array, Matrix, positive_or, row_shares

# Relative to the last neighbor's, distances below this are 0, and differences below it are ties.
ROUNDING = 1e-9


class NearestRows:
    """Finds the nearest of some points for any row, however far it is.

    For precomputed input the points are column numbers, and X has their rows.
    """

    _search: Neighbors | None = None

    def __init__(self, kernel: Kernel, points: Matrix, X: Matrix | None = None) -> None:
        self.kernel = kernel
        self.points = points
        self._X = points if X is None else X

    @classmethod
    def euclidean(cls, points: Matrix) -> "NearestRows":
        return cls(DistanceKernel(), points)

    def nearest(self, X: Matrix, count: int) -> tuple[Array, Array]:
        """Return the distances to, and the numbers of, each row's nearest points, in order."""
        return self._arranged().nearest(self.within_reach(X), count)

    def nearest_others(
        self, X: Matrix, count: int, own: Array | None = None
    ) -> tuple[Array, Array]:
        """Do the same without each row's ``own`` point. None means that X holds the points."""
        distances, numbers = self._arranged().nearest(X, count + 1)
        own = np.arange(X.shape[0]) if own is None else own
        # Among ties a row need not come first, so it is moved to the end and cut off.
        order = (numbers == own[:, None]).argsort(axis=1, kind="stable")
        kept = order[:, : max(1, numbers.shape[1] - 1)]
        return np.take_along_axis(distances, kept, 1), np.take_along_axis(numbers, kept, 1)

    def graph(self, X: Matrix, count: int) -> sp.csr_array:
        """Return the same distances as a sparse matrix, with every tie."""
        return self._arranged().graph(self.within_reach(X), count)

    def within_reach(self, X: Matrix) -> Matrix:
        """Return rows in the points' form, moved to where rounding still tells the points apart."""
        return self._far_limit.clip(self.kernel.like(X, self.points))

    def _arranged(self) -> Neighbors:
        """Arrange the points once, on the threads of the first query."""
        if self._search is None:
            numbers = self.points if self.kernel.is_precomputed else np.arange(self.points.shape[0])
            self._search = training_neighbors(self.kernel, self._X, numbers)
        return self._search

    @cached_property
    def _far_limit(self) -> FarLimit:
        return FarLimit(self.points, self.kernel.has_metric and self.kernel.row_metric.is_norm)


def nearness(distances: Array, power: float = 1, pole: bool | Array = True) -> Array:
    """Return the weights (r / d - 1)^power, where r is the last distance. Each row sums to 1.

    They vanish at the last neighbor, so the result does not jump when that one changes. The pole at
    d = 0 gives a point its own value. Without it they are (1 - d / r)^power, which smooths. A row
    of a given graph that lists no neighbor sums to 0.
    """
    is_listed = np.isfinite(distances)
    last = distances.max(axis=1, where=is_listed, initial=0, keepdims=True)
    ratios = np.clip(distances / positive_or(last), ROUNDING, 1)
    weights = (1 - ratios) / np.where(pole, ratios, 1)
    weights = is_listed * np.maximum(weights, ROUNDING) ** power
    return row_shares(weights)


def training_neighbors(kernel: Kernel, X: Matrix, numbers: Array) -> Neighbors:
    """Arrange some training rows by the kernel's metric, or else by its values."""
    points = kernel.as_points(X, numbers)
    if kernel.is_graph:
        return StoredNeighbors(points, 1 if kernel.has_metric else -1)
    if kernel.has_metric:
        return neighbors_among(points, kernel.row_metric, probing=kernel.probing)
    return BruteNeighbors(kernel.distance_order_from(X, points), len(numbers))
