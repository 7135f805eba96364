"""The families of kernels. ``kind`` is the name under which each is stored."""

from dataclasses import field, replace
from typing import Any, Self

import numpy as np
from sklearn.metrics import pairwise_kernels

from sklearn_tame._core.kernels.kernel import Kernel
from sklearn_tame._core.neighbors.metric import Metric
from sklearn_tame._core.runtime.arrays import Array, Matrix, as_double, dense
from sklearn_tame._core.runtime.records import record

# K = exp(-(d / sigma)^power / power).
POWERS = {"rbf": 2, "exponential": 1}


@record
class DistanceKernel(Kernel):
    """The Gaussian or the exponential of a distance."""

    bandwidth: float = 1.0  # sigma, or a factor on the local scales
    scale_rank: int | None = None  # the neighbor whose distance is the local scale s

    kind = "distance"
    has_bandwidth = True

    @property
    def is_definite(self) -> bool:
        if self.is_local:
            return False
        return self.metric.is_linear if self.is_smooth else self.metric.has_negative_type

    @property
    def centroid_obstacle(self) -> str | None:
        return None if self.metric.name == "euclidean" else f"metric={self.metric.name!r}"

    def with_bandwidth(self, sigma: float) -> Self:
        return replace(self, bandwidth=sigma)

    def matrix(self, X: Matrix, points: Matrix) -> Array:
        return np.exp(self.log_values(self.metric(X, points)))

    def diagonal(self, X: Matrix, points: Matrix | None = None) -> Array:
        return np.ones(X.shape[0])

    def log_values(
        self, distances: Array, scales: Array | None = None, other_scales: Array | None = None
    ) -> Array:
        ratios = distances / self.bandwidth
        if scales is not None and other_scales is not None:
            ratios /= self._widths(scales, other_scales)
        ratios *= -0.5 * ratios if self.is_smooth else -1
        return ratios

    def _widths(self, scales: Array, other_scales: Array) -> Array:
        return np.sqrt(scales) * np.sqrt(other_scales)


@record
class NeighborKernel(DistanceKernel):
    """The adaptive Gaussian on a neighbor graph, with its weak link."""

    link: float | None = None  # the link's share of the mean degree. None: from the data
    # A pair's width is at least this share of the larger scale. So each row is tied to its middle
    # neighbor by at least exp(-2), however far out it is and however crowded the neighbor.
    least_width: float = 0.5
    curve_neighbors: int | None = None  # replaces n_neighbors if the rows trace a curve

    kind = "neighbors"

    def with_neighbors(self, count: int) -> Self:
        """Return the kernel of that many neighbors. Its local scale reaches the middle one."""
        rank = self.scale_rank and max(2, (count + 1) // 2)
        return replace(self, n_neighbors=count, scale_rank=rank)

    def _widths(self, scales: Array, other_scales: Array) -> Array:
        least = self.least_width * np.maximum(scales, other_scales)
        return np.maximum(super()._widths(scales, other_scales), least, out=least)


@record
class ProductKernel(Kernel):
    """scikit-learn's "linear", "poly" and "cosine", which are functions of an inner product."""

    params: dict[str, Any] = field(default_factory=dict)

    kind = "product"

    @property
    def is_definite(self) -> bool | None:
        return None if self.params else not self.is_local

    @property
    def row_metric(self) -> Metric:
        is_angular = self.function == "cosine" and not self.n_neighbors
        return Metric("cosine") if is_angular else self.metric

    def matrix(self, X: Matrix, points: Matrix) -> Array:
        values = pairwise_kernels(_double(X), _double(points), metric=self.function, **self.params)
        return _finite(values)


@record
class CallableKernel(Kernel):
    """The user's own k(X, Y)."""

    params: dict[str, Any] = field(default_factory=dict)

    kind = "callable"
    has_metric = False

    def matrix(self, X: Matrix, points: Matrix) -> Array:
        values = _finite(self.function(_double(X), _double(points), **self.params))
        if values.shape != (X.shape[0], points.shape[0]):
            raise ValueError(
                f"kernel(X, Y) must return a matrix of shape (len(X), len(Y)) = "
                f"{(X.shape[0], points.shape[0])}, and returned shape {values.shape}. Wrap a "
                "function of two rows in sklearn.metrics.pairwise_kernels."
            )
        return values


@record
class PrecomputedKernel(Kernel):
    """Rows of a kernel matrix, dense or sparse."""

    kind = "precomputed"
    has_metric = False

    def matrix(self, X: Matrix, points: Matrix) -> Array:
        return as_double(dense(X[:, points]))


def _double(X: Matrix) -> Matrix:
    return X.astype(float) if X.dtype == np.float32 else X


def _finite(values: Matrix) -> Array:
    values = np.asarray(dense(values), dtype=float)
    if not np.isfinite(values).all():
        raise ValueError("The kernel returned NaN or infinity. Check kernel and kernel_params.")
    return values
