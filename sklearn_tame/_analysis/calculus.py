"""Gradients, distances along the shape and boundary problems, on the Voronoi cells."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components, dijkstra

from sklearn_tame._core.linalg.multigrid import factorize
from sklearn_tame._core.runtime.arrays import (
    Array,
    batched,
    diagonal,
    entry_rows,
    group_maxima,
    group_sums,
    norms,
    with_values,
)
from sklearn_tame._core.runtime.memory import require_memory
from sklearn_tame._core.runtime.threads import Workers
from sklearn_tame._core.voronoi.volumes import FiniteVolumes

# Heat falls by e over the root of its time. It must cross the shape without underflow.
_MOST_DECAYS = 300
# That root is this share of the mean edge. Longer rounds off the paths, and shorter follows edges.
_HEAT_LENGTH = 0.7
# A cell whose edges span fewer dimensions than the shape has no slope in the others.
_RIDGE = 1e-6
_EDGES_AT_ONCE = 2**16

Solve = Callable[[Array], Array]


class Calculus:
    """Each matrix is factorized once. Lengths are in the cells' unit."""

    def __init__(self, cells: FiniteVolumes, workers: Workers) -> None:
        self._cells = cells
        self._workers = workers
        self._starts = entry_rows(cells.edges)
        self._pieces = connected_components(cells.edges, directed=False)[1]
        self._last_fixed: tuple[Array, Solve] | None = None

    def gradient(self, F: Array) -> Array:
        """Return the slopes along the tangent axes, with shape (cells, dimension, functions)."""
        changes = F[self._cells.edges.indices] - F[self._starts]
        sums = [self._weighted_sum(axis[:, None] * changes) for axis in self._edges[0].T]
        return self._inverse_moments @ np.stack(sums, axis=1)

    def geodesic_distance(self, sources: Array) -> Array:
        """Use the heat method (Crane, Weischedel and Wardetzky, "Geodesics in heat", 2013).

        Heat from the sources falls fastest along the shortest paths. The distance is the function
        whose gradient comes closest to that direction.
        """
        is_source = np.isin(np.arange(len(self._pieces)), sources)
        # The logarithm has the same direction, and is nearly linear across a cell.
        heat = self._heat_step(is_source[:, None].astype(np.float64))
        distances = self._with_unit_slope(
            -np.log(np.maximum(heat, np.finfo(float).tiny)), is_source
        )
        counts = np.bincount(self._pieces, is_source)
        levels = np.bincount(self._pieces, is_source * distances[:, 0]) / np.maximum(counts, 1)
        distances = np.maximum(distances[:, 0] - levels[self._pieces], 0) * ~is_source
        return np.where(counts[self._pieces] > 0, distances, np.inf)

    def _with_unit_slope(self, F: Array, is_source: Array) -> Array:
        """Return the function whose gradient is nearest to F's direction, at length 1."""
        edges, (offsets, lengths) = self._cells.edges, self._edges
        directions = self.gradient(F)[..., 0]
        directions /= np.maximum(norms(directions), np.finfo(float).tiny)[:, None]
        rises = (directions[self._starts] * offsets).sum(axis=1)
        # A source has no direction of its own: every way leads off it.
        leaves, arrives = is_source[self._starts], is_source[edges.indices]
        rises = np.where(leaves | arrives, lengths * (1.0 * leaves - arrives), rises)
        flows = with_values(edges, edges.data * rises)
        return self._without_mean((flows.sum(axis=0) - flows.sum(axis=1))[:, None] / 2)

    def solve(self, rhs: Array, fixed: Array) -> Array:
        """Return u with L u = rhs where ``fixed`` is NaN, and u = fixed elsewhere."""
        volumes, is_fixed = self._cells.volumes[:, None], ~np.isnan(fixed)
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
        volumes = self._cells.volumes
        shares = volumes / np.bincount(self._pieces, volumes)[self._pieces]
        return F - group_sums(self._pieces, self._pieces.max() + 1, shares, F)[self._pieces]

    def _weighted_sum(self, values: Array) -> Array:
        """Sum values on the edges over each cell, by the edges' stiffness."""
        return group_sums(self._starts, len(self._pieces), self._cells.edges.data, values)

    @cached_property
    def _edges(self) -> tuple[Array, Array]:
        """Each edge in the tangent plane of its start, and its length in space."""
        cells = self._cells
        offsets, lengths = np.empty((cells.edges.nnz, cells.dimension)), np.empty(cells.edges.nnz)
        for part in batched(cells.edges.nnz, 1 + _EDGES_AT_ONCE // cells.positions.shape[1]):
            starts = self._starts[part]
            vectors = cells.positions[cells.edges.indices[part]] - cells.positions[starts]
            offsets[part] = (vectors[:, None] @ cells.frames[starts])[:, 0]
            lengths[part] = norms(vectors)
        return offsets, lengths

    @cached_property
    def _inverse_moments(self) -> Array:
        offsets = self._edges[0]
        moments = np.stack([self._weighted_sum(axis[:, None] * offsets) for axis in offsets.T], 1)
        ridges = _RIDGE * np.trace(moments, axis1=1, axis2=2) + np.finfo(float).tiny
        return np.linalg.inv(moments + ridges[:, None, None] * np.eye(offsets.shape[1]))

    @cached_property
    def _heat_step(self) -> Solve:
        cells, lengths = self._cells, self._edges[1]
        firsts = np.unique(self._pieces, return_index=True)[1]
        reach = dijkstra(with_values(cells.edges, lengths), indices=firsts, min_only=True).max()
        time = max(_HEAT_LENGTH * lengths.mean(), 2 * reach / _MOST_DECAYS) ** 2
        return self._factorize(diagonal(cells.volumes) + time * cells.stiffness)

    @cached_property
    def _without_mean(self) -> Solve:
        """Solves for a right side that sums to 0 on each piece, up to a constant on each."""
        is_pinned = np.zeros(len(self._pieces), dtype=bool)
        is_pinned[group_maxima(self._pieces, self._pieces.max() + 1, self._cells.volumes)[1]] = True
        return self._with_zeros_at(is_pinned)

    def _with_zeros_at(self, is_fixed: Array) -> Solve:
        free = diagonal(1.0 - is_fixed)
        solve = self._factorize(free @ self._cells.stiffness @ free + diagonal(1.0 * is_fixed))
        return lambda B: solve(free @ B)

    def _factorize(self, matrix: sp.csr_array) -> Solve:
        size = matrix.shape[0]
        n_values = 150 * size if self._cells.dimension < 3 else 40 * size ** (4 / 3)
        require_memory(n_values, f"Factorizing the Laplacian of {size:,} points", "Use fewer.")
        return factorize(matrix, self._workers)
