"""The random walk P f(x) = sum_j K(x, x_j) c_j f_j / sum_j K(x, x_j) c_j, on the training rows.

Every operator here is D (I - P) for some rate D, up to a change of variable. The walk moves
among states, which each solver chooses: distinct rows, cells, or all rows under a low-rank kernel.
"""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sklearn_tame._core.data.rows import Chunk
from sklearn_tame._core.kernels.operators.interface import KernelOperator
from sklearn_tame._core.runtime.arrays import TINY, Array, Matrix, group_sums, positive_or, ratio
from sklearn_tame._core.solvers.model import Model, Values


class Degrees(NamedTuple):
    """Of the kernel damping_i K_ij damping_j. An isolated point has q = p = 0."""

    masses: Array  # the column that K sums to q
    sources: Array  # c, the column that K sums to p q^alpha
    density: Array
    degree: Array


def find_degrees(
    K: KernelOperator, weights: Array, alpha: float, damping: Array | float = 1.0
) -> Degrees:
    masses = weights * damping
    density = damping * (K @ masses)
    correction = damping * density_correction(density, alpha)
    sources = weights * correction
    return Degrees(masses, sources, density, correction * (K @ sources) if alpha else density)


def density_correction(density: Array, alpha: float) -> Array:
    """Return 1 / q^alpha. It stays finite, so that a far row of weight 0 adds 0."""
    return positive_or(density, np.inf).clip(TINY) ** -alpha


class Walk:
    """A walk on states, and its extension to any row."""

    is_exact = False

    def __init__(
        self,
        model: Model,
        K: KernelOperator,
        data: Chunk,
        inverse_index: Array,
        damping: Array | float = 1.0,
    ) -> None:
        """``inverse_index`` gives each row's state, or -1. ``model`` lends its centers."""
        self._model = model
        self._K = K
        self.data = data
        self.inverse_index = inverse_index
        self._placed = np.flatnonzero(inverse_index >= 0)
        self.weights = np.bincount(
            inverse_index[self._placed], data.weights[self._placed], K.shape[0]
        )
        degrees = find_degrees(K, self.weights, model.alpha, damping)
        self._masses, self._sources, self.density, degree = degrees
        self.degree = np.maximum(degree, 0)
        self.correction = density_correction(self.density, model.alpha)
        self._inverse_sums = ratio(damping * self.correction, degree)

    def restrict(self, values: Array) -> Array:
        """Return the mean of the rows' values in each state."""
        states = self.inverse_index[self._placed]
        shares = self.data.weights[self._placed] / self.weights[states]
        return group_sums(states, len(self.weights), shares, values[self._placed])

    def step(self, F: Array) -> Array:
        """Return P F on the states."""
        return self._K @ (self._sources[:, None] * F) * self._inverse_sums[:, None]

    def average(self, F: Array, X: Matrix | None = None) -> Values:
        """Return P F, q and p at any rows. None means the training rows."""
        return self.extension(F).evaluate(self.data.X if X is None else X)

    def extension(self, F: Array) -> Model:
        """Return the model whose psi is P F."""
        columns = np.column_stack([self._masses, self._sources, self._sources[:, None] * F])
        return self._summing(columns)

    @cached_property
    def row_log_degree(self) -> Array:
        return self.average(np.empty((len(self.weights), 0))).log_degree

    def _summing(self, columns: Array) -> Model:
        return replace(self._model, coefficients=columns)
