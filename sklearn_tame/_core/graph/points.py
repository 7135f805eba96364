"""The sample as a measure: its distinct rows of positive weight."""

from functools import partial
from typing import NamedTuple

import numpy as np

from sklearn_tame._core.data.duplicates import distinct_rows
from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.kernels.kernel import Kernel
from sklearn_tame._core.neighbors.blocks import local_order
from sklearn_tame._core.runtime.arrays import (
    Array,
    Matrix,
    batches_of,
    group_totals,
    inverse_permutation,
    positions,
    shares_of,
    span_of,
    take_rows,
)
from sklearn_tame._core.runtime.compiled import DENSE_ROWS
from sklearn_tame._core.runtime.memory import gathered_bytes
from sklearn_tame._core.runtime.threads import thread_map

# A larger graph outgrows the processor's cache, unless neighbors lie together in memory.
_LARGE = 20_000
# Wider rows take more memory than their graph, so a copy of them in a better order does not pay.
_WIDE = 256


class Points(NamedTuple):
    """A weight and that many repeats give the same points."""

    X: Matrix
    numbers: Array  # the row at which each point was first seen
    weights: Array
    inverse_index: Array  # for each row the number of its point, or -1 if it has none

    @classmethod
    def of(cls, rows: Rows, kernel: Kernel, for_graph: bool = False) -> "Points":
        find = partial(cls._find, rows, kernel, for_graph)
        # Small fits ask several times. Large ones would be left with a copy of their rows.
        key = (
            "points",
            kernel.is_graph,
            kernel.function == "precomputed",
            for_graph and rows.output_dtype is np.float32,
        )
        return rows.once(key, find) if rows.n_rows <= DENSE_ROWS else find()

    @classmethod
    def _find(cls, rows: Rows, kernel: Kernel, for_graph: bool) -> "Points":
        # A neighbor search reads float32 rows as they are, which halves its memory.
        X, weights, numbers = rows.positive(keep_single=for_graph)
        first = groups = positions(numbers)
        # Equal rows of a kernel matrix or of a graph are not the same point.
        if not (kernel.is_graph or kernel.function == "precomputed"):
            first, groups = distinct_rows(X)
            if for_graph and len(first) > _LARGE and X.dtype.kind == "f" and not rows.is_sparse:
                order = np.argsort(first) if X.shape[1] > _WIDE else local_order(X, first)
                first = first[order]
                groups = inverse_permutation(order)[groups]
            if not np.array_equal(first, positions(numbers)):
                X = take_rows(X, first)
        inverse_index = np.full(rows.n_rows, -1)
        inverse_index[numbers] = groups
        return cls(X, numbers[first], np.bincount(groups, weights), inverse_index)

    def as_centers(self, kernel: Kernel) -> Matrix:
        return kernel.as_points(self.X, self.numbers)

    def measure_pairs(self, rows: Rows, kernel: Kernel) -> bool:
        """Take the dense route if the points are few: keep all their distances with the rows."""
        size = len(self.numbers)
        if size > DENSE_ROWS or 8 * size**2 > gathered_bytes():
            return False
        if self.pairs(rows, kernel) is None:
            distances = kernel.metric.to(self.as_centers(kernel))
            pairs = np.empty((size, size))
            thread_map(
                lambda part: pairs.__setitem__(span_of(part), distances(self.X[part])),
                batches_of(size, 8 * size),
            )
            rows.pairs[kernel.metric.key] = self.numbers, pairs
        return True

    def pairs(self, rows: Rows, kernel: Kernel) -> Array | None:
        """Return the distances among the points, if the rows have kept them."""
        numbers, pairs = rows.pairs.get(kernel.metric.key, (self.numbers[:0], None))
        if pairs is None or not np.isin(self.numbers, numbers).all():
            return None
        if not np.array_equal(numbers, self.numbers):
            order = numbers.argsort()
            kept = order[numbers.searchsorted(self.numbers, sorter=order)]
            pairs = pairs[kept].take(kept, axis=1)
            rows.pairs[kernel.metric.key] = self.numbers, pairs
        return pairs

    def merged(self, representatives: Array) -> "Points":
        """Move each point's rows and weight to its representative, or at -1 drop them."""
        is_kept = representatives == positions(representatives)
        kept = np.flatnonzero(is_kept)
        groups = np.r_[np.cumsum(is_kept) - 1, -1][representatives]
        weights = group_totals(groups, self.weights)
        inverse_index = self.at_rows(groups, -1)
        return Points(
            take_rows(self.X, kept), self.numbers[kept], shares_of(weights), inverse_index
        )

    def at_rows(self, values: Array, otherwise: float = False) -> Array:
        """Return each row's value, from those of the points."""
        return np.append(values, np.array(otherwise, values.dtype))[self.inverse_index]
