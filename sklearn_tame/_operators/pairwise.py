"""Kernels that are evaluated pair by pair: other profiles, metrics, callables and matrices."""

from collections.abc import Iterator

import numpy as np

from sklearn_tame._arrays import slabs
from sklearn_tame._operators.matrices import Strip
from sklearn_tame._operators.tiled import TILE_ENTRIES, TiledKernel
from sklearn_tame._typing import Array, Matrix

# Exponents are raised to this, because subnormal results are many times slower.
LOWEST_EXPONENT = -70.0


class PairwiseKernel(TiledKernel):
    """Any dense kernel."""

    def blocks(self, X: Matrix) -> list[Array]:
        return self.stored_blocks(X) if self.kernel.has_bandwidth else super().blocks(X)

    def tiles(self, rows: Matrix, scales: Array | None) -> Iterator[Strip]:
        dtype, size = self.precision.dtype, self.n_centers
        if self.kernel.has_bandwidth:
            logs: Array = np.maximum(self._logs(rows, scales), LOWEST_EXPONENT).astype(
                dtype, copy=False
            )
            yield Strip(np.arange(size), np.exp(logs, out=logs), size)
            return
        # These tiles are large, because each call pays for scikit-learn's validation.
        for columns in slabs(size, 8 * TILE_ENTRIES // rows.shape[0]):
            values = self.kernel.matrix(rows, self.centers.points[columns])
            yield Strip(columns, values.astype(dtype, copy=False), size)
