"""A k-d tree, which wins on few features."""

from functools import cached_property

import numpy as np
from scipy.spatial import cKDTree

from sklearn_tame._core.neighbors.blocks import compact_blocks
from sklearn_tame._core.neighbors.interface import Edges, Neighbors
from sklearn_tame._core.neighbors.margin import Margin
from sklearn_tame._core.neighbors.metric import Metric
from sklearn_tame._core.runtime.arrays import (
    TINY,
    Array,
    clipped,
    joined,
    positions,
    take_rows,
    taken,
)
from sklearn_tame._core.runtime.threads import thread_count

# Points whose radii are within this factor are searched with the largest of them.
_RADIUS_STEP = 1.4


class TreeNeighbors(Neighbors):
    """For the Minkowski metrics, and for those that have coordinates."""

    def __init__(self, metric: Metric, points: Array, radii: Array | None, margin: Margin) -> None:
        super().__init__(len(points), radii, margin)
        self._metric = metric
        self._power = metric.minkowski_power or 2
        self._tree = cKDTree(self._coordinates(points), balanced_tree=False)

    def batches(self, X: Array) -> list[Array]:
        return compact_blocks(X, clipped(len(X) // 8, 1024, 16384))

    def closest(self, X: Array) -> Array:
        return self._tree.query(self._coordinates(X), p=self._power, workers=thread_count())[1]

    def _coordinates(self, X: Array) -> Array:
        return self._metric.coordinates(X) if self._metric.has_coordinates else X

    def _candidates(self, X: Array, batch: Array, k: int) -> Edges:
        rows = self._coordinates(take_rows(X, batch))
        metric = self._metric
        parts = []
        pending = positions(rows)
        count = k + 1
        cuts = None
        while len(pending):  # repeats only for the rows that have ties on the cut
            count = min(count, self.n_points)
            found = self._tree.query(rows[pending], count, p=self._power)
            chords, points = (part.reshape(-1, count) for part in found)
            distances = metric.from_chord(chords)
            cuts = self.margin(distances[:, k - 1]) if cuts is None else cuts
            inside = distances <= cuts[pending, None]
            unfinished = inside[:, -1] & (count < self.n_points)
            inside[unfinished] = False
            owners = np.repeat(pending, np.count_nonzero(inside, axis=1))
            parts.append(Edges(owners, points[inside], distances[inside]))
            pending = pending[unfinished]
            count = 2 * count
        if self.radii is not None and cuts is not None:
            queries = cKDTree(rows)
            for points, tree, reach in self._by_radius:
                near = queries.sparse_distance_matrix(tree, reach, self._power, "ndarray")
                edges = Edges(near["i"], points[near["j"]], metric.from_chord(near["v"]))
                reached = edges.distances <= self.radii[edges.points]
                parts.append(taken(edges, reached & (edges.distances > cuts[edges.rows])))
        return joined(parts)

    @cached_property
    def _by_radius(self) -> list[tuple[Array, cKDTree, float]]:
        assert self.radii is not None
        chords = self._metric.to_chord(self.radii) * (1 + 1e-12)
        steps = np.floor(np.log(np.maximum(chords, TINY)) / np.log(_RADIUS_STEP))
        groups = [np.flatnonzero(steps == step) for step in np.unique(steps)]
        return [(group, cKDTree(self._tree.data[group]), chords[group].max()) for group in groups]
