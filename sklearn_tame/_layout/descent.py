"""Gradient descent on the t-SNE loss, with momentum and a gain for each coordinate (Jacobs)."""

import numpy as np

from sklearn_tame._core.runtime.arrays import Array
from sklearn_tame._core.runtime.threads import progress
from sklearn_tame._layout.forces import Forces

# A strong attraction at first gathers each cluster. It fades between these shares of the run.
_EARLY_ATTRACTION = 4.0
_EARLY_FADE = (0.15, 0.3)
# A weak pull towards the start keeps far groups in their order. It fades to 0 over the run, which
# therefore ends on the loss alone.
_ANCHOR = 0.15
_MOMENTUM = 0.8
# A gain rises by the first while a coordinate keeps its direction, and else falls by the second.
_GAIN_RISE = 0.2
_GAIN_FALL = 0.8
_LEAST_GAIN = 0.01
# A longer step could throw a point out of the picture.
_LONGEST_STEP = 5.0
# Every row's affinities sum to at least this, unless a given graph leaves it with no edge.
_LEAST_DEGREE = 0.5
# Below this spread the forces are linear, so a smaller picture would only lose digits.
_LEAST_SPREAD = 1e-2


def descend(
    forces: Forces, start: Array, attraction: float, n_iter: int, is_picture: bool
) -> Array:
    """Return the positions. A start that ``is_picture`` already needs no early phase."""
    # Stored by columns, since NumPy is slow along short rows.
    Y = np.asfortranarray(start - start.mean(axis=0), dtype=np.float32)
    anchor = Y / Y.std()
    velocity = np.zeros_like(Y)
    gains = np.ones_like(Y)
    # Jacobi's step, which keeps hubs stable.
    rates = 1 / np.maximum(forces.degrees, _LEAST_DEGREE)[:, None]
    boost = 1.0 if is_picture else max(1.0, _EARLY_ATTRACTION / attraction)
    size = float(Y.std())
    for share in progress(np.arange(n_iter) / n_iter, "layout", n_iter):
        factor = attraction * boost ** float(np.interp(share, _EARLY_FADE, (1, 0)))
        hold = _ANCHOR * float(1 - share) / (1 + size**2)
        push = forces(Y, factor) + hold * (size * anchor - Y)
        is_steady = push * velocity > 0
        gains = gains * _GAIN_FALL + is_steady * (gains * (1 - _GAIN_FALL) + _GAIN_RISE)
        push *= gains.clip(_LEAST_GAIN, out=gains)
        push *= rates / max(factor, 1.0)
        velocity *= _MOMENTUM
        velocity += push
        Y += velocity.clip(-_LONGEST_STEP, _LONGEST_STEP, out=velocity)
        Y -= Y.mean(axis=0)
        if 0 < (spread := float(np.sqrt(np.mean(Y * Y)))) < _LEAST_SPREAD:
            Y *= _LEAST_SPREAD / spread
            velocity *= _LEAST_SPREAD / spread
        size = float(np.mean(Y * anchor))
    return Y.astype(float, order="C")
