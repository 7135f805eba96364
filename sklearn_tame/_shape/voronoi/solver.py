"""The least eigenpairs of stiffness psi = mu mass psi, as the largest of I - tau L."""

from functools import partial

import numpy as np

from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.data.validation import is_out_of_core
from sklearn_tame._core.kernels.families import DistanceKernel
from sklearn_tame._core.kernels.kernel import Centers
from sklearn_tame._core.linalg.davidson import davidson
from sklearn_tame._core.linalg.dense import Eigenpairs, signs
from sklearn_tame._core.linalg.pieces import Pieces
from sklearn_tame._core.linalg.preconditioner import Preconditioner, Sparsifier
from sklearn_tame._core.linalg.sparse import ThreadedCsr
from sklearn_tame._core.runtime.arrays import (
    EPSILON,
    Array,
    diagonal,
    entry_rows,
    no_values,
    take_rows,
    with_values,
)
from sklearn_tame._core.solvers.eigenproblem import MAX_ITERATIONS, is_dense_problem, require_room
from sklearn_tame._core.solvers.exact import FULL_TOLERANCE, exact_tolerance
from sklearn_tame._core.solvers.interface import (
    Diagnostics,
    Problem,
    Solution,
    Task,
    participation,
    phi_moments,
)
from sklearn_tame._shape.voronoi.model import VoronoiModel
from sklearn_tame._shape.voronoi.volumes import FiniteVolumes

# The error that the iteration leaves in a pair is about this many times its rough part.
_ERROR_OVER_ROUGH = 30
# Rounding moves 1 - tau mu by about a hundredth of this.
_LEAST_GAP = 1e-13
# tau mu is about this for the last pair: near 1 for the preconditioner, and far above rounding.
_LAST_GAP = 1e-4


def solve_cells(
    cells: FiniteVolumes, density: Array | None, rows: Rows, is_auto: bool, problem: Problem
) -> Solution:
    cells = cells.without_small_components().under(density)
    tolerance = exact_tolerance(Task(problem, rows, is_auto))
    size = len(cells.volumes)
    total = float(cells.volumes.sum())
    count = size - 1 if problem.n_pairs is None else problem.n_pairs
    require_room(size, count + 1)
    dimension = cells.dimension
    shares = cells.volumes / total
    pieces = Pieces(np.sqrt(shares), cells.pieces)
    # By Weyl's law, mu grows as (count / volume)^(2 / k).
    tau = _LAST_GAP * (total / max(count, 1)) ** (2 / dimension)
    # L magnifies a rough error by the largest eigenvalue over the pair's own.
    needed = _ERROR_OVER_ROUGH * tolerance * (np.arange(1, count + 1) / size) ** (2 / dimension)
    tolerances = needed.clip(FULL_TOLERANCE / 10, tolerance)
    found = _leading_pairs(cells, tau, pieces, tolerances)
    if density is not None and (1 - found.values[pieces.count - 1 :] < _LEAST_GAP).any():
        raise ValueError(
            "density has so high a barrier that the rate of crossing it is lost to rounding. Raise "
            "the temperature, or fit each side alone."
        )

    psi = found.vectors / np.sqrt(shares)[:, None]
    moments = phi_moments(shares, np.ones(size), psi)
    psi *= signs(moments[0], psi)
    eigenvalues = 1 / (1 + np.maximum(1 - found.values, 0) / tau / 2) * psi.any(axis=0)
    coefficients = np.column_stack([np.ones((size, 2)), psi])
    kernel = DistanceKernel(bandwidth=cells.unit)
    centers = Centers(cells.points)
    model = VoronoiModel(kernel, centers, coefficients, eigenvalues, 0.0, 1.0, dimension=dimension)
    diagnostics = Diagnostics(
        solver="exact",
        error=max(found.error, tolerance * (tolerance > FULL_TOLERANCE)),
        n_pieces=pieces.count,
        participation=participation(np.r_[1.0, moments[1]]),
    )
    if is_out_of_core(rows.X):
        return Solution(model, diagnostics, None, None)
    row_psi = rows.allocate(count)
    row_psi[:] = take_rows(psi, cells.inverse_index)
    if size < rows.n_rows and len(others := _unlike_their_cells(cells, rows)):
        row_psi[others] = model.evaluate(rows.take(others)).psi
    return Solution(model, diagnostics, row_psi, np.zeros(rows.n_rows))


def _unlike_their_cells(cells: FiniteVolumes, rows: Rows) -> Array:
    """Return the rows that are no exact copy of a cell's point."""
    differences = abs(rows.whole().X - take_rows(cells.points, cells.inverse_index)).sum(axis=1)
    return np.flatnonzero(differences > 0)


def _leading_pairs(
    cells: FiniteVolumes, tau: float, pieces: Pieces, tolerances: Array
) -> Eigenpairs:
    labels = cells.pieces
    size = len(labels)
    count = len(tolerances)
    scale = np.sqrt(tau / cells.volumes)
    edges = cells.edges.data * scale[entry_rows(cells.edges)] * scale[cells.edges.indices]
    edges = with_values(cells.edges, edges)
    rates = cells.edges.sum(axis=1) * scale**2
    matrix = edges + diagonal(1 - rates)
    if is_dense_problem(size, count):
        return pieces.dense_pairs(matrix.toarray(), count, 0.0)
    found = Eigenpairs(no_values(), np.empty((size, 0)))
    rounding = EPSILON * rates
    if len(unknown := tolerances[pieces.dimension - 1 :]):
        sparsify = partial(Sparsifier, edges, labels, rounding)
        preconditioner = Preconditioner(sparsify, 1 / scale)
        preconditioner.helps_above = -np.inf  # a rough vector's value is far below 0
        floor = 100 * max(EPSILON, np.sqrt(np.mean(rounding**2)))
        multiply = ThreadedCsr(matrix).__matmul__
        found = davidson(
            multiply, preconditioner, pieces.project_out, size, unknown, floor, MAX_ITERATIONS
        )
    return pieces.with_contrasts(found, count)
