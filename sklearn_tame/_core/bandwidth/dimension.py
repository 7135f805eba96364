"""The dimension of the data, and the range of distances over which it holds.

On a k-dimensional manifold with noise, the squared distance to the r-th neighbour is
noise^2 + c r^(2/k). Differences between the ranks r, 2r and 4r cancel the noise and give k.
"""

from typing import NamedTuple

import numpy as np

from sklearn_tame._core.bandwidth.distances import NeighborDistances
from sklearn_tame._core.graph.copies import DEPTH
from sklearn_tame._core.runtime.arrays import Array, median

_HIGHEST_DIMENSION = 50
# Neighborhoods above these shares of the rows, and of the squared spread, feel the boundary.
_LOCAL_ROWS = 0.1
_LOCAL_SQUARES = 0.2
# An estimate that falls to this share of the finest one shows noise, and to that one a lattice.
_NOISE_DROP = 0.7
_LATTICE_DROP = 0.55
# Plain ratios of distances read low by up to this factor.
_PLAIN_BIAS = 1.15
# An estimate this close to the dimension shows the manifold, and one this far above another fold.
_CLOSE = 0.3
_FOLD_RISE = 0.6


class ManifoldShape(NamedTuple):
    """What the distances say about the manifold."""

    dimension: int
    finest: float  # the dimension among the nearest neighbours, where noise counts too
    spacing: float  # the distance to the 10th neighbour in all the data, without noise
    noise: float  # the distance between two noisy copies of a point
    fold_distance: float  # the distance at which another fold of the manifold comes into view


def find_shape(distances: NeighborDistances, dimension: int | None = None) -> ManifoldShape:
    """Read the shape off the distances. A known dimension replaces the estimate."""
    estimates = _dimensions(distances.squares)
    if not len(estimates):  # a handful of points
        return ManifoldShape(dimension or 1, 1.0, distances.tenth, 0.0, np.inf)
    small = (distances.ranks[4:] <= _LOCAL_ROWS * distances.size) & (
        distances.squares[4:] <= _LOCAL_SQUARES * distances.spread**2
    )
    local = estimates[: max(1, int(small.sum()))]
    finest = median(local[:3])
    if local.min() < _NOISE_DROP * finest:  # it drops too where a separate piece runs out of rows
        pieces = distances.graph().pieces(DEPTH)
        is_inside = 2 * distances.ranks[4:] < median(np.bincount(pieces)[pieces])
        local = local[: max(3, int(is_inside.sum()))]
    if dimension is None:
        # Noise makes the finest scales look solid. Then the manifold shows at a coarser one.
        guess = local.min() if local.min() < _NOISE_DROP * finest else finest
        # The steps of a lattice upset differences. Plain ratios, which ignore noise, bracket it.
        ratios = (distances.squares[4:] / distances.squares[:-4])[: len(local)]
        plain = 4 / np.maximum(np.log2(ratios), 4 / _HIGHEST_DIMENSION)
        dimension = max(1, round(np.clip(guess, plain.min(), _PLAIN_BIAS * plain.max())))
    if (
        local[:4].min() < _LATTICE_DROP * dimension
    ):  # a lattice, whose steps are neither noise nor folds
        spacing = distances.tenth * (distances.size / distances.n_distinct) ** (1 / dimension)
        return ManifoldShape(dimension, finest, spacing, 0.0, np.inf)

    at = int(np.argmax(local <= max(dimension + _CLOSE, local.min())))
    inner = distances.squares[at]
    outer = distances.squares[at + 4]
    growth = (distances.ranks[at + 4] / distances.ranks[at]) ** (2 / dimension)
    clean = min(inner, (outer - inner) / (growth - 1)) or inner
    share = 10 * distances.size / (distances.ranks[at] * distances.n_distinct)
    folds = at + np.flatnonzero(estimates[at:] > max(dimension, local[at]) + _FOLD_RISE)
    return ManifoldShape(
        dimension,
        finest,
        spacing=float(np.sqrt(clean) * share ** (1 / dimension)),
        noise=float(np.sqrt(inner - clean)),
        fold_distance=float(np.sqrt(distances.squares[folds[0] + 2])) if len(folds) else np.inf,
    )


def _dimensions(squares: Array) -> Array:
    """Return an estimate for each three ranks r, 2r and 4r."""
    steps = np.maximum(squares[2:] - squares[:-2], 1e-9 * squares[2:])
    return 2 / np.maximum(np.log2(steps[2:] / steps[:-2]), 2 / _HIGHEST_DIMENSION)
