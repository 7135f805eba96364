"""Choose the search that suits the points."""

from functools import partial

import numpy as np
import scipy.sparse as sp

from sklearn_tame._core.neighbors.euclidean import FEW_FEATURES
from sklearn_tame._core.neighbors.interface import Neighbors, Probing
from sklearn_tame._core.neighbors.inverted import InvertedNeighbors
from sklearn_tame._core.neighbors.margin import TIES_ONLY, Margin
from sklearn_tame._core.neighbors.metric import Metric
from sklearn_tame._core.neighbors.probed import ProbedNeighbors
from sklearn_tame._core.neighbors.pruned import PrunedNeighbors
from sklearn_tame._core.neighbors.scan import BruteNeighbors, distances_in_parts
from sklearn_tame._core.neighbors.tree import TreeNeighbors
from sklearn_tame._core.runtime.arrays import Array, Matrix, take_rows
from sklearn_tame._core.runtime.compiled import MANY_ROWS
from sklearn_tame._core.runtime.threads import SERIAL, Workers

# With no matrix product to beat, a tree wins up to this many features.
_TREE_FEATURES = 20
# Fewer points are not worth arranging.
_FEW_POINTS = 600
# Measuring up to this many distances takes less time and memory than arranging the points.
_FEW_DISTANCES = 2**22
# Among more sparse rows than this, a compiled scan repays its loading.
_FEW_SPARSE, _KEEP_SPARSE = 2000, ("euclidean", "sqeuclidean", "cosine")


def neighbors_among(
    points: Matrix,
    metric: Metric,
    workers: Workers = SERIAL,
    radii: Array | None = None,
    margin: Margin = TIES_ONLY,
    probing: Probing | None = None,
) -> Neighbors:
    """Arrange rows, or column numbers of precomputed distances, for searches."""
    if probing and probing.count:
        return ProbedNeighbors(metric, points, radii, margin, workers, probing)
    if sp.issparse(points) and metric.name in _KEEP_SPARSE and points.shape[0] > _FEW_SPARSE:
        return InvertedNeighbors(metric, points, radii, margin)
    if isinstance(points, np.ndarray) and points.ndim == 2:
        most_features = FEW_FEATURES if metric.has_coordinates else _TREE_FEATURES
        if points.shape[1] <= most_features and (metric.has_coordinates or metric.minkowski_power):
            return TreeNeighbors(metric, points, radii, margin)
        if metric.has_coordinates and len(points) >= MANY_ROWS:
            from sklearn_tame._core.neighbors.swept import SweptNeighbors  # imports numba

            return SweptNeighbors(metric, points, radii, margin, workers)
        if metric.has_coordinates and len(points) > _FEW_POINTS:
            return PrunedNeighbors(metric, points, radii, margin, workers)
    return BruteNeighbors(metric.to(points), points.shape[0], radii, margin)


def neighbors_for_queries(
    n_queries: float,
    points: Matrix,
    numbers: Array,
    metric: Metric,
    workers: Workers = SERIAL,
    radii: Array | None = None,
    margin: Margin = TIES_ONLY,
    probing: Probing | None = None,
) -> Neighbors:
    """Do the same for the points with some ascending numbers, and this many queries in all."""
    if n_queries * len(numbers) <= _FEW_DISTANCES and not (probing and probing.count):
        distances = partial(distances_in_parts, metric, points, numbers)
        return BruteNeighbors(distances, len(numbers), radii, margin)
    chosen = points if len(numbers) == points.shape[0] else take_rows(points, numbers)
    return neighbors_among(chosen, metric, workers, radii, margin, probing)
