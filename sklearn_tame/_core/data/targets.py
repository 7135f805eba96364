"""The one reader of y, for the search and for all that learns from labels.

Each column is read by itself. Text, booleans and categories are classes. Numbers with a fraction,
and dates, are a quantity. Whole numbers can be either, so they keep both readings.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri
from sklearn.utils import assert_all_finite

from sklearn_tame._core.data.labels import (
    is_automatic,
    read_labels,
    require_length,
    require_marker,
    without_marked,
)
from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.runtime.arrays import (
    Array,
    Data,
    centered,
    positions,
    positive_or,
    shares_of,
)
from sklearn_tame._core.runtime.memory import require_memory
from sklearn_tame._core.runtime.parameters import require_option

# Whole numbers may be classes if there are at most so many, or that many that count up from 0 or 1.
_MOST_VALUES = 50
_MOST_CODES = 1000
# Whole numbers that come as floats are mostly a quantity, so that reading is this much larger.
_FLOAT_LEAD = 3
# A quantity that follows its own ranks less closely than this is skewed, or has a mistyped value.
_SKEWED = 0.9
# This share of such a quantity's rows is drawn in at each end.
_TAIL = 0.002


class Output(NamedTuple):
    """One column of y."""

    kind: str  # "multiclass" or "continuous", which says how it is scored
    columns: slice  # of its first reading: the indicators of its classes, or one quantity
    has_classes: bool
    may_be_codes: bool  # its spare quantity counts up from 0 or 1, as encoded classes do
    amounts: Array | None  # at the labeled rows, as given but for their unit, if they are numbers


class Targets(NamedTuple):
    """Labels as numbers: indicator columns for classes, and a quantity in standard units.

    Where one reading could lose, a second follows in a spare column: the quantity of whole numbers,
    and the values of a skewed quantity, whose first reading is its ranks.
    """

    numbers: Array  # of the labeled rows
    matrix: Array  # an output that a row lacks has its mean there
    is_known: Array  # for each labeled row and each output
    outputs: list[Output]
    output_of_column: Array

    @property
    def kind(self) -> str:
        """What is scored, in scikit-learn's words. Several targets of both kinds are "mixed"."""
        kinds = {output.kind for output in self.outputs}
        return kinds.pop() if len(kinds) == 1 else "mixed"

    @property
    def n_primary(self) -> int:
        return int(self.outputs[-1].columns.stop)


def require_target_settings(unlabeled: Any, target_type: Any) -> None:
    require_marker(unlabeled)
    require_option("target_type", target_type, ["auto", "multiclass", "continuous"])


def read_targets(y: Data, unlabeled: Any, target_type: str, rows: Rows) -> Targets:
    require_target_settings(unlabeled, target_type)
    labels = read_labels(y, unlabeled)
    weights = rows.shares
    labels = labels.without(weights[require_length(labels.labeled, rows.n_rows)] == 0)

    def readings_of(j: int) -> tuple[bool, bool]:
        if target_type != "auto":
            return target_type == "multiclass", target_type == "continuous"
        return (True, False) if labels.is_category[j] else _may_be(labels.columns[j])

    readings = [readings_of(j) for j in range(len(labels.columns))]
    if is_automatic(unlabeled):
        labels = without_marked(labels, list(map(_is_scored_as_classes, labels.columns, readings)))
    numbers = np.flatnonzero(labels.labeled)
    primary = list[Array]()
    spare = dict[int, Array]()
    outputs = list[Output]()
    for j, (values, is_known) in enumerate(zip(labels.columns, labels.is_known.T, strict=True)):
        is_classes, is_quantity = readings[j]
        shares = weights[numbers[is_known]]
        shares = shares_of(shares)
        amounts = standardized(_amounts(values), shares)[:, None] if is_quantity else None
        parts = [_indicators(values)] if is_classes else []
        parts += [] if amounts is None else _quantity(amounts[:, 0], shares)
        parts = parts[: 1 if parts[0].shape[1] == 2 else 2]  # two classes are a quantity already
        first, *second = (_at_all_rows(part, is_known, shares) for part in parts)
        start = sum(part.shape[1] for part in primary)
        primary.append(first)
        is_continuous = not _is_scored_as_classes(values, readings[j])
        if second:
            spare[j] = second[0] * (_FLOAT_LEAD if is_classes and is_continuous else 1)
        outputs.append(
            Output(
                "continuous" if is_continuous else "multiclass",
                slice(start, start + first.shape[1]),
                is_classes,
                j in spare and is_classes and _count_up(np.unique(values)),
                None if amounts is None else _at_all_rows(amounts, is_known, shares)[:, 0],
            )
        )
    owners = np.repeat(positions(outputs), [part.shape[1] for part in primary])
    matrix = np.hstack([*primary, *spare.values()])
    return Targets(
        numbers, matrix, labels.is_known, outputs, np.r_[owners, list(spare)].astype(int)
    )


def standardized(values: Array, shares: Array) -> Array:
    offsets = centered(values, shares)
    sizes = np.sqrt(shares @ offsets**2)
    return offsets / positive_or(sizes)


def _may_be(values: Array) -> tuple[bool, bool]:
    """Return whether some values may be classes, and whether they may be a quantity."""
    if values.dtype.kind not in "fiu":
        return values.dtype.kind not in "mM", values.dtype.kind in "mM"
    assert_all_finite(values, input_name="y")
    levels = np.unique(values)
    if (levels != levels.round()).any():
        return False, True
    is_few = len(levels) <= _MOST_VALUES or (_count_up(levels) and 2 * len(levels) <= len(values))
    return is_few, bool((levels != -1).sum() > 2) or values.dtype.kind == "f"


def _is_scored_as_classes(values: Array, readings: tuple[bool, bool]) -> bool:
    """Of whole numbers that may be either, integers are classes first, and floats a quantity."""
    is_classes, is_quantity = readings
    return is_classes and (not is_quantity or values.dtype.kind in "iu")


def _count_up(levels: Array) -> bool:
    codes = levels[levels != -1]
    return bool(len(codes) and codes[0] in (0, 1) and np.ptp(codes) < len(codes) <= _MOST_CODES)


def _at_all_rows(values: Array, is_known: Array, shares: Array) -> Array:
    filled = np.tile(shares @ values, (len(is_known), 1))
    filled[is_known] = values
    return filled


def _indicators(values: Array) -> Array:
    classes, codes = np.unique(values, return_inverse=True)
    what = f"A y of {len(classes):,} classes"
    require_memory(4 * len(codes) * len(classes), what, "Leave out any column of names.")
    return codes[:, None] == positions(classes)


def _amounts(values: Array) -> Array:
    if values.dtype.kind in "mM":  # dates and durations
        values = values - values.min()
    elif values.dtype.kind not in "fiub":
        raise ValueError(f"target_type='continuous' needs numbers, and y holds {values[0]!r}.")
    assert_all_finite(values := values.astype(float), input_name="y")
    return values


def _quantity(values: Array, shares: Array) -> list[Array]:
    """Return one reading, or two if a few large values would decide everything."""
    levels, codes = np.unique(values, return_inverse=True)
    masses = np.bincount(codes, shares)
    ranks = np.cumsum(masses) - masses / 2
    by_rank = standardized(ndtri(ranks)[codes], shares)
    if len(levels) < 3 or shares @ (values * by_rank) > _SKEWED:
        return [values[:, None]]
    low, high = np.clip(np.searchsorted(ranks, [_TAIL, 1 - _TAIL]), 1, len(levels) - 2)
    low = low if masses[0] < 2 * masses[1] else 0  # many zeros are no tail
    return [by_rank[:, None], standardized(values.clip(levels[low], levels[high]), shares)[:, None]]
