"""Trial fits on the same rows, which share every step that their settings have in common."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import partial
from numbers import Number
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from sklearn_tame._data.rows import Rows
from sklearn_tame._estimators.diffusion_map import TameDiffusionMap
from sklearn_tame._fitting.findings import is_too_narrow
from sklearn_tame._fitting.fit import Settings, fit, require_solvable, with_bandwidth
from sklearn_tame._threads import SERIAL, Workers
from sklearn_tame._typing import Array, Matrix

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


def run_trials(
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
    settings = candidate._full_settings(candidate._kernel(), rows)
    require_solvable(settings, rows, SERIAL)
    return replace(settings, problem=replace(settings.problem, small_tolerance=_TOLERANCE))


def _share_solution(
    candidates: list[TameDiffusionMap], settings: Settings, rows: Rows, criterion: Criterion
) -> list[Outcome]:
    found = fit(settings, rows, SERIAL)
    model, diagnostics, psi = found.solution.model, found.solution.diagnostics, found.solution.psi
    assert psi is not None
    seen: dict[int, Any] = {id(rows.X): (psi, found.solution.log_degree)}

    def embed(candidate: TameDiffusionMap, X: Matrix) -> Array:
        if id(X) not in seen:  # a criterion keeps its rows, and asks for them each time
            seen[id(X)] = model.evaluate(X, SERIAL)[::2]
        values, log_degree = seen[id(X)]
        return candidate._readout.columns(model, values.astype(np.float64), log_degree)

    outcomes = []
    for candidate in candidates:
        candidate._adopt(found._replace(solution=replace(found.solution, psi=psi.copy())), rows)
        candidate.n_features_in_ = rows.X.shape[1]
        score = criterion(candidate, partial(embed, candidate))
        outcomes.append(Outcome(float(score), is_too_narrow(model, diagnostics)))
        candidate._forget_fit()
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
