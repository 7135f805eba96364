"""Which solver runs, and what happens when its check fails."""

from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.runtime.threads import say
from sklearn_tame._core.solvers.cells.solver import CellsSolver
from sklearn_tame._core.solvers.exact import ExactSolver
from sklearn_tame._core.solvers.interface import LAZY_ROWS, Problem, Solution, Solver, Task
from sklearn_tame._core.solvers.low_rank.solver import LowRankSolver

SOLVERS: dict[str, Solver] = {s.name: s for s in (CellsSolver(), LowRankSolver(), ExactSolver())}
# After an attempt this many times above tol, the next solver has its turn. The exact solver's cost
# grows with the pairs, so with many of them the limit does too.
_FAR_OFF = 10
_FAR_OFF_PER_PAIR = 0.5


def require_compatible(problem: Problem, solver: str, rows: Rows) -> None:
    """Refuse a solver that cannot serve these settings or this data."""
    # What needs all rows of a Dask array is given a sample, unless the rows are precomputed.
    setting = problem.needs_all_rows if problem.kernel.is_precomputed else None
    if solver != "auto" and (reason := SOLVERS[solver].unsupported(problem, rows)):
        if reason != LAZY_ROWS:
            raise ValueError(
                f"solver={solver!r} cannot be combined with {reason}. Use solver='auto'."
            )
        setting = setting or (None if problem.needs_graph else f"solver={solver!r}")
    if rows.is_lazy and (setting or problem.n_pairs is None):
        raise ValueError(
            f"{setting or 'n_components=None'} needs all the data in one place, and X is a large "
            "Dask array. Call X.compute() first, or fit on a sample: transform then takes the "
            "whole array lazily."
        )


def solve(problem: Problem, solver: str, rows: Rows) -> Solution:
    """Return the first solution within ``tol``, or the best that the effort allowed has found."""
    task = Task(problem, rows, solver == "auto")
    best = None
    far_off = problem.tol * max(_FAR_OFF, _FAR_OFF_PER_PAIR * (problem.n_pairs or 0))
    turns = [chosen.attempts(task) for chosen in _in_turn(task, solver)]
    while turns:
        attempts = turns.pop(0)
        for solution in attempts:
            name = solution.diagnostics.solver
            error = solution.diagnostics.error
            say(f"{name} solver: estimated error {error:.2g}, for tol={problem.tol:g}")
            if error <= problem.tol:
                return solution
            if best is None or error <= best.diagnostics.error:
                best = solution
            if error > far_off:
                turns.append(attempts)
                break
    if best is None:
        raise ValueError(
            "solver='low_rank' needs a kernel with K(x, x) > 0, and this kernel has none. Use "
            "solver='exact'."
        )
    return best


def _in_turn(task: Task, name: str) -> list[Solver]:
    """Return the solvers that are worth trying, the most promising first."""
    if not task.is_auto:
        return [SOLVERS[name]]
    able = [
        s for s in SOLVERS.values() if s.unsupported(task.problem, task.rows) in (None, LAZY_ROWS)
    ]
    priorities = {solver: solver.priority(task) for solver in able}
    able.sort(key=priorities.__getitem__, reverse=True)
    return [solver for solver in able if priorities[solver] > 0] or able[:1]
