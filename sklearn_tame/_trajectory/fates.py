"""The chance of each end, from two walks whose faults are opposite.

Walks go back in time from each end, and an end's share of the visits to a state is one estimate.
They have no choice to make at a fork, so a rare or long branch loses nothing. But they hardly see
what lies beyond or beside an end. The other estimate is the chance that a walk with no direction
meets that end first, which is sure there, and unfair at a fork. The result is their geometric mean.
"""

from functools import cached_property

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import dijkstra
from scipy.special import expit

from sklearn_tame._core.graph.interpolation import NearestRows, nearness
from sklearn_tame._core.linalg.multigrid import factorize
from sklearn_tame._core.runtime.arrays import (
    Array,
    diagonal,
    entry_rows,
    row_counts,
    row_shares,
    with_values,
)
from sklearn_tame._core.runtime.records import record

# The odds of a step are exp(this) for each usual step's length that it goes back in time. More
# than this decides rows too early, where noise mixes the branches.
_DRIFT = 1.0
# No step is so unlikely that a walk could stay at a dip in time for ever.
_LEAST_STEP = 1e-6
# A row's chances are a mean over this many states, or over this share of them if that is fewer.
_AVERAGED = 15
_LOCAL_SHARE = 0.05


def state_fates(graph: sp.csr_array, masses: Array, roots: Array, ends: Array) -> Array:
    """Return each state's chance of each end. ``ends`` has a column of shares for each."""
    rows = entry_rows(graph)
    degrees = row_counts(graph)
    times = dijkstra(graph, indices=roots, min_only=True)
    falls = times[rows] - times[graph.indices]
    usual = np.sqrt(np.bincount(rows, falls**2) / degrees) + 1e-12
    # A walk follows the rows, and not a shortcut through the few between two branches.
    odds = np.exp(-graph.data / (np.bincount(rows, graph.data) / degrees)[rows])
    odds *= masses[graph.indices] + _LEAST_STEP * masses.mean()

    def leaving(odds: Array, stops: Array) -> sp.csr_array:
        steps = odds / np.bincount(rows, odds)[rows] * ~np.isin(rows, stops)
        return diagonal(np.full(len(times), 1 + 1e-12)) - with_values(graph, steps)

    backward = leaving(odds * (expit(_DRIFT * falls / usual[rows]) + _LEAST_STEP), roots)
    undirected = leaving(odds, np.flatnonzero(ends.any(axis=1)))
    # These solve with the transpose. They do not pivot, so the rarest visits keep their digits.
    visits = factorize(backward)(ends / ends.sum(axis=0))
    arrivals = factorize(sp.csr_array(undirected.T))(row_shares(ends))
    return row_shares(np.sqrt(np.maximum(visits, 1e-150) * np.maximum(arrivals, 1e-150)))


@record
class Fates:
    """The chances at any row, as a mean over the nearest states. Its fields are stored."""

    scales: Array  # the coordinates are psi times these
    states: Array
    chances: Array
    n_certain: int = 0  # so many first states are the ends' own rows, which keep their chances

    def __call__(self, psi: Array) -> Array:
        count = min(_AVERAGED, 2 + int(_LOCAL_SHARE * len(self.states)))
        distances, nearest = self._search.nearest(psi * self.scales, count)
        weights = nearness(distances, 2, pole=nearest < self.n_certain)
        return np.einsum("ij,ijk->ik", weights, self.chances[nearest])

    @cached_property
    def _search(self) -> NearestRows:
        return NearestRows.euclidean(self.states)
