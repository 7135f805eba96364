"""How well the training rows support a new one: its density over that of its neighbors.

With distances, that is the inverse of Breunig, Kriegel, Ng and Sander's local outlier factor. It
reads neighbors and not the fitted degrees, which a wide kernel makes the same almost anywhere.
"""

from functools import partial

import numpy as np
import scipy.sparse as sp

from sklearn_tame._core.arrays import Array, Matrix, batched, entry_rows
from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.graph.copies import DEPTH
from sklearn_tame._core.graph.graph import graph_of
from sklearn_tame._core.graph.interpolation import NearestRows
from sklearn_tame._core.kernels.kernel import Kernel
from sklearn_tame._core.neighbors.interface import ranked_distances
from sklearn_tame._core.neighbors.scan import BruteNeighbors
from sklearn_tame._core.threads import Workers

# The training rows to compare with: the first number, or down to the second if they are wide
# or no fast search serves them.
_MANY_ROWS, _FEW_ROWS = 100_000, 20_000
# New rows are searched this many at a time, which bounds the memory of their graph.
_BATCH = 2**16
_TINY = 1e-300


class Support:
    def __init__(self, kernel: Kernel, training: Rows, workers: Workers) -> None:
        is_fast = kernel.has_metric and kernel.metric.has_chart and not training.is_sparse
        size = training.bounded(_MANY_ROWS, _FEW_ROWS) if is_fast else _FEW_ROWS
        has_graph = kernel.n_neighbors or kernel.is_graph
        shared = graph_of(training if has_graph else training.thinned(size), kernel, DEPTH, workers)
        X, self._numbers, masses, _ = shared.points
        self._kernel, self._rarities = kernel, _rarities(masses)
        self._count = int(np.clip(shared.size // 2, 2, DEPTH))
        # A precomputed kernel lacks a new row's K(x, x), so it gives no distances.
        self._has_distances = kernel.function != "precomputed"
        self._neighbors: NearestRows | BruteNeighbors = shared.nearest_rows
        if not (self._has_distances or kernel.is_graph):
            self._neighbors = BruteNeighbors(self._negated_values, shared.size)
        self._largest_own = kernel.diagonal(X).max() if callable(kernel.function) else None
        graph = shared.within(self._count) if kernel.has_metric else self._graph(X, workers)
        radii = ranked_distances(graph, self._count)
        # Distinct rows can be at distance 0, in the cosine metric for one.
        self._radii = np.maximum(radii, radii[radii > 0].min() if (radii > 0).any() else 1.0)
        self._densities = self._density(graph)
        self._training, self._points, self._own = training, shared.points, self._ratios(graph)

    def score(self, X: Matrix, workers: Workers) -> Array:
        """Return the logarithm of the ratio, as a column."""
        scores = np.empty((X.shape[0], 1))
        for part in batched(X.shape[0], _BATCH):
            graph = self._graph(X[part], workers)
            scores[part, 0] = np.log(np.maximum(self._ratios(graph), _TINY)) + self._rarity(graph)
        return scores

    def ratios(self, X: Matrix, workers: Workers) -> Array:
        """Return each row's density over that of its neighbors, whatever their weights."""
        parts = batched(X.shape[0], _BATCH)
        return np.concatenate([self._ratios(self._graph(X[part], workers)) for part in parts])

    def training_ratios(self, rows: Rows, workers: Workers) -> Array:
        """Do the same for some rows, with no search if they are the ones that it stands on."""
        if rows.X is self._training.X and (self._points.place >= 0).all():
            return self._own[self._points.place]
        return np.asarray(rows.map(partial(_ratio_column, self), 1, workers))[:, 0]

    def _ratios(self, graph: sp.csr_array) -> Array:
        around = _row_means(graph, self._densities[graph.indices])
        return self._density(graph) / np.where(around > 0, around, np.inf)

    def _rarity(self, graph: sp.csr_array) -> Array:
        """Interpolate the neighbors' rarities, so that a training row gets its own."""
        if not (self._has_distances and self._rarities.any()):
            return np.zeros(graph.shape[0])
        nearest = ranked_distances(graph, 1)[entry_rows(graph)]
        shares = ((nearest + _TINY) / (graph.data + _TINY)) ** 2
        return _row_means(graph, shares * self._rarities[graph.indices]) / (
            _row_means(graph, shares) + _TINY
        )

    def _negated_values(self, X: Matrix) -> Array:
        return -self._kernel.matrix(X, self._numbers)

    def _graph(self, X: Matrix, workers: Workers) -> sp.csr_array:

        graph = self._neighbors.graph(X, self._count, workers)
        if self._largest_own is not None:  # from an order of the points to kernel distances
            own = self._kernel.diagonal(X)[entry_rows(graph)] + self._largest_own
            graph.data = np.sqrt(np.maximum(graph.data + own, 0))
        return graph

    def _density(self, graph: sp.csr_array) -> Array:
        if self._has_distances:
            reach = _row_means(graph, np.maximum(graph.data, self._radii[graph.indices]))
            return 1 / np.where(reach > 0, reach, np.inf)
        # A training row's own value would set it apart from new rows, so the largest is capped.
        cap = -ranked_distances(graph, 2)[entry_rows(graph)]
        values = np.maximum(np.minimum(-graph.data, cap), 0)
        return np.bincount(entry_rows(graph), values, graph.shape[0])


def _ratio_column(support: Support, X: Matrix, workers: Workers) -> Array:
    return support.ratios(X, workers)[:, None]


def _rarities(masses: Array) -> Array:
    """Return ln(2 P) where it is negative: P is the share of rows that have no more copies.

    Distances cannot tell a rare pattern from a common one in a table of few distinct rows.
    """
    ordered = np.sort(masses)
    shares = np.cumsum(ordered)[np.searchsorted(ordered, masses * (1 + 1e-9)) - 1] / ordered.sum()
    return np.minimum(np.log(2 * shares), 0)


def _row_means(graph: sp.csr_array, values: Array) -> Array:
    counts = np.diff(graph.indptr)
    return np.bincount(entry_rows(graph), values, len(counts)) / np.maximum(counts, 1)
