"""The pruned search, with a compiled scan that also skips most of each bucket that it visits.

No two rows are nearer than their projections on a line. Take the line from a query's own center to
another bucket's. The query can only meet the points that lie before its front, which is its
projection plus its radius. With the queries in order of their fronts, the pairs that are left form
a staircase, which on images holds about a third of those that the pruned scan multiplies.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from sklearn_tame._core.neighbors.interface import Edges
from sklearn_tame._core.neighbors.pruned import MOST_CANDIDATES, PrunedNeighbors
from sklearn_tame._core.runtime.arrays import Array
from sklearn_tame._core.runtime.compiled import compiled, inlined
from sklearn_tame._core.runtime.lanes import LANES, add_scaled, at_most, load, store, zeros

# With fewer queries a bucket, most lanes would be idle, and the pruned scan is quicker.
_CROWD = 16
# So many points are multiplied at once. Their sums fill the registers of a common processor.
_TOGETHER = 6


class _Buckets(NamedTuple):
    """The points, in the order of their buckets.

    A pair is kept within max(r, R), of the query's radius and the point's reach. That is at most
    max(r, usual) + max(R - usual, 0), in which each of the two has a term of its own.
    """

    sketches: Array
    squared_reaches: Array
    excesses: Array  # of each point's reach over its bucket's usual one
    starts: Array
    centers: Array
    usual_reaches: Array
    longest_reaches: Array
    apart: Array
    margins: Array


class _Queries(NamedTuple):
    sketches: Array
    squared_radii: Array
    to_centers: Array
    to_own_center: Array  # rounded up
    roundings: Array  # of a projection
    by_bucket: Array
    starts: Array  # of each bucket in that order
    homes: Array  # the buckets that hold any


class SweptNeighbors(PrunedNeighbors):
    def _scan(self, queries: Array, to_centers: Array, own: Array, radii: Array) -> Edges | None:
        counts = np.bincount(own, minlength=len(self._centers))
        homes = np.flatnonzero(counts)
        if len(queries) < _CROWD * len(homes):
            return super()._scan(queries, to_centers, own, radii)
        batch = _Queries(
            queries,
            radii,
            to_centers,
            self._to_own_center(queries, to_centers, own),
            self._sketcher.projection_rounding(queries),
            np.argsort(own, kind="stable").astype(np.uint32),
            np.r_[0, np.cumsum(counts)],
            homes,
        )
        pairs = np.empty((2, MOST_CANDIDATES), np.intp)
        bounds = np.empty(MOST_CANDIDATES, queries.dtype)
        count = _sweep(batch, self._buckets, self._sizes.max(), pairs, bounds)
        return None if count < 0 else Edges(pairs[0, :count], pairs[1, :count], bounds[:count])

    @cached_property
    def _buckets(self) -> _Buckets:
        dtype, firsts = self._sketches.dtype, self._starts[:-1]
        squares = np.zeros(self.n_points, dtype) if self._reaches is None else self._reaches
        reaches = np.sqrt(squares)
        usual = (np.add.reduceat(reaches, firsts) / self._sizes).astype(dtype)
        excesses = np.maximum(reaches - np.repeat(usual, self._sizes), 0)
        longest = np.maximum.reduceat(reaches, firsts)
        points = self._sketches, squares, excesses, self._starts
        return _Buckets(*points, self._centers, usual, longest, self._apart, self._margins)


@compiled
def _sweep(queries: _Queries, buckets: _Buckets, largest: int, pairs: Array, bounds: Array) -> int:
    """Write the pairs that the sketches allow, and return their number. -1 means too many."""
    (size, width), dtype = queries.sketches.shape, queries.sketches.dtype
    group, fronts = np.empty(size, np.uint32), np.empty(size, dtype)
    places, depths = np.empty(largest, np.uint32), np.empty(largest, dtype)
    line, panel = np.zeros(width, dtype), np.empty((width + 2, LANES), dtype)
    is_met, count = _meetings(queries, buckets), 0
    for bucket in range(len(buckets.centers)):  # outermost, so that its points stay in the cache
        for number, home in enumerate(queries.homes):
            if not is_met[number, bucket]:
                continue
            _draw_line(buckets, home, bucket, line)
            n_queries = _find_fronts(queries, buckets, home, bucket, line, group, fronts)
            n_points = _find_depths(buckets, bucket, line, places, depths)
            ranks = np.argsort(fronts[:n_queries])[::-1]
            for first in range(0, n_queries, LANES):
                n_points = _keep_before(fronts[ranks[first]], places, depths, n_points)
                if not n_points:
                    break
                if count + LANES * n_points > len(bounds):
                    return -1
                step = group[ranks[first : first + LANES]]
                _pack(queries, step, panel)
                count = _multiply(panel, step, buckets, places[:n_points], pairs, bounds, count)
    return count


@inlined
def _is_in_reach(gap: float, reach: float, apart: float) -> bool:
    """The pruned scan's rule for a whole bucket."""
    return gap <= (reach + reach) * apart


@inlined
def _meetings(queries: _Queries, buckets: _Buckets) -> Array:
    """Return, for each of the queries' own buckets, the buckets that any of them may reach."""
    is_met = np.zeros((len(queries.homes), len(buckets.centers)), np.bool_)
    for number, home in enumerate(queries.homes):
        margins, apart, met = buckets.margins[home], buckets.apart[home], is_met[number]
        for i in queries.by_bucket[queries.starts[home] : queries.starts[home + 1]]:
            to_centers, to_own = queries.to_centers[i], queries.to_own_center[i]
            radius = np.sqrt(queries.squared_radii[i])
            for b in range(len(met)):
                reach = max(radius, buckets.longest_reaches[b])
                met[b] |= _is_in_reach(to_centers[b] - to_own + margins[b], reach, apart[b])
    return is_met


@inlined
def _draw_line(buckets: _Buckets, home: int, bucket: int, line: Array) -> None:
    """Write the direction between two centers, no longer than 1, or 0 if they are the same."""
    length = max(buckets.apart[home, bucket], np.float32(1e-30))
    for f in range(len(line) - 2):
        line[f] = (buckets.centers[bucket, f] - buckets.centers[home, f]) / length


@inlined
def _projection(sketches: Array, row: int, line: Array) -> float:
    total = line[-1]  # which is 0, in the right precision
    for f in range(len(line)):
        total += sketches[row, f] * line[f]
    return total


@inlined
def _find_fronts(
    queries: _Queries,
    buckets: _Buckets,
    home: int,
    bucket: int,
    line: Array,
    group: Array,
    fronts: Array,
) -> int:
    """Write the queries of one bucket that may reach another, and their fronts."""
    margin, apart = buckets.margins[home, bucket], buckets.apart[home, bucket]
    usual, longest, size = buckets.usual_reaches[bucket], buckets.longest_reaches[bucket], 0
    for place in range(queries.starts[home], queries.starts[home + 1]):
        group[size] = i = queries.by_bucket[place]
        gap = queries.to_centers[i, bucket] - queries.to_own_center[i] + margin
        size += _is_in_reach(gap, max(np.sqrt(queries.squared_radii[i]), longest), apart)
    for member in range(size):
        i = group[member]
        along = _projection(queries.sketches, i, line) / -2  # a query's sketch holds -2 x
        fronts[member] = (
            along + max(np.sqrt(queries.squared_radii[i]), usual) + queries.roundings[i]
        )
    return size


@inlined
def _find_depths(buckets: _Buckets, bucket: int, line: Array, places: Array, depths: Array) -> int:
    """Write a bucket's points, and how far along the line a front must be to meet each."""
    start, size = buckets.starts[bucket], buckets.starts[bucket + 1] - buckets.starts[bucket]
    for j in range(size):
        places[j] = start + j
        place = places[j]
        depths[j] = _projection(buckets.sketches, place, line) - buckets.excesses[place]
    return size


@inlined
def _keep_before(front: float, places: Array, depths: Array, size: int) -> int:
    kept = np.uint64(0)
    for j in range(size):
        place, depth = places[j], depths[j]
        places[kept], depths[kept] = place, depth
        kept += np.uint64(depth <= front)
    return int(np.int64(kept))


@inlined
def _pack(queries: _Queries, step: Array, panel: Array) -> None:
    """Write a query down each lane, and below it its squared radius. The last fills the rest."""
    width = queries.sketches.shape[1]
    for lane in range(LANES):
        i = step[min(lane, len(step) - 1)]
        for f in range(width):
            panel[f, lane] = queries.sketches[i, f]
        panel[width, lane] = queries.squared_radii[i]


@inlined
def _multiply(
    panel: Array,
    step: Array,
    buckets: _Buckets,
    places: Array,
    pairs: Array,
    bounds: Array,
    count: int,
) -> int:
    """Append the pairs of a step whose bounds are within the radius or the reach."""
    Y, last, width = buckets.sketches, len(places) - 1, buckets.sketches.shape[1]
    radii, spare_row = load(panel, width), width + 1
    for j in range(0, len(places), _TOGETHER):
        p0, p1, p2 = places[j], places[min(j + 1, last)], places[min(j + 2, last)]
        p3, p4, p5 = places[min(j + 3, last)], places[min(j + 4, last)], places[min(j + 5, last)]
        s0 = s1 = s2 = s3 = s4 = s5 = zeros(panel)
        for f in range(width):
            x = load(panel, f)
            s0, s1 = add_scaled(s0, Y[p0, f], x), add_scaled(s1, Y[p1, f], x)
            s2, s3 = add_scaled(s2, Y[p2, f], x), add_scaled(s3, Y[p3, f], x)
            s4, s5 = add_scaled(s4, Y[p4, f], x), add_scaled(s5, Y[p5, f], x)
        sums = s0, s1, s2, s3, s4, s5
        for offset in range(_TOGETHER):
            place = places[min(j + offset, last)]
            hits = at_most(sums[offset], radii, buckets.squared_reaches[place])
            if not hits or j + offset > last:
                continue
            store(panel, spare_row, sums[offset])
            for lane in range(len(step)):
                pairs[0, count], pairs[1, count] = step[lane], place
                bounds[count] = panel[spare_row, lane]
                count += (hits >> lane) & 1
    return count
