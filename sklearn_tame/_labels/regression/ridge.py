"""Least squares with a cost on each squared coefficient, judged by leaving one group out.

This suits the learners, whose labels may be too few for blocks. The fit comes from sums over the
rows, which one pass gathers from data of any size.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from sklearn_tame._core.linalg.dense import largest_pairs
from sklearn_tame._core.runtime.arrays import Array, batched, positive_or
from sklearn_tame._core.runtime.threads import blas, thread_count
from sklearn_tame._labels.regression.examples import BLOCKS, Examples
from sklearn_tame._labels.regression.features import (
    ROWS_AT_ONCE,
    Features,
    block_sums,
    weighted_products,
)

# The penalties to try run from this share of the median squared singular value to this multiple
# of the largest. Beyond, the fit hardly changes.
_LEAST_PENALTY = 1e-3
_MOST_PENALTY = 10
_PENALTIES = 30
# Errors this close are tied, and the first is taken, so that rounding does not choose.
_TIED = 1e-6
# Below this share of the features' mean square, a penalty is rounding, and so is its square's
# share of a variance.
_ROUNDING = 1e-8
# A group that leaves less than this of a free coefficient to the others cannot be predicted.
_ALONE = 1e-7


class Ridge(NamedTuple):
    error: float  # when each group of the sample is left out in turn
    coefficients: Array
    intercept: Array
    regularization: float
    left_out: Array  # the prediction for each example of the sample, from all other groups


class Moments:
    """The weighted means and covariances of the features, and of each target where it is known."""

    def __init__(self, features: Features, examples: Examples) -> None:
        patterns = examples.by_pattern()
        self._order = np.argsort(np.concatenate([columns for columns, _ in patterns]))
        self._parts = [_Moments(features, some) for _, some in patterns]

    def ridge(
        self, costs: Array, regularization: float | None, error: Callable[[Array], float]
    ) -> Ridge:
        """Minimize mean((Y - b - E a)^2) + regularization sum(costs a^2).

        None takes the regularization of least ``error``, a function of each target's mean squared
        error when groups are left out. Targets with different gaps each choose their own.
        """
        fits = [part.ridge(costs, regularization, error) for part in self._parts]
        return fits[0]._replace(
            error=error(np.array([fit.error for fit in fits])),
            coefficients=np.hstack([fit.coefficients for fit in fits])[:, self._order],
            intercept=np.hstack([fit.intercept for fit in fits])[self._order],
        )


class _Moments:
    """Those of targets that have no gaps."""

    def __init__(self, features: Features, examples: Examples) -> None:
        self._examples = examples
        self._E = features(examples.sample)
        count, size = self._E.shape
        if count == len(examples.Y):
            sums = weighted_products(self._E, examples.Y, examples.weights)
        else:
            sums = block_sums(features, examples, BLOCKS).sum(axis=0)
            width = len(whitening := features.whitening)
            with blas.limit(thread_count()):
                sums = np.vstack([whitening.T @ sums[:width], sums[width:]])
                sums = np.hstack([sums[:, :width] @ whitening, sums[:, width:]])
        self._mean_e = sums[-1, :size]
        self._mean_y = sums[-1, size:-1]
        self._mean_squares = sums.diagonal()[:size]
        self._gram = sums[:size, :size] - np.outer(self._mean_e, self._mean_e)
        self._cross = sums[:size, size:-1] - np.outer(self._mean_e, self._mean_y)

    def ridge(
        self, costs: Array, regularization: float | None, error: Callable[[Array], float]
    ) -> Ridge:
        squares, axes, least = self._axes(costs, regularization)
        weights = self._examples.weights[: len(self._E)]
        Y = self._examples.Y[: len(self._E)]
        groups = self._examples.groups[: len(self._E)]
        roots = np.sqrt(weights)[:, None]
        projections = axes.T @ self._cross
        with blas.limit(thread_count()):
            basis = roots * (self._E - self._mean_e) @ axes
        candidates = [regularization] if regularization is not None else _penalties(squares, least)
        kept = 1 / (1 + np.divide.outer(candidates, squares))
        leverages = basis**2 @ kept.T
        errors = []
        predictions = []
        for shares, leverage in zip(kept, leverages.T, strict=True):
            residuals = roots * (Y - self._mean_y) - basis @ (shares[:, None] * projections)

            def block(members: Array, shares: Array = shares) -> Array:
                B = basis[members]
                r = roots[members]
                return (B * shares) @ B.swapaxes(1, 2) + r * r.swapaxes(1, 2)

            missed = _left_out_residuals(residuals, leverage + weights, groups, block)
            missed = np.where(np.isnan(missed), roots * (Y - self._mean_y), missed)
            errors.append(error((missed**2).sum(axis=0) / weights.sum()))
            predictions.append(Y - missed / roots)
        best = first_least(errors)
        coefficients = axes @ (kept[best][:, None] * projections)
        return Ridge(
            float(errors[best]),
            coefficients,
            self._mean_y - self._mean_e @ coefficients,
            float(candidates[best]),
            predictions[best],
        )

    def _axes(self, costs: Array, regularization: float | None) -> tuple[Array, Array, float]:
        """Return squared singular values, axes of unit variance, and the least useful penalty.

        A free coefficient has an infinite singular value. What those can fit is taken out of the
        others, which leaves plain ridge regression.
        """
        is_free = np.isfinite(costs) & ((costs == 0) | (regularization == 0))
        scales = np.where(is_free, 0, positive_or(costs) ** -0.5)
        least = _ROUNDING * self._mean_squares @ scales**2
        sizes = np.sqrt(self._mean_squares)
        free = np.empty((len(costs), 0))
        gram = self._gram
        if is_free.any():
            _, free = self._whitened(gram, is_free / positive_or(sizes), _ROUNDING**1.5)
            gram = gram - (gram @ free) @ (gram @ free).T
        squares, axes = self._whitened(gram, scales, _ROUNDING * least * 100)
        axes -= free @ (free.T @ self._gram @ axes)
        return np.r_[np.full(free.shape[1], np.inf), squares], np.hstack([free, axes]), least

    def _whitened(self, gram: Array, scales: Array, least: float) -> tuple[Array, Array]:
        squares, axes, _ = largest_pairs(scales[:, None] * gram * scales, len(scales))
        kept = squares > least
        return squares[kept], scales[:, None] * axes[:, kept] / np.sqrt(squares[kept])


def _left_out_residuals(
    residuals: Array, leverages: Array, groups: Array, block: Callable[[Array], Array]
) -> Array:
    """Return (I - H)^-1 r for each group's block H of the hat matrix: its residuals if left out.

    ``block`` gives H for groups of one size, from a row of members for each. The result is NaN for
    a group that alone decides a free coefficient.
    """
    room = 1 - leverages
    missed = residuals / np.where(room > _ALONE, room, np.nan)[:, None]
    _, starts, sizes = np.unique(groups, return_index=True, return_counts=True)
    for size in np.unique(sizes[sizes > 1]):
        for some in batched(starts[sizes == size], 1 + ROWS_AT_ONCE // size):
            members = some[:, None] + np.arange(size)
            values, vectors = np.linalg.eigh(np.eye(size) - block(members))
            values = np.where(values > _ALONE * room[members].max(), values, np.nan)[..., None]
            missed[members] = vectors @ (vectors.swapaxes(1, 2) @ residuals[members] / values)
    return missed


def first_least(errors: Sequence[float]) -> int:
    return int(np.argmax(np.array(errors) <= min(errors) * (1 + _TIED)))


def _penalties(squares: Array, least: float) -> Sequence[float]:
    if not (squares := squares[np.isfinite(squares)]).size:
        return [0.0]
    lowest = max(_LEAST_PENALTY * np.median(squares), least)
    return list(np.geomspace(lowest, _MOST_PENALTY * max(squares[0], lowest), _PENALTIES))
