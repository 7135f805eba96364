"""The one rule for near copies, which count as one point, as copies do.

Otherwise jittered copies of a row list only one another, and their local scale is the jitter. A
group is one point if it is small beside the distance to the rows around it. No typical distance
enters, so a part of the data may be far denser than the rest.
"""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from sklearn_tame._core.graph.points import Points
from sklearn_tame._core.kernels.kernel import Kernel
from sklearn_tame._core.linalg.sparse import piece_labels
from sklearn_tame._core.neighbors.choice import neighbors_among
from sklearn_tame._core.neighbors.interface import ranked
from sklearn_tame._core.runtime.arrays import (
    Array,
    csr,
    evenly_spaced,
    group_maxima,
    take_rows,
)

# The rule reads this many neighbors, the row itself included.
DEPTH = 11
# A group is small at this share of the distance to the next row. By chance j neighbors on a curve
# are that close with probability ratio^j, so a few must be closer still.
_SMALL = 0.1
_CHANCE = 1e-4
# If half the rows have such a ratio at one rank, where chance gives 0.5 or more, then the rows
# were measured that many times.
_REPLICATED = 0.3
# Replicates lie within this many times their typical distance.
_JITTER_SPREAD = 2
# So many neighbors are enough to see past a group of copies.
_SAMPLE = 256


def share_with_copies(points: Points, kernel: Kernel, n_queries: int = 32) -> float:
    """Estimate the share of the points that have near copies, with no search."""
    X = points.X
    size = X.shape[0]
    if size <= DEPTH:
        return 0.0
    queries = take_rows(X, evenly_spaced(size, n_queries))
    depth = min(_SAMPLE, size // 2 + 2)  # far enough to see past a large group
    search = neighbors_among(points.as_centers(kernel), kernel.row_metric, n_queries=0)
    chords = kernel.row_metric.to_chord(search.nearest(queries, depth)[0])
    return float((_copy_radii(chords) >= 0).mean())


def _copy_radii(chords: Array) -> Array:
    """Return how far each row's near copies reach, or -1, from its distances in order."""
    inner = chords[:, 1:-1]
    outer = chords[:, 2:]
    if not inner.size:
        return np.full(len(chords), -1.0)
    ratios = inner / np.where(outer > 0, outer, np.nan)
    limits = np.minimum(_CHANCE ** (1 / np.arange(1, inner.shape[1] + 1)), _SMALL)
    radii = inner.max(axis=1, where=ratios <= limits, initial=-1.0)
    for rank in np.flatnonzero((ratios <= _REPLICATED).mean(axis=0) > 0.5):
        jitter = _JITTER_SPREAD * np.median(inner[:, rank])
        radii = np.maximum(radii, np.minimum(inner[:, rank], jitter))
    return radii


def find_representatives(kernel: Kernel, distances: sp.csr_array) -> Array:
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

    labels = piece_labels(_listing(neighbors, is_copy), "weak")
    # A long chain of close rows is a dense region, and no single point.
    is_chain = np.bincount(labels)[labels] > 4 * DEPTH
    merged = np.where(is_chain, representatives, _firsts(labels))
    labels, is_crowd = _crowds(neighbors, chords)
    merged = np.where(is_crowd, _firsts(labels), merged)
    return merged if np.count_nonzero(merged == representatives) > DEPTH else representatives


def _crowds(neighbors: Array, chords: Array) -> tuple[Array, Array]:
    """Return groups, and a mask of the rows in those that list no outsider and are one point.

    Such a group is small beside the way to it, even if its members were strung out in a line.
    """
    radii = chords[:, -1]
    # An outsider lists the group from far beyond the group's own scale.
    is_peer = radii[neighbors] >= _SMALL * chords
    count, labels = connected_components(_listing(neighbors, is_peer), directed=False)
    gaps = -group_maxima(labels[neighbors[~is_peer]], count, -chords[~is_peer])[0]
    # A far row lists a whole cluster from afar, so the usual spacing bounds the gap.
    room = np.minimum(gaps, np.quantile(radii, 0.9))
    return labels, ((np.bincount(labels, radii) < room) & (gaps < np.inf))[labels]


def _listing(neighbors: Array, is_edge: Array) -> sp.csr_array:
    starts = np.r_[0, np.cumsum(is_edge.sum(axis=1))]
    return csr(np.ones(starts[-1]), neighbors[is_edge], starts, len(neighbors))


def _firsts(labels: Array) -> Array:
    return np.unique(labels, return_index=True)[1][labels]
