"""Turn whatever the user holds into rows that the engine can read."""

import warnings
from numbers import Number
from typing import Any

import narwhals as nw
import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from sklearn_tame._core.data.precomputed import (
    checked_distances,
    checked_square,
    precomputed_warnings,
)
from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.data.validation import check_weights, is_dask, is_out_of_core, unwrapped
from sklearn_tame._core.kernels.kernel import Kernel
from sklearn_tame._core.runtime.arrays import Array, Data, with_values
from sklearn_tame._core.runtime.memory import gathered_bytes, working_bytes
from sklearn_tame.exceptions import PrecomputedInputWarning

# Dense rows can use every solver and search, so sparse ones are made dense if they are this
# narrow, or if they are this full and the result fits in ``working_memory``.
_NARROW = 64
_FULL = 0.05


def make_rows(X: Data, weights: Data | None = None) -> Rows:
    if is_dask(X):
        from sklearn_tame._core.data.dask_rows import DaskRows

        return DaskRows(X, weights)
    return Rows(X, weights)


def as_given(values: Data, rows: Rows) -> Data:
    """Return a result for the training rows as a Dask array, if they came as one."""
    if rows.chunks is None or is_dask(values):
        return values
    from sklearn_tame._core.data.dask_rows import in_chunks

    return in_chunks(values, rows.chunks)


def read_training_rows(
    estimator: BaseEstimator, X: Data, sample_weight: Data | None, kernel: Kernel
) -> Rows:
    """Check the training data. What fits in memory is copied, and the rest is referred to."""
    checked = _check(estimator, X, kernel, fitting=True)
    chunks = None
    if is_out_of_core(checked):
        lazy = make_rows(checked, sample_weight if is_dask(checked) else None)
        if lazy.n_rows * lazy.row_size * np.dtype(lazy.output_dtype).itemsize <= gathered_bytes():
            checked, weights = lazy.gather()
            checked = check_array(checked, input_name="X", **_array_checks(kernel, fitting=True))
            if lazy.is_lazy:
                sample_weight = weights
                chunks = lazy.X.chunks[0]
        elif lazy.is_lazy:
            return _for_kernel(lazy, kernel)
    if kernel.is_precomputed:
        setting = "kernel" if kernel.function == "precomputed" else "metric"
        checked = checked_square(checked, setting)
        for message in precomputed_warnings(checked, setting):
            warnings.warn(message, PrecomputedInputWarning, stacklevel=5)
    weights = None if sample_weight is None else check_weights(sample_weight, checked.shape[0])
    rows = Rows(checked, weights)
    rows.chunks = chunks
    return _for_kernel(rows, kernel)


def _for_kernel(rows: Rows, kernel: Kernel) -> Rows:
    rows.allow_nan = kernel.metric.name == "nan_euclidean"
    return rows


def read_new_rows(estimator: BaseEstimator, X: Data, kernel: Kernel) -> Rows:
    """Check rows that are given to a fitted estimator."""
    checked = _check(estimator, X, kernel, fitting=False)
    if kernel.is_graph and kernel.has_bandwidth and not sp.issparse(checked):
        raise ValueError(
            "With metric='precomputed', this estimator was fitted on a sparse graph, and needs "
            "a sparse graph of the new rows too."
        )
    if kernel.metric.name == "precomputed" and sp.issparse(checked) and not kernel.is_graph:
        raise ValueError(
            "With metric='precomputed', this estimator was fitted on dense distances, and needs "
            "dense distances of the new rows too: a missing entry is not a distance of 0."
        )
    return _for_kernel(make_rows(checked), kernel)


def read_embedding(Z: Data, names: Array) -> Rows:
    """Check rows of an embedding whose columns have the given names."""
    require_column_order(Z, names)
    Z = unwrapped(Z, "X")
    if hasattr(Z, "to_dask_array"):
        Z = Z.to_dask_array(lengths=True)
    if not is_out_of_core(Z):
        Z = check_array(Z, "csr", dtype=[np.float64, np.float32], input_name="X")
    if Z.ndim != 2 or Z.shape[1] != len(names):
        raise ValueError(
            f"inverse_transform takes rows of the embedding, which has {len(names)} columns, and "
            f"got shape {Z.shape}."
        )
    return make_rows(Z)


def require_column_order(Z: Data, names: Array) -> None:
    frame = nw.from_native(unwrapped(Z, "X"), pass_through=True)
    given = [str(name) for name in getattr(frame, "columns", ())]
    if sorted(given) == sorted(names) and given != list(names):
        raise ValueError(f"The columns of the embedding must be in the order {list(names)}.")


def like_frame(values: Data, model: Data, names: Array | None) -> Data:
    """Return a data frame of the same library and index as ``model``, if there are names.

    The values are an array, or a list of columns of different types.
    """
    frame = nw.from_native(model, eager_only=True, pass_through=True)
    if names is None or not isinstance(frame, nw.DataFrame):
        return (
            np.array([each.astype(object) for each in values]).T
            if isinstance(values, list)
            else values
        )
    columns = dict(zip(names, values if isinstance(values, list) else values.T, strict=True))
    result = nw.from_dict(columns, backend=frame.implementation).to_native()
    index = nw.maybe_get_index(frame)
    return result if index is None else result.set_axis(index)


def _check(estimator: BaseEstimator, X: Data, kernel: Kernel, fitting: bool) -> Data:
    if hasattr(X, "obsm"):
        raise ValueError(
            "X is an AnnData. Pass one of its matrices, such as adata.obsm['X_pca'] or adata.X."
        )
    X = unwrapped(X, "X")
    if is_out_of_core(X):
        return _check_out_of_core(estimator, X, kernel, fitting)
    if callable(kernel.function) and _holds_objects(X):
        validate_data(estimator, X, reset=fitting, skip_check_array=True)
        return np.array(X, dtype=object)
    X = validate_data(estimator, X, reset=fitting, **_array_checks(kernel, fitting))
    if sp.issparse(X):
        X = sp.csr_array(X, copy=not fitting)
        X.sum_duplicates()
        if kernel.metric.name != "precomputed":  # where a stored 0 is the distance between copies
            X.eliminate_zeros()
        X = X.toarray() if _is_better_dense(X, kernel, fitting) else with_values(X, X.data)
    return checked_distances(X) if kernel.metric.name == "precomputed" else X


def _array_checks(kernel: Kernel, fitting: bool) -> dict[str, Any]:
    return {
        "accept_sparse": "csr",
        "dtype": [np.float64, np.float32],
        "order": "C" if fitting else None,
        "copy": fitting,
        "ensure_all_finite": "allow-nan" if kernel.metric.name == "nan_euclidean" else True,
        "ensure_min_samples": 2 if fitting else 1,
    }


def _is_better_dense(X: sp.csr_array, kernel: Kernel, fitting: bool) -> bool:
    if kernel.is_precomputed:
        return False
    size = X.shape[0] * X.shape[1]
    is_full = X.nnz >= _FULL * size and 8 * size <= working_bytes()
    return X.shape[1] <= _NARROW or (fitting and is_full and not callable(kernel.function))


def _check_out_of_core(estimator: BaseEstimator, X: Data, kernel: Kernel, fitting: bool) -> Data:
    """Check the shape and the names only. The values are checked as each chunk is read."""
    array = header = X
    if hasattr(X, "to_dask_array"):
        array = X.to_dask_array(lengths=True)
        header = X.columns.to_frame().T if X.ndim == 2 else array
        if array.dtype == object:  # mixed or nullable columns
            array = X.astype(float).to_dask_array(lengths=array.chunks[0])
    if array.ndim != 2 or array.shape[1] == 0 or array.dtype.kind not in "fiub":
        raise ValueError(
            f"X must be a 2D array of real numbers, and has shape {array.shape} and dtype "
            f"{array.dtype}."
        )
    validate_data(estimator, header, reset=fitting, skip_check_array=True)
    if kernel.metric.name == "precomputed" and not is_dask(array):
        checked_distances(array)
    return array


def _holds_objects(X: Data) -> bool:
    """Whether X holds strings, graphs or the like, which only a callable kernel can read."""
    if sp.issparse(X):
        return False
    values = np.asarray(X) if hasattr(X, "__array__") else np.array(X, dtype=object)
    return values.dtype.kind in "OUS" and not any(isinstance(v, Number) for v in values.flat)


def copy_input_names(source: BaseEstimator, target: BaseEstimator) -> None:
    """Record on one estimator the features that another has read."""
    for name in ("n_features_in_", "feature_names_in_"):
        if hasattr(source, name):
            setattr(target, name, getattr(source, name))


def require_same_input(reader: BaseEstimator, basis: BaseEstimator) -> None:
    """Refuse rows whose features are not those that a frozen basis was fitted on."""
    for name in {"n_features_in_", "feature_names_in_"} & vars(reader).keys() & vars(basis).keys():
        given = getattr(reader, name)
        known = getattr(basis, name)
        if not np.array_equal(given, known):
            raise ValueError(
                f"X has {name}={given}, and the frozen basis was fitted with {known}. Give the "
                "same features, in the same order."
            )
