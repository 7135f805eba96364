"""The dimension of the data, and the range of distances over which it holds.

On a k-dimensional manifold with noise, the squared distance to the r-th neighbour is
noise^2 + c r^(2/k). Differences between the ranks r, 2r and 4r cancel the noise and give k.
"""

from typing import NamedTuple

import numpy as np

from sklearn_tame._bandwidth.survey import Survey
from sklearn_tame._typing import Array

_HIGHEST_DIMENSION = 50


class Shape(NamedTuple):
    """What the survey says about the manifold."""

    dimension: int
    finest: float  # the dimension among the nearest neighbours, where noise counts too
    spacing: float  # the distance to the 10th neighbour in all the data, without noise
    noise: float  # the distance between two noisy copies of a point
    reach: float  # the distance at which another fold of the manifold comes into view


def find_shape(survey: Survey, dimension: int | None = None) -> Shape:
    """Read the shape off the survey. A known dimension replaces the estimate."""
    estimates = _dimensions(survey.squares)
    if not len(estimates):  # a handful of points
        return Shape(dimension or 1, 1.0, survey.tenth, 0.0, np.inf)
    # Larger neighbourhoods feel the boundary, which lowers the estimates.
    small = (survey.ranks[4:] <= survey.size / 10) & (survey.squares[4:] <= survey.spread**2 / 5)
    local = estimates[: max(1, int(small.sum()))]
    finest = float(np.median(local[:3]))
    if dimension is None:
        # Noise makes the finest scales look solid. Then the manifold shows at a coarser one.
        guess = local.min() if local.min() < 0.7 * finest else finest
        # The steps of a lattice upset differences. Plain ratios, which ignore noise, bracket it.
        ratios = (survey.squares[4:] / survey.squares[:-4])[: len(local)]
        plain = 4 / np.maximum(np.log2(ratios), 4 / _HIGHEST_DIMENSION)
        dimension = max(1, round(np.clip(guess, plain.min(), 1.15 * plain.max())))
    if local[:4].min() < 0.55 * dimension:  # a lattice, whose steps are neither noise nor folds
        spacing = survey.tenth * (survey.size / survey.n_distinct) ** (1 / dimension)
        return Shape(dimension, finest, spacing, 0.0, np.inf)

    at = int(np.argmax(local <= max(dimension + 0.3, local.min())))
    inner, outer = survey.squares[at], survey.squares[at + 4]
    growth = (survey.ranks[at + 4] / survey.ranks[at]) ** (2 / dimension)
    clean = min(inner, (outer - inner) / (growth - 1)) or inner
    share = 10 * survey.size / (survey.ranks[at] * survey.n_distinct)
    folds = at + np.flatnonzero(estimates[at:] > max(dimension, local[at]) + 0.6)
    return Shape(
        dimension,
        finest,
        spacing=float(np.sqrt(clean) * share ** (1 / dimension)),
        noise=float(np.sqrt(inner - clean)),
        reach=float(np.sqrt(survey.squares[folds[0] + 2])) if len(folds) else np.inf,
    )


def _dimensions(squares: Array) -> Array:
    """Return an estimate for each three ranks r, 2r and 4r."""
    steps = np.maximum(squares[2:] - squares[:-2], 1e-9 * squares[2:])
    return 2 / np.maximum(np.log2(steps[2:] / steps[:-2]), 2 / _HIGHEST_DIMENSION)
