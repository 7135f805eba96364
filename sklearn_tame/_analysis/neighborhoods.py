"""Model selection by neighbors in the embedding: are they true ones, and do they predict y?"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sklearn_tame._arrays import entry_rows, group_sums, take_rows
from sklearn_tame._data.duplicates import distinct_rows
from sklearn_tame._data.rows import Rows
from sklearn_tame._kernels.kernel import Kernel
from sklearn_tame._kernels.metric import Metric
from sklearn_tame._neighbors.choice import neighbors_among, training_neighbors
from sklearn_tame._threads import Workers
from sklearn_tame._typing import Array, Matrix

# This many neighbors in the embedding should lie among that many in the data. With equal counts
# the score would mostly reward the order of near ties.
_NEAREST, _AMONG = 5, 30
# A vote of more than five is less noisy, and ranks embeddings alike.
_VOTERS = 8


class _Distinct(NamedTuple):
    """Copies of a row are merged, or they would be one another's neighbors."""

    X: Matrix
    first: Array
    place: Array
    masses: Array

    @classmethod
    def of(cls, rows: Rows) -> "_Distinct":
        first, place = distinct_rows(rows.X)
        # Sorted rows would hand an embedding that collapses them a way to break its ties.
        order = np.random.default_rng(0).permutation(len(first))
        place = np.argsort(order)[place]
        return cls(rows.X, first[order], place, np.bincount(place, rows.probabilities()))


class _ByNeighbors:
    """Scores held-out rows against training rows, or else each training row against the rest."""

    def __init__(self, training: Rows, held_out: Rows | None) -> None:
        self._nodes = _Distinct.of(training)
        self._queries = self._nodes if held_out is None else _Distinct.of(held_out)
        self._skipped = int(held_out is None)

    def _nearest(self, embed: Callable[[Matrix], Array], count: int) -> Array:
        nodes, queries = (embed(part.X)[part.first] for part in (self._nodes, self._queries))
        found = neighbors_among(nodes, Metric()).nearest(queries, count + self._skipped)[1]
        if not self._skipped or found.shape[1] == 1:
            return found
        is_self = found == np.arange(len(found))[:, None]  # among ties it need not come first
        return np.take_along_axis(found, is_self.argsort(axis=1, kind="stable")[:, :-1], axis=1)


class NeighborsKept(_ByNeighbors):
    def __init__(
        self, kernel: Kernel, training: Rows, held_out: Rows | None, workers: Workers
    ) -> None:
        super().__init__(training, held_out)
        nodes, queries = self._nodes, self._queries
        search = training_neighbors(kernel, take_rows(nodes.X, nodes.first), nodes.first, workers)
        count = int(np.clip(len(nodes.first) // 5, _NEAREST, _AMONG)) + self._skipped
        graph = search.graph(take_rows(queries.X, queries.first), count, workers)
        self._edges = np.sort(self._keys(entry_rows(graph), graph.indices))

    def _keys(self, rows: Array, nodes: Array) -> Array:
        return rows.astype(np.int64) * len(self._nodes.first) + nodes

    def score(self, embed: Callable[[Matrix], Array]) -> float:
        """Return the share of the neighbors in the embedding that are neighbors in the data."""
        nearest = self._nearest(embed, _NEAREST)
        keys = self._keys(np.arange(len(nearest))[:, None], nearest)
        kept = self._edges.take(np.searchsorted(self._edges, keys), mode="clip") == keys
        return float(self._queries.masses @ kept.mean(axis=1))


class LabelsPredicted(_ByNeighbors):
    def __init__(
        self, training: Rows, held_out: Rows | None, targets: Array, held_out_targets: Array
    ) -> None:
        super().__init__(training, held_out)
        nodes = self._nodes
        self._sums = group_sums(nodes.place, len(nodes.first), training.probabilities(), targets)
        self._truth, self._weights = held_out_targets, (held_out or training).probabilities()

    def score(self, embed: Callable[[Matrix], Array]) -> float:
        """Return the share of the targets' variance that the neighbors' mean explains."""
        nearest = self._nearest(embed, _VOTERS)
        votes = self._sums[nearest].sum(axis=1) / self._nodes.masses[nearest].sum(axis=1)[:, None]
        error, variance = (
            self._weights @ ((self._truth - guess) ** 2).sum(axis=1)
            for guess in (votes[self._queries.place], self._weights @ self._truth)
        )
        return float(1 - error / variance) if variance > 1e-12 else 0.0
