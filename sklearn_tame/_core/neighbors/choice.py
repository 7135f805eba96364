"""Choose the search that suits the points."""

from dataclasses import replace
from functools import partial

import numpy as np
import scipy.sparse as sp

from sklearn_tame._core.kernels.euclidean import FEW_FEATURES
from sklearn_tame._core.kernels.kernel import TIES_ONLY, Kernel, Probing, Slack
from sklearn_tame._core.kernels.metric import Metric
from sklearn_tame._core.neighbors.interface import Neighbors
from sklearn_tame._core.neighbors.inverted import InvertedNeighbors
from sklearn_tame._core.neighbors.probed import ProbedNeighbors, plan_probes
from sklearn_tame._core.neighbors.pruned import PrunedNeighbors
from sklearn_tame._core.neighbors.scan import BruteNeighbors, StoredNeighbors, distances_in_parts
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
    slack: Slack = TIES_ONLY,
    probing: Probing | None = None,
) -> Neighbors:
    """Arrange rows, or column numbers of precomputed distances, for searches."""
    if probing and probing.count:
        return ProbedNeighbors(metric, points, radii, slack, workers, probing)
    if sp.issparse(points) and metric.name in _KEEP_SPARSE and points.shape[0] > _FEW_SPARSE:
        return InvertedNeighbors(metric, points, radii, slack)
    if isinstance(points, np.ndarray) and points.ndim == 2:
        most_features = FEW_FEATURES if metric.has_chart else _TREE_FEATURES
        if points.shape[1] <= most_features and (metric.has_chart or metric.minkowski_power):
            return TreeNeighbors(metric, points, radii, slack)
        if metric.has_chart and len(points) >= MANY_ROWS:
            from sklearn_tame._core.neighbors.swept import SweptNeighbors  # imports numba

            return SweptNeighbors(metric, points, radii, slack, workers)
        if metric.has_chart and len(points) > _FEW_POINTS:
            return PrunedNeighbors(metric, points, radii, slack, workers)
    return BruteNeighbors(metric.to(points), points.shape[0], radii, slack)


def neighbors_for_queries(
    n_queries: float,
    points: Matrix,
    numbers: Array,
    metric: Metric,
    workers: Workers = SERIAL,
    radii: Array | None = None,
    slack: Slack = TIES_ONLY,
    probing: Probing | None = None,
) -> Neighbors:
    """Do the same for the points with some ascending numbers, and this many queries in all."""
    if n_queries * len(numbers) <= _FEW_DISTANCES and not (probing and probing.count):
        distances = partial(distances_in_parts, metric, points, numbers)
        return BruteNeighbors(distances, len(numbers), radii, slack)
    chosen = points if len(numbers) == points.shape[0] else take_rows(points, numbers)
    return neighbors_among(chosen, metric, workers, radii, slack, probing)


def training_neighbors(kernel: Kernel, X: Matrix, numbers: Array, workers: Workers) -> Neighbors:
    """Arrange some training rows by the kernel's metric, or else by its values."""
    points = kernel.as_points(X, numbers)
    if kernel.is_graph:
        return StoredNeighbors(points, 1 if kernel.has_metric else -1)
    if kernel.has_metric:
        return neighbors_among(points, kernel.row_metric, workers, probing=kernel.probing)
    return BruteNeighbors(kernel.distance_order_from(X, points), len(numbers))


def with_planned_probes(kernel: Kernel, points: Matrix, k: int, workers: Workers) -> Kernel:
    """Settle the probing that a kernel allows. It serves where a tree does not."""
    if not kernel.probing or kernel.probing.count is not None:
        return kernel
    metric, probing = kernel.row_metric, Probing(count=0)
    is_dense = isinstance(points, np.ndarray) and points.ndim == 2
    if (
        is_dense
        and metric.has_chart
        and points.shape[1] > FEW_FEATURES
        and len(points) > 16 * max(k, _FEW_POINTS)
    ):
        probing = plan_probes(metric, points, k, kernel.probing.recall, workers)
    return replace(kernel, probing=probing)
