"""Fit and score candidates on the same rows, sharing every step that they have in common."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from numbers import Number
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from sklearn_tame._core.arrays import Array, Matrix
from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.fitting.fit import Settings, fit, require_solvable, with_bandwidth
from sklearn_tame._core.fitting.warnings import is_too_narrow
from sklearn_tame._core.threads import SERIAL, Workers
from sklearn_tame._embedding.basis import eigenproblem_of, spectrum_of, with_solution
from sklearn_tame._embedding.diffusion_map import TameDiffusionMap

# Scores a fitted candidate, given a function that embeds rows as it does.
Criterion: TypeAlias = Callable[[TameDiffusionMap, Callable[[Matrix], Array]], float]

# The settings that leave the eigenproblem alone, and those that leave the bandwidth rule alone.
_AFTER_SOLVING = {"t", "normalization"}
_AFTER_BANDWIDTH = {*_AFTER_SOLVING, "bandwidth_scale", "alpha", "select", "solver", "tol"}
# An error of this size in the columns moves no score.
_TOLERANCE = 0.01


class Outcome(NamedTuple):
    score: float
    is_too_narrow: bool  # then a score on the training rows says nothing of new ones


def evaluate(
    candidates: list[TameDiffusionMap], rows: Rows, criterion: Criterion, workers: Workers
) -> list[Outcome]:
    """Fit and score each candidate, in silence."""
    quiet, settings = replace(workers, verbose=False), [_settings(c, rows) for c in candidates]
    for group in _groups(candidates, _AFTER_BANDWIDTH):
        found = with_bandwidth(settings[group[0]], rows, quiet)
        for number in group:
            problem = replace(settings[number].problem, kernel=found.problem.kernel)
            settings[number] = replace(settings[number], problem=problem, bandwidth=found.bandwidth)

    def run(group: list[int]) -> dict[int, Outcome]:
        members = [candidates[number] for number in group]
        outcomes = _share_solution(members, settings[group[0]], rows, criterion)
        return dict(zip(group, outcomes, strict=True))

    parts = workers.map(run, _groups(candidates, _AFTER_SOLVING), "candidates")
    outcomes = {number: outcome for part in parts for number, outcome in part.items()}
    return [outcomes[number] for number in range(len(candidates))]


def _settings(candidate: TameDiffusionMap, rows: Rows) -> Settings:
    settings = eigenproblem_of(candidate, rows)
    require_solvable(settings, rows, SERIAL)
    return replace(settings, problem=replace(settings.problem, small_tolerance=_TOLERANCE))


def _share_solution(
    candidates: list[TameDiffusionMap], settings: Settings, rows: Rows, criterion: Criterion
) -> list[Outcome]:
    found = fit(settings, rows, SERIAL)
    model, diagnostics, psi = found.solution.model, found.solution.diagnostics, found.solution.psi
    seen: dict[int, Any] = {id(rows.X): (psi, found.solution.log_degree)}

    def embed(candidate: TameDiffusionMap, X: Matrix) -> Array:
        if id(X) not in seen:  # a criterion keeps its rows, and asks for them each time
            seen[id(X)] = model.evaluate(X, SERIAL)[::2]
        values, log_degree = seen[id(X)]
        return spectrum_of(candidate).scaling.columns(model, values.astype(np.float64), log_degree)

    outcomes = []
    for candidate in candidates:
        fitted = with_solution(candidate, found, rows)
        score = criterion(fitted, partial(embed, fitted))
        outcomes.append(Outcome(float(score), is_too_narrow(model, diagnostics)))
    return outcomes


def _groups(candidates: list[TameDiffusionMap], ignored: set[str]) -> list[list[int]]:
    """Group the candidates that differ only in the ignored settings."""
    groups: dict[tuple, list[int]] = {}
    for number, candidate in enumerate(candidates):
        params = candidate.get_params(deep=False)
        key = tuple(_key(value) for name, value in params.items() if name not in ignored)
        groups.setdefault(key, []).append(number)
    return list(groups.values())


def _key(value: Any) -> Hashable:
    return value if isinstance(value, str | Number) else (id(value),)
