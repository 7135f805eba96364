"""How distance grows with neighbor rank, measured on a bounded sample of distinct rows."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.data.validation import require_squarable
from sklearn_tame._core.graph.copies import DEPTH, share_with_copies
from sklearn_tame._core.graph.graph import Graph, graph_of
from sklearn_tame._core.graph.points import Points
from sklearn_tame._core.graph.strays import Strays
from sklearn_tame._core.kernels.kernel import Kernel
from sklearn_tame._core.neighbors.interface import ranked_distances
from sklearn_tame._core.runtime.arrays import (
    Array,
    batches_of,
    draw,
    group_totals,
    median,
    positive_median,
)
from sklearn_tame._core.runtime.compiled import DENSE_ROWS
from sklearn_tame._core.runtime.records import record
from sklearn_tame._core.runtime.threads import thread_map

# So many rows are measured against at most so many.
_QUERIES = 400
_REFERENCES = 16_000
# A row's spread is read off this many quantiles of its distances, which leave out the farthest.
_QUANTILES = 64
# The tail leaves out the sparsest two points, and one more for each so many.
_ROWS_PER_SPARSEST = 4000
_RANKS = np.outer(2 ** np.arange(9), [4, 6]).ravel()


@record
class NeighborDistances:
    """Typical distances among ``size`` of the data's ``n_distinct`` distinct rows."""

    size: int
    n_distinct: float
    ranks: Array  # 4, 6, 8, 12, 16, ...: every second one doubles
    squares: Array  # the typical squared distance to the neighbor of each rank
    tenth: float  # the median distance to the 10th neighbor
    sparse: float  # the distance that nine in ten of those are below
    spread: float  # the typical point's root mean square distance to all but the farthest others
    radius: float  # the distance from a central point to the farthest
    graph: Callable[..., Graph]  # of the sample, which is searched on first use
    numbers: Array  # of the graph's rows

    @property
    def tail(self) -> float:
        """The distance to the 10th neighbor at nearly the sparsest point."""
        tenths = np.sort(ranked_distances(self.graph().distances, DEPTH))
        return float(tenths[-min(len(tenths), 3 + self.size // _ROWS_PER_SPARSEST)])

    def strays(self) -> Array:
        """Return the numbers of the rows that are strays of the sample."""
        return self.numbers[Strays(self.graph()).of_training_rows()]


def measure_distances(
    rows: Rows, kernel: Kernel, keeps_pairs: bool = True
) -> NeighborDistances | None:
    """Measure the rows in the kernel's metric. None means that no two of them are apart."""
    key = ("distances", kernel.metric.key, keeps_pairs)
    return rows.once(key, partial(_measure, rows, kernel, keeps_pairs))


def median_distance(rows: Rows, kernel: Kernel) -> float:
    """Return the median over the pairs of distinct rows, or over a few million of them."""
    X, _, numbers = rows.sample(rows.bounded(_REFERENCES, DENSE_ROWS)).distinct()
    queries = batches_of(len(numbers), len(numbers) // 4)[0]
    distances = kernel.metric(X[queries], kernel.as_points(X, numbers))
    distances[queries, queries] = 0
    return positive_median(distances)


def _measure(rows: Rows, kernel: Kernel, keeps_pairs: bool) -> NeighborDistances | None:
    some, numbers = rows.some(rows.bounded(_REFERENCES, DENSE_ROWS))
    points = Points.of(some, kernel)
    require_squarable(points.X)

    def graph(rank: int = DEPTH) -> Graph:
        return graph_of(some, kernel, rank)

    is_dense = keeps_pairs and points.measure_pairs(some, kernel)
    # Among replicates, the nearest neighbors would tell of the jitter and not of the data.
    if is_dense or share_with_copies(points, kernel) > 0.5:
        points = graph().points
    if (size := len(points.numbers)) < 2:
        return None
    ranks = _RANKS[(_RANKS <= max(16, size // 4)) & (_RANKS + _RANKS // 4 < size)]
    # Averaging over a band of ranks smooths the steps that a lattice makes.
    bands: list[Any] = [slice(rank - rank // 4, rank + rank // 4 + 1) for rank in ranks]
    quantiles = np.unique(np.linspace(1, size - 1, _QUANTILES, endpoint=False).astype(int))
    pairs = points.pairs(some, kernel)
    if pairs is None:
        to_points = kernel.metric.to(points.as_centers(kernel))
        queries = draw(size, _QUERIES)
    else:  # from the center to the rim, which depends on neither order nor axes
        queries = np.argsort(pairs.sum(axis=1))[:: 1 + size // _QUERIES]

    def measure(block: Array) -> Array:
        distances = to_points(points.X[block]) if pairs is None else pairs[block]
        unit = distances.max() or 1.0
        distances = np.sort((distances / unit).astype(np.float32), axis=1)  # twice as fast
        in_bands = [np.sqrt(np.mean(distances[:, band] ** 2, 1)) for band in [quantiles, *bands]]
        found = distances[:, min(DEPTH, size) - 1], distances[:, -1], *in_bands
        return unit * np.column_stack(found).astype(float)

    found = np.vstack(thread_map(measure, batches_of(queries, 2 * size)))
    if not found.any():
        return None
    # Distinct rows can be at distance 0, in the cosine metric for one.
    found = np.maximum(found, found[found > 0].min())
    tenths, farthest, spreads = found.T[:3]
    logs = np.sort(np.log(found.T[3:]))
    trimmed = len(found) // 10
    return NeighborDistances(
        size=size,
        n_distinct=size + _n_unseen(points, some.n_positive, rows.n_positive),
        ranks=ranks,
        squares=np.exp(2 * logs[:, trimmed : len(found) - trimmed].mean(axis=1)),
        tenth=median(tenths),
        sparse=float(np.quantile(tenths, 0.9)),
        spread=median(spreads),
        radius=float(farthest.min()),
        graph=graph,
        numbers=numbers,
    )


def _n_unseen(points: Points, n_drawn: int, n_rows: int) -> float:
    """Rows seen once, against rows seen twice, tell how many were not seen (Chao and Lin)."""
    counts = group_totals(points.inverse_index)
    once, twice = np.bincount(counts, minlength=3)[1:3]
    if not once or n_drawn == n_rows:
        return 0.0
    return float(once**2 / (2 * twice + once * n_drawn / (n_rows - n_drawn)))
