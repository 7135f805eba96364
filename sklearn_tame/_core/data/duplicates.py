"""Find the distinct rows."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from sklearn_tame._core.runtime.arrays import (
    Array,
    Matrix,
    batches_of,
    draw,
    inverse_permutation,
    positions,
    span_of,
)


class MergedCopies(NamedTuple):
    """The distinct rows, in a random order that does not depend on the given one."""

    first: Array  # the number of each one's first copy
    inverse_index: Array  # for each row, which of them it is
    masses: Array


def merge_copies(X: Matrix, weights: Array) -> MergedCopies:
    """Merge the copies of each row, which would be one another's neighbors and predictors."""
    first, inverse_index = distinct_rows(X)
    order = draw(len(first))
    inverse_index = inverse_permutation(order)[inverse_index]
    return MergedCopies(first[order], inverse_index, np.bincount(inverse_index, weights))


def distinct_rows(X: Matrix) -> tuple[Array, Array]:
    """Return the number of each distinct row's first copy, and each row's place in that list.

    The list's order depends on the values alone, and not on the order of the rows.
    """
    if sp.issparse(X):
        spans = map(slice, X.indptr[:-1], X.indptr[1:])
        keys = [X.indices[s].astype(np.int64).tobytes() + X.data[s].tobytes() for s in spans]
        return np.unique(np.array(keys, dtype=object), return_index=True, return_inverse=True)[1:]
    if X.dtype.kind != "f":  # strings and other objects, for a callable kernel
        return positions(X), positions(X)
    if np.isnan(X.min(initial=0)):  # missing values, for metric="nan_euclidean", equal one another
        X = np.where(np.isnan(X), 2 * np.abs(X[~np.isnan(X)]).max(initial=0) + 1, X)
    # Sorting by value, unlike by bytes, gives the same order in any units.
    order = np.argsort(X[:, 0])
    if (np.diff(X[order, 0]) != 0).all():
        return order, inverse_permutation(order)
    _, first, inverse_index = np.unique(row_hashes(X), return_index=True, return_inverse=True)
    mixture = X @ np.random.default_rng(0).random(X.shape[1]).astype(X.dtype)
    order = np.lexsort([mixture[first], *X[first, :4].T[::-1]])
    return first[order], inverse_permutation(order)[inverse_index]


def row_hashes(X: Array) -> Array:
    """Return a number for each row that is equal for copies. It needs no copy of a large array."""
    factors = np.random.default_rng(0).integers(0, 2**64, X.shape[1], dtype=np.uint64)
    factors |= np.uint64(1)

    def hashes(part: Array) -> Array:
        bits = np.add(X[span_of(part)], 0.0, dtype=float, order="C")  # no -0.0
        bits = bits.view(np.uint64)
        bits ^= bits >> np.uint64(32)
        return bits @ factors

    return np.concatenate([hashes(part) for part in batches_of(len(X), 32 * X.shape[1])])
