"""Which solver runs, and what happens when its check fails."""

from collections.abc import Iterator

import scipy.sparse as sp

from sklearn_tame._data.rows import Rows
from sklearn_tame._solvers.cells import first_count, most_cells, solve_cells
from sklearn_tame._solvers.exact import solve_exact
from sklearn_tame._solvers.low_rank import highest_rank, solve_low_rank
from sklearn_tame._solvers.pilot import Pilot, take_pilot
from sklearn_tame._solvers.problem import Problem, Solution
from sklearn_tame._threads import Workers

SOLVERS = ("auto", "exact", "cells", "low_rank")

# Up to this many rows the exact solver is about as quick as any.
_SMALL = 5000
# The exact solver is the last resort up to this many rows, or as many entries that matter.
AFFORDABLE = 32_000


def require_compatible(problem: Problem, solver: str, rows: Rows) -> None:
    """Refuse a solver that cannot serve these settings or this data."""
    setting = _needs_exact(problem)
    if rows.is_lazy and (setting or solver == "exact"):
        raise ValueError(
            f"{setting or 'solver=' + repr(solver)} needs all the data in one place, and a Dask "
            "array is never gathered. Change that setting, or call X.compute() first."
        )
    if solver == "cells":
        setting = setting or _rules_out_cells(problem, rows)
    if setting and solver in ("cells", "low_rank"):
        raise ValueError(f"solver={solver!r} cannot be combined with {setting}. Use solver='auto'.")


def solve(problem: Problem, solver: str, rows: Rows, workers: Workers) -> Solution:
    """Return the first solution within ``tol``, or the best that the effort allowed has found."""
    if solver == "exact":
        return solve_exact(problem, rows, workers)
    if solver == "auto" and (reason := _reason_for_exact(problem, rows)):
        workers.say(f"exact solver, because of {reason}")
        return _solve_within_tol(problem, rows, workers)
    pilot = take_pilot(problem, rows, workers)
    n = _rows_to_hold(rows)
    has_last_resort = solver == "auto" and (
        n <= AFFORDABLE or (not rows.is_lazy and n * n * (pilot.fill + 1e-3) <= AFFORDABLE**2)
    )
    best = None
    for solution in _attempts(problem, solver, rows, pilot, has_last_resort, workers):
        error = solution.diagnostics.error
        workers.say(f"estimated error {error:.2g}, for tol={problem.tol:g}")
        if error <= problem.tol:
            return solution
        if best is None or error <= best.diagnostics.error:
            best = solution
    if has_last_resort:
        workers.say("exact solver, because no cheaper one meets tol")
        return _solve_within_tol(problem, rows, workers)
    if best is None:
        raise ValueError(
            "solver='low_rank' needs a kernel with K(x, x) > 0, and this kernel has none. Use "
            "solver='exact'."
        )
    return best


def _rows_to_hold(rows: Rows) -> int:
    """Count the rows that the exact solver needs. A Dask array would come whole."""
    return rows.n_rows if rows.is_lazy else rows.n_positive


def _solve_within_tol(problem: Problem, rows: Rows, workers: Workers) -> Solution:
    """Run the exact solver. On many rows it stops iterating once ``tol`` is safely met."""
    if rows.n_positive <= AFFORDABLE:
        return solve_exact(problem, rows, workers)
    return solve_exact(problem, rows, workers, min(problem.tol, 0.02))


def _attempts(
    problem: Problem,
    solver: str,
    rows: Rows,
    pilot: Pilot,
    has_last_resort: bool,
    workers: Workers,
) -> Iterator[Solution]:
    n = rows.n_positive
    n_cells, rank = min(most_cells(pilot), n), min(highest_rank(rows), n)
    if has_last_resort:  # more would cost as much as the exact solver
        n_cells, rank = min(n_cells, n // 2), min(rank, n // 10)
    cells = solve_cells(problem, rows, pilot, n_cells, workers)
    low_rank = solve_low_rank(problem, rows, pilot, rank, workers)
    if solver != "auto" or _rules_out_cells(problem, rows):
        yield from cells if solver == "cells" else low_rank
        return
    workers.say(
        f"the data span {pilot.n_widths:,.0f} kernel widths, in {pilot.dimension:.1f} dimensions"
    )
    low_rank_may_serve = pilot.n_widths < rank / 4
    if low_rank_may_serve and (pilot.n_widths < 25 or pilot.dimension > 3.5):
        workers.say("the kernel is wide for this dimension, so low_rank goes first")
        yield from low_rank
        yield from cells
    elif not has_last_resort or first_count(problem, rows, pilot) < 1.5 * n_cells:
        workers.say("the kernel is narrow, so cells go first")
        yield from cells
        yield from low_rank if low_rank_may_serve else ()


def _reason_for_exact(problem: Problem, rows: Rows) -> str | None:
    if _rows_to_hold(rows) <= _SMALL:
        return f"only {rows.n_positive:,} rows"
    if not (setting := _needs_exact(problem)) and 25 * problem.n_checked > rows.n_positive:
        return None if rows.is_lazy else "a large n_components"
    return setting


def _needs_exact(problem: Problem) -> str | None:
    """Name the setting that only the exact solver serves, if there is one."""
    kernel = problem.kernel
    settings = {
        "kernel='precomputed'": kernel.function == "precomputed",
        "metric='precomputed'": kernel.metric == "precomputed",
        f"n_neighbors={kernel.n_neighbors}": kernel.n_neighbors is not None,
        "bandwidth='adaptive'": kernel.adaptive,
        "n_components=None": problem.n_pairs is None,
    }
    return next((setting for setting, holds in settings.items() if holds), None)


def _rules_out_cells(problem: Problem, rows: Rows) -> str | None:
    """Name what keeps a cell's centroid from standing for its rows, if anything does."""
    kernel = problem.kernel
    if not kernel.has_bandwidth:
        return f"kernel={kernel.function!r}"
    if kernel.metric != "euclidean":
        return f"metric={kernel.metric!r}"
    return "wide sparse input, whose centroids would be dense" if sp.issparse(rows.X) else None
