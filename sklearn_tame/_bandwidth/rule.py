"""The rules that turn ``bandwidth="auto"``, ``"median"`` and ``"adaptive"`` into numbers."""

from math import comb

import numpy as np
import scipy.sparse as sp

from sklearn_tame._bandwidth.dimension import Shape
from sklearn_tame._bandwidth.look import FEWEST_ROWS, take_look
from sklearn_tame._bandwidth.survey import Survey
from sklearn_tame._kernels.kernel import Kernel
from sklearn_tame._parameters import require_number
from sklearn_tame._solvers.interface import Problem

# From this dimension on, no practical sample resolves the manifold.
UNRESOLVED_DIMENSION = 5
# The wide kernel, in typical pair distances. From the first on it is within a hair of PCA, and a
# heavy tail may widen it up to the second, where its eigenvalues still stand above rounding.
_WIDE = (4, 32)
# Its eigenfunctions are close to polynomials, and rounding swallows those above this degree.
_WIDE_DEGREE = 5
# A kernel is this many times narrower than the gap between two folds.
_FOLD_WIDTHS = 4.5
# The rows that the look reads: the first number, or as many more as the folds need.
_LOOK_ROWS = (1000, 4000)
# A kernel of this share of the distance to the 10th neighbor still holds a sheet together.
_SPARSE_WIDTH = 0.75
# What the look shows on a sheet. Clusters, tails and solids fall outside, and docs/guide.md
# says how. The least mixing is over the number of rows, as a small sample proves less.
_LEAST_PARTICIPATION, _MOST_DECAY, _LEAST_MIXING, _LEAST_CURL = 0.05, 0.75, 20, 1.33
# How many times as far as the typical point the sparsest may have their neighbors: in an even
# sample, and in one that resolves three or four dimensions.
_EVEN, _FAIRLY_EVEN = 1.9, 2.5
# The learners' other widths, in typical pair distances. The sharp one lets unlabeled rows teach in
# high dimension. It needs enough rows to be connected, and few enough for the exact solver.
_SMOOTH, _SHARP, _SHARP_SIZES = 1.4, 0.154, range(500, 10_001)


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


def automatic_bandwidth(survey: Survey, shape: Shape, problem: Problem, of_surface: bool) -> float:
    """Return the local width where a look at its result shows a sheet, and else the wide one.

    A flat sheet needs no unrolling, so it goes wide too, unless the spectrum ``of_surface`` is
    what the user is after.
    """
    local, n_features = local_width(survey, shape), survey.sample.X.shape[-1]
    if (problem.n_pairs or 0) >= comb(_WIDE_DEGREE + n_features, _WIDE_DEGREE):
        return local
    if is_sheet(survey, shape, problem.kernel, local, of_surface):
        return local
    return float(np.clip(2 * survey.radius, *(survey.spread * np.array(_WIDE))))


def learning_widths(survey: Survey, shape: Shape, kernel: Kernel) -> list[float]:
    """Return the widths among which labels should choose a basis.

    Unlike a picture, a model gains from a narrow kernel on clusters, and from a wide one's curves.
    """
    local = local_width(survey, shape)
    if is_sheet(survey, shape, kernel, local, of_surface=True):
        return [local]
    widths = [local] * (shape.dimension < UNRESOLVED_DIMENSION) + [_SMOOTH * survey.spread]
    return widths + [_SHARP * survey.spread] * (int(survey.n_distinct) in _SHARP_SIZES)


def is_sheet(survey: Survey, shape: Shape, kernel: Kernel, local: float, of_surface: bool) -> bool:
    """Try the local width on a subsample, widened to suit the sparser rows."""
    k, gap, unevenness = shape.dimension, shape.reach / _FOLD_WIDTHS, survey.tail / survey.tenth
    is_resolved = k < 3 or (unevenness < _FAIRLY_EVEN and survey.tenth < survey.spread / 3)
    if k >= UNRESOLVED_DIMENSION or survey.size < FEWEST_ROWS or not is_resolved:
        return False
    needed = survey.n_distinct * (_SPARSE_WIDTH * shape.spacing / gap) ** k
    size = int(min(np.clip(needed, *_LOOK_ROWS), survey.size))
    if size < survey.n_distinct:
        spacing = shape.spacing * (survey.n_distinct / size) ** (1 / k)
        local = max(local, min(spacing, gap), 0.55 * spacing)
    look = take_look(survey, kernel, local, size)
    if look.participation < _LEAST_PARTICIPATION:
        return False
    # A curve's last pair is its sixth harmonic, where a surface's is its second or third.
    most_decay = _MOST_DECAY * (3 if k == 1 else 1)
    is_sound = look.decay <= most_decay and look.mixing * size >= _LEAST_MIXING
    if of_surface:  # an even sample of one may be coarse, or come in pieces
        return is_sound or unevenness < _EVEN
    return is_sound and look.curl >= _LEAST_CURL


def local_width(survey: Survey, shape: Shape) -> float:
    """Return a width that is as large as the statistics want and as small as the folds demand."""
    k, n = shape.dimension, survey.n_distinct
    # Nine points in ten get some fifteen neighbors. Once a sample is dense, follow the schedule.
    dense = min(n, 25 * 20**k)
    wanted = 0.85 * shape.spacing * min(survey.sparse / survey.tenth, 1.7) * (n / dense) ** (1 / k)
    wanted *= np.sqrt(heat_time_schedule(n, k) / heat_time_schedule(dense, k))
    # A thin tail must be well attached, or its points would own the leading eigenfunctions.
    tail = survey.tail - 2.2 * survey.tenth
    sigma = min(max(wanted, 1.2 * tail), shape.reach / _FOLD_WIDTHS)
    floors = [
        (0.55 if k == 1 else 0.38) * shape.spacing,
        0.8 * shape.noise,
        tail * (2.4 if shape.finest >= UNRESOLVED_DIMENSION else 0.25),
    ]
    return float(min(max(sigma, *floors), survey.spread))


def graph_bandwidth(graph: sp.csr_array, rule: str) -> float:
    """Return a width for a graph of distances, whose edges already follow the manifold."""
    lengths = graph.data if rule == "median" else graph.max(axis=1).toarray().ravel()
    return float(np.median(lengths[lengths > 0])) if lengths.any() else 1.0
