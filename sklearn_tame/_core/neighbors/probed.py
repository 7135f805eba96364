"""A search of bounded cost, for samples so large that an exact one is slow.

Each row lies in the bucket of its nearest mean, and probes the nearest few. Two rows are compared
if either probes the other's own bucket. That rule is symmetric and reads only the two rows, so
a training row finds the same neighbors whenever it is searched.

This module imports numba.
"""

import numpy as np

from sklearn_tame._core.neighbors.bucketed import (
    BucketedNeighbors,
    place_buckets,
)
from sklearn_tame._core.neighbors.euclidean import distance_keys
from sklearn_tame._core.neighbors.interface import Probing
from sklearn_tame._core.neighbors.margin import TIES_ONLY, Margin
from sklearn_tame._core.neighbors.metric import Metric
from sklearn_tame._core.neighbors.sweep import Route
from sklearn_tame._core.runtime.arrays import Array, positions

# So many rows set the number of probes, and as many others then measure the recall.
_TEST_ROWS = 500
# If so few probes suffice, the exact search rules out nearly every bucket too. Beyond that share of
# the buckets, it is no slower.
_FEW_PROBES = 2
_MOST_PROBED = 0.25


def plan_probes(metric: Metric, points: Array, k: int, recall: float) -> Probing:
    """Place the buckets, and take as few probes as reach the recall on true rows."""
    means = place_buckets(metric.coordinates(points), int(np.sqrt(len(points))))
    tested = np.random.default_rng(0).choice(len(points), 2 * _TEST_ROWS, replace=False)
    search = BucketedNeighbors(metric, points, None, TIES_ONLY)
    true = np.c_[tested, search.nearest(points[tested], k)[1][:, 1:]]
    keys = distance_keys(metric.coordinates(points[true.ravel()]), means).reshape(*true.shape, -1)
    homes = keys.argmin(axis=2, keepdims=True)
    # Two rows meet as soon as the probes of either reach the home of the other.
    needed = 1 + np.minimum(_rank(keys[:, :1], homes[:, 1:]), _rank(keys[:, 1:], homes[:, :1]))
    setting, measuring = np.split(needed, 2)
    count = int(np.quantile(setting, recall, method="inverted_cdf"))
    if _FEW_PROBES < count <= _MOST_PROBED * len(means):
        return Probing(means, count, float(np.mean(measuring <= count)))
    return Probing(count=0)


class ProbedNeighbors(BucketedNeighbors):
    def __init__(
        self, metric: Metric, points: Array, radii: Array | None, margin: Margin, probing: Probing
    ) -> None:
        self._probing = probing
        super().__init__(metric, points, radii, margin)
        probes = self._ranked_buckets[self._points.numbers, 1:]
        visitors = np.argsort(probes, axis=None, kind="stable") // probes.shape[1]
        ends = np.bincount(probes.ravel(), minlength=len(probing.means)).cumsum()
        self._visitors: list[Array] = np.split(visitors.astype(np.uint32), ends)

    def _place_centers(self, leading: Array) -> Array:
        return self._rough(self._probing.means)[:, : leading.shape[1]]

    def _buckets(self, exact: Array, rough: Array) -> Array:
        count = self._probing.count or 1
        keys = distance_keys(exact, self._probing.means)
        nearest = np.argpartition(keys, count - 1, axis=1)[:, :count]
        return np.take_along_axis(nearest, np.take_along_axis(keys, nearest, 1).argsort(axis=1), 1)

    def _routes(self, route: Route, home: int, buckets: Array) -> list[Route]:
        """Visit the buckets that a query probes, and elsewhere the points that probe its own."""
        is_probed = np.zeros(route.projections.shape, dtype=bool)
        is_probed[buckets.T, positions(buckets)] = True
        visitors = self._visitors[home]
        starts = visitors.searchsorted(self._starts)
        return [
            route._replace(projections=np.where(is_probed, route.projections, -np.inf)),
            route._replace(
                order=np.flatnonzero(np.diff(starts)),
                members=visitors,
                starts=starts,
                projections=np.where(is_probed, -np.inf, route.projections),
            ),
        ]


def _rank(keys: Array, homes: Array) -> Array:
    """Count the means that are nearer to a row than a given one is."""
    return (keys < np.take_along_axis(keys, homes, axis=2)).sum(axis=2)
