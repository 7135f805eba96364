"""The coordinates in which the kernel measures rows: in like units, and each with a weight."""

from collections.abc import Callable
from dataclasses import field, replace
from typing import Self

import numpy as np
import scipy.sparse as sp

from sklearn_tame._core.data.rows import Rows, Sample
from sklearn_tame._core.data.targets import standardized
from sklearn_tame._core.runtime.arrays import (
    Array,
    Matrix,
    as_double,
    dense,
    diagonal,
    positive_or,
    variances,
)
from sklearn_tame._core.runtime.records import record
from sklearn_tame._labels.regression.horizon import Horizon, mean_answer
from sklearn_tame._labels.tables.readings import RARE
from sklearn_tame._labels.tables.table import Table

# A number's scale is linear between at most so many of its quantiles.
_KNOTS = 48
# An even indicator has a spread of 1 / 2, so this gives it that of a number.
_INDICATOR = 2.0
# Wider rows of numbers are images, text or genes, for which a scale each would cost too much.
_WIDEST_TABLE = 1000


@record
class Coordinates:
    """With no scales and no indicators, the features as they are. Its fields are stored."""

    weights: Array  # one a coordinate: the scales first, then the indicators
    n_features: int
    middle: Array | float = 0.0  # where a gap lies, if the features are as they are
    # For each number, rows of knots and of their coordinates. A gap lies at the median.
    scales: dict[int, Array] = field(default_factory=dict)
    # The feature and the value of each indicator: the code of a word, or NaN for a gap.
    indicators: Array = field(default_factory=lambda: np.empty((2, 0)))
    horizons: list[Horizon] = field(default_factory=list)

    @classmethod
    def as_given(cls, sample: Sample, rows: Rows) -> Self:
        """Keep the features' own units. One that never varies has no say."""
        X, weights, _ = sample
        is_held = rows.is_sparse and sp.issparse(rows.X)  # a sample would miss its rare features
        varies = _ranges(rows.X if is_held else X) > 0
        return cls(1.0 * (varies | ~varies.any()), X.shape[1], weights @ X / weights.sum())

    def in_like_units(self, sample: Sample) -> Self:
        """Give each feature a spread of 1 or, if they are sparse, a range of 1."""
        sizes = _ranges(sample.X) if sp.issparse(sample.X) else np.sqrt(variances(*sample[:2]))
        return replace(self, weights=self.weights / positive_or(sizes, sizes.max() or 1))

    @classmethod
    def of_table(cls, sample: Sample, word_counts: dict[int, int]) -> Self:
        """Put each number in standard units, and give each word and each gap an indicator."""
        X = dense(sample.X)
        scales = {}
        indicators = list[tuple[float, float]]()
        for j, values in enumerate(X.T):
            is_gap = np.isnan(values)
            if j in word_counts:
                codes = [RARE] * bool((values == RARE).any()) + list(range(word_counts[j]))
                indicators += [(j, code) for code in codes or [RARE]]
            else:
                scales[j] = _scale(values[~is_gap], sample.weights[~is_gap])
            indicators += [(j, np.nan)] * bool(is_gap.any() and not is_gap.all())
        weights = np.repeat([1, _INDICATOR], [len(scales), len(indicators)])
        return cls(weights, X.shape[1], 0.0, scales, np.reshape(indicators, (-1, 2)).T)

    @property
    def is_table(self) -> bool:
        return bool(self.scales or self.indicators.size)

    @property
    def sources(self) -> Array:
        """The feature from which each coordinate comes."""
        if not self.is_table:
            return np.arange(self.n_features)
        return np.r_[list(self.scales), self.indicators[0]].astype(np.intp)

    def with_horizons(
        self, table: Table, rows: Rows, sample: Sample, function: Callable[..., Array]
    ) -> Self:
        """Prepare a fitted function of the coordinates for dates beyond those of some rows."""
        horizons = []
        for feature, drifting in table.drifts(rows.X):
            X = sample.X[~np.isnan(sample.X[:, feature])]
            for sign in (1, -1) if len(X) > 1 else ():
                end = np.nanmax(sign * rows.X[:, feature][rows.probabilities() > 0])
                donors = self.stored(X[np.lexsort([*X.T, -sign * X[:, feature]])])
                horizon = Horizon(feature, sign, end, np.isin(self.sources, drifting), donors)
                horizons.append(horizon.narrowed(function))
        return replace(self, horizons=horizons)

    def __call__(self, X: Matrix) -> Matrix:
        return weighted(self.unweighted(X), self.weights)

    def stored(self, X: Matrix) -> Matrix:
        """Return coordinates that a model keeps. Standard units need only single precision."""
        return self(X).astype(np.float32) if self.is_table else self(X)

    def unweighted(self, X: Matrix) -> Matrix:
        if not self.is_table:
            has_gaps = not sp.issparse(X) and np.isnan(X.sum())
            return np.where(np.isnan(X), self.middle, X) if has_gaps else X
        X = as_double(dense(X))
        numbers = [_on_scale(X[:, j], *scale) for j, scale in self.scales.items()]
        cells = X[:, self.indicators[0].astype(np.intp)]
        values = self.indicators[1]
        return np.column_stack([*numbers, (cells == values) | (np.isnan(cells) & np.isnan(values))])

    def inverse(self, Z: Array) -> Array:
        """Return the features whose coordinates are nearest. A number never comes back as a gap."""
        Z = Z / positive_or(self.weights)
        if not self.is_table:
            return np.where(self.weights > 0, Z, self.middle)
        X = np.empty((len(Z), self.n_features))
        for column, (j, (knots, heights)) in zip(Z.T, self.scales.items(), strict=False):
            X[:, j] = np.interp(column, heights, knots)
        shares = Z[:, len(self.scales) :]
        features, values = self.indicators
        for j in set(features.astype(np.intp)) - self.scales.keys():
            X[:, j] = values[features == j][shares[:, features == j].argmax(axis=1)]
        return X


def starts(sample: Sample, rows: Rows, word_counts: dict[int, int]) -> list[Coordinates]:
    """Return the coordinates to start from: the features as they are, and in like units."""
    if word_counts or (not sp.issparse(sample.X) and np.isnan(sample.X).any()):
        return [Coordinates.of_table(sample, word_counts)]
    as_given = Coordinates.as_given(sample, rows)
    is_wide = sample.X.shape[1] > _WIDEST_TABLE
    return [
        as_given,
        as_given.in_like_units(sample) if is_wide else Coordinates.of_table(sample, {}),
    ]


def share_one_unit(sample: Sample) -> bool:
    """Whether the features look like pixels, words, positions or principal components.

    The spread of the first three lies in many features, and the last are sorted and uncorrelated.
    This is only where the labels start from.
    """
    spreads = variances(sample.X, sample.weights)
    if sp.issparse(sample.X) and sample.X.shape[1] > _WIDEST_TABLE:
        return True
    X = sample.X[:, spreads > 0]
    spreads = spreads[spreads > 0] / (spreads.max() or 1)
    if len(spreads) < 2 or spreads.sum() ** 2 / (spreads @ spreads) - 1 >= (len(spreads) - 1) / 4:
        return True
    leading = np.corrcoef(dense(X[:, :10]).T) - np.eye(min(10, len(spreads)))
    is_sorted = (spreads[1:] < 1.5 * spreads[:-1]).all()
    return bool(is_sorted and np.abs(leading).max() < 0.1 + 3 / np.sqrt(X.shape[0]))


def _ranges(X: Matrix) -> Array:
    return np.ravel(dense(X.max(axis=0) - X.min(axis=0)))


def in_coordinates(
    coordinates: Coordinates | None, function: Callable[..., Array], X: Matrix
) -> Array:
    """Apply a function of coordinates to rows of features."""
    if coordinates is None:
        return function(X)
    values = function(Z := coordinates(X))
    are_past = [horizon.is_passed(X) for horizon in coordinates.horizons]
    if len(beyond := np.flatnonzero(np.any(are_past, axis=0))):
        copies = Z[beyond, None]
        for horizon, is_past in zip(coordinates.horizons, are_past, strict=True):
            is_taken = is_past[beyond, None, None] & horizon.is_borrowed
            copies = np.where(is_taken, horizon.borrow(Z[beyond]), copies)
        values[beyond] = mean_answer(function, copies)
    return values


def weighted(Z: Matrix, weights: Array) -> Matrix:
    return Z @ diagonal(weights) if sp.issparse(Z) else Z * weights


def _scale(values: Array, weights: Array) -> Array:
    """Average the standard score and the standardized rank, which no tail can squeeze."""
    levels, places = np.unique(values, return_inverse=True)
    if len(levels) < 2:
        return np.array([levels[:1] if len(levels) else [0.0], [0.0]])
    masses = np.bincount(places, weights) / weights.sum()
    ranks = np.cumsum(masses) - masses / 2
    offsets = (levels - levels[0]) / (levels[-1] - levels[0])  # their squares cannot overflow
    heights = standardized(standardized(offsets, masses) + standardized(ranks, masses), masses)
    heights -= np.interp(0.5, ranks, heights)
    # An irrational offset keeps rounding from deciding which level a quantile falls on.
    knots = np.unique(np.searchsorted(ranks, np.linspace(0, 1, _KNOTS) - np.pi * 1e-9))
    knots = np.union1d(knots.clip(max=len(levels) - 1), [len(levels) - 1])
    return np.stack([levels[knots], heights[knots]])


def _on_scale(values: Array, knots: Array, heights: Array) -> Array:
    slope = (heights[-1] - heights[0]) / (knots[-1] - knots[0]) if len(knots) > 1 else 0.0
    # Beyond the knots the scale flattens, so a wild value leaves the other features a say.
    beyond = np.arcsinh(slope * (values - values.clip(knots[0], knots[-1])))
    return np.where(np.isnan(values), 0, np.interp(values, knots, heights) + beyond)
