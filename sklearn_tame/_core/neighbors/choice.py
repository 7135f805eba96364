"""Choose the search that suits the points."""

import numpy as np
import scipy.sparse as sp

from sklearn_tame._core.neighbors.euclidean import FEW_FEATURES
from sklearn_tame._core.neighbors.interface import Neighbors, Probing
from sklearn_tame._core.neighbors.margin import TIES_ONLY, Margin
from sklearn_tame._core.neighbors.metric import Metric
from sklearn_tame._core.neighbors.scan import BruteNeighbors
from sklearn_tame._core.neighbors.tree import TreeNeighbors
from sklearn_tame._core.runtime.arrays import Array, Matrix
from sklearn_tame._core.runtime.compiled import DENSE_ROWS

# With no matrix product to beat, a tree wins up to this many features.
_TREE_FEATURES = 20
# Measuring up to this many distances takes less time and memory than arranging the points.
_FEW_DISTANCES = 2**22

_KEEP_SPARSE = ("euclidean", "sqeuclidean", "cosine")


def neighbors_among(
    points: Matrix,
    metric: Metric,
    radii: Array | None = None,
    margin: Margin = TIES_ONLY,
    probing: Probing | None = None,
    n_queries: float | None = None,
) -> Neighbors:
    """Arrange rows, or column numbers of precomputed distances, for about so many queries.

    None means as many as there are points.
    """
    size = points.shape[0]
    n_queries = size if n_queries is None else n_queries
    if probing and probing.count:
        from sklearn_tame._core.neighbors.probed import ProbedNeighbors

        return ProbedNeighbors(metric, points, radii, margin, probing)
    if n_queries * size <= _FEW_DISTANCES and size > DENSE_ROWS:
        return BruteNeighbors(metric.to(points), size, radii, margin)
    is_large = max(size, n_queries) > DENSE_ROWS
    if sp.issparse(points) and metric.name in _KEEP_SPARSE and is_large:
        from sklearn_tame._core.neighbors.inverted import InvertedNeighbors

        return InvertedNeighbors(metric, points, radii, margin)
    if isinstance(points, np.ndarray) and points.ndim == 2:
        most_features = FEW_FEATURES if metric.has_coordinates else _TREE_FEATURES
        if points.shape[1] <= most_features and (metric.has_coordinates or metric.minkowski_power):
            return TreeNeighbors(metric, points, radii, margin)
        if metric.has_coordinates and is_large:
            from sklearn_tame._core.neighbors.bucketed import BucketedNeighbors

            return BucketedNeighbors(metric, points, radii, margin)
    return BruteNeighbors(metric.to(points), size, radii, margin)
