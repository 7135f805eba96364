"""An exact search among many rows in many dimensions, which skips the buckets that lie too far.

This module imports numba.
"""

from functools import partial

import numpy as np

from sklearn_tame._core.neighbors.bisection import bisect, lloyd
from sklearn_tame._core.neighbors.euclidean import nearest_mean
from sklearn_tame._core.neighbors.interface import Edges, Neighbors
from sklearn_tame._core.neighbors.margin import Margin
from sklearn_tame._core.neighbors.metric import Metric
from sklearn_tame._core.neighbors.sweep import Batch, Cut, Route, SortedPoints, sweep
from sklearn_tame._core.runtime.arrays import (
    Array,
    batched,
    batches_of,
    draw,
    group_maxima,
    joined,
    norms,
    unit_rows,
)
from sklearn_tame._core.runtime.threads import blas, thread_map

# Smaller buckets prune more, and larger ones fill the lanes. One holds so many points for each root
# of their number.
_BUCKET_PER_ROOT = 1.5
# Centers are placed on this many rows a bucket, in this many of Lloyd's steps.
_SAMPLE_PER_BUCKET = 32
_LLOYD_STEPS = 2
# Buckets are told apart along this many leading axes.
_BUCKET_AXES = 64
# The axes come from this many rows, and so many are searched at a time.
_SAMPLE = 4096
# A rough coordinate is clipped here, so that its square stays finite. That lengthens no distance.
_FARTHEST = 1e15


class BucketedNeighbors(Neighbors):
    """For dense rows in a metric that has Euclidean coordinates."""

    def __init__(self, metric: Metric, points: Array, radii: Array | None, margin: Margin) -> None:
        super().__init__(len(points), radii, margin)
        self._given = points
        self._metric = metric
        exact: Array = np.ascontiguousarray(metric.coordinates(points))
        self._find_axes(exact)
        parts = batches_of(len(exact), exact.shape[1], _SAMPLE)
        rough: Array = np.empty(exact.shape, np.float32)
        thread_map(lambda part: rough.__setitem__(part, self._rough(exact[part])), parts)
        self._centers = self._place_centers(rough[:, :_BUCKET_AXES])
        ranked = thread_map(lambda part: self._buckets(exact[part], rough[part]), parts)
        self._ranked_buckets = np.concatenate(ranked)
        homes = self._ranked_buckets[:, 0]
        numbers = np.argsort(homes, kind="stable")
        sizes = np.bincount(homes, minlength=len(self._centers))
        self._starts: Array = np.r_[0, np.cumsum(sizes)]
        self._positions = np.arange(len(points), dtype=np.uint32)
        # A whole copy would be the peak of memory.
        for start in range(0, rough.shape[1], _BUCKET_AXES):
            rough[:, start : start + _BUCKET_AXES] = rough[numbers, start : start + _BUCKET_AXES]
        to_rough = (1 + self._rounding) / self._unit
        least, most = metric.to_chord(np.array([0, margin.most]))
        self._cut_rule = Cut(margin.factor - 1, least, most, to_rough)
        reaches = np.zeros(len(points)) if radii is None else metric.to_chord(margin(radii))
        rough_reaches = np.minimum(reaches[numbers] * to_rough + self._roundings(rough), _FARTHEST)
        labels = homes[numbers]
        usual = np.bincount(labels, rough_reaches, len(sizes)) / np.maximum(sizes, 1)
        longest = group_maxima(labels, len(sizes), rough_reaches)[0]
        rough_lengths = (each.astype(np.float32) for each in (rough_reaches, usual, longest))
        self._points = SortedPoints(exact, numbers, rough, reaches, *rough_lengths)
        self._extents = np.array(thread_map(self._extent, range(len(sizes))))

    def batches(self, X: Array) -> list[Array]:
        order = self._points.numbers
        if X is not self._given:
            homes = thread_map(lambda part: self._rough_homes(X[part]), batched(len(X), _SAMPLE))
            order = np.argsort(np.concatenate(homes), kind="stable")
        return batched(order, min(_SAMPLE, 256 + len(X) // 8))

    def _candidates(self, X: Array, batch: Array, k: int) -> Edges:
        exact = np.ascontiguousarray(self._metric.coordinates(X[batch]), np.float64)
        rough = self._rough(exact)
        buckets = self._ranked_buckets[batch] if X is self._given else self._buckets(exact, rough)
        parts = []
        for home in np.unique(buckets[:, 0]):
            group = np.flatnonzero(buckets[:, 0] == home)
            own = rough[group]
            queries = Batch(
                exact[group], own, np.full((len(group), k), np.inf), self._roundings(own)
            )
            lines, apart = self._lines(home)
            projections = lines @ own[:, :_BUCKET_AXES].T
            members = self._positions, self._starts
            route = Route(apart.argsort(), *members, lines, -self._extents[:, home], projections)
            for each in self._routes(route, home, buckets[group]):
                *ends, chords = sweep(queries, self._points, self._cut_rule, each).T
                i, j = np.array(ends, np.intp)
                parts.append(Edges(group[i], j, self._metric.from_chord(chords)))
        return joined(parts)

    def _rough_homes(self, X: Array) -> Array:
        rough = self._rough(self._metric.coordinates(X))
        return nearest_mean(rough[:, :_BUCKET_AXES], self._centers)

    def _routes(self, route: Route, home: int, buckets: Array) -> list[Route]:
        return [route]

    def _place_centers(self, leading: Array) -> Array:
        return place_buckets(leading, int(1 + np.sqrt(len(leading)) / _BUCKET_PER_ROOT))

    def _buckets(self, exact: Array, rough: Array) -> Array:
        """Return a column of each row's home bucket."""
        return nearest_mean(rough[:, :_BUCKET_AXES], self._centers)[:, None]

    def _find_axes(self, X: Array) -> None:
        """Along the principal axes, a pair's sum of squares is soon too large."""
        sample = X[:: 1 + len(X) // _SAMPLE].astype(float)
        self._origin = np.median(sample, axis=0)
        sample -= self._origin
        self._unit = float(np.median(norms(sample)) or np.ptp(X) or 1)
        sample /= np.maximum(norms(sample), self._unit)[:, None]  # so that no outlier takes an axis
        self._axes = None
        if X.shape[1] < len(sample):
            with blas.limit(1):  # its threads would spin on after this, and slow ours
                self._axes = np.linalg.eigh(sample.T @ sample)[1][:, ::-1].copy()
        self._rounding = (X.shape[1] + 8) * float(np.finfo(np.float32).eps)

    def _rough(self, exact: Array) -> Array:
        offsets = (exact - self._origin) / self._unit
        offsets = offsets if self._axes is None else offsets @ self._axes
        return offsets.clip(-_FARTHEST, _FARTHEST).astype(np.float32)

    def _roundings(self, rough: Array) -> Array:
        return 4 * self._rounding * norms(rough)

    def _lines(self, home: int) -> tuple[Array, Array]:
        """Return the directions from one center to all, and their distances."""
        offsets = self._centers - self._centers[home]
        return unit_rows(offsets).astype(np.float32), norms(offsets)

    def _extent(self, bucket: int) -> Array:
        """Return how far a bucket's points come towards each center."""
        leading = self._points.rough[slice(*self._starts[bucket : bucket + 2]), :_BUCKET_AXES]
        return (leading @ self._lines(bucket)[0].T).max(axis=0, initial=-np.inf)


def place_buckets(X: Array, count: int) -> Array:
    """Return the means of about so many groups of similar size, from a sample of the rows."""
    sample = X[draw(len(X), _SAMPLE_PER_BUCKET * count)].astype(float)
    labels = bisect(sample, count, by_count=True)[0]
    return lloyd(sample, labels, partial(nearest_mean, sample), _LLOYD_STEPS)
