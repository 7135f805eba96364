"""Dense kernels: K(X, centers) @ V a block of rows at a time, storing as much as memory allows."""

from collections.abc import Callable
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
from sklearn_tame._core.runtime.arrays import Array, Matrix, batched, batches_of, take_rows
from sklearn_tame._core.runtime.memory import working_bytes
from sklearn_tame._core.runtime.threads import SERIAL, Workers

# Exponents are raised to this, because subnormal results are many times slower.
LOWEST_EXPONENT = -70.0
# A row whose sum is less accurate than this is summed again, relative to its largest entry.
_ROW_ACCURACY: dict[type, float] = {np.float64: 1e-10, np.float32: 1e-5}
# With fewer entries, starting threads costs more than they save.
_SMALL = 4e6

_BLOCK_ROWS = 128


class TiledKernel(BoundKernel):
    """Any dense kernel, by its formula. This is the route for small data."""

    def blocks(self, X: Matrix) -> list[Array]:
        return batched(
            X.shape[0], int(np.clip(working_bytes() // 64 // self.n_centers, 1, _BLOCK_ROWS))
        )

    def stored_blocks(self, X: Matrix) -> list[Array]:
        """Partition the rows for a stored matrix, where a skipped entry pays many times."""
        return TiledKernel.blocks(self, X)

    def block(self, rows: Matrix) -> DenseBlock:
        return self.dense_block(rows, self._row_scales(rows))

    def dense_block(self, rows: Matrix, scales: Array | None) -> DenseBlock:
        """Return K(rows, centers), given the rows' s if the bandwidth is adaptive."""
        if self.kernel.has_bandwidth:
            logs = self._logs(rows, scales)
            np.maximum(logs, LOWEST_EXPONENT, out=logs)
            values = np.exp(logs, dtype=self.precision.dtype)
        else:
            values = self.kernel.matrix(rows, self.centers.points)
            values = values.astype(self.precision.dtype, copy=False)
        return DenseBlock(np.arange(self.n_centers), values, self.n_centers)

    def sums(self, rows: Matrix, scales: Array | None, V: Array) -> Array:
        """Return K(rows, centers) @ V in double precision."""
        return self.dense_block(rows, scales).product(V)

    def matrix(self, X: Matrix, dtype: type = np.float64) -> Array:
        """Return K(X, centers) as an array."""
        K: Array = np.empty((X.shape[0], self.n_centers), dtype)
        for part in TiledKernel.blocks(self, X):
            K[part] = self.block(X[part]).widened()
        return K

    def at(self, X: Matrix, workers: Workers, store: bool = True) -> "TiledOperator":
        """Return K(X, centers). Unless it is stored, each product computes it anew."""
        return TiledOperator(self, X, self._row_scales(X, workers), workers, store)

    def product(self, X: Matrix, V: Array, workers: Workers) -> Array:
        """Return K(X, centers) @ V."""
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
        scales = self._row_scales(rows)
        sums = self.sums(rows, scales, V)
        log_scale = np.zeros(rows.shape[0])
        if not self.kernel.has_bandwidth:
            return sums, log_scale
        least = largest * self.precision.cutoff / _ROW_ACCURACY[self.precision.dtype]
        for part in batches_of(np.flatnonzero(sums[:, 0] < least), self.n_centers):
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

    def _logs(self, rows: Matrix, scales: Array | None) -> Array:
        """Return ln K(rows, centers), in full precision."""
        distances = self._distances(self._clip_far_rows(rows))
        own = None if scales is None else scales[:, None]
        return self.kernel.log_values(distances, own, self.centers.scales)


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

    def product(self, V: Array) -> Array:
        V = np.ascontiguousarray(V, dtype=self.precision.dtype)
        result = np.empty((self.shape[0], V.shape[1]))

        def multiply(number: int) -> None:
            numbers = self._blocks[number]
            if self._stored[number] or self._is_cut:
                result[numbers] = self._block(number).product(V)
            else:
                result[numbers] = self._kernel.sums(*self._rows_of(numbers), V)

        self._workers.map(multiply, range(len(self._blocks)))
        return result

    def transposed_product(self, V: Array) -> Array:
        def multiply(number: int) -> Array:
            return self._block(number).transposed_product(V[self._blocks[number]])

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
