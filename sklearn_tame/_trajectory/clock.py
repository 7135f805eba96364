"""From diffusion distance to the length of the way through the data.

Diffusion distance orders the rows of a branch well, but it squeezes a short branch and stretches a
long one. So each branch's rows are cut into stages, and the steps between their means are added up.
"""

import numpy as np

from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.kernels.kernel import Kernel
from sklearn_tame._core.runtime.arrays import Array, median
from sklearn_tame._core.runtime.records import record

# A branch has so many stages. Each is measured on at most so many rows.
_STAGES = 10
_MOST_ROWS = 60
# No stage is shorter than this share of the mean one, so that it keeps its rows in order.
_SHORTEST = 0.1


@record
class Clock:
    """For each end, a row of distances and a row of their times. Its fields are stored."""

    knots: Array

    @classmethod
    def measure(
        cls, kernel: Kernel, rows: Rows, distances: Array, chances: Array, ways: Array
    ) -> "Clock":
        """``ways`` has the weights of the rows on the way to each end."""
        clock = cls(np.array([_knots(kernel, rows, distances, way) for way in ways.T]))
        is_counted = np.isfinite(distances) & (rows.shares > 0)
        longest = clock(distances, chances)[is_counted].max() or 1
        return cls(clock.knots / np.array([[1], [longest]]))

    def __call__(self, distances: Array, chances: Array) -> Array:
        """Return the mean over the ends of each row's time on the way there."""
        is_reached = np.isfinite(distances)
        distances = np.where(is_reached, distances, 0)
        times = np.zeros(len(distances))
        for (knots, lengths), shares in zip(self.knots, chances.T, strict=True):
            beyond = np.maximum(distances / (knots[-1] or 1), 1)
            times += shares * np.interp(distances, knots, lengths) * beyond
        return np.where(is_reached, times, np.inf)


def _knots(kernel: Kernel, rows: Rows, distances: Array, way: Array) -> Array:
    members = np.flatnonzero(way)
    members = members[np.argsort(distances[members], kind="stable")]
    shares = np.cumsum(way[members], dtype=float) / way.sum(dtype=float)
    # Rows stand at even quantiles of the weight, so a heavy one is drawn as its copies would be.
    draws = (np.arange(_STAGES * _MOST_ROWS) + np.pi / 4) / (_STAGES * _MOST_ROWS)
    drawn = members[np.searchsorted(shares, draws)]
    X = rows.take(drawn)
    chords = kernel.row_metric.to_chord(kernel.row_metric(X, kernel.as_points(X, drawn)))
    blocks = (chords**2).reshape((_STAGES, _MOST_ROWS) * 2)

    def square(a: int, b: int) -> float:  # a median, or a few wild rows would decide
        pairs = blocks[a, :, b]
        return median(pairs[pairs > 0]) if pairs.any() else 0.0

    # With no row paired with itself, noise adds the same within two stages as between them.
    within = np.array([square(a, a) for a in range(_STAGES)])
    reached = np.zeros(_STAGES)
    for b in range(1, _STAGES):  # noise can hide a short step, and no way is shorter than a chord
        squares = np.array([square(a, b) for a in range(b)]) - (within[:b] + within[b]) / 2
        reached[b] = (reached[:b] + np.sqrt(np.maximum(squares, 0))).max()
    steps = np.maximum(np.diff(reached), _SHORTEST * reached[-1] / _STAGES)
    # The root and the end lie half a stage beyond the first middle and the last.
    lengths = np.cumsum([0, steps[0] / 2, *steps, steps[-1] / 2])
    middles = np.median(distances[drawn].reshape(_STAGES, -1), axis=1)
    knots = np.r_[0, middles, distances[members[-1]]]
    return np.stack([knots, lengths * (knots > 0)])
