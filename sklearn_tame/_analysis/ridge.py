"""Least squares with a cost on each squared coefficient."""

import numpy as np
from scipy.linalg import svd

from sklearn_tame._data.duplicates import distinct_rows
from sklearn_tame._solvers.bisection import group_sums
from sklearn_tame._typing import Array


def penalized_least_squares(
    E: Array, Y: Array, weights: Array, costs: Array, regularization: float | None
) -> tuple[Array, Array, float]:
    """Minimize mean((Y - b - E a)^2) + regularization sum(costs a^2). Return a, b and that weight.

    With None, the regularization is the one of least leave-one-out error.
    """
    # Copies of a row are left out together, or they would predict one another.
    first, place = distinct_rows(E)
    masses = np.bincount(place, weights)
    E, Y = E[first], group_sums(place, len(first), weights / masses[place], Y)
    masses = masses / masses.sum()
    roots, mean_e, mean_y = np.sqrt(masses)[:, None], masses @ E, masses @ Y
    rounding = 1e-8 * np.linalg.norm(roots * E)
    E, Y = roots * (E - mean_e), roots * (Y - mean_y)

    free = (costs == 0) | (regularization == 0)
    free_basis, free_values, free_axes = _svd(E[:, free], rounding)
    scales = 1 / np.sqrt(costs[~free])
    # What the free columns can fit is taken out, which leaves plain ridge regression.
    Z, rest = (M - free_basis @ (free_basis.T @ M) for M in (E[:, ~free] * scales, Y))
    basis, values, axes = _svd(Z, 1e-6 * rounding * scales.max(initial=0))
    if regularization is None:
        leverage = masses + (free_basis**2).sum(axis=1)
        regularization = _leave_one_out(basis, values**2, rest, leverage)

    coefficients = np.zeros((E.shape[1], Y.shape[1]))
    shrunk = (values / (values**2 + regularization))[:, None] * (basis.T @ rest)
    coefficients[~free] = scales[:, None] * (axes.T @ shrunk)
    coefficients[free] = free_axes.T @ (
        free_basis.T @ (Y - E @ coefficients) / free_values[:, None]
    )
    return coefficients, mean_y - mean_e @ coefficients, regularization


def _svd(matrix: Array, rounding: float) -> tuple[Array, Array, Array]:
    if not matrix.size:
        return matrix[:, :0], np.empty(0), matrix[:0]
    left, values, right = svd(matrix, full_matrices=False, lapack_driver="gesvd")
    kept = values > rounding
    return left[:, kept], values[kept], right[kept]


def _leave_one_out(basis: Array, squares: Array, Y: Array, leverage: Array) -> float:
    if not len(squares):
        return 0.0
    # A row that the free columns fit exactly says nothing about the penalty.
    telling = leverage < 1 - 1e-6
    projections, basis, Y, leverage = basis.T @ Y, basis[telling], Y[telling], leverage[telling]

    def error(regularization: float) -> float:
        kept = squares / (squares + regularization)
        residuals = Y - basis @ (kept[:, None] * projections)
        return float(((residuals / (1 - leverage - basis**2 @ kept)[:, None]) ** 2).sum())

    candidates = np.geomspace(1e-3 * np.median(squares), 10 * squares[0], 40)
    errors = np.array([error(candidate) for candidate in candidates])
    return float(candidates[np.argmax(errors <= errors.min() * (1 + 1e-6))])
