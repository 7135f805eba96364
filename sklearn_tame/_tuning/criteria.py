"""Model selection by neighbors in the embedding: are they true ones, and do they predict y?"""

from collections.abc import Callable

import numpy as np
from sklearn.linear_model import LinearRegression

from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.graph.graph import graph_of
from sklearn_tame._core.graph.interpolation import NearestRows
from sklearn_tame._core.graph.points import Points
from sklearn_tame._core.kernels.families import DistanceKernel
from sklearn_tame._core.kernels.kernel import Kernel
from sklearn_tame._core.runtime.arrays import (
    Array,
    Matrix,
    clipped,
    entry_rows,
    group_sums,
    positions,
    squared_norms,
)

# This many neighbors in the embedding should lie among that many in the data. With equal counts
# the score would mostly reward the order of near ties.
_NEAREST = 5
_AMONG = 30
# A vote of more than five is less noisy, and ranks embeddings alike.
_VOTERS = 8
_LINEAR_SHARE = 0.05


class _ByNeighbors:
    """Scores held-out rows against training rows, or else each training row against the rest."""

    def __init__(self, nodes: Points, training: Rows, held_out: Rows | None) -> None:
        self._training = training
        self._scored = held_out or training
        self._nodes = nodes
        self._queries = nodes if held_out is None else Points.of(held_out, DistanceKernel())

    def _nearest(self, embed: Callable[[Matrix], Array], count: int) -> Array:
        search = NearestRows.euclidean(embed(self._training.X)[self._nodes.numbers])
        find = search.nearest_others if self._scored is self._training else search.nearest
        return find(embed(self._scored.X)[self._queries.numbers], count)[1]


class NeighborsKept(_ByNeighbors):
    def __init__(self, kernel: Kernel, training: Rows, held_out: Rows | None) -> None:
        shared = graph_of(training, kernel, _AMONG + 1)
        super().__init__(shared.points, training, held_out)
        count = clipped(shared.size // 5, _NEAREST, _AMONG)
        if held_out is None:
            graph = shared.within(count + 1)
        else:
            graph = shared.nearest_rows.graph(self._queries.X, count)
        self._edges = np.sort(self._keys(entry_rows(graph), graph.indices))

    def _keys(self, rows: Array, nodes: Array) -> Array:
        return rows.astype(np.int64) * len(self._nodes.numbers) + nodes

    def score(self, embed: Callable[[Matrix], Array]) -> float:
        """Return the share of the neighbors in the embedding that are neighbors in the data."""
        nearest = self._nearest(embed, _NEAREST)
        keys = self._keys(positions(nearest)[:, None], nearest)
        kept = self._edges.take(np.searchsorted(self._edges, keys), mode="clip") == keys
        return float(self._queries.weights @ kept.mean(axis=1))


class LabelsPredicted(_ByNeighbors):
    def __init__(
        self,
        nodes: Points,
        training: Rows,
        held_out: Rows | None,
        targets: Array,
        held_out_targets: Array,
        variance: float,
    ) -> None:
        super().__init__(nodes, training, held_out)
        self._sums = group_sums(
            nodes.inverse_index, len(nodes.numbers), training.probabilities(), targets
        )
        self._targets = targets
        self._truth = held_out_targets
        self._weights = self._scored.probabilities()
        self._variance = variance
        # With few labels, a vote must not outnumber a class.
        self._n_voters = clipped(len(nodes.numbers) // (2 * targets.shape[1]), 1, _VOTERS)

    def score(self, embed: Callable[[Matrix], Array]) -> float:
        """Return the share of the targets' variance that the neighbors' mean explains.

        A linear model has a small part in it, which decides between maps that neighbors find equal.
        """
        nearest = self._nearest(embed, self._n_voters)
        votes = self._sums[nearest].sum(axis=1) / self._nodes.weights[nearest].sum(axis=1)[:, None]
        linear = LinearRegression()
        linear.fit(embed(self._training.X), self._targets, self._training.probabilities())
        planes = linear.predict(embed(self._scored.X)).reshape(self._truth.shape)
        by_votes, by_plane = (
            self._weights @ squared_norms(self._truth - guesses)
            for guesses in (votes[self._queries.inverse_index], planes)
        )
        error = by_votes + _LINEAR_SHARE * (min(by_plane, self._variance) - by_votes)
        return float(1 - error / self._variance) if self._variance > 1e-12 else 0.0
