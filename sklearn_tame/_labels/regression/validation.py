"""What leaving rows out says of a fit: its score, and how sure its predictions may be."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from sklearn_tame._core.data.targets import Targets
from sklearn_tame._core.runtime.arrays import (
    EPSILON,
    Array,
    centered,
    positions,
    scaled_offsets,
    shares_of,
)

# Over the spread of the scores, the factor in the softmax is about this on real data, give or
# take a factor of exp(0.5). That decides it while the labels are too few to.
_USUAL_SHARPNESS = 1.2
_LOG_DEVIATION = 0.5
_LOG_RANGE = 4.0


def left_out_score(scores: Array, columns: Array, targets: Targets, weights: Array) -> float:
    """Return the mean over the outputs of the balanced accuracy, or of R^2.

    The arrays have an entry for each labeled row.
    """
    found = []
    for output, is_known in zip(targets.outputs, targets.is_known.T, strict=True):
        shares = shares_of(weights[is_known])
        if output.amounts is not None and output.kind == "continuous":
            found.append(_explained(columns[is_known], output.amounts[is_known], shares))
        else:
            own, truth = (part[is_known, output.columns] for part in (scores, targets.matrix))
            found.append(_balanced_accuracy(own, truth, shares))
    return float(np.mean(found))


def _explained(columns: Array, amounts: Array, shares: Array) -> float:
    """Return R^2 of a linear model on the columns, less what its own coefficients fit by chance."""
    design = scaled_offsets(columns, shares)
    truth = np.sqrt(shares) * centered(amounts, shares)
    coefficients, _, rank, _ = np.linalg.lstsq(design, truth, rcond=1e-6)
    count = 1 / (shares @ shares)
    missed = truth - design @ coefficients
    if not truth.any() or count <= rank + 1:
        return 0.0
    return float(1 - missed @ missed / (truth @ truth) * (count + rank) / (count - rank))


def _balanced_accuracy(scores: Array, truth: Array, shares: Array) -> float:
    sizes = shares @ truth
    # In standard units, a rare class wins as easily as a common one.
    predicted = (scores / np.sqrt(sizes * (1 - sizes) + EPSILON)).argmax(axis=1)
    return float(np.mean(shares @ (truth * (predicted[:, None] == positions(sizes))) / sizes))


def softmax_factor(left_out: Array, is_class: Array, scores: Array) -> float:
    """Return the factor on the scores that makes their softmax a fair probability.

    ``left_out`` and ``is_class`` are of labeled rows, and ``scores`` of any training rows.
    """
    usual = _USUAL_SHARPNESS / (float(np.sqrt(scores.var(axis=1).mean())) or 1.0)
    # The only label of a class cannot be predicted, and says nothing about the other rows.
    telling = is_class @ (is_class.sum(axis=0) > 1.5) > 0.5
    left_out = left_out[telling]
    is_class = is_class[telling]

    def loss(log_ratio: float) -> float:
        logs = log_softmax(usual * np.exp(log_ratio) * left_out, axis=1) if len(left_out) else 0
        return (log_ratio / _LOG_DEVIATION) ** 2 / 2 - (is_class * logs).sum()

    best = minimize_scalar(loss, bounds=(-_LOG_RANGE, _LOG_RANGE), options={"xatol": 1e-3}).x
    return usual * float(np.exp(np.round(best, 2)))
