"""The number of clusters that a spectrum shows."""

from typing import NamedTuple

import numpy as np

from sklearn_tame._core.model import DENSITY, NEARLY_ONE, Model, reciprocals

# Between the harmonics of one curve, 1 - lambda grows up to four times, so that proves nothing.
_CLEAR_JUMP = 4.5
# Above this 1 - lambda the walk crosses the data in a few steps, so there are no harmonics. A jump
# by this factor then hints at groups that overlap.
_FAST, _HINT = 0.1, 2.0
# Separate pieces have 1 - lambda anywhere below this share of the last one, or this many links.
_OF_LAST, _LINKS = 2e-4, 2.0
# More groups may lie beyond the last pair while its 1 - lambda is below this.
_SLOW = 0.02


class ClusterCount(NamedTuple):
    n_clusters: int
    is_clear: bool
    needs_more_pairs: bool


def count_clusters(model: Model, n_rows: float) -> ClusterCount:
    """Count the eigenvalues that stand apart near 1."""
    gaps = np.sort(1 - model.eigenvalues[reciprocals(model.eigenvalues) > 0])
    counts = n_rows * model.coefficients[:, DENSITY]
    # So few points that each is a neighbor of all, with more copies than points, are the clusters.
    if len(counts) <= min(model.kernel.highest_rank, counts.min(), len(gaps) + 1):
        return ClusterCount(len(counts), True, False)
    if len(gaps) < 2:
        return ClusterCount(1, not len(gaps), False)
    gaps = np.maximum(gaps, max(_OF_LAST * gaps[-1], _LINKS * (model.kernel.link or 0), NEARLY_ONE))
    best = int((jumps := gaps[1:] / gaps[:-1]).argmax())
    if jumps[best] >= _CLEAR_JUMP:
        return ClusterCount(2 + best, True, False)
    is_hinted = jumps[best] >= _HINT and gaps[best + 1] > _FAST
    return ClusterCount(2 + best if is_hinted else 1, False, bool(gaps[-1] < _SLOW))
