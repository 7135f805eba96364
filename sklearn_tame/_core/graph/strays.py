"""The one definition of a stray row, for the bandwidth, the cells, the clusters and the fates.

A point belongs to the bulk if it and at least ten others all reach one another, by listing
neighbors. Its reach is twice the distance to its tenth neighbor, or twice the typical such
distance if that is more. A point within that reach joins the bulk, with a reach of its own. A row
is a stray if it lies beyond the reach of all the bulk. So neither a heavy tail nor the rim of a
sparse region is a stray, however dense the region next to it is.
"""

import numpy as np
import scipy.sparse as sp

from sklearn_tame._core.graph.copies import DEPTH
from sklearn_tame._core.graph.graph import Graph, has_distances
from sklearn_tame._core.linalg.sparse import piece_labels
from sklearn_tame._core.neighbors.choice import neighbors_among
from sklearn_tame._core.runtime.arrays import (
    Array,
    Matrix,
    batched,
    entry_rows,
    keep_entries,
    median,
    positions,
    row_totals,
    take_rows,
)

_REACH = 2.0
# A group with more than this share of the rows is a part of the data, however few they are.
_SMALL_SHARE = 0.05
# New rows are searched this many at a time, which bounds the memory of their graph.
_BATCH = 2**16


class Strays:
    """Tells the strays among a graph's own points, and among any other rows."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._centers = graph.points.as_centers(graph.kernel)
        self._bulk = np.flatnonzero(~self._in_small_groups())
        self._is_measured = has_distances(graph.kernel) and len(self._bulk) > 0
        self._reaches = np.full(graph.size, -np.inf)
        self.is_tail = np.zeros(graph.size, dtype=bool)  # rows that must not stand for a place
        if self._is_measured:
            chords = np.maximum(graph.scales(), self._typical_scale())
            self._grow(graph.kernel.row_metric.from_chord(_REACH * chords))

    def of_points(self) -> Array:
        """Return a mask of the graph's points."""
        if self._is_measured:
            return self._beyond_reach(self._graph.points.X, self._graph.distances)
        return ~np.isin(np.arange(self._graph.size), self._bulk) & (len(self._bulk) > 0)

    def of_training_rows(self) -> Array:
        """Return a mask of the rows that the graph was built on."""
        return self._graph.points.at_rows(self.of_points())

    def among(self, X: Matrix) -> Array:
        """Return a mask of any rows. With no distances to go by, none is a stray."""
        is_stray = np.zeros(X.shape[0], dtype=bool)
        search = self._graph.nearest_rows
        for part in batched(X.shape[0] * self._is_measured, _BATCH):
            rows = search.within_reach(take_rows(X, part))
            is_stray[part] = self._beyond_reach(rows, search.graph(rows, DEPTH))
        return is_stray

    def within_reach_of(self, is_source: Array) -> Array:
        """Return a mask of the graph's points: some of them, and all within their reach."""
        sources = np.intersect1d(self._bulk, np.flatnonzero(is_source))
        others = np.flatnonzero(~is_source)
        is_near = is_source.copy()
        if self._is_measured and len(sources) and len(others):
            is_near[others] = self._search(take_rows(self._graph.points.X, others), sources)
        return is_near

    def _grow(self, reaches: Array) -> None:
        """Take in the points that a listed neighbor reaches, as long as there are any."""
        joined = self._bulk
        outside = np.setdiff1d(positions(reaches), self._bulk)
        while len(joined):
            self._reaches[joined] = reaches[joined]
            is_reached = _any_within(self._graph.distances[outside], self._reaches)
            joined = outside[is_reached]
            outside = outside[~is_reached]
            self.is_tail[outside] = True
        self._bulk = np.flatnonzero(self._reaches >= 0)

    def _in_small_groups(self) -> Array:
        """A given graph need not list ten neighbors, so there only separate pieces count."""
        graph = self._graph
        weights = graph.points.weights
        if has_distances(graph.kernel):
            groups = piece_labels(graph.within(DEPTH))
        else:
            groups = piece_labels(self._edges_of_kernel(), "weak")
        shares = np.bincount(groups, weights)
        is_few = (np.bincount(groups) < DEPTH) & (shares < (DEPTH - 0.5) * median(weights))
        return (is_few & (shares <= _SMALL_SHARE))[groups]

    def _edges_of_kernel(self) -> sp.csr_array:
        """A dense kernel lists neighbors even where its values are 0."""
        graph = self._graph
        edges = graph.distances
        if graph.kernel.is_graph or not graph.kernel.is_precomputed:
            return edges
        values = graph.points.X[entry_rows(edges), self._centers[edges.indices]]
        return keep_entries(edges, values != 0)

    def _typical_scale(self) -> float:
        """Where most rows lie in small pieces, as replicates do, each piece counts as one point."""
        graph = self._graph
        metric = graph.kernel.row_metric
        pieces = graph.pieces(DEPTH)
        sizes = np.bincount(pieces)
        if median(sizes[pieces]) > _SMALL_SHARE * graph.size:
            return median(graph.scales())
        firsts = np.sort(np.unique(pieces, return_index=True)[1])
        self.is_tail = ~np.isin(positions(pieces), firsts)
        search = neighbors_among(take_rows(self._centers, firsts), metric)
        distances = search.nearest(take_rows(graph.points.X, firsts), 2)[0]
        return median(metric.to_chord(distances[:, -1]))

    def _beyond_reach(self, X: Matrix, distances: sp.csr_array) -> Array:
        """A row's own neighbors settle nearly every case, and a search the rest."""
        is_beyond = ~_any_within(distances, self._reaches)
        if len(left := np.flatnonzero(is_beyond)):
            is_beyond[left] = ~self._search(take_rows(X, left), self._bulk)
        return is_beyond

    def _search(self, X: Matrix, sources: Array) -> Array:
        """Tell which rows lie within the reach of some points."""
        reaches = self._reaches[sources]
        metric = self._graph.kernel.row_metric
        centers = take_rows(self._centers, sources)
        search = neighbors_among(centers, metric, reaches, n_queries=X.shape[0])
        return _any_within(search.graph(X, 1), reaches)


def _any_within(distances: sp.csr_array, reaches: Array) -> Array:
    return row_totals(distances, distances.data <= reaches[distances.indices]) > 0
