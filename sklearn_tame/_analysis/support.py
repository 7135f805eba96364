"""How well the training rows support a new one: the spacing around it, over its own distance.

It reads neighbors and not the fitted degrees, which a wide kernel makes the same almost anywhere.
"""

from functools import cached_property

import numpy as np
import scipy.sparse as sp

from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.graph.copies import DEPTH
from sklearn_tame._core.graph.graph import graph_of
from sklearn_tame._core.graph.interpolation import NearestRows
from sklearn_tame._core.graph.strays import Strays
from sklearn_tame._core.kernels.kernel import Kernel
from sklearn_tame._core.neighbors.interface import ranked_distances
from sklearn_tame._core.neighbors.scan import BruteNeighbors
from sklearn_tame._core.runtime.arrays import (
    TINY,
    Array,
    Matrix,
    batched,
    clipped,
    entry_ranks,
    entry_rows,
    group_totals,
    median,
    ratio,
    row_counts,
    row_totals,
)

# The training rows to compare with: the first number, or down to the second if they are wide
# or no fast search serves them.
_MANY_ROWS = 100_000
_FEW_ROWS = 20_000
# A row's distance is the mean over this many nearest points.
_NEAREST = 3
# An unseen kind of row mostly lands by the sparse rim of a group, whose own spacing would excuse
# it. So the spacing is averaged over neighbors this many times, which reaches the group's inside.
_SMOOTHING_STEPS = 4
# New rows are searched this many at a time, which bounds the memory of their graph.
_BATCH = 2**16
# A row is a training row if it is this much nearer to it than to the next, as rounding leaves it.
_SAME_ROW = 1e-3


class Support:
    def __init__(self, kernel: Kernel, training: Rows) -> None:
        is_fast = kernel.has_metric and kernel.metric.has_coordinates and not training.is_sparse
        size = training.bounded(_MANY_ROWS, _FEW_ROWS) if is_fast else _FEW_ROWS
        has_graph = kernel.n_neighbors or kernel.is_graph
        shared = graph_of(training if has_graph else training.thinned(size), kernel, DEPTH)
        X, self._numbers, masses, inverse_index = shared.points
        self._is_alone = group_totals(inverse_index) == 1
        self.graph = shared
        self._kernel = kernel
        self._rarities = _rarities(masses)
        self._count = clipped(shared.size // 2, 2, DEPTH)
        # A precomputed kernel lacks a new row's K(x, x), so it gives no distances.
        self._has_distances = kernel.function != "precomputed"
        self._neighbors: NearestRows | BruteNeighbors = shared.nearest_rows
        if not (self._has_distances or kernel.is_graph):
            self._neighbors = BruteNeighbors(self._negated_values, shared.size)
        self._largest_own = kernel.diagonal(X).max() if callable(kernel.function) else None
        graph = shared.within(self._count) if kernel.has_metric else self._graph(X)
        lists_itself = ranked_distances(graph, 1) <= 0 if kernel.is_graph else True
        lengths = self._lengths(graph, skipped=lists_itself)
        # Distinct rows can be at distance 0, in the cosine metric for one.
        self._least = lengths[lengths > 0].min() if lengths.any() else 1.0
        self._log_spacings = own = np.log(np.maximum(lengths, self._least))
        for _ in range(_SMOOTHING_STEPS):
            self._log_spacings = _row_means(graph, self._log_spacings[graph.indices])
        self._log_spacings += median(own - self._log_spacings)  # so that 0 is typical

    @cached_property
    def strays(self) -> Strays:
        return Strays(self.graph)

    def score(self, X: Matrix) -> Array:
        """Return the logarithm of the ratio."""
        scores = np.empty(X.shape[0])
        for part in batched(X.shape[0], _BATCH):
            graph = self._graph(X[part])
            around = _row_means(graph, self._log_spacings[graph.indices])
            lengths = np.maximum(self._lengths(graph, self._is_own(graph)), self._least)
            lengths[row_counts(graph) == 0] = 1 / TINY
            scores[part] = around - np.log(lengths) + self._rarity(graph)
        return scores

    def _is_own(self, graph: sp.csr_array) -> Array:
        """Find the training rows with no copy. A new row would not have them as a neighbor."""
        is_equal = graph.data <= _SAME_ROW * ranked_distances(graph, 2)[entry_rows(graph)]
        return row_totals(graph, is_equal & self._is_alone[graph.indices]) > 0

    def _lengths(self, graph: sp.csr_array, skipped: Array | bool) -> Array:
        """Return the mean distance to the nearest points, or else the inverse of the density."""
        rows = entry_rows(graph)
        if self._has_distances:
            ranks = entry_ranks(graph) - np.broadcast_to(skipped, graph.shape[0])[rows]
            is_near = (ranks >= 0) & (ranks < _NEAREST)
            return ratio(row_totals(graph, graph.data * is_near), row_totals(graph, is_near))
        # A training row's own value would set it apart from new rows, so the largest is capped.
        values = np.maximum(np.minimum(-graph.data, -ranked_distances(graph, 2)[rows]), 0)
        return 1 / np.maximum(row_totals(graph, values), TINY)

    def _rarity(self, graph: sp.csr_array) -> Array:
        """Interpolate the neighbors' rarities, so that a training row gets its own."""
        if not (self._has_distances and self._rarities.any()):
            return np.zeros(graph.shape[0])
        nearest = ranked_distances(graph, 1)[entry_rows(graph)]
        shares = ((nearest + TINY) / (graph.data + TINY)) ** 2
        return ratio(
            row_totals(graph, shares * self._rarities[graph.indices]), row_totals(graph, shares)
        )

    def _negated_values(self, X: Matrix) -> Array:
        return -self._kernel.matrix(X, self._numbers)

    def _graph(self, X: Matrix) -> sp.csr_array:

        graph = self._neighbors.graph(X, self._count)
        if self._largest_own is not None:  # from an order of the points to kernel distances
            own = self._kernel.diagonal(X)[entry_rows(graph)] + self._largest_own
            graph.data = np.sqrt(np.maximum(graph.data + own, 0))
        return graph


def _rarities(masses: Array) -> Array:
    """Return ln(2 P) where it is negative: P is the share of rows that have no more copies.

    Distances cannot tell a rare pattern from a common one in a table of few distinct rows.
    """
    ordered = np.sort(masses)
    shares = np.cumsum(ordered)[np.searchsorted(ordered, masses * (1 + 1e-9)) - 1] / ordered.sum()
    return np.minimum(np.log(2 * shares), 0)


def _row_means(graph: sp.csr_array, values: Array) -> Array:
    return ratio(row_totals(graph, values), row_counts(graph))
