"""The rules that turn ``bandwidth="auto"``, ``"median"`` and ``"adaptive"`` into numbers."""

from math import comb

import numpy as np
import scipy.sparse as sp

from sklearn_tame._core.bandwidth.dimension import ManifoldShape, find_shape
from sklearn_tame._core.bandwidth.distances import NeighborDistances, measure_distances
from sklearn_tame._core.bandwidth.trial import FEWEST_ROWS, SPARE_PAIRS, solve_trial
from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.graph.graph import without_rows
from sklearn_tame._core.kernels.families import DistanceKernel
from sklearn_tame._core.kernels.kernel import Kernel
from sklearn_tame._core.runtime.arrays import Array
from sklearn_tame._core.runtime.parameters import require_number
from sklearn_tame._core.runtime.threads import Workers
from sklearn_tame._core.solvers.interface import Problem
from sklearn_tame._core.solvers.model import NEARLY_ONE

# From this dimension on, no practical sample resolves the manifold.
UNRESOLVED_DIMENSION = 5
# The wide kernel, in typical pair distances. From the first on it is within a hair of PCA, and a
# heavy tail may widen it up to the second, where its eigenvalues still stand above rounding.
_WIDE = (4, 32)
# Its eigenfunctions are close to polynomials, and rounding swallows those above this degree.
_WIDE_DEGREE = 5
# A kernel is this many times narrower than the gap between two folds.
_FOLD_WIDTHS = 4.5
# The rows that the trial reads: the first number, or as many more as the folds need.
_TRIAL_ROWS = (1000, 4000)
# A kernel of this share of the distance to the 10th neighbor still holds a sheet together.
_SPARSE_WIDTH = 0.75
# What the trial shows on a sheet. Clusters, tails and solids fall outside, and docs/mathematics.md
# says how. The least mixing is over the number of rows, as a small sample proves less.
_MOST_DECAY, _LEAST_MIXING, _LEAST_PATH_TO_CHORD = 0.75, 20, 1.33
# A curve's last pair is its sixth harmonic, where a surface's is its second or third.
_MOST_CURVE_DECAY = 2.25
# How many times as far as the typical point the sparsest may have their neighbors: in an even
# sample, and in one that resolves three or four dimensions.
_EVEN, _FAIRLY_EVEN = 1.9, 2.5
# The local width, in spacings, that gives nine rows in ten some fifteen neighbors. It grows with
# the sparser rows' spacing, up to this factor.
_SPACINGS, _MOST_UNEVENNESS = 0.85, 1.7
# Below these widths a sheet, in its sparser rows' spacings, or a curve, breaks at chance gaps.
_LEAST_SPACINGS, _LEAST_CURVE_SPACINGS = 0.3, 0.55
# A sample of 25 x 20^k rows has noise in the spectrum that is about as small as the bias.
_DENSE_ROWS, _DENSE_ROWS_PER_AXIS = 25, 20
# The sparsest rows of an even sample have their neighbors this many times as far as the others.
# The width covers the excess, or those rows would get eigenfunctions of their own.
_USUAL_TAIL, _TAIL_WIDTH = 2.2, 1.2
# How much of that excess, and of the noise, it covers even where it then reaches another fold.
_LEAST_TAIL_WIDTH, _LEAST_NOISY_TAIL_WIDTH, _NOISE_WIDTH = 0.25, 2.4, 0.8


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


def automatic_bandwidth(
    distances: NeighborDistances, shape: ManifoldShape, problem: Problem, of_surface: bool
) -> tuple[float, bool]:
    """Return the width and whether a trial shows a sheet: then the local one, else the wide one.

    A flat sheet needs no unrolling, so it goes wide too, unless the spectrum ``of_surface`` is
    what the user is after.
    """
    if (problem.n_pairs or 0) >= comb(_WIDE_DEGREE + distances.sample.X.shape[-1], _WIDE_DEGREE):
        return local_width(distances, shape), False
    if is_sheet(distances, shape, problem.kernel, of_surface):
        return local_width(distances, shape), True
    return float(np.clip(2 * distances.radius, *(distances.spread * np.array(_WIDE)))), False


def find_strays(rows: Rows, kernel: Kernel, seed: int, workers: Workers) -> Array:
    """Return the numbers of the strays that a sample shows.

    Among many rows that are no sheet, a stray matters only if it takes a column. The fit sees that.
    """
    distances = measure_distances(rows, kernel, seed, workers)
    if distances and (distances.is_whole or find_shape(distances).dimension < UNRESOLVED_DIMENSION):
        return distances.strays(workers)
    return np.empty(0, np.intp)


def sheet_width(rows: Rows, seed: int, workers: Workers) -> tuple[float, int] | None:
    """Return the local width and the dimension, if the rows sample a curve, surface or solid."""
    kernel = DistanceKernel()
    rows = without_rows(rows, find_strays(rows, kernel, seed, workers), workers)
    if (distances := measure_distances(rows, kernel, seed, workers)) is None:
        return None
    shape = find_shape(distances)
    if not is_sheet(distances, shape, kernel, of_surface=True):
        return None
    return local_width(distances, shape), min(shape.dimension, rows.X.shape[1])


def is_sheet(
    distances: NeighborDistances,
    shape: ManifoldShape,
    kernel: Kernel,
    of_surface: bool,
) -> bool:
    """Try the local width on a subsample, widened to suit the sparser rows."""
    k, gap = shape.dimension, shape.fold_distance / _FOLD_WIDTHS
    if k >= UNRESOLVED_DIMENSION or distances.size < FEWEST_ROWS:
        return False
    unevenness, local = distances.tail / distances.tenth, local_width(distances, shape)
    if k >= 3 and not (unevenness < _FAIRLY_EVEN and distances.tenth < distances.spread / 3):
        return False
    needed = distances.n_distinct * (_SPARSE_WIDTH * shape.spacing / gap) ** k
    size = int(min(np.clip(needed, *_TRIAL_ROWS), distances.size))
    if size < distances.n_distinct:
        spacing = shape.spacing * (distances.n_distinct / size) ** (1 / k)
        local = max(local, min(spacing, gap), _LEAST_CURVE_SPACINGS * spacing)
    trial = solve_trial(distances, kernel, local, size)
    # A row between two folds is too near to be a stray. In a solid, such rows are a heavy tail.
    if trial.n_localized > SPARE_PAIRS * (k < 3):
        return False
    most_decay = _MOST_CURVE_DECAY if k == 1 else _MOST_DECAY
    is_sound = trial.decay <= most_decay and trial.mixing * size >= _LEAST_MIXING
    if of_surface:  # an even sample of one may be coarse, or come in a few pieces
        return is_sound or (unevenness < _EVEN and trial.decay > NEARLY_ONE)
    return is_sound and trial.path_to_chord_ratio >= _LEAST_PATH_TO_CHORD


def local_width(distances: NeighborDistances, shape: ManifoldShape) -> float:
    """Return a width that is as large as the statistics want and as small as the folds demand."""
    k, n = shape.dimension, distances.n_distinct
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
        tail
        * (_LEAST_NOISY_TAIL_WIDTH if shape.finest >= UNRESOLVED_DIMENSION else _LEAST_TAIL_WIDTH),
    ]
    return float(min(max(sigma, *floors), distances.spread))


def graph_bandwidth(graph: sp.csr_array, rule: str) -> float:
    """Return a width for a graph of distances, whose edges already follow the manifold."""
    lengths = graph.data if rule == "median" else graph.max(axis=1).toarray().ravel()
    return float(np.median(lengths[lengths > 0])) if lengths.any() else 1.0
