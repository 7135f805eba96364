"""What one value of a table says, whatever type it came in. No other value is consulted."""

import re
from datetime import date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from functools import lru_cache
from numbers import Integral, Real
from typing import Any, NamedTuple, TypeAlias
from zoneinfo import ZoneInfo

import numpy as np

from sklearn_tame._core.data.labels import is_gap

Value: TypeAlias = int | float | str | datetime | timedelta | None

# What pandas' read_csv turns into a gap, so that a trip through a file changes nothing.
_GAPS = {"", "na", "n/a", "#n/a", "#na", "nan", "-nan", "<na>", "nat", "null", "none"}
_BOOLEANS = {"true": 1, "false": 0}
_NUMBER = re.compile(r"(\D{0,8}?)(\.?\d(?:[\d.,' ]*\d)?(?:e[-+]?\d+)?)(\D{0,12})")
_DIGITS = re.compile(r"(?:\d*|[1-9]\d{0,2}(?:[,' ]\d{2,3})*[,' ]\d{3})(?:\.\d+)?(?:e[-+]?\d+)?")
_NUMERAL = re.compile(
    r"((?:[1-9]\d{0,2}(?:[,' ]\d{2,3})*[,' ]\d{3}(?!\d)|\d+|(?<![\w.])(?=\.\d))"
    r"(?:\.\d+)?(?:e[-+]?\d\d?(?!\w))?)"
)
_NEGATIVE = re.compile(r"[^#]*-[^#]*#.*|[^#]*#-|\([^#]*#[^#]*\)")
_SWAP_MARKS = str.maketrans(",.", ".,")
_DURATION = re.compile(
    r"(?:(-?\d+) days?,? ?\+?)?(?:(\d+):(\d\d)(?::(\d\d(?:\.\d+)?))? ?([ap]m)?)?"
)
_QUARTER = re.compile(r"(\d{4})[ -]?q([1-4])")
_WEEK = re.compile(r"(\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d")
_DATE = re.compile(r"(.*?\d.*?)(?:,? (\d+:\d\d.*))?")

ISO = "ISO"
DATE_FORMATS = [
    ISO,
    *(f"{order} {year}" for order in ("%d %m", "%m %d") for year in ("%Y", "%y")),
    *(f"{order} {year}" for order in ("%d %b", "%b %d", "%d %B", "%B %d") for year in ("%Y", "%y")),
    *("%Y %m %d", "%Y %b %d", "%Y %m", "%m %Y", "%b %Y", "%B %Y", "%Y %b"),
]


def plain_value(value: Any) -> Value:
    """Return one of a few types, with text trimmed and in lower case. None is a gap."""
    if isinstance(value, str):
        text = " ".join(value.casefold().split())
        return None if text in _GAPS else _BOOLEANS.get(text, text)
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = value.astype(f"{value.dtype.kind}8[us]").item()
    if is_gap(value):
        return None
    if isinstance(value, Integral | np.bool_):
        return int(value)
    if isinstance(value, Real | Decimal):
        return float(value)
    if isinstance(value, datetime | timedelta):
        return value
    if isinstance(value, date):
        return datetime.combine(value, time())
    if isinstance(value, bytes):
        return plain_value(value.decode(errors="replace"))
    if isinstance(value, complex) or hasattr(value, "__len__"):
        raise TypeError(f"{value!r} is no number, word or date")
    return plain_value(str(value))  # times, periods and intervals, as a file would hold them


def level_key(value: Value) -> str | None:
    """Return the same text for the forms that a trip through a file can give one level."""
    if isinstance(value, str) and value[-1].isdigit():
        try:
            value = int(value) if value.isdigit() else float(value)
        except ValueError:
            return str(value)
    if isinstance(value, float):  # single precision keeps six digits
        return f"{value:.0f}" if value.is_integer() else f"{value:.6g}"
    return None if value is None else str(value)


def as_typed(given: Any) -> str | None:
    """Return a level's own text. A whole number has one, whether or not a gap made it a float."""
    if isinstance(given, bytes):
        return given.decode(errors="replace")
    if not isinstance(given, str) and plain_value(given) is None:
        return None
    return f"{given:.0f}" if isinstance(given, float) and given.is_integer() else str(given)


class Phrase(NamedTuple):
    numbers: list[float]
    form: str  # the rest of the text, such as a unit, with a # in the place of each number


def parse_phrase(value: Value, decimal_mark: str) -> Phrase:
    """Split any text into the numbers that it spells, and the rest."""
    if not isinstance(value, str):
        return Phrase([value], "#") if isinstance(value, int | float) else Phrase([], "")
    text = value.replace("\N{MINUS SIGN}", "-")
    parts = _NUMERAL.split(text.translate(_SWAP_MARKS) if decimal_mark == "," else text)
    numbers = [float(re.sub("[,' ]", "", numeral)) for numeral in parts[1::2]]
    form = "#".join(parts[::2])
    if numbers and _NEGATIVE.fullmatch(form):
        numbers[0] *= -1
    return Phrase(numbers, re.sub(r"[-+() ]", "", form))


class Amount(NamedTuple):
    number: float
    affix: str  # what stands around it, such as a unit, or the whole of a word


def parse_amount(value: Value, decimal_mark: str) -> Amount:
    """Read a number with any separators and units. It is NaN if there is none."""
    if not isinstance(value, str):
        return Amount(value, "") if isinstance(value, int | float) else Amount(np.nan, "")
    if not (match := _NUMBER.fullmatch(value.replace("\N{MINUS SIGN}", "-"))):
        return Amount(np.nan, value)
    before, digits, after = match.groups()
    digits = digits.translate(_SWAP_MARKS) if decimal_mark == "," else digits
    if not _DIGITS.fullmatch(digits) or not np.isfinite(size := float(re.sub("[,' ]", "", digits))):
        return Amount(np.nan, value)
    is_negative = "-" in before or ("(" in before and ")" in after)
    return Amount(-size if is_negative else size, re.sub(r"[-+(). ]", "", before + after))


def parse_duration(value: Value) -> float:
    """Return the seconds of a duration, or of a time of day since midnight, or NaN."""
    if isinstance(value, timedelta):
        return value.total_seconds()
    if not (isinstance(value, str) and (match := _DURATION.fullmatch(value))):
        return np.nan
    days, hours, minutes, seconds = (float(part or 0) for part in match.groups()[:4])
    hours = hours % 12 + 12 * (match[5] == "pm") if match[5] else hours
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds


def parse_date(value: Value, date_format: str) -> datetime | None:
    """Read a date in one of ``DATE_FORMATS``, with any separators and any time of day."""
    if not isinstance(value, str):
        return value if isinstance(value, datetime) else None
    try:
        if date_format == ISO:
            return _iso_date(value)
        if match := _DATE.fullmatch(value):
            day = _day(" ".join(re.findall(r"\d+|[a-z]+", match[1])), date_format)
            return day + timedelta(seconds=parse_duration(match[2]) if match[2] else 0)
    except (ValueError, OverflowError):
        pass
    return None


def _iso_date(text: str) -> datetime | None:
    if match := _QUARTER.fullmatch(text):
        return datetime(int(match[1]), 3 * int(match[2]) - 2, 1)
    text = match[1] if (match := _WEEK.fullmatch(text)) else text.replace(" utc", "z")
    return datetime.fromisoformat(text.upper()) if text[4:5] == "-" else None


_day = lru_cache(2**14)(datetime.strptime)


def zone_of(moment: datetime) -> str | float | None:
    """Return the name of a moment's time zone, or else its offset in seconds, if it has either."""
    offset = moment.utcoffset()
    zone = moment.tzinfo
    if offset is None:
        return None
    return getattr(zone, "key", None) or getattr(zone, "zone", None) or offset.total_seconds()


def time_zone(zone: str | float) -> tzinfo:
    return ZoneInfo(zone) if isinstance(zone, str) else timezone(timedelta(seconds=zone))
