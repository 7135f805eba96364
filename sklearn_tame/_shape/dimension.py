"""The dimension of a point cloud, at the scale at which it is connected."""

import numpy as np

from sklearn_tame._core.bandwidth.dimension import find_shape
from sklearn_tame._core.bandwidth.distances import measure_distances
from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.graph.graph import Graph, graph_of
from sklearn_tame._core.graph.interpolation import NearestRows, nearness
from sklearn_tame._core.kernels.families import DistanceKernel
from sklearn_tame._core.runtime.arrays import Array, dense, draw, evenly_spaced, median, norms
from sklearn_tame._shape.voronoi.cells import N_CANDIDATES
from sklearn_tame._shape.voronoi.denoising import Quadrics
from sklearn_tame._shape.voronoi.tangents import find_tangents

# A whole number needs few rows to tell.
_QUERIES = 200
# The neighbors that lie on one scan line, and those among which a curve is connected.
_NEAREST = 5
_CURVE_RANK = 9
# The points are connected if one piece holds this share of them.
_CONNECTED = 0.3
# Neighbors whose second variance is this share of the first lie on more than one line.
_TWO_LINES = 0.15
# With fewer neighborhoods than this, one takes in the bend of a curve.
_FEWEST = 5
# A quadric through so many points misses a held-out one by less than this share of their radius on
# a surface, however coarse. In a solid it misses by half as much again.
_FEW = 10
_FLAT = 0.2
# Among so many neighbors, voxels span several layers up to a pitch of about 2, 4 and 8 to 1.
_LAYERED = (20, 60, 300)
# Inside a lattice, a point is within this share of the radius of its neighbors' center, as no
# random point is. At least that share of a solid's points are inside.
_CENTRAL = 0.002
_INSIDE = 0.05


def cloud_dimension(rows: Rows) -> int:
    """Read the dimension off the distances, and correct the three ways in which they mislead."""
    distances = measure_distances(rows, DistanceKernel(), keeps_pairs=False)
    if distances is None:
        return 1
    dimension = min(find_shape(distances).dimension, rows.X.shape[1])
    if dimension == 1 and rows.X.shape[1] > 1:
        return 2 if _is_scanned_in_lines(rows) else 1
    if dimension not in (2, 3) or rows.X.shape[1] == 2 or distances.size < _FEWEST * _LAYERED[0]:
        return dimension
    X = dense(graph_of(rows, DistanceKernel(), N_CANDIDATES[dimension]).points.X)
    X = X.astype(float)
    if _is_lattice_solid(X):
        return 3
    # The limbs of a coarse surface fill space, but a few neighbors still predict a held-out point.
    if dimension == 3 and Quadrics(X, np.ones(len(X)), 2, _FEW).misfit(X).thickness < _FLAT:
        return 2
    return dimension


def _is_lattice_solid(X: Array) -> bool:
    """Voxels of uneven pitch look like separate plates. But each lies at its neighbors' center."""
    queries = draw(len(X), _QUERIES)
    search = NearestRows.euclidean(X)
    for count in _LAYERED:
        distances, neighbors = search.nearest(X[queries], count)
        centers = np.einsum("ij,ijk->ik", nearness(distances, pole=False), X[neighbors])
        is_central = norms(centers - X[queries]) < _CENTRAL * distances[:, -1]
        if is_central.mean() < _INSIDE:
            return False
        tangents = find_tangents(X, queries[is_central], neighbors[is_central], 3)
        if median(tangents.flatness) > _TWO_LINES:
            return True
    return False


def _is_scanned_in_lines(rows: Rows) -> bool:
    """Among near neighbors, such a surface is a set of separate curves.

    Thinning the points leaves the lines as far apart as they were, until neighbors span several.
    """
    count = N_CANDIDATES[1]
    graph = graph_of(rows, DistanceKernel(), count)
    while graph.size >= _FEWEST * count:
        is_plane = _spans_a_plane(graph, count) and not _spans_a_plane(graph, _NEAREST)
        if is_plane and _is_connected(graph, count):
            return True
        if _is_connected(graph, _CURVE_RANK):
            break
        half = draw(graph.size)[::2]
        graph = graph_of(Rows(graph.points.X[half]), DistanceKernel(), count)
    return False


def _spans_a_plane(graph: Graph, rank: int) -> bool:
    queries = evenly_spaced(graph.size, _QUERIES)
    X = dense(graph.points.X).astype(float)
    neighbors = graph.neighbors(rank)[queries]
    return median(find_tangents(X, queries, neighbors, 2).flatness) > _TWO_LINES


def _is_connected(graph: Graph, rank: int) -> bool:
    return np.bincount(graph.pieces(rank)).max() >= _CONNECTED * graph.size
