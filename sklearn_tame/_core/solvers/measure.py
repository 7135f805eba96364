"""The sample as a measure: its distinct rows of positive weight."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sklearn_tame._core.arrays import Array, Matrix, inverse_permutation, take_rows
from sklearn_tame._core.data.duplicates import distinct_rows
from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.kernels.kernel import Centers, Kernel, Link
from sklearn_tame._core.model import Model
from sklearn_tame._core.neighbors.blocks import local_order
from sklearn_tame._core.neighbors.interface import ranked_distances
from sklearn_tame._core.neighbors.near_copies import NeighborGraph, merged_neighbor_graph
from sklearn_tame._core.operators.choice import bind
from sklearn_tame._core.operators.interface import FULL, KernelOperator, Precision
from sklearn_tame._core.threads import Workers

# A larger graph outgrows the processor's cache, unless neighbors lie together in memory.
_LARGE = 20_000
# On a curve, twice the neighbors reach about twice as far. Fewer rows than this rarely have a gap.
_CURVE_GROWTH, _LONG_CURVE = 1.9, 1000


class TrainingMatrix(NamedTuple):
    """K among the distinct rows. A weight and that many repeats are then the same problem."""

    kernel: Kernel
    centers: Centers
    K: KernelOperator
    weights: Array
    place: Array  # for each row the number of its center, or -1 if it has no weight
    unlisted: Array  # the rows whose own kernel row K does not hold


class Measure(NamedTuple):
    X: Matrix  # the distinct rows
    numbers: Array  # where each was first seen
    weights: Array
    place: Array

    @classmethod
    def of(cls, rows: Rows, kernel: Kernel) -> "Measure":
        # A neighbor search reads float32 rows as they are, which halves its memory.
        data = rows.whole(keep_single=kernel.searches_neighbors)
        positive = np.flatnonzero(data.weights > 0)
        X = data.X if len(positive) == len(data.weights) else data.X[positive]
        place = np.full(len(data.weights), -1)
        first = groups = np.arange(len(positive))
        if kernel.has_copies:
            first, groups = distinct_rows(X)
            is_spatial = X.dtype.kind == "f" and not rows.is_sparse
            is_graph = kernel.searches_neighbors or kernel.is_voronoi
            if is_graph and len(first) > _LARGE and is_spatial:
                order = local_order(X, first)
                first, groups = first[order], inverse_permutation(order)[groups]
            X = take_rows(X, first)
        place[positive] = groups
        return cls(X, positive[first], np.bincount(groups, data.weights[positive]), place)

    def matrix(
        self, kernel: Kernel, precision: Precision, workers: Workers, link: Link | None = None
    ) -> TrainingMatrix:
        """Return K. This uses the measure up, as merging near copies overwrites its rows."""
        X, points, distances = self.X, kernel.as_points(self.X, self.numbers), None
        weights, place, is_listed = self.weights, self.place, self.place >= 0
        if kernel.merges_near_copies:
            kernel, graph = _search(kernel, X, points, workers)
            X, distances = graph.of_kept(X, overwrite=kernel.has_copies), graph.distances
            points = kernel.as_points(X, graph.of_kept(self.numbers))
            weights, place = (
                np.bincount(graph.groups, weights),
                np.where(is_listed, graph.groups[place], -1),
            )
            is_listed &= graph.kept[place] == self.place
        bound = bind(kernel, Centers(points, link=link), precision)
        kernel, centers, K, is_faithful = bound.square(X, workers, distances)
        return TrainingMatrix(
            kernel, centers, K, weights, place, np.flatnonzero(~(is_listed & is_faithful))
        )


def _search(
    kernel: Kernel, X: Matrix, points: Matrix, workers: Workers
) -> tuple[Kernel, NeighborGraph]:
    """Return the graph, and the kernel with the settings that it leaves to the graph."""
    count, rank = kernel.curve_neighbors, kernel.highest_rank
    graph = merged_neighbor_graph(X, points, kernel.metric, rank, workers, kernel.cut_slack)
    kernel = replace(kernel, most_slack=graph.slack.most, curve_neighbors=None)
    if count and len(graph.kept) >= _LONG_CURVE:
        inner, outer = (
            kernel.metric.to_chord(ranked_distances(graph.distances, r)) for r in (rank // 2, rank)
        )
        if np.mean(outer > _CURVE_GROWTH * inner) > 0.5:
            return _search(kernel.with_neighbors(count), X, points, workers)
    return kernel, graph


def rebuild_matrix(model: Model, rows: Rows, workers: Workers) -> TrainingMatrix:
    """Return the matrix of a fitted model's kernel."""
    return Measure.of(rows, model.kernel).matrix(model.kernel, FULL, workers, model.centers.link)
