"""The ways to read a column as numbers. NaN is a gap. Each is stored under its ``kind``."""

from abc import ABC, abstractmethod
from dataclasses import field
from datetime import UTC, date, datetime
from functools import cached_property
from typing import Any, ClassVar
from zlib import crc32

import numpy as np

from sklearn_tame._core.runtime.arrays import Array
from sklearn_tame._core.runtime.records import record
from sklearn_tame._labels.tables.columns import Column
from sklearn_tame._labels.tables.parsing import (
    DATE_FORMATS,
    ISO,
    Value,
    level_key,
    parse_amount,
    parse_date,
    parse_duration,
    parse_phrase,
    plain_value,
    time_zone,
)

# The code of the words that have none of their own, and of unseen ones.
RARE = -1
DAY = 86_400
_YEAR = 365.2425
_EPOCH = date(1970, 1, 1)
_AS_GAP = "Replace it by a gap, such as None, or fit again on rows that hold its like."


@record
class Reading(ABC):
    source: int  # the column's position

    kind: ClassVar[str]
    label: ClassVar[str]  # what feature_types_ calls it

    @property
    def width(self) -> int:
        return 1

    @abstractmethod
    def __call__(self, column: Column) -> Array:
        """Return ``width`` numbers for each row."""

    def decode(self, numbers: Array) -> Array:
        """Return values of the column's own type, from this reading's first numbers."""
        return numbers


@record
class Constant(Reading):
    """A column that never varied in the fit."""

    value: Any = None

    kind = "constant"
    label = "ignored"

    def __call__(self, column: Column) -> Array:
        return np.full(len(column), self.value if isinstance(self.value, float) else 0.0)

    def decode(self, numbers: Array) -> Array:
        return np.array([self.value]).repeat(len(numbers))


@record
class Number(Reading):
    decimal_mark: str = "."
    affix: str = ""  # the usual one
    is_lenient: bool = False  # the fit saw other text too, so new text is no surprise

    kind = label = "number"

    def __call__(self, column: Column) -> Array:
        if column.floats is not None and "%" not in self.affix:
            numbers = column.floats
        else:
            amounts = column.parsed(parse_amount, self.decimal_mark)
            for place, value in enumerate(column.values):
                if value is not None:
                    self._require_alike(column, place, *amounts[place])
            numbers = np.array([number for number, _ in amounts], dtype=float)[column.places]
        return _finite(column, numbers)

    def _require_alike(self, column: Column, place: int, number: float, affix: str) -> None:
        if "%" in self.affix and not isinstance(column.values[place], str):
            raise column.refusal(
                place, "and the fit read text with a % sign. Give it as that text."
            )
        if not self.is_lenient and (np.isnan(number) or affix not in ("", self.affix)):
            unit = f" in {self.affix!r}" * bool(self.affix)
            raise column.refusal(place, f"and the fit read numbers{unit}. {_AS_GAP}")


@record
class Boolean(Number):
    kind = label = "boolean"

    def decode(self, numbers: Array) -> Array:
        return numbers > 0.5


@record
class Numerals(Reading):
    """The first few numbers in a text. They count only beside the units that the fit knew."""

    decimal_mark: str
    count: int
    forms: list[str]  # none if the text is free
    is_lenient: bool  # the fit saw text with no number
    has_one_form: bool

    kind = "numerals"
    label = "number"

    @property
    def width(self) -> int:
        return self.count

    def __call__(self, column: Column) -> Array:
        table = np.full((len(column.values), self.count), np.nan)
        for place, (numbers, form) in enumerate(column.parsed(parse_phrase, self.decimal_mark)):
            is_bare = form == "#" and self.count == 1 and "#%" not in self.forms
            has_other_unit = self.has_one_form and len(numbers) == self.count
            if numbers and (is_bare or form in self.forms or not self.forms):
                table[place, : len(numbers)] = numbers[: self.count]
            elif has_other_unit or (column.values[place] and not (numbers or self.is_lenient)):
                raise column.refusal(place, f"and the fit read {self.forms[0]!r}. {_AS_GAP}")
        return _finite(column, table)[column.places]


@record
class Duration(Reading):
    """Seconds, which for a time of day run from midnight."""

    is_lenient: bool = False

    kind = label = "duration"

    def __call__(self, column: Column) -> Array:
        seconds = np.array(column.parsed(parse_duration))
        for place in np.flatnonzero(np.isnan(seconds)).tolist():
            value = column.values[place]
            if value is not None and not (self.is_lenient and isinstance(value, str)):
                raise column.refusal(place, f"and the fit read times or durations. {_AS_GAP}")
        return seconds[column.places]

    def decode(self, numbers: Array) -> Array:
        return (numbers * 1e6).astype("m8[us]")


@record
class Date(Reading):
    """The seconds since 1970 on the fit's own clock, then the hour, the weekday and the season."""

    date_format: str = ISO
    zone: str | float | None = None  # its name, or its offset
    is_lenient: bool = False
    is_ambiguous: bool = False  # the fit's day and month could be swapped, and both are read
    has_parts: bool = True  # format 4 read the seconds alone

    kind = label = "date"

    @property
    def width(self) -> int:
        return 5 if self.has_parts else 1

    def __call__(self, column: Column) -> Array:
        seconds = self.seconds(column)
        if not self.has_parts:
            return seconds[column.places]
        days, hours = np.divmod(seconds, DAY)
        angles = 2 * np.pi / _YEAR * days
        weekdays = (days + _EPOCH.weekday()) % 7
        parts = seconds, hours / 3600, weekdays, np.cos(angles), np.sin(angles)
        return np.column_stack(parts)[column.places]

    def known_cycles(self, seconds: Array) -> Array:
        """Return the places of the hour and the weekday, and of the season if all were seen."""
        has_year = np.nanmax(seconds) - np.nanmin(seconds) > (_YEAR - 31) * DAY
        return np.arange(1, 5 if has_year else 3)

    def seconds(self, column: Column) -> Array:
        """Return those of each distinct value."""
        seconds = np.full(len(column.values), np.nan)
        for place, moment in enumerate(column.parsed(parse_date, self.date_format)):
            if moment is None or (self.is_ambiguous and not isinstance(column.values[place], str)):
                moment = self._in_another_form(column, place)
            if moment is not None:
                moment = self._on_own_clock(column, place, moment)
                minutes = 1440 * (moment.toordinal() - _EPOCH.toordinal()) + 60 * moment.hour
                seconds[place] = (
                    60 * (minutes + moment.minute) + moment.second + moment.microsecond / 1e6
                )
        return seconds

    def decode(self, numbers: Array) -> Array:
        return (numbers * 1e6).astype("M8[us]")

    def _in_another_form(self, column: Column, place: int) -> datetime | None:
        if (value := column.values[place]) is None:
            return None
        moments = {parse_date(value, each) for each in DATE_FORMATS} - {None}
        if len(moments) > 1 or (moments and self.is_ambiguous):
            raise column.refusal(
                place,
                "and its day and month could be swapped, here or in the fit. Convert the column to "
                "dates, or write them as 2020-12-31, in both.",
            )
        if not (moments or (self.is_lenient and isinstance(value, str))):
            raise column.refusal(place, f"and the fit read dates. {_AS_GAP}")
        return moments.pop() if moments else None

    def _on_own_clock(self, column: Column, place: int, moment: datetime) -> datetime:
        if not self.has_parts:  # a typed column kept its clock, and loose values went to UTC
            return moment.astimezone(UTC) if moment.tzinfo and not column.is_declared else moment
        if (moment.tzinfo is None) != (self.zone is None):
            raise column.refusal(
                place, "and some of its dates, here or in the fit, have a time zone. Give all one."
            )
        return moment if self.zone is None else moment.astimezone(time_zone(self.zone))


@record
class Words(Reading):
    """Each level's place in a list, which later becomes an indicator for each.

    A value that is not in the list may match a level that differs only in how it is written.
    Under "text" matching that means case and spaces, or a number or a gap that a file made of the
    level. "loose" also takes "01" for "1", and "exact" takes nothing else.
    """

    words: list[str | None]
    matching: str = field(default="loose", kw_only=True)

    kind = "words"
    label = "category"

    def __call__(self, column: Column) -> Array:
        codes = list(map(self._code, column.levels, column.values))
        return np.array(codes, dtype=float)[column.places]

    def decode(self, numbers: Array) -> Array:
        codes = np.nan_to_num(numbers, nan=RARE).astype(int)
        return np.array([*self.words, None], dtype=object)[codes]

    def _code(self, level: str | None, value: Value) -> float:
        if level in self._exact:
            return self._exact[level]
        if self.matching == "exact":
            return np.nan if level is None else RARE
        code = self._alike.get(level_key(value), RARE)
        if value is None and (code == RARE or self.matching == "loose"):
            return np.nan
        is_other_text = code != RARE and value != plain_value(self.words[code])
        return (
            RARE if self.matching == "text" and isinstance(value, str) and is_other_text else code
        )

    @cached_property
    def _exact(self) -> dict[str | None, int]:
        return {word: code for code, word in enumerate(self.words)}

    @cached_property
    def _alike(self) -> dict[str | None, int]:
        return self._exact | {
            level_key(plain_value(word)): code for word, code in self._exact.items()
        }


@record
class Fingerprint(Reading):
    """Four arbitrary numbers for each level, by which the kernel tells any two levels apart."""

    kind = "fingerprint"
    label = "category"

    @property
    def width(self) -> int:
        return 4

    def __call__(self, column: Column) -> Array:
        hashes = np.array([crc32((key or "").encode()) for key in column.parsed(level_key)])
        return (hashes[:, None] >> np.arange(0, 32, 8) & 255).astype(float)[column.places]

    def decode(self, numbers: Array) -> Array:
        return np.full(len(numbers), None)


@record
class Order(Words):
    """The same place as a number, for categories that are declared to have an order."""

    kind = label = "order"

    def __call__(self, column: Column) -> Array:
        places = super().__call__(column)
        return np.where(places == RARE, np.nan, places)

    def decode(self, numbers: Array) -> Array:
        return super().decode(numbers.round())


@record
class Forms(Words):
    """The text around the numbers, as a level: a unit, a "<", or a word in their place."""

    decimal_mark: str = "."

    kind = "forms"

    def __call__(self, column: Column) -> Array:
        codes = [self._exact.get(rest, RARE) for _, rest in self._split(column)]
        return np.array(codes, dtype=float)[column.places]

    def _split(self, column: Column) -> list:
        return column.parsed(parse_phrase, self.decimal_mark)


@record
class Affixes(Forms):
    """The same as format 5 stored it, for text with one number."""

    kind = "affixes"

    def _split(self, column: Column) -> list:
        return column.parsed(parse_amount, self.decimal_mark)


def _finite(column: Column, numbers: Array) -> Array:
    if np.isinf(numbers).any():
        raise ValueError(f"Column {column.name!r} of X holds infinity. Make it a gap.")
    return numbers
