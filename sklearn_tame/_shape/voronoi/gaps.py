"""Close the gaps that cut a limb off a shape.

Where a limb is sampled in rings, or a strip of a scan is missing, the cells on both sides end at an
edge, and list one another as neighbors. Parallel sheets list one another away from their edges too.
"""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from sklearn_tame._core.runtime.arrays import Array, codes_of, norms
from sklearn_tame._shape.voronoi.cells import Tessellation

# Of the points that face another piece, more than this share lie on an edge.
_AT_EDGE = 0.7


def with_gaps_closed(X: Array, neighbors: Array, cells: Tessellation) -> sp.csr_array:
    """Return the stiffness. A piece is joined to its nearest, and then may be to the next."""
    stiffness = cells.stiffness
    while (more := _bridges(X, neighbors, cells._replace(stiffness=stiffness))).nnz:
        stiffness = stiffness + more
    return stiffness


def _bridges(X: Array, neighbors: Array, cells: Tessellation) -> sp.csr_array:
    count, pieces = connected_components(cells.stiffness, directed=False)
    is_across = pieces[neighbors] != pieces[:, None]
    starts = np.flatnonzero(is_across.any(axis=1))
    ends = neighbors[starts, is_across[starts].argmax(axis=1)]  # the nearest of another piece
    sides = np.sort([pieces[starts], pieces[ends]], axis=0).astype(np.int64)
    gaps = codes_of(sides[0] * count + sides[1])
    is_closed = np.bincount(gaps, cells.is_open[starts]) > _AT_EDGE * np.bincount(gaps)
    is_bridge = is_closed[gaps] & cells.is_open[starts]
    starts = starts[is_bridge]
    ends = ends[is_bridge]
    dimension = cells.frames.shape[2]
    faces = np.minimum(cells.volumes[starts], cells.volumes[ends]) ** (1 - 1 / dimension)
    places = starts.astype(np.int32), ends.astype(np.int32)
    halves = sp.csr_array((faces / norms(X[starts] - X[ends]) / 2, places), cells.stiffness.shape)
    return halves + halves.T
