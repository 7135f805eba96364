"""From settings to a solved eigenproblem: the work that ``memory`` caches."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from sklearn_tame._core.arrays import Array, derived_seed
from sklearn_tame._core.bandwidth.cloud import cloud_dimension
from sklearn_tame._core.bandwidth.dimension import find_shape
from sklearn_tame._core.bandwidth.distances import measure_distances
from sklearn_tame._core.bandwidth.rule import automatic_bandwidth, graph_bandwidth
from sklearn_tame._core.data.precomputed import require_symmetric
from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.data.validation import is_out_of_core, require_squarable
from sklearn_tame._core.fitting.independence import solve_independent
from sklearn_tame._core.solvers.choice import require_compatible, solve
from sklearn_tame._core.solvers.interface import Problem, Solution
from sklearn_tame._core.threads import Workers


@dataclass(frozen=True)
class Settings:
    """Every setting that changes the eigenproblem, and no other."""

    problem: Problem  # its kernel has no bandwidth yet
    solver: str
    bandwidth: float | str
    bandwidth_scale: float
    dimension: int | str | None = None  # given, "auto", or None where nobody asks
    select: str = "leading"  # or "auto", "independent", or "only independent" for just those
    sheet_dimension: int = 0  # of the curled sheet that the automatic bandwidth saw, if any


class Fit(NamedTuple):
    solution: Solution
    dimension: int
    selected: Array  # the positions of its pairs


def require_solvable(settings: Settings, rows: Rows, workers: Workers) -> None:
    """Make the quick checks on the settings and the data together."""
    kernel = settings.problem.kernel
    _require_enough_rows(settings.problem, rows)
    require_compatible(settings.problem, settings.solver, rows)
    # The plain Gaussian divides by a given bandwidth before it squares anything.
    is_scaled = kernel.is_gaussian and not (kernel.is_local or isinstance(settings.bandwidth, str))
    if kernel.has_metric and not rows.is_lazy and not (is_scaled and settings.dimension != "auto"):
        require_squarable(rows.sample(1000, 0, workers).X if is_out_of_core(rows.X) else rows.X)
    if callable(kernel.function):
        X = rows.sample(64, 0, workers).X
        require_symmetric(kernel.matrix(X, X), "The callable kernel")


def with_bandwidth(settings: Settings, rows: Rows, workers: Workers) -> Settings:
    """Return the settings with a number for all that they leave to the data."""
    kernel, seed = settings.problem.kernel, derived_seed(settings.problem.seed, "scales")
    kernel = kernel.with_metric_scales(rows, seed, workers)
    return _with_width(
        replace(settings, problem=replace(settings.problem, kernel=kernel)), rows, workers
    )


def fit(settings: Settings, rows: Rows, workers: Workers) -> Fit:
    settings = with_bandwidth(settings, rows, workers)
    sigma = float(settings.bandwidth) * settings.bandwidth_scale
    kernel = settings.problem.kernel.with_bandwidth(sigma)
    if kernel.has_bandwidth and not (kernel.scale_rank or settings.problem.cell_dimension):
        workers.say(f"bandwidth {kernel.bandwidth:.4g}")
    problem, dimension = replace(settings.problem, kernel=kernel), int(settings.dimension or 1)

    solve_for = partial(solve, solver=settings.solver, rows=rows, workers=workers)
    if problem.cell_dimension:
        problem = replace(problem, cell_dimension=dimension)
    is_sheet = 0 < (problem.n_pairs or 0) <= settings.sheet_dimension
    if settings.select == "leading" or (settings.select == "auto" and not is_sheet):
        solution = solve_for(problem)
        return Fit(solution, dimension, np.arange(len(solution.model.eigenvalues)))
    is_auto = settings.select == "only independent"
    solution, selected = solve_independent(solve_for, problem, rows, is_auto, workers)
    return Fit(solution, dimension, selected)


def _with_width(settings: Settings, rows: Rows, workers: Workers) -> Settings:
    problem, kernel, rule = settings.problem, settings.problem.kernel, settings.bandwidth
    dimension = None if isinstance(settings.dimension, str) else settings.dimension
    resolved = replace(settings, bandwidth=1.0 if isinstance(rule, str) else rule)
    if problem.cell_dimension:
        return replace(resolved, dimension=dimension or cloud_dimension(rows, workers))
    from_data = kernel.has_bandwidth and not kernel.scale_rank and rule in ("auto", "median")
    if from_data and kernel.is_graph:
        positive = slice(None) if rows.weights is None else np.flatnonzero(rows.weights)
        return replace(
            resolved, bandwidth=graph_bandwidth(rows.X[positive][:, positive], str(rule))
        )
    if not (from_data or settings.dimension == "auto"):
        return resolved
    distances = measure_distances(rows, kernel, derived_seed(problem.seed, "distances"), workers)
    if distances is None:  # all rows are the same, and every bandwidth gives the same result
        return replace(resolved, dimension=dimension or 1)
    shape = find_shape(distances, dimension)
    resolved = replace(resolved, dimension=dimension or min(shape.dimension, rows.X.shape[-1]))
    if not from_data:
        return resolved
    if rule == "median":
        return replace(resolved, bandwidth=distances.median)
    sigma, on_sheet = automatic_bandwidth(distances, shape, problem, bool(settings.dimension))
    return replace(resolved, bandwidth=sigma, sheet_dimension=shape.dimension * on_sheet)


def _require_enough_rows(problem: Problem, rows: Rows) -> None:
    n_samples = int(max(rows.n_positive, rows.total_weight))  # a weight counts as repeats
    if n_samples < max(2, (problem.n_pairs or 0) + 1):
        raise ValueError(
            f"n_components asks for {problem.n_pairs or 1} eigenfunctions besides the trivial "
            f"one, and n_samples={n_samples} can supply {max(n_samples - 1, 0)}. Lower "
            "n_components, or give more rows of positive weight."
        )
