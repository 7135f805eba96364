"""An exact search in many dimensions, pruned by buckets.

Two cheap lower bounds rule most pairs out. Along the line from a query's own center to another
bucket's, no point of that bucket comes before its first one. And for the buckets that remain, one
product of sketches bounds each distance. What passes both is measured in double precision.
"""

import numpy as np

from sklearn_tame._core.neighbors.bisection import bisect, lloyd
from sklearn_tame._core.neighbors.blocks import compact_blocks
from sklearn_tame._core.neighbors.interface import Edges, Neighbors
from sklearn_tame._core.neighbors.margin import Margin
from sklearn_tame._core.neighbors.metric import Metric
from sklearn_tame._core.neighbors.sketch import Sketcher
from sklearn_tame._core.runtime.arrays import Array, batched, squared_norms, take_rows
from sklearn_tame._core.runtime.threads import SERIAL, Workers

# Smaller buckets prune more, and larger ones keep the matrix products efficient. A bucket holds
# so many points for each root of their number, as far as their values stay in the cache.
_BUCKET_PER_ROOT, _BUCKET_VALUES = 1.5, 60_000
_LEAST_BUCKET, _MOST_BUCKETS = 160, 2048
# Centers are placed on a sample of this many rows a bucket, in this many of Lloyd's steps.
_SAMPLE_PER_BUCKET, _LLOYD_STEPS = 24, 2
# The first split reads only this many features, and the steps then correct it.
_BISECTED_AXES = 32
# A first guess at a query's radius comes from at least this many points around its own bucket.
_FIRST_CANDIDATES = 1000
# Queries are taken in batches of this many, and a batch with more candidates is halved.
_BATCH, MOST_CANDIDATES = 3072, 2**22
# A product with this many entries stays in the cache.
_TILE = 2**18


class PrunedNeighbors(Neighbors):
    """For dense rows in a metric that has a coordinates."""

    def __init__(
        self, metric: Metric, points: Array, radii: Array | None, margin: Margin, workers: Workers
    ) -> None:
        super().__init__(len(points), radii, margin)
        self._given, self._metric, self._points = points, metric, metric.coordinates(points)
        self._sketcher = Sketcher(self._points)
        sketches = self._sketcher.of_points(self._points, workers)
        self._centers = self._place_centers(sketches)
        buckets = np.concatenate(
            workers.map(
                lambda part: self._own_buckets(sketches[part], self._centers),
                batched(len(points), 1 + _TILE // len(self._centers)),
            )
        )
        used, buckets = np.unique(buckets, return_inverse=True)
        self._centers, self._order = self._centers[used], np.argsort(buckets, kind="stable")
        for start in range(0, sketches.shape[1], 64):  # a whole copy would be the peak of memory
            sketches[:, start : start + 64] = sketches[self._order, start : start + 64]
        self._sketches, self._sizes = sketches, np.bincount(buckets)
        self._starts = np.r_[0, np.cumsum(self._sizes)]
        centers = self._centers[:, :-2].astype(np.float64)
        squares = squared_norms(centers)
        apart = np.add.outer(squares, squares) * (1 + 1e-12) - 2 * centers @ centers.T
        np.fill_diagonal(apart, 0)
        self._apart = np.sqrt(apart).astype(sketches.dtype)
        self._largest = float(squares.max())
        self._margins = np.column_stack(workers.map(self._margin, range(len(used))))
        self._reaches = None if radii is None else self._squares(radii)[self._order]

    def batches(self, X: Array) -> list[Array]:
        size = int(np.clip(len(X) // 4, 512, _BATCH))
        # The points' own buckets are known already, and make the most compact batches.
        return batched(self._order, size) if X is self._given else compact_blocks(X, size)

    def closest(self, X: Array, workers: Workers = SERIAL) -> Array:
        found = np.empty(len(X), dtype=np.intp)

        def search(batch: Array) -> None:
            found[batch] = self._closest(take_rows(X, batch))

        workers.map(search, compact_blocks(X, 1024))
        return found

    def _closest(self, X: Array) -> Array:
        queries = self._sketcher.of_queries(self._metric.coordinates(X))
        if self._sketcher.is_lossy:
            return self.nearest(X, 1)[1][:, 0]
        to_centers = queries @ self._centers.T
        own = to_centers.argmin(axis=1)
        radii = to_centers.min(axis=1) + self._sketcher.rounding(queries, self._largest)
        # A bucket's mean is not nearer than all of its points by more than the bucket's own radius.
        radii = (np.sqrt(np.maximum(radii, 0)) + self._sketcher.spacing) ** 2
        near = np.repeat(self._in_reach(queries, to_centers, own, radii).any(axis=1), self._sizes)
        squares = queries @ self._sketches[near].T
        best = squares.argmin(axis=1)
        found = self._order[near][best]
        unsure = np.flatnonzero(squares[np.arange(len(X)), best] > radii)
        if len(unsure):
            found[unsure] = self.nearest(X[unsure], 1)[1][:, 0]
        return found

    def _place_centers(self, sketches: Array) -> Array:
        size = min(_BUCKET_PER_ROOT * np.sqrt(len(sketches)), _BUCKET_VALUES / sketches.shape[1])
        count = int(np.clip(len(sketches) / max(_LEAST_BUCKET, size), 1, _MOST_BUCKETS))
        sample = sketches[:: 1 + len(sketches) // (_SAMPLE_PER_BUCKET * count + 1000)]
        # Cutting by width alone would leave a dense region as one huge bucket.
        leading = sample[:, :-2][:, :_BISECTED_AXES].astype(np.float64)
        labels = bisect(leading, count, by_count=True)[0]
        as_points = self._sketcher.as_points

        def nearest(means: Array) -> Array:
            return self._own_buckets(sample, as_points(means))

        return as_points(lloyd(sample[:, :-2], labels, nearest, _LLOYD_STEPS))

    def _own_buckets(self, sketches: Array, centers: Array) -> Array:
        return (self._sketcher.as_queries(sketches[:, :-2]) @ centers.T).argmin(axis=1)

    def _margin(self, bucket: int) -> Array:
        """Return, for each center b, the least |y - b|^2 - |y - its own center|^2 in a bucket."""
        points = self._sketcher.as_queries(
            self._sketches[slice(*self._starts[bucket : bucket + 2]), :-2]
        )
        own = points @ self._centers[bucket] + self._sketcher.rounding(points, self._largest)
        points[:, -2] -= own  # so that the product subtracts it
        return (points @ self._centers.T).min(axis=0)

    def _squares(self, distances: Array) -> Array:
        """Return bounds on the sketches' squared distances, for distances in the metric."""
        return self._sketcher.squares(self._metric.to_chord(self.margin(distances)))

    def _candidates(self, rows: Array, k: int) -> Edges:
        coordinates = self._metric.coordinates(rows)
        queries = self._sketcher.of_queries(coordinates)
        to_centers = queries @ self._centers.T
        own = to_centers.argmin(axis=1)
        radii = self._first_radii(coordinates, queries, own, k)
        bounds = self._scan(queries, to_centers, own, radii)
        if bounds is None:
            half = len(rows) // 2
            second = self._candidates(rows[half:], k)
            second = second._replace(rows=second.rows + half)
            return Edges.join([self._candidates(rows[:half], k), second])

        # The k most promising are measured first, which rules out nearly all of the others.
        # The bits of a float that is not negative sort as it does, so one integer holds both keys.
        keys = bounds.rows.astype(np.int64) << 32
        keys |= np.maximum(bounds.distances, 0).astype(np.float32).view(np.int32)
        bounds = bounds.select(keys.argsort())
        first = bounds.starts(len(rows))[:-1, None] + np.arange(k)
        distances = np.full(len(keys), np.inf)
        distances[first] = self._measure(coordinates, bounds.points[first])
        cuts = self._squares(distances[first].max(axis=1))[bounds.rows]
        if self._reaches is not None:
            np.maximum(cuts, self._reaches[bounds.points], out=cuts)
        due = bounds.distances <= cuts
        due[first] = False
        if self._sketcher.is_lossy:  # many are left, and a rough measurement is much quicker
            left = bounds.select(due)
            due[due] = self._rough(coordinates, queries, left)[0] <= cuts[due]
        distances[due] = self._measure(coordinates, bounds.points[due, None], bounds.rows[due])[
            :, 0
        ]
        due[first] = True
        return Edges(bounds.rows[due], self._order[bounds.points[due]], distances[due])

    def _first_radii(self, coordinates: Array, queries: Array, own: Array, k: int) -> Array:
        """Return an upper bound on each query's squared distance to its k-th neighbor."""
        radii, best = np.empty(len(own)), np.empty((len(own), k), dtype=np.intp)
        order, (buckets, counts) = np.argsort(own), np.unique(own, return_counts=True)
        for bucket, group in zip(buckets, np.split(order, np.cumsum(counts)[:-1]), strict=True):
            around = np.argsort(self._apart[bucket])
            enough = (
                np.searchsorted(np.cumsum(self._sizes[around]), max(_FIRST_CANDIDATES, 4 * k)) + 1
            )
            near = np.concatenate([np.arange(*self._starts[c : c + 2]) for c in around[:enough]])
            squares = queries[group] @ self._sketches.take(near, axis=0).T
            if self._sketcher.is_lossy:
                best[group] = near[np.argpartition(squares, k - 1, axis=1)[:, :k]]
            else:
                radii[group] = _at_least_kth(squares, k)
        if self._sketcher.is_lossy:
            pairs = Edges(np.repeat(np.arange(len(own)), k), best.ravel(), radii)
            radii = self._rough(coordinates, queries, pairs)[1].reshape(best.shape).max(axis=1)
        return self._squares(self._metric.from_chord(self._sketcher.longest(queries, radii)))

    def _to_own_center(self, queries: Array, to_centers: Array, own: Array) -> Array:
        nearest = to_centers[np.arange(len(own)), own]
        return nearest + self._sketcher.rounding(queries, self._largest)

    def _in_reach(self, queries: Array, to_centers: Array, own: Array, radii: Array) -> Array:
        """Return, for each bucket, which queries may have a neighbor in it."""
        reach = np.sqrt(radii).astype(queries.dtype)[:, None]
        if self._reaches is not None:
            reach = np.maximum(
                reach, np.sqrt(np.maximum.reduceat(self._reaches, self._starts[:-1]))
            )
        gaps = to_centers - self._to_own_center(queries, to_centers, own)[:, None]
        gaps += self._margins[own]
        return np.ascontiguousarray((gaps <= 2 * reach * self._apart[own]).T)

    def _scan(self, queries: Array, to_centers: Array, own: Array, radii: Array) -> Edges | None:
        """Return the pairs that the sketches allow, with their bounds. None means too many."""
        in_reach = self._in_reach(queries, to_centers, own, radii)
        parts, count, radii = [], 0, radii.astype(queries.dtype)[:, None]
        for bucket in np.flatnonzero(in_reach.any(axis=1)):
            start, stop = self._starts[bucket : bucket + 2]
            for group in batched(np.flatnonzero(in_reach[bucket]), 1 + _TILE // (stop - start)):
                squares = queries.take(group, axis=0) @ self._sketches[start:stop].T
                inside = squares <= radii[group]
                if self._reaches is not None:
                    inside |= squares <= self._reaches[start:stop]
                found = np.flatnonzero(inside)
                i, j = np.divmod(found, stop - start)
                parts.append(Edges(group[i], j + start, squares.take(found)))
                if (count := count + len(found)) > MOST_CANDIDATES and len(queries) > 1:
                    return None
        return Edges.join(parts)

    def _rough(self, coordinates: Array, queries: Array, pairs: Edges) -> tuple[Array, Array]:
        """Bound some squared distances from both sides, by products with the whole rows."""
        sketcher, points = self._sketcher, self._order[pairs.points]
        offsets, starts = sketcher.offsets(coordinates), pairs.starts(len(coordinates))
        products = np.empty(len(points))
        for row in np.flatnonzero(np.diff(starts)):
            span = slice(starts[row], starts[row + 1])
            products[span] = self._points.take(points[span], axis=0) @ offsets[row]
        at_origin, origin_length = sketcher.origin_terms(offsets)
        products = products / sketcher.unit - at_origin[pairs.rows]
        own, other = queries[pairs.rows, -2], self._sketches[pairs.points, -1]
        squares = own + other - 2 * products
        rounding = 4 * sketcher.error * (own + other + np.sqrt(own) * origin_length)
        return squares - rounding, squares + rounding

    def _measure(self, coordinates: Array, places: Array, rows: Array | None = None) -> Array:
        """Return true distances from rows of the coordinates, each to some of the sorted points."""
        squares, step = (
            np.empty(places.shape),
            1 + 2**16 // (places.shape[1] * coordinates.shape[1]),
        )
        points = self._order[places]
        for start in range(0, len(places), step):
            part = slice(start, start + step)
            offsets = self._points.take(points[part], axis=0).astype(np.float64, copy=False)
            offsets -= coordinates[part if rows is None else rows[part]].astype(np.float64)[:, None]
            squares[part] = (offsets[:, :, None] @ offsets[..., None])[:, :, 0, 0]
        return self._metric.from_chord(np.sqrt(squares, out=squares))


def _at_least_kth(values: Array, k: int) -> Array:
    """Return each row's k-th least value, or one just after it, which is far quicker to find."""
    # The k least seldom share one of so many groups, so only each group's least is ranked.
    n_groups = min(values.shape[1], max(8 * k, 128))
    whole = values[:, : values.shape[1] // n_groups * n_groups]
    least = whole.reshape(len(values), -1, n_groups).min(axis=1)
    return np.partition(least, k - 1, axis=1)[:, k - 1]
