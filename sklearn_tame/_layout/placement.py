"""The function that places any row in a finished picture.

A row's nearest training rows get the weights r / d - 1, where d is their distance and r is that of
the first one left out. The row goes to the lowest minimum of sum_j w_j ln(1 + |y - y_j|^2) that
lies near one of them. A mean of their positions would fall between two clusters. At d = 0 the
weight is infinite, so a training row gets its own position.
"""

import warnings
from functools import cached_property

import numpy as np

from sklearn_tame._core.graph.interpolation import ROUNDING, NearestRows, nearness
from sklearn_tame._core.kernels.kernel import Kernel
from sklearn_tame._core.runtime.arrays import Array, Matrix, batched, positive_or
from sklearn_tame._core.runtime.records import fields_only, record
from sklearn_tame._core.runtime.threads import thread_map
from sklearn_tame._core.solvers.fitting.warnings import isolated_rows_warning

# More neighbors keep neighborhoods a little better, and classes a little worse.
_NEIGHBORS = 15
_REWEIGHTINGS = 5
_BATCH = 1024


@record
class Picture:
    """The distinct training rows and their positions. Its fields are stored."""

    kernel: Kernel
    points: Matrix
    positions: Array

    __getstate__ = fields_only

    def place(self, X: Matrix) -> Array:
        distances, numbers = self._nearest_rows.nearest(X, _NEIGHBORS + 1)
        if not np.isfinite(distances[:, 0]).all():
            warnings.warn(isolated_rows_warning(), stacklevel=2)

        def place_part(part: Array) -> Array:
            weights = nearness(self.kernel.metric.to_chord(distances[part]))
            around = np.ascontiguousarray(self.positions.T[:, numbers[part]])
            return _modes(around, weights)

        return np.vstack(thread_map(place_part, batched(len(numbers), _BATCH)))

    @cached_property
    def _nearest_rows(self) -> NearestRows:
        return NearestRows(self.kernel, self.points)


def _modes(around: Array, weights: Array) -> Array:
    """Minimize the loss by reweighted means, from the best of the neighbors' positions."""
    apart = sum((axis[:, :, None] - axis[:, None]) ** 2 for axis in around)
    losses = np.einsum("ijk,ik->ij", np.log1p(apart), weights)
    best = (losses <= losses.min(axis=1, keepdims=True) + ROUNDING).argmax(axis=1)
    Y = around[:, np.arange(len(best)), best]
    for _ in range(_REWEIGHTINGS):
        shares = weights / (1 + ((around - Y[:, :, None]) ** 2).sum(axis=0))
        totals = shares.sum(axis=1)
        Y = (around * shares).sum(axis=2) / positive_or(totals)
    return Y.T
