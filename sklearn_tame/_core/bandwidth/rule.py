"""The rules that turn ``bandwidth="auto"``, ``"median"`` and ``"adaptive"`` into numbers."""

from math import comb
from typing import NamedTuple

import numpy as np

from sklearn_tame._core.bandwidth.dimension import ManifoldShape, find_shape
from sklearn_tame._core.bandwidth.distances import (
    NeighborDistances,
    measure_distances,
    median_distance,
)
from sklearn_tame._core.bandwidth.sheet import MOST_DIMENSIONS, is_folded, is_resolved
from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.graph.graph import without_rows
from sklearn_tame._core.kernels.families import DistanceKernel
from sklearn_tame._core.kernels.kernel import Kernel
from sklearn_tame._core.runtime.arrays import positive_median
from sklearn_tame._core.runtime.compiled import DENSE_ROWS
from sklearn_tame._core.runtime.parameters import require_number

# Neighbors that fill this many dimensions lie in noise.
_NOISY_DIMENSION = 5
# The wide kernel, in typical pair distances. From the first on it is within a hair of PCA, and a
# heavy tail may widen it up to the second, where its eigenvalues still stand above rounding.
_WIDE = (4, 32)
# Its eigenfunctions are close to polynomials, and rounding swallows those above this degree.
_WIDE_DEGREE = 5
# A kernel is this many times narrower than the gap between two folds.
_FOLD_WIDTHS = 4.5
# The local width, in spacings, that gives nine rows in ten some fifteen neighbors. It grows with
# the sparser rows' spacing, up to this factor.
_SPACINGS = 0.85
_MOST_UNEVENNESS = 1.7
# Below these widths a sheet, in its sparser rows' spacings, or a curve, breaks at chance gaps.
_LEAST_SPACINGS = 0.3
_LEAST_CURVE_SPACINGS = 0.55
# A sample of 25 x 20^k rows has noise in the spectrum that is about as small as the bias.
_DENSE_ROWS = 25
_DENSE_ROWS_PER_AXIS = 20
# The sparsest rows of an even sample have their neighbors this many times as far as the others.
# The width covers the excess, or those rows would get eigenfunctions of their own.
_USUAL_TAIL = 2.2
_TAIL_WIDTH = 1.2
# How much of that excess, and of the noise, it covers even where it then reaches another fold.
_LEAST_TAIL_WIDTH = 0.25
_LEAST_NOISY_TAIL_WIDTH = 2.4
_NOISE_WIDTH = 0.8


class Width(NamedTuple):
    """What the data say of the bandwidth."""

    sigma: float = 1.0
    strays: tuple[int, ...] = ()  # the rows that were left out
    dimension: int = 1
    is_sheet: bool = False


def heat_time_schedule(n_samples: float, intrinsic_dim: int, slack: float = 1.0) -> float:
    """Return the heat time at which the point-cloud Laplacian converges.

    Belkin and Niyogi's theorem takes t = n ** (-1 / (k + 2 + slack)). The value has no units, so
    it fixes the rate only: multiply it by a squared length that suits the data.

    Parameters
    ----------
    n_samples : int
        The number of points, n.
    intrinsic_dim : int
        The dimension of the manifold, k.
    slack : float, default=1.0
        Any positive number. A larger one shrinks t more slowly.

    Returns
    -------
    float
        The heat time t.

    Examples
    --------
    >>> from sklearn_tame import heat_time_schedule
    >>> round(heat_time_schedule(1024, 2), 6)
    0.25
    """
    require_number("n_samples", n_samples, 1)
    require_number("intrinsic_dim", intrinsic_dim, 1)
    require_number("slack", slack, 0, exclusive=True)
    return float(n_samples ** (-1 / (intrinsic_dim + 2 + slack)))


def needs_narrow_kernel(n_pairs: int, n_features: int) -> bool:
    """Whether a wide kernel's eigenfunctions would be lost to rounding before there are so many."""
    return n_pairs >= comb(_WIDE_DEGREE + n_features, _WIDE_DEGREE)


def choose_width(rule: str, kernel: Kernel, is_narrow: bool, rows: Rows) -> Width:
    """Follow "median" or "auto". The latter is wide, unless the rows lie on a folded sheet."""
    if kernel.is_graph:  # its edges already follow the manifold
        positive = np.flatnonzero(rows.probabilities())
        graph = rows.X[positive][:, positive]
        lengths = graph.data if rule == "median" else graph.max(axis=1).toarray().ravel()
        return Width(positive_median(lengths))
    if rule == "median":
        return Width(median_distance(rows, kernel))
    strays, distances = _without_strays(rows, kernel)
    if distances is None:  # all rows are the same, and every bandwidth gives the same result
        return Width()
    shape = find_shape(distances)
    # Noise can make a surface pass for a solid, whose three axes would hide its folds.
    is_sheet = is_resolved(distances, shape.dimension) and is_folded(
        distances, min(shape.dimension, 2 if shape.noise else 3)
    )
    if is_sheet or is_narrow:
        return Width(local_width(distances, shape), strays, shape.dimension, is_sheet)
    wide = np.clip(2 * distances.radius, *(distances.spread * np.array(_WIDE)))
    return Width(float(wide), strays, shape.dimension)


def narrow_width(rows: Rows, dimension: int | None = None) -> Width:
    """Return the local width, and whether the rows resolve a sheet, flat or not."""
    strays, distances = _without_strays(rows, DistanceKernel())
    if distances is None:
        return Width(dimension=dimension or 1)
    shape = find_shape(distances, dimension)
    dimension = dimension or min(shape.dimension, rows.X.shape[1])
    return Width(
        local_width(distances, shape), strays, dimension, is_resolved(distances, dimension)
    )


def _without_strays(rows: Rows, kernel: Kernel) -> tuple[tuple[int, ...], NeighborDistances | None]:
    """Return the strays that a sample shows, and the distances among the other rows.

    Among many rows that are no sheet, a stray matters only if it takes a column. The fit sees that.
    """
    distances = measure_distances(rows, kernel)
    if distances is None:
        return (), None
    if distances.size > DENSE_ROWS and find_shape(distances).dimension > MOST_DIMENSIONS:
        return (), distances
    strays = tuple(distances.strays().tolist())
    return strays, measure_distances(without_rows(rows, strays), kernel)


def local_width(distances: NeighborDistances, shape: ManifoldShape) -> float:
    """Return a width that is as large as the statistics want and as small as the folds demand."""
    k = shape.dimension
    n = distances.n_distinct
    # Once a sample is dense, the width shrinks only as the schedule does.
    dense = min(n, _DENSE_ROWS * _DENSE_ROWS_PER_AXIS**k)
    unevenness = min(distances.sparse / distances.tenth, _MOST_UNEVENNESS)
    wanted = _SPACINGS * shape.spacing * unevenness * (n / dense) ** (1 / k)
    wanted *= np.sqrt(heat_time_schedule(n, k) / heat_time_schedule(dense, k))
    tail = distances.tail - _USUAL_TAIL * distances.tenth
    sigma = min(max(wanted, _TAIL_WIDTH * tail), shape.fold_distance / _FOLD_WIDTHS)
    floors = [
        (_LEAST_CURVE_SPACINGS if k == 1 else _LEAST_SPACINGS * unevenness) * shape.spacing,
        _NOISE_WIDTH * shape.noise,
        tail * (_LEAST_NOISY_TAIL_WIDTH if shape.finest >= _NOISY_DIMENSION else _LEAST_TAIL_WIDTH),
    ]
    return float(min(max(sigma, *floors), distances.spread))
