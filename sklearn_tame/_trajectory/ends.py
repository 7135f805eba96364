"""The ends of a process: the peaks of the path length from the root that stand out."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import dijkstra

from sklearn_tame._core.runtime.arrays import Array, descending, row_counts, row_totals

# Noise makes low peaks with few rows. So a peak has three measures, above the fork that leads to a
# later one: its rise as a share of the longest path, its rise in edges of its own branch, and its
# share of the nodes. It is an end if their product reaches this, or that of the first two
# reaches that, as on a rare branch.
_LEAST_PRODUCT = 0.008
_LEAST_RISE = 0.6
# A peak before this share of the longest time is the rows around or behind the root, and no end.
_EARLY = 0.15
# Noise alone makes peaks of about this firmness, so not even a count of ends takes them.
_FAINT = 0.25
# A node counts as no later than this many of its neighbors, so that a few strays are no end.
_FEWEST_ROWS = 5


def find_peaks(graph: sp.csr_array, roots: Array) -> tuple[Array, Array, Array]:
    """Return the peaks among a graph's nodes, the firmest first, their firmness and their times.

    An end has a firmness of at least 1.
    """
    usual = row_totals(graph, graph.data) / row_counts(graph)
    lengths = dijkstra(graph, indices=roots, min_only=True)
    around = np.split(lengths[graph.indices], graph.indptr[1:-1])
    times = np.minimum(lengths, [np.sort(each)[-_FEWEST_ROWS:][0] for each in around])
    order = np.lexsort([lengths, -times])  # of the last few, which tie, the least extreme
    ranks = np.argsort(order)
    peak_of = np.full(len(times), -1)
    firmness = np.zeros(len(times))

    def measure(peak: int, fork: float) -> float:
        branch = peak_of == peak
        rise = times[peak] - fork
        n_edges = rise / np.median(usual[branch])
        if times[peak] < _EARLY * times.max():
            return 0.0
        height = rise / (times.max() or 1) * n_edges
        return np.cbrt(height * max(branch.mean() / _LEAST_PRODUCT, 1 / _LEAST_RISE))

    for node in order:  # going back in time, branches appear at their peaks and merge at forks
        seen = peak_of[graph.indices[graph.indptr[node] : graph.indptr[node + 1]]]
        met = sorted(set(seen[seen >= 0].tolist()), key=ranks.__getitem__) or [node]
        peak_of[node] = met[0]
        for peak in met[1:]:
            firmness[peak] = measure(peak, times[node])
            peak_of[peak_of == peak] = met[0]
    firmness[order[0]] = measure(order[0], 0)
    count = max(1, np.count_nonzero(firmness > _FAINT))
    peaks = order[descending(firmness[order])][:count]
    return peaks, firmness[peaks], times[peaks]
