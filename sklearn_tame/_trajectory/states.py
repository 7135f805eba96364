"""A bounded number of rows that stand for all, and the graph among them.

The walk then costs the same, and takes steps of the same length, whatever the number of rows.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from sklearn_tame._core.arrays import Array, csr, entry_rows, group_maxima, norms, with_values
from sklearn_tame._core.data.duplicates import distinct_rows
from sklearn_tame._core.kernels.metric import Metric
from sklearn_tame._core.neighbors.choice import neighbors_among
from sklearn_tame._core.threads import Workers

_MOST_STATES = 2000
# A state has this many neighbors, and in a small sample one for this many states.
_NEIGHBORS, _STATES_PER_NEIGHBOR = 40, 20
_FEWEST_NEIGHBORS = 5


class States(NamedTuple):
    rows: Array  # the row of each state
    of_row: Array  # the state nearest to each row
    graph: sp.csr_array  # symmetric and connected, with the length of each edge


def choose_states(Z: Array, weights: Array, required: Array, seed: int, workers: Workers) -> States:
    """Choose among rows with the coordinates Z. The ``required`` rows are always taken."""
    generator, rows = np.random.default_rng(seed), np.flatnonzero(weights > 0)
    if len(rows) > _MOST_STATES:
        # Half go where the first half left room, so that a rare branch has states too.
        first = generator.choice(
            len(Z), _MOST_STATES // 2, replace=False, p=weights / weights.sum()
        )
        room = neighbors_among(Z[first], Metric()).nearest(Z[rows], 1, workers)[0][:, 0]
        keys = room / generator.exponential(size=len(rows))
        rows = np.r_[first, rows[np.argsort(-keys)[: _MOST_STATES // 2]]]
    rows = np.r_[required, rows]
    rows = np.sort(rows[distinct_rows(Z[rows])[0]])
    search = neighbors_among(Z[rows], Metric())
    count = int(np.clip(len(rows) // _STATES_PER_NEIGHBOR, _FEWEST_NEIGHBORS, _NEIGHBORS))
    others = search.nearest_others(Z[rows], count, workers=workers)[1]
    starts = np.arange(0, others.size + 1, others.shape[1])
    graph = _connected(csr(np.ones(others.size), others.ravel(), starts, len(rows)), Z[rows])
    graph = graph.maximum(graph.T)
    lengths = norms(Z[rows[entry_rows(graph)]] - Z[rows[graph.indices]])
    return States(rows, search.closest(Z, workers), with_values(graph, lengths))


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
