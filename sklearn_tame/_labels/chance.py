"""Tell a prediction from chance."""

import numpy as np

from sklearn_tame._core.runtime.arrays import EPSILON, Array, scaled_offsets, shares_of

# Two standard errors, which are larger by sqrt(2) since each pair of rows predicts one another.
_SIGNIFICANT = 2 * 2**0.5


def beats_chance(scores: Array, Y: Array, weights: Array) -> bool:
    """Whether left-out scores follow the targets more closely than shuffled ones would."""
    weights = shares_of(weights)
    scores, Y = (scaled_offsets(part, weights) for part in (scores, Y))
    agreement = (scores * Y).sum()
    sizes = np.linalg.norm(scores) * np.linalg.norm(Y)
    if agreement <= EPSILON * (Y**2).sum():
        return False
    unexplained = max(1 - (agreement / sizes) ** 2, 0)
    variance = weights @ weights * unexplained * ((scores.T @ scores) * (Y.T @ Y)).sum()
    return agreement > _SIGNIFICANT * np.sqrt(variance)
