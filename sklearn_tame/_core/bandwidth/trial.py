"""A trial of a narrow kernel on a subsample, and what its result shows."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import dijkstra

from sklearn_tame._core.bandwidth.distances import NeighborDistances
from sklearn_tame._core.kernels.kernel import Kernel
from sklearn_tame._core.kernels.operators.matrices import SparseOperator
from sklearn_tame._core.neighbors.choice import neighbors_among
from sklearn_tame._core.runtime.arrays import Array, Matrix, entry_rows, keep_entries, with_values
from sklearn_tame._core.runtime.threads import SERIAL
from sklearn_tame._core.solvers.eigenproblem import solve_measure

# The pairs to find, their tolerance, and the kernel values to leave out. Two digits will do.
_PAIRS, _TOLERANCE, _CUTOFF = 6, 0.1, 1e-5
# Shortest paths start from this many points, and step to this many neighbors.
_SOURCES, _STEPS = 24, 9
# So many more pairs are found, in case some live on less than this share of the rows.
SPARE_PAIRS, _LEAST_PARTICIPATION = 3, 0.05
# A shorter path than this many steps is longer than its chord by chance.
_FEWEST_STEPS = 8
# Fewer rows than this show nothing.
FEWEST_ROWS = 30


class TrialSpectrum(NamedTuple):
    n_localized: int  # the leading pairs that live on a few rows, which the others leave out
    decay: float  # -ln(lambda) of the last pair, which is small if the kernel resolves it
    mixing: float  # the first -ln(lambda) over that of a strip as long: near 0 at a bottleneck
    path_to_chord_ratio: float  # how much longer paths through the data are than straight lines


def solve_trial(
    distances: NeighborDistances, kernel: Kernel, sigma: float, size: int
) -> TrialSpectrum:
    """Solve on some of the sampled rows."""
    X, _, numbers = (part[:size] for part in distances.sample)
    radius = sigma * kernel.reach(_CUTOFF)
    graph = _graph(kernel, X, numbers, radius)
    size, near = len(numbers), keep_entries(graph, graph.data < radius)
    K = with_values(near, np.exp(kernel.with_bandwidth(sigma).log_values(near.data)))
    tolerances = np.full(_PAIRS + SPARE_PAIRS, _TOLERANCE)
    found = solve_measure(np.full(size, 1 / size), 0.0, tolerances, SERIAL, SparseOperator(K))
    degree = found.degrees.degree
    squares = found.psi**2 * (degree / degree.mean())[:, None]
    is_spread = (squares**2).mean(axis=0) * _LEAST_PARTICIPATION <= 1
    n_local = np.flatnonzero(np.r_[is_spread, True, True])[1] - 1  # before the second spread one
    rates = -np.log(np.clip(found.eigenvalues, 1e-300, 1))
    rates = np.delete(rates, np.flatnonzero(~is_spread)[: min(n_local, SPARE_PAIRS)])[:_PAIRS]
    # Chords add up along a path, where a squared distance such as the cosine's does not.
    steps = keep_entries(graph, np.arange(graph.nnz) - graph.indptr[entry_rows(graph)] <= _STEPS)
    straight = kernel.metric(X[:_SOURCES], kernel.as_points(X, numbers))
    chords = kernel.metric.to_chord
    length, path_to_chord_ratio = _longest_path_and_ratio(
        with_values(steps, chords(steps.data)), chords(straight)
    )
    strip = (np.pi * kernel.metric.to_chord(np.array(sigma)) / length) ** 2 / 2
    return TrialSpectrum(n_local, rates[-1], rates[0] / strip, path_to_chord_ratio)


def _graph(kernel: Kernel, X: Matrix, numbers: Array, radius: float) -> sp.csr_array:
    """Return the distances within the radius, and to each row's nearest, in order."""
    radii = np.full(len(numbers), radius)
    return neighbors_among(kernel.as_points(X, numbers), kernel.metric, radii=radii).graph(
        X, _STEPS + 1
    )


def _longest_path_and_ratio(graph: sp.csr_array, distances: Array) -> tuple[float, float]:
    paths = dijkstra(sp.csr_matrix(graph), directed=False, indices=np.arange(len(distances)))
    paths[np.isinf(paths)] = 0
    # A tall roll is straight along its longest paths, so each range of lengths is judged apart.
    ratios, length = [1.0], paths.max()
    while (is_long := (paths > length / 2) & (paths <= length) & (distances > 0)).any():
        ratios.append(np.quantile(paths[is_long] / distances[is_long], 0.95))
        if (length := length / 2) < 2 * _FEWEST_STEPS * graph.data.mean():
            break
    return float(paths.max() or distances.max()), float(max(ratios))
