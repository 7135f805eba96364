"""A kernel matrix for repeated use, stored as far as memory allows."""

import threading
from collections.abc import Callable, Iterable
from typing import TypeVar

import numpy as np
import scipy.sparse as sp

from sklearn_tame._kernels.spatial import slabs
from sklearn_tame._kernels.tiled import Tile, TiledKernel
from sklearn_tame._memory import working_bytes
from sklearn_tame._threads import SERIAL, Workers
from sklearn_tame._typing import Array, Matrix

Result = TypeVar("Result")

# With fewer entries, starting threads costs more than they save.
_SMALL = 4e6


class KernelMatrix:
    """K(X, centers) in strips of rows. Those beyond the budget are computed at each use.

    A ``graph`` that already holds the whole matrix takes the place of the kernel's tiles.
    """

    def __init__(
        self,
        kernel: TiledKernel,
        X: Matrix,
        workers: Workers,
        graph: sp.csr_array | None = None,
        budget: float | None = None,
    ) -> None:
        self.shape = (X.shape[0], kernel.n_centers)
        self.dtype = kernel.dtype
        self._kernel, self._X, self._workers = kernel, X, workers
        self._room = working_bytes() if budget is None else budget
        self._lock, self._is_coarse = threading.Lock(), kernel.cutoff > 1e-13
        self._strips: list[Tile | None]
        if graph is None:
            self._blocks = kernel.stored_blocks(X) if self._room else kernel.blocks(X)
            self._strips = workers.map(self._store, self._blocks, "kernel")
        else:
            self._blocks = slabs(np.arange(self.shape[0]), 1 + self.shape[0] // workers.n_threads)
            self._strips = [(np.arange(self.shape[1]), graph[block]) for block in self._blocks]
        self._is_small = (
            self.is_stored
            and sum(strip[1].size for strip in self._strips if strip) < _SMALL
            and graph is None
        )

    @property
    def is_stored(self) -> bool:
        return all(strip is not None for strip in self._strips)

    def _strip(self, block: Array) -> Tile:
        columns, values = self._kernel.strip(self._X[block])
        if self._is_coarse:  # blocks skip faint entries unevenly, which would spoil the symmetry
            values *= values > self._kernel.cutoff
        return columns, values

    def _store(self, block: Array) -> Tile | None:
        if self._room <= 0:
            return None
        columns, values = self._strip(block)
        with self._lock:
            self._room -= 2 * values.data.nbytes if sp.issparse(values) else values.nbytes
        return columns, values

    def _tiles(self, number: int) -> Iterable[Tile]:
        strip = self._strips[number]
        if strip is None and not self._is_coarse:
            return self._kernel.tiles(self._X[self._blocks[number]])
        return [strip or self._strip(self._blocks[number])]

    def __matmul__(self, V: Array) -> Array:
        matrix: Array = np.ascontiguousarray(V.reshape(len(V), -1), dtype=self.dtype)
        result = np.empty((self.shape[0], matrix.shape[1]))

        def multiply(number: int) -> None:
            result[self._blocks[number]] = sum(
                _times(values, matrix.take(columns, axis=0))
                for columns, values in self._tiles(number)
            )

        (SERIAL if self._is_small else self._workers).map(multiply, range(len(self._blocks)))
        return result.reshape(len(result), *V.shape[1:])

    def transposed_product(self, V: Array) -> Array:
        """Return K(centers, X) @ V for a matrix V."""

        def multiply(number: int) -> Array:
            sums, part = np.zeros((self.shape[1], V.shape[1])), V[self._blocks[number]]
            for columns, values in self._tiles(number):
                sums[columns] += values.T @ part
            return sums

        return self._workers.reduce(multiply, range(len(self._blocks)), np.add)

    def map_strips(self, function: Callable[[Array, Array, Matrix], Result]) -> list[Result]:
        """Return function(row numbers, column numbers, values) of each strip."""

        def visit(number: int) -> Result:
            block = self._blocks[number]
            return function(block, *(self._strips[number] or self._strip(block)))

        return self._workers.map(visit, range(len(self._blocks)))

    def toarray(self) -> Array:
        result = np.zeros(self.shape)

        def fill(rows: Array, columns: Array, values: Matrix) -> None:
            result[np.ix_(rows, columns)] = values.toarray() if sp.issparse(values) else values

        self.map_strips(fill)
        return result


def _times(values: Matrix, V: Array) -> Array:
    """Return values @ V. BLAS is a fifth faster with the narrow factor on the left."""
    return values @ V if sp.issparse(values) else (V.T @ values.T).T


def diagonal_positions(rows: Array, columns: Array) -> tuple[Array, Array]:
    """Return where a strip of a square matrix holds the diagonal."""
    order = np.argsort(columns, kind="stable")
    return np.arange(len(rows)), order[np.searchsorted(columns, rows, sorter=order)]
