"""The tangent plane at each point, from the principal axes of its neighbors."""

from typing import NamedTuple

import numpy as np

from sklearn_tame._core.linalg.local import neighborhood_batches
from sklearn_tame._core.runtime.arrays import EPSILON, Array, joined, row_shares, squared_norms
from sklearn_tame._core.runtime.threads import thread_map

# Where the variance across a plane is above this share of that along it, the neighbors may lie on
# both sides of a thin limb. The plane is then fitted again, and follows the point's own side: a
# neighbor's weight falls as a power of its distance plus a share of the radius.
_THICK = 0.06
FALLOFF = (4, 0.25)
# A point lies in a neighbor's plane if the sine of its edge to that plane is below this.
_IN_PLANE = 0.02


class Tangents(NamedTuple):
    frames: Array  # for each point, orthonormal axes as columns, the longest last
    flatness: Array  # the least variance along them over the largest
    thickness: Array  # the variance across them over the least along them


def find_tangents(
    X: Array,
    numbers: Array,
    neighbors: Array,
    dimension: int,
    last: int = -1,
    falloff: tuple[int, float] = FALLOFF,
) -> Tangents:
    """``neighbors`` has a row for each of some points, from the point itself on.

    Those beyond the column ``last`` count little.
    """
    power, near = falloff

    def of(part: Array) -> Tangents:
        offsets = X.take(neighbors[part], axis=0) - X[numbers[part], None]
        squares = np.einsum("ijk,ijk->ij", offsets, offsets)
        squares /= squares[:, [last]]
        masses = np.maximum(1 - squares, 0) + 1e-3 / (1 + squares**2)
        tangents = fit_tangents(offsets, masses, dimension)
        if len(thick := np.flatnonzero(tangents.thickness > _THICK)):
            squares[:, 0] = squares[:, 1]
            masses = masses[thick] / (np.sqrt(squares[thick]) + near) ** power
            closer = fit_tangents(offsets[thick], masses, dimension)
            for values, new_values in zip(tangents, closer, strict=True):
                values[thick] = new_values
        return tangents

    parts = thread_map(of, neighborhood_batches(len(numbers), neighbors.shape[1] * X.shape[1]))
    return joined(parts)


def adopt_planes(X: Array, neighbors: Array, tangents: Tangents) -> Array:
    """Give each thick point the plane of its nearest thin neighbor that it lies in, if it has one.

    Return a mask of those points. Their own neighbors may lie mostly on a second sheet.
    """
    is_thick = tangents.thickness > _THICK
    is_adopted = np.zeros(len(X), dtype=bool)
    left = np.flatnonzero(is_thick)
    for others in neighbors.T[1:]:
        edges = X[left] - X[others[left]]
        frames = tangents.frames[others[left]]
        along = squared_norms((edges[:, None] @ frames)[:, 0])
        is_found = ~is_thick[others[left]] & (along > (1 - _IN_PLANE**2) * squared_norms(edges))
        tangents.frames[left[is_found]] = frames[is_found]
        is_adopted[left[is_found]] = True
        left = left[~is_found]
    return is_adopted


def fit_tangents(offsets: Array, masses: Array, dimension: int) -> Tangents:
    masses = row_shares(masses)
    scaled = (offsets - masses[:, None] @ offsets) * np.sqrt(masses)[..., None]
    if offsets.shape[2] <= offsets.shape[1]:
        variances, axes = np.linalg.eigh(scaled.swapaxes(1, 2) @ scaled)
        frames = axes[..., -dimension:]
    else:
        variances, axes = np.linalg.eigh(scaled @ scaled.swapaxes(1, 2))
        longest_first = scaled.swapaxes(1, 2) @ axes[..., : -dimension - 1 : -1]
        frames = np.linalg.qr(longest_first)[0][..., ::-1]
    # A rule for the signs makes the rays, and so the cells, turn with the data.
    frames = frames * np.where(masses[:, None] @ offsets @ frames < 0, -1, 1)
    least = np.maximum(variances[:, -dimension], EPSILON * variances[:, -1])
    return Tangents(frames, least / variances[:, -1], variances[:, :-dimension].sum(axis=1) / least)
