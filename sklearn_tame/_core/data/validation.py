"""Checks on data and weights."""

import numpy as np
import scipy.sparse as sp
from sklearn.utils import assert_all_finite, check_array

from sklearn_tame._core.runtime.arrays import Array, Data, Matrix, as_double

_SQUARABLE = (1e-155, 1e152)


def is_dask(X: Data) -> bool:
    return hasattr(X, "__dask_graph__")


def is_out_of_core(X: Data) -> bool:
    """Whether X is read from elsewhere, and must not be copied whole."""
    return is_dask(X) or (isinstance(X, np.memmap) and X.filename is not None)


def unwrapped(values: Data, name: str) -> Data:
    """Return the data inside a lazy frame, an xarray or a masked array that masks nothing."""
    if hasattr(values, "collect_schema") and hasattr(values, "collect"):
        values = values.collect()
    if type(values).__module__.startswith("xarray"):
        if not hasattr(values, "data_vars"):
            values = values.data
        else:  # a table, whose variables are named columns
            frame = values.to_dask_dataframe() if values.chunks else values.to_dataframe()
            values = frame[list(values.data_vars)]
    parts = values if isinstance(values, list | tuple) else [values]
    if any(isinstance(part, np.ma.MaskedArray) and part.mask.any() for part in parts):
        raise ValueError(
            f"{name} has masked values, which would be read as data. Fill them in, or drop "
            "their rows."
        )
    return values.data if isinstance(values, np.ma.MaskedArray) else values


def as_float64(X: Matrix, check: bool = True, allow_nan: bool = False) -> Matrix:
    """Convert a chunk. Chunks from disk or from a cluster are first checked here."""
    if sp.issparse(X):
        return as_double(X)
    if X.dtype.kind not in "fiub":  # strings and other objects, for a callable kernel
        return X
    X = np.ascontiguousarray(unwrapped(X, "X"), dtype=float)
    if check:
        assert_all_finite(X, allow_nan=allow_nan, input_name="X")
    return X


def require_squarable(X: Matrix) -> None:
    """Refuse values whose squares overflow, or all vanish."""
    values = X.data if sp.issparse(X) else X
    if values.dtype != np.float64:
        return
    largest = max(np.fmax.reduce(values, None, initial=0), -np.fmin.reduce(values, None, initial=0))
    if largest and not _SQUARABLE[0] < largest < _SQUARABLE[1]:
        raise ValueError(
            f"The largest value in X is {largest:.1e}, and squared distances of that size do not "
            "fit in floating point. Rescale X, or remove the rows with such values."
        )


def check_weights(sample_weight: Data, n_rows: int) -> Array:
    """Return a checked copy of the weights."""
    given = 1.0 if sample_weight is None else sample_weight
    weights = one_a_row(
        "sample_weight", np.full(n_rows, given) if np.isscalar(given) else given, n_rows
    )
    require_valid_weights(weights.min(), weights.sum())
    return weights


def one_a_row(name: str, values: Data, n_rows: int, finite: bool | str = True) -> Array:
    """Return a checked copy of a number for each row."""
    options = {"ensure_2d": False, "dtype": float, "copy": True, "ensure_all_finite": finite}
    values = check_array(unwrapped(values, name), input_name=name, **options)
    require_one_a_row(name, values, n_rows)
    return values


def require_one_a_row(name: str, values: Data, n_rows: int) -> None:
    if values.shape != (n_rows,):
        raise ValueError(
            f"{name} must hold one number a row, shape ({n_rows},), and has shape {values.shape}."
        )


def require_valid_weights(smallest: float, total: float) -> None:
    if not np.isfinite(total):
        raise ValueError("sample_weight contains NaN or infinity. Give such rows weight 0.")
    if smallest < 0:
        raise ValueError("sample_weight has a negative value. A weight counts repeats of a row.")
    if total == 0:
        raise ValueError("sample_weight is zero for all rows. Give some a non-zero weight.")
