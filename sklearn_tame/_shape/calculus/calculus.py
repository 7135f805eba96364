"""Gradients and boundary problems, on the Voronoi cells."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from sklearn_tame._core.linalg.multigrid import factorize
from sklearn_tame._core.runtime.arrays import (
    TINY,
    Array,
    batched,
    diagonal,
    entry_rows,
    group_maxima,
    group_means,
    group_sums,
)
from sklearn_tame._core.runtime.memory import require_memory
from sklearn_tame._shape.voronoi.volumes import FiniteVolumes

# A cell whose edges span fewer dimensions than the shape has no slope in the others.
_RIDGE = 1e-6
_EDGES_AT_ONCE = 2**16

Solve = Callable[[Array], Array]


class Calculus:
    """Each matrix is factorized once. Lengths are in the cells' unit."""

    def __init__(self, cells: FiniteVolumes) -> None:
        self._cells = cells
        self._starts = entry_rows(cells.edges)
        self._pieces = cells.pieces
        self._last_fixed: tuple[Array, Solve] | None = None

    def gradient(self, F: Array) -> Array:
        """Return the slopes along the tangent axes, with shape (cells, dimension, functions)."""
        changes = F[self._cells.edges.indices] - F[self._starts]
        return self._inverse_moments @ self._moments(changes)

    def solve(self, rhs: Array, fixed: Array) -> Array:
        """Return u with L u = rhs where ``fixed`` is NaN, and u = fixed elsewhere."""
        volumes = self._cells.volumes[:, None]
        is_fixed = ~np.isnan(fixed)
        if not is_fixed.any():
            u = self._without_mean(volumes * self._centered(rhs))
            return self._centered(u)
        if n_loose := len(np.setdiff1d(self._pieces, self._pieces[is_fixed])):
            raise ValueError(
                f"fixed has no value on {n_loose:,} of the shape's {self._pieces.max() + 1:,} "
                "pieces, so u is undetermined there. Fix a value on each, or fit one piece alone."
            )
        if self._last_fixed is None or not np.array_equal(self._last_fixed[0], is_fixed):
            self._last_fixed = is_fixed, self._with_zeros_at(is_fixed)
        known = np.nan_to_num(fixed)[:, None]
        return known + self._last_fixed[1](volumes * rhs - self._cells.stiffness @ known)

    def _centered(self, F: Array) -> Array:
        return F - group_means(self._pieces, F, self._cells.volumes)[self._pieces]

    def _moments(self, values: Array) -> Array:
        """Sum values on the edges over each cell, by the edges' stiffness and each offset."""
        weights = self._cells.edges.data * self._offsets.T
        return np.stack(
            [group_sums(self._starts, len(self._pieces), each, values) for each in weights], 1
        )

    @cached_property
    def _offsets(self) -> Array:
        """Each edge in the tangent plane of its start."""
        cells = self._cells
        offsets = np.empty((cells.edges.nnz, cells.dimension))
        for part in batched(cells.edges.nnz, 1 + _EDGES_AT_ONCE // cells.positions.shape[1]):
            starts = self._starts[part]
            vectors = cells.positions[cells.edges.indices[part]] - cells.positions[starts]
            offsets[part] = (vectors[:, None] @ cells.frames[starts])[:, 0]
        return offsets

    @cached_property
    def _inverse_moments(self) -> Array:
        moments = self._moments(self._offsets)
        ridges = _RIDGE * np.trace(moments, axis1=1, axis2=2) + TINY
        return np.linalg.inv(moments + ridges[:, None, None] * np.eye(self._cells.dimension))

    @cached_property
    def _without_mean(self) -> Solve:
        """Solves for a right side that sums to 0 on each piece, up to a constant on each."""
        is_pinned = np.zeros(len(self._pieces), dtype=bool)
        is_pinned[group_maxima(self._pieces, self._pieces.max() + 1, self._cells.volumes)[1]] = True
        return self._with_zeros_at(is_pinned)

    def _with_zeros_at(self, is_fixed: Array) -> Solve:
        free = diagonal(1.0 - is_fixed)
        size = len(is_fixed)
        n_values = 150 * size if self._cells.dimension < 3 else 40 * size ** (4 / 3)
        require_memory(n_values, f"Factorizing the Laplacian of {size:,} points", "Use fewer.")
        solve = factorize(free @ self._cells.stiffness @ free + diagonal(1.0 * is_fixed))
        return lambda B: solve(free @ B)
