"""Choose the kernel and the weights, and heed the order of whole numbers only if it is real.

The codes of classes have an arbitrary order. Read as a quantity, they turn the weights and the
kernel to one contrast between the classes, at the cost of the others.
"""

from collections.abc import Sequence

import numpy as np

from sklearn_tame._core.data.targets import Targets
from sklearn_tame._core.runtime.arrays import Array, centered
from sklearn_tame._labels.chance import beats_chance
from sklearn_tame._labels.regression.coordinates import Coordinates
from sklearn_tame._labels.regression.examples import Examples
from sklearn_tame._labels.regression.fold import Fold
from sklearn_tame._labels.regression.metric_learning import Choice, Trials

# The kernel and the weights are chosen on so many examples, and an order is tested on so many.
_TRIAL_ROWS = 3000
_TEST_ROWS = 1000
# A permutation test at the usual level.
_SHUFFLES = 400
_LEVEL = 0.05
# An order that ties with the given one, as its reverse does, counts whatever the rounding.
_TIE = 1e-9


def best_choice(
    examples: Examples, targets: Targets, candidates: list[Coordinates], seed: int
) -> Choice:
    some = examples.first(_TRIAL_ROWS)
    if any(output.may_be_codes for output in targets.outputs):
        few = some.first(_TEST_ROWS)
        choice = Trials(few).best(candidates)
        is_arbitrary = _arbitrary_quantities(choice.folds, targets, seed)
        if len(few.Y) == len(some.Y) and not is_arbitrary.any():
            return choice
        some = some._replace(Y=some.Y * ~is_arbitrary)
    return Trials(some).best(candidates)


def _arbitrary_quantities(folds: Sequence[Fold], targets: Targets, seed: int) -> Array:
    """Return a mask of the targets' columns that read the codes of classes as a quantity.

    The folds are those of a finished search, since a true order may show only in its last trial.
    """
    is_arbitrary = np.zeros(targets.matrix.shape[1], bool)
    if not folds:
        return is_arbitrary
    scores, truth, weights = map(np.vstack, zip(*(fold.held_out() for fold in folds), strict=True))
    for column in range(targets.n_primary, len(is_arbitrary)):
        output = targets.outputs[targets.output_of_column[column]]
        if output.may_be_codes:
            own = output.columns
            levels = targets.matrix[targets.matrix[:, own].argmax(axis=0), column]
            held_out = scores[:, own], truth[:, own], weights[:, column]
            is_arbitrary[column] = _shuffles_do_as_well(levels, *held_out, seed)
    return is_arbitrary


def _shuffles_do_as_well(
    levels: Array, scores: Array, truth: Array, weights: Array, seed: int
) -> bool:
    """Whether the classes' values, dealt to them in another order, are often as easy to predict."""
    if not weights.any() or not beats_chance(scores, truth, weights):
        return False  # the rows say nothing about any order
    shuffled = np.random.default_rng(seed).permuted(np.tile(levels, (_SHUFFLES, 1)), axis=1)
    orders = np.vstack([levels, shuffled]).T
    errors = weights @ ((scores - truth) @ orders) ** 2
    spreads = weights @ (centered(truth, weights) @ orders) ** 2
    is_as_easy = errors[1:] * spreads[0] <= (1 + _TIE) * errors[0] * spreads[1:]
    return is_as_easy.mean() > _LEVEL
