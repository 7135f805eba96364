"""Which solver runs, and what happens when its check fails."""

from collections.abc import Iterator

from sklearn_tame._data.rows import Rows
from sklearn_tame._model import Model
from sklearn_tame._solvers.cells.solver import CellsSolver
from sklearn_tame._solvers.exact.solver import FULL_TOLERANCE, ExactSolver, solve_exact
from sklearn_tame._solvers.interface import Pilot, Problem, Solution, Solver
from sklearn_tame._solvers.low_rank.solver import LowRankSolver
from sklearn_tame._solvers.pilot import take_pilot
from sklearn_tame._solvers.walk import Walk
from sklearn_tame._threads import Workers

SOLVERS: dict[str, Solver] = {s.name: s for s in (ExactSolver(), CellsSolver(), LowRankSolver())}

# Up to this many rows the exact solver is about as quick as any.
_SMALL = 5000
# The exact solver is the last resort up to this many rows, or as many entries that matter.
AFFORDABLE = 32_000
# An attempt this many times above tol is too far off for refinement to beat the last resort.
_HOPELESS = 10


def require_compatible(problem: Problem, solver: str, rows: Rows) -> None:
    """Refuse a solver that cannot serve these settings or this data."""
    setting = problem.needs_all_rows or (f"solver={solver!r}" if solver == "exact" else None)
    if rows.is_lazy and setting:
        raise ValueError(
            f"{setting} needs all the data in one place, and X is a Dask array. Call X.compute() "
            "first, or fit on a sample: transform then takes the whole array lazily."
        )
    if solver != "auto" and (setting := SOLVERS[solver].obstacle(problem, rows)):
        raise ValueError(f"solver={solver!r} cannot be combined with {setting}. Use solver='auto'.")


def solve(problem: Problem, solver: str, rows: Rows, workers: Workers) -> Solution:
    """Return the first solution within ``tol``, or the best that the effort allowed has found."""
    if solver == "exact":
        return next(SOLVERS[solver].attempts(problem, rows, None, workers))
    if solver == "auto" and (reason := _reason_for_exact(problem, rows)):
        workers.say(f"exact solver, because of {reason}")
        return _solve_within_tol(problem, rows, workers)
    pilot, n = take_pilot(problem, rows, workers), _rows_to_hold(rows)
    if solver == "auto":
        is_sparse = not rows.is_lazy and n * n * (pilot.fill + 1e-3) <= AFFORDABLE**2
        pilot = pilot._replace(has_last_resort=n <= AFFORDABLE or is_sparse)
    best = None
    for chosen in (
        _in_turn(problem, rows, pilot, workers) if solver == "auto" else [SOLVERS[solver]]
    ):
        for solution in chosen.attempts(problem, rows, pilot, workers):
            error = solution.diagnostics.error
            workers.say(f"estimated error {error:.2g}, for tol={problem.tol:g}")
            if error <= problem.tol:
                return solution
            if best is None or error <= best.diagnostics.error:
                best = solution
            if pilot.has_last_resort and error > _HOPELESS * problem.tol:
                break
    if pilot.has_last_resort:
        workers.say("exact solver, because no cheaper one meets tol")
        return _solve_within_tol(problem, rows, workers, is_wide=pilot.n_widths < 2)
    if best is None:
        raise ValueError(
            "solver='low_rank' needs a kernel with K(x, x) > 0, and this kernel has none. Use "
            "solver='exact'."
        )
    return best


def walks(model: Model, solver: str, rows: Rows, workers: Workers, fine: bool) -> Iterator[Walk]:
    """Yield finer and finer walks. ``fine`` starts with the exact one, where that is affordable."""
    solver = "exact" if fine and rows.n_positive <= AFFORDABLE else solver
    return SOLVERS[solver].walks(model, rows, workers, fine)


def _in_turn(problem: Problem, rows: Rows, pilot: Pilot, workers: Workers) -> Iterator[Solver]:
    """Yield the approximations that are worth trying, the most promising first."""
    workers.say(
        f"the data span {pilot.n_widths:,.0f} kernel widths, in {pilot.dimension:.1f} dimensions"
    )
    able = [solver for solver in SOLVERS.values() if not solver.obstacle(problem, rows)]
    promise = {solver: solver.promise(problem, rows, pilot) for solver in able}
    able.sort(key=promise.__getitem__, reverse=True)
    worthy = [solver for solver in able if promise[solver] > 0]
    yield from worthy if worthy or pilot.has_last_resort else able[:1]


def _rows_to_hold(rows: Rows) -> int:
    """Count the rows that the exact solver needs. A Dask array would come whole."""
    return rows.n_rows if rows.is_lazy else rows.n_positive


def _solve_within_tol(
    problem: Problem, rows: Rows, workers: Workers, is_wide: bool = False
) -> Solution:
    """Run the exact solver. On many rows it stops iterating once ``tol`` is safely met."""
    tolerance = min(problem.tol, 0.02) * (1 if rows.n_positive > AFFORDABLE else 0.25)
    if rows.n_positive <= _SMALL or problem.n_pairs is None:
        tolerance = problem.small_tolerance
    return solve_exact(problem, rows, workers, max(tolerance, FULL_TOLERANCE), is_wide)


def _reason_for_exact(problem: Problem, rows: Rows) -> str | None:
    if _rows_to_hold(rows) <= _SMALL:
        return f"only {rows.n_positive:,} rows"
    if not (setting := problem.needs_all_rows) and 25 * problem.n_checked > rows.n_positive:
        return None if rows.is_lazy else "a large n_components"
    return setting
