"""A function on the data, given as values or as a callable."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from sklearn.utils import check_array

from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.data.validation import unwrapped
from sklearn_tame._core.runtime.arrays import Array, Data, Matrix


class Signal(NamedTuple):
    """Some functions, one a column, at the training rows and where a result is wanted."""

    training: Array
    X: Matrix | None  # None means the training rows
    at_X: Array
    is_vector: bool

    def shaped(self, columns: Array) -> Array:
        return columns[:, 0] if self.is_vector else columns


def read_signal(name: str, f: Data | Callable, training: Rows, new: Rows | None) -> Signal:
    if new is not None and not callable(f):
        raise ValueError(
            f"With X given, {name} must be a callable, because its values at X are needed too."
        )
    values = _values(name, f, training)
    columns = values.reshape(len(values), -1)
    if new is None:
        return Signal(columns, None, columns, values.ndim == 1)
    at_new = _values(name, f, new).reshape(new.n_rows, columns.shape[1])
    return Signal(columns, new.whole().X, at_new, values.ndim == 1)


def _values(name: str, f: Data | Callable, rows: Rows) -> Array:
    # The callable gets a copy, which it is free to change.
    values = unwrapped(f(rows.whole().X.copy()) if callable(f) else f, name)
    if np.shape(values)[:1] != (rows.n_rows,):
        raise ValueError(
            f"{name} must give one value for each of the {rows.n_rows} rows, and gave shape "
            f"{np.shape(values)}."
        )
    return check_array(values, ensure_2d=False, dtype=float, input_name=name)
