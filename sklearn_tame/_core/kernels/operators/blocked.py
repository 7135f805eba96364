"""The route for large data: a kernel of the Euclidean or Manhattan distance, on dense features."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from sklearn_tame._core.kernels.families import POWERS
from sklearn_tame._core.kernels.kernel import Centers, Kernel
from sklearn_tame._core.kernels.operators.interface import Precision
from sklearn_tame._core.kernels.operators.matrices import DenseBlock
from sklearn_tame._core.kernels.operators.tiled import LOWEST_EXPONENT, TiledKernel
from sklearn_tame._core.neighbors.blocks import compact_blocks
from sklearn_tame._core.runtime.arrays import Array, as_double, batches_of, clipped, squared_norms
from sklearn_tame._core.runtime.compiled import DENSE_ROWS, MIDDLE_ROWS

# Single precision loses eps times a block's radius in each distance. This many bandwidths keep that
# below 1e-5.
_SINGLE_RADIUS = 64
# With more features than this, BLAS finds a Gaussian's exponents sooner than differences do.
_MANY_FEATURES = 64


class BlockedKernel(TiledKernel):
    """Takes rows in compact blocks, and skips the centers that are out of a block's reach.

    Lengths are in the power of two that is next above the bandwidth, which rounds nothing.
    """

    def __init__(
        self, kernel: Kernel, centers: Centers, precision: Precision, n_queries: float
    ) -> None:
        super().__init__(kernel, centers, precision, n_queries)
        scales = np.ones(self.n_centers) if centers.scales is None else centers.scales
        self._typical_scale = np.median(scales)
        self._scales = scales / self._typical_scale
        self._width, exponent = np.frexp(kernel.bandwidth * self._typical_scale)
        self._unit = np.ldexp(1.0, exponent)
        self._points = centers.points.astype(float) / self._unit
        self._power = power = POWERS[kernel.function]
        self._reach = self._width * (-power * np.log(precision.cutoff)) ** (1 / power)
        self._middle = self._points.mean(axis=0)
        radius = self._from(self._middle, self._points).max()
        self._is_wide = radius < self._reach * self._scales.min()
        has_many_features = self._points.shape[1] > _MANY_FEATURES
        is_plain = kernel.is_gaussian and not kernel.scale_rank
        self._takes_blas = self._is_wide and has_many_features and is_plain

    def blocks(self, X: Array) -> list[Array]:
        # Small blocks skip more centers, and large ones spend less time in Python.
        if self._is_wide:
            return batches_of(len(X), X.shape[1] + self.n_centers // 8, 256 + len(X) // 8)
        return compact_blocks(X, clipped(len(X) // 48, 384, 4096))

    def stored_blocks(self, X: Array) -> list[Array]:
        return self.blocks(X) if self._is_wide else compact_blocks(X, max(160, len(X) // 512))

    def dense_block(self, rows: Array, scales: Array | None) -> DenseBlock:
        if self._takes_blas:
            return self._by_inner_products(rows)
        columns, own, others = self._within_reach(rows, scales)
        if self._is_compiled:
            return DenseBlock(columns, self._multiply(*others, *own, None), self.n_centers)
        # The lengths are in our unit, and a row's factor holds the bandwidth.
        logs = self.kernel.metric(own[0], others[0]) ** self._power
        logs *= np.outer(-own[1], others[1])
        values = np.exp(logs.clip(LOWEST_EXPONENT), dtype=self.precision.dtype)
        return DenseBlock(columns, values, self.n_centers)

    def sums(self, rows: Array, scales: Array | None, V: Array) -> Array:
        if self._takes_blas or not self._is_compiled:
            return super().sums(rows, scales, V)
        columns, own, others = self._within_reach(rows, scales)
        return self._multiply(*own, *others, V.take(columns, axis=0)).astype(float)

    @property
    def _is_compiled(self) -> bool:
        """Whether the work repays loading numba. NumPy is quick only with a Gaussian."""
        return (
            not self.kernel.is_gaussian
            or self.n_queries > MIDDLE_ROWS
            or self.n_queries * self.n_centers > 2 * DENSE_ROWS**2
        )

    def _multiply(self, *arguments: Any) -> Array:
        from sklearn_tame._core.kernels.operators.product import multiply

        return multiply(self.kernel, LOWEST_EXPONENT, *arguments)

    def _from(self, point: Array, X: Array) -> Array:
        name = "cityblock" if self.kernel.metric.name == "manhattan" else "euclidean"
        return cdist(point[None], X, name)[0]

    def _within_reach(
        self, rows: Array, scales: Array | None
    ) -> tuple[Array, tuple[Array, Array], tuple[Array, Array]]:
        """Return the centers that matter, and the rows and those centers with their factors."""
        rows = as_double(self._far_limit.clip(rows)) / self._unit
        scales = np.ones(len(rows)) if scales is None else scales / self._typical_scale
        middle = np.full(len(rows), 1 / len(rows)) @ rows
        radius = self._from(middle, rows).max()
        reach = radius + self._reach * np.sqrt(scales.max() * self._scales)
        distances = self._from(middle, self._points)
        columns = np.flatnonzero(~(distances > np.maximum(reach, distances.min())))
        points = self._points.take(columns, axis=0)
        is_compact = radius < _SINGLE_RADIUS * np.sqrt(scales.min() * self._scales.min())
        if self.precision.dtype is np.float32 and is_compact:
            rows, points = ((part - middle).astype(np.float32) for part in (rows, points))
        power = self._power
        factors = (self._width * np.sqrt(scales)) ** -power / power
        return columns, (rows, factors), (points, self._scales[columns] ** (-power / 2))

    def _by_inner_products(self, rows: Array) -> DenseBlock:
        """In bandwidths, ln K(x, y) = x . y - |x|^2 / 2 - |y|^2 / 2."""
        points, halves = self._points_and_halves
        with np.errstate(over="ignore", invalid="ignore"):  # a far row gets the lowest exponent
            offsets = self._in_bandwidths(rows)
            logs = offsets @ points.T
            logs -= halves
            logs -= squared_norms(offsets)[:, None] / 2
        np.fmax(logs, LOWEST_EXPONENT, out=logs)
        return DenseBlock(np.arange(self.n_centers), np.exp(logs, out=logs), self.n_centers)

    def _in_bandwidths(self, X: Array) -> Array:
        offsets = X - (self._unit * self._middle).astype(self.centers.points.dtype)
        offsets /= self.kernel.bandwidth
        return offsets.astype(self.precision.dtype, copy=False)

    @cached_property
    def _points_and_halves(self) -> tuple[Array, Array]:
        points = self._in_bandwidths(self.centers.points)
        return points, squared_norms(points) / 2
