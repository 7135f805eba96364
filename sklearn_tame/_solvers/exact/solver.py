"""The exact solver: the eigenproblem on all distinct rows."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from sklearn_tame._arrays import slabs
from sklearn_tame._data.rows import Rows
from sklearn_tame._kernels.kernel import Centers
from sklearn_tame._model import PSI, Model, Values, nystrom_coefficients, reciprocals
from sklearn_tame._operators.choice import bind
from sklearn_tame._operators.interface import FULL, KernelOperator, Precision
from sklearn_tame._solvers.exact.measure import as_measure
from sklearn_tame._solvers.interface import (
    Diagnostics,
    Pilot,
    Problem,
    Solution,
    Solver,
    participation,
    signs,
)
from sklearn_tame._solvers.spectrum import require_room, solve_in_least_precision, solve_measure
from sklearn_tame._solvers.walk import Walk
from sklearn_tame._threads import Workers
from sklearn_tame._typing import Array, Matrix

# The residual allowed, relative to min(lambda, 1 - lambda). Eigenvalues err by its square.
FULL_TOLERANCE = 1e-7
# One more pair is found for the gap that the error bounds need. Only its value is used.
_SPARE_TOLERANCE = 1e-3


class ExactSolver(Solver):
    name = "exact"

    def obstacle(self, problem: Problem, rows: Rows) -> str | None:
        return "a Dask array" if rows.is_lazy else None

    def attempts(
        self, problem: Problem, rows: Rows, pilot: Pilot | None, workers: Workers
    ) -> Iterator[Solution]:
        yield solve_exact(problem, rows, workers)

    def walks(self, model: Model, rows: Rows, workers: Workers, fine: bool) -> Iterator[Walk]:
        yield ExactWalk(model, rows, workers)


def solve_exact(
    problem: Problem,
    rows: Rows,
    workers: Workers,
    tolerance: float = FULL_TOLERANCE,
    is_wide: bool = False,
) -> Solution:
    """Solve. A kernel that ``is_wide`` has eigenvalues too small for single precision."""
    measure, tolerances = as_measure(rows, problem.kernel), None
    if problem.n_pairs is not None:
        spare = max(30 * tolerance, _SPARE_TOLERANCE)
        tolerances = np.r_[np.full(problem.n_pairs, tolerance), spare]
    require_room(len(measure.weights), None if tolerances is None else len(tolerances))
    kernel, centers = problem.kernel, Centers(measure.points)

    def matrix_in(precision: Precision) -> KernelOperator:
        nonlocal kernel, centers
        bound = bind(kernel, centers, precision)
        K = bound.square(measure.X, workers)
        kernel, centers = bound.kernel, bound.centers
        return K

    solve = partial(solve_measure, measure.weights, problem.alpha, tolerances, workers)
    K, spectrum = solve_in_least_precision(matrix_in, solve, 0.0 if is_wide else tolerance)
    _, sources, density, degree = spectrum.degrees
    values = spectrum.eigenvalues * (np.abs(spectrum.eigenvalues) > problem.rounding)
    count = len(values) - 1 if tolerances is not None else max(1, int((values > 0).sum()))
    count = min(count, len(values) - 1)
    eigenvalues, psi = values[:count], spectrum.psi[:, :count]
    mean_degree = float(measure.weights @ degree)
    moments = np.einsum(
        "i,ij,ij,ij->j", measure.weights * (degree / mean_degree) ** 1.5, psi, psi, psi
    )
    psi = psi * (signs(moments, psi) * (reciprocals(eigenvalues) > 0))
    coefficients = nystrom_coefficients(measure.weights, sources, psi, eigenvalues)
    model = Model(kernel, centers, coefficients, eigenvalues, problem.alpha, mean_degree)

    connected = degree > 0
    masses = measure.weights * (degree / mean_degree) ** 2
    fourth_moments = np.r_[masses.sum(), np.einsum("i,ij,ij,ij,ij->j", masses, *[psi] * 4)]
    diagnostics = Diagnostics(
        solver="exact",
        error=max(spectrum.error, tolerance if tolerance > FULL_TOLERANCE else 0.0),
        n_pieces=spectrum.n_pieces,
        self_share=spectrum.self_share,
        other_eigenvalues=values[count : count + 1],
        min_degree=float(degree.min()),
        inverse_density=float((measure.weights[connected] / density[connected]).sum()),
        participation=participation(fourth_moments),
    )
    if rows.is_lazy:
        return Solution(model, diagnostics, None, None)

    # The embedding is the formula's value and not the eigenvector, which differs by its residual.
    # The stored matrix gives that value, except for rows that it lacks, rounds or made symmetric.
    sums = K @ coefficients
    row_psi = rows.allocate(len(eigenvalues))
    sums /= np.where(connected, sums[:, 1], 1.0)[:, None]
    for part in slabs(rows.n_rows, 2**13):
        row_psi[part[0] : part[-1] + 1] = sums.take(measure.place[part], axis=0)[:, PSI]
    log_degree = np.log(degree, out=np.full(len(psi), -np.inf), where=connected)[measure.place]
    is_faithful = K.precision.dtype is np.float64 and not kernel.is_graph
    if len(others := np.flatnonzero((measure.place < 0) | (not is_faithful))):
        del K
        row_psi[others], _, log_degree[others] = model.evaluate(rows.take(others), workers)
    return Solution(model, diagnostics, row_psi, log_degree)


class ExactWalk(Walk):
    """The states are the distinct rows, so the stored matrix serves the training rows."""

    is_exact = True

    def __init__(self, model: Model, rows: Rows, workers: Workers) -> None:
        measure = as_measure(rows, model.kernel)
        bound = bind(model.kernel, Centers(measure.points, link=model.centers.link), FULL)
        K = bound.square(measure.X, workers)
        super().__init__(model.on(bound.centers), K, rows.whole(), measure.place, workers)

    def average(self, F: Array, X: Matrix | None = None) -> Values:
        if X is not None:
            return super().average(F, X)
        with np.errstate(divide="ignore"):  # an isolated row has q = p = 0
            logs = np.log([np.maximum(self.density, 0), self.degree])
        values = Values(self.step(F)[self.place], *logs[:, self.place])
        others = np.flatnonzero(self.place < 0)
        if len(others):
            for whole, part in zip(values, super().average(F, self.data.X[others]), strict=True):
                whole[others] = part
        return values
