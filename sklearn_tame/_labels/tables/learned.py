"""Readings that learn from the targets. A training row gets those of the other blocks of rows.

One that predicts no better than chance is dropped. Its noise would be scaled up to standard units,
and new rows could then lie far out.
"""

import re
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.feature_extraction import FeatureHasher
from sklearn.linear_model import ridge_regression

from sklearn_tame._core.runtime.arrays import (
    EPSILON,
    Array,
    as_double,
    centered,
    codes_of,
    entry_rows,
    group_means,
    group_sums,
    row_counts,
)
from sklearn_tame._core.runtime.records import record
from sklearn_tame._labels.chance import beats_chance
from sklearn_tame._labels.tables.columns import Column
from sklearn_tame._labels.tables.parsing import Value
from sklearn_tame._labels.tables.readings import DAY, RARE, Date, Reading, Words

# A reading follows at most this many combinations of the targets.
_MOST_TARGETS = 6
_HASHES = 2**16
# For sentences of length 1, this is the penalty that scikit-learn's Ridge takes by default.
_WORD_PENALTY = 1.0
_LETTER_RUNS = re.compile(r"(?=(([^\W\d]{2})[^\W\d]?))")


class Labeled(NamedTuple):
    """The rows that have a label."""

    numbers: Array
    Y: Array  # centered
    weights: Array  # whose mean is 1
    blocks: Array


@record
class Means(Reading):
    """Each level's mean target, drawn towards 0 the fewer its rows are. A day can be a level."""

    keys: list[str | None]
    means: Array
    dates: Date | None = None
    matching: str = "loose"

    kind = "means"
    label = "mean target"

    @property
    def width(self) -> int:
        return self.means.shape[1]

    def __call__(self, column: Column) -> Array:
        codes = np.nan_to_num(self._words(_levels_of(column, self.dates)), nan=RARE).astype(int)
        return np.where(codes[:, None] == RARE, 0, self.means[codes])

    @cached_property
    def _words(self) -> Words:
        return Words(self.source, self.keys, matching=self.matching)


@record
class Sentences(Reading):
    """The targets as a ridge regression predicts them from the hashed pieces of a text."""

    coefficients: sp.csr_array
    reads_letters: bool = False  # as well as words

    kind = "sentences"
    label = "text"

    @property
    def width(self) -> int:
        return int(self.coefficients.shape[0])

    def __call__(self, column: Column) -> Array:
        return (_piece_counts(column, self.reads_letters) @ self._by_hash)[column.places]

    @cached_property
    def _by_hash(self) -> Array:
        return as_double(self.coefficients.T.toarray("C"))


def level_codes(column: Column) -> tuple[list[str | None], Array]:
    """Return the distinct levels, in an order of their own, and each row's place among them."""
    levels = sorted(set(column.levels), key=repr)
    codes = {level: code for code, level in enumerate(levels)}
    return levels, np.array([codes[level] for level in column.levels])[column.places]


def matching_of(column: Column) -> str:
    return "text" if any(isinstance(each, str) for each in column.spellings) else "loose"


def learn_means(
    source: int, column: Column, dates: Date | None, labeled: Labeled
) -> tuple[Means, Array] | None:
    """Return the reading and its left-out values, unless the levels tell nothing."""
    column = _levels_of(column, dates)
    levels, codes = level_codes(column)
    codes = codes[labeled.numbers]
    _, Y, weights, blocks = labeled
    if not np.isfinite(prior := _prior_weight(codes, Y, weights)):
        return None

    def means_of(shares: Array) -> Array:
        sums = group_sums(codes, len(levels), shares, centered(Y, shares))
        means = sums / (np.bincount(codes, shares, len(levels)) + prior)[:, None]
        # The level of one row is not kept: it would give away that row's text and its label.
        return means * (np.bincount(codes, shares > 0, len(levels)) > 1)[:, None]

    means = means_of(weights)
    left_out = np.empty(Y.shape)
    for block in range(blocks.max() + 1):
        left_out[blocks == block] = means_of(weights * (blocks != block))[codes[blocks == block]]
    axes = _telling_axes(left_out, labeled)
    kept = np.flatnonzero(means.any(axis=1))
    if not (len(kept) and axes.size):
        return None
    keys = [levels[code] for code in kept]
    means = (means[kept] @ axes).astype(np.float32)
    return Means(source, keys, means, dates, matching_of(column)), left_out @ axes


def learn_sentences(
    source: int, column: Column, labeled: Labeled
) -> tuple[Sentences, Array] | None:
    """Return the reading and its left-out values, unless the words tell nothing."""
    numbers, Y, weights, blocks = labeled
    counts = _piece_counts(column, reads_letters=True)[column.places[numbers]]
    used = np.unique(counts.indices)
    counts = counts[:, used]

    def coefficients_of(shares: Array) -> Array:
        targets = centered(Y, shares)
        found = ridge_regression(
            counts, targets, _WORD_PENALTY, sample_weight=shares, solver="lsqr"
        )
        return found.reshape(Y.shape[1], -1).T

    left_out = np.empty(Y.shape)
    for block in range(blocks.max() + 1):
        left_out[blocks == block] = counts[blocks == block] @ coefficients_of(
            weights * (blocks != block)
        )
    if not (axes := _telling_axes(left_out, labeled)).size:
        return None
    coefficients = np.zeros((axes.shape[1], _HASHES), dtype=np.float32)
    coefficients[:, used] = (coefficients_of(weights) @ axes).T
    return Sentences(source, sp.csr_array(coefficients), reads_letters=True), left_out @ axes


def _levels_of(column: Column, dates: Date | None) -> Column:
    if dates is None:
        return column
    return Column(column.name, (dates.seconds(column) // DAY)[column.places])


def _piece_counts(column: Column, reads_letters: bool) -> sp.csr_array:
    """Hash each value's words and, for text with no spaces, its runs of two or three letters."""

    def pieces(value: Value) -> list[str]:
        text = value if isinstance(value, str) else ""
        runs = _LETTER_RUNS.findall(text) if reads_letters else []
        return [*re.findall(r"\w+", text.lower()), *chain.from_iterable(runs)]

    hashed = FeatureHasher(_HASHES, input_type="string").transform(map(pieces, column.values))
    hashed.data = row_counts(hashed)[entry_rows(hashed)] ** -0.5
    return hashed


def _prior_weight(codes: Array, Y: Array, weights: Array) -> float:
    """Return the variance within the levels over that between them, by analysis of variance."""
    codes = codes_of(codes)
    masses = np.bincount(codes, weights)
    size = weights.sum()
    if not 1 < len(masses) < len(codes):
        return np.inf
    means = group_means(codes, Y, weights)
    within = weights @ ((Y - means[codes]) ** 2).sum(axis=1) / (size - len(masses))
    between = masses @ (means**2).sum(axis=1) - (len(masses) - 1) * within
    between /= size - masses @ masses / size
    return max(within / between, EPSILON) if between > 0 else np.inf


def _telling_axes(values: Array, labeled: Labeled) -> Array:
    variances, axes = np.linalg.eigh(values.T @ values)
    count = np.count_nonzero(variances > np.sqrt(EPSILON) * variances[-1])
    axes = axes[:, ::-1][:, : min(count, _MOST_TARGETS)]
    tells = [
        beats_chance(values @ axis, labeled.Y @ axis, labeled.weights) for axis in axes.T[..., None]
    ]
    return axes[:, tells]
