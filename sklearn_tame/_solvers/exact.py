"""The exact solver: the eigenproblem on all distinct rows."""

import numpy as np

from sklearn_tame._data.measure import as_measure
from sklearn_tame._data.rows import Rows
from sklearn_tame._kernels.binding import training_matrix
from sklearn_tame._kernels.definition import Centers
from sklearn_tame._nystrom import NystromModel, nystrom_coefficients, reciprocals
from sklearn_tame._solvers.pieces import LINK_ROUNDING
from sklearn_tame._solvers.problem import Diagnostics, Problem, Solution, signs
from sklearn_tame._solvers.spectrum import require_room, solve_measure
from sklearn_tame._threads import Workers

# The residual allowed, relative to min(lambda, 1 - lambda). Eigenvalues err by its square.
_TOLERANCE = 1e-7
# One more pair is found for the gap that the error bounds need. Only its value is used.
_SPARE_TOLERANCE = 1e-3


def solve_exact(
    problem: Problem, rows: Rows, workers: Workers, tolerance: float = _TOLERANCE
) -> Solution:
    data, kernel = rows.whole(), problem.kernel
    measure = as_measure(data, kernel)
    tolerances = None
    if problem.n_pairs is not None:
        tolerances = np.r_[
            np.full(problem.n_pairs, tolerance), max(30 * tolerance, _SPARE_TOLERANCE)
        ]
    require_room(len(measure.weights), None if tolerances is None else len(tolerances))
    tiled, K = training_matrix(
        kernel, Centers(measure.points), measure.X, workers, LINK_ROUNDING / 10
    )
    spectrum = solve_measure(K, measure.weights, problem.alpha, tolerances, workers)

    eigenvalues, psi = spectrum.eigenvalues[:-1], spectrum.psi[:, :-1]
    mean_degree = float(measure.weights @ spectrum.degree)
    phi = psi * np.sqrt(spectrum.degree / mean_degree)[:, None]
    psi = psi * signs(measure.weights @ (phi * phi * phi), psi) * (reciprocals(eigenvalues) > 0)
    coefficients = nystrom_coefficients(measure.weights, spectrum.sources, psi, eigenvalues)
    model = NystromModel(
        kernel, tiled.centers, coefficients, eigenvalues, problem.alpha, mean_degree
    )

    # The embedding is the formula's value and not the eigenvector, which differs by its residual.
    # The stored matrix gives that value, except for rows that it lacks or has made symmetric.
    connected = spectrum.degree > 0
    sums = K @ coefficients
    extended = sums[:, 2:] / np.where(connected, sums[:, 1], 1.0)[:, None]
    row_psi = rows.allocate(len(eigenvalues))
    row_psi[:] = extended[measure.place]
    log_degree = np.log(spectrum.degree, out=np.full(len(psi), -np.inf), where=connected)
    log_degree = log_degree[measure.place]
    others = np.flatnonzero((measure.place < 0) | kernel.is_graph)
    if len(others):
        row_psi[others], _, log_degree[others] = model.evaluate(data.X[others], workers)

    diagnostics = Diagnostics(
        solver="exact",
        error=max(spectrum.error, tolerance if tolerance > _TOLERANCE else 0.0),
        n_pieces=spectrum.n_pieces,
        self_share=spectrum.self_share,
        next_eigenvalue=float(spectrum.eigenvalues[-1]),
        min_degree=float(spectrum.degree.min()),
        inverse_density=float((measure.weights[connected] / spectrum.density[connected]).sum()),
    )
    return Solution(model, diagnostics, *((None, None) if rows.is_lazy else (row_psi, log_degree)))
