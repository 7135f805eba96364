"""The cells solver: the theory holds for any measure, so small cells stand in for their rows."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import count as count_up

import numpy as np

from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.kernels.kernel import Centers
from sklearn_tame._core.kernels.operators.choice import bind_points
from sklearn_tame._core.kernels.operators.interface import KernelOperator, Precision, SquareOperator
from sklearn_tame._core.neighbors.euclidean import FEW_FEATURES
from sklearn_tame._core.runtime.arrays import TINY, Array, derived_seed
from sklearn_tame._core.runtime.threads import say
from sklearn_tame._core.solvers.cells.partition import Cells, cell_damping, partition
from sklearn_tame._core.solvers.cells.walk import InterpolatedWalk, cell_walk
from sklearn_tame._core.solvers.eigenproblem import (
    Eigensystem,
    require_room,
    solve_in_least_precision,
    solve_measure,
)
from sklearn_tame._core.solvers.error.check import (
    blend_shares,
    check,
    draw_check_rows,
    may_use_single_precision,
)
from sklearn_tame._core.solvers.error.defects import CellSources, cell_defects
from sklearn_tame._core.solvers.exact import ExactWalk
from sklearn_tame._core.solvers.interface import DEFAULT_TOL, Problem, Solution, Solver, Task
from sklearn_tame._core.solvers.measure import rebuild_matrix
from sklearn_tame._core.solvers.model import Model, nystrom_coefficients
from sklearn_tame._core.solvers.walk import Walk

# Cells for each patch as wide as the kernel. With this many rows a patch they are more regular.
_PER_WIDTH = 8.5
_PER_DENSE_WIDTH = 6.5
_DENSE = 400
# Fewer cells than these save no time, and cause second attempts.
_LEAST_CELLS = 1200
_CELLS_PER_PAIR = 30
# Each attempt has this many times the cells, and the first count may overshoot by this factor.
_GROWTH = 2.5
_OVERSHOOT = 1.5
# The shares of tol that the iteration may leave in the wanted pairs, and in the spare ones.
_OF_TOL = (0.2, 5.0)
# Sums that nearly cancel magnify rounding by about this much, over the last eigenvalue.
_ROUNDING_GAIN = 500
# Up to this many cells, single precision saves too little to risk a second solve.
_FEW_CELLS = 1500
# The effort allowed: cells, and the entries of their kernel matrix.
_MAX_CELLS = 150_000
_MAX_ENTRIES = 2.5e8
# A walk may be refined to these multiples of the fit's own number of cells.
_REFINEMENTS = (4, 14, 40)


class CellsSolver(Solver):
    name = "cells"

    def unsupported(self, problem: Problem, rows: Rows) -> str | None:
        sparse = "wide sparse input, whose centroids would be dense" if rows.is_sparse else None
        return problem.needs_all_rows or problem.kernel.centroid_obstacle or sparse

    def priority(self, task: Task) -> float:
        if not task.is_worth_approximating:
            return 0.0
        return 2.0 * (_first_count(task) < _OVERSHOOT * _most_cells(task) or not task.can_go_exact)

    def attempts(self, task: Task) -> Iterator[Solution]:
        problem = task.problem
        rows = task.rows
        count = _first_count(task)
        limit = _most_cells(task)
        coarse = None
        for attempt in count_up():
            count = min(count, limit)
            seed = derived_seed(problem.seed, f"cells {attempt}")
            cells = partition(rows, count, seed, coarse)
            say(f"cells: {len(cells.masses):,} cells")
            solution, importance = _solve(replace(problem, seed=seed), rows, cells, attempt)
            yield solution
            if count == limit or not cells.variances.any():
                return
            count = int(_GROWTH * count)
            coarse = (cells, importance)

    def walks(self, model: Model, rows: Rows, fine: bool) -> Iterator[Walk]:
        if fine and model.kernel.is_smooth and rows.row_size <= FEW_FEATURES:
            yield InterpolatedWalk(model, rows)
        else:
            yield cell_walk(model, rows, model.centers.points)
        for count in np.multiply(_REFINEMENTS, len(model.centers.points)):
            if count > rows.n_positive / 3:
                yield ExactWalk(model, rows, rebuild_matrix(model, rows))
                return
            yield cell_walk(model, rows, partition(rows, count, 0).centroids)


def _first_count(task: Task) -> int:
    """Return how many cells usually meet ``tol`` on a surface."""
    n_widths = task.extent.n_widths
    per_width = _PER_DENSE_WIDTH if task.rows.n_positive > _DENSE * n_widths else _PER_WIDTH
    needed = per_width * n_widths * DEFAULT_TOL / task.problem.inner_tol
    return int(max(needed, _LEAST_CELLS, _CELLS_PER_PAIR * task.problem.n_checked))


def _most_cells(task: Task) -> int:
    n_rows = task.rows.n_positive / (2 if task.can_go_exact else 1)
    return int(min(_MAX_CELLS, np.sqrt(_MAX_ENTRIES / task.extent.fill), n_rows))


def _solve(problem: Problem, rows: Rows, cells: Cells, attempt: int) -> tuple[Solution, Array]:
    kernel = problem.kernel
    centers = Centers(cells.centroids)
    require_room(len(cells.masses), problem.n_checked)
    damping = cell_damping(kernel, cells, rows.n_rows)
    wanted = np.arange(problem.n_checked) < (problem.n_pairs or 0)
    tolerances = problem.inner_tol * np.where(wanted, *_OF_TOL)

    def solve_in(precision: Precision) -> tuple[SquareOperator, Eigensystem]:
        K = bind_points(kernel, cells.centroids, precision, rows.n_rows).at(cells.centroids)
        return K, solve_measure(cells.masses, problem.alpha, tolerances, K, damping)

    is_risky = attempt or len(cells.masses) <= _FEW_CELLS
    K, system = solve_in_least_precision(solve_in, 0.0 if is_risky else problem.tol)
    masses, sources, _, degree = system.degrees
    model = Model(
        kernel,
        centers,
        nystrom_coefficients(masses, sources, system.psi, system.eigenvalues),
        system.eigenvalues,
        problem.alpha,
        float(cells.masses @ degree),
        # Rounding differs from batch to batch, so it must stay far below tol.
        single_precision=may_use_single_precision(
            problem, rows, _ROUNDING_GAIN / max(system.eigenvalues[-1], 1e-12)
        ),
    )
    importance = _importance(K, cells, system, wanted, kernel.bandwidth)
    measure = CellSources(model, system.psi, cells.members, cells.masses)
    solution = check(
        problem,
        rows,
        model,
        draw_check_rows(
            cells.members, cells.masses, cells.masses / cells.counts, importance, problem.seed
        ),
        partial(cell_defects, measure),
        "cells",
        system.n_pieces,
        system.error,
    )
    return solution, importance


def _importance(
    K: KernelOperator, cells: Cells, system: Eigensystem, wanted: Array, bandwidth: float
) -> Array:
    """Return the share of attention that each cell deserves.

    It goes to mass, to where an eigenfunction lives, to where one changes (a bottleneck decides
    an eigenvalue), and to wide cells in empty places, which may hide an eigenfunction.
    """
    psi = system.psi[:, wanted]
    sources = system.degrees.sources[:, None]
    degree, first, second = np.hsplit(
        K @ np.hstack([sources, sources * psi, sources * psi * psi]), [1, 1 + psi.shape[1]]
    )
    presence = sources * degree * psi * psi
    energy = np.abs(presence + sources * (second - 2 * psi * first))
    # An eigenvalue within 1e-9 of 1 is right enough, so its energy, mostly rounding, is ignored.
    energy /= np.maximum(energy.sum(axis=0), 1e-9 * presence.sum(axis=0) + TINY)
    presence /= presence.sum(axis=0) + TINY
    emptiness = cells.masses / cells.counts / system.degrees.density
    parts = [
        cells.masses,
        presence.max(axis=1, initial=0),
        energy.max(axis=1, initial=0),
        np.minimum(cells.variances / bandwidth**2, 1) * np.minimum(emptiness, 1),
    ]
    return blend_shares(parts)
