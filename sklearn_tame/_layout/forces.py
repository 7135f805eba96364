"""The gradient of the t-SNE loss, whose attractive term has a factor.

The loss is ``attraction`` sum_ij p_ij ln(1 + |y_i - y_j|^2) + ln Z, for affinities that sum to 1.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.sparse as sp

from sklearn_tame._core.arrays import Array
from sklearn_tame._core.threads import Workers
from sklearn_tame._layout.repulsion import Repulsion

# A block of this many edges stays in the cache, and is long enough for threads to overlap.
_EDGES_AT_ONCE = 2**17
# Within a block, the rows' numbers of edges differ by at most this factor.
_MOST_PADDING = 1.3


class Forces:
    """Holds the edges in rectangular blocks, so that all work is along whole rows of an array."""

    def __init__(self, affinities: sp.csr_array, workers: Workers) -> None:
        self.degrees = np.asarray(affinities.sum(axis=1), dtype=affinities.dtype)
        self._repulsion, self._workers, self._blocks = Repulsion(), workers, []
        counts = np.diff(affinities.indptr)
        order = np.argsort(counts, kind="stable")
        ordered, start = counts[order], int((counts == 0).sum())
        while start < len(order):
            stop = np.searchsorted(ordered, _MOST_PADDING * ordered[start], side="right")
            rows = order[start : min(stop, start + 1 + _EDGES_AT_ONCE // ordered[start])]
            ranks = np.arange(counts[rows[-1]])[:, None]
            places = affinities.indptr[rows] + np.minimum(ranks, counts[rows] - 1)
            strengths = affinities.data[places] * (ranks < counts[rows])
            self._blocks.append((rows, affinities.indices[places].astype(np.intp), strengths))
            start += len(rows)

    def __call__(self, Y: Array, attraction: float) -> Array:
        """Return -n / 4 times the gradient, at positions with a row for each axis."""
        pulls, workers = np.zeros_like(Y), self._workers

        def pull(rows: Array, neighbors: Array, strengths: Array) -> None:
            offsets = Y.take(neighbors, axis=1, mode="wrap")
            offsets -= Y.take(rows, axis=1)[:, None]
            weights = np.einsum("aki,aki->ki", offsets, offsets)
            weights += 1
            np.divide(strengths, weights, out=weights)
            pulls[:, rows] = np.einsum("aki,ki->ai", offsets, weights)

        tasks: list[Callable] = [partial(self._repulsion, Y, workers)]
        tasks += [partial(pull, *block) for block in self._blocks]
        pushes = workers.map(lambda task: task(), tasks)[0]
        return attraction * pulls + Y.shape[1] * pushes
