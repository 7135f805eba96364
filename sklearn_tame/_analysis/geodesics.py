"""Model selection without labels: does the embedding order points as shortest paths do?"""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import dijkstra
from scipy.spatial.distance import cdist
from scipy.stats import rankdata

from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.graph.graph import graph_of
from sklearn_tame._core.kernels.kernel import Kernel
from sklearn_tame._core.runtime.arrays import (
    Array,
    Matrix,
    draw,
    entry_ranks,
    row_counts,
    take_rows,
    unit_rows,
)

# The sizes of the graph and of the rows scored bound the cost. Nine neighbors rarely cross a fold.
_NODES, _QUERIES, _LANDMARKS, _NEIGHBORS = 4000, 1000, 100, 9


class ShortestPaths:
    """Paths through the training rows to about 100 of them, which no kernel width moves."""

    def __init__(self, kernel: Kernel, training: Rows) -> None:
        # A sample of a sparse graph would fall apart.
        rows = training if kernel.is_graph else training.thinned(_NODES)
        self._count = int(row_counts(training.X).max()) if kernel.is_graph else _NEIGHBORS
        self._graph = graph = graph_of(rows, kernel, self._count)
        sources = draw(graph.size, _LANDMARKS)
        self.landmarks = take_rows(graph.points.X, sources)
        edges = self._lengths(graph.within(self._count))
        self._paths = dijkstra(edges, directed=False, indices=sources).T

    def __call__(self, X: Matrix) -> Array:
        """Return the length of the path from each row to each landmark."""
        edges = self._lengths(self._graph.nearest_rows.graph(X, self._count))
        lengths = np.empty((X.shape[0], self._paths.shape[1]))
        for row, span in enumerate(map(slice, edges.indptr[:-1], edges.indptr[1:])):
            ways = edges.data[span, None] + self._paths[edges.indices[span]]
            lengths[row] = ways.min(axis=0, initial=np.inf)
        return lengths

    def _lengths(self, edges: sp.csr_array) -> sp.csr_matrix:
        if not self._graph.kernel.has_metric:  # ranks do not move with the kernel's parameters
            edges.data = np.sqrt(1 + entry_ranks(edges))
        return sp.csr_matrix(edges)


class Geodesics:
    """The order of the landmarks along the data, as seen from some rows."""

    def __init__(self, paths: ShortestPaths, rows: Rows) -> None:
        self._landmarks = paths.landmarks
        self._queries = rows.sample(_QUERIES, 1).X
        self._ranks = _unit_ranks(paths(self._queries))  # other pieces tie as the farthest

    def score(self, embed: Callable[[Matrix], Array]) -> float:
        """Return the mean rank correlation of an embedding's distances with the paths."""
        embedded = cdist(embed(self._queries), embed(self._landmarks))
        return float(np.mean((self._ranks * _unit_ranks(embedded)).sum(axis=1)))


def _unit_ranks(distances: Array) -> Array:
    return unit_rows(rankdata(distances, axis=1) - (distances.shape[1] + 1) / 2)
