"""The rows that a search fits on, and how it scores each fit."""

from collections.abc import Callable, Iterator, Mapping
from numbers import Integral
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import GroupKFold, KFold, check_cv

from sklearn_tame._analysis.geodesics import Geodesics, ShortestPaths
from sklearn_tame._core.data.labels import require_length
from sklearn_tame._core.data.rows import Rows, Sample
from sklearn_tame._core.data.targets import Targets
from sklearn_tame._core.data.validation import unwrapped
from sklearn_tame._core.graph.graph import copy_groups
from sklearn_tame._core.kernels.families import DistanceKernel
from sklearn_tame._core.runtime.arrays import (
    Array,
    Data,
    dense,
    derived_seed,
    draw,
    joined,
    positions,
    squared_norms,
    taken,
)
from sklearn_tame._embedding.basis import kernel_of
from sklearn_tame._embedding.diffusion_map import TameDiffusionMap
from sklearn_tame._tuning.criteria import LabelsPredicted, NeighborsKept
from sklearn_tame._tuning.evaluation import Criterion

SCORINGS = ("neighbors", "labels", "geodesic")
# A scorer and groups expect rows that the fit has not seen.
_FOLDS = 3


class FitArguments(NamedTuple):
    """The arguments of ``fit`` as the user gave them, which is how a splitter expects them."""

    X: Data
    y: Data | None = None
    groups: Data | None = None
    score_params: Mapping[str, Data] = MappingProxyType({})  # a value for each row


class Folds:
    """A sample of the rows, split as ``cv`` says. Each fold is training rows and a criterion."""

    def __init__(
        self,
        base: TameDiffusionMap,
        rows: Rows,
        given: FitArguments,
        targets: Targets | None,
        max_samples: int | None,
        scoring: str | Callable,
        cv: Any,
    ) -> None:
        kernel = kernel_of(base)
        self._scoring = scoring
        self._score_params = given.score_params
        if kernel.is_precomputed and rows.is_sparse:
            raise ValueError(
                "A sample of a sparse precomputed graph falls apart, so the search cannot use one. "
                "Pass features or dense distances, or use TameDiffusionMap."
            )
        seed = derived_seed(base.random_state, "search")
        X, weights, numbers = _sample(rows, max_samples or rows.n_rows, targets, seed)
        self._X = X[:, numbers] if kernel.is_precomputed else X
        self._weights = weights * rows.total_weight
        self._y = None
        self._numbers = numbers
        if targets is not None:  # NaN marks a row with no label
            places = np.searchsorted(targets.numbers, numbers).clip(max=len(targets.numbers) - 1)
            self._y = np.where(
                (targets.numbers[places] == numbers)[:, None], targets.matrix[places], np.nan
            )
        elif given.y is not None and callable(scoring):
            self._y = require_length(np.asarray(dense(unwrapped(given.y, "y"))), rows.n_rows)[
                numbers
            ]
        self._kernel = kernel.with_metric_scales(Rows(self._X, weights))
        cv = _FOLDS if cv is None and (callable(scoring) or given.groups is not None) else cv
        self.are_in_sample = cv is None
        self._splits = _splits(cv, numbers, rows.n_rows, given, base.random_state)

    def __iter__(self) -> Iterator[tuple[Rows, Criterion]]:
        splits = [split for split in self._splits if all(map(len, map(self._scored, split)))]
        if not splits:
            raise ValueError(
                "cv gives no fold with training and held-out rows to score. Raise max_samples."
            )
        for train, test in splits:
            training = self._rows(train, train)
            yield training, self._criterion(training, train, test)

    def _scored(self, numbers: Array) -> Array:
        if self._scoring != "labels" or self._y is None:
            return numbers
        return numbers[~np.isnan(self._y[numbers, 0])]

    def _rows(self, numbers: Array, train: Array) -> Rows:
        X = self._X[numbers]
        return Rows(X[:, train] if self._kernel.is_precomputed else X, self._weights[numbers])

    def _criterion(self, training: Rows, train: Array, test: Array) -> Criterion:
        scoring = self._scoring
        y = self._y
        voters = self._scored(train)
        test = self._scored(test)
        held_out = None if self.are_in_sample else self._rows(test, train)
        rows = held_out or training
        if callable(scoring):
            scored = self._numbers[test]
            extra = {name: np.asarray(each)[scored] for name, each in self._score_params.items()}
            return lambda fitted, _: scoring(
                fitted, rows.X, None if y is None else y[test], **extra
            )
        judge: Geodesics | LabelsPredicted | NeighborsKept
        if scoring == "labels" and y is not None:
            # The variance is that of all labels, as a fold may hold only one class.
            known = self._scored(positions(y))
            mean = np.average(y[known], 0, self._weights[known])
            variance = np.average(squared_norms(y[known] - mean), weights=self._weights[known])
            training = training if len(voters) == len(train) else self._rows(voters, train)
            kernel = DistanceKernel() if self._kernel.is_precomputed else self._kernel
            nodes = copy_groups(training, kernel)
            judge = LabelsPredicted(nodes, training, held_out, y[voters], y[test], float(variance))
        elif scoring == "geodesic":
            judge = Geodesics(ShortestPaths(self._kernel, training), rows)
        else:
            judge = NeighborsKept(self._kernel, training, held_out)
        return lambda _, embed: judge.score(embed)


def _sample(rows: Rows, size: int, targets: Targets | None, seed: int) -> Sample:
    """Draw rows, in their given order. Where labels are scarce, they fill up to half the sample."""
    # The draw gives about as many rows as it is asked for, so ask for more.
    sample = taken(rows.sample(2 * size + 20, seed), slice(size))
    if targets is not None and 2 * len(targets.numbers) < rows.n_positive > size:
        labeled = np.sort(draw(targets.numbers, size // 2, seed))
        others = np.flatnonzero(~np.isin(sample.numbers, labeled))[: size - len(labeled)]
        extra = Sample(rows.take(labeled), rows.shares[labeled], labeled)
        sample = joined([taken(sample, others), extra])
    return taken(sample, sample.numbers.argsort())


def _splits(
    cv: Any, numbers: Array, n_rows: int, given: FitArguments, seed: int
) -> list[tuple[Array, Array]]:
    """Return the folds, as positions in the sample."""
    if cv is None:
        return [(positions(numbers),) * 2]
    if isinstance(cv, Integral) and given.groups is None:
        # Rows often come sorted, and a block of them would be strangers.
        return list(KFold(cv, shuffle=True, random_state=seed).split(numbers))
    splitter = GroupKFold(cv) if isinstance(cv, Integral) else check_cv(cv)
    everything = np.arange(n_rows)
    return [
        (
            np.flatnonzero(np.isin(numbers, everything[train])),
            np.flatnonzero(np.isin(numbers, everything[test])),
        )
        for train, test in splitter.split(*given[:3])
    ]
