"""The columns of a data frame or of an array with text, in one form."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np

from sklearn_tame._core.runtime.arrays import Array, Data
from sklearn_tame._labels.tables.parsing import Value, as_typed, plain_value

# For so few rows, asking a frame for each column and its type costs more than reading every value.
_FEW_ROWS = 20
# A float cannot tell larger integers apart.
_EXACT = 2**53


class Column:
    """Floats, or any other values. Each distinct one of those is parsed once."""

    def __init__(
        self, name: Any, values: Array | list, is_declared: bool = False, order: Sequence = ()
    ) -> None:
        """``is_declared`` means categories or dates by their type. ``order`` lists ordered ones."""
        self.name = name
        self.is_declared = is_declared
        self.order = order
        self.floats = values if isinstance(values, np.ndarray) else None
        self._given = values
        self._results: dict[Any, list] = {}

    def __len__(self) -> int:
        return len(self._given)

    @property
    def spellings(self) -> list:
        """The distinct values, as they were given."""
        return self._distinct[0]

    @property
    def places(self) -> Array:
        """Each row's place among the distinct values."""
        return self._distinct[1]

    @cached_property
    def values(self) -> list[Value]:
        try:
            return [plain_value(each) for each in self.spellings]
        except TypeError as error:
            raise self._nested() from error

    @cached_property
    def levels(self) -> list[str | None]:
        return [as_typed(each) for each in self.spellings]

    def parsed(self, parse: Callable[..., Any], *settings: Any) -> list:
        """Return a function of each distinct value, which several readings may ask for."""
        if (key := (parse, *settings)) not in self._results:
            self._results[key] = [parse(value, *settings) for value in self.values]
        return self._results[key]

    def refusal(self, place: int, reason: str) -> ValueError:
        return ValueError(f"Column {self.name!r} of X holds {self.spellings[place]!r}, {reason}")

    @cached_property
    def _distinct(self) -> tuple[list, Array]:
        if self.floats is not None:
            values, places = np.unique(self.floats, return_inverse=True)
            return values.tolist(), places
        index: dict[Any, int] = {}
        try:
            listed = [index.setdefault(each, len(index)) for each in self._given]
        except TypeError as error:
            raise self._nested() from error
        return list(index), np.array(listed, dtype=np.intp)

    def _nested(self) -> ValueError:
        return ValueError(
            f"Column {self.name!r} of X holds lists or other values that are no number, word or "
            "date. Split it into columns, or drop it."
        )


def read_columns(X: Data, is_table: bool = False, needs_types: bool = True) -> list[Column] | None:
    """Return the columns of a data frame or of an array with text. None means plain numbers.

    ``is_table`` means new rows for a fit that read more than numbers.
    """
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame) and not needs_types and 0 < len(frame) <= _FEW_ROWS:
        return list(map(_of_values, frame.columns, zip(*frame.rows(), strict=True)))
    if isinstance(frame, nw.DataFrame):
        return [_of_series(series) for series in frame.iter_columns()] or None
    if not isinstance(X, np.ndarray | list):
        return None
    array = np.array(X, dtype=object) if isinstance(X, list) else X
    if array.ndim != 2 or not (is_table or _has_text_or_times(array)):
        return None
    return [
        Column(j, each if each.dtype.kind == "f" else list(each)) for j, each in enumerate(array.T)
    ]


def _has_text_or_times(array: Array) -> bool:
    if array.dtype != object:
        return array.dtype.kind in "USMm"
    types = set(map(type, array.flat))
    return any(
        issubclass(each, str) or each.__name__.lower().startswith(("date", "time"))
        for each in types
    )


def _of_values(name: Any, values: tuple) -> Column:
    are_numbers = all(type(value) in (int, float) and abs(value) < _EXACT for value in values)
    return Column(name, np.array(values, dtype=float) if are_numbers else list(values))


def _of_series(series: nw.Series) -> Column:
    name = series.name
    dtype = series.dtype
    if dtype.is_numeric() and not (dtype.is_integer() and (series.abs() >= _EXACT).any()):
        values = series.to_numpy()
        if values.dtype.kind not in "fiu":  # decimals, or numbers with a gap of their own kind
            values = series.cast(nw.Float64).to_numpy()
        return Column(name, values if values.dtype == np.float32 else values.astype(float))
    is_declared = dtype in (nw.Categorical, nw.Enum)
    order = dtype.categories if isinstance(dtype, nw.Enum) else ()
    if is_declared and series.implementation.is_pyarrow() and nw.is_ordered_categorical(series):
        order = series.to_native().combine_chunks().dictionary.to_pylist()
    return Column(name, series.to_list(), is_declared or dtype == nw.Datetime, order)
