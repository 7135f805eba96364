"""Kernels that are evaluated pair by pair: other profiles, metrics, callables and matrices."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from sklearn_tame._kernels.spatial import slabs
from sklearn_tame._kernels.tiled import TILE_ENTRIES, Tile, TiledKernel, draw_in
from sklearn_tame._typing import Array, Matrix


class PairwiseKernel(TiledKernel):
    """Any kernel whose value depends on its two arguments alone."""

    def tiles(self, rows: Matrix) -> Iterator[Tile]:
        # These tiles are large, because each call pays for scikit-learn's validation.
        width = 8 * TILE_ENTRIES // rows.shape[0]
        for columns in slabs(np.arange(self.n_centers), width):
            yield columns, self.kernel.matrix(rows, self.centers.points[columns])

    def log_rows(self, rows: Matrix) -> Array:
        kernel, points = self.kernel, self.centers.points
        if kernel.metric == "euclidean" and not sp.issparse(points):
            rows = draw_in(rows, points, kernel.bandwidth)
        return kernel.log_profile(kernel.distances(rows, points) / kernel.bandwidth)
