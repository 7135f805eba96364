"""What every solver is given, and what every solver returns."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from sklearn_tame._data.rows import Rows, Sample
from sklearn_tame._kernels.kernel import Kernel
from sklearn_tame._model import Model
from sklearn_tame._solvers.walk import Walk
from sklearn_tame._threads import Workers
from sklearn_tame._typing import Array


@dataclass(frozen=True)
class Problem:
    """An eigenproblem. ``n_pairs`` leaves out the trivial pair, and None asks for all."""

    kernel: Kernel
    alpha: float
    n_pairs: int | None
    tol: float
    seed: int
    rounding: float = 0.0  # eigenvalues this small come from the rounding of the user's values
    small_tolerance: float = 0.0  # what a small fit may leave. Only a trial fit leaves anything

    @property
    def needs_all_rows(self) -> str | None:
        """The setting that only the exact solver serves, if there is one."""
        return self.kernel.needs_all_rows or ("n_components=None" if self.n_pairs is None else None)

    @property
    def n_checked(self) -> int:
        """The number of pairs that an approximation finds. Its check reads the spare ones."""
        assert self.n_pairs is not None
        return self.n_pairs + max(5, self.n_pairs // 3)


@dataclass(frozen=True)
class Diagnostics:
    """What a fit learned besides the model. Its fields are stored too."""

    solver: str
    error: float
    n_pieces: int
    self_share: float  # the mean share of K(x, x) in a training point's density
    other_eigenvalues: Array  # those that were found and not kept
    min_degree: float
    inverse_density: float  # sum_j w_j / q(x_j)
    # 1 / sum_j w_j phi(x_j)^4, from the trivial pair on. It is 0 for a zero column.
    participation: Array = field(default_factory=lambda: np.empty(0))


@dataclass(frozen=True)
class Solution:
    """The model, with psi and ln p at the training rows unless those are lazy."""

    model: Model
    diagnostics: Diagnostics
    psi: Array | None
    log_degree: Array | None

    def select(self, pairs: Array) -> "Solution":
        """Keep some of the pairs, in the given order."""
        others = np.r_[np.delete(self.model.eigenvalues, pairs), self.diagnostics.other_eigenvalues]
        shares = self.diagnostics.participation[np.r_[0, 1 + pairs]]
        return Solution(
            self.model.select(pairs),
            replace(self.diagnostics, other_eigenvalues=others, participation=shares),
            None if self.psi is None else self.psi.take(pairs, axis=1),
            self.log_degree,
        )


class Pilot(NamedTuple):
    """A first look at the kernel, from which the solvers take their starting sizes."""

    sample: Sample
    n_widths: float  # how many patches as wide as the kernel cover the data: the mean of 1 / q
    dimension: float  # as the kernel sees it, without noise
    fill: float  # the share of the kernel matrix that a product has to compute
    has_last_resort: bool = False  # then no attempt should cost as much as the exact solver


class Solver(ABC):
    name: str

    @abstractmethod
    def obstacle(self, problem: Problem, rows: Rows) -> str | None:
        """Name the setting or the input that rules this solver out, if there is one."""

    def promise(self, problem: Problem, rows: Rows, pilot: Pilot) -> float:
        """Return how early ``solver="auto"`` should try this one. Only what is above 0 is due."""
        return -1.0

    @abstractmethod
    def attempts(
        self, problem: Problem, rows: Rows, pilot: Pilot | None, workers: Workers
    ) -> Iterator[Solution]:
        """Yield better and better solutions, each with its error, as far as the effort allows."""

    @abstractmethod
    def walks(self, model: Model, rows: Rows, workers: Workers, fine: bool) -> Iterator[Walk]:
        """Yield finer and finer walks for a model of this solver's.

        The first is as accurate as the fit, or if ``fine``, is likely to serve for f - P f.
        """


def participation(fourth_moments: Array) -> Array:
    return (fourth_moments > 0) / np.maximum(fourth_moments, 1)


def signs(third_moments: Array, psi: Array) -> Array:
    """Orient each eigenfunction to be skewed upwards, which ignores the order of the rows.

    One without skew is made positive at the first of the given values that is large.
    """
    if (np.abs(third_moments) > 1e-6).all():
        return np.sign(third_moments)
    sizes = np.abs(psi)
    first_large = (sizes > 0.3 * sizes.max(axis=0)).argmax(axis=0)
    tie_break = psi[first_large, np.arange(psi.shape[1])]
    return np.where(np.where(np.abs(third_moments) > 1e-6, third_moments, tie_break) < 0, -1.0, 1.0)
