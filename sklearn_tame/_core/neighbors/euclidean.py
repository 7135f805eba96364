"""Squared Euclidean distances, each right to about 12 digits."""

import numpy as np
import scipy.sparse as sp
from scipy.spatial.distance import cdist

from sklearn_tame._core.runtime.arrays import (
    Array,
    Matrix,
    as_double,
    batched,
    dense,
    squared_norms,
)

# Up to this many features, differences and k-d trees beat matrix products.
FEW_FEATURES = 8
# Below this share of |x|^2 + |y|^2, the expanded square has lost four digits.
_CANCELLED = 1e-4
# A dense product is about 200 times as fast a term as a sparse one, so it wins on the features
# that more than one row in fourteen has: the common words of a text.
_COMMON = 0.07


class SquaredDistances:
    """The distances to fixed points, with the work that concerns only those done once."""

    def __init__(self, points: Matrix) -> None:
        self.points = points = as_double(points)
        if sp.issparse(points):
            counts = np.bincount(points.indices, minlength=points.shape[1])
            self._common = np.flatnonzero(counts > _COMMON * points.shape[0])
            self._rare = np.flatnonzero((counts > 0) & (counts <= _COMMON * points.shape[0]))
            self._right = points[:, self._common].toarray()
            self._right_rare = sp.csr_array(points[:, self._rare].T)
            self._squares = squared_norms(points)
        elif points.shape[1] > FEW_FEATURES:
            self._origin = np.median(points[:: 1 + len(points) // 8], axis=0)
            self._right = points - self._origin
            self._squares = squared_norms(self._right)

    def __call__(self, X: Matrix) -> Array:
        X = as_double(X)
        if sp.issparse(self.points):
            left = X = sp.csr_array(X)
            squares = ((-2 * X[:, self._rare]) @ self._right_rare).toarray()
            if len(self._common):
                squares -= 2 * X[:, self._common].toarray() @ self._right.T
        elif X.shape[1] <= FEW_FEATURES:
            return cdist(dense(X), self.points, "sqeuclidean")
        else:
            left = (X := dense(X)) - self._origin
            squares = (-2 * left) @ self._right.T
        own = squared_norms(left)[:, None]
        squares += own
        squares += self._squares
        # Where the terms cancel, |y| is about |x|.
        i, j = np.divmod(np.flatnonzero(squares < 2 * _CANCELLED * own), squares.shape[1])
        for part in batched(len(i), 1024):
            squares[i[part], j[part]] = squared_norms(X[i[part]] - self.points[j[part]])
        return squares
