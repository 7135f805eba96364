"""Split points into compact groups, always cutting the widest ones."""

from collections.abc import Callable

import numpy as np

from sklearn_tame._core.runtime.arrays import (
    TINY,
    Array,
    codes_of,
    descending,
    group_maxima,
    group_means,
    group_sums,
    positions,
    squared_norms,
)

# Groups within this factor of the widest are cut in the same round, which saves rounds.
_CUT_TOGETHER = 2.5
# Beside its count, a group's squared size has this power. Wide groups of few points prune badly.
_SIZE_POWER = 0.25


def bisect(
    X: Array,
    count: int,
    importance: Array | None = None,
    small_enough: float = 0.0,
    by_count: bool = False,
) -> tuple[Array, Array]:
    """Return the labels of at most ``count`` groups, and each group's squared size.

    Groups are cut in order of size times their points' greatest importance. ``by_count`` cuts
    the crowded ones first, so that the groups hold similar numbers of points.
    """
    labels = np.zeros(len(X), dtype=np.intp)
    upper = np.zeros(len(X), dtype=bool)
    sizes = np.zeros(count)
    priorities = np.zeros(count)
    groups = np.zeros(1, dtype=np.intp)
    members = positions(X)
    n_groups = 1
    place = np.zeros(count, dtype=np.intp)
    while True:
        place[groups] = positions(groups)
        local = place[labels[members]]
        sizes[groups], upper[members] = _measure(X.take(members, axis=0), local, len(groups))
        priorities[groups] = sizes[groups] * (sizes[groups] > small_enough)
        if by_count:
            priorities[groups] = np.bincount(local) * priorities[groups] ** _SIZE_POWER
        if importance is not None:
            priorities[groups] *= group_maxima(local, len(groups), importance[members])[0]
        due = np.flatnonzero(priorities > priorities.max() / _CUT_TOGETHER)
        due = due[descending(priorities[due])][: count - n_groups]
        if not len(due):
            return labels, sizes[:n_groups]
        children = np.full(n_groups, -1)
        children[due] = n_groups + positions(due)
        members = np.flatnonzero(children[labels] >= 0)
        moved = members[upper[members]]
        labels[moved] = children[labels[moved]]
        groups = np.r_[due, children[due]]
        n_groups = n_groups + len(due)


def centroids_of(X: Array, labels: Array) -> Array:
    """Return the mean of each group's rows, accurately even far from the origin."""
    return group_means(labels, X - X[0]) + X[0]


def lloyd(X: Array, labels: Array, nearest: Callable[[Array], Array], steps: int) -> Array:
    """Return the groups' means after Lloyd's steps. ``nearest`` gives each row's nearest mean."""
    for _ in range(steps):
        labels = nearest(centroids_of(X, codes_of(labels)))
    return centroids_of(X, codes_of(labels))


def _measure(X: Array, labels: Array, count: int) -> tuple[Array, Array]:
    """Return each group's squared size, and each point's side of its group's principal axis."""
    counts = np.bincount(labels)
    X -= group_means(labels, X).take(labels, axis=0)
    squares = squared_norms(X)
    largest, farthest = group_maxima(labels, count, squares)
    along = np.einsum("ij,ij->i", X, X[farthest].take(labels, axis=0))
    axes = group_sums(labels, count, along / np.maximum(largest, TINY)[labels], X)
    upper = np.einsum("ij,ij->i", X, axes.take(labels, axis=0)) > 0
    n_upper = np.bincount(labels, upper)
    # A lone distant point makes a group large. Copies of one point cannot be split.
    sizes = np.maximum(np.bincount(labels, squares) / counts, largest / 4)
    return sizes * ((n_upper > 0) & (n_upper < counts)), upper
