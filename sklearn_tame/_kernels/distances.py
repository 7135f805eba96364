"""Pair distances that stay accurate for close points and for data far from the origin."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise_distances
from sklearn.utils import gen_batches
from sklearn.utils.extmath import row_norms, safe_sparse_dot

from sklearn_tame._typing import Array, Matrix

# Up to this many features, differences and k-d trees beat matrix products.
FEW_FEATURES = 8
# Below this share of |x|^2 + |y|^2, the expanded square has lost four digits.
_CANCELLED = 1e-4
# These metrics take their units from the data. The training rows must fix them once.
METRICS_WITH_SCALES = ("seuclidean", "mahalanobis")
_BOOLEAN_METRICS = ("dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule")


def squared_distances(X: Matrix, Y: Matrix) -> Array:
    """Return Euclidean distances squared, each right to about 12 digits."""
    left, right = X, Y
    if sp.issparse(X) or sp.issparse(Y):
        left, right = X, Y = sp.csr_array(X), sp.csr_array(Y)
    elif X.shape[1] <= FEW_FEATURES:
        return cdist(X, Y, "sqeuclidean")
    else:
        origin = np.median(X[:: 1 + len(X) // 8], axis=0)
        left, right = X - origin, Y - origin
    norms = np.add.outer(row_norms(left, squared=True), row_norms(right, squared=True))
    squares = safe_sparse_dot(-2 * left, right.T, dense_output=True)
    squares += norms
    norms *= _CANCELLED
    i, j = np.nonzero(squares < norms)
    if len(i):
        for part in gen_batches(len(i), 1024):
            squares[i[part], j[part]] = row_norms(X[i[part]] - Y[j[part]], squared=True)
    return squares


def distances(X: Matrix, Y: Matrix, metric: str | Callable, params: dict[str, Any]) -> Array:
    """Return the distances between the rows of X and of Y in any metric."""
    if metric == "euclidean":
        squares = squared_distances(X, Y)
        return np.sqrt(squares, out=squares)
    if sp.issparse(X) != sp.issparse(Y):
        X, Y = sp.csr_array(X), sp.csr_array(Y)
    if metric in _BOOLEAN_METRICS:
        X, Y = X != 0, Y != 0
    result = pairwise_distances(X, Y, metric=metric, **params)
    if metric in ("cosine", "correlation"):
        result[result < 1e-14] = 0  # 1 - cos leaves rounding where parallel rows should give 0
    if not (np.isfinite(result).all() and (result >= 0).all()):
        raise ValueError(
            f"metric={metric!r} gave a negative, NaN or infinite distance. Remove the rows "
            "on which it is undefined, such as constant or all-zero ones, or change metric."
        )
    return result


def metric_scales(X: Array, weights: Array, metric: str) -> dict[str, Array]:
    """Return the variances or the inverse covariance that a metric needs."""
    covariance = np.atleast_2d(np.cov(X.T, aweights=weights, ddof=0))
    if metric == "mahalanobis":
        return {"VI": np.linalg.pinv(covariance, hermitian=True)}
    return {"V": np.where(covariance.diagonal() > 0, covariance.diagonal(), 1.0)}
