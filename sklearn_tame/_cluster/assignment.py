"""Clusters from eigenfunctions, after Ng, Jordan and Weiss."""

import numpy as np
from sklearn.cluster import KMeans

from sklearn_tame._core.arrays import Array, Data, norms, squared_norms
from sklearn_tame._core.data.duplicates import distinct_rows
from sklearn_tame._core.model import NEARLY_ONE, Model
from sklearn_tame._core.threads import Workers

MOST_CLUSTERS = 32
# Between the harmonics of one curve, 1 - lambda grows up to four times, so that proves nothing.
CLEAR_JUMP = 4.5
# Separate pieces have 1 - lambda anywhere below these shares of the last one and of the link.
_OF_LAST, _OF_LINK = 2e-4, 0.25
# k-means reads at most this many rows, and starts this many times.
_ROWS, _STARTS = 20_000, 10


def count_clusters(model: Model) -> tuple[int, float]:
    """Return the number of eigenvalues that stand apart near 1, and by what factor."""
    gaps = np.sort(1 - model.eigenvalues)
    if len(gaps) < 2:
        return 1, 1.0
    gaps = np.maximum(
        gaps, max(_OF_LAST * gaps[-1], _OF_LINK * (model.kernel.link or 0), NEARLY_ONE)
    )
    jumps = gaps[1:] / gaps[:-1]
    return 2 + int(jumps.argmax()), float(jumps.max())


def find_centers(psi: Data, weights: Data, count: int, seed: int) -> Array:
    """Return the centers, heaviest first."""
    weights = np.asarray(weights)
    chosen = np.flatnonzero(weights)
    if len(chosen) > _ROWS:
        chosen = np.sort(np.random.default_rng(seed).choice(chosen, _ROWS, replace=False))
    points = _directions(np.asarray(psi[chosen]), count)
    # Merged and sorted, the rows give the same starts in any order, and for weights or repeats.
    first, place = distinct_rows(points.round(9))
    masses = np.bincount(place, weights[chosen])
    if len(first) < count or points.shape[1] < count:
        raise ValueError(
            f"n_clusters={count} is more than the {min(len(first), points.shape[1])} that the "
            "basis can tell apart. Lower n_clusters, or give more distinct rows."
        )
    means = KMeans(count, n_init=_STARTS, random_state=seed).fit(
        points[first], sample_weight=masses
    )
    order = np.argsort(-np.bincount(means.labels_, masses, count).round(12), kind="stable")
    return means.cluster_centers_[order]


def nearest_center(centers: Array, psi: Array, workers: Workers) -> Array:
    """Return each row's cluster, as a column."""
    closeness = _directions(psi, len(centers)) @ centers.T - squared_norms(centers) / 2
    return closeness.argmax(axis=1)[:, None]


def _directions(psi: Array, count: int) -> Array:
    points = np.column_stack([np.ones(len(psi)), psi[:, : count - 1]])
    return points / norms(points)[:, None]
