"""The way back: a plane through the training rows whose embedding lies nearest."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from sklearn_tame._analysis.averaging import Averaging
from sklearn_tame._core.data.duplicates import merge_copies
from sklearn_tame._core.graph.interpolation import NearestRows, nearness
from sklearn_tame._core.linalg.local import LocalPlanes
from sklearn_tame._core.neighbors.metric import Metric
from sklearn_tame._core.runtime.arrays import (
    Array,
    Matrix,
    batched,
    csr,
    dense,
    draw,
    positions,
    ratio,
    squared_norms,
)
from sklearn_tame._core.runtime.threads import thread_map

# More training rows than this would cost much and add little.
MOST_ROWS = 100_000
# The sizes of neighborhood and the ridges to choose from, by leaving out this many rows in turn.
_COUNTS = (8, 16, 32, 64, 128, 256)
_RIDGES = (1e-4, 0.03, 0.3, 1.0, 3.0)
_LEFT_OUT = 300
# A smaller neighborhood is faster, and is kept unless a larger one errs less by this share.
_NEAR_TIE = 0.01
# Where trusting every query lowers the error this many times, the columns lose next to nothing.
# Then a query counts as noisy only beyond this eccentricity.
_LOSSLESS = 4
_FAR = 100.0
# The noise floor is read from this many rows and features, and spans at least this many.
_FLOOR_ROWS = 4000
_FLOOR_FEATURES = 200
_FLAT = 12
# One thread takes as many rows as hold this many values.
_BLOCK_VALUES = 2**20


class _Choice(NamedTuple):
    n_neighbors: int
    ridge: float
    usual: float  # the eccentricity of the median training row


class Preimage:
    """Maps back to the rows X, whose embedding is Z. It refers to X, and does not copy it."""

    def __init__(self, Z: Array, X: Matrix, weights: Array, metric: Metric) -> None:
        positive = np.sort(draw(np.flatnonzero(weights), MOST_ROWS))
        kept = X if len(positive) == len(Z) else X[positive]
        first = positive[merge_copies(kept, weights[positive]).first]
        self._X = X
        self._numbers = first
        self._Z = Z[first].astype(float)
        self._averaging = Averaging(metric, kept)
        if not self._averaging.keeps_rows:
            self._X = self._averaging.encode(X[first])
            self._numbers = positions(first)
        self._neighbors = NearestRows.euclidean(self._Z)
        self._choice = self._choose() if len(first) > 2 else _Choice(2, _RIDGES[0], 1.0)

    def __call__(self, Z: Array) -> Array:
        Z = self._neighbors.within_reach(Z.astype(float))
        if self._averaging.is_discrete:
            return dense(self._X[self._numbers[self._neighbors.nearest(Z, 1)[1][:, 0]]])
        result = np.empty((len(Z), self._X.shape[1]))
        count, ridge, usual = self._choice

        def fill(part: Array) -> None:
            planes = self._planes(Z[part], *self._neighbors.nearest(Z[part], count))
            result[part] = self._rows(planes.mixture(ridge, usual))

        size = count * max(Z.shape[1], self._X.shape[1] // 8)
        thread_map(fill, batched(len(Z), max(1, _BLOCK_VALUES // size)), "blocks")
        return self._averaging.decode(result)

    def _planes(self, Z: Array, distances: Array, found: Array) -> LocalPlanes:
        return LocalPlanes(self._Z, Z, found, nearness(distances**2, pole=False))

    def _rows(self, mixture: sp.csr_array) -> Array:
        # SciPy would convert all of X for each product.
        used, places = np.unique(mixture.indices, return_inverse=True)
        weights = csr(mixture.data, places, mixture.indptr, len(used))
        return dense(weights @ self._X[self._numbers[used]])

    def _choose(self) -> _Choice:
        """Minimize Stein's estimate of the error against the rows without their noise.

        That is the error when a row is left out, plus twice the noise that passes through the fit.
        """
        size, width = self._Z.shape
        generator = np.random.default_rng(0)
        counts = sorted({min(count, size - 1) for count in (*_COUNTS, max(8, 4 * width))})
        order = generator.permutation(size)
        widest = max(counts[-1] * width, self._X.shape[1])
        left_out = order[: np.clip(4 * _BLOCK_VALUES // widest, 20, _LEFT_OUT)]
        Z = self._Z[left_out]
        truth = dense(self._X[self._numbers[left_out]])
        here = self._neighbors.nearest_others(Z, counts[-1], left_out)

        # A random step tells how closely a choice follows its query, and so its noise (Stein).
        steps = generator.normal(size=Z.shape) * here[0][:, -1:] / (10 * np.sqrt(width))
        there = self._neighbors.nearest_others(Z + steps, counts[-1], left_out)
        gauge = ratio(steps * width, squared_norms(steps)[:, None])

        def judge(count: int) -> list[tuple[float, float, float, float]]:
            planes = self._planes(Z, *(part[:, :count] for part in here))
            moved = self._planes(Z + steps, *(part[:, :count] for part in there))
            median = np.median(planes.eccentricity)
            results = []
            for ridge, usual in [*((ridge, median) for ridge in _RIDGES), (_RIDGES[0], _FAR)]:
                mixture = planes.mixture(ridge, usual)
                error = squared_norms(self._rows(mixture) - truth).mean()
                response = (moved.mixture(ridge, usual) - mixture) @ self._Z
                results.append((error, np.vdot(gauge, response) / len(Z), ridge, usual))
            return results

        errors, freedoms, ridges, usuals = np.array(thread_map(judge, counts)).transpose(2, 0, 1)
        # Noise is no more than what the best fit leaves in each direction that it cannot follow.
        left = errors.min() / max(self._X.shape[1] - width, 1)
        noise = min(left, _noise_floor(self._X[self._numbers[order[:_FLOOR_ROWS]]]))
        risks = errors + 2 * noise * freedoms
        risks[:, -1] *= _LOSSLESS
        row = np.argmax(risks.min(axis=1) <= risks.min() + _NEAR_TIE * errors.min())
        column = risks[row].argmin()
        return _Choice(counts[row], ridges[row, column], usuals[row, column])


def _noise_floor(X: Matrix) -> float:
    """Return the variance of white noise, if the least principal variances look like it."""
    count = max(1, min(X.shape[1], _FLOOR_FEATURES, X.shape[0] // 4))
    X = dense(X[:, np.linspace(0, X.shape[1] - 1, count).astype(int)])
    variances = np.linalg.eigvalsh(np.atleast_2d(np.cov(X, rowvar=False)))
    lowest, highest = (1 + np.array([-1, 1]) * np.sqrt(count / len(X))) ** 2  # Marchenko and Pastur
    noise = max(variances[0], 0) / lowest
    return noise if (variances <= noise * highest).sum() >= max(_FLAT, count / 3) else 0.0
