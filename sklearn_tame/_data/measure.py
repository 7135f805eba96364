"""The sample as a measure: its distinct rows of positive weight."""

from typing import NamedTuple

import numpy as np

from sklearn_tame._data.duplicates import distinct_rows
from sklearn_tame._data.rows import Chunk
from sklearn_tame._kernels.definition import Kernel
from sklearn_tame._typing import Array, Matrix


class Measure(NamedTuple):
    """Copies of a row are merged, so a weight and that many repeats are the same problem."""

    X: Matrix  # the rows
    points: Matrix  # the rows as centers: the same, or their columns in precomputed input
    weights: Array
    place: Array  # for each original row its number here, or -1 if it has no weight


def as_measure(data: Chunk, kernel: Kernel) -> Measure:
    positive = np.flatnonzero(data.weights > 0)
    X = data.X if len(positive) == len(data.weights) else data.X[positive]
    place = np.full(len(data.weights), -1)
    if kernel.is_graph or kernel.function == "precomputed":
        first = place[positive] = np.arange(len(positive))
    else:
        first, place[positive] = distinct_rows(X)
        X = X[first]
    points = positive[first] if kernel.is_precomputed else X
    return Measure(X, points, np.bincount(place[positive], data.weights[positive]), place)
