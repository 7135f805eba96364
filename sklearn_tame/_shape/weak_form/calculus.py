"""Calculus in the weak form. A function on the rows stands for its best fit in the basis."""

from collections.abc import Callable
from functools import partial
from operator import add
from typing import Any

import numpy as np

from sklearn_tame._analysis.laplacian import SelfAdjoint
from sklearn_tame._core.data.rows import Chunk
from sklearn_tame._core.runtime.arrays import Array, Matrix, batches_of, ratio
from sklearn_tame._core.runtime.threads import thread_map, thread_reduce
from sklearn_tame._shape.weak_form.basis import (
    GaussianBasis,
    least_pairs,
    rayleigh_quotients,
    widest,
)
from sklearn_tame._shape.weak_form.solver import NEAR_TIE, RIDGES, WeakModel

# Against the whole of the energy, a fixed value's squared error weighs this much.
_PENALTY = 1e3


class WeakCalculus:
    """The fitted width may be too narrow for a smooth function. So each takes the one that fits it.

    The data's weights are those in which L is self-adjoint.
    """

    def __init__(self, model: WeakModel, data: Chunk) -> None:
        centers = model.centers.points
        widths = np.geomspace(model.kernel.bandwidth, widest(centers), 3)
        bases = (GaussianBasis(centers, width) for width in widths)
        ridges = model.ridge, RIDGES[1], RIDGES[1]
        self._bases = [_Eigenbasis(*each, data) for each in zip(bases, ridges, strict=True)]
        self.solve = self._bases[0].solve
        self.laplacian = SelfAdjoint(partial(self._bases[0].apply, X=None), data.weights)
        self.apply = partial(self._in_best_basis, _Eigenbasis.apply)
        self.heat = partial(self._in_best_basis, _Eigenbasis.heat)
        self.gradient = partial(self._in_best_basis, _Eigenbasis.gradient)

    def _in_best_basis(self, method: Callable[..., Array], F: Array, argument: Any) -> Array:
        misfits = np.array([basis.misfits(F) for basis in self._bases])
        # Bases that differ in their ridge alone fit equally well, and rounding must not choose.
        best = (misfits <= (1 + NEAR_TIE) * misfits.min(axis=0)).argmax(axis=0)
        used, places = np.unique(best, return_inverse=True)
        return np.choose(places, [method(self._bases[number], F, argument) for number in used])


class _Eigenbasis:
    """All eigenfunctions that a basis holds, among which L is diagonal."""

    def __init__(self, basis: GaussianBasis, ridge: float, data: Chunk) -> None:
        self._basis = basis
        self._data = data
        forms = basis.forms(data.X, data.weights)
        rates, vectors = least_pairs(forms, ridge, len(basis.centers) - 1)
        is_alive = np.isfinite(rates)
        vectors = vectors[:, is_alive]
        self._rates = np.r_[0, rates[is_alive]][:, None]
        # The ridge inflates the last rates so far that L would turn rounding into noise.
        self._true_rates = np.r_[0, rayleigh_quotients(forms, vectors)][:, None]
        self._vectors = np.column_stack([np.ones(len(vectors)), vectors])

    def misfits(self, F: Array) -> Array:
        """Those within rounding tie, so that the fitted basis keeps its own functions."""
        errors = self._data.weights @ (F - self._at(self._expand(F), None)) ** 2
        return errors.clip(1e-12 * F.var(0))

    def apply(self, F: Array, X: Matrix | None) -> Array:
        return self._at(self._true_rates * self._expand(F), X)

    def heat(self, u0: Array, time: float) -> Array:
        """What the basis cannot hold is rougher than all that it can, and dies as soon."""
        remaining = np.exp(-time * self._rates)
        return remaining[-1] * u0 + self._at((remaining - remaining[-1]) * self._expand(u0), None)

    def gradient(self, F: Array, X: Matrix | None) -> Array:
        coefficients = self._vectors @ self._expand(F)
        return self._in_parts(partial(self._basis.gradients, coefficients=coefficients), X)

    def solve(self, rhs: Array, fixed: Array, X: Matrix | None) -> Array:
        """Minimize the energy, with the fixed values as a penalty."""
        known = np.flatnonzero(~np.isnan(fixed))
        loads = self._expand(rhs)
        if not len(known):
            return self._at(ratio(loads, self._rates), X)
        values = self._in_parts(lambda rows: self._basis(rows) @ self._vectors, self._data.X[known])
        pulls = values.T * (_PENALTY * self._rates[1] / len(known))
        matrix = np.diag(self._rates[:, 0]) + pulls @ values
        u = self._at(np.linalg.solve(matrix, loads + pulls @ fixed[known, None]), X)
        # The maximum principle: only a source can take u beyond the fixed values.
        lowest = np.where((rhs >= 0).all(axis=0), fixed[known].min(), -np.inf)
        highest = np.where((rhs <= 0).all(axis=0), fixed[known].max(), np.inf)
        return u.clip(lowest, highest)

    def _expand(self, F: Array) -> Array:
        X, weights, _ = self._data
        sums = thread_reduce(
            lambda part: self._basis(X[part]).T @ (weights[part, None] * F[part]),
            batches_of(len(weights), len(self._vectors)),
            add,
        )
        return self._vectors.T @ sums

    def _at(self, expansion: Array, X: Matrix | None) -> Array:
        coefficients = self._vectors @ expansion
        return self._in_parts(lambda rows: self._basis(rows) @ coefficients, X)

    def _in_parts(self, function: Callable[[Matrix], Array], X: Matrix | None) -> Array:
        X = self._data.X if X is None else X
        parts = batches_of(X.shape[0], len(self._vectors))
        return np.concatenate(thread_map(lambda part: function(X[part]), parts))
