"""A search of bounded cost, for samples so large that an exact one is slow.

Each row lies in the bucket of its nearest mean, and probes the nearest few. Two rows are compared
if either probes the other's own bucket. That rule is symmetric and reads only the two rows, so
a training row finds the same neighbors whenever it is searched.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from sklearn_tame._core.neighbors.bisection import bisect, lloyd
from sklearn_tame._core.neighbors.interface import Edges, Probing
from sklearn_tame._core.neighbors.margin import TIES_ONLY, Margin
from sklearn_tame._core.neighbors.metric import Metric
from sklearn_tame._core.neighbors.screened import Block, ScreenedNeighbors
from sklearn_tame._core.runtime.arrays import Array, batched, squared_norms
from sklearn_tame._core.runtime.compiled import compiled
from sklearn_tame._core.runtime.threads import SERIAL, Workers

# So many rows set the number of probes, and as many others then measure the recall.
_TEST_ROWS = 500
# There are this many buckets for each root of the number of rows.
_BUCKETS_PER_ROOT = 2.0
# The means are placed on this many rows a bucket, in this many of Lloyd's steps.
_SAMPLE_PER_BUCKET, _LLOYD_STEPS = 32, 2
# If so few probes suffice, the exact search rules out nearly every bucket too. Beyond that share of
# the buckets, it is no slower.
_FEW_PROBES, _MOST_PROBED = 2, 0.25
# Most data need no more probes than this, so only these are ranked at first.
_USUAL_PROBES = 16
_BATCH = 4096


def plan_probes(metric: Metric, points: Array, k: int, recall: float, workers: Workers) -> Probing:
    """Place the buckets, and take as few probes as reach the recall on true rows."""
    generator, size = np.random.default_rng(0), len(points)
    n_buckets = int(_BUCKETS_PER_ROOT * size**0.5)
    drawn = generator.choice(size, min(size, _SAMPLE_PER_BUCKET * n_buckets), replace=False)
    sample = metric.coordinates(points[drawn]).astype(np.float64)
    labels = bisect(sample, n_buckets, by_count=True)[0]
    means = lloyd(
        sample,
        labels,
        lambda means: _nearest_buckets(sample, means, 1, workers)[:, 0],
        _LLOYD_STEPS,
    )
    tested = generator.choice(size, 2 * _TEST_ROWS, replace=False)
    search = ScreenedNeighbors(metric, points, None, TIES_ONLY, workers)
    true = np.c_[tested, search.nearest(points[tested], k, workers)[1][:, 1:]]
    most = max(_FEW_PROBES, int(_MOST_PROBED * len(means)))
    coordinates = metric.coordinates(points[true.ravel()])
    for depth in sorted({min(_USUAL_PROBES, most), most}):
        probes = _nearest_buckets(coordinates, means, depth, workers).reshape(*true.shape, -1)
        own, others = probes[:, :1], probes[:, 1:]
        meets = (own == others[..., :1]) | (others == own[..., :1])
        is_found = np.logical_or.accumulate(meets, axis=2)
        setting, measuring = (part.mean(axis=(0, 1)) for part in np.split(is_found, 2))
        count = 1 + int(np.searchsorted(setting, recall))
        if count <= _FEW_PROBES:
            break
        if count <= len(setting):
            return Probing(means, count, float(measuring[count - 1]))
    return Probing(count=0)


class ProbedNeighbors(ScreenedNeighbors):
    def __init__(
        self,
        metric: Metric,
        points: Array,
        radii: Array | None,
        margin: Margin,
        workers: Workers,
        probing: Probing,
    ) -> None:
        super().__init__(metric, points, radii, margin, workers)
        self._given, self._means, self._count = points, probing.means, probing.count or 1
        self._probes = probes = _nearest_buckets(self._points, self._means, self._count, workers)
        self._buckets = np.ascontiguousarray(probes[:, 0])
        self._members = _rows_by_bucket(probes[:, :1], len(probing.means))
        self._visitors = _rows_by_bucket(probes[:, 1:], len(probing.means))

    def batches(self, X: Array) -> list[Array]:
        if X is self._given:
            order = np.concatenate(self._members)
        else:
            buckets = _nearest_buckets(self._metric.coordinates(X), self._means, 1, SERIAL)
            order = np.argsort(buckets[:, 0], kind="stable")
        # A batch pays for each bucket that it meets, so a short last one would cost a full one.
        n_batches = max(1, round(len(order) / _BATCH))
        return batched(order, 1 + len(order) // n_batches)

    def _candidates_of(self, X: Array, batch: Array, k: int) -> Edges:
        rows = X.take(batch, axis=0)
        if X is self._given:
            probes = self._probes[batch]
        else:
            probes = _nearest_buckets(
                self._metric.coordinates(rows), self._means, self._count, SERIAL
            )
        return self._screen(rows, k, self._blocks(probes))

    def _blocks(self, probes: Array) -> Iterator[Block]:
        n_buckets = len(self._members)
        is_probed = np.zeros((len(probes), n_buckets), dtype=bool)
        np.put_along_axis(is_probed, probes, True, axis=1)
        own, others = (
            _rows_by_bucket(probes[:, :1], n_buckets),
            _rows_by_bucket(probes[:, 1:], n_buckets),
        )
        # A row's own bucket comes first, since its neighbors there rule out most others.
        kinds = (own, self._members, None), (others, self._members, None)
        for queries, points, is_skipped in (*kinds, (own, self._visitors, is_probed)):
            for bucket in range(n_buckets):
                if len(queries[bucket]) and len(points[bucket]):
                    yield Block(queries[bucket], points[bucket], is_skipped)


def _rows_by_bucket(buckets: Array, n_buckets: int) -> list[Array]:
    """Return, for each bucket, the rows that list it."""
    order = np.argsort(buckets.astype(np.min_scalar_type(n_buckets)), axis=None, kind="stable")
    rows, ends = (
        order // buckets.shape[1],
        np.bincount(buckets.ravel(), minlength=n_buckets).cumsum(),
    )
    return [rows[start:end] for start, end in pairwise([0, *ends.tolist()])]


def _nearest_buckets(X: Array, means: Array, count: int, workers: Workers) -> Array:
    """Return each row's nearest means, in order."""
    origin = means.mean(axis=0)
    unit = float(np.abs(means - origin).max()) or 1.0
    means = (means - origin) / unit
    rough, halves = means.T.astype(np.float32), (squared_norms(means) / 2).astype(np.float32)
    nearest = np.empty((len(X), min(count, len(means))), dtype=np.int32)

    def fill(part: Array) -> None:
        span = slice(part[0], part[-1] + 1)
        offsets = np.ascontiguousarray((X[span] - origin) / unit)
        _rank_means(offsets.astype(np.float32) @ rough, halves, offsets, means, nearest[span])

    workers.map(fill, batched(len(X), 1 + 2**19 // len(means)))
    return nearest


@compiled
def _rank_means(products: Array, halves: Array, X: Array, means: Array, nearest: Array) -> None:
    """Shortlist by the products, whose rounding depends on the batch, and rank by distances."""
    size = min(nearest.shape[1] + 2, len(means))
    keys, best = np.empty(size + 1), np.zeros(size + 1, dtype=np.int32)
    for i in range(len(X)):
        for place in range(size):
            keys[place] = np.inf
        row, worst = products[i], np.inf
        for mean in range(len(means)):
            key = halves[mean] - row[mean]
            if key < worst:
                place = size - 1
                while place and keys[place - 1] > key:
                    keys[place], best[place] = keys[place - 1], best[place - 1]
                    place -= 1
                keys[place], best[place] = key, mean
                worst = keys[size - 1]
        for listed in range(size):
            place, mean, square = listed, best[listed], 0.0
            for axis in range(X.shape[1]):
                square += (X[i, axis] - means[mean, axis]) ** 2
            while place and keys[place - 1] > square:
                keys[place], best[place] = keys[place - 1], best[place - 1]
                place -= 1
            keys[place], best[place] = square, mean
        for place in range(nearest.shape[1]):
            nearest[i, place] = best[place]
