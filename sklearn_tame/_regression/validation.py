"""What leaving rows out says of a fit: its score, and how sure its predictions may be."""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from sklearn_tame._core.reading.targets import Targets
from sklearn_tame._core.runtime.arrays import Array, squared_norms
from sklearn_tame._regression.examples import Examples

# The labels are predicted if the gain over their mean is this many standard errors.
_SIGNIFICANT = 2.0
# Over the spread of the scores, the factor in the softmax is about this on real data, give or
# take a factor of exp(0.5). That decides it while the labels are too few to.
_USUAL_SHARPNESS, _LOG_DEVIATION, _LOG_RANGE = 1.2, 0.5, 4.0


def left_out_score(left_out: Array, examples: Examples, targets: Targets) -> float:
    """Return the mean over the targets of the balanced accuracy, or of R^2."""
    Y, weights = examples.Y[: len(left_out), : targets.n_primary], examples.sample.weights
    left_out, scores = left_out[:, : targets.n_primary], list[float]()
    is_number = np.ones(Y.shape[1], dtype=bool)
    for span in targets.class_columns:
        is_number[span] = False
        masses = weights[:, None] * Y[:, span]
        is_predicted = left_out[:, span].argmax(axis=1)[:, None] == np.arange(masses.shape[1])
        found, totals = (masses * is_predicted).sum(axis=0), masses.sum(axis=0)
        scores.append(np.mean(found[totals > 0] / totals[totals > 0]))
    for truth, predicted in zip(Y.T[is_number], left_out.T[is_number], strict=True):
        variance = weights @ (truth - np.average(truth, weights=weights)) ** 2
        scores.append(1 - weights @ (truth - predicted) ** 2 / variance if variance else 0.0)
    return float(np.mean(scores))


def beats_chance(left_out: Array, examples: Examples) -> bool:
    """Compare each row's squared error with that of the other rows' mean."""
    Y, weights = examples.Y[: len(left_out)], examples.sample.weights
    if len(Y) < 2:
        return False
    weights = weights / weights.sum()
    by_chance = squared_norms(Y - weights @ Y) / np.maximum(1 - weights, 1e-6) ** 2
    gains = by_chance - squared_norms(Y - left_out)
    mean = weights @ gains
    return bool(mean > _SIGNIFICANT * np.linalg.norm(weights * (gains - mean)) + 1e-12)


def softmax_factor(left_out: Array, is_class: Array, scores: Array) -> float:
    """Return the factor on the scores that makes their softmax a fair probability.

    ``left_out`` and ``is_class`` are of labeled rows, and ``scores`` of any training rows.
    """
    usual = _USUAL_SHARPNESS / (float(np.sqrt(scores.var(axis=1).mean())) or 1.0)
    # The only label of a class cannot be predicted, and says nothing about the other rows.
    telling = is_class @ (is_class.sum(axis=0) > 1.5) > 0.5
    left_out, is_class = left_out[telling], is_class[telling]

    def loss(log_ratio: float) -> float:
        logs = log_softmax(usual * np.exp(log_ratio) * left_out, axis=1) if len(left_out) else 0
        return (log_ratio / _LOG_DEVIATION) ** 2 / 2 - (is_class * logs).sum()

    best = minimize_scalar(loss, bounds=(-_LOG_RANGE, _LOG_RANGE), options={"xatol": 1e-3}).x
    return usual * float(np.exp(np.round(best, 2)))
