"""The normalized kernel between any row and some landmarks, and its low-rank factor."""

from functools import cached_property

import numpy as np

from sklearn_tame._core.data.rows import Sample
from sklearn_tame._core.kernels.kernel import Centers, Kernel
from sklearn_tame._core.kernels.operators.choice import bind_points
from sklearn_tame._core.kernels.operators.interface import FULL, SINGLE
from sklearn_tame._core.kernels.operators.tiled import TiledKernel
from sklearn_tame._core.neighbors.choice import neighbors_among
from sklearn_tame._core.runtime.arrays import TINY, Array, Matrix, shares_of, squared_norms
from sklearn_tame._core.solvers.low_rank.landmarks import add_landmarks
from sklearn_tame._core.solvers.model import Model

# Whitening may magnify the rounding in a Gram matrix by at most this factor.
_MOST_GAIN = 1e7
# From this many points on, single precision saves time that matters.
SINGLE_FROM = 500
# So many landmarks go to the rows with no label.
_UNLABELED_LANDMARKS = 256


class KernelColumns:
    """K(x, landmarks) / sqrt(p(x)). Their span is that of the eigenfunctions sqrt(lambda) phi."""

    def __init__(self, kernel: Kernel, points: Matrix, masses: Array) -> None:
        self.kernel = kernel
        self.points = points
        self.masses = shares_of(masses)

    def __call__(self, X: Matrix) -> Array:
        K = self._bound.matrix(self.kernel.like(X, self.points))
        K /= np.sqrt(K @ self.masses + TINY)[:, None]
        return K

    def model(self, coefficients: Array) -> Model:
        """Return the model whose phi are these combinations of the columns."""
        columns = np.column_stack([self.masses, self.masses, coefficients])
        ones = np.ones(coefficients.shape[1])
        return Model(self.kernel, Centers(self.points), columns, ones, 0.0, mean_degree=1.0)

    @cached_property
    def _bound(self) -> TiledKernel:
        return bind_for_ridge(self.kernel, self.points)


def bind_for_ridge(kernel: Kernel, points: Matrix) -> TiledKernel:
    """A smooth kernel's matrix is nearly singular, so a ridge needs its values in full."""
    is_rough = points.shape[0] >= SINGLE_FROM and not kernel.is_smooth
    return bind_points(kernel, points, SINGLE if is_rough else FULL)


def low_rank_factor(
    kernel: Kernel, pool: Sample, others: Sample | None, rank: int, seed: int
) -> tuple[KernelColumns, Array]:
    """Return columns, and the whitening that makes their products the normalized kernel.

    The landmarks come from the pool, and a few more from the others.
    """
    found = add_landmarks(kernel, None, pool.X, pool.weights, rank, seed)
    assert found is not None
    if others is not None:
        rank = len(found.whitening) + _UNLABELED_LANDMARKS
        found = add_landmarks(kernel, found, others.X, others.weights, rank, seed) or found
    # The whitening is triangular, so the first landmarks stand without the later ones.
    count = np.argmax(np.r_[squared_norms(found.whitening.T) > _MOST_GAIN, True])
    points = found.points[:count]
    # Each landmark stands for the rows that are nearest to it, in the sum for the degree.
    X, weights, _ = pool if others is None else others
    nearest = neighbors_among(points, kernel.metric).closest(X)
    masses = np.maximum(np.bincount(nearest, weights, count), weights.min())
    return KernelColumns(kernel, points, masses), found.whitening[:count, :count]
