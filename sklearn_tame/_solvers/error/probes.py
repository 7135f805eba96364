"""The training rows whose true kernel rows a check computes."""

from typing import NamedTuple

import numpy as np

from sklearn_tame._arrays import substream
from sklearn_tame._typing import Array, Matrix

N_PROBES = 512


class Probes(NamedTuple):
    """Training rows, drawn more often where the approximation is more likely to be wrong."""

    X: Matrix
    weights: Array  # of all the rows that each stands for
    own_weights: Array


def draw_probes(
    X: Matrix, weights: Array, own_weights: Array, importance: Array, seed: int
) -> Probes:
    """Draw from candidates that between them stand for all rows, by systematic sampling."""
    chances = np.minimum(1, N_PROBES * importance / importance.sum())
    offset = np.random.default_rng(substream(seed, "probes")).random()
    drawn = np.flatnonzero(np.diff(np.floor(np.cumsum(np.r_[offset, chances]))))
    return Probes(X[drawn], weights[drawn] / chances[drawn], own_weights[drawn])


def blend_shares(parts: list[Array]) -> Array:
    """Return the mean of several claims to attention, each scaled to sum to 1."""
    return np.mean([part / (part.sum() + 1e-300) for part in parts], axis=0)
