"""Model selection without labels: does the embedding order points as shortest paths do?"""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import dijkstra
from scipy.spatial.distance import cdist
from scipy.stats import rankdata

from sklearn_tame._data.duplicates import distinct_rows
from sklearn_tame._data.rows import Rows
from sklearn_tame._kernels.definition import Kernel
from sklearn_tame._kernels.graph import entry_rows
from sklearn_tame._kernels.spatial import slabs
from sklearn_tame._threads import Workers
from sklearn_tame._typing import Array, Matrix

_NODES, _QUERIES, _LANDMARKS, _NEIGHBORS = 4000, 1000, 100, 9


def geodesic_score(
    embed: Callable[[Matrix, Workers], Array],
    kernel: Kernel,
    training: Rows,
    rows: Rows,
    workers: Workers,
) -> float:
    """Return the mean rank correlation of embedding distances with graph distances."""
    # A subsample of a sparse graph would fall apart.
    nodes, _, numbers = training.sample(training.n_rows if kernel.is_graph else _NODES, 0, workers)
    if not kernel.is_graph:
        distinct = distinct_rows(nodes)[0]
        distinct = distinct[np.random.default_rng(0).permutation(len(distinct))]
        nodes, numbers = nodes[distinct], numbers[distinct]
    queries, landmarks = rows.sample(_QUERIES, 1, workers).X, np.arange(len(numbers))[:_LANDMARKS]
    edges = _edge_finder(kernel, nodes, numbers, workers)
    paths = dijkstra(edges(nodes), directed=False, indices=landmarks).T

    to_nodes = edges(queries)
    geodesic = np.full((queries.shape[0], len(landmarks)), np.inf)
    for row, span in enumerate(map(slice, to_nodes.indptr[:-1], to_nodes.indptr[1:])):
        ways = to_nodes.data[span, None] + paths[to_nodes.indices[span]]
        geodesic[row] = ways.min(axis=0, initial=np.inf)
    embedded = cdist(embed(queries, workers), embed(nodes[landmarks], workers))
    # Points in other pieces of the graph tie as the farthest.
    first, second = (rankdata(d, axis=1) - (len(landmarks) + 1) / 2 for d in (geodesic, embedded))
    norms = np.linalg.norm(first, axis=1) * np.linalg.norm(second, axis=1)
    return float(np.mean((first * second).sum(axis=1) / np.where(norms > 0, norms, 1)))


def _edge_finder(
    kernel: Kernel, nodes: Matrix, numbers: Array, workers: Workers
) -> Callable[[Matrix], sp.csr_matrix]:
    """Return the function that gives any rows' edges to their neighbors among the nodes."""
    points = numbers if kernel.is_precomputed else nodes
    by_kernel = callable(kernel.function) or kernel.function == "precomputed"
    count = min(_NEIGHBORS, len(numbers))
    own = np.zeros(len(numbers))
    if by_kernel and not kernel.is_graph:
        own = (
            nodes[np.arange(len(numbers)), numbers]
            if kernel.is_precomputed
            else kernel.diagonal(nodes)
        )
        own = own - own.max()  # so that a constant K(y, y) cannot round small values away

    def nearest(X: Matrix) -> tuple[Array, Array]:
        lengths = own - 2 * kernel.matrix(X, points) if by_kernel else kernel.distances(X, points)
        columns = np.argpartition(lengths, count - 1, axis=1)[:, :count]
        return np.take_along_axis(lengths, columns, axis=1), columns

    def edges(X: Matrix) -> sp.csr_matrix:
        if kernel.is_graph:
            graph = sp.csr_matrix(X[:, points]) * (-1 if by_kernel else 1)
        else:
            parts = workers.map(lambda part: nearest(X[part]), slabs(np.arange(X.shape[0]), 128))
            lengths, columns = (np.concatenate(part).ravel() for part in zip(*parts, strict=True))
            starts = count * np.arange(X.shape[0] + 1)
            graph = sp.csr_matrix((lengths, columns, starts), (X.shape[0], len(numbers)))
        if by_kernel:  # ranks do not move with the kernel's parameters
            owners = entry_rows(graph)
            order = np.lexsort((graph.data, owners))
            graph.data[order] = np.sqrt(1 + np.arange(graph.nnz) - graph.indptr[owners])
        graph.indices, graph.indptr = graph.indices.astype(np.int32), graph.indptr.astype(np.int32)
        return graph

    return edges
