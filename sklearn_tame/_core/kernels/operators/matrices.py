"""Operators that are held in memory: a block, a sparse matrix, a low-rank one, and a sum."""

import numpy as np
import scipy.sparse as sp

from sklearn_tame._core.kernels.operators.interface import KernelOperator, SquareOperator
from sklearn_tame._core.kernels.operators.sparsifier import sparsify_graph
from sklearn_tame._core.linalg.preconditioner import Sparsifier
from sklearn_tame._core.linalg.sparse import ThreadedCsr
from sklearn_tame._core.runtime.arrays import Array, as_double, squared_norms, with_values


class DenseBlock(KernelOperator):
    """A few rows, which are dense in some ascending columns and zero in the rest."""

    def __init__(self, columns: Array, values: Array, width: int) -> None:
        self.columns = columns
        self.values = values
        self.shape = (len(values), width)

    def product(self, V: Array) -> Array:
        V = V.take(self.columns, axis=0)
        # BLAS is a fifth faster with the narrow factor on the left.
        return as_double((V.T @ self.values.T).T)

    def factor_product(self, V: Array) -> Array:
        return self.values.astype(V.dtype, copy=False) @ V.take(self.columns, axis=0)

    def transposed_product(self, V: Array) -> Array:
        sums = np.zeros((self.shape[1], V.shape[1]))
        sums[self.columns] = (V.T @ self.values).T
        return sums

    def widened(self) -> Array:
        """Return the values at all columns, in their own precision. It may not be a copy."""
        if len(self.columns) == self.shape[1]:  # scattering columns is slow
            return self.values
        result = np.zeros(self.shape, self.values.dtype)
        result[:, self.columns] = self.values
        return result


class SparseOperator(SquareOperator):
    def __init__(self, matrix: sp.csr_array) -> None:
        self.edges: sp.csr_array = with_values(matrix, matrix.data)
        self.shape = matrix.shape
        self._parts = ThreadedCsr(self.edges)

    def product(self, V: Array) -> Array:
        return self._parts @ V

    def rows(self, numbers: Array) -> Array:
        return self.edges[numbers].toarray()

    def diagonal(self) -> Array:
        return self.edges.diagonal()

    def magnitudes(self, masses: Array) -> Array | None:
        if self.edges.data.min(initial=0) >= 0:
            return None
        return with_values(self.edges, np.abs(self.edges.data)) @ masses

    def sparsifier(self, scale: Array, trivial: Array) -> Sparsifier:
        return sparsify_graph(self._parts, scale)


class LinkedOperator(SquareOperator):
    """A sparse kernel, plus the weak one F F^T, which is positive everywhere."""

    def __init__(self, near: SquareOperator, features: Array) -> None:
        self.shape = near.shape
        self.edges = near.edges
        self._near = near
        self._features = features

    def product(self, V: Array) -> Array:
        sums = self._near.product(V)
        sums += self._weak(V)
        return sums

    def rows(self, numbers: Array) -> Array:
        return self._near.rows(numbers) + self._features[numbers] @ self._features.T

    def diagonal(self) -> Array:
        return self._near.diagonal() + squared_norms(self._features)

    def sparsifier(self, scale: Array, trivial: Array) -> Sparsifier:
        leak = scale * self._weak(scale * trivial) / trivial
        return self._near.sparsifier(scale, trivial)._replace(leak=leak)

    def _weak(self, V: Array) -> Array:
        return self._features @ (self._features.T @ V)
