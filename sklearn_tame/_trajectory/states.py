"""A bounded number of rows that stand for all, and the graph among them.

The walk then costs the same, and takes steps of the same length, whatever the number of rows.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from sklearn_tame._core.data.duplicates import distinct_rows
from sklearn_tame._core.graph.interpolation import NearestRows
from sklearn_tame._core.neighbors.metric import Metric
from sklearn_tame._core.runtime.arrays import (
    TINY,
    Array,
    as_matrix,
    clipped,
    entry_rows,
    group_maxima,
    norms,
    with_values,
)

_MOST_STATES = 2000
# In a small sample, a state has one neighbor for this many states.
_STATES_PER_NEIGHBOR = 20
_FEWEST_NEIGHBORS = 5


class States(NamedTuple):
    rows: Array  # the row of each state
    of_row: Array  # the state nearest to each row
    Z: Array  # their coordinates

    def graph(self, n_neighbors: int) -> sp.csr_array:
        """Return a symmetric and connected graph, with the length of each edge."""
        Z = self.Z
        count = clipped(len(Z) // _STATES_PER_NEIGHBOR, _FEWEST_NEIGHBORS, n_neighbors)
        others = NearestRows.euclidean(Z).nearest_others(Z, count)[1]
        graph = _connected(as_matrix(np.ones(others.shape), others, len(Z)), Z)
        graph = graph.maximum(graph.T)
        return with_values(graph, norms(Z[entry_rows(graph)] - Z[graph.indices]))


def choose_states(Z: Array, weights: Array, random_keys: Array, required: Array) -> States:
    """Choose among rows with the coordinates Z. ``random_keys`` is an exponential draw for each."""
    rows = np.flatnonzero(weights > 0)
    half = _MOST_STATES // 2
    if len(rows) > _MOST_STATES:
        # Half go where the first half left room, so that a rare branch has states too.
        first = rows[np.argsort(random_keys[rows] / weights[rows])[:half]]
        room = NearestRows.euclidean(Z[first]).nearest(Z[rows], 1)[0][:, 0]
        # What is left of a draw beyond the last that was taken is a fresh one.
        rest = (
            random_keys[rows] - (random_keys / np.maximum(weights, TINY))[first[-1]] * weights[rows]
        )
        rows = np.r_[first, rows[np.argsort(-room / np.maximum(rest, 1e-12))[:half]]]
    rows = np.r_[required, rows]
    rows = np.sort(rows[distinct_rows(Z[rows])[0]])
    return States(rows, NearestRows.euclidean(Z[rows]).nearest(Z, 1)[1][:, 0], Z[rows])


def _connected(graph: sp.csr_array, Z: Array) -> sp.csr_array:
    """Join each piece to the nearest other, until one is left. A tight cluster is such a piece."""
    while True:
        count, labels = connected_components(graph, directed=False)
        if count == 1:
            return graph
        distances = np.where(labels[:, None] == labels, np.inf, Metric()(Z, Z))
        sources = group_maxima(labels, count, -distances.min(axis=1))[1]
        ends = sources.astype(np.int32), distances[sources].argmin(axis=1).astype(np.int32)
        graph = graph + sp.csr_array((np.ones(count), ends), shape=graph.shape)
