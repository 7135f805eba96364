"""Dense kernels: K(X, centers) @ V a block of rows at a time, storing as much as memory allows."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TypeAlias, TypeVar

import numpy as np

from sklearn_tame._core.graph.graph import Graph
from sklearn_tame._core.kernels.operators.bound import BoundKernel, KernelMatrix
from sklearn_tame._core.kernels.operators.interface import (
    SquareOperator,
)
from sklearn_tame._core.kernels.operators.matrices import DenseBlock
from sklearn_tame._core.kernels.operators.sparsifier import sparsify_by_sampling
from sklearn_tame._core.linalg.preconditioner import Sparsifier
from sklearn_tame._core.neighbors.interface import ranked_distances
from sklearn_tame._core.neighbors.metric import DistancesTo
from sklearn_tame._core.runtime.arrays import (
    Array,
    Matrix,
    as_double,
    batched,
    batches_of,
    clipped,
    span_of,
    take_rows,
)
from sklearn_tame._core.runtime.memory import working_bytes
from sklearn_tame._core.runtime.threads import thread_map, thread_reduce

# Exponents are raised to this, because subnormal results are many times slower.
LOWEST_EXPONENT = -70.0
# A row whose sum is less accurate than this is summed again, relative to its largest entry.
_ROW_ACCURACY: dict[type, float] = {np.float64: 1e-10, np.float32: 1e-5}
_BLOCK_ROWS = 128

# Gives values at some rows of X, from their numbers and their block of the kernel.
RowFunction: TypeAlias = Callable[[Array, DenseBlock], Array]
Result = TypeVar("Result")


class TiledKernel(BoundKernel):
    """Any dense kernel, by its formula. This is the route for small data."""

    def blocks(self, X: Matrix) -> list[Array]:
        return batched(X.shape[0], clipped(working_bytes() // 64 // self.n_centers, 1, _BLOCK_ROWS))

    # The partition for a stored matrix, where a skipped entry pays many times.
    stored_blocks = blocks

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
        for part in map(span_of, batches_of(X.shape[0], 2 * self.n_centers)):
            K[part] = self.block(X[part]).widened()
        return K

    def at(self, X: Matrix, store: bool = True) -> "TiledOperator":
        """Return K(X, centers). Unless it is stored, each product computes it anew."""
        return TiledOperator(self, X, self._row_scales(X), store)

    def product(self, X: Matrix, V: Array) -> Array:
        """Return K(X, centers) @ V."""
        return self.at(X, store=False) @ V

    def transposed_product(
        self, X: Matrix, V: RowFunction, blocks: list[Array] | None = None
    ) -> Array:
        """Return K(centers, X) @ V. The rows of V may depend on those of K, as degrees do."""

        def multiply(block: Array) -> Array:
            K = self.block(take_rows(X, block))
            return K.transposed_product(V(block, K))

        return thread_reduce(multiply, blocks or self.blocks(X), np.add, "sums")

    def gram(
        self, X: Matrix, factor: Array, signs: Array, weights: RowFunction
    ) -> tuple[Array, Array]:
        """For F = K(X, centers) @ factor, return F^T diag(weights) F and each row's F^2 @ signs."""
        factor = factor.astype(self.precision.dtype)
        signs = signs.astype(self.precision.dtype)
        squared_norms = np.empty(X.shape[0])

        def multiply(block: Array) -> Array:
            K = self.block(take_rows(X, block))
            roots = np.sqrt(weights(block, K))
            F = K.factor_product(factor)
            squared_norms[block] = (F * F) @ signs
            F *= roots.astype(F.dtype)[:, None]
            return (F.T @ F).astype(float)

        return thread_reduce(multiply, self.blocks(X), np.add, "blocks"), squared_norms

    def square(self, X: Matrix, graph: Graph | None = None) -> KernelMatrix:
        centers = self.centers
        if graph is not None:
            scales = ranked_distances(graph.distances, self.kernel.highest_rank)
            centers = replace(centers, scales=self._positive(scales))
        bound = type(self)(self.kernel, centers, self.precision, self.n_queries)
        K = TiledOperator(bound, X, centers.scales, store=True)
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

    def _row_scales(self, X: Matrix) -> Array | None:
        return self._local_lengths(X)[0] if self.kernel.scale_rank else None

    @cached_property
    def _distances(self) -> DistancesTo:
        return self.kernel.metric.to(self.centers.points)

    def _logs(self, rows: Matrix, scales: Array | None) -> Array:
        """Return ln K(rows, centers), in full precision."""
        distances = self._distances(self._far_limit.clip(rows))
        own = None if scales is None else scales[:, None]
        return self.kernel.log_values(distances, own, self.centers.scales)


class TiledOperator(SquareOperator):
    """K(X, centers) in blocks of rows. Those beyond ``working_memory`` are computed at each use."""

    def __init__(self, kernel: TiledKernel, X: Matrix, scales: Array | None, store: bool) -> None:
        self.shape = (X.shape[0], kernel.n_centers)
        self.precision = kernel.precision
        self._kernel = kernel
        self._X = X
        self._scales = scales
        self._blocks = kernel.stored_blocks(X) if store else kernel.blocks(X)
        room = store * working_bytes()
        sizes = list[int]()

        def keep(number: int) -> DenseBlock | None:
            if sum(sizes) >= room:
                return None
            sizes.append((dense_block := self._block(number)).values.nbytes)
            return dense_block

        self._stored: list[DenseBlock | None] = [None] * len(self._blocks)
        if store:
            self._stored = thread_map(keep, range(len(self._blocks)), "kernel")
        self.is_stored = all(dense_block is not None for dense_block in self._stored)

    def _rows_of(self, numbers: Array) -> tuple[Matrix, Array | None]:
        return take_rows(self._X, numbers), None if self._scales is None else self._scales[numbers]

    def _compute(self, numbers: Array) -> DenseBlock:
        return self._kernel.dense_block(*self._rows_of(numbers))

    def _block(self, number: int) -> DenseBlock:
        return self._stored[number] or self._compute(self._blocks[number])

    def product(self, V: Array) -> Array:
        V = np.ascontiguousarray(V, dtype=self.precision.dtype)
        result = np.empty((self.shape[0], V.shape[1]))

        def multiply(number: int) -> None:
            numbers = self._blocks[number]
            if self._stored[number]:
                result[numbers] = self._block(number).product(V)
            else:
                result[numbers] = self._kernel.sums(*self._rows_of(numbers), V)

        thread_map(multiply, range(len(self._blocks)))
        return result

    def transposed_product(self, V: Array) -> Array:
        def multiply(number: int) -> Array:
            return self._block(number).transposed_product(V[self._blocks[number]])

        return thread_reduce(multiply, range(len(self._blocks)), np.add)

    def map_blocks(self, function: Callable[[Array, Array, Array], Result]) -> list[Result]:
        def visit(number: int) -> Result:
            dense_block = self._block(number)
            return function(self._blocks[number], dense_block.columns, dense_block.values)

        return thread_map(visit, range(len(self._blocks)))

    def rows(self, numbers: Array) -> Array:
        return as_double(self._compute(numbers).widened())

    def diagonal(self) -> Array:
        return self._kernel.kernel.diagonal(self._X, self._kernel.centers.points)

    def magnitudes(self, masses: Array) -> Array | None:
        if self._kernel.kernel.has_bandwidth:
            return None
        parts = self.map_blocks(lambda _, columns, values: (np.abs(values) @ masses, values.min()))
        sums, least = zip(*parts, strict=True)
        return np.concatenate(sums) if min(least) < 0 else None

    def sparsifier(self, scale: Array, trivial: Array) -> Sparsifier:
        return sparsify_by_sampling(self.map_blocks, scale, trivial)
