"""The weights that turn the sample's density into the one that an operator wants."""

import numpy as np
from scipy.special import gammaln

from sklearn_tame._core.data.rows import Sample
from sklearn_tame._core.graph.interpolation import NearestRows
from sklearn_tame._core.runtime.arrays import Array, Matrix, dense, shares_of

# A row's surroundings are this many of the sample's points.
N_NEAREST = 20


class Reweighting:
    """A function of any row: the wanted density over the sample's own.

    The surroundings of radius r hold the volume r^k. Under a given density P each row in them
    counts as 1 / P, which is far less biased than P r^k.
    """

    operator: str

    def __init__(self, sample: Sample, dimension: int, density: Array | None) -> None:
        self._dimension = dimension
        self._search = NearestRows.euclidean(sample.X)
        self._masses = shares_of(sample.weights)
        self._densities = 1.0 if density is None else density[sample.numbers]
        self._unit = np.median(self._search.nearest(sample.X[:N_NEAREST], N_NEAREST)[0][:, -1])

    def __call__(self, X: Matrix, count: int = N_NEAREST) -> Array:
        """Return the factors on the rows' weights."""
        if self.operator == "weighted":
            return np.ones(X.shape[0])
        volumes = self.volumes(X, count, self._densities)
        return volumes if self.operator == "laplace_beltrami" else 1 / volumes

    def volumes(self, X: Matrix, count: int = N_NEAREST, densities: Array | float = 1.0) -> Array:
        """Return 1 / the sample's density, in units of ``log_unit``."""
        distances, nearest = self._search.nearest(X, count)
        # The first point is mostly the row itself, and the last lies on the rim.
        masses = (self._masses / densities)[nearest].mean(axis=1) * max(nearest.shape[1] - 2, 1)
        return (distances[:, -1] / self._unit) ** self._dimension / masses

    def steps(self, X: Matrix) -> Array:
        """Return unit vectors along the manifold: those between pairs of points near each row."""
        nearest = self._search.nearest(X, N_NEAREST + 1)[1]
        around = dense(self._search.points[nearest.ravel()]).reshape(*nearest.shape, -1)
        steps = np.diff(around, axis=1)[:, ::2]
        return steps / np.linalg.norm(steps, axis=2, keepdims=True)

    @property
    def log_unit(self) -> float:
        """The logarithm of the volume of a typical row's surroundings."""
        half = self._dimension / 2
        return float(half * np.log(np.pi * self._unit**2) - gammaln(half + 1))
