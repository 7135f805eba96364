"""A kernel whose second argument is fixed at some centers: a function of any row."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sklearn_tame._core.graph.graph import Graph
from sklearn_tame._core.kernels.kernel import Centers, Kernel
from sklearn_tame._core.kernels.operators.interface import Precision, SquareOperator
from sklearn_tame._core.neighbors.blocks import FarLimit
from sklearn_tame._core.neighbors.choice import neighbors_among
from sklearn_tame._core.neighbors.interface import Neighbors
from sklearn_tame._core.runtime.arrays import Array, Matrix


class KernelMatrix(NamedTuple):
    """K among the centers, with all that the kernel has learned of them."""

    kernel: Kernel
    centers: Centers
    K: SquareOperator
    is_faithful: bool = True  # its rows are those that the kernel gives any row, to rounding


class BoundKernel(ABC):
    def __init__(
        self, kernel: Kernel, centers: Centers, precision: Precision, n_queries: float = np.inf
    ) -> None:
        self.n_queries = n_queries  # about how many rows it will be asked about
        self.kernel = kernel
        self.centers = centers
        self.precision = precision
        self.n_centers: int = centers.points.shape[0]

    @abstractmethod
    def blocks(self, X: Matrix) -> list[Array]:
        """Partition the rows of X into the blocks that one thread should take at a time."""

    @abstractmethod
    def scaled_product(self, rows: Matrix, V: Array, largest: float) -> tuple[Array, Array]:
        """Return (sums, log_scale) with K(rows, centers) @ V = exp(log_scale) sums, for one block.

        Each row is accurate relative to its first sum, even where the kernel underflows.
        The first column of V must be positive, and at most ``largest``.
        """

    @abstractmethod
    def square(self, X: Matrix, graph: Graph | None = None) -> KernelMatrix:
        """Return K(centers, centers), from their rows and perhaps their graph."""

    def against(self, Y: Matrix) -> Callable[[Matrix, Array], Array]:
        """Prepare the function (X, logs) -> exp(logs) K(X, Y), for any rows of features."""
        kernel = self.kernel
        y_scales, y_radii = self._local_lengths(Y)
        distances_to = kernel.metric.to(Y) if kernel.has_bandwidth or kernel.is_local else None

        def evaluate(X: Matrix, logs: Array) -> Array:
            if distances_to is not None:
                distances = distances_to(X)
                scales, radii = self._local_lengths(X)
                if kernel.n_neighbors:
                    logs = logs + kernel.margin.log_cut(distances, np.maximum.outer(radii, y_radii))
            if not kernel.has_bandwidth:
                return kernel.matrix(X, Y) * np.exp(logs)
            # In logarithms, a far point's small kernel and its small degree cancel.
            with np.errstate(over="ignore"):
                return np.exp(logs + kernel.log_values(distances, scales[:, None], y_scales))

        return evaluate

    @cached_property
    def neighbors(self) -> Neighbors:
        kernel = self.kernel
        settings = self.centers.radii, kernel.margin, kernel.probing, self.n_queries
        return neighbors_among(self.centers.points, kernel.metric, *settings)

    def _local_lengths(self, X: Matrix) -> tuple[Array, Array]:
        """Return s and r at any rows, which are 1 and infinity for a kernel that has none."""
        kernel = self.kernel
        scales = np.ones(X.shape[0])
        radii = np.full(X.shape[0], np.inf)
        if kernel.is_local:
            ranks = np.minimum([kernel.scale_rank or 1, kernel.n_neighbors or 1], self.n_centers)
            nearest = self.neighbors.nearest(self._far_limit.clip(X), ranks.max())[0]
            if kernel.scale_rank:
                scales = self._positive(nearest[:, ranks[0] - 1])
            if kernel.n_neighbors:
                radii = kernel.margin(nearest[:, ranks[1] - 1])
        return scales, radii

    def _positive(self, scales: Array) -> Array:
        """Replace zero scales, which rows at distance 0 from one another give, by the least."""
        if (positive := scales > 0).all():
            return scales
        known = scales[positive] if self.centers.scales is None else self.centers.scales
        return np.where(positive, scales, known.min() if len(known) else 1.0)

    @cached_property
    def _far_limit(self) -> FarLimit:
        kernel = self.kernel
        bandwidth = 0.0 if kernel.scale_rank else kernel.bandwidth
        return FarLimit(
            self.centers.points, kernel.has_bandwidth and kernel.metric.is_norm, bandwidth
        )
