"""Gradient descent on the t-SNE loss, with momentum and a gain for each coordinate (Jacobs)."""

import numpy as np

from sklearn_tame._core.arrays import Array, norms
from sklearn_tame._core.threads import Workers
from sklearn_tame._layout.forces import Forces

# A strong attraction at first gathers each cluster. It fades between these shares of the run.
_EARLY_ATTRACTION, _EARLY_FADE = 4.0, (0.15, 0.3)
# A weak pull towards the start keeps far groups in their order. It fades to 0 over the run, which
# therefore ends on the loss alone.
_ANCHOR = 0.15
_MOMENTUM = 0.8
# A gain rises by the first while a coordinate keeps its direction, and else falls by the second.
_GAIN_RISE, _GAIN_FALL, _LEAST_GAIN = 0.2, 0.8, 0.01
# A longer step could throw a point out of the picture.
_LONGEST_STEP = 5.0
# Every row's affinities sum to at least this, unless a given graph leaves it with no edge.
_LEAST_DEGREE = 0.5
# Below this spread the forces are linear, so a smaller picture would only lose digits.
_LEAST_SPREAD = 1e-2


def descend(
    forces: Forces, start: Array, attraction: float, n_iter: int, is_picture: bool, workers: Workers
) -> Array:
    """Return the positions. A start that ``is_picture`` already needs no early phase."""
    Y = np.ascontiguousarray((start - start.mean(axis=0)).T, dtype=np.float32)
    anchor, velocity, gains = Y / Y.std(), np.zeros_like(Y), np.ones_like(Y)
    rates = 1 / np.maximum(forces.degrees, _LEAST_DEGREE)  # Jacobi's step, which keeps hubs stable
    boost = 1.0 if is_picture else max(1.0, _EARLY_ATTRACTION / attraction)
    for share in workers.progress(np.arange(n_iter) / n_iter, "layout", n_iter):
        factor = attraction * boost ** float(np.interp(share, _EARLY_FADE, (1, 0)))
        force = forces(Y, factor)
        size = float((Y * anchor).mean())
        force += float(_ANCHOR * (1 - share) / (1 + size**2)) * (size * anchor - Y)
        gains = np.where(force * velocity > 0, gains + _GAIN_RISE, gains * _GAIN_FALL)
        np.maximum(gains, _LEAST_GAIN, out=gains)
        velocity = _MOMENTUM * velocity + gains * force * (rates / max(factor, 1.0))
        velocity *= _LONGEST_STEP / np.maximum(norms(velocity.T), _LONGEST_STEP)
        Y += velocity
        Y -= Y.mean(axis=1, keepdims=True)
        if 0 < (spread := float(Y.std())) < _LEAST_SPREAD:
            Y *= _LEAST_SPREAD / spread
            velocity *= _LEAST_SPREAD / spread
    return np.ascontiguousarray(Y.T, dtype=np.float64)
