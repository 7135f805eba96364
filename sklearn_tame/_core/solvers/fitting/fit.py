"""From settings to a solved eigenproblem: the work that ``memory`` caches."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from sklearn_tame._core.bandwidth.dimension import find_shape
from sklearn_tame._core.bandwidth.distances import measure_distances
from sklearn_tame._core.bandwidth.rule import automatic_bandwidth, find_strays, graph_bandwidth
from sklearn_tame._core.data.precomputed import require_symmetric
from sklearn_tame._core.data.rows import Rows, Sample
from sklearn_tame._core.data.validation import is_out_of_core, require_squarable
from sklearn_tame._core.graph.copies import DEPTH
from sklearn_tame._core.graph.graph import graph_of, graph_of_sample, without_rows
from sklearn_tame._core.graph.strays import Strays
from sklearn_tame._core.kernels.kernel import Kernel
from sklearn_tame._core.runtime.arrays import Array, derived_seed
from sklearn_tame._core.runtime.threads import Workers
from sklearn_tame._core.solvers.choice import require_compatible, solve
from sklearn_tame._core.solvers.fitting.independence import solve_independent
from sklearn_tame._core.solvers.fitting.localization import find_localized
from sklearn_tame._core.solvers.interface import Problem, Solution
from sklearn_tame._shape.dimension import cloud_dimension

# Strays can hide lesser ones, so a fit is repeated up to this many times.
_REFITS = 3
# The rows among which one that took a column is judged.
_STRAY_SAMPLE = 16_000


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
    strays: tuple[int, ...] = ()  # the rows that it left out


class Fit(NamedTuple):
    solution: Solution
    dimension: int
    selected: Array  # the positions of its pairs
    strays: Array  # the rows that were given no weight
    localized: tuple[Array, Array]  # the pairs that live on a few rows, and those rows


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
    """Solve. Under an automatic bandwidth, solve again without any strays that took a column."""
    found = _fit_once(settings, rows, workers)
    for _ in range(_REFITS if _is_automatic(settings) else 0):
        if not len(owners := found.localized[1]):
            break
        left = without_strays(rows, found.strays, workers)
        kernel = found.solution.model.kernel
        strays = _strays_among(owners, left, kernel, settings.problem.seed, workers)
        if not len(strays):
            break
        settings = replace(settings, strays=(*found.strays.tolist(), *strays.tolist()))
        found = _fit_once(settings, rows, workers)
    return found


def without_strays(rows: Rows, strays: Array | tuple[int, ...], workers: Workers) -> Rows:
    """Return the rows that a fit reads. They are remembered, and so keep their graphs."""
    if not len(strays):
        return rows
    key = ("without", *sorted(strays))
    if key not in rows.known:
        rows.known[key] = without_rows(rows, np.asarray(strays), workers)
    return rows.known[key]


def _is_automatic(settings: Settings) -> bool:
    kernel = settings.problem.kernel
    has_width = kernel.has_bandwidth and not (kernel.is_graph or settings.problem.voronoi_dimension)
    return has_width and settings.bandwidth == "auto"


def _strays_among(owners: Array, rows: Rows, kernel: Kernel, seed: int, workers: Workers) -> Array:
    """Return all strays that a graph shows, if one of these rows is among them."""
    if kernel.n_neighbors:
        graph, numbers = graph_of(rows, kernel, DEPTH, workers), np.arange(rows.n_rows)
    else:
        drawn = np.union1d(rows.sample(_STRAY_SAMPLE, seed, workers).numbers, owners)
        sample = Sample(rows.take(drawn), np.asarray(rows.probabilities()[drawn]), drawn)
        graph, numbers = graph_of_sample(sample, rows, kernel, workers)
    strays = numbers[Strays(graph, workers).of_training_rows(workers)]
    return strays if np.isin(owners, strays).any() else strays[:0]


def _fit_once(settings: Settings, rows: Rows, workers: Workers) -> Fit:
    settings = with_bandwidth(settings, rows, workers)
    rows = without_strays(rows, settings.strays, workers)
    sigma = float(settings.bandwidth) * settings.bandwidth_scale
    kernel = settings.problem.kernel.with_bandwidth(sigma)
    if kernel.has_bandwidth and not (kernel.scale_rank or settings.problem.voronoi_dimension):
        workers.say(f"bandwidth {kernel.bandwidth:.4g}")
    problem, dimension = replace(settings.problem, kernel=kernel), int(settings.dimension or 1)

    solve_for = partial(solve, solver=settings.solver, rows=rows, workers=workers)
    if problem.voronoi_dimension:
        problem = replace(problem, voronoi_dimension=dimension)
    is_sheet = 0 < (problem.n_pairs or 0) <= settings.sheet_dimension
    if settings.select == "leading" or (settings.select == "auto" and not is_sheet):
        solution = solve_for(problem)
        selected = np.arange(len(solution.model.eigenvalues))
    else:
        is_auto = settings.select == "only independent"
        solution, selected = solve_independent(solve_for, problem, rows, is_auto, workers)
    strays = np.array(sorted(settings.strays), dtype=np.intp)
    return Fit(solution, dimension, selected, strays, find_localized(solution, rows, workers))


def _with_width(settings: Settings, rows: Rows, workers: Workers) -> Settings:
    problem, kernel, rule = settings.problem, settings.problem.kernel, settings.bandwidth
    dimension = None if isinstance(settings.dimension, str) else settings.dimension
    resolved = replace(settings, bandwidth=1.0 if isinstance(rule, str) else rule)
    if problem.voronoi_dimension:
        return replace(resolved, dimension=dimension or cloud_dimension(rows, workers))
    from_data = kernel.has_bandwidth and not kernel.scale_rank and rule in ("auto", "median")
    if from_data and kernel.is_graph:
        positive = slice(None) if rows.weights is None else np.flatnonzero(rows.weights)
        return replace(
            resolved, bandwidth=graph_bandwidth(rows.X[positive][:, positive], str(rule))
        )
    if not (from_data or settings.dimension == "auto"):
        return resolved
    seed, left = (
        derived_seed(problem.seed, "distances"),
        without_strays(rows, settings.strays, workers),
    )
    if from_data and rule == "auto":
        more = find_strays(left, kernel, seed, workers).tolist()
        if left.n_positive - len(more) > (problem.n_pairs or 0):
            resolved = replace(resolved, strays=(*settings.strays, *more))
            left = without_strays(rows, resolved.strays, workers)
    distances = measure_distances(left, kernel, seed, workers)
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
