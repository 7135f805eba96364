"""The coordinates in which the kernel measures rows: in like units, and each with a weight."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import scipy.sparse as sp

from sklearn_tame._core.data.rows import Sample
from sklearn_tame._core.reading.targets import standardized
from sklearn_tame._core.runtime.arrays import Array, Matrix, dense, diagonal
from sklearn_tame._core.runtime.threads import Workers
from sklearn_tame._tables.frames import RARE

# A number's scale is linear between at most so many of its quantiles.
_KNOTS = 48
# An even indicator has a spread of 1 / 2, so this gives it that of a number.
_INDICATOR = 2.0


@dataclass(frozen=True)
class Coordinates:
    """With no scales and no indicators, the features as they are. Its fields are stored."""

    weights: Array  # one a coordinate: the scales first, then the indicators
    n_features: int
    middle: Array | float = 0.0  # where a gap lies, if the features are as they are
    # For each number, rows of knots and of their coordinates. A gap lies at the median.
    scales: dict[int, Array] = field(default_factory=dict)
    # The feature and the value of each indicator: the code of a word, or NaN for a gap.
    indicators: Array = field(default_factory=lambda: np.empty((2, 0)))

    @classmethod
    def as_given(cls, sample: Sample) -> Self:
        X, weights, _ = sample
        return cls(np.ones(X.shape[1]), X.shape[1], weights @ X / weights.sum())

    @classmethod
    def of_table(cls, sample: Sample, words: dict[int, Array]) -> Self:
        """Put each number in standard units, and give each word and each gap an indicator."""
        X, scales, indicators = dense(sample.X), {}, list[tuple[float, float]]()
        for j, values in enumerate(X.T):
            is_gap = np.isnan(values)
            if j in words:
                codes = [RARE] * bool((values == RARE).any()) + list(range(len(words[j])))
                indicators += [(j, code) for code in codes or [RARE]]
            else:
                scales[j] = _scale(values[~is_gap], sample.weights[~is_gap])
            indicators += [(j, np.nan)] * bool(is_gap.any())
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

    def with_weights(self, weights: Array) -> Self:
        return replace(self, weights=weights)

    def __call__(self, X: Matrix) -> Matrix:
        return weighted(self.unweighted(X), self.weights)

    def unweighted(self, X: Matrix) -> Matrix:
        if not self.is_table:
            has_gaps = not sp.issparse(X) and np.isnan(X.sum())
            return np.where(np.isnan(X), self.middle, X) if has_gaps else X
        X = dense(X).astype(np.float64, copy=False)
        numbers = [_on_scale(X[:, j], *scale) for j, scale in self.scales.items()]
        cells, values = X[:, self.indicators[0].astype(np.intp)], self.indicators[1]
        return np.column_stack([*numbers, (cells == values) | (np.isnan(cells) & np.isnan(values))])

    def inverse(self, Z: Array) -> Array:
        """Return the features whose coordinates are nearest. A number never comes back as a gap."""
        Z = Z / self.weights
        if not self.is_table:
            return Z
        X = np.empty((len(Z), self.n_features))
        for column, (j, (knots, heights)) in zip(Z.T, self.scales.items(), strict=False):
            X[:, j] = np.interp(column, heights, knots)
        shares, (features, values) = Z[:, len(self.scales) :], self.indicators
        for j in set(features.astype(np.intp)) - self.scales.keys():
            X[:, j] = values[features == j][shares[:, features == j].argmax(axis=1)]
        return X


def in_coordinates(
    coordinates: Coordinates | None, function: Callable[..., Array], X: Matrix, workers: Workers
) -> Array:
    """Apply a function of coordinates to rows of features."""
    return function(X if coordinates is None else coordinates(X), workers)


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
