"""Searches that look at every distance there is."""

import numpy as np
import scipy.sparse as sp

from sklearn_tame._core.neighbors.interface import Edges, Neighbors
from sklearn_tame._core.neighbors.margin import TIES_ONLY, Margin
from sklearn_tame._core.neighbors.metric import DistancesTo
from sklearn_tame._core.runtime.arrays import (
    Array,
    Matrix,
    batched,
    entry_rows,
    span_of,
)

_GROUPS_PER_NEIGHBOR = 12


class BruteNeighbors(Neighbors):
    """For any metric, and for anything else that orders points."""

    def __init__(
        self,
        distances: DistancesTo,
        n_points: int,
        radii: Array | None = None,
        margin: Margin = TIES_ONLY,
    ) -> None:
        super().__init__(n_points, radii, margin)
        self._distances = distances

    def _candidates(self, X: Matrix, batch: Array, k: int) -> Edges:
        distances = self._distances(X[span_of(batch)])
        # The k-th least of some groups' minima bounds the k-th distance, and is far cheaper.
        n_groups = min(_GROUPS_PER_NEIGHBOR * k, self.n_points)
        grouped = distances[:, self.n_points % n_groups :].reshape(len(distances), -1, n_groups)
        cuts = np.partition(grouped.min(axis=1), k - 1, axis=1)[:, k - 1, None]
        inside = distances <= self.margin(cuts)
        if self.radii is not None:
            inside |= distances <= self.radii
        i, j = np.divmod(np.flatnonzero(inside), self.n_points)
        return Edges(i, j, distances[i, j])


class StoredNeighbors(Neighbors):
    """For a sparse graph, whose rows list their own neighbors. ``sign=-1`` reads similarities."""

    def __init__(self, columns: Array, sign: float = 1.0) -> None:
        super().__init__(len(columns), None)
        self._columns = columns
        self._sign = sign

    def batches(self, X: sp.csr_array) -> list[Array]:
        return batched(X.shape[0], 2**15)

    def _candidates(self, X: sp.csr_array, batch: Array, k: int) -> Edges:
        graph = X[batch][:, self._columns]
        return Edges(entry_rows(graph), graph.indices, self._sign * graph.data.astype(float))
