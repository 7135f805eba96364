"""One trial fit: its errors on held-out examples, and what it owes to each feature."""

import numpy as np

from sklearn_tame._core.kernels.families import DistanceKernel
from sklearn_tame._core.runtime.arrays import (
    Array,
    Matrix,
    dense,
    positive_or,
    ratio,
    squared_norms,
    variances,
)
from sklearn_tame._core.runtime.compiled import compiled
from sklearn_tame._labels.regression.coordinates import weighted
from sklearn_tame._labels.regression.examples import Examples
from sklearn_tame._labels.regression.features import typical_distance
from sklearn_tame._labels.regression.kernel_ridge import (
    STEP,
    degrees_of,
    kernel_matrix,
    kernel_ridge,
)

# Derivatives are taken at so many rows, of so many combinations of the targets.
QUERIES = 500
_DIRECTIONS = 8
# So many rows tell a typical distance.
_SPACED_ROWS = 200
# A row that is far from all still has a degree to divide by.
_LOWEST_LOG = -20


def kernel_on(shape: DistanceKernel, Z: Matrix) -> DistanceKernel:
    """Return the kernel in the units of some rows."""
    unit = typical_distance(shape.metric(Z[:_SPACED_ROWS], Z[:_SPACED_ROWS]))
    return shape.with_bandwidth(shape.bandwidth * unit)


class Fold:
    """Some held-out examples, and the kernel of the others."""

    def __init__(
        self, examples: Examples, is_held: Array, Z: Matrix, weights: Array, shape: DistanceKernel
    ) -> None:
        self._feature_weights = weights
        self._shape = shape
        known = np.flatnonzero(~is_held)
        held = np.flatnonzero(is_held)
        self._known, self._held = (weighted(Z[part], weights) for part in (known, held))
        self._weights = examples.weights[known]
        self._held_weights = examples.weights[held]
        self._Y = examples.Y[known]
        self._truth = examples.Y[held]
        self._is_known = examples.is_known[known]
        self._is_true = examples.is_known[held]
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
        self._fit = self._fits[exponent]
        self._across = self._across[:QUERIES].copy()
        del self._K, self._fits

    def held_out(self) -> tuple[Array, Array, Array]:
        """Return the predictions at some held-out rows, their targets, and the weight of each."""
        weights = self._held_weights[:QUERIES, None] * self._is_true[:QUERIES]
        return self._across @ self._fit[0] + self._fit[1], self._truth[:QUERIES], weights

    @property
    def variances(self) -> Array:
        """Those of the unweighted coordinates."""
        squares = positive_or(self._feature_weights) ** 2
        return variances(self._known, self._weights) / squares

    def losses(self, parts: list[Array], count: int) -> Array:
        """Return the error that some held-out rows gain by swapping each part of the features."""
        X = self._held[:count]
        known = self._known
        in_bandwidths = self._shape.with_bandwidth(1.0)
        power = 1 if self._shape.metric.name == "manhattan" else 2

        def powers(columns: Array | slice) -> Array:  # these add up over the coordinates
            distances = self._shape.metric(X[:, columns], known[:, columns])
            return (distances.astype(np.float32) / np.float32(self._kernel.bandwidth)) ** power

        def error(sums: Array) -> float:
            distances = np.maximum(sums, 0) ** (1 / power)
            K = np.exp(np.maximum(in_bandwidths.log_values(distances), _LOWEST_LOG))
            return float(self._errors(self._normalized(K), self._fit).sum())

        whole = powers(slice(None))
        losses = np.zeros(len(parts))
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
        X = self._held[:QUERIES]
        known = self._known
        coefficients = self._fit[0]
        K = self._across * np.sqrt(self._held_weights[:QUERIES, None])
        if coefficients.shape[1] > _DIRECTIONS:
            axes = np.linalg.svd(K @ coefficients, full_matrices=False)[2]
            coefficients = coefficients @ axes[:_DIRECTIONS].T
        if self._shape.metric.name == "manhattan":
            arrays = (K, X, known.T, coefficients.T)
            squares = _manhattan_slopes(
                *(np.ascontiguousarray(dense(each), self._across.dtype) for each in arrays)
            )
        else:
            if not self._shape.is_smooth:
                distances = self._shape.metric(X, known)
                K = ratio(K, distances)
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
