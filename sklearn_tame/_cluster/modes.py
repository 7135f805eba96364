"""Groups with thin places between them, which a few rows bridge: the peaks of the density."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from sklearn_tame._core.graph.copies import DEPTH
from sklearn_tame._core.runtime.arrays import Array, group_maxima

# The density is the number of rows in a ball, which typically holds this many.
_IN_BALL = 50
# The root of a count has a deviation of 1 / 2. Chance alone moves a peak up and a pass down.
_RISE = 3.0


def count_modes(distances: Array) -> int:
    """Count the peaks that rise clearly above every pass to another, given all pairs' distances."""
    ordered = np.sort(distances, axis=1)[:, :_IN_BALL]
    in_ball = distances <= np.median(ordered[:, -1])
    heights = np.sqrt(in_ball.sum(axis=1))
    # In many dimensions the central rows of one cloud stand high, and need not list one another.
    peaks = heights * (heights >= (in_ball * heights).max(axis=1))
    edges = sp.csr_array(distances <= ordered[:, :DEPTH][:, -1:])

    def n_peaks(level: float) -> Any:
        is_above = heights >= level
        count, pieces = connected_components(edges[is_above][:, is_above], directed=False)
        return np.count_nonzero(group_maxima(pieces, count, peaks[is_above])[0] > level + _RISE)

    return max(1, *map(n_peaks, np.unique(heights)))
