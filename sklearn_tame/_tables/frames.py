"""Read a data frame as it is: one number for each cell, and NaN for a gap.

A word becomes its place among its column's common words, and a date its seconds since 1970.
"""

import datetime
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple, Self

import narwhals as nw
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.preprocessing import OrdinalEncoder
from sklearn.utils.validation import validate_data

from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.data.validation import check_weights, is_dask, unwrapped
from sklearn_tame._core.kernels.families import DistanceKernel
from sklearn_tame._core.kernels.metric import Metric
from sklearn_tame._core.reading.inputs import read_new_rows, read_training_rows
from sklearn_tame._core.reading.labels import is_missing
from sklearn_tame._core.runtime.arrays import Array, Data

# A column keeps at most this many words. One that only one row has, as a name is, teaches nothing.
_MOST_WORDS = 100
# The code of all rarer words, and of unseen ones.
RARE = -1
# Text with many different values is a column of numbers if this share of it spells one.
_MOSTLY_NUMBERS = 0.9
_WITH_GAPS = DistanceKernel(metric=Metric("nan_euclidean"))
_NUMBERS = (Real, Decimal, np.bool_)
_TIMES = {"date": (datetime.date, np.datetime64), "duration": (datetime.timedelta, np.timedelta64)}


class _Column(NamedTuple):
    name: Any
    kind: str  # "number", "boolean", "date", "duration" or "text"
    values: Array  # floats, or for text the cells as they were given


@dataclass(frozen=True)
class Frame:
    """What each column holds. Its fields are stored."""

    kinds: list[str]
    words: dict[int, Array]  # for each column of text

    @classmethod
    def fit(
        cls, estimator: BaseEstimator, X: Data, sample_weight: Data | None
    ) -> tuple[Self, Rows]:
        """Read the training rows."""
        if (columns := _columns_of(X)) is None:
            rows = _with_values(read_training_rows(estimator, X, sample_weight, _WITH_GAPS))
            return cls(["number"] * rows.X.shape[1], {}), rows
        weights = np.ones(len(columns[0].values))
        weights = weights if sample_weight is None else check_weights(sample_weight, len(weights))
        columns = [_numbers_in_text(column) for column in columns]
        texts = {j: column for j, column in enumerate(columns) if column.kind == "text"}
        words = {j: _common_words(column.values, weights) for j, column in texts.items()}
        frame = cls([column.kind for column in columns], words)
        rows = read_training_rows(estimator, frame._encode(columns), sample_weight, _WITH_GAPS)
        validate_data(estimator, X, skip_check_array=True)
        return frame, _with_values(rows)

    def read(self, estimator: BaseEstimator, X: Data) -> Rows:
        """Read rows that are given to a fitted estimator."""
        if (columns := _columns_of(X, is_table=bool(self.words))) is None:
            return read_new_rows(estimator, X, _WITH_GAPS)
        validate_data(estimator, X, reset=False, skip_check_array=True)
        return Rows(self._encode(columns))

    @property
    def is_numeric(self) -> bool:
        return set(self.kinds) == {"number"}

    def decode(self, codes: Array) -> list[Array]:
        """Return each column in its own type. A rare word is a gap."""
        columns = []
        for j, (kind, values) in enumerate(zip(self.kinds, codes.T, strict=True)):
            if kind == "text":
                places = np.nan_to_num(values, nan=RARE).astype(int)
                values = np.array([*self.words[j].tolist(), None], dtype=object)[places]
            elif kind in _TIMES:
                values = (values * 1e6).astype("M8[us]" if kind == "date" else "m8[us]")
            columns.append(values > 0.5 if kind == "boolean" else values)
        return columns

    def _encode(self, columns: list[_Column]) -> Array:
        codes = [self._codes(j, column) for j, column in enumerate(columns)]
        is_single = all(column.values.dtype == np.float32 for column in columns)
        return np.column_stack(codes).astype(np.float32 if is_single else np.float64, copy=False)

    def _codes(self, j: int, column: _Column) -> Array:
        is_gap = is_missing(column.values)
        if j not in self.words:
            values = _as_numbers(column) if column.kind == "text" else column.values
            if np.isinf(values).any():
                raise ValueError(f"Column {column.name!r} of X holds infinity. Make it a gap.")
            return values
        codes = np.where(is_gap, np.nan, RARE)
        if len(self.words[j]) and not is_gap.all():
            words = self.words[j].astype(object)[:, None]
            encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=RARE)
            encoder.set_output(transform="default").fit(words)
            codes[~is_gap] = encoder.transform(_as_text(column.values[~is_gap])[:, None])[:, 0]
        return codes


def _with_values(rows: Rows) -> Rows:
    X = rows.X
    if isinstance(X, np.ndarray) and np.isnan(X[0]).all() and np.isnan(np.fmax.reduce(X, None)):
        raise ValueError("Every cell of X is NaN or missing. Check how it was read.")
    return rows


def _columns_of(X: Data, is_table: bool = False) -> list[_Column] | None:
    """Return the columns of a data frame or of an array with text. None means plain numbers."""
    X = unwrapped(X, "X")
    if is_dask(X):
        if not is_table:
            return None
        X = X.compute()
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return [_of_series(series) for series in frame.iter_columns()] or None
    if not isinstance(X, np.ndarray | list):
        return None
    cells = np.array(X, dtype=object) if isinstance(X, list) else X
    has_text = cells.dtype.kind in "OU" and any(isinstance(cell, str) for cell in cells.flat)
    if cells.ndim != 2 or not (is_table or has_text):
        return None
    return [_of_objects(j, column.astype(object)) for j, column in enumerate(cells.T)]


def _of_series(series: nw.Series) -> _Column:
    name, dtype = series.name, series.dtype
    if dtype.is_numeric() or dtype == nw.Boolean:
        values = series.cast(nw.Float64).to_numpy().astype(np.float64)
        kind = "boolean" if dtype == nw.Boolean else "number"
        return _Column(name, kind, values.astype(np.float32) if dtype == nw.Float32 else values)
    if dtype == nw.Datetime:
        series = series.dt.replace_time_zone(None)
    if dtype in (nw.Datetime, nw.Date, nw.Duration):
        kind = "duration" if dtype == nw.Duration else "date"
        return _Column(name, kind, _seconds(series.to_numpy(), kind))
    cells = np.fromiter(series.to_list(), dtype=object, count=len(series))
    if dtype in (nw.Categorical, nw.Enum, nw.String):
        return _Column(name, "text", cells)
    return _of_objects(name, cells)


def _of_objects(name: Any, cells: Array) -> _Column:
    types = set(map(type, cells))
    known_types = (str, *_NUMBERS, *_TIMES["date"], *_TIMES["duration"])
    for cell in (
        cells if any(hasattr(each, "__len__") and each is not str for each in types) else ()
    ):
        if hasattr(cell, "__len__") and not isinstance(cell, known_types):
            raise ValueError(
                f"Column {name!r} of X holds {cell!r}, which is no number, word or date. Split it "
                "into columns, or drop it."
            )
    is_gap = is_missing(cells)
    types, values = set(map(type, cells[~is_gap])), np.full(len(cells), np.nan)
    for kind, classes in _TIMES.items():
        if types and all(issubclass(each, classes) for each in types):
            values[~is_gap] = _seconds(cells[~is_gap], kind)
            return _Column(name, kind, values)
    if all(issubclass(each, _NUMBERS) for each in types):
        values[~is_gap] = cells[~is_gap].astype(np.float64)
        return _Column(name, "number", values)
    return _Column(name, "text", cells)


def _seconds(times: Array, kind: str) -> Array:
    times = times.astype("M8[us]" if kind == "date" else "m8[us]")
    return np.where(np.isnat(times), np.nan, times.astype(np.int64) / 1e6)


def _as_text(cells: Array) -> Array:
    """Return strings. A whole number reads the same whether or not a gap has made it a float."""
    texts = (
        f"{cell:.0f}" if isinstance(cell, float) and cell.is_integer() else str(cell)
        for cell in cells
    )
    return np.fromiter(texts, dtype=object, count=len(cells))


def _parsed(cell: Any) -> float:
    try:
        return float(cell)
    except (TypeError, ValueError):
        return np.nan


def _as_numbers(column: _Column) -> Array:
    values = np.array([_parsed(cell) for cell in column.values])
    if (is_unread := np.isnan(values) & ~is_missing(column.values)).any():
        raise ValueError(
            f"Column {column.name!r} of X holds numbers or dates, and also "
            f"{column.values[is_unread][0]!r}. Replace that by a gap, such as NaN or None."
        )
    return values


def _numbers_in_text(column: _Column) -> _Column:
    """Read numbers that came as text, which as words would be lost."""
    if column.kind != "text":
        return column
    cells = list(set(column.values[~is_missing(column.values)]))
    if len(cells) > _MOST_WORDS and np.isfinite([*map(_parsed, cells)]).mean() > _MOSTLY_NUMBERS:
        return _Column(column.name, "number", _as_numbers(column))
    return column


def _common_words(cells: Array, weights: Array) -> Array:
    is_counted = ~is_missing(cells) & (weights > 0)
    words, places = np.unique(_as_text(cells[is_counted]), return_inverse=True)
    masses = np.bincount(places, weights[is_counted], len(words))
    common = np.argsort(-masses, kind="stable")[:_MOST_WORDS]
    # By weight, so that a weight of 2 counts as two rows. In a small table a word may be alone.
    is_repeated = masses[common] > weights[weights > 0].min()
    return words[np.sort(common[is_repeated | (len(words) <= len(cells) ** 0.5)])].astype(str)
