"""Dense symmetric eigenproblems and linear systems."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, eigh

from sklearn_tame._core.runtime.arrays import Array, no_values
from sklearn_tame._core.runtime.compiled import compiled
from sklearn_tame._core.runtime.threads import blas, thread_count

# From this size on, the workspace of LAPACK's fastest driver overflows a 32-bit integer.
_OVERFLOWS = 32_767
# Below this size, more BLAS threads only get in one another's way.
_THREADED = 1500
# A third moment below this is rounding, and a value above this share of the largest is not.
_NO_SKEW = 1e-6
_LARGE_VALUE = 0.3


class Eigenpairs(NamedTuple):
    """Eigenvalues, largest first, their unit vectors, and the error left if we gave up."""

    values: Array
    vectors: Array
    error: float = 0.0


def largest_pairs(matrix: Array, count: int) -> Eigenpairs:
    """Return the leading pairs of a symmetric matrix, which may be overwritten."""
    size = len(matrix)
    values = no_values()
    vectors = np.empty((size, 0))
    with blas.limit(thread_count() if size >= _THREADED else 1):
        if 0 < count < size // 8:
            values, vectors = eigh(matrix, subset_by_index=[size - count, size - 1])
        if len(values) < count:  # LAPACK's subset driver can return too few, without an error
            driver = "evd" if size < _OVERFLOWS else "evr"
            values, vectors = eigh(matrix, driver=driver, overwrite_a=True)
    return Eigenpairs(values[::-1][:count], vectors[:, ::-1][:, :count])


def solve_definite(matrix: Array, sides: Array) -> Array:
    return cho_solve((_cholesky(matrix).T, False), sides, check_finite=False)


@compiled
def _cholesky(matrix: Array) -> Array:
    """SciPy's would hold the GIL, and NumPy's has no single precision."""
    return np.linalg.cholesky(matrix)


def signs(third_moments: Array, psi: Array) -> Array:
    """Orient each eigenfunction to be skewed upwards, which ignores the order of the rows.

    One without skew is made positive at the first of the given values that is large.
    """
    if (np.abs(third_moments) > _NO_SKEW).all():
        return np.sign(third_moments)
    sizes = np.abs(psi)
    first_large = (sizes > _LARGE_VALUE * sizes.max(axis=0)).argmax(axis=0)
    tie_break = psi[first_large, np.arange(psi.shape[1])]
    return np.where(
        np.where(np.abs(third_moments) > _NO_SKEW, third_moments, tie_break) < 0, -1.0, 1.0
    )
