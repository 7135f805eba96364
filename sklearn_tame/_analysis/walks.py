"""The random walk P f(x) = sum_j K(x, x_j) c_j f_j / sum_j K(x, x_j) c_j, on the training rows.

Every operator here is D (I - P) for some rate D, up to a change of variable. The walk moves
among states: the distinct rows after an exact fit, cells after the cells solver, and all rows,
under the low-rank kernel, after the low-rank solver.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.linalg import eigh

from sklearn_tame._data.measure import as_measure
from sklearn_tame._data.rows import Chunk, Rows
from sklearn_tame._kernels.binding import training_matrix
from sklearn_tame._kernels.definition import Centers
from sklearn_tame._kernels.spatial import PointIndex
from sklearn_tame._kernels.stored import KernelMatrix
from sklearn_tame._nystrom import DEGREE, PSI, NystromModel, Values, blend
from sklearn_tame._solvers.bisection import group_sums
from sklearn_tame._solvers.cells import cell_damping
from sklearn_tame._solvers.partition import Cells
from sklearn_tame._solvers.pieces import LINK_ROUNDING
from sklearn_tame._threads import Workers
from sklearn_tame._typing import Array, Matrix


class Walk:
    """A walk on states, and its extension to any row."""

    def __init__(
        self,
        model: NystromModel,
        K: "KernelMatrix | LowRankMatrix",
        data: Chunk,
        place: Array,
        workers: Workers,
        damping: Array | float = 1.0,
    ) -> None:
        """``place`` gives each row's state, or -1. ``model`` lends its kernel and its centers."""
        self._model, self._K, self.data, self.place, self.workers = model, K, data, place, workers
        self._placed = np.flatnonzero(place >= 0)
        self.weights = np.bincount(place[self._placed], data.weights[self._placed], K.shape[0])
        self._masses = self.weights * damping
        density = damping * (K @ self._masses)
        self._density = np.where(density > 0, density, np.inf)
        self.correction = self._density**-model.alpha * (density > 0)  # 1 / q^alpha
        self._sources = self._masses * self.correction
        self._sums = K @ self._sources if model.alpha else density / damping
        self.degree = damping * self.correction * np.maximum(self._sums, 0)

    def restrict(self, values: Array) -> Array:
        """Return the mean of the rows' values in each state."""
        states = self.place[self._placed]
        shares = self.data.weights[self._placed] / self.weights[states]
        return group_sums(states, len(self.weights), shares, values[self._placed])

    def step(self, F: Array) -> Array:
        """Return P F on the states."""
        return (
            self._K
            @ (self._sources[:, None] * F)
            / np.where(self.degree > 0, self._sums, np.inf)[:, None]
        )

    def average(self, F: Array, X: Matrix | None = None) -> Values:
        """Return P F, q and p at any rows. None means the training rows."""
        columns = np.column_stack([self._masses, self._sources, self._sources[:, None] * F])
        return self._extension(columns).evaluate(self.data.X if X is None else X, self.workers)

    @cached_property
    def row_log_degree(self) -> Array:
        return self.average(np.empty((len(self.weights), 0))).log_degree

    def _extension(self, columns: Array) -> NystromModel:
        return replace(self._model, coefficients=columns)


class ExactWalk(Walk):
    """The states are the distinct rows, so the stored matrix serves the training rows."""

    def average(self, F: Array, X: Matrix | None = None) -> Values:
        if X is not None:
            return super().average(F, X)
        with np.errstate(divide="ignore"):  # an isolated row has q = p = 0
            logs = np.log([np.where(self.degree > 0, self._density, 0), self.degree])
        values = Values(self.step(F)[self.place], *logs[:, self.place])
        others = np.flatnonzero(self.place < 0)
        if len(others):
            for whole, part in zip(values, super().average(F, self.data.X[others]), strict=True):
                whole[others] = part
        return values


class LowRankMatrix:
    """K(X, S) K(S, S)^-1 K(S, X), for landmarks S."""

    def __init__(self, model: NystromModel, X: Matrix, workers: Workers) -> None:
        self.shape = (X.shape[0],) * 2
        self.to_landmarks = KernelMatrix(model.tiled, X, workers)
        self.between = model.kernel.matrix(model.centers.points, model.centers.points)
        values, vectors = eigh(self.between)
        kept = values > 1e-15 * values[-1]
        self._whitening = vectors[:, kept] / np.sqrt(values[kept])

    def coefficients(self, V: Array) -> Array:
        return self._whitening @ (self._whitening.T @ self.to_landmarks.transposed_product(V))

    def __matmul__(self, V: Array) -> Array:
        return (self.to_landmarks @ self.coefficients(V.reshape(len(V), -1))).reshape(V.shape)


class LowRankWalk(Walk):
    _K: LowRankMatrix

    def _extension(self, columns: Array) -> NystromModel:
        coefficients, fallback = self._K.coefficients(columns), self._model.fallback
        if fallback is not None:
            sums = self._K.between @ coefficients
            at_landmarks = (
                sums[:, PSI] / np.where(sums[:, DEGREE] > 0, sums[:, DEGREE], np.inf)[:, None]
            )
            fallback = np.hstack([fallback[:, :3], fallback[:, 2:3] * at_landmarks])
        return replace(self._model, coefficients=coefficients, fallback=fallback)


def make_walk(model: NystromModel, solver: str, rows: Rows, workers: Workers) -> Walk:
    """Return the walk that is as accurate as the fit."""
    if solver == "exact":
        return exact_walk(model, rows, workers, model.centers)
    if solver == "cells":
        return cell_walk(model, rows, model.centers.points, workers)
    data = rows.whole()
    K, trusted = LowRankMatrix(model, data.X, workers), data.weights > 0
    if model.fallback is not None:  # rows beyond the landmarks' reach receive, but do not give
        trusted &= blend(K.to_landmarks @ model.rescaled(np.empty(0)).summands[0], 0.0)[1] == 1
    return LowRankWalk(model, K, data, np.where(trusted, np.arange(len(trusted)), -1), workers)


def exact_walk(
    model: NystromModel, rows: Rows, workers: Workers, centers: Centers | None = None
) -> Walk:
    data = rows.whole()
    measure = as_measure(data, model.kernel)
    centers = centers or Centers(measure.points)
    K = training_matrix(model.kernel, centers, measure.X, workers)[1]
    model = replace(model, centers=centers, fallback=None, single_precision=False)
    return ExactWalk(model, K, data, measure.place, workers)


def cell_walk(model: NystromModel, rows: Rows, landmarks: Array, workers: Workers) -> Walk:
    """Return the walk on the cells of rows that share a nearest landmark."""
    data = rows.whole()
    nearest = PointIndex(landmarks).nearest(data.X, 1, workers)[1][:, 0]
    cells = Cells.of_rows(data, 0).merge(nearest, len(landmarks))
    place = np.where(data.weights > 0, np.cumsum(cells.masses > 0)[nearest] - 1, -1)
    cells = cells.select(cells.masses > 0)
    centers = Centers(cells.centroids)
    K = training_matrix(model.kernel, centers, cells.centroids, workers, LINK_ROUNDING)[1]
    damping = cell_damping(model.kernel, cells, workers)
    return Walk(replace(model, centers=centers, fallback=None), K, data, place, workers, damping)
