"""From settings to a solved eigenproblem: the work that ``memory`` caches."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from sklearn_tame._core.arrays import Array, derived_seed
from sklearn_tame._core.bandwidth.dimension import find_shape
from sklearn_tame._core.bandwidth.distances import measure_distances
from sklearn_tame._core.bandwidth.rule import automatic_bandwidth, graph_bandwidth
from sklearn_tame._core.data.precomputed import require_symmetric
from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.data.validation import is_out_of_core, require_squarable
from sklearn_tame._core.fitting.independence import solve_independent
from sklearn_tame._core.kernels.kernel import Kernel
from sklearn_tame._core.kernels.metric import Metric
from sklearn_tame._core.neighbors.near_copies import merged_neighbor_graph
from sklearn_tame._core.solvers.choice import require_compatible, solve
from sklearn_tame._core.solvers.interface import Problem, Solution
from sklearn_tame._core.solvers.voronoi import pair_of, solve_voronoi
from sklearn_tame._core.threads import Workers

# Near copies are sought among so many rows and neighbors. If this share is left, they do no harm.
_NEAR_COPY_ROWS, _NEAR_COPY_RANK, _NEARLY_ALL = 20_000, 10, 0.98


@dataclass(frozen=True)
class Settings:
    """Every setting that changes the eigenproblem, and no other."""

    problem: Problem  # its kernel has no bandwidth yet
    solver: str
    bandwidth: float | str
    bandwidth_scale: float
    dimension: int | str | None = None  # given, "auto", or None where nobody asks
    select: str = "leading"  # or "independent", or "auto" for as many as are independent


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
    sigma, dimension = _bandwidth_and_dimension(settings, kernel, rows, workers)
    problem = replace(settings.problem, kernel=kernel)
    return replace(settings, problem=problem, bandwidth=sigma, dimension=dimension)


def fit(settings: Settings, rows: Rows, workers: Workers) -> Fit:
    settings = with_bandwidth(settings, rows, workers)
    sigma = float(settings.bandwidth) * settings.bandwidth_scale
    kernel = replace(settings.problem.kernel, bandwidth=sigma)
    if kernel.has_bandwidth and not kernel.scale_rank:
        workers.say(f"bandwidth {kernel.bandwidth:.4g}")
    problem, dimension = replace(settings.problem, kernel=kernel), int(settings.dimension or 1)

    solve_for = partial(solve, solver=settings.solver, rows=rows, workers=workers)
    if kernel.is_voronoi:
        problem = replace(problem, kernel=replace(kernel, params={"dimension": dimension}))
        pair = pair_of(problem.kernel, rows, workers)
        solve_for = partial(solve_voronoi, pair, rows=rows, workers=workers)

    if settings.select == "leading":
        solution = solve_for(problem)
        return Fit(solution, dimension, np.arange(len(solution.model.eigenvalues)))
    is_auto = settings.select == "auto"
    solution, selected = solve_independent(solve_for, problem, rows, is_auto, workers)
    return Fit(solution, dimension, selected)


def _bandwidth_and_dimension(
    settings: Settings, kernel: Kernel, rows: Rows, workers: Workers
) -> tuple[float, int | None]:
    rule = settings.bandwidth
    dimension = None if isinstance(settings.dimension, str) else settings.dimension
    sigma = 1.0 if isinstance(rule, str) else rule
    from_data = kernel.has_bandwidth and not kernel.scale_rank and rule in ("auto", "median")
    if from_data and kernel.is_graph:
        positive = slice(None) if rows.weights is None else np.flatnonzero(rows.weights)
        return graph_bandwidth(rows.X[positive][:, positive], str(rule)), None
    if not (from_data or settings.dimension == "auto"):
        return sigma, dimension
    if kernel.is_voronoi:
        rows = _without_near_copies(rows, workers)
    distances = measure_distances(
        rows, kernel, derived_seed(settings.problem.seed, "distances"), workers
    )
    if distances is None:  # all rows are the same, and every bandwidth gives the same result
        return sigma, dimension or 1
    shape = find_shape(distances, dimension)
    if from_data and rule == "median":
        sigma = distances.median
    elif from_data:
        problem, of_surface = replace(settings.problem, kernel=kernel), bool(settings.dimension)
        sigma = automatic_bandwidth(distances, shape, problem, of_surface)
    return sigma, dimension or min(shape.dimension, rows.X.shape[-1])


def _without_near_copies(rows: Rows, workers: Workers) -> Rows:
    """Return rows whose dimension is the manifold's, and not that of the jitter between copies."""
    X = rows.sample(_NEAR_COPY_ROWS, 0, workers).distinct().X
    kept = merged_neighbor_graph(X, X, Metric(), _NEAR_COPY_RANK, workers).kept
    return rows if len(kept) > _NEARLY_ALL * X.shape[0] else Rows(X[kept])


def _require_enough_rows(problem: Problem, rows: Rows) -> None:
    n_samples = int(max(rows.n_positive, rows.total_weight))  # a weight counts as repeats
    if n_samples < max(2, (problem.n_pairs or 0) + 1):
        raise ValueError(
            f"n_components asks for {problem.n_pairs or 1} eigenfunctions besides the trivial "
            f"one, and n_samples={n_samples} can supply {max(n_samples - 1, 0)}. Lower "
            "n_components, or give more rows of positive weight."
        )
