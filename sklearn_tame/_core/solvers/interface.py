"""What every solver is given, and what every solver returns."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import field, replace
from functools import cached_property
from typing import Any

import numpy as np

from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.kernels.extent import KernelExtent, measure_extent
from sklearn_tame._core.kernels.kernel import Kernel
from sklearn_tame._core.runtime.arrays import Array, no_values
from sklearn_tame._core.runtime.records import record
from sklearn_tame._core.solvers.measure import TrainingMatrix
from sklearn_tame._core.solvers.model import Model
from sklearn_tame._core.solvers.walk import Walk

DEFAULT_TOL = 0.02
# The reason of a solver that would have to gather the rows, as only solver="auto" may.
LAZY_ROWS = "a Dask array"
# Up to this many rows, or with fewer rows than this for each pair, approximation saves nothing.
SMALL = 5000
_ROWS_PER_PAIR = 25
# All of K is within reach up to this many rows, or as many entries that matter.
AFFORDABLE = 32_000
# A sample can miss this share of the entries that matter.
_UNSEEN_FILL = 1e-3


@record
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
    def needs_graph(self) -> bool:
        """Whether it stands on a search for neighbors, which needs its rows in one place."""
        return self.kernel.is_local and not self.kernel.is_precomputed

    @property
    def inner_tol(self) -> float:
        """The error that a solver's inner steps plan for. A looser one would upset the check."""
        return min(self.tol, DEFAULT_TOL)

    @property
    def n_checked(self) -> int:
        """The number of pairs that an approximation finds. Its check reads the spare ones."""
        assert self.n_pairs is not None
        return self.n_pairs + max(5, self.n_pairs // 3)


@record
class Diagnostics:
    """What a fit learned besides the model. Its fields are stored too."""

    solver: str
    error: float = 0.0
    n_pieces: int = 1
    self_share: float = 0.0  # the mean share of K(x, x) in a training point's density
    # Those that were found and not kept.
    other_eigenvalues: Array = field(default_factory=no_values)
    min_degree: float = 1.0
    inverse_density: float = np.nan  # sum_j w_j / q(x_j)
    # 1 / sum_j w_j phi(x_j)^4, from the trivial pair on. It is 0 for a zero column.
    participation: Array = field(default_factory=no_values)
    trace: float = np.nan  # of the normalized kernel, which is the sum of all its eigenvalues


@record
class Solution:
    """The model, with psi and ln p at the training rows unless those are lazy."""

    model: Model
    diagnostics: Diagnostics
    psi: Array | None
    log_degree: Array | None
    matrix: TrainingMatrix | None = None  # kept if it is sparse

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"matrix": None}

    def select(self, pairs: Array) -> "Solution":
        """Keep some of the pairs, in the given order."""
        others = np.r_[np.delete(self.model.eigenvalues, pairs), self.diagnostics.other_eigenvalues]
        shares = self.diagnostics.participation[np.r_[0, 1 + pairs]]
        return Solution(
            self.model.select(pairs),
            replace(self.diagnostics, other_eigenvalues=others, participation=shares),
            None if self.psi is None else self.psi.take(pairs, axis=1),
            self.log_degree,
            self.matrix,
        )


@record
class Task:
    """A problem on some rows, with the sizes that solvers plan by."""

    problem: Problem
    rows: Rows
    is_auto: bool  # or else the user has named the solver

    @cached_property
    def extent(self) -> KernelExtent:
        return measure_extent(self.problem.kernel, self.rows, self.problem.seed)

    @property
    def is_worth_approximating(self) -> bool:
        if self.rows.n_positive <= SMALL or self.problem.needs_all_rows:
            return False
        return self.rows.is_lazy or self.rows.n_positive >= _ROWS_PER_PAIR * self.problem.n_checked

    @property
    def can_go_exact(self) -> bool:
        """Whether all of K is within reach, so that no approximation should cost as much."""
        if not self.is_auto or is_affordable(self.rows.n_positive):
            return self.is_auto
        entries = self.rows.n_positive**2 * (self.extent.fill + _UNSEEN_FILL)
        return not self.rows.is_lazy and is_affordable(np.sqrt(entries))


class Solver(ABC):
    name: str

    @abstractmethod
    def unsupported(self, problem: Problem, rows: Rows) -> str | None:
        """Name the setting or the input that rules this solver out, if there is one."""

    @abstractmethod
    def priority(self, task: Task) -> float:
        """Return how early ``solver="auto"`` should try this one. At 0 it is not worth trying."""

    @abstractmethod
    def attempts(self, task: Task) -> Iterator[Solution]:
        """Yield better and better solutions, each with its error, as far as the effort allows."""

    @abstractmethod
    def walks(self, model: Model, rows: Rows, fine: bool) -> Iterator[Walk]:
        """Yield finer and finer walks for a model of this solver's.

        The first is as accurate as the fit, or if ``fine``, is likely to serve for f - P f.
        """


def is_affordable(n_rows: float) -> bool:
    return n_rows <= AFFORDABLE


def phi_moments(weights: Array, degree: Array, psi: Array) -> Array:
    """Return the weighted sums of (sqrt(p) psi)^3 and of (sqrt(p) psi)^4, as two rows."""
    cubes = psi * psi * psi
    return np.stack(
        [(weights * degree * np.sqrt(degree)) @ cubes, (weights * degree * degree) @ (cubes * psi)]
    )


def participation(fourth_moments: Array) -> Array:
    return (fourth_moments > 0) / np.maximum(fourth_moments, 1)
