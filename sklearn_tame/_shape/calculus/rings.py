"""Neighborhoods along the shape: the cells a few faces away, which no other sheet is among."""

import numpy as np
import scipy.sparse as sp

from sklearn_tame._core.runtime.arrays import (
    Array,
    diagonal,
    evenly_spaced,
    median,
    row_counts,
    with_values,
)

# So many cells tell how many faces to cross, which is at most that number.
_SAMPLE = 200
_MOST_STEPS = 12


class Rings:
    """Each cell's surroundings, as wide as gives the typical cell at least ``count`` others."""

    def __init__(self, edges: sp.csr_array, count: int) -> None:
        size = edges.shape[0]
        self._step = with_values(edges, np.ones(edges.nnz)) + diagonal(np.ones(size))
        self._n_steps = 1
        sample = evenly_spaced(size, _SAMPLE)
        while self._n_steps < _MOST_STEPS and median(row_counts(self(sample))) <= count:
            self._n_steps += 1

    def __call__(self, cells: Array) -> sp.csr_array:
        """Return a row for each of some cells, which lists the cell itself too."""
        rings = self._step[cells]
        for _ in range(self._n_steps - 1):
            rings = rings @ self._step
        return rings
