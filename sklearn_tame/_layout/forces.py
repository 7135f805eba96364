"""The gradient of the t-SNE loss, whose attractive term has a factor.

The loss is ``attraction`` sum_ij p_ij ln(1 + |y_i - y_j|^2) + ln Z, for affinities that sum to 1.
"""

from collections.abc import Callable
from functools import partial
from operator import call

import numpy as np
import scipy.sparse as sp

from sklearn_tame._core.runtime.arrays import Array, batched
from sklearn_tame._core.runtime.compiled import compiled
from sklearn_tame._core.runtime.threads import thread_count, thread_map
from sklearn_tame._layout.repulsion import Repulsion

_ROWS_AT_ONCE = 2**13


class Forces:
    def __init__(self, affinities: sp.csr_array) -> None:
        self.degrees = affinities.sum(axis=1)
        self._repulsion = Repulsion()
        # Unsigned numbers spare the loop a test for negative ones.
        starts = affinities.indptr.astype(np.uint64)
        neighbors = affinities.indices.astype(np.uint32)
        self._edges = starts, neighbors, affinities.data
        self._runs = batched(len(self.degrees), _ROWS_AT_ONCE)

    def __call__(self, Y: Array, attraction: float) -> Array:
        """Return -n / 4 times the gradient, at positions with a row for each point."""
        pulls = np.empty_like(Y, order="F")
        axes = (0,) * Y.shape[1]
        attract = partial(_attract, *self._edges, np.column_stack([*Y.T]), axes, attraction, pulls)
        repel = partial(self._repulsion, Y, thread_count())
        tasks: list[Callable] = [repel, *(partial(attract, run) for run in self._runs)]
        # Among few points a thread would cost more than it saves.
        pushes, *_ = (thread_map if len(self._runs) > 1 else map)(call, tasks)
        return pulls + pushes


@compiled
def _attract(
    starts: Array,
    neighbors: Array,
    strengths: Array,
    Y: Array,
    axes: tuple[int, ...],
    attraction: float,
    pulls: Array,
    run: Array,
) -> None:
    """The length of ``axes`` is known to the compiler, which drops the code of absent ones."""
    flat = Y.ravel()
    width = np.uint64(len(axes))
    zero = np.float32(0)
    one = np.float32(1)
    second = np.uint64(1)
    third = np.uint64(2)
    for i in run:
        x = Y[i, 0]
        y = Y[i, min(1, len(axes) - 1)]
        z = Y[i, len(axes) - 1]
        pull_x = pull_y = pull_z = zero
        for edge in range(starts[i], starts[i + 1]):
            j = neighbors[edge] * width
            dx = flat[j] - x
            dy = flat[j + second] - y if len(axes) > 1 else zero
            dz = flat[j + third] - z if len(axes) > 2 else zero
            weight = strengths[edge] / (one + dx * dx + dy * dy + dz * dz)
            pull_x = pull_x + weight * dx
            pull_y = pull_y + weight * dy
            pull_z = pull_z + weight * dz
        for axis in range(len(axes)):
            pulls[i, axis] = attraction * (pull_x, pull_y, pull_z)[axis]
