"""The one reader of y, for the search and for all that learns from labels.

Each column is read by itself. Text, booleans and pandas categories are classes, and numbers with a
fraction are a quantity. Whole numbers are classes if there are at most ten different ones. More
are classes only if neighboring rows tend to have equal values, and not merely close ones.
"""

import warnings
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import assert_all_finite

from sklearn_tame._core.arrays import Array, Data, dense, take_rows
from sklearn_tame._core.data.duplicates import merge_copies
from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.data.validation import unwrapped
from sklearn_tame._core.kernels.kernel import Kernel
from sklearn_tame._core.memory import require_memory
from sklearn_tame._core.neighbors.choice import training_neighbors
from sklearn_tame._core.threads import Workers
from sklearn_tame.exceptions import LabelWarning

_FEW_CLASSES = 10
# The rows that tell, and how many places apart in sorted order two values still count as close.
_TELLING_ROWS, _CLOSE = 2000, 2
# Mistakes between classes go anywhere. Among the values of a quantity, close ones are more than
# this many times as common as the others, by more than this many rows.
_ORDERED, _BY_CHANCE = 3, 10


class Labels(NamedTuple):
    """The values of y on the rows that have them."""

    columns: list[Array]
    is_category: list[bool]
    labeled: Array  # a mask over all rows
    is_vector: bool

    @property
    def values(self) -> Array:
        return self.columns[0] if self.is_vector else np.column_stack(self.columns)


class Targets(NamedTuple):
    """Labels as numbers: indicator columns for classes, and a quantity in standard units."""

    numbers: Array  # of the labeled rows
    matrix: Array
    class_columns: list[slice]


def read_labels(
    y: Data, unlabeled: Any, weights: Array | None = None, allow_missing: bool = False
) -> Labels:
    """Keep the rows of positive weight with no ``unlabeled`` value, and no missing one."""
    y = dense(unwrapped(y, "y"))
    kinds = np.ravel(getattr(y, "dtypes", getattr(y, "dtype", "")))
    y = np.array(y, dtype=object) if isinstance(y, list | tuple) else np.asarray(y)
    if y.ndim not in (1, 2) or not y.size:
        raise ValueError(
            f"y must have one or two dimensions and some values, and has shape {y.shape}."
        )
    table = y.reshape(len(y), -1)
    labeled, missing = ~_is_marker(table, unlabeled).any(axis=1), is_missing(table).any(axis=1)
    if weights is not None:
        labeled &= require_length(weights, len(y), "sample_weight") > 0
    if (labeled & missing).any() and not allow_missing:
        raise ValueError("y contains NaN. If it marks missing labels, set unlabeled=np.nan.")
    if not (labeled := labeled & ~missing).any():
        raise ValueError(
            "y has no labels: every row of positive weight is missing, or has "
            f"unlabeled={unlabeled!r}."
        )
    columns = [plain(column) for column in table[labeled].T]
    is_category = np.resize(
        [str(kind).lower().startswith(("category", "categorical")) for kind in kinds], len(columns)
    )
    return Labels(columns, list(is_category), np.asarray(labeled), y.ndim == 1)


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


def read_targets(y: Data, unlabeled: Any, rows: Rows, kernel: Kernel, workers: Workers) -> Targets:
    """Read y by the rule above. A missing value marks a row with no label."""
    labels, weights = (
        read_labels(y, unlabeled, allow_missing=True),
        np.asarray(rows.probabilities()),
    )
    numbers = np.flatnonzero(require_length(labels.labeled, rows.n_rows))
    counted = weights[numbers] > 0
    if not counted.any():
        raise ValueError("y has no labels on the rows of positive weight.")
    numbers, parts, spans = numbers[counted], list[Array](), []
    neighbors = cache(partial(_neighbor_pairs, rows, numbers, kernel, workers))
    for column, is_category in zip(labels.columns, labels.is_category, strict=True):
        values = column[counted]
        if values.dtype.kind in "mM":  # dates and durations
            values = (values - values.min()).astype(np.float64)
        if values.dtype.kind == "f":
            assert_all_finite(values, input_name="y")
        classes, codes = np.unique(values, return_inverse=True)
        if is_category or _are_classes(classes, codes, neighbors):
            warn_of_unmarked_rows(values, unlabeled)
            require_memory(
                2 * len(codes) * len(classes),
                f"A y of {len(classes):,} classes",
                "Leave out any column of names.",
            )
            start = sum(part.shape[1] for part in parts)
            spans.append(slice(start, start + len(classes)))
            parts.append(codes[:, None] == np.arange(len(classes)))
        else:
            offsets = values - np.average(values, weights=weights[numbers])
            parts.append(
                offsets[:, None] / (np.sqrt(np.average(offsets**2, weights=weights[numbers])) or 1)
            )
    return Targets(numbers, np.hstack(parts).astype(np.float64), spans)


def warn_of_unmarked_rows(y: Array, unlabeled: Any) -> None:
    """Warn if most classes are -1 and that was not said to mean "no label"."""
    is_marker = _is_marker(y, -1)
    if unlabeled is None and is_marker.mean() > 0.5 and set(y[~is_marker].tolist()) - {1}:
        warnings.warn(
            f"{is_marker.mean():.0%} of the labels are -1, which is taken for a class. If it marks "
            "rows with no label, set unlabeled=-1.",
            LabelWarning,
            stacklevel=3,
        )


def _are_classes(
    classes: Array, codes: Array, neighbors: Callable[[], tuple[Array, Array]]
) -> bool:
    if classes.dtype.kind not in "fiu":
        return True
    if (classes != classes.round()).any():
        return False
    if len(classes) <= _FEW_CLASSES:
        return True
    steps = np.abs(np.subtract(*(codes[side] for side in neighbors())))
    same, far = (steps == 0).sum(), (steps > _CLOSE).sum()
    close = len(steps) - same - far
    return bool(same > close and close <= _ORDERED * far + _BY_CHANCE)


def _neighbor_pairs(
    rows: Rows, numbers: Array, kernel: Kernel, workers: Workers
) -> tuple[Array, Array]:
    """Return some places in ``numbers``, and the place of the nearest other row to each."""
    places = np.sort(np.random.default_rng(0).permutation(len(numbers))[:_TELLING_ROWS])
    X = rows.take(numbers[places])
    first = merge_copies(X, np.ones(len(places))).first
    X, places = take_rows(X, first), places[first]
    search = training_neighbors(
        kernel.with_metric_scales(rows, 0, workers), X, numbers[places], workers
    )
    return places, places[search.nearest_others(X, 1, workers=workers)[1][:, 0]]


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


def _is_marker(y: Array, marker: Any) -> Array:
    if marker is None:
        return np.zeros(y.shape, dtype=bool)
    if y.dtype.kind in "US":  # NumPy has turned a marker among strings into one
        return y.astype(str) == str(marker)
    missing = is_missing(y)
    if is_missing(np.array([marker], dtype=object))[0]:  # all missing values stand for each other
        return missing
    found = np.zeros(y.shape, dtype=bool)
    found[~missing] = y[~missing] == marker
    return found
