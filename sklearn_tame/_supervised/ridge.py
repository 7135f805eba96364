"""Least squares with a cost on each squared coefficient."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import svd

from sklearn_tame._core.arrays import Array, batched, group_sums
from sklearn_tame._core.data.duplicates import merge_copies

# The penalties to try run from this share of the median squared singular value to this multiple
# of the largest. Beyond, the fit hardly changes.
_LEAST_PENALTY, _MOST_PENALTY, _PENALTIES = 1e-3, 10, 40
# Errors this close are tied, and the first is taken, so that rounding does not choose.
_TIED = 1e-6
_VALUES_AT_ONCE = 2**20


class Ridge(NamedTuple):
    error: float  # the mean squared error when each row is left out in turn
    coefficients: Array
    intercept: Array
    regularization: float
    left_out: Array  # the prediction for each of some distinct rows, from all the others
    truth: Array  # their targets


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
    truth, E, Y = Y, roots * (E - mean_e), roots * (Y - mean_y)

    free = (costs == 0) | (regularization == 0)
    free_basis, free_values, free_axes = _svd(E[:, free], rounding)
    scales = 1 / np.sqrt(costs[~free])
    # What the free columns can fit is taken out, which leaves plain ridge regression.
    Z, rest = (M - free_basis @ (free_basis.T @ M) for M in (E[:, ~free] * scales, Y))
    basis, values, axes = _svd(Z, 1e-6 * rounding * scales.max(initial=0))
    squares, projections = values**2, basis.T @ rest
    room = 1 - masses - (free_basis**2).sum(axis=1)
    regularization, residuals = leave_one_out(
        basis, squares, projections, rest, Y, room, regularization
    )

    coefficients = np.zeros((E.shape[1], Y.shape[1]))
    shrunk = (values / (squares + regularization))[:, None] * projections
    coefficients[~free] = scales[:, None] * (axes.T @ shrunk)
    coefficients[free] = free_axes.T @ (
        free_basis.T @ (Y - E @ coefficients) / free_values[:, None]
    )
    error, intercept = float((residuals**2).sum()), mean_y - mean_e @ coefficients
    return Ridge(error, coefficients, intercept, regularization, truth - residuals / roots, truth)


def _svd(matrix: Array, rounding: float) -> tuple[Array, Array, Array]:
    if not matrix.size:
        return matrix[:, :0], np.empty(0), matrix[:0]
    left, values, right = svd(matrix, full_matrices=False, lapack_driver="gesvd")
    kept = values > rounding
    return left[:, kept], values[kept], right[kept]


def leave_one_out(
    basis: Array,
    squares: Array,
    projections: Array,
    rest: Array,
    Y: Array,
    room: Array,
    regularization: float | None,
    least: float = 0.0,
) -> tuple[float, Array]:
    """Return the penalty, which None leaves to the least error, and the left-out residuals.

    ``basis`` holds some rows of the left singular vectors. ``rest`` is what the free coefficients
    leave of Y there, and ``room`` is 1 less their leverage.
    """
    # A row that alone decides a free coefficient cannot be predicted from the others.
    alone, leverages, width = room[:, None, None] < 1e-6, basis**2, Y.shape[1]

    def residuals(penalties: Array) -> Array:
        kept = squares[:, None] / (squares[:, None] + penalties)
        shrunk = (kept[:, :, None] * projections[:, None]).reshape(
            len(kept), len(penalties) * width
        )
        found = rest[:, None] - (basis @ shrunk).reshape(len(Y), len(penalties), width)
        found /= np.maximum(room[:, None] - leverages @ kept, 1e-12)[:, :, None]
        return np.where(alone, Y[:, None], found)

    if regularization is None and len(squares):
        lowest = max(_LEAST_PENALTY * np.median(squares), least)
        candidates = np.geomspace(lowest, _MOST_PENALTY * max(squares[0], lowest), _PENALTIES)
        parts = batched(candidates, 1 + _VALUES_AT_ONCE // Y.size)
        errors = np.concatenate([(residuals(part) ** 2).sum(axis=(0, 2)) for part in parts])
        regularization = float(candidates[first_least(errors.tolist())])
    return regularization or 0.0, residuals(np.array([regularization or 0.0]))[:, 0]


def first_least(errors: Sequence[float], allowance: float = 0.0) -> int:
    return int(np.argmax(np.array(errors) <= min(errors) * (1 + _TIED + allowance)))
