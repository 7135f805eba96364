"""Gradient descent on the t-SNE loss, with momentum and a gain for each coordinate (Jacobs)."""

import numpy as np

from sklearn_tame._core.runtime.arrays import Array
from sklearn_tame._core.runtime.compiled import compiled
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
    Y = np.ascontiguousarray(start - start.mean(axis=0), dtype=np.float32)
    anchor = Y / Y.std()
    velocity = np.zeros_like(Y)
    gains = np.ones_like(Y)
    rates = 1 / np.maximum(forces.degrees, _LEAST_DEGREE)  # Jacobi's step, which keeps hubs stable
    boost = 1.0 if is_picture else max(1.0, _EARLY_ATTRACTION / attraction)
    size = float(Y.std())
    for share in progress(np.arange(n_iter) / n_iter, "layout", n_iter):
        factor = attraction * boost ** float(np.interp(share, _EARLY_FADE, (1, 0)))
        hold = _ANCHOR * (1 - share) / (1 + size**2)
        state = Y, velocity, gains, anchor, rates, (0,) * Y.shape[1]
        size, spread = _step(*state, forces(Y, factor), hold, size, 1 / max(factor, 1.0))
        if 0 < spread < _LEAST_SPREAD:
            Y *= _LEAST_SPREAD / spread
            velocity *= _LEAST_SPREAD / spread
            size *= _LEAST_SPREAD / spread
    return Y.astype(np.float64)


@compiled
def _step(
    Y: Array,
    velocity: Array,
    gains: Array,
    anchor: Array,
    rates: Array,
    axes: tuple[int, ...],
    force: Array,
    hold: float,
    size: float,
    pace: float,
) -> tuple[float, float]:
    """Move the points and center them. Return their size along the anchor, and their spread."""
    sum_x = sum_y = sum_z = along = squares = 0.0
    for i in range(len(Y)):
        square = 0.0
        for axis in range(len(axes)):
            push = force[i, axis] + hold * (size * anchor[i, axis] - Y[i, axis])
            is_steady = push * velocity[i, axis] > 0
            gain = gains[i, axis]
            gain = gain * _GAIN_FALL + is_steady * (gain * (1 - _GAIN_FALL) + _GAIN_RISE)
            gains[i, axis] = gain = max(gain, _LEAST_GAIN)
            velocity[i, axis] = _MOMENTUM * velocity[i, axis] + gain * push * rates[i] * pace
            square += velocity[i, axis] ** 2
        for axis in range(len(axes)):
            if square > _LONGEST_STEP**2:
                velocity[i, axis] *= _LONGEST_STEP / np.sqrt(square)
            Y[i, axis] += velocity[i, axis]
        sum_x = sum_x + Y[i, 0]
        sum_y = sum_y + Y[i, min(1, len(axes) - 1)]
        sum_z += Y[i, len(axes) - 1]
    means = sum_x / len(Y), sum_y / len(Y), sum_z / len(Y)
    for i in range(len(Y)):
        for axis in range(len(axes)):
            Y[i, axis] -= means[axis]
            along = along + Y[i, axis] * anchor[i, axis]
            squares = squares + Y[i, axis] ** 2
    return along / Y.size, np.sqrt(squares / Y.size)
