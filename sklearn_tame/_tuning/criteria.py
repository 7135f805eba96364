"""Model selection by neighbors in the embedding: are they true ones, and do they predict y?"""

from collections.abc import Callable

import numpy as np

from sklearn_tame._core.arrays import (
    Array,
    Matrix,
    entry_rows,
    group_sums,
    squared_norms,
    take_rows,
)
from sklearn_tame._core.data.duplicates import merge_copies
from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.kernels.kernel import Kernel
from sklearn_tame._core.kernels.metric import Metric
from sklearn_tame._core.neighbors.choice import neighbors_among, training_neighbors
from sklearn_tame._core.threads import Workers

# This many neighbors in the embedding should lie among that many in the data. With equal counts
# the score would mostly reward the order of near ties.
_NEAREST, _AMONG = 5, 30
# A vote of more than five is less noisy, and ranks embeddings alike.
_VOTERS = 8


class _ByNeighbors:
    """Scores held-out rows against training rows, or else each training row against the rest."""

    def __init__(self, training: Rows, held_out: Rows | None) -> None:
        self._training, self._scored = training, held_out or training
        self._nodes, self._queries = (
            merge_copies(rows.X, rows.probabilities()) for rows in (training, self._scored)
        )

    def _nearest(self, embed: Callable[[Matrix], Array], count: int) -> Array:
        search = neighbors_among(embed(self._training.X)[self._nodes.first], Metric())
        find = search.nearest_others if self._scored is self._training else search.nearest
        return find(embed(self._scored.X)[self._queries.first], count)[1]


class NeighborsKept(_ByNeighbors):
    def __init__(
        self, kernel: Kernel, training: Rows, held_out: Rows | None, workers: Workers
    ) -> None:
        super().__init__(training, held_out)
        nodes, queries = self._nodes, self._queries
        search = training_neighbors(
            kernel, take_rows(training.X, nodes.first), nodes.first, workers
        )
        count = int(np.clip(len(nodes.first) // 5, _NEAREST, _AMONG)) + (held_out is None)
        graph = search.graph(take_rows(self._scored.X, queries.first), count, workers)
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
        self,
        training: Rows,
        held_out: Rows | None,
        targets: Array,
        held_out_targets: Array,
        variance: float,
    ) -> None:
        super().__init__(training, held_out)
        nodes = self._nodes
        self._sums = group_sums(nodes.place, len(nodes.first), training.probabilities(), targets)
        self._truth, self._weights = held_out_targets, self._scored.probabilities()
        self._variance = variance
        # With few labels, a vote must not outnumber a class.
        self._n_voters = int(np.clip(len(nodes.first) // (2 * targets.shape[1]), 1, _VOTERS))

    def score(self, embed: Callable[[Matrix], Array]) -> float:
        """Return the share of the targets' variance that the neighbors' mean explains."""
        nearest = self._nearest(embed, self._n_voters)
        votes = self._sums[nearest].sum(axis=1) / self._nodes.masses[nearest].sum(axis=1)[:, None]
        error = self._weights @ squared_norms(self._truth - votes[self._queries.place])
        return float(1 - error / self._variance) if self._variance > 1e-12 else 0.0
