"""The fast path: a Gaussian of fixed width on dense features."""

from collections.abc import Iterator

import numpy as np
from sklearn.utils.extmath import row_norms

from sklearn_tame._kernels.definition import Centers, Kernel
from sklearn_tame._kernels.distances import squared_distances
from sklearn_tame._kernels.spatial import PointIndex, bounding_ball, compact_blocks, slabs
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

    def blocks(self, X: Array) -> list[Array]:
        # Small blocks skip more centers, and large ones spend less time in Python.
        return compact_blocks(X, int(np.clip(len(X) // 64, 192, 1024)))

    def tiles(self, rows: Array) -> Iterator[Tile]:
        sigma = self.kernel.bandwidth
        middle, radius = bounding_ball(rows)
        radius /= sigma
        near = self._index.near(middle, (radius + self._reach) * sigma)
        width = max(256, TILE_ENTRIES // len(rows))
        if not radius < _DOUBLE_RADIUS:
            for columns in slabs(near, width):
                squares = squared_distances(rows, self.centers.points[columns])
                yield columns, np.exp(np.maximum(squares / (-2 * sigma**2), _LOWEST_EXPONENT))
            return
        dtype = self.dtype if radius < _SINGLE_RADIUS else np.float64
        left = _with_norms((rows - middle) / sigma, -2, dtype)
        may_underflow = (2 * radius + self._reach) ** 2 / 2 > -_LOWEST_EXPONENT
        for group in slabs(near, 8 * width):
            right = _with_norms((self.centers.points[group] - middle) / sigma, -1, np.float64)
            close = np.flatnonzero(right[:, -1] >= -((radius + self._reach) ** 2) / 2)
            for part in slabs(close, width):
                values = left @ right[part].astype(dtype, copy=False).T
                if may_underflow:
                    np.maximum(values, _LOWEST_EXPONENT, out=values)
                yield group[part], np.exp(values, out=values)

    def log_rows(self, rows: Array) -> Array:
        points, sigma = self.centers.points, self.kernel.bandwidth
        return squared_distances(draw_in(rows, points, sigma), points) / (-2 * sigma**2)


def _with_norms(X: Array, norm_column: int, dtype: type) -> Array:
    """Append 1 and -|x|^2 / 2, so that [x, -|x|^2/2, 1] . [y, 1, -|y|^2/2] = -|x - y|^2 / 2."""
    extended: Array = np.ones((len(X), X.shape[1] + 2), dtype=dtype)
    extended[:, :-2] = X
    extended[:, norm_column] = -0.5 * row_norms(X, squared=True)
    return extended
