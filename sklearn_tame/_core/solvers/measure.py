"""The sample as a measure: its distinct rows of positive weight."""

from typing import NamedTuple

import numpy as np

from sklearn_tame._core.arrays import Array, Matrix, inverse_permutation, take_rows
from sklearn_tame._core.data.duplicates import distinct_rows
from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.kernels.kernel import Centers, Kernel, Link
from sklearn_tame._core.model import Model
from sklearn_tame._core.neighbors.blocks import local_order
from sklearn_tame._core.operators.choice import bind
from sklearn_tame._core.operators.interface import FULL, KernelOperator, Precision
from sklearn_tame._core.threads import Workers

# A larger graph outgrows the processor's cache, unless neighbors lie together in memory.
_LARGE = 20_000


class TrainingMatrix(NamedTuple):
    """K among the distinct rows. A weight and that many repeats are then the same problem."""

    kernel: Kernel
    centers: Centers
    K: KernelOperator
    weights: Array
    place: Array  # for each row the number of its center, or -1 if it has no weight
    unlisted: Array  # the rows whose own kernel row K does not hold


class Measure(NamedTuple):
    X: Matrix  # the distinct rows
    numbers: Array  # where each was first seen
    weights: Array
    place: Array

    @classmethod
    def of(cls, rows: Rows, kernel: Kernel) -> "Measure":
        # A neighbor search reads float32 rows as they are, which halves its memory.
        data = rows.whole(keep_single=kernel.searches_neighbors)
        positive = np.flatnonzero(data.weights > 0)
        X = data.X if len(positive) == len(data.weights) else data.X[positive]
        place = np.full(len(data.weights), -1)
        first = groups = np.arange(len(positive))
        if kernel.has_copies:
            first, groups = distinct_rows(X)
            is_spatial = X.dtype.kind == "f" and not rows.is_sparse
            if kernel.searches_neighbors and len(first) > _LARGE and is_spatial:
                order = local_order(X, first)
                first, groups = first[order], inverse_permutation(order)[groups]
            X = take_rows(X, first)
        place[positive] = groups
        return cls(X, positive[first], np.bincount(groups, data.weights[positive]), place)

    def matrix(
        self, kernel: Kernel, precision: Precision, workers: Workers, link: Link | None = None
    ) -> TrainingMatrix:
        centers = Centers(kernel.as_points(self.X, self.numbers), link=link)
        kernel, centers, K, is_faithful = bind(kernel, centers, precision).square(self.X, workers)
        unlisted = np.flatnonzero((self.place < 0) | (not is_faithful))
        return TrainingMatrix(kernel, centers, K, self.weights, self.place, unlisted)


def rebuild_matrix(model: Model, rows: Rows, workers: Workers) -> TrainingMatrix:
    """Return the matrix of a fitted model's kernel."""
    return Measure.of(rows, model.kernel).matrix(model.kernel, FULL, workers, model.centers.link)
