"""Clusters from eigenfunctions, after Ng, Jordan and Weiss."""

import numpy as np
from sklearn.cluster import KMeans

from sklearn_tame._core.data.duplicates import merge_copies
from sklearn_tame._core.neighbors.euclidean import nearest_mean
from sklearn_tame._core.runtime.arrays import (
    Array,
    Data,
    descending,
    draw,
    unit_rows,
)

# k-means reads at most this many rows, and starts this many times.
_ROWS = 20_000
_STARTS = 10


def find_centers(psi: Data, weights: Data, count: int, seed: int, starts: int = _STARTS) -> Array:
    """Return the centers, heaviest first."""
    weights = np.asarray(weights)
    chosen = np.sort(draw(np.flatnonzero(weights), _ROWS, seed))
    points = _directions(np.asarray(psi[chosen]), count)
    # Merged, the rows give the same starts in any order, and for weights or repeats.
    first, _, masses = merge_copies(points.round(9), weights[chosen])
    if len(first) < count or points.shape[1] < count:
        raise ValueError(
            f"n_clusters={count} is more than the {min(len(first), points.shape[1])} that the "
            "basis can tell apart. Lower n_clusters, or give more distinct rows."
        )
    means = KMeans(count, n_init=starts, random_state=seed).fit(points[first], sample_weight=masses)
    order = descending(np.bincount(means.labels_, masses, count).round(12))
    return means.cluster_centers_[order]


def nearest_center(centers: Array, psi: Array) -> Array:
    """Return each row's cluster."""
    return nearest_mean(_directions(psi, len(centers)), centers)


def _directions(psi: Array, count: int) -> Array:
    return unit_rows(np.column_stack([np.ones(len(psi)), psi[:, : count - 1]]))
