"""Which rows of y have a label, whatever holds it. A missing value is never one."""

from datetime import UTC, date, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
from sklearn.utils import column_or_1d

from sklearn_tame._core.data.validation import unwrapped
from sklearn_tame._core.runtime.arrays import Array, Data, dense


class Labels(NamedTuple):
    """The values of y. A row is labeled if it has one for any output."""

    columns: list[Array]  # each output's values, at the rows that have one
    is_category: list[bool]
    labeled: Array  # a mask over all rows
    is_known: Array  # for each labeled row and each output
    is_vector: bool

    def without(self, is_dropped: Array) -> "Labels":
        """Take away some labeled rows' labels: all of them, or those of some outputs."""
        is_known = self.is_known & ~is_dropped.reshape(len(is_dropped), -1)
        if not is_known.any(axis=0).all():
            raise ValueError(
                "y has no labels, or none for one of its outputs: every row of positive weight is "
                "missing, or is marked unlabeled."
            )
        columns = [each[is_known[self.is_known[:, j], j]] for j, each in enumerate(self.columns)]
        labeled = self.labeled.copy()
        is_kept = is_known.any(axis=1)
        labeled[labeled] = is_kept
        return self._replace(columns=columns, labeled=labeled, is_known=is_known[is_kept])


def read_labels(y: Data, unlabeled: Any) -> Labels:
    """Keep the values that are not missing and no marker. "auto" is left to ``without_marked``."""
    require_marker(unlabeled)
    y = dense(unwrapped(y, "y"))
    is_category = _are_categories(y)
    given = _frame_columns(y)
    y = np.array(y, dtype=object) if isinstance(y, list | tuple) else np.asarray(y)
    if y.ndim not in (1, 2) or not y.size:
        raise ValueError(
            f"y must have one or two dimensions and some values, and has shape {y.shape}."
        )
    columns = given or list(y.reshape(len(y), -1).T)
    is_dropped = np.column_stack([is_missing(each) for each in columns])
    if not is_automatic(unlabeled):
        is_dropped |= np.column_stack([is_marker(each, unlabeled) for each in columns])
    is_category = list(np.resize(is_category, len(columns)))
    is_known = np.ones_like(is_dropped)
    labels = Labels(columns, is_category, np.ones(len(y), dtype=bool), is_known, y.ndim == 1)
    labels = labels.without(is_dropped)
    return labels._replace(columns=[plain(column) for column in labels.columns])


def is_automatic(unlabeled: Any) -> bool:
    return isinstance(unlabeled, str) and unlabeled == "auto"


def without_marked(labels: Labels, may_be_classes: list[bool]) -> Labels:
    """Drop the -1 that marks no label among codes that start at 0, as it does in scikit-learn."""
    is_dropped = np.zeros_like(labels.is_known)
    for j, values in enumerate(labels.columns):
        if may_be_classes[j] and not labels.is_category[j] and _has_marker(values):
            is_dropped[labels.is_known[:, j], j] = values == -1
    return labels.without(is_dropped)


def are_codes(classes: Array) -> bool:
    """Whether some sorted classes are whole numbers that start at 0."""
    return classes.dtype.kind in "fiu" and classes[0] == 0


def _has_marker(values: Array) -> bool:
    if values.dtype.kind not in "fi" or not (values == -1).any():
        return False
    others = np.unique(values[values != -1])
    if len(others) < 2 or others[0] < 0:
        return False
    if not are_codes(others) or others.tolist() == [0, 1]:
        raise ValueError(
            f"y holds -1 beside {others[:3].tolist()}{' and more' * (len(others) > 3)}, which is "
            "ambiguous. If -1 marks the rows with no label, set unlabeled=-1. If it is a value "
            "like the others, set unlabeled=None."
        )
    return True


def read_groups(groups: Data, n_rows: int, labeled: Array) -> Array:
    """Return a code for the group of each labeled row."""
    groups = np.asarray(unwrapped(groups, "groups"))
    groups = require_length(column_or_1d(groups, dtype=None), n_rows, "groups")[labeled]
    if is_missing(groups).any():
        raise ValueError("groups has missing values. Give each such row a group of its own.")
    names, codes = np.unique(plain(groups), return_inverse=True)
    if len(names) < 2:
        raise ValueError("groups must name at least two groups, so that one can be left out.")
    return codes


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


def require_length(values: Data, n_rows: int, name: str = "y") -> Data:
    if len(values) != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: {name} has "
            f"{len(values):,} rows, and should have {n_rows:,}."
        )
    return values


def is_gap(value: Any) -> bool:
    """Tell NaN, None, and pandas' NA, whose comparisons are neither true nor false."""
    return value is None or not (isinstance(same := value == value, bool | np.bool_) and same)


def is_missing(y: Array) -> Array:
    return np.fromiter(map(is_gap, y.flat), bool).reshape(y.shape) if y.dtype == object else y != y


def plain(y: Array) -> Array:
    """Return an array of objects as numbers or strings, if that is what it holds."""
    if y.dtype != object:
        return y
    if all(isinstance(value, date) for value in y):
        return np.array([_in_utc(value) for value in y], dtype="M8[us]")
    if all(isinstance(value, timedelta) for value in y):
        return y.astype("m8[us]")
    return np.array([float(value) if isinstance(value, Decimal) else value for value in y])


def _in_utc(moment: Any) -> date:
    return (
        moment.astimezone(UTC).replace(tzinfo=None) if getattr(moment, "tzinfo", None) else moment
    )


def is_marker(y: Array, marker: Any) -> Array:
    """Compare with a value, which among text may have been turned into text."""
    found = np.zeros(y.shape, dtype=bool)
    if is_gap(marker):
        return found
    known = ~is_missing(y)
    if y.dtype.kind in "OUS":
        spellings = [str(marker), str(float(marker))] if isinstance(marker, Real) else [str(marker)]
        found[known] = np.isin(y[known].astype(str), spellings)
    if y.dtype.kind not in "US":
        found[known] |= y[known] == marker
    return found


def _frame_columns(y: Data) -> list[Array]:
    """Return a data frame's columns, each in its own type."""
    frame = nw.from_native(y, eager_only=True, pass_through=True)
    return (
        [each.to_numpy() for each in frame.iter_columns()]
        if isinstance(frame, nw.DataFrame)
        else []
    )


def _are_categories(y: Data) -> list[bool]:
    """Tell for each column whether its own type says that it holds classes."""
    frame = nw.from_native(y, eager_only=True, allow_series=True, pass_through=True)
    if isinstance(frame, nw.Series):
        frame = frame.alias("y").to_frame()
    if not isinstance(frame, nw.DataFrame):
        return [str(getattr(y, "dtype", "")) == "category"]
    return [dtype in (nw.Categorical, nw.Enum) for dtype in frame.schema.dtypes()]
