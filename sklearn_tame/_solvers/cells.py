"""The cells solver: the theory holds for any measure, so small cells stand in for their rows."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from sklearn.utils.extmath import row_norms

from sklearn_tame._data.rows import Rows
from sklearn_tame._kernels.binding import bind
from sklearn_tame._kernels.definition import Centers, Kernel
from sklearn_tame._kernels.stored import KernelMatrix
from sklearn_tame._nystrom import NystromModel, nystrom_coefficients
from sklearn_tame._solvers.check import N_PROBES, Probes, check, may_use_single_precision
from sklearn_tame._solvers.defects import CellSources, cell_defects
from sklearn_tame._solvers.partition import Cells, partition
from sklearn_tame._solvers.pieces import LINK_ROUNDING
from sklearn_tame._solvers.pilot import Pilot
from sklearn_tame._solvers.problem import Problem, Solution
from sklearn_tame._solvers.spectrum import Spectrum, require_room, solve_measure
from sklearn_tame._threads import Workers
from sklearn_tame._typing import Array

_GROWTH = 2.5
# On more than a few cells, the first attempt drops kernel values below this.
_QUICK_CUTOFF, _FEW_CELLS = 1e-6, 1500
# The effort allowed: cells, and the entries of their kernel matrix.
_MAX_CELLS, _MAX_ENTRIES = 150_000, 2.5e8


def first_count(problem: Problem, rows: Rows, pilot: Pilot) -> int:
    """Return how many cells usually meet ``tol`` on a surface."""
    # Many rows in each patch as wide as the kernel make its cells more regular.
    per_width = 6.5 if rows.n_positive > 400 * pilot.n_widths else 8.5
    needed = per_width * pilot.n_widths * max(1, 0.02 / problem.tol)
    return int(max(needed, 1200, 30 * problem.n_checked))


def most_cells(pilot: Pilot) -> int:
    return int(min(_MAX_CELLS, np.sqrt(_MAX_ENTRIES / pilot.fill)))


def solve_cells(
    problem: Problem, rows: Rows, pilot: Pilot, limit: int, workers: Workers
) -> Iterator[Solution]:
    """Yield checked solutions on more and more cells, up to about ``limit``."""
    count, coarse = float(first_count(problem, rows, pilot)), None
    while True:
        count = min(int(count), limit)
        problem = replace(problem, seed=problem.seed + 2)
        cells = partition(rows, count, problem.seed, workers, coarse)
        workers.say(f"cells: {len(cells.masses):,} cells")
        solution, importance = _solve(problem, rows, cells, coarse is None, workers)
        yield solution
        if count == limit or not cells.variances.any():
            return
        count, coarse = _GROWTH * count, (cells, importance)


def cell_damping(kernel: Kernel, cells: Cells, workers: Workers) -> Array:
    """Return the factor by which each cell's spread lowers its kernel values.

    Spread along the manifold only moves mass about, while spread across it, which is noise,
    takes every row away from all others. Comparing some members with their centroids measures
    which share is noise.
    """
    scale = 2 * kernel.bandwidth**2
    some = cells.select(np.arange(0, len(cells.masses), 1 + len(cells.masses) // 768))
    spread = some.masses @ row_norms(some.members - some.centroids, squared=True) / scale
    if spread == 0:
        return np.ones(len(cells.masses))
    tiled = bind(kernel, Centers(cells.centroids), 1e-6)
    density = tiled.product(
        np.vstack([some.centroids, some.members]), cells.masses[:, None], workers
    )
    at_centroids, at_members = np.log(np.maximum(density, 1e-300)).reshape(2, -1)
    share = np.clip(some.masses @ (at_centroids - at_members) / spread, 0, 1)
    return np.exp(-np.minimum(share * cells.variances / scale, 30))


def _solve(
    problem: Problem, rows: Rows, cells: Cells, is_first: bool, workers: Workers
) -> tuple[Solution, Array]:
    kernel, centers = problem.kernel, Centers(cells.centroids)
    require_room(len(cells.masses), problem.n_checked)
    damping = cell_damping(kernel, cells, workers)
    wanted = np.arange(problem.n_checked) < (problem.n_pairs or 0)
    tolerances = min(problem.tol, 0.02) * np.where(wanted, 0.2, 5.0)
    # Faint entries and double precision cost most of the time, and matter only to eigenvalues
    # that are very near 1 or 0.
    quick = [(_QUICK_CUTOFF, np.float32)] if is_first and len(cells.masses) > _FEW_CELLS else []
    for cutoff, dtype in [*quick, (LINK_ROUNDING, np.float64)]:
        K = KernelMatrix(bind(kernel, centers, cutoff, dtype), cells.centroids, workers)
        spectrum = solve_measure(K, cells.masses, problem.alpha, tolerances, workers, damping)
        margin = min(1 - spectrum.eigenvalues[0], spectrum.eigenvalues[-1] / 100)
        if problem.tol * margin > 2 * _QUICK_CUTOFF:
            break
    model = NystromModel(
        kernel,
        centers,
        nystrom_coefficients(
            cells.masses * damping, spectrum.sources, spectrum.psi, spectrum.eigenvalues
        ),
        spectrum.eigenvalues,
        problem.alpha,
        float(cells.masses @ spectrum.degree),
        # Rounding differs from batch to batch, so it must stay far below tol.
        single_precision=may_use_single_precision(
            problem, rows, 500 / max(spectrum.eigenvalues[-1], 1e-12)
        ),
    )
    importance = _importance(K, cells, spectrum, wanted, kernel.bandwidth)
    sources = CellSources(model, spectrum.psi, cells.members, cells.masses, cutoff)
    solution = check(
        problem,
        rows,
        model,
        _draw_probes(cells, importance, problem.seed),
        partial(cell_defects, sources, workers),
        "cells",
        spectrum.n_pieces,
        workers,
        spectrum.error,
    )
    return solution, importance


def _importance(
    K: KernelMatrix, cells: Cells, spectrum: Spectrum, wanted: Array, bandwidth: float
) -> Array:
    """Return the share of attention that each cell deserves.

    It goes to mass, to where an eigenfunction lives, to where one changes (a bottleneck decides
    an eigenvalue), and to wide cells in empty places, which may hide an eigenfunction.
    """
    psi, sources = spectrum.psi[:, wanted], spectrum.sources[:, None]
    degree, first, second = np.hsplit(
        K @ np.hstack([sources, sources * psi, sources * psi * psi]), [1, 1 + psi.shape[1]]
    )
    presence = sources * degree * psi * psi
    energy = np.abs(presence + sources * (second - 2 * psi * first))
    # An eigenvalue within 1e-9 of 1 is right enough, so its energy, mostly rounding, is ignored.
    energy /= np.maximum(energy.sum(axis=0), 1e-9 * presence.sum(axis=0) + 1e-300)
    presence /= presence.sum(axis=0) + 1e-300
    emptiness = cells.masses / cells.counts / spectrum.density
    parts = [
        cells.masses,
        presence.max(axis=1, initial=0),
        energy.max(axis=1, initial=0),
        np.minimum(cells.variances / bandwidth**2, 1) * np.minimum(emptiness, 1),
    ]
    return np.mean([part / (part.sum() + 1e-300) for part in parts], axis=0)


def _draw_probes(cells: Cells, importance: Array, seed: int) -> Probes:
    chances = np.minimum(1, N_PROBES * importance / importance.sum())
    marks = np.floor(np.cumsum(np.r_[np.random.default_rng(seed).random(), chances]))
    drawn = np.flatnonzero(np.diff(marks))
    return Probes(
        cells.members[drawn], (cells.masses / chances)[drawn], (cells.masses / cells.counts)[drawn]
    )
