"""The rows that a search fits on, and how it scores each fit."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import KFold, check_cv

from sklearn_tame._analysis.geodesics import Geodesics
from sklearn_tame._core.arrays import Array, derived_seed
from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.data.targets import as_columns
from sklearn_tame._core.threads import Workers
from sklearn_tame._embedding.basis import kernel_of
from sklearn_tame._embedding.diffusion_map import TameDiffusionMap
from sklearn_tame._tuning.criteria import LabelsPredicted, NeighborsKept
from sklearn_tame._tuning.evaluation import Criterion

SCORINGS = ("neighbors", "labels", "geodesic")
# A scorer expects rows that the fit has not seen.
_SCORER_FOLDS = 3


class Folds:
    """A sample of the rows, split as ``cv`` says. Each fold is training rows and a criterion."""

    def __init__(
        self,
        base: TameDiffusionMap,
        rows: Rows,
        y: Array | None,
        max_samples: int | None,
        scoring: str | Callable,
        cv: Any,
    ) -> None:
        kernel, self._scoring = kernel_of(base), scoring
        self._workers = Workers.from_n_jobs(base.n_jobs)
        if kernel.is_precomputed and rows.is_sparse:
            raise ValueError(
                "A sample of a sparse precomputed graph falls apart, so the search cannot use one. "
                "Pass features or dense distances, or use TameDiffusionMap."
            )
        size = max_samples or rows.n_rows
        # The draw gives about as many rows as it is asked for, so ask for more.
        sample = rows.sample(
            2 * size + 20, derived_seed(base.random_state, "search"), self._workers
        )
        order = np.argsort(sample.numbers[:size])
        X, weights, numbers = (part[order] for part in sample)
        self._X = X[:, numbers] if kernel.is_precomputed else X
        self._weights = weights * rows.total_weight
        self._y = None if y is None else y[numbers]
        if scoring == "labels" and self._y is not None:
            self._y = as_columns(self._y, weights)
        if kernel.metric.lacks_scales:
            kernel = replace(kernel, metric=kernel.metric.with_scales(X, weights))
        self._kernel = kernel
        cv = _SCORER_FOLDS if cv is None and callable(scoring) else cv
        self.are_in_sample = cv is None
        self._splits = _splits(cv, numbers, rows.n_rows, y, base.random_state)

    def __iter__(self) -> Iterator[tuple[Rows, Criterion]]:
        for train, test in self._splits:
            training = self._rows(train, train)
            yield training, self._criterion(training, train, test)

    def _rows(self, numbers: Array, train: Array) -> Rows:
        X = self._X[numbers]
        return Rows(X[:, train] if self._kernel.is_precomputed else X, self._weights[numbers])

    def _criterion(self, training: Rows, train: Array, test: Array) -> Criterion:
        scoring, y = self._scoring, self._y
        held_out = None if self.are_in_sample else self._rows(test, train)
        rows = held_out or training
        if callable(scoring):
            return lambda fitted, _: scoring(fitted, rows.X, None if y is None else y[test])
        judge: Geodesics | LabelsPredicted | NeighborsKept
        if scoring == "labels" and y is not None:
            judge = LabelsPredicted(training, held_out, y[train], y[test])
        elif scoring == "geodesic":
            judge = Geodesics(self._kernel, training, rows, self._workers)
        else:
            judge = NeighborsKept(self._kernel, training, held_out, self._workers)
        return lambda _, embed: judge.score(embed)


def _splits(
    cv: Any, numbers: Array, n_rows: int, y: Array | None, seed: int
) -> list[tuple[Array, Array]]:
    """Return the folds, as positions in the sample."""
    if cv is None:
        return [(np.arange(len(numbers)),) * 2]
    if isinstance(cv, Integral):  # rows often come sorted, and a block of them would be strangers
        return list(KFold(cv, shuffle=True, random_state=seed).split(numbers))
    everything, splits = np.arange(n_rows), []
    for fold in check_cv(cv).split(everything, y):
        train, test = (np.flatnonzero(np.isin(numbers, everything[part])) for part in fold)
        if len(train) and len(test):
            splits.append((train, test))
    if not splits:
        raise ValueError("cv gives no fold with training and held-out rows. Raise max_samples.")
    return splits
