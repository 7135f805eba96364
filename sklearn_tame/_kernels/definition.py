"""Which kernel the user asked for, and the points it is summed over."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.metrics import pairwise_kernels

from sklearn_tame._kernels.distances import distances
from sklearn_tame._typing import Array, Matrix

# ln K as a function of distance / bandwidth.
LOG_PROFILES: dict[str, Callable[[Array], Array]] = {
    "rbf": lambda ratio: -0.5 * ratio * ratio,
    "exponential": np.negative,
}
INNER_PRODUCT_KERNELS = ("linear", "poly", "cosine")
KERNEL_NAMES = (*LOG_PROFILES, *INNER_PRODUCT_KERNELS, "precomputed")

# An adaptive bandwidth is the distance to this nearest point. A training point is its own first.
ADAPTIVE_NEIGHBOR = 8


@dataclass(frozen=True)
class Kernel:
    """A kernel's settings. With ``adaptive``, ``bandwidth`` multiplies the local scales."""

    function: str | Callable = "rbf"
    params: dict[str, Any] = field(default_factory=dict)
    metric: str | Callable = "euclidean"
    bandwidth: float = 1.0
    adaptive: bool = False
    n_neighbors: int | None = None
    is_graph: bool = False  # precomputed input that is sparse

    @property
    def has_bandwidth(self) -> bool:
        return isinstance(self.function, str) and self.function in LOG_PROFILES

    @property
    def is_precomputed(self) -> bool:
        return self.function == "precomputed" or self.metric == "precomputed"

    @property
    def is_local(self) -> bool:
        """Whether K(x, y) depends on the other training points around x and y."""
        return self.adaptive or self.n_neighbors is not None

    def log_profile(self, ratio: Array) -> Array:
        return LOG_PROFILES[str(self.function)](ratio)

    def distances(self, X: Matrix, points: Matrix) -> Array:
        """Return d(X, points). For precomputed input, ``points`` are column numbers."""
        if self.metric == "precomputed":
            return X[:, points]
        return distances(X, points, self.metric, self.params if self.has_bandwidth else {})

    def matrix(self, X: Matrix, points: Matrix) -> Matrix:
        """Return K(X, points), before any local scaling or cut."""
        if self.function == "precomputed":
            return X[:, points]
        if self.has_bandwidth:
            return np.exp(self.log_profile(self.distances(X, points) / self.bandwidth))
        if callable(self.function):
            values = self.function(X, points, **self.params)
        else:
            values = pairwise_kernels(X, points, metric=self.function, **self.params)
        values = np.asarray(values.toarray() if sp.issparse(values) else values, dtype=np.float64)
        if values.shape != (X.shape[0], points.shape[0]):
            raise ValueError(
                f"kernel(X, Y) must return a matrix of shape (len(X), len(Y)) = "
                f"{(X.shape[0], points.shape[0])}, and returned shape {values.shape}. Wrap a "
                "function of two rows in sklearn.metrics.pairwise_kernels."
            )
        if not np.isfinite(values).all():
            raise ValueError("The kernel returned NaN or infinity. Check kernel and kernel_params.")
        return values

    def diagonal(self, X: Matrix) -> Array:
        """Return K(x, x) for each row of features."""
        if self.has_bandwidth:
            return np.ones(X.shape[0])
        parts = (X[start : start + 128] for start in range(0, X.shape[0], 128))
        return np.concatenate([self.matrix(part, part).diagonal() for part in parts])


@dataclass(frozen=True)
class Centers:
    """The points y of K(x, y): rows of features, or column numbers of precomputed input."""

    points: Matrix
    scales: Array | None = None  # s(y), for an adaptive bandwidth
    radii: Array | None = None  # r(y), for n_neighbors
