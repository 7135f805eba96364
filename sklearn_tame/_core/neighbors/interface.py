"""What every neighbor search offers. All keep every tie, and all but the probed one are exact."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from sklearn_tame._core.neighbors.margin import TIE_FACTOR, TIES_ONLY, Margin
from sklearn_tame._core.runtime.arrays import (
    Array,
    Matrix,
    batched,
    clipped,
    csr,
    entry_rows,
    inverse_permutation,
    no_values,
    row_counts,
    stack,
    taken,
)
from sklearn_tame._core.runtime.memory import require_memory
from sklearn_tame._core.runtime.threads import thread_map

# A graph's way to a solved eigenproblem holds about this many doubles an edge.
_DOUBLES_PER_EDGE = 8


@dataclass(frozen=True, eq=False)
class Probing:
    """Leave to search among nearby buckets only. Its fields are stored."""

    means: Array = field(default_factory=no_values)  # of the buckets, in the coordinates
    count: int | None = None  # the buckets that a row probes. None: to be measured. 0: all
    recall: float = 1.0  # the share of the true neighbors that they find, or are to find


class Edges(NamedTuple):
    rows: Array
    points: Array
    distances: Array

    def in_order(self) -> "Edges":
        """Sort by row and then by distance. This takes linear time if they nearly are."""
        keys = np.empty(len(self.rows), dtype=complex)
        keys.real = self.rows
        keys.imag = self.distances
        return taken(self, keys.argsort(kind="stable"))

    def starts(self, n_rows: int) -> Array:
        return np.searchsorted(self.rows, np.arange(n_rows + 1, dtype=self.rows.dtype))


class Neighbors(ABC):
    """Fixed points, arranged for searches. With ``radii``, each point also has its own reach."""

    def __init__(self, n_points: int, radii: Array | None, margin: Margin = TIES_ONLY) -> None:
        self.n_points = n_points
        self.radii = radii
        self.margin = margin

    @abstractmethod
    def _candidates(self, X: Matrix, batch: Array, k: int) -> Edges:
        """Return, once each and in any order, at least the edges that some rows keep."""

    def batches(self, X: Matrix) -> list[Array]:
        """Partition the rows of X into the groups that are best searched together."""
        return batched(X.shape[0], clipped(2**22 // self.n_points, 16, 256))

    def graph(self, X: Matrix, k: int) -> sp.csr_array:
        """Return the distances d(x, y) <= max(r(x), radii[y]), in order in each row.

        Here r(x) is the distance to the k-th nearest point. A distance of 0 is stored.
        """
        k = min(k, self.n_points)
        n_rows = X.shape[0]
        sizes = []

        def require_room(n_edges: float) -> None:
            require_memory(
                _DOUBLES_PER_EDGE * n_edges,
                f"A graph of {n_edges:,.0f} edges, with the ties among {k:,} neighbors,",
                "Lower n_neighbors, use a metric with fewer ties, or fit on fewer rows.",
            )

        def search(batch: Array) -> sp.csr_array:
            part = self._cut(X, batch, k)
            sizes.append(part.nnz)
            require_room(sum(sizes))
            return part

        require_room(n_rows * k)
        batches = self.batches(X)
        graph = stack(thread_map(search, batches, "neighbors"))
        return graph[inverse_permutation(np.concatenate(batches))]

    def nearest(self, X: Matrix, k: int) -> tuple[Array, Array]:
        """Return the distances to, and the numbers of, each row's k nearest points, in order."""
        k = min(k, self.n_points)
        distances = np.empty((X.shape[0], k))
        numbers = np.empty((X.shape[0], k), dtype=np.intp)

        def search(batch: Array) -> None:
            part = self._cut(X, batch, k)
            if part.nnz > k * len(batch):
                part = self._ties_by_number(part, k)
            places = ranked(part, np.arange(1, k + 1))
            distances[batch] = np.append(part.data, np.inf)[places]
            numbers[batch] = np.append(part.indices, 0)[places]

        thread_map(search, self.batches(X), "neighbors")
        return distances, numbers

    def closest(self, X: Matrix) -> Array:
        """Return a nearest point for each row. Rounding may break a near tie."""
        return self.nearest(X, 1)[1][:, 0]

    def _ties_by_number(self, graph: sp.csr_array, k: int) -> sp.csr_array:
        """Order the ties on the cut by their numbers, which no batch and no rounding changes."""
        last = ranked_distances(graph, k)[rows := entry_rows(graph)]
        is_tied = np.abs(graph.data - last) <= np.abs(last) * (TIE_FACTOR - 1)
        order = np.lexsort([graph.indices, np.where(is_tied, last, graph.data), rows])
        return csr(graph.data[order], graph.indices[order], graph.indptr, self.n_points)

    def _cut(self, X: Matrix, batch: Array, k: int) -> sp.csr_array:
        edges = self._candidates(X, batch, k).in_order()
        n_rows = len(batch)
        starts = edges.starts(n_rows)
        if len(edges.rows):
            cuts = edges.distances[np.minimum(starts[:-1] + k, starts[1:]) - 1]
            cuts = np.repeat(self.margin(cuts), np.diff(starts))
            if self.radii is not None:
                np.maximum(cuts, self.radii[edges.points], out=cuts)
            if not (kept := edges.distances <= cuts).all():
                edges = taken(edges, kept)
                starts = edges.starts(n_rows)
        return csr(edges.distances, edges.points, starts, self.n_points)


def ranked(graph: sp.csr_array, ranks: Array) -> Array:
    """Return where each row of a graph holds each rank, or else its last entry, or else -1."""
    counts = row_counts(graph)[:, None]
    return np.where(counts > 0, graph.indptr[:-1, None] + np.minimum(ranks, counts) - 1, -1)


def ranked_distances(graph: sp.csr_array, rank: int) -> Array:
    """Return each row's distance to a neighbor, or to its last one. A row with none gets 0."""
    places = ranked(graph, np.array([rank]))[:, 0]
    return np.where(places >= 0, graph.data[places], 0.0) if graph.nnz else np.zeros(len(places))
