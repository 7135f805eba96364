"""The fit of the targets in a whole basis, and its scores for rows that it has not seen."""

from collections.abc import Callable, Iterable
from functools import partial
from operator import call
from typing import NamedTuple

import numpy as np

from sklearn_tame._core.data.rows import Sample
from sklearn_tame._core.runtime.arrays import EPSILON, Array, clipped, group_sums
from sklearn_tame._core.runtime.threads import thread_map
from sklearn_tame._core.spectrum.factor import KernelColumns, low_rank_factor
from sklearn_tame._labels.regression.block_ridge import EXPONENTS, BlockRidge
from sklearn_tame._labels.regression.coordinates import weighted
from sklearn_tame._labels.regression.examples import Examples
from sklearn_tame._labels.regression.features import BasisFeatures, KernelFeatures, Projection
from sklearn_tame._labels.regression.fold import kernel_on
from sklearn_tame._labels.regression.kernel_ridge import (
    STEP,
    degrees_of,
    kernel_matrix,
    kernel_ridge,
)
from sklearn_tame._labels.regression.metric_learning import Choice, smooth_counterpart

# Up to this many examples, each is a landmark.
ALL_LANDMARKS = 2500
# Beyond, the effort n r^2 bounds their number, within these limits.
_EFFORT = 6e10
_RANKS = (1300, 1600)
# Beside its own misfit, each row draws a landmark by this share of the mean one.
_EVEN_SHARE = 0.2
# With more rows than this for each landmark, a kernel's peak at distance 0 reaches few of them.
_ROWS_PER_LANDMARK = 16


class LabelFit(NamedTuple):
    scores: Array  # of each example, from the other blocks, less their mean target
    projection: Callable[[Array, Array], Projection]  # of the fit times a matrix, plus an offset


def fit_features(
    features: KernelFeatures | BasisFeatures,
    examples: Examples,
    starts: Iterable[int] = EXPONENTS[::2],
) -> LabelFit:
    ridge = BlockRidge.fit(features, examples, starts)

    def projection(matrix: Array, offset: Array) -> Projection:
        return features.projection(ridge.whole[:-1] @ matrix, ridge.whole[-1] @ matrix + offset)

    return LabelFit(_about_others_mean(ridge.left_out(examples), examples), projection)


def fit_choice(choice: Choice, examples: Examples, seed: int) -> LabelFit:
    if len(examples.Y) <= ALL_LANDMARKS:
        return _on_all_examples(choice, examples)
    X, weights, numbers = examples.sample
    Z = choice.coordinates.stored(X)
    # Landmarks go where the trial was wrong, which is between the classes.
    tried = choice.errors / weights[: len(choice.errors)]
    misfits = np.ones(len(weights))
    misfits[: len(tried)] = tried / (tried.mean() or 1)
    pool = Sample(Z, weights * (misfits + _EVEN_SHARE), numbers)
    rank = clipped(np.sqrt(_EFFORT / len(examples.Y)), *_RANKS)
    is_thinned = len(examples.Y) > _ROWS_PER_LANDMARK * rank
    shape = smooth_counterpart(choice.shape) if is_thinned else choice.shape
    factor = low_rank_factor(kernel_on(shape, Z), pool, None, rank, seed)
    features = KernelFeatures(*factor, choice.coordinates)
    return fit_features(features, examples, [choice.exponent])


def _on_all_examples(choice: Choice, examples: Examples) -> LabelFit:
    unweighted = choice.coordinates.unweighted(examples.X)
    left_out = examples.Y.copy()
    n_folds = len(choice.fold_weights)

    def ridge(K: Array, rows: Array | slice) -> tuple[Array, Array]:
        weights = examples.weights[rows]
        Y = examples.Y[rows]
        is_known = examples.is_known[rows]
        return kernel_ridge(K, degrees_of(K, weights), weights, Y, is_known, STEP**choice.exponent)

    def kernel_under(weights: Array) -> tuple[KernelColumns, Array]:
        Z = weighted(unweighted, weights)
        kernel = kernel_on(choice.shape, Z)
        return KernelColumns(kernel, Z, examples.weights), kernel_matrix(kernel, Z, Z)

    def leave_out(fold: int) -> None:
        # The final weights have seen every label, and those of a fold have not seen its own.
        K = kernel_under(choice.fold_weights[fold])[1]
        for block in np.unique(examples.blocks[examples.blocks % n_folds == fold]):
            is_held = examples.blocks == block
            known = np.flatnonzero(~is_held)
            to_known = K.take(known, axis=1)
            coefficients, intercept = ridge(to_known[known], known)
            roots = np.sqrt(degrees_of(to_known[is_held], examples.weights[known]))[:, None]
            left_out[is_held] = to_known[is_held] @ coefficients / roots + intercept

    def fit_all() -> tuple[KernelColumns, Array, Array]:
        columns, K = kernel_under(choice.coordinates.weights)
        return columns, *ridge(K, slice(None))

    tasks: list[Callable] = [
        partial(leave_out, fold) for fold in range(n_folds * examples.blocks.any())
    ]
    columns, coefficients, intercept = thread_map(call, [*tasks, fit_all])[-1]

    def projection(matrix: Array, offset: Array) -> Projection:
        return Projection.of_columns(columns, coefficients @ matrix, intercept @ matrix + offset)

    return LabelFit(_about_others_mean(left_out, examples), projection)


def _about_others_mean(left_out: Array, examples: Examples) -> Array:
    """Subtract from each score the mean target of the other blocks.

    That mean is lower for a block whose own targets are high. Where the fit is weak, a next step
    could read the label off it.
    """
    if len(np.unique(examples.blocks)) < 2:
        return np.zeros_like(left_out)
    masses = np.bincount(examples.blocks, examples.weights)[:, None]
    sums = group_sums(examples.blocks, len(masses), examples.weights, examples.Y)
    means = (sums.sum(axis=0) - sums) / np.maximum(1 - masses, EPSILON**0.5)
    return left_out - means[examples.blocks]
