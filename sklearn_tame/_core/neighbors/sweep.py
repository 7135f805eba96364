"""The compiled scan of the bucketed search, for queries that share a home bucket.

No two rows are nearer than their projections on a line. Take the line from the home's center to
another bucket's. A query can only meet the points that lie before its front, which is its
projection plus its radius. With the queries in order of their fronts, the pairs that are left form
a staircase. Those are compared in single precision, along the principal axes, until the sum of
squares is too large. A pair that lasts is measured exactly.

This module imports numba.
"""

from typing import Any, NamedTuple

import numpy as np

from sklearn_tame._core.runtime.arrays import Array
from sklearn_tame._core.runtime.compiled import compiled
from sklearn_tame._core.runtime.lanes import VECTOR_BYTES, at_most, inlined, load, push, zeros

_LANES = VECTOR_BYTES // 4


class SortedPoints(NamedTuple):
    """The points, in the order of their buckets. Rough lengths are rounded up.

    A pair is kept within max(r, R), of the query's radius and the point's reach. That is at most
    max(r, usual) + max(R - usual, 0), in which each of the two has a term of its own.
    """

    exact: Array  # in the given order
    numbers: Array
    rough: Array
    reaches: Array
    rough_reaches: Array
    usual_reaches: Array  # of each bucket
    longest_reaches: Array


class Batch(NamedTuple):
    exact: Array
    rough: Array
    nearest: Array  # for each a heap of the k least distances so far, with the largest first
    roundings: Array  # of a rough distance from each


class Cut(NamedTuple):
    """How far beyond its k-th neighbor a query must look."""

    share: float
    least: float
    most: float
    to_rough: float


class Route(NamedTuple):
    """The buckets to visit, each with the line that leads to it."""

    order: Array
    members: Array  # positions of points
    starts: Array  # of each bucket among those
    lines: Array
    first_depths: Array  # the least projection of a bucket's points on its line
    projections: Array  # of the queries on each line. Minus infinity skips the bucket


@compiled
def sweep(queries: Batch, points: SortedPoints, cut: Cut, route: Route) -> Array:
    """Return a row for each pair that may be kept: its query, its point and its distance."""
    size, width = queries.rough.shape
    radii = np.empty(size, np.float32)
    for i in range(size):
        radii[i] = _rough_radius(queries, cut, i)
    group = np.empty(size, np.intp)
    fronts = np.empty(size, np.float32)
    panel = np.empty((width + 1, _LANES), np.float32)
    found = [(0, 0, 0.0)]
    for bucket in route.order:
        usual = points.usual_reaches[bucket]
        longest = points.longest_reaches[bucket]
        n_queries = 0
        for i in range(size):
            along = route.projections[bucket, i]
            group[n_queries] = i
            fronts[n_queries] = along + max(radii[i], usual)
            n_queries += along + max(radii[i], longest) >= route.first_depths[bucket]
        if not n_queries:
            continue
        members = route.members[route.starts[bucket] : route.starts[bucket + 1]].copy()
        depths = _depths(points, members, route.lines[bucket], usual)
        n_points = len(members)
        ranks = np.argsort(fronts[:n_queries])
        for last in range(n_queries, 0, -_LANES):
            n_points = _keep_before(fronts[ranks[last - 1]], members, depths, n_points)
            step = ranks[max(last - _LANES, 0) : last]
            _compare(queries, points, cut, group, step, members[:n_points], radii, panel, found)
    kept = [
        (float(i), float(j), distance)
        for i, j, distance in found
        if distance <= max(_radius(queries, cut, i), points.reaches[j])
    ]
    return np.array(kept)[1:]  # numba cannot shape an empty list, so the first pair is a blank


@inlined
def _radius(queries: Batch, cut: Cut, i: int) -> float:
    last = queries.nearest[i, 0]
    return last + min(last * cut.share, cut.most) + cut.least


@inlined
def _rough_radius(queries: Batch, cut: Cut, i: int) -> float:
    return _radius(queries, cut, i) * cut.to_rough + queries.roundings[i]


@inlined
def _depths(points: SortedPoints, members: Array, line: Array, usual: float) -> Array:
    """Return how far along the line a front must be to meet each point."""
    depths = np.empty(len(members), np.float32)
    for j, member in enumerate(members):
        row = points.rough[member]
        along = np.float32(0)
        for f in range(len(line)):
            along += row[f] * line[f]
        depths[j] = along - max(points.rough_reaches[member] - usual, 0)
    return depths


@inlined
def _keep_before(front: float, members: Array, depths: Array, size: int) -> int:
    kept = np.uint64(0)
    for j in range(size):
        member = members[j]
        depth = depths[j]
        members[kept] = member
        depths[kept] = depth
        kept += np.uint64(depth <= front)
    return int(np.int64(kept))


@inlined
def _compare(
    queries: Batch,
    points: SortedPoints,
    cut: Cut,
    group: Array,
    step: Array,
    members: Array,
    radii: Array,
    panel: Array,
    found: list,
) -> None:
    """Compare a query in each lane with four points at a time. The panel is packed on demand."""
    Y = points.rough
    width = Y.shape[1]
    last = len(members) - 1
    n_packed = 0
    for lane in range(_LANES):
        panel[width, lane] = radii[group[step[min(lane, len(step) - 1)]]] ** 2
    for j in range(0, len(members), 4):
        p0 = members[j]
        p1 = members[min(j + 1, last)]
        p2 = members[min(j + 2, last)]
        p3 = members[min(j + 3, last)]
        limits = load(panel, width)
        d0 = d1 = d2 = d3 = zeros(panel)
        hits = (0, 0, 0, 0)
        for start in range(0, width, _LANES):
            stop = min(start + _LANES, width)
            if stop > n_packed:
                n_packed = stop
                for lane in range(_LANES):
                    row = queries.rough[group[step[min(lane, len(step) - 1)]]]
                    for f in range(np.uint64(start), np.uint64(stop)):
                        panel[f, lane] = row[f]
            for f in range(np.uint64(start), np.uint64(stop)):
                x = load(panel, f)
                d0 = d0 + _square(x - Y[p0, f])
                d1 = d1 + _square(x - Y[p1, f])
                d2 = d2 + _square(x - Y[p2, f])
                d3 = d3 + _square(x - Y[p3, f])
            hits = (
                at_most(d0, limits, points.rough_reaches[p0] ** 2),
                at_most(d1, limits, points.rough_reaches[p1] ** 2),
                at_most(d2, limits, points.rough_reaches[p2] ** 2),
                at_most(d3, limits, points.rough_reaches[p3] ** 2),
            )
            if not max(hits):
                break
        for offset in range(min(4, len(members) - j) if max(hits) else 0):
            for lane in range(len(step)):
                if hits[offset] >> lane & 1:
                    i = group[step[lane]]
                    _measure(queries, points, cut, i, points.numbers[members[j + offset]], found)
                    radii[i] = _rough_radius(queries, cut, i)
                    panel[width, lane] = radii[i] ** 2


@inlined
def _square(lanes: Any) -> Any:
    return lanes * lanes


@inlined
def _measure(queries: Batch, points: SortedPoints, cut: Cut, i: int, j: int, found: list) -> None:
    x = queries.exact[i]
    y = points.exact[j]
    square = 0.0
    for f in range(len(x)):
        square += (x[f] - y[f]) ** 2
    distance = np.sqrt(square)
    if distance <= max(_radius(queries, cut, i), points.reaches[j]):
        found.append((i, j, distance))
    push(queries.nearest[i], distance)
