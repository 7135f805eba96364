"""The one primitive: K(X, centers) @ V, a tile at a time."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np
import scipy.sparse as sp

from sklearn_tame._kernels.definition import Centers, Kernel
from sklearn_tame._kernels.spatial import slabs
from sklearn_tame._memory import working_bytes
from sklearn_tame._threads import Workers
from sklearn_tame._typing import Array, Matrix

# Column numbers, and the kernel's values there. Columns in no tile are negligible.
Tile: TypeAlias = tuple[Array, Matrix]

# A tile of this many doubles, and its operands, stay in a 1 MiB level-2 cache.
TILE_ENTRIES = 2**16


class TiledKernel(ABC):
    """A kernel with its second argument fixed at the centers."""

    # Entries below this may be left out of the tiles.
    cutoff = 1e-18
    dtype: type = np.float64

    def __init__(self, kernel: Kernel, centers: Centers) -> None:
        self.kernel = kernel
        self.centers = centers
        self.n_centers: int = centers.points.shape[0]

    @abstractmethod
    def tiles(self, rows: Matrix) -> Iterator[Tile]:
        """Yield K(rows, centers) in pieces."""

    @abstractmethod
    def log_rows(self, rows: Matrix) -> Array:
        """Return ln K(rows, centers) whole. Only kernels with a bandwidth are asked."""

    def blocks(self, X: Matrix) -> list[Array]:
        """Partition the rows of X into the blocks that ``tiles`` should be given."""
        return slabs(np.arange(X.shape[0]), 256)

    def stored_blocks(self, X: Matrix) -> list[Array]:
        """Partition the rows for a stored matrix, where a skipped entry pays many times."""
        return self.blocks(X)

    def rows_per_strip(self) -> int:
        """Return how many whole rows of the kernel one thread may hold."""
        entries = min(2**21, working_bytes() // 64)
        return int(np.clip(entries // self.n_centers, 1, 256))

    def block_product(self, rows: Matrix, V: Array) -> Array:
        sums = np.zeros((rows.shape[0], V.shape[1]), dtype=V.dtype)
        for columns, values in self.tiles(rows):
            sums += values @ V.take(columns, axis=0)
        return sums.astype(np.float64, copy=False)

    def product(self, X: Matrix, V: Array, workers: Workers) -> Array:
        """Return K(X, centers) @ V."""
        sums = np.empty((X.shape[0], V.shape[1]))
        V = np.ascontiguousarray(V, dtype=self.dtype)

        def multiply(block: Array) -> None:
            sums[block] = self.block_product(X[block], V)

        workers.map(multiply, self.blocks(X))
        return sums

    def scaled_product(self, rows: Matrix, V: Array, largest: float) -> tuple[Array, Array]:
        """Return (sums, log_scale) with K(rows, centers) @ V = exp(log_scale) sums, for one block.

        Each row is accurate relative to its first sum, even where the kernel underflows.
        The first column of V must be positive, and at most ``largest``.
        """
        sums, log_scale = self.block_product(rows, V), np.zeros(rows.shape[0])
        if not self.kernel.has_bandwidth:
            return sums, log_scale
        accuracy = 1e-10 if self.dtype is np.float64 else 1e-5
        faint = np.flatnonzero(sums[:, 0] < largest * self.cutoff / accuracy)
        for part in slabs(faint, self.rows_per_strip()):
            logs = self.log_rows(rows[part])
            peaks = logs.max(axis=1)
            log_scale[part] = np.where(np.isfinite(peaks), peaks, 0)
            logs -= log_scale[part, None]
            sums[part] = np.exp(logs, out=np.zeros_like(logs), where=logs > -100) @ V
        return sums, log_scale

    def strip(self, rows: Matrix) -> Tile:
        """Return the tiles of one block, joined."""
        tiles = list(self.tiles(rows))
        if len(tiles) == 1:
            return tiles[0]
        if not tiles:
            return np.empty(0, dtype=np.intp), np.empty((rows.shape[0], 0))
        columns, values = zip(*tiles, strict=True)
        return np.concatenate(columns), np.hstack(values)

    def dense(self, X: Matrix, workers: Workers) -> Array:
        """Return K(X, centers) as an array."""
        result = np.zeros((X.shape[0], self.n_centers))

        def fill(block: Array) -> None:
            for columns, values in self.tiles(X[block]):
                result[np.ix_(block, columns)] = values.toarray() if sp.issparse(values) else values

        workers.map(fill, self.blocks(X))
        return result


def draw_in(X: Array, points: Array, bandwidth: float) -> Array:
    """Move very distant rows towards the points, to where rounding still tells those apart.

    Ten million diameters away, every function of the kernel has reached its limit.
    """
    offsets = X - points[0]
    horizon = 1e7 * max(np.ptp(points, axis=0).max(), bandwidth)
    lengths = np.abs(offsets).max(axis=1, keepdims=True)
    return np.where(
        lengths > horizon, points[0] + offsets * (horizon / np.maximum(lengths, horizon)), X
    )
