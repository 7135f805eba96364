"""The low-rank kernel sum_i s_i F_i(x) F_i(y), with signs s and F(x) = K(x, points) @ whitening."""

from typing import NamedTuple

import numpy as np

from sklearn_tame._core.kernels.kernel import Kernel
from sklearn_tame._core.kernels.operators.interface import KernelOperator
from sklearn_tame._core.kernels.operators.tiled import TiledOperator
from sklearn_tame._core.linalg.dense import largest_pairs
from sklearn_tame._core.linalg.pieces import Pieces
from sklearn_tame._core.runtime.arrays import Array, Matrix
from sklearn_tame._core.solvers.model import reciprocals

# An indefinite matrix has eigenvalues near 0 by chance, whose inverses would swamp the rest.
# Keeping only this share, by size, stays clear of them.
_KEPT_IF_INDEFINITE = 0.6
# Relative to the largest, a negative eigenvalue beyond this is not rounding.
_NEGATIVE = 1e-9


class Landmarks(NamedTuple):
    points: Matrix
    whitening: Array
    signs: Array
    is_cholesky: bool = False

    @classmethod
    def whitened(cls, kernel: Kernel, points: Matrix) -> "Landmarks":
        """Return the features on given points, for any symmetric kernel."""
        values, vectors, _ = largest_pairs(kernel.matrix(points, points), points.shape[0])
        sizes = np.abs(values)
        kept = sizes > 1e-15 * sizes.max()
        if is_indefinite(values):
            kept = sizes >= max(np.quantile(sizes, 1 - _KEPT_IF_INDEFINITE), 1e-12 * sizes.max())
        elif values[-1] < 0:
            kept &= values > 0
        return cls(points, vectors[:, kept] / np.sqrt(sizes[kept]), np.sign(values[kept]))

    def coefficients(self, sums: Array) -> Array:
        """Turn K(points, X) V into the coefficients that give K(x, X) V from K(x, points)."""
        return self.whitening @ (self.signs[:, None] * (self.whitening.T @ sums))

    def eigenpairs(
        self, gram: Array, trivial: Array, labels: Array, count: int
    ) -> tuple[Array, Array]:
        """Solve s gram v = lambda v, with v . s v = 1 and without the trivial pair s trivial.

        ``labels`` are the landmarks' pieces.
        """
        if self.is_cholesky:  # then each feature lives on its own landmark's piece
            return Pieces(trivial, labels).dense_pairs(gram, count, 0.0)[:2]
        # With gram = R R^T, the symmetric R^T s R has the same eigenvalues, and v is s R u.
        values, vectors, _ = largest_pairs(gram, len(gram))
        root = vectors * np.sqrt(np.maximum(values, 0))
        signed = self.signs[:, None] * root
        pieces = Pieces(signed.T @ trivial, np.zeros(len(gram), dtype=int))
        values, vectors, _ = pieces.dense_pairs(root.T @ signed, count, 0.0)
        return values, signed @ vectors * np.sqrt(reciprocals(values))


def is_indefinite(eigenvalues: Array) -> bool:
    return eigenvalues.min() < -_NEGATIVE * eigenvalues.max()


class NystromOperator(KernelOperator):
    """The low-rank kernel among the rows X, from K(X, points)."""

    def __init__(self, to_landmarks: TiledOperator, landmarks: Landmarks) -> None:
        self.to_landmarks = to_landmarks
        self._landmarks = landmarks
        self.shape = (to_landmarks.shape[0],) * 2

    def coefficients(self, V: Array) -> Array:
        return self._landmarks.coefficients(self.to_landmarks.transposed_product(V))

    def product(self, V: Array) -> Array:
        return self.to_landmarks @ self.coefficients(V)
