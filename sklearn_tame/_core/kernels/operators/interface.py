"""A kernel matrix, as the solvers see it."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from sklearn_tame._core.linalg.pieces import EDGE_ROUNDING
from sklearn_tame._core.linalg.preconditioner import Sparsifier
from sklearn_tame._core.runtime.arrays import Array


class Precision(NamedTuple):
    """What an operator may give up for speed. It may always do better."""

    cutoff: float  # values of a decaying kernel up to this may count as 0
    dtype: type


FULL = Precision(1e-18, np.float64)
# Enough to tell which points are joined.
CONNECTIVITY = Precision(EDGE_ROUNDING / 10, np.float64)
SINGLE = Precision(1e-8, np.float32)


class KernelOperator(ABC):
    """K(X, Y), as far as a product needs it."""

    shape: tuple[int, int]

    @abstractmethod
    def product(self, V: Array) -> Array:
        """Return K V in double precision, for a matrix V."""

    def __matmul__(self, V: Array) -> Array:
        return self.product(V[:, None])[:, 0] if V.ndim == 1 else self.product(V)


class SquareOperator(KernelOperator):
    """K(X, X), with all that its eigenproblem needs."""

    precision = FULL
    is_stored = True  # or else each product computes the kernel again
    edges: sp.csr_array | None = None  # the part of K that is held as a sparse matrix

    @abstractmethod
    def rows(self, numbers: Array) -> Array:
        """Return some rows as a new array."""

    @abstractmethod
    def diagonal(self) -> Array: ...

    def magnitudes(self, masses: Array) -> Array | None:
        """Return |K| masses, if K has a negative entry."""
        return None

    @abstractmethod
    def sparsifier(self, scale: Array, trivial: Array) -> Sparsifier:
        """Return a sparse stand-in for diag(scale) K diag(scale), whose top vector is given."""
