"""The types of rows, and small operations on dense and sparse ones."""

from collections.abc import Sequence, Sized
from typing import Any, TypeAlias, TypeVar
from zlib import crc32

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
# A dense or a sparse matrix. SciPy ships no types, so a union would check nothing.
Matrix: TypeAlias = Any
# What a user may pass before validation: an array, a list, a data frame, a Dask array.
Data: TypeAlias = Any
Arrays = TypeVar("Arrays", bound=tuple)

# The numbers in one array of a batch of work.
_BATCH_VALUES = 2**20
# Keeps a logarithm or a quotient finite, and changes nothing else.
TINY = 1e-300
EPSILON = float(np.finfo(float).eps)


def batched(indices: Array | int, size: int) -> list[Array]:
    """Cut indices, or the numbers below a count, into consecutive runs of at most ``size``."""
    numbers = indices if isinstance(indices, np.ndarray) else np.arange(indices)
    return [numbers[start : start + size] for start in range(0, len(numbers), size)]


def batches_of(indices: Array | int, values_each: int, most: int = _BATCH_VALUES) -> list[Array]:
    """Cut indices into runs of at most ``most``, whose work takes little memory."""
    return batched(indices, min(1 + _BATCH_VALUES // max(values_each, 1), most))


def squared_norms(X: Matrix) -> Array:
    if sp.issparse(X):
        return np.bincount(entry_rows(X), X.data * X.data, X.shape[0])
    return np.einsum("ij,ij->i", X, X)


def column_dots(first: Array, second: Array) -> Array:
    return np.einsum("ij,ij->j", first, second)


def norms(X: Matrix) -> Array:
    return np.sqrt(squared_norms(X))


def unit_rows(X: Array) -> Array:
    """Scale each row to length 1, unless it is all zero."""
    return ratio(X, norms(X)[:, None])


def dense(X: Matrix) -> Array:
    return X.toarray() if sp.issparse(X) else X


def take_rows(X: Matrix, numbers: Array) -> Matrix:
    """Return X[numbers]. On narrow arrays ``take`` is several times faster."""
    # But it first copies the whole of an array that is not stored by rows, as a data frame is not.
    return X[numbers] if sp.issparse(X) or not X.flags.c_contiguous else X.take(numbers, axis=0)


def stack(parts: Sequence[Matrix]) -> Matrix:
    """Join dense or sparse rows."""
    if not sp.issparse(parts[0]):
        return np.concatenate(parts)
    # SciPy 1.11's vstack sorts each row by column, and a neighbor graph's are in order of distance.
    rows = [part.tocsr() for part in parts]
    values, columns, counts = (
        np.concatenate(arrays)
        for arrays in zip(*((r.data, r.indices, np.diff(r.indptr)) for r in rows), strict=True)
    )
    return csr(values, columns, np.r_[0, np.cumsum(counts, dtype=np.int64)], rows[0].shape[1])


def taken(arrays: Arrays, which: Array | slice) -> Arrays:
    """Index each array of a named tuple alike."""
    return type(arrays)(*(array[which] for array in arrays))


def joined(parts: Sequence[Arrays]) -> Arrays:
    """Stack the arrays of several named tuples, field by field."""
    return type(parts[0])(*map(stack, zip(*parts, strict=True)))


def inverse_permutation(permutation: Array) -> Array:
    inverse = np.empty_like(permutation)
    inverse[permutation] = np.arange(len(permutation))
    return inverse


def entry_rows(graph: sp.csr_array) -> Array:
    """Return the row number of each stored entry."""
    return np.repeat(np.arange(graph.shape[0], dtype=graph.indptr.dtype), np.diff(graph.indptr))


def entry_ranks(graph: sp.csr_array) -> Array:
    """Return each stored entry's place in its row."""
    return np.arange(graph.nnz) - graph.indptr[entry_rows(graph)]


def csr(values: Array, columns: Array, starts: Array, width: int) -> sp.csr_array:
    """Build a matrix with 32-bit indices if they suffice, as compiled routines often require."""
    index = np.int32 if max(len(values), width) < 2**31 else np.int64
    parts = (values, columns.astype(index, copy=False), starts.astype(index, copy=False))
    return sp.csr_array(parts, shape=(len(starts) - 1, width))


def diagonal(values: Array) -> sp.csr_array:
    return csr(values, np.arange(len(values)), np.arange(len(values) + 1), len(values))


def with_values(graph: sp.csr_array, values: Array) -> sp.csr_array:
    """Return the same pattern with other values."""
    return csr(values, graph.indices, graph.indptr, graph.shape[1])


def keep_entries(graph: sp.csr_array, kept: Array) -> sp.csr_array:
    starts = graph.indptr - np.searchsorted(np.flatnonzero(~kept), graph.indptr)
    return csr(graph.data[kept], graph.indices[kept], starts, graph.shape[1])


def group_sums(labels: Array, count: int, weights: Array, X: Array) -> Array:
    """Return the weighted sum of each group's rows."""
    indicator = (weights, labels, np.arange(len(labels) + 1))
    return sp.csc_array(indicator, shape=(count, len(labels))) @ X


def group_totals(labels: Array, values: Array | None = None) -> Array:
    """Sum some values, or else count the rows, in each group. The label -1 means no group."""
    return np.bincount(labels + 1, values)[1:]


def group_means(labels: Array, X: Array, weights: Array | None = None) -> Array:
    """Return the mean of each group's rows. The labels count up from 0."""
    weights = np.ones(len(labels)) if weights is None else weights
    masses = np.bincount(labels, weights)
    return group_sums(labels, len(masses), weights / masses[labels], X)


def group_maxima(labels: Array, count: int, values: Array) -> tuple[Array, Array]:
    """Return each group's largest value, and a row that has it."""
    maxima = np.full(count, -np.inf)
    rows = np.zeros(count, dtype=np.intp)
    np.maximum.at(maxima, labels, values)
    best = np.flatnonzero(values == maxima[labels])
    rows[labels[best]] = best
    return maxima, rows


def derived_seed(seed: int, purpose: str) -> int:
    """Return the seed of a random stream that is independent of those for other purposes."""
    return int(np.random.SeedSequence([seed, crc32(purpose.encode())]).generate_state(1)[0])


def positions(values: Sized) -> Array:
    return np.arange(len(values))


def span_of(run: Array) -> slice:
    """Return consecutive numbers as a slice, which takes a view and not a copy."""
    return slice(run[0], run[-1] + 1)


def evenly_spaced(size: int, count: int) -> Array:
    """Return at most so many numbers below a size."""
    return np.arange(0, size, 1 + size // count)


def draw(population: Array | int, count: int | None = None, seed: int = 0) -> Array:
    """Return some or all of a population, in random order."""
    return np.random.default_rng(seed).permutation(population)[:count]


def codes_of(values: Array) -> Array:
    """Return each value's place among the distinct ones."""
    return np.unique(values, return_inverse=True)[1]


def shares_of(weights: Array) -> Array:
    return weights / weights.sum()


def centered(values: Array, weights: Array) -> Array:
    return values - weights @ values / weights.sum()


def scaled_offsets(values: Array, weights: Array) -> Array:
    """Center the columns, and scale the rows so that plain products are weighted covariances."""
    return np.sqrt(weights)[:, None] * centered(values, weights)


def positive_or(values: Any, otherwise: float = 1) -> Array:
    return np.where(values > 0, values, otherwise)


def ratio(numerator: Any, denominator: Any) -> Array:
    """Divide, and return 0 where the denominator is not positive."""
    return numerator / positive_or(denominator, np.inf)


def median(values: Array) -> float:
    return float(np.median(values))


def positive_median(values: Array) -> float:
    """Return the median of the positive values, or 1 if there are none."""
    return median(values[values > 0]) if values.any() else 1.0


def as_matrix(values: Array, neighbors: Array, n_points: int) -> sp.csr_array:
    """Return a value for each row's neighbors as a sparse matrix."""
    starts = np.arange(0, neighbors.size + 1, neighbors.shape[1])
    return csr(values.ravel(), neighbors.ravel(), starts, n_points)


def row_totals(graph: sp.csr_array, values: Array) -> Array:
    """Sum a value for each stored entry over each row."""
    return np.bincount(entry_rows(graph), values, graph.shape[0])


def variances(X: Matrix, weights: Array) -> Array:
    shares = shares_of(weights)
    if sp.issparse(X):
        return np.maximum(shares @ X.power(2) - (shares @ X) ** 2, 0)
    X = X - X[0]  # so that a constant has exactly none
    return shares @ centered(X, shares) ** 2


def row_counts(graph: sp.csr_array) -> Array:
    return np.diff(graph.indptr)


def row_shares(values: Array) -> Array:
    """Scale each row to sum to 1, unless it is all zero."""
    return ratio(values, values.sum(axis=1, keepdims=True))


def descending(values: Array) -> Array:
    """Return the order from the largest value down. Equal values keep theirs."""
    return np.argsort(-values, kind="stable")


def as_double(X: Matrix) -> Matrix:
    return X.astype(float, copy=False)


def clipped(count: float, least: float, most: float) -> int:
    return int(np.clip(count, least, most))


def no_values() -> Array:
    return np.empty(0)
