"""The sample as a measure: its distinct rows of positive weight."""

from typing import NamedTuple

import numpy as np

from sklearn_tame._arrays import inverse_permutation, take_rows
from sklearn_tame._data.duplicates import distinct_rows
from sklearn_tame._data.rows import Rows
from sklearn_tame._kernels.kernel import Kernel
from sklearn_tame._neighbors.blocks import local_order
from sklearn_tame._typing import Array, Matrix

# A larger graph outgrows the processor's cache, unless neighbors lie together in memory.
_LARGE = 20_000


class Measure(NamedTuple):
    """Copies of a row are merged, so a weight and that many repeats are the same problem."""

    X: Matrix  # the rows
    points: Matrix  # the rows as centers: the same, or their columns in precomputed input
    weights: Array
    place: Array  # for each original row its number here, or -1 if it has no weight


def as_measure(rows: Rows, kernel: Kernel) -> Measure:
    # A neighbor search reads float32 rows as they are, which halves its memory.
    data = rows.whole(keep_single=bool(kernel.n_neighbors))
    positive = np.flatnonzero(data.weights > 0)
    X = data.X if len(positive) == len(data.weights) else data.X[positive]
    place = np.full(len(data.weights), -1)
    if kernel.is_graph or kernel.function == "precomputed":
        first = place[positive] = np.arange(len(positive))
    else:
        first, groups = distinct_rows(X)
        if (
            kernel.n_neighbors
            and len(first) > _LARGE
            and X.dtype.kind == "f"
            and not rows.is_sparse
        ):
            order = local_order(X, first)
            first, groups = first[order], inverse_permutation(order)[groups]
        place[positive] = groups
        X = take_rows(X, first)
    weights = np.bincount(place[positive], data.weights[positive])
    return Measure(X, kernel.as_points(X, positive[first]), weights, place)
