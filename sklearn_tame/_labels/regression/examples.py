"""The labeled rows, as ridge regression reads them.

Copies of a row are merged into one example, whose weight is theirs and whose target is their mean.
Near copies stay apart, and form a group. A group is left out whole, or its rows would predict one
another. The groups are dealt into blocks.
"""

from operator import add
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
    group_means,
    group_sums,
    inverse_permutation,
    positions,
    positive_or,
    shares_of,
    take_rows,
)
from sklearn_tame._labels.tables.learned import Labeled
from sklearn_tame._labels.tables.table import Table, TrainingTable

# Leaving out this many rows tells an accuracy to within about 0.005.
_SAMPLE = 4000
_LEAST_SAMPLE = 2500
# They make two folds or three.
BLOCKS = 6
# Rows repeat by chance if their features' entropies add up to less than this many times ln(rows).
_FEW_PATTERNS = 1.25
# Mean targets are told apart in so many levels. No round number lies on a border between two.
_LEVELS = 1e4
_OFF_GRID = np.pi


class Examples(NamedTuple):
    """The arrays have an entry for each example. Groups are consecutive, and in random order."""

    rows: Rows  # only the first row of each example has weight
    numbers: Array  # of those rows
    weights: Array
    Y: Array
    is_known: Array  # for each entry of Y
    groups: Array
    blocks: Array
    of_row: Array  # for each row its example, or -1
    X: Matrix  # the first few thousand

    @classmethod
    def of(
        cls,
        rows: Rows,
        labeled: Array,
        Y: Array,
        is_known: Array,
        weights: Array,
        seed: int,
        subjects: Array | None = None,
    ) -> Self:
        """Merge the given rows, which have these targets and weights.

        ``subjects`` are the user's own groups. If they are given, they alone decide the blocks.
        """
        rng = np.random.default_rng(seed)
        first, inverse_index, X = _copies(rows, labeled)
        if subjects is not None:
            blocks = _dealt(rng.permutation(subjects.max() + 1)[subjects], Y, weights)
        elif len(first) < len(inverse_index) and _repeats_by_chance(X, len(inverse_index)):
            # New rows will repeat these too, so a row's replicates are evidence, and not a leak.
            blocks = (
                inverse_permutation(np.lexsort([rng.random(len(inverse_index)), inverse_index]))
                % BLOCKS
            )
        else:
            blocks = None
        if blocks is not None:
            _, first, inverse_index = np.unique(inverse_index * BLOCKS + blocks, True, True)
        is_whole = blocks is None and X.shape[0] == len(first) and X.dtype.kind == "f"
        groups = _near_copies(X) if is_whole else positions(first)
        groups = rng.permutation(groups.max() + 1)[groups]
        order = np.argsort(groups, kind="stable")
        inverse_index = inverse_permutation(order)[inverse_index]
        first = first[order]
        groups = groups[order]
        masses = np.bincount(inverse_index, weights)
        known_masses = group_sums(inverse_index, len(first), weights, is_known.astype(float))
        sums = group_sums(inverse_index, len(first), weights, Y * is_known)
        Y = np.divide(sums, known_masses, out=Y[first].astype(float), where=known_masses > 0)
        blocks = _dealt(groups, Y, masses) if blocks is None else blocks[first]
        of_row = np.full(rows.n_rows, -1)
        of_row[labeled] = inverse_index
        parts = labeled[first], shares_of(masses), Y, known_masses > 0, groups, blocks
        return cls(rows, *parts, of_row, X).on(rows)

    def on(self, rows: Rows) -> Self:
        """Return the same examples, with the features of other rows."""
        count = _whole_groups(self.groups, rows.bounded(_SAMPLE, _LEAST_SAMPLE))
        merged = rows.reweighted(np.bincount(self.numbers, self.weights, rows.n_rows))
        return self._replace(rows=merged, X=rows.take(self.numbers[:count]))

    def learn(self, training: TrainingTable, weights: Array) -> tuple[Table, Rows, Rows]:
        """Return the table, the rows with left-out readings, and the rows read as new ones."""
        numbers = np.flatnonzero(self.of_row >= 0)
        own = self.of_row[numbers]
        weights = weights[numbers]
        Y = self.Y[own] - self.weights @ self.Y
        labeled = Labeled(numbers, Y, weights / weights.mean(), self.blocks[own])
        return training.learn(labeled)

    @property
    def sample(self) -> Sample:
        size = self.X.shape[0]
        return Sample(self.X, self.weights[:size], self.numbers[:size])

    def first(self, count: int) -> Self:
        """Return about so many examples, as a problem of their own."""
        count = min(_whole_groups(self.groups, count), self.X.shape[0])
        return self._some(np.arange(count))._replace(X=self.X[:count])

    def by_pattern(self) -> list[tuple[Array, Self]]:
        """Return each set of targets that the same examples have, with those examples."""
        if self.is_known.all():
            return [(np.arange(self.Y.shape[1]), self)]
        found = []
        for columns, kept in patterns(self.is_known):
            some = self._some(kept)
            of_row = np.full(len(self.of_row), -1)
            of_row[some.numbers] = positions(kept)
            some = some._replace(Y=some.Y[:, columns], is_known=some.is_known[:, columns])
            found.append((columns, some._replace(of_row=of_row).on(self.rows)))
        return found

    def _some(self, kept: Array) -> Self:
        names = "numbers", "weights", "Y", "is_known", "groups", "blocks"
        some = self._replace(**{name: getattr(self, name)[kept] for name in names})
        return some._replace(weights=shares_of(some.weights))


def patterns(is_known: Array) -> list[tuple[Array, Array]]:
    """Return the columns of each pattern of gaps, with the rows that have them."""
    columns: dict[bytes, list[int]] = {}
    for j, column in enumerate(is_known.T):
        columns.setdefault(column.tobytes(), []).append(j)
    return [(np.array(each), np.flatnonzero(is_known[:, each[0]])) for each in columns.values()]


def _dealt(groups: Array, Y: Array, weights: Array) -> Array:
    """Deal the groups in the order of their mean targets, so that each block has every class."""
    means = group_means(groups, Y, weights)
    levels = np.floor(_LEVELS * means / (np.abs(means).max() or 1) + _OFF_GRID)
    return inverse_permutation(np.lexsort(levels.T[::-1]))[groups] % BLOCKS


def _whole_groups(groups: Array, count: int) -> int:
    """Return how many examples to take, so that no group is cut unless it alone is too large."""
    if count >= len(groups):
        return len(groups)
    return int(np.searchsorted(groups, groups[count])) or count


def _copies(rows: Rows, labeled: Array) -> tuple[Array, Array, Matrix]:
    """Return the first copy of each row, each row's place among them, and all or some of them."""
    if is_out_of_core(rows.X):
        keys = np.concatenate(rows.reduce(_hashes, add, "copies"))[labeled]
        _, first, inverse_index = np.unique(keys, return_index=True, return_inverse=True)
        return first, inverse_index, rows.take(labeled[first[:_SAMPLE]])
    X = rows.X if len(labeled) == rows.n_rows else take_rows(rows.X, labeled)
    first, inverse_index, _ = merge_copies(X, np.ones(len(labeled)))
    return first, inverse_index, take_rows(X, first)


def _hashes(chunk: Chunk) -> list[Array]:
    return [row_hashes(chunk.X)]


def _repeats_by_chance(X: Matrix, n_rows: int) -> bool:
    """Whether the features have so few values, as doses or categories do, that rows must repeat."""
    if sp.issparse(X) or X.dtype.kind != "f":
        return False
    entropy = 0.0
    most = _FEW_PATTERNS * np.log(n_rows)
    for values in X[:_SAMPLE].T:
        shares = np.unique(values, return_counts=True)[1] / len(values)
        entropy -= float(shares @ np.log(shares))
        if entropy > most:
            return False
    return True


def _near_copies(X: Matrix) -> Array:
    # Unscaled, rows that share one feature of large units would pass for near copies.
    if not sp.issparse(X):
        lowest = np.fmin.reduce(X)
        highest = np.fmax.reduce(X)
        X = np.nan_to_num((X - lowest) / positive_or(highest - lowest), nan=-1)
    return copy_groups(Rows(X), DistanceKernel()).inverse_index
