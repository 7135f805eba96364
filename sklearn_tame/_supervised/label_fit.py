"""The fit of the targets in a whole basis, and its scores for rows that it has not seen."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from sklearn_tame._core.data.rows import Sample
from sklearn_tame._core.factor import KernelColumns, low_rank_factor
from sklearn_tame._core.runtime.arrays import Array, group_sums
from sklearn_tame._core.runtime.threads import Workers
from sklearn_tame._regression.coordinates import weighted
from sklearn_tame._regression.examples import Examples
from sklearn_tame._regression.features import BasisFeatures, KernelFeatures, Projection
from sklearn_tame._regression.kernel_ridge import KernelRidge, kernel_matrix
from sklearn_tame._regression.metric_learning import Choice, folds_of, kernel_on, smooth_counterpart
from sklearn_tame._regression.ridge import Moments

# Up to this many examples, each is a landmark.
ALL_LANDMARKS = 2500
# Beyond, the effort n r^2 bounds their number, within these limits.
_EFFORT, _RANKS = 6e10, (1300, 1600)
# Beside its own misfit, each row draws a landmark by this share of the mean one.
_EVEN_SHARE = 0.2
# With more rows than this for each landmark, a kernel's peak at distance 0 reaches few of them.
_ROWS_PER_LANDMARK = 16


class LabelFit(NamedTuple):
    left_out: Array  # at the sample's examples
    all_left_out: Callable[[], Array]
    projection: Callable[[Array, Array], Projection]  # of the scores times a matrix, plus an offset


def fit_features(
    features: KernelFeatures | BasisFeatures, examples: Examples, workers: Workers
) -> LabelFit:
    moments = Moments(features, examples, workers)
    ridge = moments.ridge()

    def projection(matrix: Array, offset: Array) -> Projection:
        return features.projection(ridge.coefficients @ matrix, ridge.intercept @ matrix + offset)

    return LabelFit(ridge.left_out, partial(moments.all_left_out, ridge), projection)


def fit_choice(choice: Choice, examples: Examples, seed: int, workers: Workers) -> LabelFit:
    if len(examples.Y) <= ALL_LANDMARKS:
        return _on_all_examples(choice, examples, workers)
    X, weights, numbers = examples.sample
    Z = choice.coordinates(X)
    # Landmarks go where the trial was wrong, which is between the classes.
    misfits = np.ones(len(weights))
    misfits[: len(choice.errors)] = choice.errors / weights[: len(choice.errors)]
    misfits[: len(choice.errors)] /= misfits[: len(choice.errors)].mean() or 1
    pool = Sample(Z, weights * (misfits + _EVEN_SHARE), numbers)
    rank = int(np.clip(np.sqrt(_EFFORT / len(examples.Y)), *_RANKS))
    is_thinned = len(examples.Y) > _ROWS_PER_LANDMARK * rank
    shape = smooth_counterpart(choice.shape) if is_thinned else choice.shape
    factor = low_rank_factor(kernel_on(shape, Z), pool, None, rank, seed, workers)
    return fit_features(KernelFeatures(*factor, choice.coordinates), examples, workers)


def _on_all_examples(choice: Choice, examples: Examples, workers: Workers) -> LabelFit:
    unweighted = choice.coordinates.unweighted(examples.X)

    def fit(weights: Array) -> tuple[KernelColumns, KernelRidge]:
        Z = weighted(unweighted, weights)
        kernel = kernel_on(choice.shape, Z)
        K = kernel_matrix(kernel, Z, Z)
        ridge = KernelRidge(K, examples.weights, examples.Y, choice.penalty)
        return KernelColumns(kernel, Z, examples.weights), ridge

    def left_out_under(weights: Array) -> Array:
        return fit(weights)[1].left_out(examples.groups)

    columns, ridge = fit(choice.coordinates.weights)
    if choice.is_learned:  # the final weights have seen every label, and a fold's have not
        by_fold = np.array(workers.map(left_out_under, choice.fold_weights))
        left_out = by_fold[folds_of(examples), np.arange(len(examples.Y))]
    else:
        left_out = ridge.left_out(examples.groups)

    def projection(matrix: Array, offset: Array) -> Projection:
        offset = ridge.intercept @ matrix + offset
        return Projection.of_columns(columns, ridge.coefficients @ matrix, offset)

    return LabelFit(left_out, lambda: left_out, projection)


def about_others_mean(left_out: Array, examples: Examples) -> Array:
    """Subtract from each score the mean target of the other groups.

    That mean is lower for a row whose own target is high. Where the fit is weak, a next step could
    read the label off it.
    """
    groups = np.unique(examples.groups, return_inverse=True)[1]
    masses = np.bincount(groups, examples.weights)[:, None]
    sums = group_sums(groups, len(masses), examples.weights, examples.Y)
    means = (sums.sum(axis=0) - sums) / np.maximum(1 - masses, np.finfo(float).eps ** 0.5)
    return left_out - means[groups[: len(left_out)]]
