"""Turn whatever the user holds into rows that the engine can read."""

from numbers import Number

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from sklearn_tame._data.rows import Rows
from sklearn_tame._data.validation import (
    check_weights,
    is_dask,
    is_out_of_core,
    require_non_negative,
    require_square,
    require_symmetric,
)
from sklearn_tame._kernels.definition import Kernel
from sklearn_tame._typing import Data

# Sparse rows this narrow take no more room when dense, and dense rows can use every solver.
_NARROW = 64


def make_rows(X: Data, weights: Data | None = None) -> Rows:
    if is_dask(X):
        from sklearn_tame._data.dask_rows import DaskRows

        return DaskRows(X, weights)
    return Rows(X, weights)


def read_training_rows(
    estimator: BaseEstimator, X: Data, sample_weight: Data | None, kernel: Kernel
) -> Rows:
    """Check the training data. What is in memory is copied, and the rest is referred to."""
    checked = _check(estimator, X, kernel, fitting=True)
    if is_dask(checked):
        return make_rows(checked, sample_weight)
    if kernel.is_precomputed:
        setting = "kernel" if kernel.function == "precomputed" else "metric"
        require_square(checked, setting)
        if not sp.issparse(checked):
            require_symmetric(checked, f"With {setting}='precomputed', the matrix")
            checked = np.asarray(checked + checked.T) / 2
    weights = None if sample_weight is None else check_weights(sample_weight, checked.shape[0])
    return Rows(checked, weights)


def read_new_rows(estimator: BaseEstimator, X: Data, kernel: Kernel) -> Rows:
    """Check rows that are given to a fitted estimator."""
    checked = _check(estimator, X, kernel, fitting=False)
    if kernel.is_graph and kernel.has_bandwidth and not sp.issparse(checked):
        raise ValueError(
            "With metric='precomputed', this estimator was fitted on a sparse graph, and needs "
            "a sparse graph of the new rows too."
        )
    if kernel.metric == "precomputed" and sp.issparse(checked) and not kernel.is_graph:
        raise ValueError(
            "With metric='precomputed', this estimator was fitted on dense distances, and needs "
            "dense distances of the new rows too: a missing entry is not a distance of 0."
        )
    return make_rows(sp.csr_array(checked) if kernel.is_graph else checked)


def _check(estimator: BaseEstimator, X: Data, kernel: Kernel, fitting: bool) -> Data:
    if is_out_of_core(X):
        return _check_out_of_core(estimator, X, kernel, fitting)
    if callable(kernel.function) and _holds_objects(X):
        validate_data(estimator, X, reset=fitting, skip_check_array=True)
        return np.array(X, dtype=object)
    X = validate_data(
        estimator,
        X,
        reset=fitting,
        accept_sparse="csr",
        dtype=[np.float64, np.float32],
        copy=fitting,
        ensure_min_samples=2 if fitting else 1,
    )
    if kernel.metric == "precomputed":
        require_non_negative(X.data if sp.issparse(X) else X)
    if not sp.issparse(X):
        return X
    if X.shape[1] <= _NARROW and not kernel.is_precomputed:
        return X.toarray()
    X = sp.csr_array(X, copy=not fitting)
    X.sum_duplicates()
    if kernel.metric != "precomputed":  # where a stored zero is the distance between copies
        X.eliminate_zeros()
    return X


def _check_out_of_core(estimator: BaseEstimator, X: Data, kernel: Kernel, fitting: bool) -> Data:
    """Check the shape only. The values are checked as each chunk is read."""
    array = X.to_dask_array(lengths=True) if hasattr(X, "to_dask_array") else X
    if array.ndim != 2 or array.shape[1] == 0 or array.dtype.kind not in "fiub":
        raise ValueError(
            f"X must be a 2D array of real numbers, and has shape {array.shape} and dtype "
            f"{array.dtype}."
        )
    validate_data(estimator, array, reset=fitting, skip_check_array=True)
    if kernel.metric == "precomputed" and not is_dask(array):
        require_non_negative(array)
    return array


def _holds_objects(X: Data) -> bool:
    """Whether X holds strings, graphs or the like, which only a callable kernel can read."""
    if sp.issparse(X):
        return False
    values = np.asarray(X) if hasattr(X, "__array__") else np.array(X, dtype=object)
    return values.dtype.kind in "OUS" and not any(isinstance(v, Number) for v in values.flat)
