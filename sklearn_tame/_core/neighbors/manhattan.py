"""Manhattan distances, for which there is no matrix product."""

import numpy as np

from sklearn_tame._core.runtime.arrays import Array
from sklearn_tame._core.runtime.compiled import compiled

# The sums for so many points stay in the fastest cache, and their features in the next.
_POINTS_AT_ONCE = 512


def manhattan_distances(X: Array, points: Array) -> Array:
    padding = [(0, 0), (0, -X.shape[1] % 4)]
    X = np.ascontiguousarray(np.pad(X, padding), dtype=np.float64)
    distances = np.zeros((len(X), len(points)))
    for start in range(0, len(points), _POINTS_AT_ONCE):
        columns = np.pad(points[start : start + _POINTS_AT_ONCE], padding).T
        _add_distances(X, np.ascontiguousarray(columns, dtype=np.float64), distances, start)
    return distances


@compiled
def _add_distances(X: Array, columns: Array, distances: Array, start: int) -> None:
    for i in range(len(X)):
        sums = distances[i, start : start + columns.shape[1]]
        for f in range(0, len(columns), 4):  # four at a time, or storing the sums is the cost
            x0, x1, x2, x3 = X[i, f], X[i, f + 1], X[i, f + 2], X[i, f + 3]
            y0, y1, y2, y3 = columns[f], columns[f + 1], columns[f + 2], columns[f + 3]
            for j in range(len(sums)):
                sums[j] += abs(x0 - y0[j]) + abs(x1 - y1[j]) + abs(x2 - y2[j]) + abs(x3 - y3[j])
