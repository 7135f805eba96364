"""Dense kernels: K(X, centers) @ V a tile at a time, storing as much as memory allows."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from sklearn_tame._arrays import slabs, take_rows
from sklearn_tame._kernels.metric import DistancesTo
from sklearn_tame._memory import working_bytes
from sklearn_tame._operators.bound import BoundKernel
from sklearn_tame._operators.interface import LINKS, KernelOperator, Result
from sklearn_tame._operators.matrices import Strip
from sklearn_tame._operators.skeleton import diagonal_positions
from sklearn_tame._threads import SERIAL, Workers
from sklearn_tame._typing import Array, Matrix

# A tile of this many doubles, and its operands, stay in a 1 MiB level-2 cache.
TILE_ENTRIES = 2**16
# With fewer entries, starting threads costs more than they save.
_SMALL = 4e6


class TiledKernel(BoundKernel):
    @abstractmethod
    def tiles(self, rows: Matrix, scales: Array | None) -> Iterator[Strip]:
        """Yield K(rows, centers) in pieces, given the rows' s if the bandwidth is adaptive."""

    def blocks(self, X: Matrix) -> list[Array]:
        return slabs(X.shape[0], 256)

    def stored_blocks(self, X: Matrix) -> list[Array]:
        """Partition the rows for a stored matrix, where a skipped entry pays many times."""
        return slabs(X.shape[0], max(32, self.rows_per_strip()))

    def rows_per_strip(self) -> int:
        """Return how many whole rows of the kernel one thread may hold."""
        entries = min(2**21, working_bytes() // 64)
        return int(np.clip(entries // self.n_centers, 1, 256))

    def block(self, rows: Matrix) -> Strip:
        return self.strip(rows, self._row_scales(rows))

    def strip(self, rows: Matrix, scales: Array | None) -> Strip:
        tiles = list(self.tiles(rows, scales))
        if len(tiles) == 1:
            return tiles[0]
        tiles.append(Strip(np.empty(0, int), np.empty((rows.shape[0], 0), np.float32), 0))
        columns = np.concatenate([tile.columns for tile in tiles])
        return Strip(columns, np.hstack([tile.values for tile in tiles]), self.n_centers)

    def at(self, X: Matrix, workers: Workers, store: bool = True) -> "TiledOperator":
        """Return K(X, centers). Unless it is stored, each product computes it anew."""
        return TiledOperator(self, X, self._row_scales(X, workers), workers, store)

    def product(self, X: Matrix, V: Array, workers: Workers) -> Array:
        return self.at(X, workers, store=False) @ V

    def square(self, X: Matrix, workers: Workers) -> KernelOperator:
        if self.centers.scales is None:
            self.centers = replace(self.centers, scales=self._row_scales(X, workers))
        return TiledOperator(self, X, self.centers.scales, workers, store=True)

    def scaled_product(self, rows: Matrix, V: Array, largest: float) -> tuple[Array, Array]:
        scales, (cutoff, dtype) = self._row_scales(rows), self.precision
        sums, log_scale = np.zeros((rows.shape[0], V.shape[1])), np.zeros(rows.shape[0])
        for tile in self.tiles(rows, scales):
            sums += tile.values @ V.take(tile.columns, axis=0)
        if not self.kernel.has_bandwidth:
            return sums, log_scale
        accuracy = 1e-10 if dtype is np.float64 else 1e-5
        faint = np.flatnonzero(sums[:, 0] < largest * cutoff / accuracy)
        for part in slabs(faint, self.rows_per_strip()):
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
        kernel, centers, rows = self.kernel, self.centers, self._drawn_in(rows)
        if columns is None:
            ratios = self._distances(rows)
        else:
            ratios = kernel.metric(rows, take_rows(centers.points, columns))
        ratios /= kernel.bandwidth
        if scales is not None and centers.scales is not None:
            ratios /= np.sqrt(scales)[:, None]
            ratios /= np.sqrt(centers.scales if columns is None else centers.scales[columns])
        return kernel.log_profile(ratios)


class TiledOperator(KernelOperator):
    """K(X, centers) in strips of rows. Those beyond ``working_memory`` are computed at each use."""

    def __init__(
        self, kernel: TiledKernel, X: Matrix, scales: Array | None, workers: Workers, store: bool
    ) -> None:
        self.shape, self.precision = (X.shape[0], kernel.n_centers), kernel.precision
        self._kernel, self._X, self._scales, self._workers = kernel, X, scales, workers
        # Blocks skip faint entries unevenly, which would spoil the symmetry unless all are cut.
        self._is_cut = (
            store and kernel.kernel.has_bandwidth and self.precision.cutoff > 100 * LINKS.cutoff
        )
        self._blocks = kernel.stored_blocks(X) if store else kernel.blocks(X)
        room, sizes = store * working_bytes(), list[int]()

        def keep(number: int) -> Strip | None:
            if sum(sizes) >= room:
                return None
            sizes.append((strip := self._strip(number)).values.nbytes)
            return strip

        self._strips: list[Strip | None] = [None] * len(self._blocks)
        if store:
            self._strips = workers.map(keep, range(len(self._blocks)), "kernel")
        self.is_stored = all(strip is not None for strip in self._strips)
        if self.is_stored and sum(strip.values.size for strip in self._strips if strip) < _SMALL:
            self._workers = SERIAL

    def _rows_of(self, numbers: Array) -> tuple[Matrix, Array | None]:
        return take_rows(self._X, numbers), None if self._scales is None else self._scales[numbers]

    def _compute(self, numbers: Array) -> Strip:
        strip = self._kernel.strip(*self._rows_of(numbers))
        if self._is_cut:
            strip.values *= strip.values > self.precision.cutoff
        return strip

    def _strip(self, number: int) -> Strip:
        return self._strips[number] or self._compute(self._blocks[number])

    def _tiles(self, number: int) -> Iterable[Strip]:
        if self._strips[number] or self._is_cut:
            return [self._strip(number)]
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

    def map_strips(self, function: Callable[[Array, Array, Array], Result]) -> list[Result]:
        def visit(number: int) -> Result:
            strip = self._strip(number)
            return function(self._blocks[number], strip.columns, strip.values)

        return self._workers.map(visit, range(len(self._blocks)))

    def rows(self, numbers: Array) -> Array:
        return self._compute(numbers).toarray()

    def toarray(self) -> Array:
        result = np.zeros(self.shape)

        def fill(rows: Array, columns: Array, values: Array) -> None:
            result[np.ix_(rows, columns)] = values

        self.map_strips(fill)
        return result

    def diagonal(self) -> Array:
        kernel = self._kernel.kernel
        if kernel.has_bandwidth and not kernel.is_precomputed:
            return np.ones(self.shape[0])
        result = np.empty(self.shape[0])

        def fill(rows: Array, columns: Array, values: Array) -> None:
            result[rows] = values[diagonal_positions(rows, columns)]

        self.map_strips(fill)
        return result
