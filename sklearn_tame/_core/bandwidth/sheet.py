"""Whether the rows resolve a sheet, and whether that is folded, as the neighbor graph shows."""

import numpy as np
from scipy.sparse.csgraph import dijkstra

from sklearn_tame._core.bandwidth.distances import NeighborDistances
from sklearn_tame._core.graph.copies import DEPTH
from sklearn_tame._core.graph.graph import Graph
from sklearn_tame._core.kernels.options import CURVE_NEIGHBORS
from sklearn_tame._core.runtime.arrays import Array, draw, median, with_values

# No practical sample resolves more dimensions, and fewer rows show nothing.
MOST_DIMENSIONS = 3
_FEWEST_ROWS = 30
# On an even surface, the sparsest points have their neighbors within this many typical distances,
# and the data span more than that many.
_EVEN = 3
# The paths from so many points are measured, and so many tell the principal coordinates.
_SOURCES = 16
_PROJECTED = 128
# On a fold, one pair in a hundred has a path this many times its chord. A circle's reach pi / 2.
_DETOUR = 1.9


def is_resolved(distances: NeighborDistances, dimension: int) -> bool:
    """Whether one narrow width suits all rows."""
    if dimension > MOST_DIMENSIONS or distances.size < _FEWEST_ROWS:
        return False
    unevenness = (distances.tail / distances.tenth) ** dimension  # a ratio of densities
    return unevenness < _EVEN**2 and distances.spread > _EVEN * distances.tenth


def is_folded(distances: NeighborDistances, dimension: int) -> bool:
    """Whether PCA would make neighbors of distant rows, between which the way is far longer.

    Flat data with holes have long paths alone, and a gently bent sheet the former alone.
    """
    graph = distances.graph()
    some = draw(graph.size, _PROJECTED)
    left_out = principal_coordinates(graph, some)[:, dimension:]
    if left_out.var(axis=0).sum() < 2 * median(graph.scales()) ** 2:
        return False
    if dimension == 1:
        graph = distances.graph(CURVE_NEIGHBORS)
    metric = graph.kernel.metric
    edges = graph.within(CURVE_NEIGHBORS if dimension == 1 else DEPTH - 1)
    sources = some[:_SOURCES]
    paths = dijkstra(with_values(edges, metric.to_chord(edges.data)), False, sources)
    # A path zigzags, so a chord counts as longer by a step at each end.
    chords = graph.chords(sources) + 2 * graph.scales()[sources, None]
    is_joined = np.isfinite(paths)
    if is_joined.mean() < 0.75:  # a narrow kernel would only tell the pieces apart
        return False
    return np.mean(paths[is_joined] > _DETOUR * chords[is_joined]) > 0.01


def principal_coordinates(graph: Graph, chosen: Array) -> Array:
    """Classical scaling gives uncorrelated coordinates in any metric, and needs no features."""
    chords = graph.chords(chosen, chosen)
    unit = chords.max() or 1
    squares = (chords / unit) ** 2
    squares -= squares.mean(axis=0)
    squares -= squares.mean(axis=1, keepdims=True)
    variances, axes = np.linalg.eigh(-squares / 2)
    # Where the metric is not Euclidean, the negative variances tell how large the artifacts are.
    is_kept = variances > max(-variances[0], np.finfo(np.float32).eps * variances[-1])
    return unit * (axes[:, is_kept] * np.sqrt(variances[is_kept]))[:, ::-1]
