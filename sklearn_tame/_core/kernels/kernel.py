"""What every family of kernels offers, and the points that a kernel is summed over."""

from abc import ABC, abstractmethod
from dataclasses import field, replace
from functools import partial
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.neighbors.interface import Probing
from sklearn_tame._core.neighbors.margin import TIES_ONLY, Margin
from sklearn_tame._core.neighbors.metric import DistancesTo, Metric
from sklearn_tame._core.runtime.arrays import Array, Matrix, batched, dense
from sklearn_tame._core.runtime.records import record

# A metric's units come from the first number of rows, or down to the second if they are wide.
_SCALE_ROWS = (100_000, 2000)


@record
class Kernel(ABC):
    """A kernel's settings, which are stored. A training point is its own first neighbor."""

    function: Any = "rbf"
    metric: Metric = field(default_factory=Metric)
    n_neighbors: int | None = None  # the neighbor whose distance is the cut r
    margin: Margin = TIES_ONLY
    is_graph: bool = False  # precomputed input that is sparse
    probing: Probing | None = field(default=None, kw_only=True)

    # Facts about a family, which it overrides where they differ.
    has_bandwidth = False
    has_metric = True  # rows have distances of their own, apart from those that K defines
    bandwidth = 1.0
    scale_rank = None  # type: int | None
    link = 0.0  # type: float | None

    @abstractmethod
    def matrix(self, X: Matrix, points: Matrix) -> Array:
        """Return K(X, points), before any local scaling or cut."""

    @property
    def is_definite(self) -> bool | None:
        """Whether the kernel is positive semidefinite on all data. None: only its values tell."""
        return None

    @property
    def is_gaussian(self) -> bool:
        return self.is_smooth and self.metric.name == "euclidean"

    @property
    def is_smooth(self) -> bool:
        """Whether ln K is a quadratic of the distance, and so has no peak at 0."""
        return self.function == "rbf"

    @property
    def is_precomputed(self) -> bool:
        return "precomputed" in (self.function, self.metric.name)

    @property
    def is_local(self) -> bool:
        """Whether K(x, y) depends on the other training points around x and y."""
        return bool(self.scale_rank or self.n_neighbors or (self.is_graph and self.has_bandwidth))

    @property
    def highest_rank(self) -> int:
        return max(self.n_neighbors or 1, self.scale_rank or 1)

    @property
    def row_metric(self) -> Metric:
        """The metric in which this kernel finds rows close."""
        return self.metric

    @property
    def needs_all_rows(self) -> str | None:
        """The setting that makes the kernel depend on every training row, if one does."""
        settings = {
            "kernel='precomputed'": self.function == "precomputed",
            "metric='precomputed'": self.metric.name == "precomputed",
            "kernel='nearest_neighbors'": self.link != 0,
            f"n_neighbors={self.n_neighbors}": self.n_neighbors,
            "bandwidth='adaptive'": self.scale_rank,
        }
        return next((setting for setting, holds in settings.items() if holds), None)

    @property
    def centroid_obstacle(self) -> str | None:
        """The setting that keeps a centroid from standing for nearby rows, if one does."""
        return f"kernel={self.function!r}"

    def for_sample(self, n_rows: int, most_exact: int, recall: float) -> Self:
        """Allow probing among so many rows that an exact search is slow. Only a picture may."""
        is_slow = self.n_neighbors and n_rows > most_exact
        return replace(self, probing=Probing(recall=recall)) if is_slow else self

    def with_bandwidth(self, sigma: float) -> Self:
        return self

    def with_metric_scales(self, rows: Rows) -> Self:
        """Fix the units of a metric that takes them from the data."""
        if not self.metric.lacks_scales:
            return self
        X, weights, _ = rows.sample(rows.bounded(*_SCALE_ROWS))
        return replace(self, metric=self.metric.with_scales(X, weights))

    def log_values(
        self, distances: Array, scales: Array | None = None, other_scales: Array | None = None
    ) -> Array:
        """Return ln K from distances, and from s(x) and s(y) if the bandwidth is adaptive."""
        raise TypeError(f"kernel={self.function!r} is no function of a distance.")

    def like(self, X: Matrix, points: Matrix) -> Matrix:
        """Return new rows in the form, dense or sparse, that the training rows had."""
        return sp.csr_array(X) if self.is_graph or sp.issparse(points) else dense(X)

    def as_points(self, X: Matrix, numbers: Array) -> Matrix:
        """Return training rows as second arguments: for precomputed input, their numbers."""
        return numbers if self.is_precomputed else X

    def diagonal(self, X: Matrix, points: Matrix | None = None) -> Array:
        """Return K(x, x) for each row. Precomputed input needs the rows as points too."""
        points = X if points is None else points
        parts = batched(X.shape[0], 128)
        return np.concatenate([self.matrix(X[part], points[part]).diagonal() for part in parts])

    def distance_order_from(self, X: Matrix, points: Matrix) -> DistancesTo:
        """Prepare a measure that orders some training points as their kernel distances do."""
        own = self.diagonal(X, points)
        # Less the largest, so that a constant K(y, y) cannot round small values away.
        return partial(self._distance_order, points, own - own.max())

    def _distance_order(self, points: Matrix, own: Array, X: Matrix) -> Array:
        return own - 2 * self.matrix(X, points)


@record
class Link:
    """The weak link c wide(x, y), where wide is the inner product of positive features."""

    landmarks: Matrix
    width: float
    weight: float  # c
    floor: float  # a constant feature, which joins everything
    features: Array  # of the centers, times sqrt(c)


@record
class Centers:
    """The points y of K(x, y): rows of features, or column numbers of precomputed input."""

    points: Matrix
    scales: Array | None = None  # s(y), for an adaptive bandwidth
    radii: Array | None = None  # r(y), for n_neighbors
    link: Link | None = None
