"""The kernel matrix among the sample's points."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.graph.graph import Graph, graph_of
from sklearn_tame._core.graph.points import Points
from sklearn_tame._core.kernels.families import NeighborKernel
from sklearn_tame._core.kernels.kernel import Centers, Kernel, Link
from sklearn_tame._core.kernels.operators.bound import KernelMatrix
from sklearn_tame._core.kernels.operators.choice import bind
from sklearn_tame._core.kernels.operators.dense import DenseOperator
from sklearn_tame._core.kernels.operators.interface import (
    FULL,
    Precision,
    SquareOperator,
)
from sklearn_tame._core.runtime.arrays import Array
from sklearn_tame._core.solvers.model import Model

# On a curve, twice the neighbors reach about twice as far. A long one has this many rows.
_CURVE_GROWTH = 1.9
_LONG_CURVE = 240


class TrainingMatrix(NamedTuple):
    """K among the distinct rows. A weight and that many repeats are then the same problem."""

    kernel: Kernel
    centers: Centers
    K: SquareOperator
    weights: Array
    inverse_index: Array  # for each row the number of its center, or -1 if it has no weight
    unlisted: Array  # the rows whose own kernel row K does not hold


def training_matrix(kernel: Kernel, rows: Rows, precision: Precision) -> TrainingMatrix:
    """Return K, whose kernel has the settings that were left to the graph."""
    if not _reads_graph(kernel):
        points = Points.of(rows, kernel)
        is_dense = (
            kernel.has_bandwidth and not kernel.is_graph and points.measure_pairs(rows, kernel)
        )
        return _among(
            points, None, kernel, precision, pairs=points.pairs(rows, kernel) if is_dense else None
        )
    graph = graph_of(rows, kernel, kernel.highest_rank)
    if isinstance(kernel, NeighborKernel):
        count = kernel.curve_neighbors
        kernel = replace(kernel, margin=graph.margin, curve_neighbors=None)
        if count and _is_long_curve(graph, kernel.highest_rank):
            graph = graph_of(rows, kernel, count)
            if _is_long_curve(graph, count):  # or else so many reach another fold
                kernel = kernel.with_neighbors(count)
    kernel = replace(kernel, probing=graph.kernel.probing)
    return _among(graph.points, graph, kernel, precision)


def rebuild_matrix(model: Model, rows: Rows) -> TrainingMatrix:
    """Return the matrix of a fitted model's kernel."""
    kernel = model.kernel
    link = model.centers.link
    points = Points.of(rows, kernel)
    if not _reads_graph(kernel):
        return _among(points, None, kernel, FULL)
    has_merged = model.centers.points.shape[0] < len(points.numbers)
    graph = graph_of(rows, kernel, kernel.highest_rank, has_merged)
    return _among(graph.points, graph, kernel, FULL, link)


def _reads_graph(kernel: Kernel) -> bool:
    return kernel.is_local and not kernel.is_graph


def _is_long_curve(graph: Graph, rank: int) -> bool:
    grows = graph.scales(rank) > _CURVE_GROWTH * graph.scales(rank // 2)
    return graph.size >= _LONG_CURVE and grows.mean() > 0.5


def _among(
    points: Points,
    graph: Graph | None,
    kernel: Kernel,
    precision: Precision,
    link: Link | None = None,
    pairs: Array | None = None,
) -> TrainingMatrix:
    # Only a neighbor search reads float32 rows as they are.
    is_single = points.X.dtype == np.float32 and not kernel.n_neighbors
    X = points.X.astype(float) if is_single else points.X
    centers = Centers(kernel.as_points(X, points.numbers), link=link)
    if pairs is None:
        square = bind(kernel, centers, precision, X.shape[0]).square(X, graph)
    else:
        square = KernelMatrix(kernel, centers, DenseOperator(kernel, pairs))
    kernel, centers, K, is_faithful = square
    is_listed = points.inverse_index >= 0 if graph is None else graph.is_exact
    unlisted = np.flatnonzero(~(is_listed & is_faithful))
    return TrainingMatrix(kernel, centers, K, points.weights, points.inverse_index, unlisted)
