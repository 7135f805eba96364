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
            self._right_rare = sp.csr_array(points[:, self._rare].T)
            terms = points[:, self._common].toarray(), squared_norms(points)
        elif points.shape[1] > FEW_FEATURES:
            self._origin = np.median(points[:: 1 + len(points) // 8], axis=0)
            terms = (offsets := points - self._origin), squared_norms(offsets)
        else:
            return
        # Two more columns let the product add |x|^2 and |y|^2 as well.
        self._right = np.column_stack([*terms, np.ones(points.shape[0])])

    def __call__(self, X: Matrix) -> Array:
        X = as_double(X)
        if is_sparse := sp.issparse(self.points):
            own = squared_norms(X := sp.csr_array(X))[:, None]
            left = X[:, self._common].toarray()
        elif X.shape[1] <= FEW_FEATURES:
            return cdist(dense(X), self.points, "sqeuclidean")
        else:
            left = (X := dense(X)) - self._origin
            own = squared_norms(left)[:, None]
        squares = np.hstack([-2 * left, np.ones_like(own), own]) @ self._right.T
        if is_sparse:
            squares += ((-2 * X[:, self._rare]) @ self._right_rare).toarray()
        # Where the terms cancel, |y| is about |x|.
        i, j = np.divmod(np.flatnonzero(squares < 2 * _CANCELLED * own), squares.shape[1])
        for part in batched(len(i), 1024):
            squares[i[part], j[part]] = squared_norms(X[i[part]] - self.points[j[part]])
        return squares


def distance_keys(X: Array, means: Array) -> Array:
    """Return numbers that order the means as their distances from each row do."""
    offsets = means - means[0]
    keys = (X - means[0]) @ -offsets.T
    keys += squared_norms(offsets) / 2
    return keys


def nearest_mean(X: Array, means: Array) -> Array:
    return distance_keys(X, means.astype(X.dtype)).argmin(axis=1)
