"""What every solver is given, and what every solver returns."""

from dataclasses import dataclass

import numpy as np

from sklearn_tame._kernels.definition import Kernel
from sklearn_tame._nystrom import NystromModel
from sklearn_tame._typing import Array


@dataclass(frozen=True)
class Problem:
    """An eigenproblem. ``n_pairs`` leaves out the trivial pair, and None asks for all."""

    kernel: Kernel
    alpha: float
    n_pairs: int | None
    tol: float
    seed: int

    @property
    def n_checked(self) -> int:
        """The number of pairs that an approximation finds. Its check reads the spare ones."""
        assert self.n_pairs is not None
        return self.n_pairs + max(5, self.n_pairs // 3)


@dataclass(frozen=True)
class Diagnostics:
    """What a fit learned besides the model. Users pickle this too."""

    solver: str
    error: float
    n_pieces: int
    self_share: float  # the mean share of K(x, x) in a training point's density
    next_eigenvalue: float  # the first one that was not kept
    min_degree: float
    inverse_density: float  # sum_j w_j / q(x_j)


@dataclass(frozen=True)
class Solution:
    """The model, with psi and ln p at the training rows unless those are lazy."""

    model: NystromModel
    diagnostics: Diagnostics
    psi: Array | None
    log_degree: Array | None


def signs(third_moments: Array, psi: Array) -> Array:
    """Orient each eigenfunction to be skewed upwards, which ignores the order of the rows.

    One without skew is made positive at the first of the given values that is large.
    """
    sizes = np.abs(psi)
    first_large = (sizes > 0.3 * sizes.max(axis=0)).argmax(axis=0)
    tie_break = psi[first_large, np.arange(psi.shape[1])]
    return np.where(np.where(np.abs(third_moments) > 1e-6, third_moments, tie_break) < 0, -1.0, 1.0)
