"""The coordinates, the kernel and the penalty that predict the labels best.

A feature's weight is the root mean square of the fit's derivative along it (Radhakrishnan,
Beaglehole, Pandit and Belkin, "Mechanism for feature learning in neural networks and
backpropagation-free machine learning models", 2024). Weights can fit noise. So each fold learns its
own from the other folds, and every choice is judged on rows that neither they nor the ridge saw.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from sklearn_tame._core.kernels.families import DistanceKernel
from sklearn_tame._core.neighbors.metric import Metric
from sklearn_tame._core.runtime.arrays import Array, shares_of
from sklearn_tame._core.runtime.threads import thread_map
from sklearn_tame._labels.regression.coordinates import Coordinates
from sklearn_tame._labels.regression.examples import Examples
from sklearn_tame._labels.regression.fold import QUERIES, Fold
from sklearn_tame._labels.regression.kernel_ridge import best_exponent

# Widths are in typical distances. The Manhattan kernel is a product over the features, and so
# follows a step in one of them, as a tree does.
_MANHATTAN = DistanceKernel("exponential", Metric("manhattan"), bandwidth=2.0)
_EUCLIDEAN = DistanceKernel("exponential", bandwidth=2.0)
_GAUSSIANS = [DistanceKernel(bandwidth=width) for width in (1.0, 0.5, 0.25)]
_NARROW = 0.8
# Weights are learned in so many rounds, or until one gains less than this share.
_ROUNDS = 3
_SETTLED = 0.02
# Beyond this many rows, two folds leave enough to learn from.
_MANY_ROWS = 1000
# The penalty's exponents.
_EXPONENTS = range(-8, 7)
# Of more columns, the slopes tell the importances, which would take too long to measure one by one.
_MOST_SHUFFLED = 100
# No weight falls below this share of the largest, so the coordinates can be inverted.
_LEAST_WEIGHT = 1e-4
# The features keep their own units only if that gains this many standard errors.
_CLEAR_GAIN = 1.0
# Gaussians are tried in full if the first comes within this share of the least error.
_PROMISING = 0.02
# A new choice must lower the error by this share, so that rounding does not choose.
_GAIN = 0.002


class Choice(NamedTuple):
    coordinates: Coordinates
    fold_weights: list[Array]  # each learned without its fold
    shape: DistanceKernel  # its bandwidth is in typical distances
    exponent: int
    errors: Array  # each example's, weighted, as predicted from the other folds
    slopes: Callable[[], list[Array]]  # of each fold's fit, along each unweighted coordinate
    folds: Sequence[Fold] = ()

    def beats(self, other: "Choice", standard_errors: float = 0.0) -> bool:
        gains = other.errors - self.errors
        noise = standard_errors * gains.std() * np.sqrt(len(gains))
        return gains.sum() > max(_GAIN * other.errors.sum(), noise)


def smooth_counterpart(shape: DistanceKernel) -> DistanceKernel:
    """Return the Gaussian for a Euclidean exponential kernel, and any other as it is."""
    return shape if shape.is_smooth or shape.metric == _MANHATTAN.metric else _GAUSSIANS[0]


def importances(choice: Choice, sources: Array, n_columns: int) -> Array:
    """Return each column's share of what held-out rows lose when it is shuffled among them.

    ``sources`` tells the column of each feature.
    """
    sources = sources[choice.coordinates.sources]
    losses = np.zeros(n_columns)
    if n_columns <= _MOST_SHUFFLED:
        parts = [np.flatnonzero(sources == column) for column in range(n_columns)]
        count = QUERIES // max(len(choice.folds), 1)
        losses = sum(thread_map(lambda fold: fold.losses(parts, count), choice.folds), losses)
    else:  # a linear fit loses in proportion to these
        for fold, slopes in zip(choice.folds, choice.slopes(), strict=False):
            losses += np.bincount(sources, slopes**2 * fold.variances, n_columns)
    losses = np.maximum(losses, 0)
    return shares_of(losses) if losses.any() else np.full(n_columns, 1 / n_columns)


class Trials:
    """Fits on the folds of a few thousand examples."""

    def __init__(self, examples: Examples, n_folds: int = 0) -> None:
        self._examples = examples
        n_folds = n_folds or (2 if len(examples.Y) > _MANY_ROWS else 3)
        self._folds = examples.blocks % n_folds
        self._n_folds = min(n_folds, examples.blocks.max() + 1)
        # Most candidates are ruled out on fewer rows, at a fifth of the cost.
        few = examples.first(_MANY_ROWS)
        is_many = len(few.Y) < len(examples.Y) and set(few.blocks) == set(examples.blocks)
        self._screen = Trials(few, n_folds) if is_many else self

    def best(self, candidates: list[Coordinates]) -> Choice:
        """Choose a start, learn its weights, and then try other kernels."""
        best = self.learn(self.best_start(candidates))
        other = self.judge(best._replace(shape=best.shape.with_bandwidth(_NARROW)))
        best = other if other.beats(best) else best
        screen = self._screen
        smooth = screen.judge(best._replace(shape=_GAUSSIANS[0], exponent=-2))
        rough = best if screen is self else screen.judge(best)
        if smooth.errors.sum() > (1 + _PROMISING) * rough.errors.sum():
            return best
        last = None
        for shape in _GAUSSIANS:
            other = self.judge((last or smooth)._replace(shape=shape))
            if last is not None and not other.beats(last):
                break
            best = other if other.beats(best) else best
            last = other
        return best

    def best_start(self, candidates: list[Coordinates]) -> Choice:
        screen = self._screen
        best = screen.start(candidates[-1], _EUCLIDEAN)
        if candidates[-1].is_table:
            other = screen.start(candidates[-1], _MANHATTAN)
            best = best if best.beats(other) else other
        for coordinates in candidates[:-1]:
            other = screen.start(coordinates, _EUCLIDEAN)
            best = other if other.beats(best, _CLEAR_GAIN) else best
        return best if screen is self else self.judge(best)

    def start(self, coordinates: Coordinates, shape: DistanceKernel = _EUCLIDEAN) -> Choice:
        weights = [coordinates.weights] * self._n_folds
        exponent = -2 if shape == _MANHATTAN else -4
        errors = np.zeros(len(self._folds))
        return self.judge(Choice(coordinates, weights, shape, exponent, errors, lambda: weights))

    def learn(self, best: Choice) -> Choice:
        for _ in range(_ROUNDS):
            weights = [_relative(slopes, best.coordinates.weights) for slopes in best.slopes()]
            shared = np.sqrt(np.mean(np.square(weights), axis=0))
            coordinates = replace(best.coordinates, weights=shared)
            other = self.judge(best._replace(coordinates=coordinates, fold_weights=weights))
            if not other.beats(best):
                break
            last = best
            best = other
            if best.errors.sum() > (1 - _SETTLED) * last.errors.sum():
                break
        return best

    def judge(self, choice: Choice) -> Choice:
        """Return the choice with its best penalty, its errors and its slopes."""
        examples = self._examples
        # Of one group, nothing can be held out.
        if len(np.unique(self._folds)) < max(self._n_folds, 2):
            return choice
        Z = choice.coordinates.unweighted(examples.X)
        folds = thread_map(
            lambda f: Fold(examples, self._folds == f, Z, choice.fold_weights[f], choice.shape),
            range(len(choice.fold_weights)),
        )
        order = np.argsort(np.argsort(self._folds, kind="stable"))

        @cache
        def errors(exponent: int) -> Array:
            return np.concatenate(thread_map(lambda fold: fold.fit(exponent), folds))[order]

        best = best_exponent(lambda each: errors(each).sum(), [choice.exponent], _EXPONENTS)
        for fold in folds:
            fold.settle(best)
        slopes = cache(partial(thread_map, Fold.slopes, folds))
        return choice._replace(exponent=best, errors=errors(best), slopes=slopes, folds=folds)


def _relative(slopes: Array, weights: Array) -> Array:
    """Return weights from slopes, with none so small that its feature could not be read back."""
    if not slopes.any():
        return weights
    return np.maximum(slopes / slopes.max(), _LEAST_WEIGHT * weights / weights.max())
