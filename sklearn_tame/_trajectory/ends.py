"""The ends of a process: the peaks of the path length from the root that stand out."""

import numpy as np
import scipy.sparse as sp

from sklearn_tame._core.arrays import Array

# An end rises this share of the longest time above the fork that leads to a later end. Noise on
# simulated trees makes lower peaks, and their shortest branches make higher ones.
_PROMINENCE = 0.11
# A node counts as no later than this many of its neighbors, so that a few strays are no end.
_FEWEST_ROWS = 5


def find_ends(graph: sp.csr_array, times: Array) -> Array:
    """Return the prominent peaks among the nodes of a connected graph, the latest first."""
    around = np.split(times[graph.indices], graph.indptr[1:-1])
    times = np.minimum(times, [np.sort(each)[-_FEWEST_ROWS:][0] for each in around])
    order = np.argsort(-times, kind="stable")
    ranks, peak_of, ends = np.argsort(order), np.full(len(times), -1), [order[0]]
    for node in order:  # going back in time, branches appear at their peaks and merge at forks
        seen = peak_of[graph.indices[graph.indptr[node] : graph.indptr[node + 1]]]
        peaks = sorted(set(seen[seen >= 0]), key=ranks.__getitem__) or [node]
        peak_of[node] = peaks[0]
        for peak in peaks[1:]:
            if times[peak] - times[node] >= _PROMINENCE * times[order[0]]:
                ends.append(peak)
            peak_of[peak_of == peak] = peaks[0]
    return np.array(sorted(ends, key=ranks.__getitem__))
