"""The same ridge in its dual form, where every example is a landmark. On few rows it is quicker."""

from collections.abc import Callable, Iterable
from functools import cache

import numpy as np

from sklearn_tame._core.kernels.families import DistanceKernel
from sklearn_tame._core.linalg.dense import solve_definite
from sklearn_tame._core.runtime.arrays import Array, Matrix, shares_of
from sklearn_tame._core.spectrum.factor import SINGLE_FROM, bind_for_ridge
from sklearn_tame._labels.regression.examples import patterns

# Penalties are powers of this step. A step must lower the error by this share, or rounding would
# choose.
STEP = 10**0.5
_LEAST_GAIN = 0.001
# From this penalty on, a kernel in single precision can be factored in single precision.
_SAFE_PENALTY = 0.005
# However heavy a row is, it keeps this share of the penalty, so that the matrix stays definite.
_LEAST_NOISE = 0.1
# Products of smaller values would be subnormal, which is many times slower.
_LEAST_VALUE = 2e-9


def kernel_matrix(kernel: DistanceKernel, X: Matrix, points: Matrix) -> Array:
    """Return K(X, points), in the precision that a ridge on those points needs."""
    dtype = np.float32 if points.shape[0] >= SINGLE_FROM else np.float64
    K = bind_for_ridge(kernel, points).matrix(kernel.like(X, points), dtype)
    return np.maximum(K, _LEAST_VALUE, out=K)


def kernel_ridge(
    K: Array, degrees: Array, weights: Array, Y: Array, is_known: Array, penalty: float
) -> tuple[Array, Array]:
    """Return a and b of the fit b + sum_j a_j K(x, x_j) / sqrt(p(x)), where p are the degrees.

    The penalty is for a row of average weight. Each target is fitted on the rows that have it.
    """
    coefficients = np.zeros(Y.shape)
    intercept = weights @ Y / weights.sum()
    noise = penalty * np.maximum(weights.mean() / weights, _LEAST_NOISE)
    dtype = K.dtype if noise.min() >= _SAFE_PENALTY else np.float64
    for columns, rows in patterns(is_known):
        if not len(rows):
            continue
        matrix = (K if len(rows) == len(K) else K[np.ix_(rows, rows)]).astype(dtype)
        # With K / sqrt(p p) as the kernel, each row's function is K's, times 1 / sqrt(p).
        matrix.flat[:: len(rows) + 1] += (noise * degrees)[rows]
        # A constant is taken out first, since single precision would lose what varies about it.
        targets = Y[np.ix_(rows, columns)] - intercept[columns]
        roots = np.sqrt(degrees[rows])
        sides = (roots[:, None] * np.c_[targets, np.ones(len(rows))]).astype(dtype)
        solved = solve_definite(matrix, sides).astype(float)
        of_ones = roots * solved[:, -1]
        shift = of_ones @ targets / of_ones.sum()
        intercept[columns] += shift
        coefficients[np.ix_(rows, columns)] = solved[:, :-1] - np.outer(solved[:, -1], shift)
    return coefficients, intercept


def degrees_of(K: Array, weights: Array) -> Array:
    return (K @ shares_of(weights).astype(K.dtype)).astype(float)


def best_exponent(error: Callable[[int], float], starts: Iterable[int], limits: range) -> int:
    """Walk from the best start, for as long as the error falls."""
    error = cache(error)
    best = start = min(starts, key=error)
    for step in (1, -1):
        while best + step in limits and error(best + step) < (1 - _LEAST_GAIN) * error(best):
            best += step
        if best != start:
            break
    return best
