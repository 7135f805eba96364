"""A search that screens blocks of pairs by one matrix product, and measures what is left."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from sklearn_tame._core.neighbors.interface import Edges, Neighbors
from sklearn_tame._core.neighbors.margin import Margin
from sklearn_tame._core.neighbors.metric import Metric
from sklearn_tame._core.neighbors.sketch import Sketcher
from sklearn_tame._core.runtime.arrays import Array, batched
from sklearn_tame._core.runtime.compiled import compiled
from sklearn_tame._core.runtime.threads import Workers

# A block's products stay in the cache.
_BLOCK_VALUES, _BLOCK_POINTS = 2**17, 1024
# The room for hits starts at this many for each neighbor, and doubles when it runs out.
_HITS_PER_NEIGHBOR = 8
_RUN = 64


class Block(NamedTuple):
    queries: Array
    points: Array
    is_skipped: Array | None = None  # for each query and each bucket, if another block has the pair


class ScreenedNeighbors(Neighbors):
    """For dense rows in a metric that has a coordinates. This class scans all pairs."""

    def __init__(
        self, metric: Metric, points: Array, radii: Array | None, margin: Margin, workers: Workers
    ) -> None:
        super().__init__(len(points), radii, margin)
        self._metric, self._points = metric, np.ascontiguousarray(metric.coordinates(points))
        self._sketcher = Sketcher(self._points, may_shorten=False)
        self._sketches = self._sketcher.of_points(self._points, workers)
        self._buckets = np.zeros(len(points), dtype=np.int32)
        self._reaches = np.full(len(points), -np.inf, dtype=self._sketches.dtype)
        if radii is not None:
            self._reaches = self._sketcher.squares(metric.to_chord(margin(radii)))

    def batches(self, X: Array) -> list[Array]:
        return batched(len(X), _BLOCK_VALUES // _BLOCK_POINTS)

    def _candidates(self, rows: Array, k: int) -> Edges:
        queries, parts = np.arange(len(rows)), batched(self.n_points, _BLOCK_POINTS)
        return self._screen(rows, k, (Block(queries, points) for points in parts))

    def _screen(self, rows: Array, k: int, blocks: Iterator[Block]) -> Edges:
        coordinates = np.ascontiguousarray(self._metric.coordinates(rows))
        queries, dtype = self._sketcher.of_queries(coordinates), self._sketches.dtype
        # A bound may be too low by rounding, and the cut lies beyond the k-th neighbor.
        factor = np.array([self.margin.factor**2 * (1 + 32 * self._sketcher.error)], dtype)
        margins = (factor * self._sketcher.rounding(queries, 2 * queries[:, -2])).astype(dtype)
        least = np.full((len(rows), k), np.inf, dtype=dtype)
        hits = np.empty((_HITS_PER_NEIGHBOR * least.size + 2 * _BLOCK_VALUES, 2), dtype=np.int32)
        bounds, count, none = np.empty(len(hits), dtype=dtype), 0, np.zeros((0, 0), dtype=bool)
        for group, points, is_skipped in blocks:
            sketches, reaches = self._sketches.take(points, axis=0), self._reaches.take(points)
            for part in batched(group, 1 + _BLOCK_VALUES // len(points)):
                if count + len(part) * len(points) > len(hits):
                    size = 2 * count + len(part) * len(points)
                    hits, bounds = np.resize(hits, (size, 2)), np.resize(bounds, size)
                block = queries.take(part, axis=0) @ sketches.T, part, points, reaches
                skipped = none if is_skipped is None else is_skipped, self._buckets
                count = _collect(*block, *skipped, least, factor, margins, hits, bounds, count)
        i, j = hits[:count].T
        cuts = np.maximum((np.abs(least[:, 0]) * factor + margins)[i], self._reaches[j])
        i, j = (each[bounds[:count] <= cuts] for each in (i, j))
        order = np.argsort(i.astype(np.min_scalar_type(len(rows))), kind="stable")
        i, j = i[order], j[order]
        chords = _measure_in_order(coordinates.astype(np.float64), self._points, i, j)
        return Edges(i, j, self._metric.from_chord(chords))


@compiled
def _collect(
    squares: Array,
    queries: Array,
    points: Array,
    reaches: Array,
    is_skipped: Array,
    buckets: Array,
    least: Array,
    factor: Array,
    margins: Array,
    hits: Array,
    bounds: Array,
    count: int,
) -> int:
    """Append the pairs that may be kept. Each row of ``least`` is a heap with its largest first."""
    k, width = least.shape[1], len(points)
    for a in range(len(queries)):
        i, row = queries[a], squares[a]
        heap = least[i]
        cut = abs(heap[0]) * factor[0] + margins[i]
        for b in range(0, width, _RUN):
            # Most runs have no hit, which a loop of vector instructions tells quickly.
            run, run_reaches, n_hits = row[b : b + _RUN], reaches[b : b + _RUN], np.int32(0)
            for c in range(len(run)):
                n_hits += np.int32(run[c] <= max(cut, run_reaches[c]))
            if not n_hits:
                continue
            for c in range(len(run)):
                square, point = run[c], points[b + c]
                if square > max(cut, run_reaches[c]):
                    continue
                if len(is_skipped) and is_skipped[i, buckets[point]]:
                    continue
                hits[count, 0], hits[count, 1], bounds[count] = i, point, square
                count += 1
                if square < heap[0]:
                    node, child = 0, 1
                    while child < k:
                        child += heap[min(child + 1, k - 1)] > heap[child]
                        if heap[child] <= square:
                            break
                        heap[node] = heap[child]
                        node, child = child, 2 * child + 1
                    heap[node] = square
                    cut = abs(heap[0]) * factor[0] + margins[i]
    return count


@compiled
def _measure_in_order(X: Array, points: Array, rows: Array, columns: Array) -> Array:
    """Return the lengths of pairs that are sorted by row, and sort each row's by length too."""
    chords = np.empty(len(rows))
    for pair in range(len(rows)):
        column, total = columns[pair], 0.0
        x, y = X[rows[pair]], points[column]
        for axis in range(len(x)):
            total += (x[axis] - y[axis]) ** 2
        place, chord = pair, np.sqrt(total)
        # The caller sorts what this bounded insertion leaves.
        while place > max(pair - 64, 0) and rows[place - 1] == rows[pair]:
            if chords[place - 1] <= chord:
                break
            chords[place], columns[place] = chords[place - 1], columns[place - 1]
            place -= 1
        chords[place], columns[place] = chord, column
    return chords
