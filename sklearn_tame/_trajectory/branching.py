"""From a spectrum and its pseudotime to the ends, and the chances of each."""

from dataclasses import replace
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import dijkstra

from sklearn_tame._analysis.pseudotime import Pseudotime
from sklearn_tame._core.data.duplicates import distinct_rows
from sklearn_tame._core.data.validation import is_out_of_core
from sklearn_tame._core.graph.strays import Strays
from sklearn_tame._core.runtime.arrays import Array, descending, group_maxima
from sklearn_tame._core.spectrum.fitted import Spectrum
from sklearn_tame._trajectory.ends import find_peaks
from sklearn_tame._trajectory.fates import Fates, state_fates
from sklearn_tame._trajectory.states import choose_states

# The walks weigh each pair by this power of its weight in pseudotime. At 1 a short branch all but
# vanishes, and at 0.5 the noise across a branch looks like one.
_POWER = 0.75
# The harmonics of one curve differ in weight by up to this factor.
_HARMONIC = 4.0
# Few neighbors keep short branches apart, and many make the walks smooth.
_END_NEIGHBORS = 15
_WALK_NEIGHBORS = 40
# A row is on the way to an end if it has this share of the chance that the shortest path there has
# at its time, and if it lies within this share of that path's length from it.
_LEAST_CHANCE = 2 / 3
_MOST_DETOUR = 0.2


def within_reach(spectrum: Spectrum, pseudotime: Pseudotime, roots: Array) -> Pseudotime:
    """End pseudotime before the pieces of a neighbor graph that only its weak link leads to."""
    if (graph := spectrum.neighbor_graph("fit")) is None:
        return pseudotime
    times = np.asarray(pseudotime.at(spectrum.psi))
    labels = graph.points.at_rows(graph.pieces(spectrum.model.kernel.n_neighbors or 0), -1)
    is_counted = (labels >= 0) & np.isfinite(times)
    reach = max(times[is_counted & np.isin(labels, labels[roots])], default=np.inf)
    strays = cache(partial(Strays, graph))
    # A piece is no island if its times overlap those of the root's, or if it is within their reach.
    while True:
        is_reached = is_counted & np.isin(labels, labels[is_counted & (times <= reach)])
        if times[is_reached].max() <= reach and (is_reached != is_counted).any():
            is_near = strays().within_reach_of(is_reached[graph.points.numbers])
            is_reached |= is_counted & graph.points.at_rows(is_near)
        if times[is_reached].max() <= reach:
            break
        reach = times[is_reached].max()
    if not (beyond := times[is_counted & ~is_reached]).size or not reach:
        return pseudotime
    limit = (reach + beyond.min()) / 2
    return replace(pseudotime, unit=pseudotime.unit * reach, limit=float(limit / reach))


def _without_jumps(weights: Array) -> Array:
    """Take out each larger jump, which only tells how weakly a distant type is attached."""
    levels = np.unique(weights[weights > 0])
    steps = np.minimum(levels[1:] / levels[:-1], _HARMONIC)
    return np.interp(weights, levels, np.cumprod([levels[0], *steps]), left=0)


class Ends(NamedTuple):
    groups: list[Array]  # the positions of each end's rows
    firmness: Array


class Branching:
    """The states among the rows that a root reaches."""

    def __init__(
        self,
        spectrum: Spectrum,
        pseudotime: Pseudotime,
        is_outlier: Array,
        is_tail: Array,
        given: list[Array],
        seed: int,
    ) -> None:
        """``given`` holds the roots, and then the rows of any known ends.

        A row of a heavy tail gets a time and chances. It is no state, or it could pass for an end.
        """
        self._psi = np.asarray(spectrum.psi)
        times = np.where(is_outlier, np.inf, pseudotime.at(self._psi))
        self.pseudotime = pseudotime
        self.times = times
        if is_outlier[given[0]].all():
            raise ValueError("The root is far from all other rows. Take one among them.")
        given = [given[0][~is_outlier[given[0]]], *given[1:]]
        if len(lost := [row for group in given for row in group[np.isinf(times[group])].tolist()]):
            raise ValueError(
                f"The root cannot reach the terminals {lost[:10]}. Take others, or give a basis "
                "with a larger n_neighbors."
            )
        self._reached = reached = np.flatnonzero(np.isfinite(times))
        self._scales = _without_jumps(pseudotime.weights) ** _POWER
        self._times = times[reached]
        self._Z = self._psi[reached] * self._scales
        self._weights = (np.asarray(spectrum.weights) * ~is_tail)[reached]
        # The draw follows the rows' values, so that their order does not matter.
        rows = spectrum.training.read("fit")
        points = distinct_rows(self._psi if is_out_of_core(rows.X) else rows.X)[1][reached]
        random_keys = np.random.default_rng(seed).exponential(size=points.max() + 1)[points]
        inside = [np.searchsorted(reached, group) for group in given]
        required = np.array([group[random_keys[group].argmin()] for group in inside])
        self._states = choose_states(self._Z, self._weights, random_keys, required)
        self._roots = np.unique(self._states.of_row[inside[0]])

    def find_ends(self, count: int | None) -> Ends:
        """Return the firm ends, or that many of the firmest, the latest first."""
        states = self._states
        peaks, firmness, times = find_peaks(states.graph(_END_NEIGHBORS), self._roots)
        count = count or max(1, int((firmness >= 1).sum()))
        order = descending(times[:count])
        counted = np.where(self._weights > 0, self._times, -1)
        latest = group_maxima(states.of_row, len(states.rows), counted)[1]
        return Ends(list(self._reached[latest[peaks[order]], None]), firmness[order])

    @cached_property
    def _walk_graph(self) -> sp.csr_array:
        return self._states.graph(_WALK_NEIGHBORS)

    def fates(self, groups: list[Array]) -> Fates:
        states = self._states
        size = len(states.rows)
        inside = [np.searchsorted(self._reached, group) for group in groups]
        ends = np.column_stack(
            [np.bincount(states.of_row[each], minlength=size) for each in inside]
        )
        masses = np.bincount(states.of_row, self._weights, size)
        chances = state_fates(self._walk_graph, masses, self._roots, ends.astype(float))
        certain = np.concatenate(inside)
        own = np.repeat(np.eye(len(groups)), [len(each) for each in inside], axis=0)
        first, inverse_index = distinct_rows(self._Z[certain])
        if (own[first][inverse_index] != own).any():
            raise ValueError("terminals must be different rows, and two of them are copies.")
        others = ~np.isin(states.rows, certain)
        rows = np.r_[certain[first], states.rows[others]]
        return Fates(self._scales, self._Z[rows], np.r_[own[first], chances[others]], len(first))

    def chances(self, fates: Fates) -> Array:
        """Return the chances at the training rows."""
        return np.where(np.isinf(self.times)[:, None], np.nan, fates(self._psi))

    def ways(self, ends: Array, chances: Array) -> Array:
        """Return a mask of the training rows that are on the way to each end, and not past it."""
        states = self._states
        times = self._times
        chances = chances[self._reached]
        graph = self._walk_graph
        ends = np.searchsorted(self._reached, ends)
        from_root, previous, _ = dijkstra(
            graph, indices=self._roots, min_only=True, return_predecessors=True
        )
        ways = np.zeros((len(self.times), len(ends)), dtype=bool)
        for k, end in enumerate(ends):
            path = [last := states.of_row[end]]
            while previous[path[-1]] >= 0:
                path.append(previous[path[-1]])
            along = np.r_[states.rows[path[:0:-1]], end]
            usual = np.interp(times, np.maximum.accumulate(times[along]), chances[along, k])
            detours = (from_root + dijkstra(graph, indices=last) - from_root[last]) / 2
            is_near = (detours <= _MOST_DETOUR * from_root[last])[states.of_row]
            is_likely = chances[:, k] >= _LEAST_CHANCE * usual
            ways[self._reached, k] = is_near & is_likely & (times <= times[end])
            ways[self._reached[along], k] = times[along] <= times[end]
        return ways
