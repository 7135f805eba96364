"""Which readings a column gets: every one that applies. The learned weights choose among them."""

from collections import Counter
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np

from sklearn_tame._core.runtime.arrays import Array
from sklearn_tame._labels.tables.columns import Column
from sklearn_tame._labels.tables.learned import level_codes
from sklearn_tame._labels.tables.parsing import (
    DATE_FORMATS,
    ISO,
    parse_amount,
    parse_date,
    parse_duration,
    zone_of,
)
from sklearn_tame._labels.tables.readings import (
    Affixes,
    Boolean,
    Constant,
    Date,
    Duration,
    Fingerprint,
    Number,
    Order,
    Reading,
    Words,
)

# At most so many levels get an indicator. More also get a fingerprint and a mean target.
_FEW_LEVELS = 30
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
    level_masses = np.bincount(codes, weights, len(levels))
    if np.count_nonzero(level_masses) == 1:
        value = column.values[masses.argmax()]
        constant = Constant(
            source, None if value is None else str(column.spellings[masses.argmax()])
        )
        return Readings([constant], constant(column))
    masses *= [value is not None for value in column.values]
    n_levels = int(np.count_nonzero(level_masses))
    is_few = n_levels <= _FEW_LEVELS + (levels[0] is None)
    present = [value for value, mass in zip(column.values, masses, strict=True) if mass]
    is_typed = not (column.is_declared or any(isinstance(value, str) for value in present))
    if times := _dates(source, column, masses) or _durations(source, column, masses):
        return Readings(times, times[0](column).reshape(len(column), -1)[:, 0])
    if is_typed and all(isinstance(value, int | float) for value in present):
        is_boolean = all(
            isinstance(each, bool | np.bool_)
            for each in np.array(column.spellings, object)[masses > 0]
        )
        number = (Boolean if is_boolean else Number)(source)
        return Readings([number], number(column))
    fixed = _numbers(source, column, masses, is_few)
    if len(column.order):
        fixed = [Order(source, [str(each) for each in column.order])]
    repeats = 2 * n_levels < int(np.count_nonzero(weights))
    # Numbers that rarely repeat are measurements, and any others may be codes.
    has_many_levels = not is_few and (repeats or not fixed)
    has_sentences = not (is_few or fixed) and np.mean([" " in str(each) for each in present]) > 0.5
    if words := _common_words(column, levels, codes, level_masses, weights, is_few):
        fixed.insert(0 if is_few else len(fixed), Words(source, words))
    if not is_few and repeats:
        fixed.append(Fingerprint(source))
    fixed = fixed or [Constant(source)]
    return Readings(fixed, codes.astype(float), has_many_levels, bool(has_sentences))


def _is_most(is_read: Array | list[bool], masses: Array) -> bool:
    return bool(2 * (masses @ is_read) > masses.sum())


def _dates(source: int, column: Column, masses: Array) -> list[Reading]:
    """Return the format that reads the most rows, and any other that reads as many otherwise."""
    present = np.flatnonzero(masses)
    tried = [column.values[place] for place in present[:: 1 + len(present) // _TRIED]]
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


def _numbers(source: int, column: Column, masses: Array, is_few: bool) -> list[Reading]:
    """Return the numbers that most values spell, and any unusual text among them."""

    def is_read(mark: str) -> Array:
        return ~np.isnan([number for number, _ in column.parsed(parse_amount, mark)])

    mark = "," if any("," in str(value) for value in column.values) else "."
    mark = max(".", mark, key=lambda each: masses @ is_read(each))
    if not _is_most(is_read(mark), masses):
        return []
    affixes: Counter[str] = Counter()
    for (_, affix), mass in zip(column.parsed(parse_amount, mark), masses, strict=True):
        affixes[affix] += mass
    usual, *others = sorted(+affixes, key=lambda affix: (-affixes[affix], affix))
    is_lenient = bool(others or is_few or column.is_declared)
    number = Number(source, mark, usual, is_lenient)
    common = [
        affix for affix in others[:_FEW_LEVELS] if affixes[affix] >= masses.sum() / _FEW_LEVELS**2
    ]
    return [number, Affixes(source, common, mark)] if common and not is_few else [number]


def _common_words(
    column: Column,
    levels: list[str | None],
    codes: Array,
    masses: Array,
    weights: Array,
    is_few: bool,
) -> list[str]:
    """Return a spelling of each common level. One that only one row has teaches nothing."""
    least = weights[weights > 0].min() if len(levels) ** 2 > len(codes) else 0
    if not is_few:  # only those of at least half an even share, as the mean targets serve the rest
        least = max(2 * least, masses.sum() / (2 * _FEW_LEVELS))
    is_common = (masses > least) & [level is not None for level in levels]
    common = np.argsort(-masses * is_common, kind="stable")[: min(is_common.sum(), _FEW_LEVELS)]
    rows = np.unique(codes, return_index=True)[1]
    spellings = [column.spellings[column.places[rows[level]]] for level in np.sort(common)]
    return [
        each.decode(errors="replace") if isinstance(each, bytes) else str(each)
        for each in spellings
    ]
