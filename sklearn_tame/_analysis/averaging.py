"""The coordinates in which rows can be averaged, for each metric, and the values they may take."""

import numpy as np
import scipy.sparse as sp
from sklearn.impute import SimpleImputer

from sklearn_tame._core.neighbors.metric import ANGULAR, BOOLEAN, Metric
from sklearn_tame._core.runtime.arrays import TINY, Array, Matrix, dense, norms

# An average of these metrics' rows is no valid row, so the nearest one stands for it.
_DISCRETE = (*BOOLEAN, "hamming", "matching")
# What a metric ignores is scaled by this, so that it has no say in the choice of neighborhood.
_FAINT = 1e-6


class Averaging:
    def __init__(self, metric: Metric, X: Matrix) -> None:
        self._name = metric.name
        self.is_discrete = metric.name in _DISCRETE
        self.keeps_rows = metric.name not in (*ANGULAR, "haversine", "nan_euclidean")
        self._lowest = _bounds(X, -1)
        self._highest = _bounds(X, 1)
        self._least_longitude = -np.pi
        if metric.name == "haversine":
            self._least_longitude = 0.0 if dense(X)[:, 1].max() > np.pi else -np.pi
            self._lowest, self._highest = np.array([[-np.inf], [np.inf]])

    def encode(self, X: Matrix) -> Matrix:
        if self._name == "haversine":
            return Metric("haversine").coordinates(X)
        if self._name == "nan_euclidean":
            return SimpleImputer(keep_empty_features=True).fit_transform(X)
        # A direction, then its length and level. Long rows would otherwise outvote short ones.
        levels = np.zeros((X.shape[0], 1))
        if self._name == "correlation" and not sp.issparse(X):
            X = X - (levels := X.mean(axis=1, keepdims=True))
        lengths = np.maximum(norms(X), TINY)[:, None]
        extras = _FAINT * np.hstack([np.log(lengths), levels / lengths])
        if sp.issparse(X):
            return sp.csr_array(sp.hstack([X.multiply(1 / lengths), sp.csr_array(extras)]))
        return np.hstack([X / lengths, extras])

    def decode(self, A: Array) -> Array:
        if self._name == "haversine":
            longitude = (np.arctan2(A[:, 1], A[:, 0]) - self._least_longitude) % (2 * np.pi)
            A = np.c_[np.arctan2(A[:, 2], norms(A[:, :2])), longitude + self._least_longitude]
        elif self._name in ANGULAR:
            A = (A[:, :-2] + A[:, -1:] / _FAINT) * np.exp(np.minimum(A[:, -2:-1] / _FAINT, 700))
        return np.clip(A, self._lowest, self._highest)


def _bounds(X: Matrix, side: int) -> Array:
    """Return each feature's extreme on one side if several rows sit on it, or else 0 if beyond."""
    if sp.issparse(X):
        extremes = dense((X.max if side > 0 else X.min)(axis=0)).ravel()
        counts = 0
    else:
        extremes = (np.fmax if side > 0 else np.fmin).reduce(X, axis=0).astype(float)
        counts = (X == extremes).sum(axis=0)
    return np.where(counts > 1, extremes, np.where(side * extremes <= 0, 0.0, side * np.inf))
