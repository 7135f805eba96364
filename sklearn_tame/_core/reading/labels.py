"""Which rows of y have a label, whatever holds it. A missing value is never one."""

from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from sklearn_tame._core.data.validation import unwrapped
from sklearn_tame._core.runtime.arrays import Array, Data, dense


class Labels(NamedTuple):
    """The values of y on the rows that have them."""

    columns: list[Array]
    is_category: list[bool]
    labeled: Array  # a mask over all rows
    is_vector: bool

    @property
    def values(self) -> Array:
        return self.columns[0] if self.is_vector else np.column_stack(self.columns)

    def without(self, is_dropped: Array) -> "Labels":
        """Take the label from some of the labeled rows."""
        labeled = self.labeled.copy()
        labeled[labeled] = ~is_dropped
        if not labeled.any():
            raise ValueError(
                "y has no labels: every row of positive weight is missing, or is marked unlabeled."
            )
        return self._replace(columns=[each[~is_dropped] for each in self.columns], labeled=labeled)


def read_labels(y: Data, unlabeled: Any) -> Labels:
    """Keep the rows with no missing value and no marker. "auto" is left to ``marked_classes``."""
    require_marker(unlabeled)
    y = dense(unwrapped(y, "y"))
    is_category = _are_categories(y)
    y = np.array(y, dtype=object) if isinstance(y, list | tuple) else np.asarray(y)
    if y.ndim not in (1, 2) or not y.size:
        raise ValueError(
            f"y must have one or two dimensions and some values, and has shape {y.shape}."
        )
    table = y.reshape(len(y), -1)
    is_dropped = is_missing(table)
    if not is_automatic(unlabeled):
        is_dropped |= is_marker(table, unlabeled)
    is_category = list(np.resize(is_category, table.shape[1]))
    labels = Labels(list(table.T), is_category, np.ones(len(y), dtype=bool), y.ndim == 1)
    labels = labels.without(np.asarray(is_dropped.any(axis=1)))
    return labels._replace(columns=[plain(column) for column in labels.columns])


def is_automatic(unlabeled: Any) -> bool:
    return isinstance(unlabeled, str) and unlabeled == "auto"


def marked_classes(classes: Array) -> Array:
    """Find the -1 that marks no label among classes, as it does in scikit-learn."""
    is_marked = is_marker(classes, -1)
    others = np.unique(classes[~is_marked])
    if len(others) < 2 or (others.dtype.kind in "fi" and others[0] < 0):
        return np.zeros_like(is_marked)
    if is_marked.any() and len(others) == 2 and is_marker(others, 0)[0] and is_marker(others, 1)[1]:
        raise ValueError(
            "y holds -1, 0 and 1, which is ambiguous. If -1 marks the rows with no label, set "
            "unlabeled=-1. If it is a third class, set unlabeled=None."
        )
    return is_marked


def require_marker(unlabeled: Any) -> None:
    if np.ndim(unlabeled) or isinstance(unlabeled, set | dict):
        raise ValueError(
            f"unlabeled must be one value, such as -1, and is {unlabeled!r}. Replace several "
            "markers in y by one."
        )


def require_targets(estimator: Any, y: Data) -> None:
    if y is None:
        name = type(estimator).__name__
        raise ValueError(f"{name} requires y to be passed, but the target y is None.")


def require_length(values: Array, n_rows: int, name: str = "y") -> Array:
    if len(values) != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: {name} has "
            f"{len(values):,} rows, and should have {n_rows:,}."
        )
    return values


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
    if y.dtype != object:
        return y
    return np.array([float(value) if isinstance(value, Decimal) else value for value in y])


def is_marker(y: Array, marker: Any) -> Array:
    """Compare with a value, which among text may have been turned into text."""
    found = np.zeros(y.shape, dtype=bool)
    if is_missing(np.array([marker], dtype=object))[0]:
        return found
    known = ~is_missing(y)
    if y.dtype.kind in "OUS":
        spellings = [str(marker), str(float(marker))] if isinstance(marker, Real) else [str(marker)]
        found[known] = np.isin(y[known].astype(str), spellings)
    if y.dtype.kind not in "US":
        found[known] |= y[known] == marker
    return found


def _are_categories(y: Data) -> list[bool]:
    """Tell for each column whether its own type says that it holds classes."""
    frame = nw.from_native(y, eager_only=True, allow_series=True, pass_through=True)
    if isinstance(frame, nw.Series):
        frame = frame.alias("y").to_frame()
    if not isinstance(frame, nw.DataFrame):
        return [str(getattr(y, "dtype", "")) == "category"]
    return [dtype in (nw.Categorical, nw.Enum) for dtype in frame.schema.dtypes()]
