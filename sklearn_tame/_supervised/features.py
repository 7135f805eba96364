"""Features that span a basis of eigenfunctions, and the fitted combinations of them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sklearn_tame._core.arrays import Array, Matrix, batched, squared_norms
from sklearn_tame._core.data.rows import Sample
from sklearn_tame._core.kernels.kernel import Centers, Kernel
from sklearn_tame._core.kernels.metric import Metric
from sklearn_tame._core.model import ColumnScaling, Model
from sklearn_tame._core.neighbors.choice import neighbors_among
from sklearn_tame._core.operators.bound import BoundKernel
from sklearn_tame._core.operators.choice import bind_points
from sklearn_tame._core.solvers.low_rank.landmarks import add_landmarks
from sklearn_tame._core.spectrum import embed
from sklearn_tame._core.threads import SERIAL, Workers
from sklearn_tame._embedding.basis import spectrum_of

# Whitening may magnify the rounding in a Gram matrix by at most this factor.
_MOST_GAIN = 1e7
# So many landmarks go to the rows with no label.
_UNLABELED_LANDMARKS = 256
ROWS_AT_ONCE = 1024
_TINY = 1e-300


@dataclass(frozen=True)
class Projection:
    """Combinations of eigenfunctions, which extend to any row as they do. Its fields are stored."""

    model: Model
    scaling: ColumnScaling
    offset: Array

    def __call__(self, X: Matrix, workers: Workers) -> Array:
        return embed(self.model, self.scaling, X, workers) + self.offset


class Features(ABC):
    """Any row's features are ``raw(X) @ whitening``. Ridge penalizes their coefficients alike."""

    whitening: Array

    @abstractmethod
    def raw(self, X: Matrix) -> Array:
        """Return the features before whitening, which is cheaper to apply to sums over rows."""

    def __call__(self, X: Matrix, workers: Workers) -> Array:
        parts = batched(X.shape[0], ROWS_AT_ONCE)
        return np.vstack(workers.map(lambda part: self.raw(X[part]) @ self.whitening, parts))


class KernelFeatures(Features):
    """The core's low-rank factor of the normalized kernel, which spans all its sqrt(lambda) phi."""

    def __init__(
        self,
        kernel: Kernel,
        labeled: Sample,
        others: Sample | None,
        rank: int,
        seed: int,
        workers: Workers,
    ) -> None:
        found = add_landmarks(kernel, None, labeled.X, labeled.weights, rank, seed, workers)
        assert found is not None
        if others is not None:
            rank = len(found.whitening) + _UNLABELED_LANDMARKS
            more = add_landmarks(kernel, found, others.X, others.weights, rank, seed, workers)
            found = more or found
        # The whitening is triangular, so the first landmarks stand without the later ones.
        count = np.argmax(np.r_[squared_norms(found.whitening.T) > _MOST_GAIN, True])
        self._kernel, self._points = kernel, found.points[:count]
        self.whitening = found.whitening[:count, :count]
        # Each landmark stands for the rows that are nearest to it, in the sum for the degree.
        X, weights, _ = labeled if others is None else others
        nearest = neighbors_among(self._points, kernel.metric).nearest(X, 1, workers)[1][:, 0]
        self._masses = np.maximum(np.bincount(nearest, weights, count), weights.min())
        self._masses /= self._masses.sum()

    def raw(self, X: Matrix) -> Array:
        K = self._bound.block(self._kernel.like(X, self._points)).toarray()
        K /= np.sqrt(K @ self._masses + _TINY)[:, None]
        return K

    def projection(self, coefficients: Array, offset: Array) -> Projection:
        columns = np.column_stack([self._masses, self._masses, self.whitening @ coefficients])
        ones = np.ones(len(offset))
        model = Model(self._kernel, Centers(self._points), columns, ones, 0.0, mean_degree=1.0)
        return Projection(model, ColumnScaling(ones, symmetric=True, with_trivial=False), offset)

    @cached_property
    def _bound(self) -> BoundKernel:
        return bind_points(self._kernel, self._points)


class BasisFeatures(Features):
    """The columns of a fitted transformer."""

    def __init__(self, basis: Any) -> None:
        spectrum = spectrum_of(basis)
        self._model, self._scaling = spectrum.model, spectrum.scaling
        self.whitening = np.eye(len(self._scaling.scales))

    def raw(self, X: Matrix) -> Array:
        return embed(self._model, self._scaling, X, SERIAL)

    def projection(self, coefficients: Array, offset: Array) -> Projection:
        ones, matrix = np.ones(len(offset)), self._scaling.scales[:, None] * coefficients
        scaling = ColumnScaling(ones, self._scaling.symmetric, with_trivial=False)
        return Projection(self._model.combine(matrix), scaling, offset)


def median_distance(X: Matrix) -> float:
    distances = Metric()(X[:ROWS_AT_ONCE], X[:ROWS_AT_ONCE])
    return float(np.median(distances[distances > 0])) if distances.any() else 1.0
