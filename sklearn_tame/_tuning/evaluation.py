"""Fit and score candidates on the same rows, sharing every step that they have in common."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from numbers import Number
from typing import Any, NamedTuple, TypeAlias

from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.graph.graph import graph_of
from sklearn_tame._core.runtime.arrays import Array, Matrix
from sklearn_tame._core.runtime.threads import thread_map
from sklearn_tame._core.solvers.fitting.cache import Cache
from sklearn_tame._core.solvers.fitting.fit import Fit, Settings, fit, require_solvable
from sklearn_tame._core.solvers.fitting.warnings import is_too_narrow
from sklearn_tame._embedding.basis import eigenproblem_of, spectrum_of, with_solution
from sklearn_tame._embedding.diffusion_map import TameDiffusionMap

# Scores a fitted candidate, given a function that embeds rows as it does.
Criterion: TypeAlias = Callable[[TameDiffusionMap, Callable[[Matrix], Array]], float]

# The settings that leave the eigenproblem alone.
_AFTER_SOLVING = {"t", "normalization", "rescale"}
# An error of this size in the columns moves no score.
_TOLERANCE = 0.01
# A first column that lives on less than this share of the rows shows nothing of the others.
_FEW_ROWS = 0.015


class Outcome(NamedTuple):
    score: float
    is_too_narrow: bool = False  # then a score on the training rows says nothing of new ones
    is_collapsed: bool = False  # scores by neighbors cannot see that, as they ignore scale
    error: Exception | None = None


def evaluate(
    candidates: list[TameDiffusionMap], rows: Rows, criterion: Criterion, error_score: Any
) -> list[Outcome]:
    """Fit and score each candidate, in silence."""
    outcomes: dict[int, Outcome] = {}
    settings: dict[int, Settings] = {}

    @contextmanager
    def failing(*numbers: int) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if error_score == "raise":
                raise
            outcomes.update(
                {n: Outcome(error_score, error=error) for n in numbers if n not in outcomes}
            )

    for number, candidate in enumerate(candidates):
        with failing(number):
            require_solvable(own := eigenproblem_of(candidate, rows), rows)
            settings[number] = replace(
                own, problem=replace(own.problem, small_tolerance=_TOLERANCE)
            )
    # The widest graph is searched first, and serves every candidate of its metric.
    for number in sorted(settings, key=lambda n: -settings[n].problem.kernel.highest_rank):
        with failing(number):
            kernel = settings[number].problem.kernel.with_metric_scales(rows)
            if kernel.is_local:
                graph_of(rows, kernel, kernel.highest_rank)

    def run(group: list[int]) -> None:
        with failing(*group):
            solved = fit(settings[group[0]], rows, Cache())
            seen: dict[int, Any] = {}
            for number in group:
                with failing(number):
                    outcomes[number] = _score(candidates[number], solved, rows, criterion, seen)

    thread_map(
        run, _groups({n: candidates[n] for n in settings if n not in outcomes}), "candidates"
    )
    return [outcomes[number] for number in range(len(candidates))]


def _score(
    candidate: TameDiffusionMap, solved: Fit, rows: Rows, criterion: Criterion, seen: dict[int, Any]
) -> Outcome:
    """Score one scaling of a solution. ``seen`` holds psi at the rows that criteria keep."""
    fitted = with_solution(candidate, solved, rows)
    solution = solved.solution
    model = solution.model
    seen[id(rows.X)] = (solution.psi, solution.log_degree)

    def embed(X: Matrix) -> Array:
        if id(X) not in seen:
            seen[id(X)] = model.evaluate(X)[::2]
        psi, log_degree = seen[id(X)]
        return spectrum_of(fitted).scaling.columns(model, psi.astype(float), log_degree)

    is_collapsed = solution.diagnostics.n_pieces > 1 or 0 < fitted.participation_[0] < _FEW_ROWS
    return Outcome(
        float(criterion(fitted, embed)), is_too_narrow(model, solution.diagnostics), is_collapsed
    )


def _groups(candidates: dict[int, TameDiffusionMap]) -> list[list[int]]:
    """Group the candidates that share an eigenproblem."""
    groups: dict[tuple, list[int]] = {}
    for number, candidate in candidates.items():
        params = candidate.get_params(deep=False)
        key = tuple(_key(value) for name, value in params.items() if name not in _AFTER_SOLVING)
        groups.setdefault(key, []).append(number)
    return list(groups.values())


def _key(value: Any) -> Hashable:
    return value if isinstance(value, str | Number) else (id(value),)
