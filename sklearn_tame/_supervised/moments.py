"""Ridge regression from sums over the rows, which one pass gathers from data of any size."""

from functools import partial
from operator import add
from typing import Any

import numpy as np

from sklearn_tame._core.arrays import Array, batched
from sklearn_tame._core.data.rows import Chunk
from sklearn_tame._core.linalg.dense import largest_pairs
from sklearn_tame._core.threads import Workers, blas
from sklearn_tame._supervised.examples import Examples
from sklearn_tame._supervised.features import ROWS_AT_ONCE, Features
from sklearn_tame._supervised.ridge import Ridge, leave_one_out

# Below this share of the features' mean square, a variance or a penalty is rounding.
_ROUNDING = 1e-8


class Moments:
    """The weighted means and covariances of the features and the targets."""

    def __init__(self, features: Features, examples: Examples, workers: Workers) -> None:
        self._E, self._Y = features(examples.sample.X, workers), examples.sample_targets
        self._weights = examples.sample.weights
        if len(self._Y) == examples.rows.n_positive:
            sums = _sums(self._E, self._Y, self._weights)
        else:
            gather = partial(_gather, features, examples.Y)
            sums = examples.rows.reduce(gather, add, workers, "ridge")
            size = len(whitening := features.whitening)
            with blas.limit(workers.n_threads):
                sums = np.vstack([whitening.T @ sums[:size], sums[size:]])
                sums = np.hstack([sums[:, :size] @ whitening, sums[:, size:]])
        size = self._E.shape[1]
        self._mean_e, self._mean_y = sums[-1, :size], sums[-1, size:-1]
        self._mean_square = np.trace(sums[:size, :size])
        self._gram = sums[:size, :size] - np.outer(self._mean_e, self._mean_e)
        self._cross = sums[:size, size:-1] - np.outer(self._mean_e, self._mean_y)

    def ridge(
        self, workers: Workers, scales: Array | float = 1.0, regularization: float | None = None
    ) -> Ridge:
        """Fit with the features multiplied by scales. None picks the penalty by leave-one-out."""
        scales = np.broadcast_to(scales, len(self._gram))[:, None]
        squares, axes, _ = largest_pairs(scales * self._gram * scales.T, len(scales), workers)
        rounding = _ROUNDING * self._mean_square * (scales**2).mean()
        kept = squares > _ROUNDING * rounding
        squares, axes = squares[kept], scales * axes[:, kept] / np.sqrt(squares[kept])
        roots, projections = np.sqrt(self._weights)[:, None], axes.T @ self._cross
        with blas.limit(workers.n_threads):
            basis = roots * (self._E - self._mean_e) @ axes
        Y = roots * (self._Y - self._mean_y)
        regularization, residuals = leave_one_out(
            basis, squares, projections, Y, Y, 1 - self._weights, regularization, rounding
        )
        coefficients = axes @ ((squares / (squares + regularization))[:, None] * projections)
        intercept = self._mean_y - self._mean_e @ coefficients
        error = float((residuals**2).sum() / self._weights.sum())
        left_out = self._Y - residuals / roots
        return Ridge(error, coefficients, intercept, regularization, left_out, self._Y)


def _sums(E: Array, Y: Array, weights: Array) -> Array:
    """Return the weighted products of the columns of [E, Y, 1]."""
    columns = np.column_stack([E, Y, np.ones(len(Y))])
    columns *= np.sqrt(weights)[:, None]
    return columns.T @ columns


def _gather(features: Features, Y: Array, chunk: Chunk, workers: Workers) -> Any:
    def visit(part: Array) -> Array:
        return _sums(features.raw(chunk.X[part]), Y[chunk.start + part], chunk.weights[part])

    parts = batched(np.flatnonzero(chunk.weights), 2 * ROWS_AT_ONCE)
    return workers.reduce(visit, parts, add, "blocks") if parts else 0.0
