"""The coordinates, the kernel and the penalty that predict the labels best.

A feature's weight is the root mean square of the fit's derivative along it (Radhakrishnan,
Beaglehole, Pandit and Belkin, "Mechanism for feature learning in neural networks and
backpropagation-free machine learning models", 2024). Weights can fit noise. So each fold learns its
own from the other folds, and every choice is judged on rows that neither they nor the ridge saw.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from sklearn_tame._core.kernels.families import DistanceKernel
from sklearn_tame._core.kernels.metric import Metric
from sklearn_tame._core.runtime.arrays import Array, Matrix, dense, squared_norms
from sklearn_tame._core.runtime.compiled import compiled
from sklearn_tame._core.runtime.threads import Workers
from sklearn_tame._regression.coordinates import Coordinates, variances, weighted
from sklearn_tame._regression.examples import Examples
from sklearn_tame._regression.features import typical_distance
from sklearn_tame._regression.kernel_ridge import (
    STEP,
    best_exponent,
    degrees_of,
    kernel_matrix,
    kernel_ridge,
)

# Widths are in typical distances. The Manhattan kernel is a product over the features, and so
# follows a step in one of them, as a tree does.
_MANHATTAN = DistanceKernel("exponential", Metric("manhattan"), bandwidth=2.0)
_EUCLIDEAN = DistanceKernel("exponential", bandwidth=2.0)
_GAUSSIANS = [DistanceKernel(bandwidth=width) for width in (1.0, 0.5, 0.25)]
_NARROW = 0.8
# Weights are learned in so many rounds, or until one gains less than this share.
_ROUNDS, _SETTLED = 3, 0.02
# Beyond this many rows, two folds leave enough to learn from.
_MANY_ROWS = 1000
# The penalty's exponents.
_EXPONENTS = range(-8, 7)
# Of more columns, the slopes tell the importances, which would take too long to measure one by one.
_MOST_SHUFFLED = 100
# Derivatives are taken at so many rows, of so many combinations of the targets.
_QUERIES, _DIRECTIONS = 500, 8
# So many rows tell a typical distance.
_SPACED_ROWS = 200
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
    folds: Sequence["_Fold"] = ()

    def beats(self, other: "Choice", standard_errors: float = 0.0) -> bool:
        gains = other.errors - self.errors
        noise = standard_errors * gains.std() * np.sqrt(len(gains))
        return bool(gains.sum() > max(_GAIN * other.errors.sum(), noise))


def kernel_on(shape: DistanceKernel, Z: Matrix) -> DistanceKernel:
    """Return the kernel in the units of some rows."""
    unit = typical_distance(shape.metric(Z[:_SPACED_ROWS], Z[:_SPACED_ROWS]))
    return shape.with_bandwidth(shape.bandwidth * unit)


def smooth_counterpart(shape: DistanceKernel) -> DistanceKernel:
    """Return the Gaussian for a Euclidean exponential kernel, and any other as it is."""
    return shape if shape.is_smooth or shape.metric == _MANHATTAN.metric else _GAUSSIANS[0]


def importances(choice: Choice, sources: Array, n_columns: int, workers: Workers) -> Array:
    """Return each column's share of what held-out rows lose when it is shuffled among them.

    ``sources`` tells the column of each feature.
    """
    sources, losses = sources[choice.coordinates.sources], np.zeros(n_columns)
    if n_columns <= _MOST_SHUFFLED:
        parts = [np.flatnonzero(sources == column) for column in range(n_columns)]
        count = _QUERIES // max(len(choice.folds), 1)
        losses = sum(workers.map(lambda fold: fold.losses(parts, count), choice.folds), losses)
    else:  # a linear fit loses in proportion to these
        for fold, slopes in zip(choice.folds, choice.slopes(), strict=False):
            losses += np.bincount(sources, slopes**2 * fold.variances, n_columns)
    losses = np.maximum(losses, 0)
    return losses / losses.sum() if losses.any() else np.full(n_columns, 1 / n_columns)


class Trials:
    """Fits on the folds of a few thousand examples."""

    def __init__(self, examples: Examples, workers: Workers, n_folds: int = 0) -> None:
        self._examples = examples
        self._workers = workers
        n_folds = n_folds or (2 if len(examples.Y) > _MANY_ROWS else 3)
        self._folds = examples.blocks % n_folds
        self._n_folds = min(n_folds, examples.blocks.max() + 1)
        self._encoded: dict[bool, Matrix] = {}
        # Most candidates are ruled out on fewer rows, at a fifth of the cost.
        few = examples.first(_MANY_ROWS)
        is_many = len(few.Y) < len(examples.Y) and set(few.blocks) == set(examples.blocks)
        self._screen = Trials(few, workers, n_folds) if is_many else self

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
            best, last = other if other.beats(best) else best, other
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
            coordinates = best.coordinates.with_weights(
                np.sqrt(np.mean(np.square(weights), axis=0))
            )
            other = self.judge(best._replace(coordinates=coordinates, fold_weights=weights))
            if not other.beats(best):
                break
            best, last = other, best
            if best.errors.sum() > (1 - _SETTLED) * last.errors.sum():
                break
        return best

    def judge(self, choice: Choice) -> Choice:
        """Return the choice with its best penalty, its errors and its slopes."""
        examples, workers = self._examples, self._workers
        if len(np.unique(self._folds)) < max(
            self._n_folds, 2
        ):  # one group, of which nothing can be held out
            return choice
        if (is_table := choice.coordinates.is_table) not in self._encoded:
            self._encoded[is_table] = choice.coordinates.unweighted(examples.X)
        Z = self._encoded[is_table]
        folds = workers.map(
            lambda f: _Fold(examples, self._folds == f, Z, choice.fold_weights[f], choice.shape),
            range(len(choice.fold_weights)),
        )
        order = np.argsort(np.argsort(self._folds, kind="stable"))

        @cache
        def errors(exponent: int) -> Array:
            return np.concatenate(workers.map(lambda fold: fold.fit(exponent), folds))[order]

        best = best_exponent(lambda each: errors(each).sum(), [choice.exponent], _EXPONENTS)
        for fold in folds:
            fold.settle(best)
        slopes = cache(partial(workers.map, _Fold.slopes, folds))
        return choice._replace(exponent=best, errors=errors(best), slopes=slopes, folds=folds)


def _relative(slopes: Array, weights: Array) -> Array:
    """Return weights from slopes, with none so small that its feature could not be read back."""
    if not slopes.any():
        return weights
    return np.maximum(slopes / slopes.max(), _LEAST_WEIGHT * weights / weights.max())


class _Fold:
    """Some held-out examples, and the kernel of the others."""

    def __init__(
        self, examples: Examples, is_held: Array, Z: Matrix, weights: Array, shape: DistanceKernel
    ) -> None:
        self._feature_weights, self._shape = weights, shape
        known, held = np.flatnonzero(~is_held), np.flatnonzero(is_held)
        self._known, self._held = (weighted(Z[part], weights) for part in (known, held))
        self._weights, self._held_weights = examples.weights[known], examples.weights[held]
        self._Y, self._truth = examples.Y[known], examples.Y[held]
        self._is_known, self._is_true = examples.is_known[known], examples.is_known[held]
        self._kernel = kernel_on(shape, self._known)
        self._K = kernel_matrix(self._kernel, self._known, self._known)
        self._degrees = degrees_of(self._K, self._weights)
        self._across = self._normalized(kernel_matrix(self._kernel, self._held, self._known))
        self._fits: dict[int, tuple[Array, Array]] = {}

    def fit(self, exponent: int) -> Array:
        """Return the held-out errors under a penalty."""
        known = self._weights, self._Y, self._is_known
        self._fits[exponent] = kernel_ridge(self._K, self._degrees, *known, STEP**exponent)
        return self._errors(self._across, self._fits[exponent])

    def settle(self, exponent: int) -> None:
        self._fit, self._across = self._fits[exponent], self._across[:_QUERIES].copy()
        del self._K, self._fits

    @property
    def variances(self) -> Array:
        """Those of the unweighted coordinates."""
        squares = np.where(self._feature_weights > 0, self._feature_weights, 1) ** 2
        return variances(self._known, self._weights) / squares

    def losses(self, parts: list[Array], count: int) -> Array:
        """Return the error that some held-out rows gain by swapping each part of the features."""
        X, known = self._held[:count], self._known
        power = 1 if self._shape.metric == _MANHATTAN.metric else 2

        def powers(columns: Array | slice) -> Array:  # these add up over the coordinates
            distances = self._shape.metric(X[:, columns], known[:, columns])
            return (distances.astype(np.float32) / np.float32(self._kernel.bandwidth)) ** power

        def error(sums: Array) -> float:
            distances = np.maximum(sums, 0) ** (1 / power)
            K = np.exp(-np.minimum(distances**2 / 2 if self._shape.is_smooth else distances, 20))
            return float(self._errors(self._normalized(K), self._fit).sum())

        whole, losses = powers(slice(None)), np.zeros(len(parts))
        for place, columns in enumerate(parts):
            if len(columns) and (own := powers(columns)).any():
                losses[place] = error(whole - own + np.roll(own, len(own) // 2, axis=0))
        return np.where(losses > 0, losses - error(whole), 0)

    def _normalized(self, K: Array) -> Array:
        K /= np.sqrt(degrees_of(K, self._weights)).astype(K.dtype)[:, None]
        return K

    def _errors(self, K: Array, fit: tuple[Array, Array]) -> Array:
        missed = K @ fit[0].astype(K.dtype) + fit[1] - self._truth[: len(K)]
        return self._held_weights[: len(K)] * squared_norms(missed * self._is_true[: len(K)])

    def slopes(self) -> Array:
        """Return the fit's root mean square derivative at held-out rows, up to one factor."""
        K, X, known, coefficients = self._across, self._held[:_QUERIES], self._known, self._fit[0]
        K = K * np.sqrt(self._held_weights[:_QUERIES, None])
        if coefficients.shape[1] > _DIRECTIONS:
            axes = np.linalg.svd(K @ coefficients, full_matrices=False)[2]
            coefficients = coefficients @ axes[:_DIRECTIONS].T
        if self._shape.metric == _MANHATTAN.metric:
            arrays = (K, X, known.T, coefficients.T)
            squares = _manhattan_slopes(
                *(np.ascontiguousarray(dense(each), self._across.dtype) for each in arrays)
            )
        else:
            if not self._shape.is_smooth:
                distances = self._shape.metric(X, known)
                K = K / np.where(distances > 0, distances, np.inf)
            squares = np.zeros(X.shape[1])
            for column in coefficients.T:
                pulls = K * column
                gradients = pulls @ known - dense(X) * pulls.sum(axis=1)[:, None]
                squares += squared_norms(gradients.T)
        return np.sqrt(squares) * self._feature_weights


@compiled
def _manhattan_slopes(K: Array, X: Array, columns: Array, coefficients: Array) -> Array:
    squares = np.zeros(len(columns))
    signed = np.empty_like(K[0])
    zero = K.dtype.type(0)
    for i in range(len(X)):
        values = K[i]
        for feature in range(len(columns)):
            own = X[i, feature]
            column = columns[feature]
            for j in range(len(signed)):
                value = values[j] if own > column[j] else -values[j]
                signed[j] = zero if own == column[j] else value
            for target in range(len(coefficients)):
                slope = zero
                for j in range(len(signed)):
                    slope += signed[j] * coefficients[target, j]
                squares[feature] += slope * slope
    return squares
