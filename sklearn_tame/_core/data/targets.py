"""Read y, which may hold classes or numbers."""

import numpy as np
from sklearn.utils import assert_all_finite

from sklearn_tame._core.arrays import Array, Data
from sklearn_tame._core.data.validation import unwrapped

# Whole numbers are classes if there are at most this many, or if each has this many rows.
_FEW_CLASSES, _ROWS_PER_CLASS = 20, 10


def read_y(y: Data) -> Array:
    """Return y as an array of values, or of rows of them."""
    y = np.asarray(unwrapped(y, "y"))
    if y.ndim not in (1, 2):
        raise ValueError(f"y must have one or two dimensions, and has shape {y.shape}.")
    return y


def require_length(y: Array, n_rows: int) -> Array:
    if len(y) != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: X has {n_rows:,} rows, "
            f"and y has {len(y):,}."
        )
    return y


def is_missing(y: Array) -> Array:
    """Find NaN, None, and pandas' NA, whose comparisons are neither true nor false."""
    if y.dtype != object:
        return y != y
    flags = [
        v is None or not (isinstance(same := v == v, bool | np.bool_) and same) for v in y.flat
    ]
    return np.array(flags, dtype=bool).reshape(y.shape)


def plain(y: Array) -> Array:
    """Return an array of objects as numbers or strings, if that is what it holds."""
    return np.array(y.tolist()) if y.dtype == object else y


def as_columns(y: Array, weights: Array) -> Array:
    """Return classes as indicator columns, and numbers in standard units."""
    if is_missing(y).any():
        raise ValueError("y contains NaN or missing values. Drop those rows, or fit without y.")
    columns = []
    for values in plain(y).reshape(len(y), -1).T:
        classes, codes = np.unique(values, return_inverse=True)
        is_few = len(classes) <= max(_FEW_CLASSES, len(y) / _ROWS_PER_CLASS)
        if values.dtype.kind not in "fiu" or (is_few and (classes == classes.round()).all()):
            columns.append(codes[:, None] == np.arange(len(classes)))
        else:
            assert_all_finite(values, input_name="y")
            offsets = values - np.average(values, weights=weights)
            columns.append(offsets / (np.sqrt(np.average(offsets**2, weights=weights)) or 1))
    return np.column_stack(columns).astype(np.float64)
