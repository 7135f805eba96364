"""What a fitted point-cloud Laplacian computes, whichever way it was found."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator

from sklearn_tame._analysis.heat import walk_heat
from sklearn_tame._analysis.laplacian import JumpRate, apply_laplacian, walk_laplacian
from sklearn_tame._analysis.pseudotime import read_positions
from sklearn_tame._core.data.rows import require_gathered
from sklearn_tame._core.data.validation import one_a_row
from sklearn_tame._core.runtime.arrays import Array, Data, Matrix
from sklearn_tame._core.runtime.parameters import require_number
from sklearn_tame._core.solvers.model import Model
from sklearn_tame._embedding.eigenfunctions import EigenfunctionTransformer
from sklearn_tame._shape.calculus.shape import Shape
from sklearn_tame._shape.voronoi.model import VoronoiModel
from sklearn_tame._shape.voronoi.stored import cells_of_stored
from sklearn_tame._shape.voronoi.volumes import FiniteVolumes
from sklearn_tame._shape.weak_form.calculus import WeakCalculus
from sklearn_tame._shape.weak_form.solver import WeakModel


class CloudCalculus(EigenfunctionTransformer):
    """The methods that apply the operator, invert it, or follow its heat flow."""

    operator_: str
    intrinsic_dim_: int
    t_: float
    measure_: Any
    _density: Array | None = None
    _cells: FiniteVolumes | None = None
    _fitted: ClassVar = {"_density": None, "_cells": FiniteVolumes}

    def gradient(self, f: Data | Callable, X: Data | None = None) -> Array:
        """Return the gradient of f along the shape. A fit with a kernel has none.

        Parameters
        ----------
        f : array-like of shape (n_samples,) or (n_samples, r), or callable
            The values on the training rows, or a function of an array of rows.
        X : {array-like, sparse matrix} of shape (n_rows, n_features), default=None
            Where to evaluate it. None means the training rows.

        Returns
        -------
        ndarray of shape (n_rows, n_features) or (n_rows, n_features, r)
            A vector in the input space for each row, which is tangent to the shape.
        """
        shape = self._calculus("gradient")
        signal = self._signal("gradient", "f", f)
        vectors = shape.gradient(signal.training, self._points(X, "gradient"))
        return vectors[..., 0] if signal.is_vector else vectors

    def geodesic_distance(self, source: Data, X: Data | None = None) -> Array:
        """Return the distance along the shape to the nearest source. This needs Voronoi cells.

        It is the shortest path in straight steps between nearby cells, and is never shorter than
        the straight line. A row off the shape adds its distance from it.

        Parameters
        ----------
        source : int, array-like of int, or boolean mask
            The positions of the training rows from which to measure.
        X : {array-like, sparse matrix} of shape (n_rows, n_features), default=None
            Where to evaluate it. None means the training rows.

        Returns
        -------
        ndarray of shape (n_rows,)
            The distances. They are ``inf`` on a piece with no source, and ignore ``density``.
        """
        shape = self._shape("geodesic_distance")
        sources = read_positions("source", source, len(self.measure_))
        return shape.geodesic_distance(sources, self._points(X, "geodesic_distance"))

    def solve(
        self, rhs: Data | Callable = 0, fixed: Data | None = None, X: Data | None = None
    ) -> Array:
        """Solve L u = rhs, with some values of u given. A fit with a kernel cannot.

        With 0 fixed on one region and 1 on another, u is the committor: the chance that the
        diffusion reaches the second first. Calls that fix the same rows share a factorization.

        Parameters
        ----------
        rhs : float, array-like of shape (n_samples,) or (n_samples, r), or callable, default=0
            The right side on the training rows. L is -div grad, so it is positive.
        fixed : array-like of shape (n_samples,), default=None
            The values of u, and NaN wherever it is free. With nothing fixed, the mean of ``rhs``
            on each piece is removed, and u has mean 0 in ``measure_``.
        X : {array-like, sparse matrix} of shape (n_rows, n_features), default=None
            Where to evaluate u. None means the training rows.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, r)
            The solution.
        """
        shape = self._calculus("solve")
        size = len(self.measure_)
        rhs = np.full(size, rhs) if np.isscalar(rhs) else rhs
        signal = self._signal("solve", "rhs", rhs)
        fixed = one_a_row(
            "fixed", np.full(size, np.nan) if fixed is None else fixed, size, "allow-nan"
        )
        u = shape.solve(signal.training, fixed, self._points(X, "solve"))
        if X is None:
            u = np.where(np.isnan(fixed)[:, None], u, fixed[:, None])
        return signal.shaped(u)

    def apply(self, f: Data | Callable, X: Data | None = None) -> Array:
        """Return L f, at the training rows or anywhere in the ambient space.

        L divides a small difference by t, which magnifies a solver's error. So after an
        approximate fit the sums are refined until they agree with true kernel rows within
        ``tol``, in root mean square, or a ``ConvergenceWarning`` gives the error.

        With "voronoi", this is the true Laplacian of a cubic that is fitted to f around each
        point, or else the cells' own flux if that is smoother, as it is for an eigenfunction. Each
        column makes that choice by itself. In the weak form, f stands for its best fit in the
        basis. Give a noisy f to :meth:`heat` first.

        Parameters
        ----------
        f : array-like of shape (n_samples,) or (n_samples, r), or callable
            The values on the training rows, or a function of an array of rows.
        X : {array-like, sparse matrix} of shape (n_rows, n_features), default=None
            Where to evaluate L f, which needs a callable ``f``. None means the training rows.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, r)
            The values of L f.
        """
        signal = self._signal("apply", "f", f, X)
        if not self._has_kernel:
            return signal.shaped(self._calculus("apply").apply(signal.training, signal.X))
        walk = self._checked_walk("apply", signal)
        return signal.shaped(apply_laplacian(walk, self._rate, signal))

    def smoothness(self, f: Data | Callable) -> Any:
        """Return <f, L f> in ``measure_``, which estimates the mean of the squared gradient.

        With "voronoi" L is :meth:`laplacian`. With a kernel it has the accuracy of :meth:`apply`.

        Parameters
        ----------
        f : array-like of shape (n_samples,) or (n_samples, r), or callable
            The values on the training rows, or a function of an array of rows.

        Returns
        -------
        float or ndarray of shape (r,)
            One value for each function. A constant gives 0.
        """
        signal = self._signal("smoothness", "f", f)
        measure = np.asarray(self.measure_)
        values = signal.shaped(signal.training - measure @ signal.training)
        if not self._has_kernel:
            return measure @ (values * (self.laplacian() @ values))
        return measure @ (values * self.apply(values))

    def heat(self, u0: Data | Callable, time: float) -> Array:
        """Return exp(-time L) u0 at the training rows.

        The whole spectrum takes part, and not only the fitted pairs. The result is right to
        about 1e-8 after an exact fit, and to about ``tol`` after an approximate one.

        Parameters
        ----------
        u0 : array-like of shape (n_samples,) or (n_samples, r), or callable
            The values at time 0 on the training rows, or a function of an array of rows.
        time : float
            Any time >= 0. For "voronoi" and "laplace_beltrami" its unit is a squared length.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, r)
            The solution at that time.
        """
        require_number("time", time, 0)
        signal = self._signal("heat", "u0", u0)
        if self._has_kernel:
            walk = self._spectrum.walk("heat")
            return signal.shaped(walk_heat(walk, self._rate, signal.training, time))
        return signal.shaped(self._calculus("heat").heat(signal.training, time))

    def laplacian(self) -> LinearOperator:
        """Return L on the training rows, without forming it.

        In general this is not a symmetric matrix: it is
        self-adjoint in ``measure_``. After an approximate fit, it is refined until it acts on
        the fitted eigenfunctions as true kernel rows do, within ``tol``.

        Returns
        -------
        LinearOperator of shape (n_samples, n_samples)
            The operator L.
        """
        if not self._has_kernel:
            return self._calculus("laplacian").laplacian
        return walk_laplacian(self._checked_walk("laplacian"), self._rate)

    def stiffness_and_mass(self) -> tuple[sp.csr_array, sp.csr_array]:
        """Return the sparse pair with L = mass^-1 stiffness. This needs the Voronoi operator.

        The eigenpairs solve stiffness psi = mu mass psi. Copies of a point share its cell's mass.
        A stray, or a row of zero weight, has no cell, and gets a billionth of the nearest one.

        Returns
        -------
        stiffness : csr_array of shape (n_samples, n_samples)
            It is symmetric and positive semidefinite, and its rows sum to 0.
        mass : csr_array of shape (n_samples, n_samples)
            It is diagonal, and sums to ``volume_`` less that of any small pieces.
        """
        return self._shape("stiffness_and_mass").laplacian.matrices()

    def _shape(self, method: str) -> Shape:
        if not isinstance(model := self._spectrum.model, VoronoiModel):
            raise ValueError(
                f"{method} needs Voronoi cells, and this fit has operator_={self.operator_!r}. "
                "Fit a curve, a surface or a solid with operator='voronoi'."
            )
        rows = self._kept.gathered(method)

        def build() -> Shape:
            cells = self._cells or cells_of_stored(rows, model, self._density, self.measure_)
            return Shape(cells, self._density, model, rows.whole(), self._cells is None)

        return self._kept.once("shape", build)

    def _calculus(self, method: str) -> Shape | WeakCalculus:
        kept = self._kept
        model = self._model
        if isinstance(model, WeakModel):
            data = kept.gathered(method).whole()._replace(weights=np.asarray(self.measure_))
            return kept.once("calculus", partial(WeakCalculus, model, data))
        if self._has_kernel:
            raise ValueError(
                f"{method} needs Voronoi cells or the weak form, and this fit has a kernel. Leave "
                "bandwidth, t, bandwidth_scale and solver at their defaults, with operator='auto'."
            )
        return self._shape(method)

    @property
    def _has_kernel(self) -> bool:
        return type(self._spectrum.model) is Model

    def _points(self, X: Data | None, method: str) -> Matrix | None:
        return None if X is None else require_gathered(self._read(X), method).whole().X

    @property
    def _rate(self) -> JumpRate:
        """D / t, in L = (D / t) (I - P)."""
        log_factor = -np.log(self.t_)
        if self.operator_ == "unnormalized":  # in the other two, the constant of G cancels
            log_factor -= self._log_gaussian_volume
        return JumpRate(log_factor, with_degree=self.operator_ != "laplace_beltrami")

    @property
    def _log_gaussian_volume(self) -> float:
        return self.intrinsic_dim_ / 2 * np.log(4 * np.pi * self.t_)
