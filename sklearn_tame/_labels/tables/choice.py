"""Which readings a column gets: every one that applies. The learned weights choose among them."""

from datetime import datetime, timedelta
from itertools import compress
from typing import NamedTuple

import numpy as np

from sklearn_tame._core.runtime.arrays import Array
from sklearn_tame._labels.tables.columns import Column
from sklearn_tame._labels.tables.learned import level_codes, matching_of
from sklearn_tame._labels.tables.parsing import (
    DATE_FORMATS,
    ISO,
    as_typed,
    parse_date,
    parse_duration,
    parse_phrase,
    zone_of,
)
from sklearn_tame._labels.tables.readings import (
    Boolean,
    Constant,
    Date,
    Duration,
    Fingerprint,
    Forms,
    Number,
    Numerals,
    Order,
    Reading,
    Words,
)

# At most so many levels get an indicator. More also get a fingerprint and a mean target.
_FEW_LEVELS = 30
# A text gives at most so many numbers.
_MOST_NUMBERS = 3
# A date's format is tried on so many values before it is tried on all.
_TRIED = 5


class Readings(NamedTuple):
    """A column's readings, and those that it can get once the targets are known."""

    fixed: list[Reading]
    identity: Array  # equal for rows that are read alike
    has_many_levels: bool = False
    has_sentences: bool = False


def choose_readings(source: int, column: Column, weights: Array) -> Readings:
    if column.floats is not None:
        counted = column.floats[weights > 0]
        is_constant = np.isnan(counted).all() or (counted == counted[0]).all()
        number = Constant(source, float(counted[0])) if is_constant else Number(source)
        return Readings([number], number(column))
    masses = np.bincount(column.places, weights, len(column.values))
    levels, codes = level_codes(column)
    n_levels = len(set(codes[weights > 0]))
    if n_levels == 1:
        constant = Constant(source, column.levels[masses.argmax()])
        return Readings([constant], constant(column))
    is_text = np.array([isinstance(each, str | bytes) for each in column.spellings])
    # A declared category is never parsed.
    masses *= np.array([value is not None for value in column.values]) & ~(
        is_text & column.is_declared
    )
    if not (column.is_declared or is_text.any()) and _are_numbers(column, masses):
        is_boolean = all(
            isinstance(each, bool | np.bool_) for each in compress(column.spellings, masses)
        )
        number = (Boolean if is_boolean else Number)(source)
        return Readings([number], number(column))
    times = _dates(source, column, masses) or _durations(source, column, masses)
    if times:
        seconds = times[0](column).reshape(len(column), -1)[:, 0]
        unread = compress(column.values, np.bincount(column.places, weights * np.isnan(seconds)))
        if not any(parse_phrase(value, ".").numbers for value in unread):
            return Readings(times, seconds)
    is_few = n_levels <= _FEW_LEVELS + (None in levels)
    fixed, is_free_text = _phrases(source, column, masses, weights, is_few)
    if len(column.order):
        fixed = [Order(source, [as_typed(each) for each in column.order])]
    repeats = 2 * n_levels < len(weights[weights > 0])
    # Numbers that rarely repeat are measurements, and any others may be codes.
    has_many_levels = not is_few and (repeats or is_free_text)
    if words := _common(levels, codes, weights):
        fixed.insert(
            0 if is_few else len(fixed), Words(source, words, matching=matching_of(column))
        )
    if not is_few and repeats:
        fixed.append(Fingerprint(source))
    has_sentences = is_free_text and not is_few and any(is_text)
    return Readings(
        fixed + times or [Constant(source)], codes.astype(float), has_many_levels, has_sentences
    )


def _are_numbers(column: Column, masses: Array) -> bool:
    return all(isinstance(value, int | float) for value in compress(column.values, masses))


def _is_most(is_read: Array | list[bool], masses: Array) -> bool:
    return bool(2 * (masses @ is_read) > masses.sum())


def _dates(source: int, column: Column, masses: Array) -> list[Reading]:
    """Return the format that reads the most rows, and any other that reads as many otherwise."""
    present = list(compress(column.values, masses))
    tried = present[:: 1 + len(present) // _TRIED]
    tried = [value for value in tried if parse_phrase(value, ".").form != "#"]  # such as 1910.9
    is_text = any(isinstance(value, str) for value in tried)
    formats = [
        each
        for each in (DATE_FORMATS if is_text else [ISO])
        if any(parse_date(value, each) for value in tried)
    ]
    are_read = [
        np.array([bool(moment) for moment in column.parsed(parse_date, each)]) for each in formats
    ]
    most = max((masses @ is_read for is_read in are_read), default=0)
    best: dict[tuple[datetime | None, ...], tuple[str, Array]] = {}
    for each, is_read in zip(formats, are_read, strict=True):
        if masses @ is_read == most and _is_most(is_read, masses):
            best.setdefault(tuple(column.parsed(parse_date, each)), (each, is_read))
    readings: list[Reading] = []
    for moments, (each, is_read) in best.items():
        zone = min({zone_of(moment) for moment in moments if moment}, key=str)
        is_lenient = bool(masses[~is_read].any())
        readings.append(Date(source, each, zone, is_lenient, is_ambiguous=len(best) > 1))
    return readings


def _durations(source: int, column: Column, masses: Array) -> list[Reading]:
    if not any(
        isinstance(value, timedelta) or ":" in str(value) or "day" in str(value)
        for value in column.values
    ):
        return []
    is_read = ~np.isnan(column.parsed(parse_duration))
    return [Duration(source, bool(masses[~is_read].any()))] if _is_most(is_read, masses) else []


def _phrases(
    source: int, column: Column, masses: Array, weights: Array, is_few: bool
) -> tuple[list[Reading], bool]:
    """Return the readings of the numbers that most values spell, and whether the rest is free."""

    def counts(mark: str) -> Array:
        return np.array([len(numbers) for numbers, _ in column.parsed(parse_phrase, mark)])

    mark = min(".,", key=lambda each: masses @ counts(each))
    if not (count := sum(_is_most(counts(mark) > j, masses) for j in range(_MOST_NUMBERS))):
        return [], True
    all_forms = [form for _, form in column.parsed(parse_phrase, mark)]
    distinct, codes = np.unique(all_forms, return_inverse=True)
    common = _common(distinct.tolist(), codes[column.places], weights)
    has_units = _is_most(np.isin(all_forms, common), masses)
    is_open = is_few or column.is_declared
    n_forms = len(set(compress(all_forms, masses * counts(mark))))
    is_free = count > 1 or not has_units
    is_lenient = bool(is_open or is_free or masses[counts(mark) == 0].any())
    has_one_form = n_forms == 1 and not is_open
    readings: list[Reading] = [
        Numerals(source, mark, count, common * has_units, is_lenient, has_one_form)
    ]
    if len(set(common) - {""}) > 1 and not is_few:
        readings.append(Forms(source, common, mark))
    return readings, is_free


def _common(levels: list, codes: Array, weights: Array) -> list:
    """Return the levels that get an indicator. That of one row teaches nothing, and is private."""
    masses = np.bincount(codes, weights, len(levels))
    is_common = np.bincount(codes, weights > 0, len(levels)) > 1
    if np.count_nonzero(masses) > _FEW_LEVELS + 1:  # the mean targets serve the rarer ones
        is_common &= masses > masses.sum() / (2 * _FEW_LEVELS)
    common = np.argsort(-masses * is_common, kind="stable")[: min(is_common.sum(), _FEW_LEVELS + 1)]
    return [levels[code] for code in np.sort(common)]
