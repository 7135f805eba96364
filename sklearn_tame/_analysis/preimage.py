"""The way back: a plane through the training rows whose embedding lies nearest."""

import numpy as np

from sklearn_tame._arrays import dense, slabs
from sklearn_tame._data.duplicates import distinct_rows
from sklearn_tame._kernels.metric import Metric
from sklearn_tame._linalg.local import local_weights, mixture
from sklearn_tame._neighbors.blocks import Horizon
from sklearn_tame._neighbors.choice import neighbors_among
from sklearn_tame._threads import Workers
from sklearn_tame._typing import Array, Matrix

# The sizes of neighborhood and the ridges to choose from, by leaving out this many rows in turn.
_COUNTS, _RIDGES, _TRIALS = (8, 16, 32, 64, 128, 256), (1e-4, 0.03, 0.3, 3.0), 300
# A smaller neighborhood is faster, and is kept unless a larger one errs less by this share.
_NEAR_TIE = 0.01
# One thread takes as many rows as hold this many values.
_BLOCK_VALUES = 2**20


class Preimage:
    """Maps back to the rows X, whose embedding is Z. It refers to X, and does not copy it."""

    def __init__(self, Z: Array, X: Matrix, weights: Array, workers: Workers) -> None:
        positive = np.flatnonzero(weights > 0)
        # Copies of a row would predict one another.
        first = positive[distinct_rows(X if len(positive) == len(Z) else X[positive])[0]]
        self._X, self._numbers, self._Z = X, first, Z[first].astype(np.float64)
        self._neighbors = neighbors_among(self._Z, Metric(), workers)
        self._horizon = Horizon(self._Z)
        self._count, self._ridge = self._tuned(workers)

    def __call__(self, Z: Array, workers: Workers) -> Array:
        Z = self._horizon.draw_in(dense(Z).astype(np.float64))
        result = np.empty((len(Z), self._X.shape[1]))

        def fill(part: Array) -> None:
            distances, found = self._neighbors.nearest(Z[part], self._count)
            result[part] = self._fit(Z[part], distances, found, [self._ridge])[0]

        workers.map(fill, self._blocks(len(Z), self._count), "blocks")
        return result

    def _blocks(self, n_rows: int, count: int) -> list[Array]:
        width = self._Z.shape[1]
        size = max(count * max(width, self._X.shape[1] // 8), width**2)
        return slabs(n_rows, max(1, _BLOCK_VALUES // size))

    def _fit(self, Z: Array, distances: Array, found: Array, ridges: list[float]) -> list[Array]:
        # The farthest neighbor counts nothing, so the result does not jump when it changes.
        masses = 1 + 1e-9 - (distances / (distances[:, -1:] + 1e-300)) ** 2
        offsets = self._Z[found] - Z[:, None]
        used, places = np.unique(found, return_inverse=True)
        rows, places = self._X[self._numbers[used]], places.reshape(found.shape)
        mixtures = (mixture(local_weights(offsets, masses, r), places, len(used)) for r in ridges)
        return [dense(weights @ rows) for weights in mixtures]

    def _tuned(self, workers: Workers) -> tuple[int, float]:
        size, width = self._Z.shape
        if size < 3:
            return size, _RIDGES[-1]
        counts = sorted({min(count, size - 1) for count in (*_COUNTS, max(8, 4 * width))})
        trials = np.random.default_rng(0).permutation(size)[:_TRIALS]

        def errors_on(part: Array) -> Array:
            Z, truth = self._Z[trials[part]], dense(self._X[self._numbers[trials[part]]])
            distances, found = self._neighbors.nearest(Z, counts[-1] + 1)
            others = [slice(1, count + 1) for count in counts]
            fits = [self._fit(Z, distances[:, s], found[:, s], list(_RIDGES)) for s in others]
            return ((np.array(fits) - truth) ** 2).sum(axis=(2, 3))

        errors = sum(workers.map(errors_on, self._blocks(len(trials), 8 * counts[-1])))
        row = int(np.argmax(np.min(errors, axis=1) <= (1 + _NEAR_TIE) * np.min(errors)))
        return counts[row], _RIDGES[int(np.argmin(np.asarray(errors)[row]))]
