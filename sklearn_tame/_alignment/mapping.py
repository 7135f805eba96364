"""The map from some columns to a reference's, and the size that it gives to unseen rows."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import orthogonal_procrustes
from sklearn.base import clone
from sklearn.utils import _safe_indexing, get_tags, indexable  # all three are documented

from sklearn_tame._core.data.duplicates import merge_copies
from sklearn_tame._core.data.validation import is_dask
from sklearn_tame._core.runtime.arrays import (
    EPSILON,
    Array,
    Data,
    dense,
    positive_or,
    scaled_offsets,
)

# Each half has at least the first number of rows for each column, and at most the second in all.
_ROWS_PER_COLUMN = 10
_MOST_ROWS = 2000


class Mapping(NamedTuple):
    matrix: Array
    intercept: Array

    def __call__(self, Z: Any) -> Any:
        return Z @ self.matrix + self.intercept


def columns_as_array(Z: Data) -> Any:
    """Return a transformer's output as an array, whatever its ``set_output`` says."""
    return Z if is_dask(Z) else np.asarray(dense(Z))


def fit_mapping(
    Z: Array, target: Array, weights: Array, method: str, gains: Array | float = 1.0
) -> Mapping:
    """Return the closest map, with each of its columns multiplied by a gain."""
    mean, target_mean = (np.average(each, 0, weights) for each in (Z, target))
    centered = scaled_offsets(Z, weights)
    wanted = scaled_offsets(target, weights)
    if method == "orthogonal":
        matrix = orthogonal_procrustes(centered, wanted)[0]
    else:
        # Plain least squares would shrink the columns by their correlation, at every refit.
        own, to_own = _orthonormal(centered)
        other, _ = _orthonormal(wanted)
        loadings = other.T @ wanted
        units = loadings / _sizes(wanted)  # so that small columns are matched as large ones are
        left, _, right = np.linalg.svd(own.T @ other @ units @ units.T, full_matrices=False)
        matrix = to_own @ left @ right @ loadings * gains
    return Mapping(matrix, target_mean - mean @ matrix)


def gains_for_unseen_rows(
    estimator: Any, data: dict[str, Any], target: Array, mapped: Array, weights: Array
) -> Array | float:
    """Return the factors that give new rows the reference's size.

    A fit's columns spread more on its own rows than on others, so a series of refits on fresh rows
    would shrink. Two fits on halves measure that. The loss is proportional to a fit's sampling
    noise, which shows in what it misses of the reference. So a perfect match has no gain.
    ``data`` holds X, and the other arguments of ``fit``.
    """
    positive = np.flatnonzero(weights)
    distinct = positive[merge_copies(target[positive], weights[positive]).first]
    size = min(len(distinct) // 2, _MOST_ROWS)
    if size < _ROWS_PER_COLUMN * target.shape[1]:
        return 1.0
    halves = np.sort(distinct[: 2 * size].reshape(2, -1))
    losses = []
    misses = []
    for seen, unseen in (halves, halves[::-1]):
        try:
            Z, new = _columns_of_half(estimator, data, seen, unseen, len(target))
        except ValueError:  # its settings need more rows
            return 1.0
        mapping = fit_mapping(Z, target[seen], np.ones(size), "linear")
        misses.append((mapping(Z) - target[seen]).var(axis=0))
        wanted = target[unseen].var(axis=0)
        got = mapping(new).var(axis=0)
        losses.append(np.log(positive_or(wanted) / positive_or(got)) / 2)
    # Half of what the whole fit misses is the reference's own noise.
    noise = (mapped - target)[distinct].var(axis=0) / 2
    of_half = np.mean(misses, axis=0)
    share = np.minimum(noise / positive_or(of_half - noise), np.sqrt(size / len(distinct)))
    return np.exp(share * np.mean(losses, axis=0))


def _columns_of_half(
    estimator: Any, data: dict[str, Any], seen: Array, unseen: Array, n_rows: int
) -> list[Array]:
    """Fit a clone on some rows, unweighted, and return its columns there and elsewhere."""
    arrays = {
        name: each if hasattr(each, "shape") else np.asarray(each) for name, each in data.items()
    }
    arrays["X"] = indexable(arrays["X"])[0]
    given = data | {
        name: _safe_indexing(each, seen)
        for name, each in arrays.items()
        if each.shape[:1] == (n_rows,)
    }
    given.pop("sample_weight", None)
    X = given.pop("X")
    new = _safe_indexing(arrays["X"], unseen)
    if get_tags(estimator).input_tags.pairwise:
        X, new = (_safe_indexing(each, seen, axis=1) for each in (X, new))
    with warnings.catch_warnings(action="ignore"):  # they concern the half alone
        half = clone(estimator).fit(X, given.pop("y"), **given)
        return [np.asarray(dense(half.transform(each)), dtype=float) for each in (X, new)]


def _sizes(Z: Array) -> Array:
    return positive_or(np.linalg.norm(Z, axis=0))


def _orthonormal(Z: Array) -> tuple[Array, Array]:
    """Return a basis of the columns' span, and the map onto it. Small columns count as large do."""
    sizes = _sizes(Z)
    basis, values, axes = np.linalg.svd(Z / sizes, full_matrices=False)
    is_kept = values > values[0] * max(Z.shape) * EPSILON
    return basis[:, is_kept], axes[is_kept].T / values[is_kept] / sizes[:, None]
