"""What a cell's spread does to its kernel values."""

import numpy as np

from sklearn_tame._arrays import squared_norms
from sklearn_tame._kernels.kernel import Kernel
from sklearn_tame._operators.choice import bind_points
from sklearn_tame._operators.interface import SINGLE
from sklearn_tame._solvers.cells.partition import Cells
from sklearn_tame._threads import Workers
from sklearn_tame._typing import Array


def cell_damping(kernel: Kernel, cells: Cells, workers: Workers) -> Array:
    """Return the factor by which each cell's spread lowers its kernel values.

    Spread along the manifold only moves mass about, while spread across it, which is noise,
    takes every row away from all others. Comparing some members with their centroids measures
    which share is noise.
    """
    scale = 2 * kernel.bandwidth**2
    some = cells.select(np.arange(0, len(cells.masses), 1 + len(cells.masses) // 768))
    spread = some.masses @ squared_norms(some.members - some.centroids) / scale
    if spread == 0:
        return np.ones(len(cells.masses))
    density = bind_points(kernel, cells.centroids, SINGLE).product(
        np.vstack([some.centroids, some.members]), cells.masses[:, None], workers
    )
    at_centroids, at_members = np.log(np.maximum(density, 1e-300)).reshape(2, -1)
    share = np.clip(some.masses @ (at_centroids - at_members) / spread, 0, 1)
    return np.exp(-np.minimum(share * cells.variances / scale, 30))
