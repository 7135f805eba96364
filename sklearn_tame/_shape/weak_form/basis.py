"""The basis, and the two quadratic forms on it.

With centers z_j and a width s, b_j(x) is the Gaussian exp(-|x - z_j|^2 / 2s^2) over the sum of all.
That makes the basis nearly flat across a manifold. With c(x) = sum_j b_j z_j, the gradient of b_j
is b_j (z_j - c) / s^2. The forms are

    stiffness = sum_i w_i grad b(x_i) grad b(x_i)^T,      mass = sum_i w_i b(x_i) b(x_i)^T.
"""

import numpy as np
from scipy.linalg import eigh

from sklearn_tame._core.neighbors.euclidean import SquaredDistances
from sklearn_tame._core.runtime.arrays import Array, Matrix, batches_of, positive_or, squared_norms
from sklearn_tame._core.solvers.model import reciprocals

# Products of smaller values would be subnormal, which is many times slower.
_LOWEST_LOG = -100


class GaussianBasis:
    def __init__(self, centers: Array, width: float) -> None:
        self.centers = centers
        self.width = width
        self._offsets = (centers - centers.mean(axis=0)) / width
        # However many features there are, the centers span no more axes than their number.
        self._Z = np.transpose(np.linalg.qr(self._offsets.T, mode="r"))
        self._squares = SquaredDistances(centers)

    def __call__(self, X: Matrix) -> Array:
        logs = self._squares(X) / (-2 * self.width**2)
        logs -= logs.max(axis=1, keepdims=True)
        B = np.exp(logs.clip(min=_LOWEST_LOG, out=logs), out=logs)
        B /= B.sum(axis=1, keepdims=True)
        return B

    def forms(self, X: Matrix, weights: Array) -> Array:
        """Return the stiffness and the mass of some rows.

        2 (z_i - c) . (z_j - c) = |z_i - c|^2 + |z_j - c|^2 - |z_i - z_j|^2, so two products do.
        """
        forms = np.zeros((2, len(self._Z), len(self._Z)))
        for part in batches_of(len(weights), 4 * len(self._Z)):
            B = self(X[part])
            means = B @ self._Z
            squares = squared_norms(self._Z) - 2 * means @ self._Z.T + squared_norms(means)[:, None]
            B *= np.sqrt(weights[part])[:, None]
            forms += (squares * B).T @ B, B.T @ B
        spread, mass = forms
        stiffness = spread + spread.T - SquaredDistances(self._Z)(self._Z) * mass
        return np.stack([stiffness / (2 * self.width**2), mass])

    def gradients(self, X: Matrix, coefficients: Array) -> Array:
        """Return those of some combinations, with shape (rows, features, combinations)."""
        B = self(X)
        terms = (B * (column - B @ column[:, None]) for column in coefficients.T)
        return np.stack([each @ self._offsets for each in terms], axis=2) / self.width


def least_pairs(forms: Array, ridge: float, count: int) -> tuple[Array, Array]:
    """Solve stiffness v = mu mass v, without the constant. Each function has mean square 1.

    The mass is nearly singular, so this finds the largest 1 / mu. The ridge is relative to the
    stiffness' diagonal. A pair that is lost to rounding has an infinite mu, and is zero.
    """
    stiffness, covariance = _covariance_forms(forms)
    stiffness = stiffness + ridge * stiffness.diagonal().mean() * np.eye(size := len(stiffness))
    inverses, vectors = eigh(covariance, stiffness, subset_by_index=[size - count, size - 1])
    inverses = inverses[::-1]
    vectors = vectors[:, ::-1]
    rates = reciprocals(inverses / inverses[0]) / inverses[0]
    vectors = vectors * np.sqrt(rates)
    means = forms[1].sum(axis=0) @ vectors / forms[1].sum()
    return positive_or(rates, np.inf), vectors - means


def _covariance_forms(forms: Array) -> tuple[Array, Array]:
    """Return the stiffness and the basis' covariance, for weights that sum to 1."""
    stiffness, mass = forms / forms[1].sum()
    means = mass.sum(axis=0)
    return stiffness, mass - np.outer(means, means)


def rayleigh_quotients(forms: Array, vectors: Array) -> Array:
    energies, variances = (
        (vectors * (form @ vectors)).sum(axis=0) for form in _covariance_forms(forms)
    )
    return np.abs(energies / variances)


def widest(centers: Array) -> float:
    """Return twice the centers' spread. At that width the basis is all but the polynomials."""
    return float(2 * np.sqrt(centers.var(axis=0).sum()))
