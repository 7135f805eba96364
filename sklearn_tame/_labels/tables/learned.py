"""Readings that learn from the targets. A training row gets those of the other blocks of rows.

One that predicts no better than chance is dropped. Its noise would be scaled up to standard units,
and new rows could then lie far out.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import ridge_regression

from sklearn_tame._core.runtime.arrays import Array, group_sums
from sklearn_tame._labels.chance import beats_chance
from sklearn_tame._labels.tables.columns import Column
from sklearn_tame._labels.tables.parsing import level_key
from sklearn_tame._labels.tables.readings import DAY, Date, Reading

# A reading follows at most this many combinations of the targets.
_MOST_TARGETS = 6
_HASHES = 2**16
# For sentences of length 1, this is the penalty that scikit-learn's Ridge takes by default.
_WORD_PENALTY = 1.0


class Labeled(NamedTuple):
    """The rows that have a label."""

    numbers: Array
    Y: Array  # centered
    weights: Array  # whose mean is 1
    blocks: Array


@dataclass(frozen=True)
class Means(Reading):
    """Each level's mean target, drawn towards 0 the fewer its rows are. A day can be a level."""

    keys: list[str]
    means: Array
    dates: Date | None = None

    kind, label = "means", "mean target"

    @property
    def width(self) -> int:
        return self.means.shape[1]

    def __call__(self, column: Column) -> Array:
        places = [self._places.get(key, -1) for key in _keys(column, self.dates)]
        means = np.where(np.array(places)[:, None] >= 0, self.means[places], 0)
        return means[column.places]

    @cached_property
    def _places(self) -> dict[str | None, int]:
        return {key: place for place, key in enumerate(self.keys)}


@dataclass(frozen=True)
class Sentences(Reading):
    """The targets as a ridge regression predicts them from the words of a text."""

    coefficients: sp.csr_array

    kind, label = "sentences", "text"

    @property
    def width(self) -> int:
        return int(self.coefficients.shape[0])

    def __call__(self, column: Column) -> Array:
        return (self.coefficients @ _word_counts(column).T).toarray().T[column.places]


def level_codes(column: Column, dates: Date | None = None) -> tuple[list[str | None], Array]:
    """Return the distinct levels, in an order of their own, and each row's place among them."""
    keys = _keys(column, dates)
    levels = sorted(set(keys), key=lambda key: key or "")
    places = {key: place for place, key in enumerate(levels)}
    return levels, np.array([places[key] for key in keys])[column.places]


def learn_means(
    source: int, column: Column, dates: Date | None, labeled: Labeled
) -> tuple[Means, Array] | None:
    """Return the reading and its left-out values, unless the levels tell nothing."""
    levels, codes = level_codes(column, dates)
    codes, (_, Y, weights, blocks) = codes[labeled.numbers], labeled
    if not np.isfinite(prior := _prior_weight(codes, Y, weights)):
        return None

    def means_of(shares: Array) -> Array:
        sums = group_sums(codes, len(levels), shares, Y - np.average(Y, 0, shares))
        means = sums / (np.bincount(codes, shares, len(levels)) + prior)[:, None]
        return means * np.array([key is not None for key in levels])[:, None]

    means, left_out = means_of(weights), np.empty(Y.shape)
    for block in range(blocks.max() + 1):
        left_out[blocks == block] = means_of(weights * (blocks != block))[codes[blocks == block]]
    axes, kept = _telling_axes(left_out, labeled), np.flatnonzero(means.any(axis=1))
    if not (len(kept) and axes.size):
        return None
    keys = [str(levels[place]) for place in kept]
    return Means(source, keys, (means[kept] @ axes).astype(np.float32), dates), left_out @ axes


def learn_sentences(
    source: int, column: Column, labeled: Labeled
) -> tuple[Sentences, Array] | None:
    """Return the reading and its left-out values, unless the words tell nothing."""
    counts, (_, Y, weights, blocks) = _word_counts(column)[column.places[labeled.numbers]], labeled
    used = np.unique(counts.indices)
    counts = counts[:, used]

    def coefficients_of(shares: Array) -> Array:
        targets = Y - np.average(Y, 0, shares)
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
    return Sentences(source, sp.csr_array(coefficients)), left_out @ axes


def _keys(column: Column, dates: Date | None) -> list[str | None]:
    if dates is None:
        return column.parsed(level_key)
    return [f"{day:.0f}" if day == day else None for day in dates.seconds(column) // DAY]


def _word_counts(column: Column) -> sp.csr_matrix:
    texts = [value if isinstance(value, str) else "" for value in column.values]
    return HashingVectorizer(n_features=_HASHES, token_pattern=r"\w+", binary=True).transform(texts)


def _prior_weight(codes: Array, Y: Array, weights: Array) -> float:
    """Return the variance within the levels over that between them, by analysis of variance."""
    codes = np.unique(codes, return_inverse=True)[1]
    masses, size = np.bincount(codes, weights), weights.sum()
    if not 1 < len(masses) < len(codes):
        return np.inf
    means = group_sums(codes, len(masses), weights / masses[codes], Y)
    within = weights @ ((Y - means[codes]) ** 2).sum(axis=1) / (size - len(masses))
    between = masses @ (means**2).sum(axis=1) - (len(masses) - 1) * within
    between /= size - masses @ masses / size
    return max(within / between, np.finfo(float).eps) if between > 0 else np.inf


def _telling_axes(values: Array, labeled: Labeled) -> Array:
    variances, axes = np.linalg.eigh(values.T @ values)
    count = np.count_nonzero(variances > np.sqrt(np.finfo(float).eps) * variances[-1])
    axes = axes[:, ::-1][:, : min(count, _MOST_TARGETS)]
    tells = [
        beats_chance(values @ axis, labeled.Y @ axis, labeled.weights) for axis in axes.T[..., None]
    ]
    return axes[:, tells]
