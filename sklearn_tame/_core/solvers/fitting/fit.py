"""From settings to a solved eigenproblem."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from sklearn_tame._core.bandwidth.rule import Width, choose_width, needs_narrow_kernel
from sklearn_tame._core.data.precomputed import require_symmetric
from sklearn_tame._core.data.rows import Rows, Sample
from sklearn_tame._core.data.validation import is_out_of_core, require_squarable
from sklearn_tame._core.graph.copies import DEPTH
from sklearn_tame._core.graph.graph import graph_of, without_rows
from sklearn_tame._core.graph.strays import Strays
from sklearn_tame._core.kernels.kernel import Kernel
from sklearn_tame._core.runtime.arrays import Array, positions
from sklearn_tame._core.runtime.compiled import DENSE_ROWS
from sklearn_tame._core.runtime.memory import require_memory
from sklearn_tame._core.runtime.records import record
from sklearn_tame._core.runtime.threads import say
from sklearn_tame._core.solvers.choice import require_compatible, solve
from sklearn_tame._core.solvers.fitting.cache import Cache
from sklearn_tame._core.solvers.fitting.independence import solve_independent
from sklearn_tame._core.solvers.fitting.localization import find_localized
from sklearn_tame._core.solvers.interface import Problem, Solution

# The rows among which one that took a column is judged.
STRAY_SAMPLE = 16_000


@record
class Settings:
    """Every setting that changes the eigenproblem, and no other."""

    problem: Problem  # its kernel has no bandwidth yet
    solver: str
    bandwidth: float | str
    bandwidth_scale: float
    select: str  # "leading", "independent", "auto", or "only independent" for just those
    sheet_alpha: float  # replaces the problem's where the automatic width finds a sheet


class Fit(NamedTuple):
    solution: Solution
    width: Width
    selected: Array  # the positions of its pairs
    localized: tuple[Array, Array]  # the pairs that live on a few rows, and those rows


def require_solvable(settings: Settings, rows: Rows) -> None:
    """Make the quick checks on the settings and the data together."""
    kernel = settings.problem.kernel
    if max(rows.n_positive, rows.total_weight) < 2:  # a weight counts as repeats
        raise ValueError("n_samples=1 has no eigenfunction. Give more rows of positive weight.")
    count = settings.problem.n_pairs or 0
    size = 4 * count * min(rows.n_rows, DENSE_ROWS)
    require_memory(size, f"n_components={count}", "Lower n_components.")
    require_compatible(settings.problem, settings.solver, rows)
    if kernel.has_metric and not rows.is_lazy:
        require_squarable(rows.sample(1000).X if is_out_of_core(rows.X) else rows.X)
    if callable(kernel.function):
        X = rows.sample(64).X
        require_symmetric(kernel.matrix(X, X), "The callable kernel")


def fit(settings: Settings, rows: Rows, cache: Cache) -> Fit:
    """Choose what is left to the data, and solve."""
    problem = settings.problem
    rule = settings.bandwidth
    kernel = problem.kernel.with_metric_scales(rows)
    width = Width(1.0 if isinstance(rule, str) else rule)
    is_narrow = needs_narrow_kernel(problem.n_pairs or 0, rows.X.shape[-1])
    strays: tuple[int, ...] = ()
    while True:
        if isinstance(rule, str) and kernel.has_bandwidth and not kernel.scale_rank:
            choose = partial(choose_width, rule, kernel, is_narrow, without_rows(rows, strays))
            width = cache((rule, kernel, is_narrow, strays), rows, choose)
        width = width._replace(strays=tuple({*strays, *width.strays}))
        alpha = settings.sheet_alpha if width.is_sheet else problem.alpha
        own = replace(settings, problem=replace(problem, kernel=kernel, alpha=alpha))
        found = fit_kernel(own, width, rows)
        if rule != "auto" or not kernel.has_bandwidth or kernel.is_graph:
            return found
        # Strays can hide lesser ones, so this goes on while any takes a column.
        left = without_rows(rows, width.strays)
        if not (more := _strays_among(found.localized[1], left, found.solution.model.kernel)):
            return found
        strays = width.strays + more


def fit_kernel(settings: Settings, width: Width, rows: Rows) -> Fit:
    kernel = settings.problem.kernel.with_bandwidth(width.sigma * settings.bandwidth_scale)
    if kernel.has_bandwidth and not kernel.scale_rank:
        say(f"bandwidth {kernel.bandwidth:.4g}")
    rows = without_rows(rows, width.strays)
    settings = replace(settings, problem=replace(settings.problem, kernel=kernel))
    solve_for = partial(solve, solver=settings.solver, rows=rows)
    return fit_pairs(solve_for, settings, width, rows)


def fit_pairs(
    solve_for: Callable[[Problem], Solution], settings: Settings, width: Width, rows: Rows
) -> Fit:
    """Return the pairs that ``select`` asks for, from any method that solves for leading ones."""
    problem = settings.problem
    select = settings.select
    spans_sheet = width.is_sheet and 0 < (problem.n_pairs or 0) <= width.dimension
    if select == "leading" or (select == "auto" and not spans_sheet):
        solution = solve_for(problem)
        selected = positions(solution.model.eigenvalues)
    else:
        is_auto = select == "only independent"
        solution, selected = solve_independent(solve_for, problem, rows, is_auto)
    return Fit(solution, width, selected, find_localized(solution, rows))


def _strays_among(owners: Array, rows: Rows, kernel: Kernel) -> tuple[int, ...]:
    """Return all strays that a graph shows, if one of these rows is among them."""
    if not len(owners):
        return ()
    numbers = np.arange(rows.n_rows)
    if not kernel.n_neighbors and rows.n_positive > STRAY_SAMPLE:
        drawn = np.union1d(rows.sample(STRAY_SAMPLE).numbers, owners)
        weights = np.asarray(rows.probabilities()[drawn])
        rows, numbers = rows.only(Sample(rows.take(drawn), weights, drawn))
    graph = graph_of(rows, kernel, DEPTH)
    strays = numbers[Strays(graph).of_training_rows()]
    return tuple(strays.tolist()) if np.isin(owners, strays).any() else ()
