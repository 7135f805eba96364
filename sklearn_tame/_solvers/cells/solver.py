"""The cells solver: the theory holds for any measure, so small cells stand in for their rows."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import count as count_up

import numpy as np

from sklearn_tame._arrays import substream
from sklearn_tame._data.rows import Rows
from sklearn_tame._kernels.euclidean import FEW_FEATURES
from sklearn_tame._kernels.kernel import Centers
from sklearn_tame._model import Model, nystrom_coefficients
from sklearn_tame._operators.choice import bind_points
from sklearn_tame._operators.interface import KernelOperator
from sklearn_tame._solvers.cells.damping import cell_damping
from sklearn_tame._solvers.cells.partition import Cells, partition
from sklearn_tame._solvers.cells.walk import InterpolatedWalk, cell_walk
from sklearn_tame._solvers.error.check import check, may_use_single_precision
from sklearn_tame._solvers.error.defects import CellSources, cell_defects
from sklearn_tame._solvers.error.probes import blend_shares, draw_probes
from sklearn_tame._solvers.exact.solver import ExactWalk
from sklearn_tame._solvers.interface import Pilot, Problem, Solution, Solver
from sklearn_tame._solvers.spectrum import (
    Spectrum,
    require_room,
    solve_in_least_precision,
    solve_measure,
)
from sklearn_tame._solvers.walk import Walk
from sklearn_tame._threads import Workers
from sklearn_tame._typing import Array

_GROWTH = 2.5
# Up to this many cells, single precision saves too little to risk a second solve.
_FEW_CELLS = 1500
# The effort allowed: cells, and the entries of their kernel matrix.
_MAX_CELLS, _MAX_ENTRIES = 150_000, 2.5e8
# A walk may be refined to these multiples of the fit's own number of cells.
_REFINEMENTS = (4, 14, 40)


class CellsSolver(Solver):
    name = "cells"

    def obstacle(self, problem: Problem, rows: Rows) -> str | None:
        sparse = "wide sparse input, whose centroids would be dense" if rows.is_sparse else None
        return problem.needs_all_rows or problem.kernel.bars_centroids or sparse

    def promise(self, problem: Problem, rows: Rows, pilot: Pilot) -> float:
        is_affordable = _first_count(problem, rows, pilot) < 1.5 * _most_cells(rows, pilot)
        return 2.0 if is_affordable or not pilot.has_last_resort else 0.0

    def attempts(
        self, problem: Problem, rows: Rows, pilot: Pilot | None, workers: Workers
    ) -> Iterator[Solution]:
        assert pilot is not None
        count, limit, coarse = _first_count(problem, rows, pilot), _most_cells(rows, pilot), None
        for attempt in count_up():
            count, seed = min(count, limit), substream(problem.seed, f"cells {attempt}")
            cells = partition(rows, count, seed, workers, coarse)
            workers.say(f"cells: {len(cells.masses):,} cells")
            solution, importance = _solve(
                replace(problem, seed=seed), rows, cells, attempt, workers
            )
            yield solution
            if count == limit or not cells.variances.any():
                return
            count, coarse = int(_GROWTH * count), (cells, importance)

    def walks(self, model: Model, rows: Rows, workers: Workers, fine: bool) -> Iterator[Walk]:
        if fine and model.kernel.is_gaussian and rows.row_size <= FEW_FEATURES:
            yield InterpolatedWalk(model, rows, workers)
        else:
            yield cell_walk(model, rows, model.centers.points, workers)
        for count in np.multiply(_REFINEMENTS, len(model.centers.points)):
            if count > rows.n_positive / 3:
                yield ExactWalk(model, rows, workers)
                return
            yield cell_walk(model, rows, partition(rows, count, 0, workers).centroids, workers)


def _first_count(problem: Problem, rows: Rows, pilot: Pilot) -> int:
    """Return how many cells usually meet ``tol`` on a surface."""
    # Many rows in each patch as wide as the kernel make its cells more regular.
    per_width = 6.5 if rows.n_positive > 400 * pilot.n_widths else 8.5
    needed = per_width * pilot.n_widths * max(1, 0.02 / problem.tol)
    return int(max(needed, 1200, 30 * problem.n_checked))


def _most_cells(rows: Rows, pilot: Pilot) -> int:
    share = 0.5 if pilot.has_last_resort else 1
    return int(min(_MAX_CELLS, np.sqrt(_MAX_ENTRIES / pilot.fill), share * rows.n_positive))


def _solve(
    problem: Problem, rows: Rows, cells: Cells, attempt: int, workers: Workers
) -> tuple[Solution, Array]:
    kernel, centers = problem.kernel, Centers(cells.centroids)
    require_room(len(cells.masses), problem.n_checked)
    damping = cell_damping(kernel, cells, workers)
    wanted = np.arange(problem.n_checked) < (problem.n_pairs or 0)
    tolerances = min(problem.tol, 0.02) * np.where(wanted, 0.2, 5.0)
    K, spectrum = solve_in_least_precision(
        lambda precision: bind_points(kernel, cells.centroids, precision).square(
            cells.centroids, workers
        ),
        partial(solve_measure, cells.masses, problem.alpha, tolerances, workers, damping=damping),
        0.0 if attempt or len(cells.masses) <= _FEW_CELLS else problem.tol,
    )
    masses, sources, _, degree = spectrum.degrees
    model = Model(
        kernel,
        centers,
        nystrom_coefficients(masses, sources, spectrum.psi, spectrum.eigenvalues),
        spectrum.eigenvalues,
        problem.alpha,
        float(cells.masses @ degree),
        # Rounding differs from batch to batch, so it must stay far below tol.
        single_precision=may_use_single_precision(
            problem, rows, 500 / max(spectrum.eigenvalues[-1], 1e-12)
        ),
    )
    importance = _importance(K, cells, spectrum, wanted, kernel.bandwidth)
    measure = CellSources(model, spectrum.psi, cells.members, cells.masses, K.precision.cutoff)
    solution = check(
        problem,
        rows,
        model,
        draw_probes(
            cells.members, cells.masses, cells.masses / cells.counts, importance, problem.seed
        ),
        partial(cell_defects, measure, workers),
        "cells",
        spectrum.n_pieces,
        workers,
        spectrum.error,
    )
    return solution, importance


def _importance(
    K: KernelOperator, cells: Cells, spectrum: Spectrum, wanted: Array, bandwidth: float
) -> Array:
    """Return the share of attention that each cell deserves.

    It goes to mass, to where an eigenfunction lives, to where one changes (a bottleneck decides
    an eigenvalue), and to wide cells in empty places, which may hide an eigenfunction.
    """
    psi, sources = spectrum.psi[:, wanted], spectrum.degrees.sources[:, None]
    degree, first, second = np.hsplit(
        K @ np.hstack([sources, sources * psi, sources * psi * psi]), [1, 1 + psi.shape[1]]
    )
    presence = sources * degree * psi * psi
    energy = np.abs(presence + sources * (second - 2 * psi * first))
    # An eigenvalue within 1e-9 of 1 is right enough, so its energy, mostly rounding, is ignored.
    energy /= np.maximum(energy.sum(axis=0), 1e-9 * presence.sum(axis=0) + 1e-300)
    presence /= presence.sum(axis=0) + 1e-300
    emptiness = cells.masses / cells.counts / spectrum.degrees.density
    parts = [
        cells.masses,
        presence.max(axis=1, initial=0),
        energy.max(axis=1, initial=0),
        np.minimum(cells.variances / bandwidth**2, 1) * np.minimum(emptiness, 1),
    ]
    return blend_shares(parts)
