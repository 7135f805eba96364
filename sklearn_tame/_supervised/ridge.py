"""Least squares with a cost on each squared coefficient."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import svd

from sklearn_tame._core.arrays import Array, group_sums
from sklearn_tame._core.data.duplicates import merge_copies


class Ridge(NamedTuple):
    error: float  # the mean squared error when each row is left out in turn
    coefficients: Array
    intercept: Array
    regularization: float


def penalized_least_squares(
    E: Array, Y: Array, weights: Array, costs: Array, regularization: float | None
) -> Ridge:
    """Minimize mean((Y - b - E a)^2) + regularization sum(costs a^2).

    With None, the regularization is the one of least leave-one-out error.
    """
    first, place, masses = merge_copies(E, weights)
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
    squares, projections = values**2, basis.T @ rest
    room = 1 - masses - (free_basis**2).sum(axis=1)
    # A row that alone decides a free coefficient cannot be predicted from the others.
    alone = room < 1e-6

    def error(weight: float) -> float:
        kept = squares / (squares + weight)
        residuals = rest - basis @ (kept[:, None] * projections)
        residuals /= np.maximum(room - basis**2 @ kept, 1e-12)[:, None]
        return float((residuals[~alone] ** 2).sum() + (Y[alone] ** 2).sum())

    if regularization is None:
        regularization = _least(error, squares)

    coefficients = np.zeros((E.shape[1], Y.shape[1]))
    shrunk = (values / (squares + regularization))[:, None] * projections
    coefficients[~free] = scales[:, None] * (axes.T @ shrunk)
    coefficients[free] = free_axes.T @ (
        free_basis.T @ (Y - E @ coefficients) / free_values[:, None]
    )
    return Ridge(
        error(regularization), coefficients, mean_y - mean_e @ coefficients, regularization
    )


def _svd(matrix: Array, rounding: float) -> tuple[Array, Array, Array]:
    if not matrix.size:
        return matrix[:, :0], np.empty(0), matrix[:0]
    left, values, right = svd(matrix, full_matrices=False, lapack_driver="gesvd")
    kept = values > rounding
    return left[:, kept], values[kept], right[kept]


def _least(error: Callable[[float], float], squares: Array) -> float:
    """Search the range over which the regularization changes the fit."""
    if not len(squares):
        return 0.0
    candidates = np.geomspace(1e-3 * np.median(squares), 10 * squares[0], 40)
    errors = np.array([error(candidate) for candidate in candidates])
    return float(candidates[np.argmax(errors <= errors.min() * (1 + 1e-6))])
