"""Which kernel the user asked for, the facts about it, and the points that it is summed over."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.metrics import pairwise_kernels

from sklearn_tame._core.arrays import Array, Matrix, batched, dense
from sklearn_tame._core.data.rows import Rows, Sample
from sklearn_tame._core.kernels.metric import DistancesTo, Metric
from sklearn_tame._core.threads import Workers

# K = exp(-(d / sigma)^power / power).
POWERS = {"rbf": 2, "exponential": 1}
# The k-th neighbor sits exactly on the cut. This slack keeps rounding from deciding its side.
CUT_SLACK = 1 + 1e-9
# A metric's units come from the first number of rows, or down to the second if they are wide.
_SCALE_ROWS = (100_000, 2000)


class Slack(NamedTuple):
    """How far a cut lies beyond the k-th neighbor: by a factor, and by at most a distance."""

    factor: float = CUT_SLACK
    most: float = np.inf

    def __call__(self, distances: Array) -> Array:
        return distances + np.minimum(np.abs(distances) * (self.factor - 1), self.most)


TIES_ONLY = Slack()


@dataclass(frozen=True)
class Kernel:
    """A kernel's settings. Ranks count a training point as its own first neighbor."""

    function: str | Callable = "rbf"
    params: dict[str, Any] = field(default_factory=dict)
    metric: Metric = field(default_factory=Metric)
    bandwidth: float = 1.0  # sigma, or a factor on the local scales
    scale_rank: int | None = None  # the neighbor whose distance is the local scale s
    n_neighbors: int | None = None  # the neighbor whose distance is the cut r
    is_graph: bool = False  # precomputed input that is sparse
    link: float | None = 0.0  # the weak link's share of the mean degree. None: from the data
    cut_slack: float = CUT_SLACK
    most_slack: float = np.inf
    is_tapered: bool = False  # K falls to 0 within the slack, and so is continuous
    least_width: float = 0.0  # a pair's width is at least this share of the larger local scale
    merges_near_copies: bool = False
    curve_neighbors: int | None = None  # replaces n_neighbors if the rows trace a curve

    @property
    def slack(self) -> Slack:
        return Slack(self.cut_slack, self.most_slack)

    @property
    def highest_rank(self) -> int:
        return max(self.n_neighbors or 1, self.scale_rank or 1)

    @property
    def row_metric(self) -> Metric:
        """The metric in which this kernel finds rows close."""
        return (
            Metric("cosine") if self.function == "cosine" and not self.n_neighbors else self.metric
        )

    @property
    def has_bandwidth(self) -> bool:
        return isinstance(self.function, str) and self.function in POWERS

    @property
    def is_precomputed(self) -> bool:
        return self.function == "precomputed" or self.metric.name == "precomputed"

    @property
    def has_metric(self) -> bool:
        """Whether rows have distances of their own, apart from those that the kernel defines."""
        return not (callable(self.function) or self.function == "precomputed")

    @property
    def is_local(self) -> bool:
        """Whether K(x, y) depends on the other training points around x and y."""
        cut_by_graph = self.is_graph and self.has_bandwidth
        return bool(self.scale_rank or self.n_neighbors or cut_by_graph)

    @property
    def is_voronoi(self) -> bool:
        """Whether Voronoi cells replace K. Then ``params`` holds their dimension."""
        return self.function == "voronoi"

    @property
    def is_gaussian(self) -> bool:
        return self.function == "rbf" and self.metric.name == "euclidean"

    @property
    def is_smooth(self) -> bool:
        """Whether ln K is a quadratic of the distance, and so has no peak at 0."""
        return self.function == "rbf"

    @property
    def least_diagonal(self) -> float:
        """A lower bound on K(x, x) that holds for every x."""
        return float(self.has_bandwidth)

    @property
    def searches_neighbors(self) -> bool:
        """Whether the matrix comes from a neighbor search."""
        return bool(self.n_neighbors)

    @property
    def has_copies(self) -> bool:
        """Whether equal rows are the same point, as those of a kernel matrix or a graph are not."""
        return not (self.is_graph or self.function == "precomputed")

    @property
    def is_definite(self) -> bool | None:
        """Whether the kernel is positive semidefinite on all data. None: only its values tell."""
        if self.is_local:
            return False
        if not self.has_metric:
            return None
        if self.function == "rbf":
            return self.metric.is_linear
        if self.function == "exponential":
            return self.metric.has_negative_type
        return True if self.function != "poly" or not self.params else None

    @property
    def needs_all_rows(self) -> str | None:
        """The setting that makes the kernel depend on every training row, if one does."""
        settings = {
            "kernel='precomputed'": self.function == "precomputed",
            "metric='precomputed'": self.metric.name == "precomputed",
            "operator='voronoi'": self.is_voronoi,
            "kernel='nearest_neighbors'": self.link != 0,
            f"n_neighbors={self.n_neighbors}": self.n_neighbors,
            "bandwidth='adaptive'": self.scale_rank,
        }
        return next((setting for setting, holds in settings.items() if holds), None)

    @property
    def centroid_obstacle(self) -> str | None:
        """The setting that keeps a centroid from standing for nearby rows, if one does."""
        if not self.has_bandwidth:
            return f"kernel={self.function!r}"
        return None if self.metric.name == "euclidean" else f"metric={self.metric.name!r}"

    @property
    def widened_by(self) -> list[str]:
        """The settings that join more points when they are raised."""
        settings = ["bandwidth or bandwidth_scale"] * self.has_bandwidth
        return settings + ["n_neighbors"] * bool(self.n_neighbors or self.is_graph)

    def with_neighbors(self, count: int) -> "Kernel":
        """Return the neighbor kernel of that many. Its local scale reaches the middle one."""
        rank = self.scale_rank and max(2, (count + 1) // 2)
        return replace(self, n_neighbors=count, scale_rank=rank)

    def with_callables_of(self, other: "Kernel") -> "Kernel":
        metric = replace(self.metric, name=other.metric.name)
        return replace(self, function=other.function, metric=metric)

    def log_values(
        self, distances: Array, scales: Array | None = None, other_scales: Array | None = None
    ) -> Array:
        """Return ln K from distances, and from s(x) and s(y) if the bandwidth is adaptive."""
        ratios = distances / self.bandwidth
        if scales is not None and other_scales is not None:
            widths = np.sqrt(scales) * np.sqrt(other_scales)
            if self.least_width:
                np.maximum(widths, self.least_width * np.maximum(scales, other_scales), out=widths)
            ratios /= widths
        ratios *= -0.5 * ratios if self.function == "rbf" else -1
        return ratios

    def log_cut(self, distances: Array, cuts: Array) -> Array:
        """Return the logarithm of a factor: 1 up to the k-th neighbor, and 0 past the cut."""
        left = (distances <= cuts).astype(np.float64)
        if self.is_tapered:
            margins = np.minimum(cuts * (1 - 1 / self.cut_slack), self.most_slack)
            fading = (cuts - distances < margins) & (distances < cuts + margins)
            left[fading] *= (cuts - distances)[fading] / margins[fading]
        return np.log(left, out=np.full_like(left, -np.inf), where=left > 0)

    def reach(self, cutoff: float) -> float:
        """Return the distance, in bandwidths, at which K falls to the cutoff."""
        power = POWERS[str(self.function)]
        return float((-power * np.log(cutoff)) ** (1 / power))

    def matrix(self, X: Matrix, points: Matrix) -> Array:
        """Return K(X, points), before any local scaling or cut."""
        if self.function == "precomputed":
            return dense(X[:, points]).astype(np.float64, copy=False)
        if self.has_bandwidth:
            return np.exp(self.log_values(self.metric(X, points)))
        X, points = (Z.astype(np.float64) if Z.dtype == np.float32 else Z for Z in (X, points))
        if callable(self.function):
            values = self.function(X, points, **self.params)
        else:
            values = pairwise_kernels(X, points, metric=self.function, **self.params)
        values = np.asarray(dense(values), dtype=np.float64)
        if values.shape != (X.shape[0], points.shape[0]):
            raise ValueError(
                f"kernel(X, Y) must return a matrix of shape (len(X), len(Y)) = "
                f"{(X.shape[0], points.shape[0])}, and returned shape {values.shape}. Wrap a "
                "function of two rows in sklearn.metrics.pairwise_kernels."
            )
        if not np.isfinite(values).all():
            raise ValueError("The kernel returned NaN or infinity. Check kernel and kernel_params.")
        return values

    def like(self, X: Matrix, points: Matrix) -> Matrix:
        """Return new rows in the form, dense or sparse, that the training rows had."""
        return sp.csr_array(X) if self.is_graph or sp.issparse(points) else dense(X)

    def with_metric_scales(self, rows: Rows, seed: int, workers: Workers) -> "Kernel":
        """Fix the units of a metric that takes them from the data."""
        if not self.metric.lacks_scales:
            return self
        X, weights, _ = rows.sample(rows.bounded(*_SCALE_ROWS), seed, workers)
        return replace(self, metric=self.metric.with_scales(X, weights))

    def as_points(self, X: Matrix, numbers: Array) -> Matrix:
        """Return training rows as second arguments: for precomputed input, their numbers."""
        return numbers if self.is_precomputed else X

    def sample_points(self, rows: Rows, size: int, workers: Workers) -> Sample:
        """Draw distinct training rows. A sparse graph comes whole, as a sample would fall apart."""
        if self.is_graph:
            return rows.sample(rows.n_rows, 0, workers)
        return rows.sample(size, 0, workers).distinct()

    def diagonal(self, X: Matrix, points: Matrix | None = None) -> Array:
        """Return K(x, x) for each row. Precomputed input needs the rows as points too."""
        if self.has_bandwidth:
            return np.ones(X.shape[0])
        points, parts = X if points is None else points, batched(X.shape[0], 128)
        return np.concatenate([self.matrix(X[part], points[part]).diagonal() for part in parts])

    def distance_order_from(self, X: Matrix, points: Matrix) -> DistancesTo:
        """Prepare a measure that orders some training points as their kernel distances do."""
        own = self.diagonal(X, points)
        # Less the largest, so that a constant K(y, y) cannot round small values away.
        return partial(self._distance_order, points, own - own.max())

    def _distance_order(self, points: Matrix, own: Array, X: Matrix) -> Array:
        return own - 2 * self.matrix(X, points)


@dataclass(frozen=True)
class Link:
    """The weak link c wide(x, y), where wide is the inner product of positive features."""

    landmarks: Matrix
    width: float
    weight: float  # c
    floor: float  # a constant feature, which joins everything
    features: Array  # of the centers, times sqrt(c)


@dataclass(frozen=True)
class Centers:
    """The points y of K(x, y): rows of features, or column numbers of precomputed input."""

    points: Matrix
    scales: Array | None = None  # s(y), for an adaptive bandwidth
    radii: Array | None = None  # r(y), for n_neighbors
    link: Link | None = None
