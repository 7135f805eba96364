"""Walks that sum over the cells' centroids."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.kernels.kernel import Centers
from sklearn_tame._core.kernels.operators.choice import bind_points
from sklearn_tame._core.kernels.operators.interface import CONNECTIVITY, SINGLE
from sklearn_tame._core.kernels.operators.matrices import DenseBlock
from sklearn_tame._core.linalg.lanczos import conjugate_residuals
from sklearn_tame._core.neighbors.choice import neighbors_among
from sklearn_tame._core.neighbors.metric import Metric
from sklearn_tame._core.runtime.arrays import Array, positions, taken
from sklearn_tame._core.solvers.cells.partition import Cells, cell_damping, partition
from sklearn_tame._core.solvers.model import Model
from sklearn_tame._core.solvers.walk import Walk, density_correction

# Interpolation stops at this residual, or after this many steps. f - P f is a thousandth of f.
_RESIDUAL = 1e-6
_MOST_STEPS = 120
# The density needs fewer: what they leave is rough, and the kernel averages that away.
_DENSITY_STEPS = 20
# The error of interpolation falls steeply with its points, of which it has this many a cell.
_DENSER = 1.5


def cell_walk(model: Model, rows: Rows, landmarks: Array) -> Walk:
    """Return the walk on the cells of rows that share a nearest landmark."""
    data = rows.whole()
    nearest = neighbors_among(landmarks, Metric(), n_queries=rows.n_rows).closest(data.X)
    cells = Cells.of_rows(data, 0).merge(nearest, len(landmarks))
    inverse_index = np.where(data.weights > 0, np.cumsum(cells.masses > 0)[nearest] - 1, -1)
    cells = taken(cells, cells.masses > 0)
    K = bind_points(model.kernel, cells.centroids, CONNECTIVITY).at(cells.centroids)
    damping = cell_damping(model.kernel, cells, rows.n_rows)
    on_cells = replace(model.on(Centers(cells.centroids)), single_precision=model.single_precision)
    return Walk(on_cells, K, data, inverse_index, damping)


class InterpolatedWalk(Walk):
    """The states are the rows, and their sums are interpolated from true sums at the centroids.

    A sum of Gaussians is so smooth that on few features this is as good as far smaller cells.
    """

    def __init__(self, model: Model, rows: Rows) -> None:
        points = partition(rows, int(_DENSER * len(model.coefficients)), 0).centroids
        self._model = replace(model, centers=Centers(points))
        self.data = rows.whole()
        self.weights = self.data.weights
        self.inverse_index = np.where(self.weights > 0, positions(self.weights), -1)
        self._bound = bind_points(
            model.kernel, points, SINGLE if model.single_precision else CONNECTIVITY
        )
        self._between = self._bound.at(points)
        self._blocks = self._bound.blocks(self.data.X)
        self.correction = np.ones(len(self.weights))
        self._last: tuple[Array, Model] | None = None

    def restrict(self, values: Array) -> Array:
        return values

    def step(self, F: Array) -> Array:
        return self.average(F).psi

    def extension(self, F: Array) -> Model:
        if self._last is None or not np.array_equal(self._last[0], F):  # a check asks first
            sums = self._sums(F, self._density[1] if self._model.alpha else None)
            signed = self._interpolate(sums, _MOST_STEPS)
            at_density, density = (
                self._density if self._model.alpha else (sums[:, :1], signed[:, :1])
            )
            ones = np.ones_like(density)
            fallback = np.hstack([ones, np.hstack([at_density, sums]) / (self._between @ ones)])
            model = replace(
                self._model, coefficients=np.hstack([density, signed]), fallback=fallback
            )
            self._last = F.copy(), model
        return self._last[1]

    @cached_property
    def _density(self) -> tuple[Array, Array]:
        """The density at the centroids, and its coefficients."""
        sums = self._sums(np.empty((len(self.weights), 0)), None)
        return sums, self._interpolate(sums, _DENSITY_STEPS)

    def _sums(self, F: Array, density: Array | None) -> Array:
        """Return K(centroids, X) c [1, F]. Given the coefficients of q, c is w / q^alpha."""
        dtype = self._bound.precision.dtype

        def columns(block: Array, K: DenseBlock) -> Array:
            sources = self.weights[block]
            if density is not None:  # q is at least a row's own part
                own = np.maximum(K.factor_product(density.astype(dtype))[:, 0], sources)
                self.correction[block] = density_correction(own, self._model.alpha)
                sources = sources * self.correction[block]
            return np.column_stack([sources, sources[:, None] * F[block]]).astype(dtype)

        return self._bound.transposed_product(self.data.X, columns, self._blocks)

    def _interpolate(self, sums: Array, steps: int) -> Array:
        """Return the coefficients that give these sums at the centroids."""
        return conjugate_residuals(self._between.product, sums, _RESIDUAL, steps)
