"""Dense symmetric eigenproblems."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from sklearn_tame._core.arrays import Array
from sklearn_tame._core.threads import Workers, blas

# From this size on, the workspace of LAPACK's fastest driver overflows a 32-bit integer.
_OVERFLOWS = 32_767
# Below this size, more BLAS threads only get in one another's way.
_THREADED = 1500


class Eigenpairs(NamedTuple):
    """Eigenvalues, largest first, their unit vectors, and the error left if we gave up."""

    values: Array
    vectors: Array
    error: float = 0.0


def largest_pairs(matrix: Array, count: int, workers: Workers) -> Eigenpairs:
    """Return the leading pairs of a symmetric matrix, which may be overwritten."""
    size, values = len(matrix), np.empty(0)
    vectors = np.empty((size, 0))
    with blas.limit(workers.n_threads if size >= _THREADED else 1):
        if 0 < count < size // 8:
            values, vectors = eigh(matrix, subset_by_index=[size - count, size - 1])
        if len(values) < count:  # LAPACK's subset driver can return too few, without an error
            driver = "evd" if size < _OVERFLOWS else "evr"
            values, vectors = eigh(matrix, driver=driver, overwrite_a=True)
    return Eigenpairs(values[::-1][:count], vectors[:, ::-1][:, :count])
