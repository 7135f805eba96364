"""Model selection without labels: does the embedding order points as shortest paths do?"""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import dijkstra
from scipy.spatial.distance import cdist
from scipy.stats import rankdata

from sklearn_tame._core.arrays import Array, Matrix, csr, entry_rows
from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.kernels.kernel import Kernel
from sklearn_tame._core.neighbors.choice import training_neighbors
from sklearn_tame._core.threads import Workers

# The sizes of the graph and of the rows scored bound the cost. Nine neighbors rarely cross a fold.
_NODES, _QUERIES, _LANDMARKS, _NEIGHBORS = 4000, 1000, 100, 9


class Geodesics:
    """Shortest paths from some rows to about 100 training points, which no kernel width moves."""

    def __init__(self, kernel: Kernel, training: Rows, rows: Rows, workers: Workers) -> None:
        nodes, _, numbers = kernel.sample_points(training, _NODES, workers)
        self._queries = kernel.like(rows.sample(_QUERIES, 1, workers).X, nodes)
        self._landmarks, count = nodes[:_LANDMARKS], min(_LANDMARKS, len(numbers))
        neighbors = training_neighbors(kernel, nodes, numbers, workers)

        def edges(X: Matrix) -> sp.csr_matrix:
            if kernel.is_graph:
                graph = neighbors.graph(X, len(numbers), workers)
            else:
                lengths, columns = neighbors.nearest(X, _NEIGHBORS, workers)
                starts = np.arange(0, lengths.size + 1, lengths.shape[1])
                graph = csr(lengths.ravel(), columns.ravel(), starts, len(numbers))
            if not kernel.has_metric:  # ranks do not move with the kernel's parameters
                graph.data = np.sqrt(1 + np.arange(graph.nnz) - graph.indptr[entry_rows(graph)])
            return sp.csr_matrix(graph)

        paths = dijkstra(edges(nodes), directed=False, indices=np.arange(count)).T
        to_nodes = edges(self._queries)
        geodesic = np.full((to_nodes.shape[0], count), np.inf)
        for row, span in enumerate(map(slice, to_nodes.indptr[:-1], to_nodes.indptr[1:])):
            ways = to_nodes.data[span, None] + paths[to_nodes.indices[span]]
            geodesic[row] = ways.min(axis=0, initial=np.inf)
        self._ranks = _unit_ranks(geodesic)  # points in other pieces tie as the farthest

    def score(self, embed: Callable[[Matrix], Array]) -> float:
        """Return the mean rank correlation of an embedding's distances with the paths."""
        embedded = cdist(embed(self._queries), embed(self._landmarks))
        return float(np.mean((self._ranks * _unit_ranks(embedded)).sum(axis=1)))


def _unit_ranks(distances: Array) -> Array:
    ranks = rankdata(distances, axis=1) - (distances.shape[1] + 1) / 2
    return ranks / np.maximum(np.linalg.norm(ranks, axis=1, keepdims=True), 1e-300)
