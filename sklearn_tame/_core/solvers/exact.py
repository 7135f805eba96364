"""The exact solver: the eigenproblem on all distinct rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.data.validation import is_out_of_core
from sklearn_tame._core.kernels.operators.choice import bind
from sklearn_tame._core.kernels.operators.interface import Precision
from sklearn_tame._core.linalg.dense import signs
from sklearn_tame._core.runtime.arrays import Array, Matrix, batched, clipped, span_of
from sklearn_tame._core.solvers.eigenproblem import (
    Eigensystem,
    require_room,
    solve_in_least_precision,
    solve_measure,
)
from sklearn_tame._core.solvers.error.defects import with_constant
from sklearn_tame._core.solvers.interface import (
    LAZY_ROWS,
    SMALL,
    Diagnostics,
    Problem,
    Solution,
    Solver,
    Task,
    is_affordable,
    participation,
    phi_moments,
)
from sklearn_tame._core.solvers.measure import TrainingMatrix, rebuild_matrix, training_matrix
from sklearn_tame._core.solvers.model import PSI, Model, Values, nystrom_coefficients, reciprocals
from sklearn_tame._core.solvers.walk import Walk

# The residual allowed, relative to min(lambda, 1 - lambda). Eigenvalues err by its square.
FULL_TOLERANCE = 1e-7
# One more pair is found for the gap that the error bounds need. Only its value is used, so it may
# have this many times the tolerance of the others, and at least this one.
_SPARE_FACTOR = 30
_SPARE_TOLERANCE = 1e-3
# Where that is affordable, solver="auto" iterates to this share of tol.
_OF_TOL = 0.25
_BATCH = 2**13


class ExactSolver(Solver):
    name = "exact"

    def unsupported(self, problem: Problem, rows: Rows) -> str | None:
        return LAZY_ROWS if rows.is_lazy else None

    def priority(self, task: Task) -> float:
        return 0.5 * (not task.is_worth_approximating or task.can_go_exact)

    def attempts(self, task: Task) -> Iterator[Solution]:
        yield _solve(task.problem, task.rows, exact_tolerance(task))

    def walks(self, model: Model, rows: Rows, fine: bool) -> Iterator[Walk]:
        yield ExactWalk(model, rows, rebuild_matrix(model, rows))


def exact_tolerance(task: Task) -> float:
    """Return the residual to iterate to. Only ``solver="auto"`` stops early."""
    problem = task.problem
    n_rows = task.rows.n_positive
    if not task.is_auto:
        return FULL_TOLERANCE
    if n_rows <= SMALL or problem.n_pairs is None:
        return max(problem.small_tolerance, FULL_TOLERANCE)
    return max(problem.inner_tol * (_OF_TOL if is_affordable(n_rows) else 1), FULL_TOLERANCE)


def _solve(problem: Problem, rows: Rows, tolerance: float) -> Solution:
    tolerances = None
    if problem.n_pairs is not None:
        spare = max(_SPARE_FACTOR * tolerance, _SPARE_TOLERANCE)
        tolerances = np.r_[np.full(problem.n_pairs, tolerance), spare]

    def solve_in(precision: Precision) -> tuple[TrainingMatrix, Eigensystem]:
        matrix = training_matrix(problem.kernel, rows, precision)
        require_room(len(matrix.weights), None if tolerances is None else len(tolerances))
        return matrix, solve_measure(matrix.weights, problem.alpha, tolerances, matrix.K)

    matrix, system = solve_in_least_precision(solve_in, tolerance)
    _, sources, density, degree = system.degrees
    values = system.eigenvalues * (np.abs(system.eigenvalues) > problem.rounding)
    count = len(values) - 1
    if tolerances is None:
        count = clipped((values > 0).sum(), 1, count)
    eigenvalues = values[:count]
    psi = system.psi[:, :count]
    weights = matrix.weights
    connected = degree > 0
    mean_degree = float(weights @ degree)
    moments: Any = sum(
        phi_moments(weights[part], degree[part] / mean_degree, with_constant(psi[part]))
        for part in batched(len(psi), _BATCH)
    )
    alive = reciprocals(eigenvalues) > 0
    psi = psi * (signs(moments[0, 1:], psi) * alive)
    coefficients = nystrom_coefficients(weights, sources, psi, eigenvalues)
    model = Model(
        matrix.kernel, matrix.centers, coefficients, eigenvalues, problem.alpha, mean_degree
    )
    diagnostics = Diagnostics(
        solver="exact",
        error=max(system.error, tolerance if tolerance > FULL_TOLERANCE else 0.0),
        n_pieces=system.n_pieces,
        self_share=system.self_share,
        other_eigenvalues=values[count : count + 1],
        min_degree=float(degree.min()),
        inverse_density=float((weights[connected] / density[connected]).sum()),
        participation=participation(moments[1] * np.r_[True, alive]),
        trace=system.trace,
    )
    kept = None if matrix.K.edges is None else matrix
    if is_out_of_core(rows.X):
        return Solution(model, diagnostics, None, None, kept)

    # The embedding is the formula's value and not the eigenvector, which differs by its residual.
    # The stored matrix gives that value, except for rows that it lacks, rounds or made symmetric.
    sums = matrix.K @ coefficients
    row_psi = rows.allocate(len(eigenvalues))
    sums /= np.where(connected, sums[:, 1], 1.0)[:, None]
    for part in batched(rows.n_rows, _BATCH):
        row_psi[span_of(part)] = sums.take(matrix.inverse_index[part], axis=0)[:, PSI]
    with np.errstate(divide="ignore"):  # an isolated row has p = 0
        log_degree = np.log(degree[matrix.inverse_index])
    others = matrix.unlisted
    del matrix
    if len(others):
        few = bind(model.kernel, model.centers, n_queries=len(others))  # it prepares no search
        row_psi[others], _, log_degree[others] = model.evaluate(rows.take(others), few)
    return Solution(model, diagnostics, row_psi, log_degree, kept)


class ExactWalk(Walk):
    """The states are the distinct rows, so the stored matrix serves the training rows."""

    is_exact = True

    def __init__(self, model: Model, rows: Rows, matrix: TrainingMatrix) -> None:
        super().__init__(model.on(matrix.centers), matrix.K, rows.whole(), matrix.inverse_index)

    def average(self, F: Array, X: Matrix | None = None) -> Values:
        if X is not None:
            return super().average(F, X)
        with np.errstate(divide="ignore"):  # an isolated row has q = p = 0
            logs = np.log([np.maximum(self.density, 0), self.degree])
        values = Values(self.step(F)[self.inverse_index], *logs[:, self.inverse_index])
        others = np.flatnonzero(self.inverse_index < 0)
        if len(others):
            for whole, part in zip(values, super().average(F, self.data.X[others]), strict=True):
                whole[others] = part
        return values
