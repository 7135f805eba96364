"""The neighbor graph of rows, among which near copies count as one, as copies do.

Otherwise jittered copies of a row list only one another, and their local scale is the jitter.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from sklearn_tame._core.arrays import (
    Array,
    Matrix,
    batched,
    csr,
    entry_rows,
    group_maxima,
    inverse_permutation,
    stack,
    take_rows,
    with_values,
)
from sklearn_tame._core.kernels.kernel import CUT_SLACK, Slack
from sklearn_tame._core.kernels.metric import Metric
from sklearn_tame._core.neighbors.choice import neighbors_among, neighbors_for_queries
from sklearn_tame._core.neighbors.interface import ranked_distances
from sklearn_tame._core.threads import Workers

# Four other rows within this share of the usual distance to the fourth are near copies. Fewer must
# be closer, so that chance is as unlikely to do it even on a curve: one must be within 0.1^4.
_CLOSE, _CROWD = 0.1, 4
# So many evenly spaced rows tell the data's own scale.
_SPACED_ROWS = 32
# Beyond this many times the median distance between those, a row is far from all.
_FAR = 10
# If the usual distance is below this share of the distance between those, it is itself jitter.
_JITTER = 1e-4
# A group is merged only if it lies within this many times the distance that counts as close.
_COMPACT = 2
_ROWS_AT_ONCE = 256


class NeighborGraph(NamedTuple):
    kept: Array  # the rows that stand for the others
    groups: Array  # for each row, which of those stands for it
    distances: sp.csr_array  # among those, as ``Neighbors.graph`` gives them
    slack: Slack

    def of_kept(self, X: Matrix, overwrite: bool = False) -> Matrix:
        """Return the rows that were kept. Overwriting X saves a copy of it."""
        if len(self.kept) == X.shape[0]:
            return X
        if not overwrite or sp.issparse(X):
            return take_rows(X, self.kept)
        for part in batched(len(self.kept), _ROWS_AT_ONCE):  # each row only moves forward
            X[part] = X[self.kept[part]]
        return X[: len(self.kept)]


def merged_neighbor_graph(
    X: Matrix, points: Matrix, metric: Metric, k: int, workers: Workers, factor: float = CUT_SLACK
) -> NeighborGraph:
    """Search distinct rows X, which are the given points, and merge the near copies."""
    everything = np.arange(size := X.shape[0])
    spaced = everything[:: 1 + size // _SPACED_ROWS]
    apart = np.sort(metric(take_rows(X, spaced), take_rows(points, spaced)), axis=1)[:, 1:]
    # A far row has all others at nearly one distance, so its slack must not grow with that.
    spread = float(np.median(apart[apart > 0])) if apart.any() else np.inf
    slack = Slack(factor, (factor - 1) * _FAR * spread if factor > CUT_SLACK else np.inf)
    distances = neighbors_among(points, metric, workers, slack=slack).graph(X, k, workers)
    spacing = float(np.median(apart[:, 0])) if size > _SPACED_ROWS else 0.0
    leaders = _leaders(X, points, metric, distances, min(k - 1, _CROWD), spacing)
    if (is_kept := leaders == everything).all():
        return NeighborGraph(everything, everything, distances, slack)

    kept, numbers = np.flatnonzero(is_kept), np.cumsum(is_kept) - 1
    distances = distances[kept]
    is_stale = np.bincount(entry_rows(distances), ~is_kept[distances.indices], len(kept)) > 0
    stale, fresh = np.flatnonzero(is_stale), np.flatnonzero(~is_stale)
    distances = distances[fresh]
    parts = [csr(distances.data, numbers[distances.indices], distances.indptr, len(kept))]
    if len(stale):  # only the rows that listed a merged one are searched again
        search = neighbors_for_queries(len(stale), points, kept, metric, workers, slack=slack)
        parts.append(search.graph(take_rows(X, kept[stale]), k, workers))
    distances = stack(parts)[inverse_permutation(np.r_[fresh, stale])]
    return NeighborGraph(kept, numbers[leaders], with_values(distances, distances.data), slack)


def _leaders(
    X: Matrix, points: Matrix, metric: Metric, distances: sp.csr_array, crowd: int, spacing: float
) -> Array:
    """Return for each row the first of its near copies, which is mostly the row itself."""
    size, chords = distances.shape[0], metric.to_chord
    usual = float(chords(np.median(ranked_distances(distances, crowd + 1))))
    radii = np.full(size, -1.0)
    for others in range(1, crowd + 1):
        close = usual * _CLOSE ** (_CROWD / others)
        radii[chords(ranked_distances(distances, others + 1)) <= close] = close
    if usual < (jitter := _JITTER * float(chords(np.array(spacing)))):
        radii[:] = jitter / _CLOSE
    leaders, crowded = np.arange(size), np.flatnonzero(radii >= 0)
    if not len(crowded):
        return leaders
    edges = distances[crowded]
    rows = crowded[entry_rows(edges)]
    is_close = chords(edges.data) <= radii[rows]
    ends = rows[is_close].astype(np.int32), edges.indices[is_close].astype(np.int32)
    joined = sp.csr_array((np.ones(len(ends[0])), ends), shape=(size, size))
    labels = connected_components(joined, directed=False)[1]
    firsts = np.unique(labels, return_index=True)[1][labels]
    followers, offsets = np.flatnonzero(firsts != leaders), np.zeros(size)
    for part in batched(followers, _ROWS_AT_ONCE):
        heads, places = np.unique(firsts[part], return_inverse=True)
        offsets[part] = metric(take_rows(X, part), take_rows(points, heads))[
            np.arange(len(part)), places
        ]
    # A dense region is a long chain of close rows, and no single point.
    widest = group_maxima(labels, size, chords(offsets))[0][labels]
    return np.where(widest <= _COMPACT * max(_CLOSE * usual, radii.max()), firsts, leaders)
