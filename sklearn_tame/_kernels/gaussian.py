"""The fast path: a Gaussian of fixed width on dense features."""

from collections.abc import Iterator

import numpy as np

from sklearn_tame._kernels.definition import Centers, Kernel
from sklearn_tame._kernels.distances import squared_distances
from sklearn_tame._kernels.spatial import PointIndex, bounding_ball, centered, compact_blocks, slabs
from sklearn_tame._kernels.tiled import TILE_ENTRIES, Tile, TiledKernel, draw_in
from sklearn_tame._typing import Array

# The expanded square loses eps * radius^2 in the exponent. These radii, in bandwidths, are
# where that reaches 1e-5 in single precision and 1e-12 in double.
_SINGLE_RADIUS, _DOUBLE_RADIUS = 8.0, 70.0
# Exponents are raised to this, because subnormal results are many times slower.
_LOWEST_EXPONENT = -70.0


class GaussianKernel(TiledKernel):
    """Each tile is one matrix product and one exponential, and distant centers are skipped."""

    def __init__(
        self, kernel: Kernel, centers: Centers, cutoff: float, dtype: type = np.float64
    ) -> None:
        super().__init__(kernel, centers)
        self.cutoff, self.dtype = cutoff, dtype
        self._reach = np.sqrt(-2 * np.log(cutoff))
        self._index = PointIndex(centers.points)
        self._all_in_reach = bounding_ball(centers.points)[1] < 5 * kernel.bandwidth

    def blocks(self, X: Array) -> list[Array]:
        # Small blocks skip more centers, and large ones spend less time in Python.
        if self._all_in_reach:
            return slabs(np.arange(len(X)), int(np.clip(len(X) // 8, 256, 2048)))
        return compact_blocks(X, int(np.clip(len(X) // 48, 384, 4096)))

    def stored_blocks(self, X: Array) -> list[Array]:
        if self._all_in_reach:
            return slabs(np.arange(len(X)), max(32, self.rows_per_strip()))
        return compact_blocks(X, max(160, len(X) // 512))

    def tiles(self, rows: Array) -> Iterator[Tile]:
        sigma, points = self.kernel.bandwidth, self.centers.points
        middle, offsets = centered(rows)
        offsets /= sigma
        left = _with_norms(offsets, -2)
        radius = np.sqrt(-2 * left[-2].min())
        near = self._index.near(middle, (radius + self._reach) * sigma)
        width = max(128, TILE_ENTRIES // len(rows))
        if not radius < _DOUBLE_RADIUS:
            for columns in slabs(near, width):
                squares = squared_distances(rows, points[columns])
                yield columns, np.exp(np.maximum(squares / (-2 * sigma**2), _LOWEST_EXPONENT))
            return
        dtype = self.dtype if radius < _SINGLE_RADIUS else np.float64
        left = left.astype(dtype, copy=False).T
        may_underflow = (2 * radius + self._reach) ** 2 / 2 > -_LOWEST_EXPONENT
        for group in slabs(near, max(8 * width, 2**16 // rows.shape[1])):
            right = _with_norms(centered(points.take(group, axis=0), middle)[1] / sigma, -1)
            close = np.flatnonzero(right[-1] >= -((radius + self._reach) ** 2) / 2)
            group, right = group[close], right.take(close, axis=1).astype(dtype, copy=False)
            for start in range(0, len(group), width):
                values: Array = left @ right[:, start : start + width]
                if may_underflow:
                    np.maximum(values, _LOWEST_EXPONENT, out=values)
                yield group[start : start + width], np.exp(values, out=values)

    def log_rows(self, rows: Array) -> Array:
        points, sigma = self.centers.points, self.kernel.bandwidth
        return squared_distances(draw_in(rows, points, sigma), points) / (-2 * sigma**2)


def _with_norms(columns: Array, norm_row: int) -> Array:
    """Append 1 and -|x|^2 / 2, so that [x, -|x|^2/2, 1] . [y, 1, -|y|^2/2] = -|x - y|^2 / 2."""
    extended = np.empty_like(columns, shape=(len(columns) + 2, columns.shape[1]))
    extended[:-2], extended[-2:] = columns, 1
    extended[norm_row] = -0.5 * np.einsum("ij,ij->j", columns, columns)
    return extended
