"""The one rule for near copies, which count as one point, as copies do.

Otherwise jittered copies of a row list only one another, and their local scale is the jitter. A
group is one point if it is small beside the distance to the rows around it, and has no structure of
its own. No typical distance enters, so a part of the data may be far denser than the rest.
"""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from sklearn_tame._core.graph.points import Points
from sklearn_tame._core.kernels.kernel import Kernel
from sklearn_tame._core.neighbors.choice import neighbors_among
from sklearn_tame._core.neighbors.interface import ranked
from sklearn_tame._core.neighbors.metric import Metric
from sklearn_tame._core.runtime.arrays import (
    Array,
    Matrix,
    batched,
    csr,
    dense,
    group_maxima,
    take_rows,
)
from sklearn_tame._core.runtime.threads import Workers

# The rule reads this many neighbors, the row itself included.
DEPTH = 11
# A group is small at this share of the distance to the next row. By chance j neighbors on a curve
# are that close with probability ratio^j, so a few must be closer still.
_SMALL, _CHANCE = 0.1, 1e-4
# If half the rows have such a ratio at one rank, where chance gives 0.5 or more, then the rows
# were measured that many times.
_REPLICATED = 0.3
# Replicates lie within this many times their typical distance.
_JITTER_SPREAD = 2
# A large group's ratio, times its rows over all other points, is at most this. Beyond, it is a
# tight cluster, which pictures and clusterings must keep.
_NEGLIGIBLE = 0.003
# What is this small beside the next row is rounding, whatever it looks like.
_ROUNDING = 1e-6
# A group has structure if its neighbors are this much closer than those of noise.
_STRUCTURED = 0.8
# So many rows tell that, and are measured at a time.
_SAMPLE = 256


def share_with_copies(points: Points, kernel: Kernel, n_queries: int = 32) -> float:
    """Estimate the share of the points that have near copies, with no search."""
    X = points.X
    size = X.shape[0]
    if size <= DEPTH:
        return 0.0
    queries = take_rows(X, np.arange(0, size, 1 + size // n_queries))
    depth = min(_SAMPLE, size // 2 + 2)  # far enough to see past a large group
    search = neighbors_among(kernel.as_points(X, points.numbers), kernel.row_metric, n_queries=0)
    chords = kernel.row_metric.to_chord(search.nearest(queries, depth)[0])
    return float((_copy_radii(chords) >= 0).mean())


def _copy_radii(chords: Array) -> Array:
    """Return how far each row's near copies reach, or -1, from its distances in order."""
    inner, outer = chords[:, 1:-1], chords[:, 2:]
    if not inner.size:
        return np.full(len(chords), -1.0)
    ratios = inner / np.where(outer > 0, outer, np.nan)
    limits = np.minimum(_CHANCE ** (1 / np.arange(1, inner.shape[1] + 1)), _SMALL)
    radii = inner.max(axis=1, where=ratios <= limits, initial=-1.0)
    for rank in np.flatnonzero((ratios <= _REPLICATED).mean(axis=0) > 0.5):
        jitter = _JITTER_SPREAD * np.median(inner[:, rank])
        radii = np.maximum(radii, np.minimum(inner[:, rank], jitter))
    return radii


def find_representatives(
    points: Points, kernel: Kernel, distances: sp.csr_array, workers: Workers
) -> Array:
    """Return for each point the first of its near copies, which is mostly the point itself."""
    size = distances.shape[0]
    representatives = np.arange(size)
    if size <= DEPTH:  # too few to tell jitter from data
        return representatives
    places = ranked(distances, np.arange(1, DEPTH + 1))
    neighbors = distances.indices[places]
    chords = kernel.metric.to_chord(distances.data[places])
    del places
    is_copy = chords <= _copy_radii(chords)[:, None]

    if is_copy.any():
        labels = connected_components(_listing(neighbors, is_copy), directed=False)[1]
        # A long chain of close rows is a dense region, and no single point.
        is_chain = np.bincount(labels)[labels] > 4 * DEPTH
        representatives = np.where(is_chain, representatives, _firsts(labels))
    representatives = _with_crowds(points, kernel, neighbors, chords, representatives, workers)
    return (
        representatives
        if np.count_nonzero(representatives == np.arange(size)) > DEPTH
        else np.arange(size)
    )


def _with_crowds(
    points: Points,
    kernel: Kernel,
    neighbors: Array,
    chords: Array,
    representatives: Array,
    workers: Workers,
) -> Array:
    """Merge the groups that are too large for any member to list a row outside."""
    size = len(representatives)
    radii = chords[:, -1]
    # An outsider lists such a group from far beyond the group's own scale, and is no member.
    is_peer = radii[neighbors] >= _SMALL * chords
    labels = connected_components(_listing(neighbors, is_peer), directed=False)[1]
    counts = np.bincount(labels)
    is_member = ((counts >= DEPTH) & (counts <= size / 2))[labels]
    if not is_member.any():
        return representatives
    merged = np.where(is_member, _firsts(labels), representatives)
    kept = np.unique(merged)
    heads = np.unique(merged[is_member])
    X, centers = points.X, kernel.as_points(points.X, points.numbers)
    search = neighbors_among(take_rows(centers, kept), kernel.metric, workers, n_queries=len(heads))
    distances, nearest = search.nearest(take_rows(X, heads), 2, workers)
    # An island is far from all, so it must also be small beside the spacing of the rows there.
    spacings = search.nearest(take_rows(X, kept[nearest[:, -1]]), DEPTH // 2, workers)[0]
    gaps = kernel.metric.to_chord(np.minimum(distances[:, -1], spacings[:, -1]))
    offsets = np.zeros(size)
    for part in batched(np.flatnonzero(is_member), _SAMPLE):
        some, places = np.unique(merged[part], return_inverse=True)
        between = kernel.metric(take_rows(X, part), take_rows(centers, some))
        offsets[part] = kernel.metric.to_chord(between[np.arange(len(part)), places])
    extents = group_maxima(labels, len(counts), offsets)[0][labels[heads]]
    limits = np.minimum(_NEGLIGIBLE * len(kept) / counts[labels[heads]], _SMALL)
    is_point = extents <= _ROUNDING * gaps
    if not kernel.is_precomputed:
        for group in np.flatnonzero(~is_point & (extents <= limits * gaps)):
            members = np.flatnonzero(merged == heads[group])[:_SAMPLE]
            is_point[group] = not _has_structure(take_rows(X, members))
    return np.where(np.isin(merged, heads[is_point]), merged, representatives)


def _has_structure(X: Matrix) -> bool:
    """Compare the distances to near neighbors with those of noise of the same variances."""
    if X.shape[0] < 2 * DEPTH:  # too few to show any
        return False
    X = np.nan_to_num(dense(X[:, np.unique(X.indices)]) if sp.issparse(X) else X).astype(float)
    noise = X.std(axis=0) * np.random.default_rng(0).normal(size=X.shape)
    own, usual = (np.sort(Metric()(Z, Z))[:, 1 : DEPTH // 2].mean() for Z in (X, noise))
    return bool(own < _STRUCTURED * usual)


def _listing(neighbors: Array, is_edge: Array) -> sp.csr_array:
    starts = np.r_[0, np.cumsum(is_edge.sum(axis=1))]
    return csr(np.ones(starts[-1]), neighbors[is_edge], starts, len(neighbors))


def _firsts(labels: Array) -> Array:
    return np.unique(labels, return_index=True)[1][labels]
