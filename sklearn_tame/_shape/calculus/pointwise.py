"""The Laplacian at a point, from a polynomial that is fitted around it.

The cells' own operator is right on average and not at each point, however many there are. A cubic
in the tangent coordinates u gives the derivatives of f, and those of the position x. With the
metric g = x_u^T x_u, the Laplacian is g^ij (f_ij - x_ij . grad f), even if the plane is tilted.
"""

from itertools import combinations_with_replacement

import numpy as np
import scipy.sparse as sp

from sklearn_tame._core.linalg.local import neighborhood_batches
from sklearn_tame._core.runtime.arrays import TINY, Array, entry_ranks, entry_rows, row_counts
from sklearn_tame._core.runtime.threads import thread_map
from sklearn_tame._shape.calculus.rings import Rings
from sklearn_tame._shape.voronoi.volumes import FiniteVolumes

# The points to fit in each dimension. That is about three for each coefficient.
_N_FITTED = {1: 9, 2: 30, 3: 60}
# A term that the points leave open is 0. This is far below the mean square of any other.
_RIDGE = 1e-9


def pointwise_laplacian(cells: FiniteVolumes, F: Array, log_density: Array | None) -> Array:
    """Return -div(P grad f) / P at each cell, for each column f of F."""
    count = _N_FITTED[cells.dimension]
    rings = Rings(cells.edges, count)
    values = F if log_density is None else np.column_stack([F, log_density])

    def at(part: Array) -> Array:
        neighbors, is_listed = _padded(rings(part), part)
        offsets = cells.positions[neighbors] - cells.positions[part, None]
        first, second = _derivative_weights(offsets @ cells.frames[part], is_listed)
        tangents = first @ offsets
        inverse_metric = np.linalg.pinv(tangents @ tangents.swapaxes(1, 2), hermitian=True)
        gradient = tangents.swapaxes(1, 2) @ inverse_metric @ first
        trace = np.einsum("nij,nijk->nk", inverse_metric, second)[:, None]
        changes = values[neighbors] - values[part, None]
        drift = -trace @ offsets
        if log_density is not None:
            drift += (gradient @ changes[..., -1:]).swapaxes(1, 2)
        return -((trace + drift @ gradient) @ changes[..., : F.shape[1]])[:, 0]

    width = max(cells.positions.shape[1], values.shape[1], count)
    return np.vstack(thread_map(at, neighborhood_batches(len(F), 2 * count * width), "blocks"))


def _padded(rings: sp.csr_array, own: Array) -> tuple[Array, Array]:
    """Return equally many neighbors for each cell, and a mask of those that are no padding."""
    counts = row_counts(rings)
    neighbors = np.repeat(own[:, None], counts.max(), axis=1)
    neighbors[entry_rows(rings), entry_ranks(rings)] = rings.indices
    return neighbors, np.arange(counts.max()) < counts[:, None]


def _derivative_weights(plane: Array, is_listed: Array) -> tuple[Array, Array]:
    """Return the weights of the neighbors' changes in the first and the second derivatives.

    The coordinates are those in which each neighborhood is round, and of size 1.
    """
    dimension = plane.shape[2]
    variances, axes = np.linalg.eigh(plane.swapaxes(1, 2) @ plane)
    variances = np.maximum(variances, _RIDGE * variances[:, -1:]) + TINY
    plane = plane @ axes * np.sqrt(is_listed.sum(axis=1, keepdims=True) / variances)[:, None]
    powers = [
        each
        for order in (1, 2, 3)
        for each in combinations_with_replacement(range(dimension), order)
    ]
    terms = np.stack([plane[..., each].prod(axis=2) for each in powers], axis=2)
    weighted = terms.swapaxes(1, 2) / (1 + (plane**2).sum(axis=2))[:, None] ** 2
    ridge = _RIDGE * np.diag([1e3 ** (len(each) - 1) for each in powers])
    weights = np.linalg.solve(weighted @ terms + ridge, weighted)
    places = [
        [powers.index((min(i, j), max(i, j))) for j in range(dimension)] for i in range(dimension)
    ]
    return weights[:, :dimension], weights[:, places] * (1 + np.eye(dimension))[..., None]
