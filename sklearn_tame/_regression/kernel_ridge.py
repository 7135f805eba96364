"""The same ridge in its dual form, where every example is a landmark. On few rows it is quicker."""

import numpy as np
from scipy.linalg import cho_solve, get_lapack_funcs

from sklearn_tame._core.kernels.families import DistanceKernel
from sklearn_tame._core.kernels.manhattan import manhattan_distances
from sklearn_tame._core.runtime.arrays import Array, Matrix, squared_norms
from sklearn_tame._regression.ridge import left_out_residuals

# From this many rows on the kernel is in single precision, and from this penalty on its factor too.
_MANY_ROWS, _SAFE_PENALTY = 500, 0.005
# However heavy a row is, it keeps this share of the penalty, so that the matrix stays definite.
_LEAST_NOISE = 0.1
# Products of smaller values would be subnormal, which is many times slower.
_LEAST_EXPONENT = -20


def kernel_matrix(kernel: DistanceKernel, X: Matrix, points: Matrix) -> Array:
    """Return K(X, points), in the precision that a ridge on those points needs."""
    dtype = np.float32 if points.shape[0] >= _MANY_ROWS else np.float64
    if kernel.metric.name == "manhattan":
        K = manhattan_distances(X, points, dtype)
        K *= dtype(1 / kernel.bandwidth)
    else:
        K = (kernel.metric(X, points) / kernel.bandwidth).astype(dtype)
    K *= K * dtype(-0.5) if kernel.is_smooth else dtype(-1)
    return np.exp(np.maximum(K, _LEAST_EXPONENT, out=K), out=K)


class KernelRidge:
    """Fits b + sum_j a_j K(x, x_j) / sqrt(p(x)). The penalty is for a row of average weight."""

    def __init__(self, K: Array, weights: Array, Y: Array, penalty: float) -> None:
        # With K / sqrt(p p) as the kernel, each row's function is K's, times 1 / sqrt(p).
        roots = np.sqrt(K @ (weights / weights.sum()).astype(K.dtype)).astype(np.float64)
        noise = penalty * np.maximum(weights.mean() / weights, _LEAST_NOISE)
        self._noise = np.sqrt(noise)
        self._roots = roots
        matrix = K.astype(K.dtype if noise.min() >= _SAFE_PENALTY else np.float64)
        matrix.flat[:: len(K) + 1] += noise * roots**2
        self._factor, failure = get_lapack_funcs("potrf", [matrix])(matrix.T, overwrite_a=True)
        assert not failure
        # A constant is taken out first, since single precision would lose what varies about it.
        mean = weights @ Y / weights.sum()
        columns = (roots[:, None] * np.c_[Y - mean, np.ones(len(Y))]).astype(matrix.dtype)
        solved = cho_solve((self._factor, False), columns, check_finite=False).astype(np.float64)
        self._Y = Y
        self._of_ones = roots * solved[:, -1]
        shift = self._of_ones @ (Y - mean) / self._of_ones.sum()
        self.intercept = mean + shift
        self.coefficients = solved[:, :-1] - np.outer(solved[:, -1], shift)

    def left_out(self, groups: Array) -> Array:
        """Return each example's prediction from the other groups."""
        # I - H is N (R R^T - u u^T) N, with the noise N on a diagonal.
        R = get_lapack_funcs("trtri", [self._factor])(self._factor)[0]
        R *= (self._noise * self._roots).astype(R.dtype)[:, None]
        u = self._noise * self._of_ones / np.sqrt(self._of_ones.sum())

        def block(members: Array) -> Array:
            B, b = R[members], u[members, None]
            return np.eye(members.shape[1]) - B @ B.swapaxes(1, 2) + b * b.swapaxes(1, 2)

        residuals = (self._noise * self._roots)[:, None] * self.coefficients
        missed = left_out_residuals(
            residuals, 1 - squared_norms(R).astype(np.float64) + u**2, groups, block
        )
        return np.where(np.isnan(missed), self.intercept, self._Y - self._noise[:, None] * missed)
