"""A kernel matrix, as the solvers see it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np
import scipy.sparse as sp

from sklearn_tame._core.kernels.operators.sparsifier import sparsify_by_sampling
from sklearn_tame._core.linalg.pieces import EDGE_ROUNDING
from sklearn_tame._core.linalg.preconditioner import Sparsifier
from sklearn_tame._core.runtime.arrays import Array, batched

Result = TypeVar("Result")


class Precision(NamedTuple):
    """What an operator may give up for speed. It may always do better."""

    cutoff: float  # values of a decaying kernel up to this may count as 0
    dtype: type


FULL = Precision(1e-18, np.float64)
# Enough to tell which points are joined.
CONNECTIVITY = Precision(EDGE_ROUNDING / 10, np.float64)
SINGLE = Precision(1e-8, np.float32)


class KernelOperator(ABC):
    """K(X, Y). ``diagonal`` and ``sparsifier`` need X = Y."""

    shape: tuple[int, int]
    precision = FULL
    is_stored = True  # or else each product computes the kernel again

    @property
    def edges(self) -> sp.csr_array | None:
        """The part of K that is held as a sparse matrix, if there is one."""
        return None

    @abstractmethod
    def product(self, V: Array) -> Array:
        """Return K V in double precision, for a matrix V."""

    @abstractmethod
    def transposed_product(self, V: Array) -> Array:
        """Return K^T V in double precision, for a matrix V."""

    @abstractmethod
    def rows(self, numbers: Array) -> Array:
        """Return some rows as a new array."""

    def __matmul__(self, V: Array) -> Array:
        return self.product(V[:, None])[:, 0] if V.ndim == 1 else self.product(V)

    def factor_product(self, V: Array) -> Array:
        """Return K V for a wide V, in V's own precision."""
        return self.product(V).astype(V.dtype, copy=False)

    def row_maxima(self) -> Array:
        """Return the column of each row's largest value."""
        return self.toarray().argmax(axis=1)

    def above(self, cutoff: float) -> "KernelOperator":
        """Return K in double precision. A decaying kernel may drop its values up to the cutoff."""
        return self

    def toarray(self) -> Array:
        return self.rows(np.arange(self.shape[0]))

    def map_blocks(self, function: Callable[[Array, Array, Array], Result]) -> list[Result]:
        """Return function(row numbers, column numbers, values) of blocks that cover the matrix."""
        columns = np.arange(self.shape[1])
        return [function(part, columns, self.rows(part)) for part in batched(self.shape[0], 256)]

    @abstractmethod
    def diagonal(self) -> Array: ...

    def magnitudes(self, masses: Array) -> tuple[Array, bool]:
        """Return |K| masses, and whether K has a negative entry."""
        sums = np.empty(self.shape[0])

        def scan(rows: Array, columns: Array, values: Array) -> bool:
            signed = bool(values.min(initial=0) < 0)
            sums[rows] = (np.abs(values) if signed else values) @ masses[columns].astype(
                values.dtype
            )
            return signed

        return sums, any(self.map_blocks(scan))

    def sparsifier(self, scale: Array, trivial: Array) -> Sparsifier:
        """Return a sparse stand-in for diag(scale) K diag(scale), whose top vector is given."""
        return sparsify_by_sampling(self.map_blocks, scale, trivial)
