"""The coordinates, the kernel and the penalty that predict the labels best.

A feature's weight is the root mean square of the fit's derivative along it (Radhakrishnan,
Beaglehole, Pandit and Belkin, "Mechanism for feature learning in neural networks and
backpropagation-free machine learning models", 2024). Weights can fit noise. So each fold learns its
own from the other folds, and every choice is judged on rows that neither they nor the ridge saw.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from sklearn_tame._core.data.rows import Sample
from sklearn_tame._core.kernels.families import DistanceKernel
from sklearn_tame._core.kernels.metric import Metric
from sklearn_tame._core.runtime.arrays import Array, Matrix, dense, squared_norms
from sklearn_tame._core.runtime.compiled import compiled
from sklearn_tame._core.runtime.threads import Workers
from sklearn_tame._regression.coordinates import Coordinates, weighted
from sklearn_tame._regression.examples import Examples
from sklearn_tame._regression.features import typical_distance
from sklearn_tame._regression.kernel_ridge import KernelRidge, kernel_matrix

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
# Wider rows of numbers are images or text, whose features share one unit.
_WIDEST_TABLE = 1000
# Penalties are powers of this step, between these exponents.
_STEP, _EXPONENTS = 10**0.5, (-8, 6)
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

    @property
    def penalty(self) -> float:
        return _STEP**self.exponent

    @property
    def is_learned(self) -> bool:
        return self.fold_weights[0] is not self.fold_weights[-1]

    def beats(self, other: "Choice", standard_errors: float = 0.0) -> bool:
        gains = other.errors - self.errors
        noise = standard_errors * gains.std() * np.sqrt(len(gains))
        return bool(gains.sum() > max(_GAIN * other.errors.sum(), noise))


def folds_of(examples: Examples) -> Array:
    groups = np.unique(examples.groups, return_inverse=True)[1]
    return groups % (2 if len(groups) > _MANY_ROWS else 4)


def kernel_on(shape: DistanceKernel, Z: Matrix) -> DistanceKernel:
    """Return the kernel in the units of some rows."""
    unit = typical_distance(shape.metric(Z[:_SPACED_ROWS], Z[:_SPACED_ROWS]))
    return shape.with_bandwidth(shape.bandwidth * unit)


def smooth_counterpart(shape: DistanceKernel) -> DistanceKernel:
    """Return the Gaussian for the wide exponential kernel, and any other as it is."""
    return _GAUSSIANS[0] if shape == _EUCLIDEAN else shape


def starts(sample: Sample, words: dict[int, Array]) -> list[Coordinates]:
    """Return the coordinates to start from: a table's, and the features as they are."""
    has_gaps = not sp.issparse(sample.X) and np.isnan(sample.X).any()
    if words or has_gaps:
        return [Coordinates.of_table(sample, words)]
    is_wide = sample.X.shape[1] > _WIDEST_TABLE
    return [Coordinates.as_given(sample)] + [Coordinates.of_table(sample, words)] * (not is_wide)


def importances(choice: Choice, sample: Sample) -> Array:
    """Return each feature's share of the fit's slopes, in units of its own spread."""
    coordinates, shares = choice.coordinates, sample.weights / sample.weights.sum()
    Z = coordinates.unweighted(sample.X)
    if sp.issparse(Z):
        variances = np.maximum(shares @ Z.power(2) - (shares @ Z) ** 2, 0)
    else:
        variances = shares @ (Z - shares @ Z) ** 2
    squares = np.mean([_relative(slopes) ** 2 for slopes in choice.slopes()], axis=0) * variances
    sizes = np.sqrt(np.bincount(coordinates.sources, squares, coordinates.n_features))
    return sizes / sizes.sum() if sizes.any() else np.full(len(sizes), 1 / len(sizes))


class Trials:
    """Fits on the folds of a few thousand examples."""

    def __init__(self, examples: Examples, workers: Workers, folds: Array | None = None) -> None:
        self._examples = examples
        self._workers = workers
        self._folds = folds_of(examples) if folds is None else folds
        self._encoded: dict[bool, Matrix] = {}
        # Most candidates are ruled out on fewer rows, at a fifth of the cost.
        few = examples.first(_MANY_ROWS)
        is_many = len(few.Y) < len(examples.Y)
        self._screen = Trials(few, workers, self._folds[: len(few.Y)]) if is_many else self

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
        weights = [coordinates.weights] * (self._folds.max() + 1)
        exponent = -2 if shape == _MANHATTAN else -4
        return self.judge(
            Choice(coordinates, weights, shape, exponent, np.zeros(1), lambda: weights)
        )

    def learn(self, best: Choice) -> Choice:
        for _ in range(_ROUNDS):
            weights = [_relative(slopes) for slopes in best.slopes()]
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
        if len(choice.fold_weights) == 1:  # one group, of which nothing can be held out
            return choice
        if (is_table := choice.coordinates.is_table) not in self._encoded:
            self._encoded[is_table] = choice.coordinates.unweighted(examples.X)
        Z = self._encoded[is_table]
        folds = workers.map(
            lambda f: _Fold(examples, self._folds == f, Z, choice.fold_weights[f], choice.shape),
            range(len(choice.fold_weights)),
        )
        order = np.argsort(np.argsort(self._folds, kind="stable"))

        def attempt(exponent: int) -> tuple[Array, list[Array], int]:
            fits = workers.map(lambda fold: fold.fit(_STEP**exponent), folds)
            errors, coefficients = zip(*fits, strict=True)
            return np.concatenate(errors)[order], list(coefficients), exponent

        best = attempt(choice.exponent)
        for step in (1, -1):
            while _EXPONENTS[0] <= best[2] + step <= _EXPONENTS[1]:
                other = attempt(best[2] + step)
                if other[0].sum() >= best[0].sum() * (1 - _GAIN / 2):
                    break
                best = other
            if best[2] != choice.exponent:
                break
        errors, coefficients, exponent = best
        pairs = list(zip(folds, coefficients, strict=True))
        slopes = cache(partial(workers.map, lambda pair: pair[0].slopes(pair[1]), pairs))
        return choice._replace(exponent=exponent, errors=errors, slopes=slopes)


def _relative(slopes: Array) -> Array:
    return np.maximum(slopes / slopes.max(), _LEAST_WEIGHT) if slopes.any() else 1 + slopes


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
        self._kernel = kernel_on(shape, self._known)
        self._K = kernel_matrix(self._kernel, self._known, self._known)
        self._across = kernel_matrix(self._kernel, self._held, self._known)
        masses = (self._weights / self._weights.sum()).astype(self._K.dtype)
        self._across /= np.sqrt(self._across @ masses)[:, None]

    def fit(self, penalty: float) -> tuple[Array, Array]:
        ridge = KernelRidge(self._K, self._weights, self._Y, penalty)
        missed = (
            self._across @ ridge.coefficients.astype(self._K.dtype) + ridge.intercept - self._truth
        )
        return self._held_weights * squared_norms(missed), ridge.coefficients

    def slopes(self, coefficients: Array) -> Array:
        """Return the fit's root mean square derivative at held-out rows, up to one factor."""
        K, X, known = self._across[:_QUERIES], self._held[:_QUERIES], self._known
        K = K * np.sqrt(self._held_weights[:_QUERIES, None])
        if coefficients.shape[1] > _DIRECTIONS:
            axes = np.linalg.svd(K @ coefficients, full_matrices=False)[2]
            coefficients = coefficients @ axes[:_DIRECTIONS].T
        if self._shape.metric == _MANHATTAN.metric:
            arrays = (K, X, known.T, coefficients.T)
            squares = _manhattan_slopes(
                *(np.ascontiguousarray(each, self._K.dtype) for each in arrays)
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
