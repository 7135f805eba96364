"""Operators that are held in memory: a block, a sparse matrix, a low-rank one, and a sum."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from sklearn_tame._core.kernels.operators.interface import KernelOperator
from sklearn_tame._core.kernels.operators.sparsifier import sparsify_graph
from sklearn_tame._core.linalg.preconditioner import Sparsifier
from sklearn_tame._core.linalg.sparse import ThreadedCsr
from sklearn_tame._core.runtime.arrays import Array, csr, with_values
from sklearn_tame._core.runtime.threads import SERIAL, Workers


class DenseBlock(KernelOperator):
    """A few rows, which are dense in some columns and zero in the rest."""

    def __init__(self, columns: Array, values: Array, width: int) -> None:
        self.columns, self.values, self.shape = columns, values, (len(values), width)

    def above(self, cutoff: float) -> "DenseBlock":
        values = self.values.astype(np.float64, copy=False)
        return DenseBlock(
            self.columns, values * (values > cutoff) if cutoff else values, self.shape[1]
        )

    def product(self, V: Array) -> Array:
        V = V.take(self.columns, axis=0)
        # BLAS is a fifth faster with the narrow factor on the left.
        return (V.T @ self.values.T).T.astype(np.float64, copy=False)

    def factor_product(self, V: Array) -> Array:
        return self.values.astype(V.dtype, copy=False) @ V.take(self.columns, axis=0)

    def transposed_product(self, V: Array) -> Array:
        sums = np.zeros((self.shape[1], V.shape[1]))
        sums[self.columns] = (V.T @ self.values).T
        return sums

    def rows(self, numbers: Array) -> Array:
        return self.widened()[numbers].astype(np.float64, copy=False)

    def widened(self) -> Array:
        """Return the values at all columns, in their own precision. It may not be a copy."""
        if np.array_equal(self.columns, np.arange(self.shape[1])):  # scattering columns is slow
            return self.values
        result = np.zeros(self.shape, self.values.dtype)
        result[:, self.columns] = self.values
        return result

    def row_maxima(self) -> Array:
        return (
            self.columns[self.values.argmax(axis=1)]
            if len(self.columns)
            else np.zeros(self.shape[0], int)
        )

    def diagonal(self) -> Array:
        return self.toarray().diagonal()


class SparseOperator(KernelOperator):
    def __init__(self, matrix: sp.csr_array, workers: Workers = SERIAL) -> None:
        self._matrix = csr(matrix.data, matrix.indices, matrix.indptr, matrix.shape[1])
        self.shape, self._parts = matrix.shape, ThreadedCsr(self._matrix, workers)

    @property
    def edges(self) -> sp.csr_array:
        return self._matrix

    def product(self, V: Array) -> Array:
        return self._parts @ V

    def transposed_product(self, V: Array) -> Array:
        return self._matrix.T @ V

    def rows(self, numbers: Array) -> Array:
        return self._matrix[numbers].toarray()

    def diagonal(self) -> Array:
        return self._matrix.diagonal()

    def magnitudes(self, masses: Array) -> tuple[Array, bool]:
        if self._matrix.data.min(initial=0) >= 0:
            return self @ masses, False
        return with_values(self._matrix, np.abs(self._matrix.data)) @ masses, True

    def sparsifier(self, scale: Array, trivial: Array) -> Sparsifier:
        return sparsify_graph(self._parts, scale)


@dataclass
class LowRankOperator(KernelOperator):
    """F G^T."""

    left: Array
    right: Array

    def __post_init__(self) -> None:
        self.shape = (len(self.left), len(self.right))

    def product(self, V: Array) -> Array:
        return self.left @ (self.right.T @ V)

    def transposed_product(self, V: Array) -> Array:
        return self.right @ (self.left.T @ V)

    def rows(self, numbers: Array) -> Array:
        return self.left[numbers] @ self.right.T

    def diagonal(self) -> Array:
        return np.einsum("ij,ij->i", self.left, self.right)

    def magnitudes(self, masses: Array) -> tuple[Array, bool]:
        if min(self.left.min(), self.right.min()) >= 0:
            return self @ masses, False
        return super().magnitudes(masses)


@dataclass
class SumOperator(KernelOperator):
    """A kernel, and a weak one that is positive everywhere."""

    main: KernelOperator
    weak: KernelOperator

    def __post_init__(self) -> None:
        self.shape = self.main.shape

    @property
    def edges(self) -> sp.csr_array | None:
        return self.main.edges

    def product(self, V: Array) -> Array:
        sums = self.main.product(V)
        sums += self.weak.product(V)
        return sums

    def transposed_product(self, V: Array) -> Array:
        return self.main.transposed_product(V) + self.weak.transposed_product(V)

    def rows(self, numbers: Array) -> Array:
        return self.main.rows(numbers) + self.weak.rows(numbers)

    def diagonal(self) -> Array:
        return self.main.diagonal() + self.weak.diagonal()

    def magnitudes(self, masses: Array) -> tuple[Array, bool]:
        sums, signed = self.main.magnitudes(masses)
        return super().magnitudes(masses) if signed else (sums + self.weak @ masses, False)

    def sparsifier(self, scale: Array, trivial: Array) -> Sparsifier:
        leak = scale * (self.weak @ (scale * trivial)) / trivial
        return self.main.sparsifier(scale, trivial)._replace(leak=leak)
