"""Distances along the shape, as shortest paths in straight steps to cells a few faces away.

So many directions leave little zigzag, and no path can be shorter than the straight line.
"""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import dijkstra

from sklearn_tame._core.linalg.local import neighborhood_batches
from sklearn_tame._core.runtime.arrays import Array, csr, entry_rows, norms, stack, with_values
from sklearn_tame._core.runtime.memory import require_memory
from sklearn_tame._core.runtime.threads import thread_map
from sklearn_tame._shape.calculus.rings import Rings
from sklearn_tame._shape.voronoi.volumes import FiniteVolumes

# The cells to step to in each dimension, which make paths about 1 % too long.
_N_STEPS = {1: 1, 2: 30, 3: 100}


class Paths:
    """Lengths are in the cells' unit."""

    def __init__(self, cells: FiniteVolumes) -> None:
        self._cells = cells
        count = _N_STEPS[cells.dimension]
        size, width = cells.positions.shape
        require_memory(8 * count * size, f"The paths among {size:,} points", "Use fewer.")
        rings = Rings(cells.edges, count)

        def steps(part: Array) -> sp.csr_array:
            return self._lengths(rings(part), cells.positions[part])

        self._steps = stack(thread_map(steps, neighborhood_batches(size, count * width), "paths"))

    def from_sources(self, starts: Array, leads: Array) -> Array:
        """Return each cell's distance. The sources lie in some cells, at a distance from each."""
        steps = self._steps
        size = steps.shape[0]
        order = np.argsort(leads)
        first = order[np.unique(starts[order], return_index=True)[1]]
        values = np.r_[steps.data, leads[first]]
        columns = np.r_[steps.indices, starts[first]]
        with_origin = csr(values, columns, np.r_[steps.indptr, len(values)], size + 1)
        return dijkstra(with_origin, indices=size)[:-1]

    def beyond(self, distances: Array, nearest: Array, offsets: Array) -> Array:
        """Return the distance of rows that lie at an offset from their nearest cell."""
        steps = self._lengths(self._steps[nearest], self._cells.positions[nearest] + offsets)
        return np.minimum.reduceat(steps.data + distances[steps.indices], steps.indptr[:-1])

    def _lengths(self, rings: sp.csr_array, starts: Array) -> sp.csr_array:
        chords = self._cells.positions[rings.indices] - starts[entry_rows(rings)]
        return with_values(rings, norms(chords))
