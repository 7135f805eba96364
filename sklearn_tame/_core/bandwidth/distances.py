"""How distance grows with neighbour rank, measured on a bounded sample of distinct rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
from scipy.stats import trim_mean

from sklearn_tame._core.data.rows import Rows, Sample
from sklearn_tame._core.data.validation import require_squarable
from sklearn_tame._core.graph.copies import DEPTH, share_with_copies
from sklearn_tame._core.graph.graph import Graph, graph_of, graph_of_sample
from sklearn_tame._core.graph.strays import Strays
from sklearn_tame._core.kernels.kernel import Kernel
from sklearn_tame._core.neighbors.interface import ranked_distances
from sklearn_tame._core.runtime.arrays import Array, batched, norms, take_rows
from sklearn_tame._core.runtime.threads import Workers

# Up to this many rows every one is a query, so that their order cannot matter.
_ALL_QUERIED = 5000
# Beyond, this many are measured against that many.
_QUERIES, _REFERENCES = 768, 16_000
# Above this many rows, each row's distances are summarized by so many quantiles.
_ALL_PAIRS, _QUANTILES = 1000, 64
# The tail leaves out the sparsest two points, and one more for each so many.
_ROWS_PER_SPARSEST = 4000
_RANKS = np.outer(2 ** np.arange(9), [4, 6]).ravel()


@dataclass(frozen=True)
class NeighborDistances:
    """Typical distances among ``size`` of the data's ``n_distinct`` distinct rows."""

    size: int
    n_distinct: float
    ranks: Array  # 4, 6, 8, 12, 16, ...: every second one doubles
    squares: Array  # the typical squared distance to the neighbour of each rank
    tenth: float  # the median distance to the 10th neighbour
    sparse: float  # the distance that nine in ten of those are below
    median: float  # of all pair distances
    spread: float  # the typical point's root mean square distance to all but the farthest others
    radius: float  # the distance from a central point to the farthest
    sample: Sample  # the distinct rows, in a random order that does not depend on the given one
    graph: Callable[[], tuple[Graph, Array]]  # of the sample, and its rows; searched on first use

    @property
    def is_whole(self) -> bool:
        """Whether every row was measured against every other."""
        return self.size <= _ALL_QUERIED

    @property
    def tail(self) -> float:
        """The distance to the 10th neighbor at nearly the sparsest point."""
        tenths = np.sort(ranked_distances(self.graph()[0].distances, DEPTH))
        return float(tenths[-min(len(tenths), 3 + self.size // _ROWS_PER_SPARSEST)])

    def strays(self, workers: Workers) -> Array:
        """Return the numbers of the rows that are strays of the sample."""
        graph, numbers = self.graph()
        return numbers[Strays(graph, workers).of_training_rows(workers)]


def measure_distances(
    rows: Rows, kernel: Kernel, seed: int, workers: Workers, n_queries: int | None = None
) -> NeighborDistances | None:
    """Measure the rows in the kernel's metric. None means that no two of them are apart."""
    key = ("distances", kernel.metric.key, seed, n_queries)
    if key not in rows.known:
        rows.known[key] = _measure(rows, kernel, seed, workers, n_queries)
    return rows.known[key]


def _measure(
    rows: Rows, kernel: Kernel, seed: int, workers: Workers, n_queries: int | None
) -> NeighborDistances | None:
    drawn = rows.sample(rows.bounded(_REFERENCES, _ALL_QUERIED), seed, workers)
    require_squarable(drawn.X)
    sample, n_distinct = _distinct(drawn, rows, kernel, workers)
    X, size = sample.X, len(sample.numbers)
    if size < 2:
        return None
    ranks = _RANKS[(_RANKS <= max(16, size // 4)) & (_RANKS + _RANKS // 4 < size)]
    # Averaging over a band of ranks smooths the steps that a lattice makes.
    bands = [slice(rank - rank // 4, rank + rank // 4 + 1) for rank in ranks]
    # Evenly spaced quantiles of each row stand in for all pairs.
    quantiles = np.unique(np.linspace(1, size - 1, _QUANTILES + 1).round().astype(int))

    distances = kernel.metric.to(kernel.as_points(X, sample.numbers))

    def measure(block: Array) -> tuple[Array, Array]:
        distance = distances(X[block])
        if size > _ALL_QUERIED or n_queries:  # single precision sorts twice as fast
            unit = distance.max() or 1.0
            distance = np.sort((distance / unit).astype(np.float32), axis=1)
        else:
            unit, distance = 1.0, np.sort(distance, axis=1)
        pairs = distance[:, 1:] if size <= _ALL_PAIRS else distance[:, quantiles[1:-1]]
        in_bands = [norms(distance[:, band]) / np.sqrt(band.stop - band.start) for band in bands]
        near = np.column_stack([distance[:, min(10, size - 1)], distance[:, -1], *in_bands])
        return unit * near.astype(float), unit * pairs.astype(float)

    count = min(n_queries or (size if size <= _ALL_QUERIED else _QUERIES), size)
    parts = workers.map(measure, batched(count, max(16, 2**19 // size)))
    near, pairs = map(np.vstack, zip(*parts, strict=True))
    if not pairs.any():
        return None
    # Distinct rows can be at distance 0, in the cosine metric for one.
    least = pairs[pairs > 0].min()
    logs = np.log(np.where(near[:, 2:] > 0, near[:, 2:], least))
    bulk = pairs[:, : pairs.shape[1] - size // _QUANTILES] if size <= _ALL_PAIRS else pairs
    return NeighborDistances(
        size=size,
        n_distinct=n_distinct,
        ranks=ranks,
        squares=np.exp(2 * trim_mean(logs, 0.1)) if len(ranks) else np.empty(0),
        tenth=float(np.median(near[:, 0])) or float(least),
        sparse=float(np.quantile(near[:, 0], 0.9)) or float(least),
        median=float(np.median(pairs[pairs > 0])),
        spread=float(np.sqrt(np.median((bulk * bulk).mean(axis=1)))) or float(least),
        radius=float(near[:, 1].min()),
        sample=sample,
        graph=cache(partial(graph_of_sample, drawn, rows, kernel, workers)),
    )


def _distinct(sample: Sample, rows: Rows, kernel: Kernel, workers: Workers) -> tuple[Sample, float]:
    """Return the sample's distinct rows, and the data's number of such rows."""
    n_drawn, n_rows = len(sample.numbers), rows.n_positive
    sample = sample._replace(weights=np.ones(n_drawn)).distinct()
    # Among replicates, the nearest neighbors would tell of the jitter and not of the data.
    if share_with_copies(sample.X, kernel.as_points(sample.X, sample.numbers), kernel) > 0.5:
        some, numbers = rows.only(sample)
        points = graph_of(some, kernel, 1, workers).points
        own = numbers.searchsorted(sample.numbers)
        kept = np.flatnonzero(np.isin(own, points.numbers))
        counts = np.round(points.weights * n_drawn)[points.inverse_index[own[kept]]]
        sample = Sample(take_rows(sample.X, kept), counts, sample.numbers[kept])
    # Rows seen once, against rows seen twice, tell how many were not seen (Chao and Lin).
    once, twice = np.bincount(sample.weights.astype(int), minlength=3)[1:3]
    unseen = (
        once**2 / (2 * twice + once * n_drawn / (n_rows - n_drawn))
        if once and n_drawn < n_rows
        else 0
    )
    return sample, float(len(sample.numbers) + unseen)
