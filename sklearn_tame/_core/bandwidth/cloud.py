"""The dimension of a point cloud, at the scale at which it is connected."""

import numpy as np

from sklearn_tame._core.bandwidth.dimension import find_shape
from sklearn_tame._core.bandwidth.distances import measure_distances
from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.graph.graph import Graph, graph_of
from sklearn_tame._core.kernels.families import DistanceKernel
from sklearn_tame._core.runtime.arrays import dense
from sklearn_tame._core.runtime.threads import SERIAL, Workers
from sklearn_tame._core.voronoi.cells import N_CANDIDATES
from sklearn_tame._core.voronoi.tangents import find_tangents

# A whole number needs few rows to tell.
_QUERIES = 200
# The neighbors that lie on one scan line, and those among which a curve is connected.
_NEAREST, _CURVE_RANK = 5, 9
# The points are connected if one piece holds this share of them.
_CONNECTED = 0.3
# Neighbors whose second variance is this share of the first lie on more than one line.
_TWO_LINES = 0.15
# With fewer neighborhoods than this, one takes in the bend of a curve.
_FEWEST = 5


def cloud_dimension(rows: Rows, workers: Workers) -> int:
    """Among near neighbors, a surface that was scanned in lines is a set of separate curves.

    Thinning the points leaves the lines as far apart as they were, until neighbors span several.
    """
    distances = measure_distances(rows, DistanceKernel(), 0, workers, _QUERIES)
    dimension = 1 if distances is None else min(find_shape(distances).dimension, rows.X.shape[1])
    if dimension > 1 or rows.X.shape[1] == 1:
        return dimension
    count = N_CANDIDATES[1]
    graph = graph_of(rows, DistanceKernel(), count, workers)
    while graph.size >= _FEWEST * count:
        is_plane = _spans_a_plane(graph, count) and not _spans_a_plane(graph, _NEAREST)
        if is_plane and _is_connected(graph, count):
            return 2
        if _is_connected(graph, _CURVE_RANK):
            break
        half = np.random.default_rng(0).permutation(graph.size)[::2]
        graph = graph_of(Rows(graph.points.X[half]), DistanceKernel(), count, workers)
    return 1


def _spans_a_plane(graph: Graph, rank: int) -> bool:
    queries = np.arange(0, graph.size, 1 + graph.size // _QUERIES)
    X, neighbors = dense(graph.points.X).astype(np.float64), graph.neighbors(rank)[queries]
    return bool(np.median(find_tangents(X, queries, neighbors, 2, SERIAL).flatness) > _TWO_LINES)


def _is_connected(graph: Graph, rank: int) -> bool:
    return bool(np.bincount(graph.pieces(rank)).max() >= _CONNECTED * graph.size)
