"""The rules that turn ``bandwidth="auto"``, ``"median"`` and ``"adaptive"`` into numbers."""

import numpy as np
import scipy.sparse as sp

from sklearn_tame._bandwidth.dimension import Shape
from sklearn_tame._bandwidth.survey import Survey
from sklearn_tame._parameters import require_number

# From this dimension on, no practical sample resolves the manifold.
UNRESOLVED_DIMENSION = 5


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


def automatic_bandwidth(survey: Survey, shape: Shape) -> float:
    """Return a width that is as large as the statistics want and as small as the folds demand.

    docs/guide.md gives the reason for each step.
    """
    k, n, unevenness = shape.dimension, survey.n_distinct, survey.tail / survey.tenth
    unresolved = (
        k >= UNRESOLVED_DIMENSION
        or (k >= 3 and survey.tenth > survey.spread / 3)
        or (max(k, shape.finest) > 1.5 and n < 300 and unevenness > 1.9)
    )
    if unresolved:
        return 1.4 * survey.spread

    # Nine points in ten get some fifteen neighbours. Once a sample is dense, follow the schedule.
    dense = min(n, 25 * 20**k)
    wanted = 0.85 * shape.spacing * min(survey.sparse / survey.tenth, 1.7) * (n / dense) ** (1 / k)
    wanted *= np.sqrt(heat_time_schedule(n, k) / heat_time_schedule(dense, k))
    # A thin tail must be well attached, or its points would own the leading eigenfunctions.
    tail = survey.tail - 2.2 * survey.tenth
    sigma = min(max(wanted, 1.2 * tail), shape.reach / 4.5)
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
