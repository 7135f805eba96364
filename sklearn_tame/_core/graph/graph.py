"""The neighbor graph of a sample. It is searched once, and every job reads the same one."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import dijkstra

from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.data.validation import require_squarable
from sklearn_tame._core.graph.copies import DEPTH, find_representatives, share_with_copies
from sklearn_tame._core.graph.interpolation import NearestRows, training_neighbors
from sklearn_tame._core.graph.points import Points
from sklearn_tame._core.kernels.kernel import Kernel
from sklearn_tame._core.linalg.sparse import piece_labels
from sklearn_tame._core.neighbors.choice import neighbors_among
from sklearn_tame._core.neighbors.euclidean import FEW_FEATURES
from sklearn_tame._core.neighbors.interface import Probing, ranked, ranked_distances
from sklearn_tame._core.neighbors.margin import TAPER, TIES_ONLY, Margin
from sklearn_tame._core.neighbors.scan import BruteNeighbors
from sklearn_tame._core.runtime.arrays import (
    Array,
    Matrix,
    csr,
    entry_rows,
    evenly_spaced,
    inverse_permutation,
    keep_entries,
    median,
    row_counts,
    stack,
    take_rows,
)
from sklearn_tame._core.runtime.compiled import DENSE_ROWS
from sklearn_tame._core.runtime.records import record

# So many evenly spaced rows tell how far apart two rows are, and whether any have near copies.
_SPACED_ROWS = 32
_QUERIES = 128
# Beyond this many times the median distance between those, a row is far from all.
_FAR = 10
# A row is a hub if this many times as many rows list it as each row lists.
_HUB = 10
# Hubs hide the structure once they take this share of all edges.
_HUB_EDGES = 0.4


@record
class Graph:
    """Each point's nearest points, among which near copies count as one."""

    kernel: Kernel  # says how rows compare
    points: Points
    is_exact: Array  # for each row, whether it equals its point
    distances: sp.csr_array  # in order in each row, from the point itself on
    rank: int  # how many each row lists, without the ties
    margin: Margin

    @property
    def size(self) -> int:
        return len(self.points.numbers)

    def within(self, rank: int, margin: Margin = TIES_ONLY) -> sp.csr_array:
        """Return a copy of the distances up to each point's neighbor of some rank."""
        cuts = margin(ranked_distances(self.distances, rank))
        is_kept = self.distances.data <= np.repeat(cuts, row_counts(self.distances))
        return keep_entries(self.distances, is_kept)

    def neighbors(self, count: int) -> Array:
        """Return each point's nearest points, from itself on."""
        return self.distances.indices[ranked(self.distances, np.arange(1, count + 1))]

    def scales(self, rank: int = DEPTH) -> Array:
        """Return each point's local scale: the straight distance to a neighbor."""
        distances = np.maximum(ranked_distances(self.distances, rank), 0)
        return self.kernel.metric.to_chord(distances)

    def chords(self, some: Array, others: Array | slice = slice(None)) -> Array:
        """Return the distances from some points to others, or to all. A given graph has paths."""
        if self.kernel.is_graph:
            paths = dijkstra(self.distances, directed=False, indices=some)[:, others]
            return np.minimum(paths, 2 * paths.max(where=np.isfinite(paths), initial=0))
        centers = self.points.as_centers(self.kernel)[others]
        metric = self.kernel.row_metric
        return metric.to_chord(metric(self.points.X[some], centers))

    def hubs(self, rank: int) -> Array:
        """Return a mask of the points that very many list, if a few such hide all structure."""
        counts = np.bincount(self.neighbors(rank).ravel(), minlength=self.size)
        is_hub = counts > _HUB * rank
        return is_hub & (counts[is_hub].sum() >= _HUB_EDGES * counts.sum())

    def pieces(self, rank: int) -> Array:
        """Return each point's piece, where each point is joined to so many."""
        return piece_labels(self.within(rank), "weak")

    @cached_property
    def nearest_rows(self) -> NearestRows:
        """The search for any other rows."""
        points = self.points
        return NearestRows(self.kernel, points.as_centers(self.kernel), points.X)

    def without(self, is_dropped: Array) -> "Graph":
        return self.merged(np.where(is_dropped, -1, np.arange(self.size)))

    def merged(self, representatives: Array) -> "Graph":
        """Move each point to its representative, or at -1 drop it, and search again as needed."""
        is_kept = representatives == np.arange(self.size)
        if is_kept.all():
            return self
        points = self.points.merged(representatives)
        distances = self.distances[np.flatnonzero(is_kept)]
        size = distances.shape[0]
        is_stale = np.bincount(entry_rows(distances), ~is_kept[distances.indices], size) > 0
        stale = np.flatnonzero(is_stale)
        fresh = np.flatnonzero(~is_stale)
        distances = distances[fresh]
        columns = (np.cumsum(is_kept) - 1)[distances.indices]
        parts = [csr(distances.data, columns, distances.indptr, size)]
        if len(stale):
            centers = points.as_centers(self.kernel)
            settings = self.margin, self.kernel.probing, len(stale)
            search = neighbors_among(centers, self.kernel.row_metric, None, *settings)
            parts.append(search.graph(take_rows(points.X, stale), self.rank))
        distances = stack(parts)[inverse_permutation(np.r_[fresh, stale])]
        is_exact = self.is_exact & self.points.at_rows(is_kept)
        return replace(self, points=points, is_exact=is_exact, distances=distances)


def graph_of(rows: Rows, kernel: Kernel, rank: int, merge: bool = True) -> Graph:
    """Return a graph of at least that many neighbors. The rows remember it."""
    key = _key(kernel, merge)
    if key not in rows.known or rows.known[key].rank < rank:
        rows.known[key] = _search(rows, kernel, max(rank, DEPTH), merge)
    return rows.known[key]


def without_rows(rows: Rows, dropped: Any) -> Rows:
    """Give some rows no weight, and take their points out of the graphs that are known."""
    key = ("without", *sorted(dropped))
    return rows.once(key, partial(_without, rows, key[1:])) if len(dropped) else rows


def _without(rows: Rows, dropped: Any) -> Rows:
    left = rows.without(np.array(dropped))
    left.chunks = rows.chunks
    for key, graph in list(rows.known.items()):
        if isinstance(graph, Graph) and has_distances(graph.kernel):
            is_gone = np.isin(graph.points.numbers, dropped)
            if set(np.flatnonzero(graph.points.at_rows(is_gone))) == set(dropped):
                left.known[key] = graph.without(is_gone)
    return left


def copy_groups(rows: Rows, kernel: Kernel) -> Points:
    """Return the points with near copies merged. There is no search unless a few rows have some."""
    points = Points.of(rows, kernel)
    if not has_distances(kernel) or len(points.numbers) <= DEPTH:
        return points
    if _key(kernel, True) not in rows.known:
        require_squarable(points.X)
        if not share_with_copies(points, kernel, _QUERIES):
            return points
    return graph_of(rows, kernel, DEPTH).points


def _search(rows: Rows, kernel: Kernel, rank: int, merge: bool) -> Graph:
    points = Points.of(rows, kernel, for_graph=True)
    X = points.X
    if not has_distances(kernel):
        distances = training_neighbors(kernel, X, points.numbers).graph(X, rank)
        return Graph(kernel, points, points.inverse_index >= 0, distances, rank, TIES_ONLY)
    require_squarable(X)
    centers = points.as_centers(kernel)
    spaced = evenly_spaced(X.shape[0], _SPACED_ROWS)
    apart = np.sort(kernel.row_metric(take_rows(X, spaced), take_rows(centers, spaced)))[:, 1:]
    # A far row has all others at nearly one distance, so its margin must not grow with that.
    spread = median(apart[apart > 0]) if apart.any() else np.inf
    margin = replace(TAPER, most=(TAPER.factor - 1) * _FAR * spread)
    kernel = with_planned_probes(kernel, centers, rank)
    if X.shape[-1] > FEW_FEATURES and (pairs := points.pairs(rows, kernel)) is not None:
        distances = BruteNeighbors(np.asarray, len(pairs), None, margin).graph(pairs, rank)
    else:
        search = neighbors_among(centers, kernel.row_metric, None, margin, kernel.probing)
        distances = search.graph(X, rank)
    graph = Graph(kernel, points, points.inverse_index >= 0, distances, rank, margin)
    if not merge:
        return graph
    by_rows = replace(kernel, metric=kernel.row_metric)
    return graph.merged(find_representatives(by_rows, graph.distances))


def has_distances(kernel: Kernel) -> bool:
    """Whether a metric measures any pair of rows."""
    return (kernel.has_metric or bool(kernel.n_neighbors)) and not kernel.is_graph


def _key(kernel: Kernel, merge: bool) -> tuple:
    """Kernels with the same key have the same graph."""
    return has_distances(kernel) or id(kernel), kernel.row_metric.key, merge, not kernel.probing


def with_planned_probes(kernel: Kernel, points: Matrix, k: int) -> Kernel:
    """Settle the probing that a kernel allows. It serves where a tree does not."""
    if not kernel.probing or kernel.probing.count is not None:
        return kernel
    metric = kernel.row_metric
    probing = Probing(count=0)
    if (
        isinstance(points, np.ndarray)
        and metric.has_coordinates
        and points.shape[1] > FEW_FEATURES
        and len(points) > max(16 * k, DENSE_ROWS)
    ):
        from sklearn_tame._core.neighbors.probed import plan_probes

        probing = plan_probes(metric, points, k, kernel.probing.recall)
    return replace(kernel, probing=probing)
