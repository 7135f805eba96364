"""Dense kernels: K(X, centers) @ V a tile at a time, storing as much as memory allows."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from sklearn_tame._core.graph.graph import Graph
from sklearn_tame._core.kernels.operators.bound import BoundKernel, KernelMatrix
from sklearn_tame._core.kernels.operators.interface import CONNECTIVITY, KernelOperator, Result
from sklearn_tame._core.kernels.operators.matrices import DenseBlock
from sklearn_tame._core.kernels.operators.sparsifier import diagonal_positions
from sklearn_tame._core.neighbors.interface import ranked_distances
from sklearn_tame._core.neighbors.metric import DistancesTo
from sklearn_tame._core.runtime.arrays import Array, Matrix, batched, take_rows
from sklearn_tame._core.runtime.memory import working_bytes
from sklearn_tame._core.runtime.threads import SERIAL, Workers

# A tile of this many doubles, and its operands, stay in a 1 MiB level-2 cache.
TILE_ENTRIES = 2**16
# Exponents are raised to this, because subnormal results are many times slower.
LOWEST_EXPONENT = -70.0
# A row whose sum is less accurate than this is summed again, relative to its largest entry.
_ROW_ACCURACY: dict[type, float] = {np.float64: 1e-10, np.float32: 1e-5}
# With fewer entries, starting threads costs more than they save.
_SMALL = 4e6


class TiledKernel(BoundKernel):
    @abstractmethod
    def tiles(self, rows: Matrix, scales: Array | None) -> Iterator[DenseBlock]:
        """Yield K(rows, centers) in pieces, given the rows' s if the bandwidth is adaptive."""

    def blocks(self, X: Matrix) -> list[Array]:
        return batched(X.shape[0], 256)

    def stored_blocks(self, X: Matrix) -> list[Array]:
        """Partition the rows for a stored matrix, where a skipped entry pays many times."""
        return batched(X.shape[0], max(32, self.rows_per_block()))

    def rows_per_block(self) -> int:
        """Return how many whole rows of the kernel one thread may hold."""
        entries = min(2**21, working_bytes() // 64)
        return int(np.clip(entries // self.n_centers, 1, 256))

    def block(self, rows: Matrix) -> DenseBlock:
        return self.dense_block(rows, self._row_scales(rows))

    def dense_block(self, rows: Matrix, scales: Array | None) -> DenseBlock:
        tiles = list(self.tiles(rows, scales))
        if len(tiles) == 1:
            return tiles[0]
        tiles.append(DenseBlock(np.empty(0, int), np.empty((rows.shape[0], 0), np.float32), 0))
        columns = np.concatenate([tile.columns for tile in tiles])
        return DenseBlock(columns, np.hstack([tile.values for tile in tiles]), self.n_centers)

    def matrix(self, X: Matrix, dtype: type = np.float64) -> Array:
        """Return K(X, centers) as an array."""
        K: Array = np.empty((X.shape[0], self.n_centers), dtype)
        for start in range(0, len(K), step := max(32, 4 * TILE_ENTRIES // self.n_centers)):
            K[start : start + step] = self.block(X[start : start + step]).widened()
        return K

    def at(self, X: Matrix, workers: Workers, store: bool = True) -> "TiledOperator":
        """Return K(X, centers). Unless it is stored, each product computes it anew."""
        return TiledOperator(self, X, self._row_scales(X, workers), workers, store)

    def product(self, X: Matrix, V: Array, workers: Workers) -> Array:
        return self.at(X, workers, store=False) @ V

    def square(self, X: Matrix, workers: Workers, graph: Graph | None = None) -> KernelMatrix:
        centers = self.centers
        if graph is not None:
            scales = ranked_distances(graph.distances, self.kernel.highest_rank)
            centers = replace(centers, scales=self._positive(scales))
        bound = type(self)(self.kernel, centers, self.precision)
        K = TiledOperator(bound, X, centers.scales, workers, store=True)
        return KernelMatrix(self.kernel, centers, K, self.precision.dtype is np.float64)

    def scaled_product(self, rows: Matrix, V: Array, largest: float) -> tuple[Array, Array]:
        scales, (cutoff, dtype) = self._row_scales(rows), self.precision
        sums, log_scale = np.zeros((rows.shape[0], V.shape[1])), np.zeros(rows.shape[0])
        for tile in self.tiles(rows, scales):
            sums += tile.values @ V.take(tile.columns, axis=0)
        if not self.kernel.has_bandwidth:
            return sums, log_scale
        accuracy = _ROW_ACCURACY[dtype]
        faint = np.flatnonzero(sums[:, 0] < largest * cutoff / accuracy)
        for part in batched(faint, self.rows_per_block()):
            logs = self._logs(rows[part], None if scales is None else scales[part])
            peaks = logs.max(axis=1)
            log_scale[part] = np.where(np.isfinite(peaks), peaks, 0)
            logs -= log_scale[part, None]
            sums[part] = np.exp(logs, out=np.zeros_like(logs), where=logs > -100) @ V
        return sums, log_scale

    def _row_scales(self, X: Matrix, workers: Workers = SERIAL) -> Array | None:
        return self._local_lengths(X, workers)[0] if self.kernel.scale_rank else None

    @cached_property
    def _distances(self) -> DistancesTo:
        return self.kernel.metric.to(self.centers.points)

    def _logs(self, rows: Matrix, scales: Array | None, columns: Array | None = None) -> Array:
        """Return ln K(rows, centers), in full precision, at all columns or at some."""
        kernel, centers, rows = self.kernel, self.centers, self._clip_far_rows(rows)
        others = centers.scales
        if columns is None:
            distances = self._distances(rows)
        else:
            distances = kernel.metric(rows, take_rows(centers.points, columns))
            others = None if others is None else others[columns]
        return kernel.log_values(distances, None if scales is None else scales[:, None], others)


class PairwiseKernel(TiledKernel):
    """Any dense kernel."""

    def blocks(self, X: Matrix) -> list[Array]:
        return self.stored_blocks(X) if self.kernel.has_bandwidth else super().blocks(X)

    def tiles(self, rows: Matrix, scales: Array | None) -> Iterator[DenseBlock]:
        dtype, size = self.precision.dtype, self.n_centers
        if self.kernel.has_bandwidth:
            logs: Array = np.maximum(self._logs(rows, scales), LOWEST_EXPONENT).astype(
                dtype, copy=False
            )
            yield DenseBlock(np.arange(size), np.exp(logs, out=logs), size)
            return
        # These tiles are large, because each call pays for scikit-learn's validation.
        for columns in batched(size, 8 * TILE_ENTRIES // rows.shape[0]):
            values = self.kernel.matrix(rows, self.centers.points[columns])
            yield DenseBlock(columns, values.astype(dtype, copy=False), size)


class TiledOperator(KernelOperator):
    """K(X, centers) in blocks of rows. Those beyond ``working_memory`` are computed at each use."""

    def __init__(
        self, kernel: TiledKernel, X: Matrix, scales: Array | None, workers: Workers, store: bool
    ) -> None:
        self.shape, self.precision = (X.shape[0], kernel.n_centers), kernel.precision
        self._kernel, self._X, self._scales, self._workers = kernel, X, scales, workers
        # Blocks skip faint entries unevenly, which would spoil the symmetry unless all are cut.
        self._is_cut = (
            store
            and kernel.kernel.has_bandwidth
            and self.precision.cutoff > 100 * CONNECTIVITY.cutoff
        )
        self._blocks = kernel.stored_blocks(X) if store else kernel.blocks(X)
        room, sizes = store * working_bytes(), list[int]()

        def keep(number: int) -> DenseBlock | None:
            if sum(sizes) >= room:
                return None
            sizes.append((dense_block := self._block(number)).values.nbytes)
            return dense_block

        self._stored: list[DenseBlock | None] = [None] * len(self._blocks)
        if store:
            self._stored = workers.map(keep, range(len(self._blocks)), "kernel")
        self.is_stored = all(dense_block is not None for dense_block in self._stored)
        if (
            self.is_stored
            and sum(dense_block.values.size for dense_block in self._stored if dense_block) < _SMALL
        ):
            self._workers = SERIAL

    def _rows_of(self, numbers: Array) -> tuple[Matrix, Array | None]:
        return take_rows(self._X, numbers), None if self._scales is None else self._scales[numbers]

    def _compute(self, numbers: Array) -> DenseBlock:
        dense_block = self._kernel.dense_block(*self._rows_of(numbers))
        if self._is_cut:
            dense_block.values *= dense_block.values > self.precision.cutoff
        return dense_block

    def _block(self, number: int) -> DenseBlock:
        return self._stored[number] or self._compute(self._blocks[number])

    def _tiles(self, number: int) -> Iterable[DenseBlock]:
        if self._stored[number] or self._is_cut:
            return [self._block(number)]
        return self._kernel.tiles(*self._rows_of(self._blocks[number]))

    def product(self, V: Array) -> Array:
        V = np.ascontiguousarray(V, dtype=self.precision.dtype)
        result = np.empty((self.shape[0], V.shape[1]))

        def multiply(number: int) -> None:
            result[self._blocks[number]] = sum(tile.product(V) for tile in self._tiles(number))

        self._workers.map(multiply, range(len(self._blocks)))
        return result

    def transposed_product(self, V: Array) -> Array:
        def multiply(number: int) -> Array:
            sums, part = np.zeros((self.shape[1], V.shape[1])), V[self._blocks[number]]
            for tile in self._tiles(number):
                sums[tile.columns] += tile.values.T @ part
            return sums

        return self._workers.reduce(multiply, range(len(self._blocks)), np.add)

    def map_blocks(self, function: Callable[[Array, Array, Array], Result]) -> list[Result]:
        def visit(number: int) -> Result:
            dense_block = self._block(number)
            return function(self._blocks[number], dense_block.columns, dense_block.values)

        return self._workers.map(visit, range(len(self._blocks)))

    def rows(self, numbers: Array) -> Array:
        return self._compute(numbers).toarray()

    def toarray(self) -> Array:
        result = np.zeros(self.shape)

        def fill(rows: Array, columns: Array, values: Array) -> None:
            result[np.ix_(rows, columns)] = values

        self.map_blocks(fill)
        return result

    def diagonal(self) -> Array:
        kernel = self._kernel.kernel
        if kernel.has_bandwidth and not kernel.is_precomputed:
            return np.ones(self.shape[0])
        result = np.empty(self.shape[0])

        def fill(rows: Array, columns: Array, values: Array) -> None:
            result[rows] = values[diagonal_positions(rows, columns)]

        self.map_blocks(fill)
        return result
