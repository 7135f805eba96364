"""Manhattan distances, for which there is no matrix product."""

import numpy as np

from sklearn_tame._core.arrays import Array
from sklearn_tame._core.compiled import compiled

# The sums for so many points stay in the fastest cache, and their features in the next.
_POINTS_AT_ONCE = 512


def manhattan_distances(X: Array, points: Array) -> Array:
    X = np.ascontiguousarray(X, dtype=np.float64)
    distances = np.empty((len(X), len(points)))
    for start in range(0, len(points), _POINTS_AT_ONCE):
        columns = np.array(points[start : start + _POINTS_AT_ONCE].T, np.float64, order="C")
        _fill(X, columns, distances, start)
    return distances


@compiled
def _fill(X: Array, columns: Array, distances: Array, start: int) -> None:
    sums = np.empty(columns.shape[1])
    for i in range(len(X)):
        sums[:] = 0
        for feature in range(len(columns)):
            value = X[i, feature]
            column = columns[feature]
            for j in range(len(sums)):
                sums[j] += abs(value - column[j])
        for j in range(len(sums)):
            distances[i, start + j] = sums[j]
