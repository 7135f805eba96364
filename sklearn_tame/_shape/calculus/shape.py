"""A fitted shape's methods, on its training rows and at any others."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from sklearn_tame._core.data.rows import Chunk
from sklearn_tame._core.graph.interpolation import NearestRows
from sklearn_tame._core.kernels.kernel import Centers
from sklearn_tame._core.runtime.arrays import Array, Matrix, batched, dense, norms, take_rows
from sklearn_tame._core.runtime.records import record
from sklearn_tame._shape.calculus.calculus import Calculus
from sklearn_tame._shape.calculus.geodesics import Paths
from sklearn_tame._shape.calculus.laplacian import VoronoiLaplacian
from sklearn_tame._shape.calculus.pointwise import pointwise_laplacian
from sklearn_tame._shape.voronoi.model import VoronoiModel
from sklearn_tame._shape.voronoi.volumes import FiniteVolumes

_ROWS_AT_ONCE = 2**13


@record
class Shape:
    """Small pieces keep their cells in what is local, and have none in the matrices or solve."""

    _cells: FiniteVolumes
    _density: Array | None
    _model: VoronoiModel
    _data: Chunk
    _is_before_format_5: bool  # when small pieces took eigenvalues, and apply was the flux

    @cached_property
    def laplacian(self) -> VoronoiLaplacian:
        """The operator whose eigenpairs were fitted."""
        main = self._cells.without_small_components()
        is_whole = main is self._cells or self._is_before_format_5
        return self._whole if is_whole else self._operator(main)

    def apply(self, F: Array, X: Matrix | None) -> Array:
        cells = self._cells
        whole = self._whole
        logs = None if self._density is None else np.log(cells.at_cells(self._density))
        if cells.points.shape[0] < np.count_nonzero(is_placed := cells.inverse_index >= 0):
            # The mean value of a cell's near copies belongs to their mean position.
            offsets = self._offsets(self._data.X, cells.inverse_index) * is_placed[:, None]
            cells = replace(cells, positions=cells.positions + whole.mean @ offsets)
        means = whole.mean @ F
        stiffness = whole.cells.stiffness
        fitted = pointwise_laplacian(cells, means, logs)
        fluxes = stiffness @ (means - means.mean(axis=0)) / whole.cells.volumes[:, None]
        # The cubic is right for a smooth function, and the flux for one that the cells made, such
        # as an eigenfunction. Each turns the other kind into noise, so the smoother result is
        # right.
        roughness = [(values * (stiffness @ values)).sum(axis=0) for values in (fitted, fluxes)]
        values = np.where(np.greater_equal(*roughness) | self._is_before_format_5, fluxes, fitted)
        return cells.in_units(whole.at(values, X), -2)

    def heat(self, u0: Array, time: float) -> Array:
        return self._whole.heat(u0, time)

    def gradient(self, F: Array, X: Matrix | None) -> Array:
        """Return an array of shape (rows, features, functions)."""
        vectors = self._cells.frames @ self._plain_calculus.gradient(self._whole.mean @ F)
        values = self._whole.at(vectors.reshape(len(vectors), -1), X)
        return self._cells.in_units(values, -1).reshape(-1, *vectors.shape[1:])

    def solve(self, rhs: Array, fixed: Array, X: Matrix | None) -> Array:
        laplacian = self.laplacian
        known = np.flatnonzero(~np.isnan(fixed))
        count = len(laplacian.cells.volumes)
        # A value on a small piece says nothing of the shape. One on a stray holds at the nearest
        # cell.
        used = known[
            (laplacian.cells.inverse_index[known] >= 0) | (self._cells.inverse_index[known] < 0)
        ]
        places = laplacian.nearest_cells(used)
        with np.errstate(invalid="ignore"):  # a cell with no fixed row is free
            at_cells = np.bincount(places, fixed[used], count) / np.bincount(places, None, count)
        u = self._calculus.solve(laplacian.cells.in_units(laplacian.mean @ rhs, 2), at_cells)
        return laplacian.at(u, X)

    def geodesic_distance(self, sources: Array, X: Matrix | None) -> Array:
        cells = self._cells
        training = self._data.X
        starts = self._whole.nearest_cells(sources)
        origins = take_rows(training, sources)
        at_cells = self._paths.from_sources(starts, norms(self._offsets(origins, starts)))
        rows = training if X is None else X
        distances = at_cells[cells.inverse_index] if X is None else np.empty(rows.shape[0])
        others = np.flatnonzero(cells.inverse_index < 0) if X is None else np.arange(rows.shape[0])
        for part in batched(others, _ROWS_AT_ONCE):
            some = take_rows(rows, part)
            nearest = self._whole.model.nearest_rows.nearest(some, 1)[1][:, 0]
            distances[part] = self._paths.beyond(at_cells, nearest, self._offsets(some, nearest))
        # Denoising has moved the ends of each path, which must not let it beat the straight line.
        straight = NearestRows.euclidean(origins).nearest(rows, 1)[0][:, 0]
        return np.where(straight > 0, np.maximum(cells.in_units(distances, 1), straight), 0)

    def _offsets(self, X: Matrix, places: Array) -> Array:
        points = dense(take_rows(self._cells.points, places))
        return np.subtract(dense(X), points, dtype=float) / self._cells.unit

    def _operator(self, cells: FiniteVolumes) -> VoronoiLaplacian:
        on_cells = replace(self._model, centers=Centers(cells.points))
        return VoronoiLaplacian(cells.under(self._density), on_cells, self._data)

    @cached_property
    def _whole(self) -> VoronoiLaplacian:
        return self._operator(self._cells)

    @cached_property
    def _calculus(self) -> Calculus:
        return Calculus(self.laplacian.cells)

    @cached_property
    def _plain_calculus(self) -> Calculus:
        return Calculus(self._cells)

    @cached_property
    def _paths(self) -> Paths:
        return Paths(self._cells)
