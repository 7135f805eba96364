"""The labeled rows, as ridge regression reads them.

Copies of a row are merged into one example, whose weight is theirs and whose target is their mean.
Near copies stay apart, and form a group. A group is left out whole, or its rows would predict one
another.
"""

from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from sklearn_tame._core.data.duplicates import merge_copies, row_hashes
from sklearn_tame._core.data.rows import Chunk, Rows, Sample
from sklearn_tame._core.data.validation import is_out_of_core
from sklearn_tame._core.graph.graph import copy_groups
from sklearn_tame._core.kernels.families import DistanceKernel
from sklearn_tame._core.runtime.arrays import (
    Array,
    Matrix,
    group_sums,
    inverse_permutation,
    take_rows,
)
from sklearn_tame._core.runtime.threads import Workers

# Leaving out this many rows, one at a time, tells an accuracy to within about 0.005.
_SAMPLE, _LEAST_SAMPLE = 4000, 2500
# Replicates are left out in so many parts, as scikit-learn's TargetEncoder does.
_FOLDS = 5
# Rows repeat by chance if their features' entropies add up to less than this many times ln(rows).
_FEW_PATTERNS = 1.25


class Examples(NamedTuple):
    """The arrays have an entry for each example. Groups are consecutive, and in random order."""

    rows: Rows  # only the first row of each example has weight
    numbers: Array  # of those rows
    weights: Array
    Y: Array
    groups: Array
    of_row: Array  # for each row its example, or -1
    X: Matrix  # the first few thousand

    @classmethod
    def of(
        cls, rows: Rows, labeled: Array, Y: Array, weights: Array, seed: int, workers: Workers
    ) -> Self:
        """Merge the given rows, which have these targets and weights."""
        first, place, groups = _copies(rows, labeled, workers)
        shuffled = np.random.default_rng(seed).permutation(groups.max() + 1)[groups]
        order = np.argsort(shuffled, kind="stable")
        place, numbers = inverse_permutation(order)[place], labeled[first[order]]
        masses = np.bincount(place, weights)
        Y = group_sums(place, len(order), weights / masses[place], Y)
        masses = masses / masses.sum()
        of_row = np.full(rows.n_rows, -1)
        of_row[labeled] = place
        groups = shuffled[order]
        X = rows.take(numbers[: _whole_groups(groups, rows.bounded(_SAMPLE, _LEAST_SAMPLE))])
        merged = rows.reweighted(np.bincount(numbers, masses, rows.n_rows))
        return cls(merged, numbers, masses, Y, groups, of_row, X)

    @property
    def sample(self) -> Sample:
        size = self.X.shape[0]
        return Sample(self.X, self.weights[:size], self.numbers[:size])

    def first(self, count: int) -> Self:
        """Return about so many examples, as a problem of their own."""
        count = min(_whole_groups(self.groups, count), self.X.shape[0])
        numbers, weights, Y, groups = (part[:count] for part in self[1:5])
        return self._replace(
            numbers=numbers, weights=weights / weights.sum(), Y=Y, groups=groups, X=self.X[:count]
        )


def _whole_groups(groups: Array, count: int) -> int:
    """Return how many examples to take, so that no group is cut unless it alone is too large."""
    if count >= len(groups):
        return len(groups)
    return int(np.searchsorted(groups, groups[count])) or count


def _copies(rows: Rows, labeled: Array, workers: Workers) -> tuple[Array, Array, Array]:
    """Return each example's first row, each row's example, and each example's group."""
    if is_out_of_core(rows.X):
        keys = np.concatenate(rows.reduce(_hashes, list.__add__, workers, "copies"))[labeled]
        first, place = np.unique(keys, return_index=True, return_inverse=True)[1:]
        X = rows.take(labeled[np.sort(first[:_SAMPLE])])
    else:
        X = rows.X if len(labeled) == rows.n_rows else take_rows(rows.X, labeled)
        first, place, _ = merge_copies(X, np.ones(len(labeled)))
        X = take_rows(X, first)
    if len(first) < len(place) and _repeats_by_chance(X, len(place)):
        # New rows will repeat these too, so a row's replicates are evidence, and not a leak.
        order = np.lexsort([np.random.default_rng(0).random(len(place)), place])
        parts = place * _FOLDS + inverse_permutation(order) % _FOLDS
        first, place = np.unique(parts, return_index=True, return_inverse=True)[1:]
        return first, place, np.arange(len(first))
    if X.shape[0] < len(first) or X.dtype.kind != "f":
        return first, place, np.arange(len(first))
    return first, place, copy_groups(Rows(_in_like_units(X)), DistanceKernel(), workers).place


def _hashes(chunk: Chunk, workers: Workers) -> list[Array]:
    return [row_hashes(chunk.X)]


def _repeats_by_chance(X: Matrix, n_rows: int) -> bool:
    """Whether the features have so few values, as doses or categories do, that rows must repeat."""
    if sp.issparse(X) or X.dtype.kind != "f":
        return False
    entropy, most = 0.0, _FEW_PATTERNS * np.log(n_rows)
    for values in X[:_SAMPLE].T:
        shares = np.unique(values, return_counts=True)[1] / len(values)
        entropy -= float(shares @ np.log(shares))
        if entropy > most:
            return False
    return True


def _in_like_units(X: Matrix) -> Matrix:
    """Scale the features, or rows that share one of large units would pass for near copies."""
    if sp.issparse(X):
        return X
    lowest, highest = np.fmin.reduce(X), np.fmax.reduce(X)
    return np.nan_to_num((X - lowest) / np.where(highest > lowest, highest - lowest, 1), nan=-1)
