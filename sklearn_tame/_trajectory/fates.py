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

from sklearn_tame._core.arrays import Array, diagonal, entry_rows, with_values
from sklearn_tame._core.kernels.metric import Metric
from sklearn_tame._core.linalg.multigrid import factorize
from sklearn_tame._core.neighbors.choice import neighbors_among
from sklearn_tame._core.neighbors.interface import Neighbors
from sklearn_tame._core.threads import SERIAL, Workers

# The odds of a step are exp(this) for each usual step's length that it goes back in time. More
# than this decides rows too early, where noise mixes the branches.
_DRIFT = 1.2
# No step is so unlikely that a walk could stay at a dip in time for ever.
_LEAST_STEP = 1e-6
_SHARE_STEPS = 30
# A row's chances are a mean over this many states, or over this share of them if that is fewer.
_AVERAGED, _LOCAL_SHARE = 15, 0.05


def state_fates(graph: sp.csr_array, times: Array, masses: Array, root: int, ends: Array) -> Array:
    """Return each state's chance of each end."""
    rows, size = entry_rows(graph), len(times)
    falls, degrees = times[rows] - times[graph.indices], np.diff(graph.indptr)
    usual = np.sqrt(np.bincount(rows, falls**2) / degrees) + 1e-12
    odds = expit(_DRIFT * falls / usual[rows]) + _LEAST_STEP
    # The walk follows the rows, and not a shortcut through the few between two branches.
    odds *= np.exp(-graph.data / (np.bincount(rows, graph.data) / degrees)[rows])
    odds *= masses[graph.indices] + _LEAST_STEP * masses.mean()
    steps = odds / np.bincount(rows, odds)[rows] * (rows != root)
    leaving = diagonal(np.full(size, 1 + 1e-12)) - with_values(graph, steps)
    starts = np.equal.outer(np.arange(size), ends).astype(np.float64)
    # This solves with the transpose. It does not pivot, so the rarest visits keep their digits.
    visits = np.maximum(factorize(leaving, SERIAL)(starts), 1e-300)
    shares = np.ones(len(ends))
    for _ in range(_SHARE_STEPS):  # an end's share is that of the rows that are bound for it
        fates = visits * shares
        fates /= fates.sum(axis=1, keepdims=True)
        shares = masses @ fates / masses.sum()
    return fates


@dataclass(frozen=True)
class Fates:
    """The chances at any row, as a mean over the nearest states. Its fields are stored."""

    scales: Array  # the coordinates are psi times these
    states: Array
    chances: Array

    def __call__(self, psi: Array, workers: Workers) -> Array:
        count = min(_AVERAGED, 2 + int(_LOCAL_SHARE * len(self.states)))
        distances, nearest = self._search.nearest(psi * self.scales, count, workers)
        # The last state counts nothing, so the result does not jump when that one changes.
        weights = (1 + 1e-9 - distances / (distances[:, -1:] + 1e-300)) ** 2
        return np.einsum(
            "ij,ijk->ik", weights / weights.sum(axis=1)[:, None], self.chances[nearest]
        )

    @cached_property
    def _search(self) -> Neighbors:
        return neighbors_among(self.states, Metric())
