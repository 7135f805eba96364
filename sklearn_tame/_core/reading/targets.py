"""The one reader of y, for the search and for all that learns from labels.

Each column is read by itself. Text, booleans and categories are classes, and numbers with a
fraction are a quantity. Whole numbers can be either, so the rows decide. Among the values of a
quantity, a row's nearest row of another value has a close one. Among classes it has any.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri
from sklearn.utils import assert_all_finite

from sklearn_tame._core.data.duplicates import merge_copies
from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.kernels.kernel import Kernel
from sklearn_tame._core.kernels.metric import Metric
from sklearn_tame._core.reading.labels import (
    is_automatic,
    is_marker,
    marked_classes,
    read_labels,
    require_length,
    require_marker,
)
from sklearn_tame._core.runtime.arrays import Array, Data, Matrix
from sklearn_tame._core.runtime.memory import require_memory
from sklearn_tame._core.runtime.parameters import require_option
from sklearn_tame._core.runtime.threads import SERIAL

# Up to this many whole numbers are classes or ratings. Fewer than four have no order to speak of.
_FEW_VALUES, _LEAST_RATINGS = 10, 4
_TELLING_ROWS = 1500
# Ratings overlap, so neighbors agree less than the first. Confusion follows the step this closely.
_MOST_AGREEMENT, _ORDERED = 0.7, 0.7
# Neighbors share a class at least this much more often than by chance.
_LEAST_AGREEMENT = 0.1
# The steps to rows of another class are at least this share of those between any two rows.
_UNORDERED = 0.85
# A quantity that follows its own ranks less closely than this is skewed, or has a mistyped value.
_SKEWED = 0.9
# This share of such a quantity's rows is drawn in at each end.
_TAIL = 0.002


class Targets(NamedTuple):
    """Labels as numbers: indicator columns for classes, and a quantity in standard units.

    Where one reading could lose, a second follows in spare columns: the classes of ratings, and
    the values of a skewed quantity, whose first reading is its ranks.
    """

    numbers: Array  # of the labeled rows
    matrix: Array
    class_columns: list[slice]
    n_primary: int

    @property
    def kind(self) -> str:
        """What was read, in scikit-learn's words. Several targets of both kinds are "mixed"."""
        n_indicators = sum(span.stop - span.start for span in self.class_columns)
        if n_indicators == self.n_primary:
            return "multiclass"
        return "mixed" if n_indicators else "continuous"

    @property
    def n_directions(self) -> int:
        return self.n_primary - len(self.class_columns)

    def primary(self) -> "Targets":
        return self._replace(matrix=self.matrix[:, : self.n_primary])


def require_target_settings(unlabeled: Any, target_type: Any) -> None:
    require_marker(unlabeled)
    require_option("target_type", target_type, ["auto", "multiclass", "continuous"])


def read_targets(
    y: Data,
    unlabeled: Any,
    target_type: str,
    rows: Rows,
    kernel: Kernel,
    encode: Callable[[Matrix], Matrix] | None = None,
) -> Targets:
    """Read y by the rule above. ``encode`` gives the rows that the kernel compares."""
    require_target_settings(unlabeled, target_type)
    labels, weights = read_labels(y, unlabeled), np.asarray(rows.probabilities())
    labels = labels.without(weights[require_length(labels.labeled, rows.n_rows)] == 0)
    numbers = np.flatnonzero(labels.labeled)
    distances = cache(partial(_distances, rows, numbers, kernel, encode))
    readings, is_marked = [], np.zeros(len(numbers), dtype=bool)
    for values, is_category in zip(labels.columns, labels.is_category, strict=True):
        may_be_marker = is_marker(values, -1) & is_automatic(unlabeled)
        reading = "multiclass" if is_category and target_type == "auto" else target_type
        if reading == "auto":
            reading = _guess(values, ~may_be_marker, distances)
        if reading != "continuous" and may_be_marker.any():
            is_marked |= marked_classes(values)
        readings.append(reading)
    numbers = numbers[~is_marked]
    shares = weights[numbers] / weights[numbers].sum()
    primary, spare, spans = list[Array](), list[Array](), []
    for values, reading in zip(labels.without(is_marked).columns, readings, strict=True):
        if reading == "multiclass":
            start = sum(part.shape[1] for part in primary)
            primary.append(_indicators(values))
            spans.append(slice(start, start + primary[-1].shape[1]))
        else:
            first, *second = _quantity(values, shares)
            primary.append(first)
            spare += [_indicators(values)] if reading == "ratings" else second
    n_primary = sum(part.shape[1] for part in primary)
    return Targets(numbers, np.hstack(primary + spare).astype(np.float64), spans, n_primary)


def standardized(values: Array, shares: Array) -> Array:
    offsets = values - shares @ values
    sizes = np.sqrt(shares @ offsets**2)
    return offsets / np.where(sizes > 0, sizes, 1)


def _indicators(values: Array) -> Array:
    classes, codes = np.unique(values, return_inverse=True)
    what = f"A y of {len(classes):,} classes"
    require_memory(2 * len(codes) * len(classes), what, "Leave out any column of names.")
    return codes[:, None] == np.arange(len(classes))


def _quantity(values: Array, shares: Array) -> list[Array]:
    """Return one reading, or two if a few large values would decide everything."""
    if values.dtype.kind in "mM":  # dates and durations
        values = values - values.min()
    elif values.dtype.kind not in "fiub":
        raise ValueError(f"target_type='continuous' needs numbers, and y holds {values[0]!r}.")
    assert_all_finite(values := values.astype(np.float64), input_name="y")
    levels, codes = np.unique(values, return_inverse=True)
    masses = np.bincount(codes, shares)
    ranks = np.cumsum(masses) - masses / 2
    plain, by_rank = standardized(values, shares), standardized(ndtri(ranks)[codes], shares)
    if len(levels) < 3 or shares @ (plain * by_rank) > _SKEWED:
        return [plain[:, None]]
    low, high = np.clip(np.searchsorted(ranks, [_TAIL, 1 - _TAIL]), 1, len(levels) - 2)
    low = low if masses[0] < 2 * masses[1] else 0  # many zeros are no tail
    return [by_rank[:, None], standardized(values.clip(levels[low], levels[high]), shares)[:, None]]


def _guess(values: Array, is_counted: Array, distances: Callable[[], tuple[Array, Array]]) -> str:
    """Return "multiclass", "continuous", or "ratings" for a few values that have an order."""
    if values.dtype.kind in "mM":
        return "continuous"
    if values.dtype.kind not in "fiu":
        return "multiclass"
    assert_all_finite(values, input_name="y")
    levels, counts = np.unique(values[is_counted], return_counts=True)
    if (levels != levels.round()).any():
        return "continuous"
    if len(levels) < _LEAST_RATINGS:
        return "multiclass"
    if len(levels) > _FEW_VALUES and (counts == 1).mean() > 0.5:
        return "continuous"
    places, apart = distances()
    is_kept = is_counted[places]
    codes = np.unique(values[places[is_kept]], return_inverse=True)[1]
    if codes.max(initial=0) < 2:
        return "multiclass"
    agreement, confusion = _neighbors_values(codes, apart[np.ix_(is_kept, is_kept)])
    shares = np.bincount(codes) / len(codes)
    expected = shares[:, None] * shares / (1 - shares[:, None]) * (1 - np.eye(len(shares)))
    steps = np.abs(np.subtract.outer(*[np.arange(len(shares))] * 2))
    if len(levels) <= _FEW_VALUES:
        pairs = np.triu_indices(len(shares), 1)
        lifts = np.sqrt((confusion + confusion.T)[pairs] / (expected + expected.T)[pairs])
        is_ordered = np.ptp(lifts) and np.corrcoef(-steps[pairs], lifts)[0, 1] > _ORDERED
        return "ratings" if is_ordered and agreement < _MOST_AGREEMENT else "multiclass"
    # Classes may be numbered in an order, as vowels are. Their indicators keep that order too.
    is_numbering = levels[0] in (0, 1) and np.ptp(levels) < len(levels) <= 2 * _FEW_VALUES
    if is_numbering and agreement > _MOST_AGREEMENT:
        return "multiclass"
    # Codes of classes are evenly spaced, and get the benefit of the doubt that few pairs leave.
    are_codes = np.ptp(levels) < 2 * len(levels) * np.diff(levels).min()
    least = min(_UNORDERED, 1 - 2 * np.linalg.norm(confusion)) if are_codes else _UNORDERED
    is_unordered = (confusion * steps).sum() > least * (expected * steps).sum()
    return "multiclass" if is_unordered and agreement > _LEAST_AGREEMENT else "continuous"


def _neighbors_values(codes: Array, apart: Array) -> tuple[float, Array]:
    """Compare each row's value with its nearest row's, and with the nearest other value.

    Return how often the first agrees, over chance and with each value counting alike, and the
    share of the rows for each pair of the second.
    """
    counts = np.bincount(codes)
    agreement = np.mean(np.bincount(codes, codes[apart.argmin(axis=1)] == codes) / counts)
    others = codes[np.where(codes[:, None] == codes, np.inf, apart).argmin(axis=1)]
    confusion = np.zeros((len(counts),) * 2)
    np.add.at(confusion, (codes, others), 1 / len(codes))
    return float((agreement * len(counts) - 1) / (len(counts) - 1)), confusion


def _distances(
    rows: Rows, numbers: Array, kernel: Kernel, encode: Callable[[Matrix], Matrix] | None
) -> tuple[Array, Array]:
    """Return some places in ``numbers`` of distinct rows, and how far apart those are."""
    places = np.sort(np.random.default_rng(0).permutation(len(numbers))[:_TELLING_ROWS])
    X = rows.take(numbers[places])
    first = merge_copies(X, np.ones(len(places))).first
    X, places = X[first] if encode is None else encode(X[first]), places[first]
    if kernel.is_precomputed:  # rows that are alike have alike entries
        apart = Metric()(X, X)
    elif kernel.has_metric:
        apart = kernel.with_metric_scales(rows, 0, SERIAL).row_metric(X, X)
    else:
        apart = kernel.distance_order_from(X, X)(X)
    np.fill_diagonal(apart, np.inf)
    return places, apart
