"""The chance of each end, by Bayes' rule on walks that go back in time.

A forward walk is blind at a fork: it follows whichever branch the sample happens to make steeper.
A backward walk has no choice to make. So each end's rows walk back to the root, and the chance of
an end at a state is its share of the visits there.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse as sp
from scipy.special import expit

from sklearn_tame._core.arrays import Array, entry_rows, with_values
from sklearn_tame._core.kernels.metric import Metric
from sklearn_tame._core.linalg.multigrid import factorize
from sklearn_tame._core.neighbors.choice import neighbors_among
from sklearn_tame._core.neighbors.interface import Neighbors
from sklearn_tame._core.threads import SERIAL, Workers

# The odds of a step are exp(this) for each usual step's length that it goes back in time.
_DRIFT = 3.0
# No step is so unlikely that a walk could stay at a dip in pseudotime for ever.
_LEAST_STEP = 1e-6
_SHARE_STEPS = 30
_AVERAGED = 15


def state_fates(
    graph: sp.csr_array, times: Array, masses: Array, roots: Array, ends: Array
) -> Array:
    """Return each state's chance of each end."""
    rows, size = entry_rows(graph), len(times)
    falls, degrees = times[rows] - times[graph.indices], np.diff(graph.indptr)
    usual = np.sqrt(np.bincount(rows, falls**2) / degrees) + 1e-12
    odds = expit(_DRIFT * falls / usual[rows]) + _LEAST_STEP
    steps = odds / np.bincount(rows, odds)[rows] * ~np.isin(rows, roots)
    # Rounding must not outweigh the rare visits from another branch, so nothing is pivoted.
    arrivals = sp.csr_array(sp.identity(size) * (1 + 1e-12) - with_values(graph, steps).T)
    starts = np.equal.outer(np.arange(size), ends).astype(np.float64)
    # ``factorize`` is for symmetric matrices, and solves with the transpose of any other.
    visits = np.maximum(factorize(sp.csr_array(arrivals.T), SERIAL)(starts), 1e-300)
    shares = np.ones(len(ends))
    for _ in range(_SHARE_STEPS):  # an end's share is that of the rows that are bound for it
        fates = visits * shares
        fates /= fates.sum(axis=1, keepdims=True)
        shares = masses @ fates / masses.sum()
    return fates


@dataclass(frozen=True)
class Fates:
    """The chances at any row, as a mean over the nearest states. Its fields are stored."""

    states: Array  # in the coordinates of pseudotime
    chances: Array

    def __call__(self, Z: Array, workers: Workers) -> Array:
        count = min(_AVERAGED, 2 + len(self.states) // 20)
        distances, nearest = self._search.nearest(Z, count, workers)
        # The last state counts nothing, so the result does not jump when that one changes.
        weights = (1 + 1e-9 - distances / (distances[:, -1:] + 1e-300)) ** 2
        return np.einsum(
            "ij,ijk->ik", weights / weights.sum(axis=1)[:, None], self.chances[nearest]
        )

    @cached_property
    def _search(self) -> Neighbors:
        return neighbors_among(self.states, Metric())
