"""From settings to a solved eigenproblem: the work that ``memory`` caches."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import joblib
import numpy as np
import scipy.sparse as sp

from sklearn_tame._bandwidth.dimension import find_shape
from sklearn_tame._bandwidth.rule import automatic_bandwidth, graph_bandwidth
from sklearn_tame._bandwidth.survey import survey_rows
from sklearn_tame._data.rows import Chunk, Rows
from sklearn_tame._data.validation import require_symmetric
from sklearn_tame._kernels.definition import Kernel
from sklearn_tame._kernels.distances import METRICS_WITH_SCALES, metric_scales
from sklearn_tame._solvers.choice import require_compatible, solve
from sklearn_tame._solvers.problem import Problem, Solution
from sklearn_tame._threads import Workers
from sklearn_tame._typing import Matrix
from sklearn_tame._version import __version__


@dataclass(frozen=True)
class Settings:
    """Every setting that changes the eigenproblem, and no other."""

    problem: Problem  # its kernel has no bandwidth yet
    solver: str
    bandwidth: float | str
    bandwidth_scale: float
    dimension: int | str | None = None  # given, "auto", or None where nobody asks


class Fit(NamedTuple):
    solution: Solution
    dimension: int | None


def fit(settings: Settings, rows: Rows, memory: joblib.Memory, workers: Workers) -> Fit:
    """Solve the eigenproblem, or read its solution from the cache."""
    kernel = settings.problem.kernel
    _require_enough_rows(settings.problem, rows)
    require_compatible(settings.problem, settings.solver, rows)
    if callable(kernel.function):
        X = rows.sample(64, 0, workers).X
        require_symmetric(kernel.matrix(X, X), "The callable kernel")
    if getattr(memory, "location", True) is None:
        return _fit(settings, rows, workers)
    cached = memory.cache(_fit_for_cache, ignore=["settings", "rows", "workers"])
    found = cached(_fingerprint(settings, rows, workers), settings, rows, workers)
    return _with_callables(found, kernel)


def _fit(settings: Settings, rows: Rows, workers: Workers) -> Fit:
    problem = settings.problem
    kernel = problem.kernel
    if kernel.metric in METRICS_WITH_SCALES and not kernel.params:
        X, weights, _ = rows.sample(100_000, problem.seed, workers)
        kernel = replace(kernel, params=metric_scales(X, weights, str(kernel.metric)))
    sigma, dimension = _bandwidth_and_dimension(settings, kernel, rows, workers)
    kernel = replace(kernel, bandwidth=sigma * settings.bandwidth_scale)
    if kernel.has_bandwidth and not kernel.adaptive:
        workers.say(f"bandwidth {kernel.bandwidth:.4g}")
    return Fit(solve(replace(problem, kernel=kernel), settings.solver, rows, workers), dimension)


def _bandwidth_and_dimension(
    settings: Settings, kernel: Kernel, rows: Rows, workers: Workers
) -> tuple[float, int | None]:
    rule = settings.bandwidth
    dimension = None if isinstance(settings.dimension, str) else settings.dimension
    sigma = 1.0 if isinstance(rule, str) else rule
    from_data = kernel.has_bandwidth and rule in ("auto", "median")
    if from_data and kernel.is_graph:
        positive = slice(None) if rows.weights is None else np.flatnonzero(rows.weights)
        return graph_bandwidth(rows.X[positive][:, positive], str(rule)), None
    if not (from_data or settings.dimension == "auto"):
        return sigma, dimension
    survey = survey_rows(rows, kernel, settings.problem.seed, workers)
    if survey is None:  # all rows are the same, and every bandwidth gives the same result
        return sigma, dimension or 1
    shape = find_shape(survey, dimension)
    if from_data:
        sigma = survey.median if rule == "median" else automatic_bandwidth(survey, shape)
    return sigma, dimension or min(shape.dimension, rows.X.shape[-1])


def _require_enough_rows(problem: Problem, rows: Rows) -> None:
    n_samples = int(max(rows.n_positive, rows.total_weight))  # a weight counts as repeats
    if n_samples < max(2, (problem.n_pairs or 0) + 1):
        raise ValueError(
            f"n_components asks for {problem.n_pairs or 1} eigenfunctions besides the trivial "
            f"one, and n_samples={n_samples} can supply {max(n_samples - 1, 0)}. Lower "
            "n_components, or give more rows of positive weight."
        )


def _fit_for_cache(fingerprint: str, settings: Settings, rows: Rows, workers: Workers) -> Fit:
    """Fit, and leave out the user's callables, which may not pickle."""
    return _with_callables(_fit(settings, rows, workers), Kernel())


def _with_callables(found: Fit, source: Kernel) -> Fit:
    model = found.solution.model
    kernel = replace(model.kernel, function=source.function, metric=source.metric)
    return found._replace(solution=replace(found.solution, model=replace(model, kernel=kernel)))


def _fingerprint(settings: Settings, rows: Rows, workers: Workers) -> str:
    """Hash the data and the settings.

    A callable is known by its values, because its name says nothing of its body or its closure.
    """
    kernel, points = settings.problem.kernel, None
    names = [None if callable(part) else part for part in (kernel.function, kernel.metric)]
    if None in names:
        points = rows.sample(32, 0, workers).X
    chunks = rows.reduce(partial(_hash_chunk, kernel, points), list.__add__, workers, "hash")
    named = replace(settings.problem, kernel=replace(kernel, function="", metric=""))
    source = (rows.is_lazy, rows.total_weight, str(rows.X.dtype))
    return joblib.hash((__version__, replace(settings, problem=named), names, source, chunks))


def _hash_chunk(kernel: Kernel, points: Matrix, chunk: Chunk, workers: Workers) -> list[str]:
    X, values = chunk.X, None
    if points is not None:
        values = (kernel.distances if kernel.has_bandwidth else kernel.matrix)(X, points)
        if kernel.n_neighbors and not kernel.has_bandwidth:
            values = (values, kernel.distances(X, points))
    contents = (X.shape, X.data, X.indices, X.indptr) if sp.issparse(X) else np.asarray(X)
    return [joblib.hash((contents, chunk.weights, values), hash_name="sha1")]
