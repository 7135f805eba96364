"""The same ridge in its dual form, where every example is a landmark. On few rows it is quicker."""

import numpy as np
from scipy.linalg import cho_solve
from scipy.linalg.lapack import dtrtri

from sklearn_tame._core.arrays import Array, squared_norms
from sklearn_tame._supervised.ridge import left_out_residuals


class KernelRidge:
    """Fits b + sum_j a_j K(x, x_j) / sqrt(p(x)). The penalty is for a row of average weight."""

    def __init__(self, K: Array, weights: Array, Y: Array, penalty: float) -> None:
        self._scales = (K @ weights / weights.sum()) ** -0.5
        self._noise = np.sqrt(penalty * weights.mean() / weights)
        matrix = K * self._scales
        matrix *= self._scales[:, None]
        matrix.flat[:: len(K) + 1] += self._noise**2
        self._upper = np.linalg.cholesky(matrix).T  # unlike SciPy's, this releases the GIL
        solved = cho_solve((self._upper, False), np.c_[Y, np.ones(len(Y))], check_finite=False)
        self._Y, self._of_ones = Y, solved[:, -1]
        self.intercept = self._of_ones @ Y / self._of_ones.sum()
        self._duals = solved[:, :-1] - np.outer(self._of_ones, self.intercept)
        self.coefficients = self._scales[:, None] * self._duals

    def left_out(self, groups: Array) -> Array:
        """Return each example's prediction from the other groups."""
        # I - H is N (R R^T - u u^T) N, with the noise N on a diagonal.
        R = dtrtri(self._upper)[0]
        R *= self._noise[:, None]
        u = self._noise * self._of_ones / np.sqrt(self._of_ones.sum())

        def block(members: Array) -> Array:
            B, b = R[members], u[members, None]
            return np.eye(members.shape[1]) - B @ B.swapaxes(1, 2) + b * b.swapaxes(1, 2)

        residuals = self._noise[:, None] * self._duals
        missed = left_out_residuals(residuals, 1 - squared_norms(R) + u**2, groups, block)
        return np.where(np.isnan(missed), self.intercept, self._Y - self._noise[:, None] * missed)
