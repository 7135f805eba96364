"""Measure Voronoi cells by casting rays.

A ray from x in the direction u leaves the cell at the least d_j^2 / (2 u . (x_j - x)), through the
face towards x_j. So the rays cut the cell into cones over its faces, in any dimension.
"""

import numpy as np

from sklearn_tame._core.runtime.arrays import TINY, Array, positions
from sklearn_tame._core.runtime.compiled import compiled

# About ten rays meet each face.
_N_RAYS = {2: 64, 3: 192}
_BALL_VOLUMES = {1: 2.0, 2: np.pi, 3: 4 * np.pi / 3}
# The edge is sought along the lines or planes through this many nearest neighbors.
_SPANNING = 6
# A cell that is this many times as long as it is wide is measured again, at most this often.
_THIN = 2.5
_RECASTS = 2


def spread_rays(dimension: int) -> Array:
    """Return unit vectors that are evenly spread. In space they follow Fibonacci's spiral."""
    if dimension == 1:
        return np.array([[1.0], [-1.0]])
    steps = np.arange(_N_RAYS[dimension]) + 0.5
    if dimension == 2:
        angles = 2 * np.pi * steps / len(steps)
        return np.column_stack([np.cos(angles), np.sin(angles)])
    heights = 1 - 2 * steps / len(steps)
    angles = np.pi * (3 - np.sqrt(5)) * steps
    circle = np.sqrt(1 - heights**2) * [np.cos(angles), np.sin(angles)]
    return np.column_stack([*circle, heights])


def cone_sizes(offsets: Array, squares: Array, rays: Array, limits: Array) -> tuple[Array, Array]:
    """Return the volume of the cone over each neighbor's face, and that of the rest of the cell.

    ``offsets`` are in the tangent plane and start with the point itself. ``squares`` are their
    squared lengths in space, and no ray is longer than its point's limit.
    """
    poles = 2 * offsets[:, 1:] / (squares[:, 1:, None] + 1e-30)
    volumes, moments = _cast(offsets, poles, rays, limits)
    # Few rays meet the ends of a thin cell, so it is measured again in axes that make it round.
    thin = positions(offsets)
    stretches = np.broadcast_to(np.eye(rays.shape[1]), moments.shape)
    for _ in range(_RECASTS):
        # In a plane the determinant tells, which spares most cells an eigenproblem.
        traces = np.trace(moments, axis1=1, axis2=2)
        is_thin = (1 + _THIN**2) ** 2 * np.linalg.det(
            moments / (traces[:, None, None] + TINY)
        ) < _THIN**2
        is_thin |= rays.shape[1] == 3
        variances, axes = np.linalg.eigh(moments[is_thin])
        thin = thin[is_thin]
        stretches = stretches[is_thin]
        if not (is_thin := variances[:, -1] > _THIN**2 * variances[:, 0]).any():
            break
        widths = np.sqrt(np.maximum(variances / variances[:, -1:], 1e-4))
        thin = thin[is_thin]
        stretches = (stretches @ (axes * widths[:, None]))[is_thin]
        found, moments = _cast(
            offsets[thin] @ np.linalg.inv(stretches).swapaxes(1, 2),
            poles[thin] @ stretches,
            rays,
            limits[thin] / np.linalg.norm(stretches @ rays.T, axis=1),
        )
        volumes[thin] = found * np.abs(np.linalg.det(stretches))[:, None]
    return volumes[:, :-1], volumes[:, -1]


def _cast(offsets: Array, poles: Array, rays: Array, limits: Array) -> tuple[Array, Array]:
    """Return the cones' volumes and the second moments of the cells {y: pole . y <= 1}."""
    n_points, count, dimension = offsets.shape
    normals = _normals(offsets[:, 1 : 1 + _SPANNING])
    offsets, poles, normals, directions = map(_in_space, (offsets, poles, normals, rays[None]))
    lengths = np.array(np.broadcast_to(limits, (n_points, len(rays))))
    faces = np.empty(lengths.shape, dtype=np.intp)
    _cast_rays(offsets, poles, normals, directions[0].T.copy(), dimension, lengths, faces)
    faces += count * np.arange(n_points)[:, None]
    cones = lengths**dimension * (_BALL_VOLUMES[dimension] / len(rays))
    volumes = np.bincount(faces.ravel(), cones.ravel(), n_points * count).reshape(n_points, count)
    moments = cones * lengths**2 @ (rays[:, :, None] * rays[:, None]).reshape(len(rays), -1)
    return volumes, moments.reshape(n_points, dimension, dimension)


def _in_space(vectors: Array) -> Array:
    """Pad to three coordinates, so that one loop serves every dimension."""
    padded = np.zeros((*vectors.shape[:2], 3))
    padded[..., : vectors.shape[2]] = vectors
    return padded


def _normals(offsets: Array) -> Array:
    """Return normals to the lines, or the planes, through the origin and the given points."""
    if offsets.shape[2] == 1:
        return offsets[:, :0]
    if offsets.shape[2] == 2:
        normals = offsets[..., ::-1] * [1, -1]
    else:
        first, second = np.triu_indices(offsets.shape[1], 1)
        normals = np.cross(offsets[:, first], offsets[:, second])
    return np.hstack([normals, -normals])


@compiled
def _cast_rays(
    offsets: Array,
    poles: Array,
    normals: Array,
    rays: Array,
    dimension: int,
    lengths: Array,
    faces: Array,
) -> None:
    """Shorten each ray to its face, or else to the neighborhood's hull moved out to the true edge.

    In each direction, the edge is expected as far beyond the last point as that is beyond the one
    before. This is nothing where points were placed on the edge, as a mesh's vertices are.
    """
    x, y, z, n_rays = rays[0], rays[1], rays[2], rays.shape[1]
    count = offsets.shape[1]
    inverses = np.empty(n_rays)
    heights = np.empty(n_rays)
    ends = np.empty(n_rays)
    highest = np.empty(4)
    for i in range(len(offsets)):
        face = faces[i]
        for r in range(n_rays):
            inverses[r], heights[r], ends[r], face[r] = 1e-9, 0, 1 / lengths[i, r], count - 1
        for j in range(count - 1):
            p = poles[i, j]
            o = offsets[i, j + 1]
            p0, p1, p2, o0, o1, o2 = p[0], p[1], p[2], o[0], o[1], o[2]
            for r in range(n_rays):
                inverse = p0 * x[r] + p1 * y[r] + p2 * z[r]
                face[r] = j if inverse > inverses[r] else face[r]
                inverses[r] = max(inverse, inverses[r])
                heights[r] = max(o0 * x[r] + o1 * y[r] + o2 * z[r], heights[r])
        least_inverse = np.inf
        least_height = np.inf
        for r in range(n_rays):
            least_inverse = min(least_inverse, inverses[r])
            least_height = min(least_height, heights[r])
        # No ray is quite normal to an edge, so the lines or planes through near points are tried
        # too. Along such a normal, k points tie whatever the sample.
        for n in range((n_rays + normals.shape[1]) * (least_inverse * least_height < 1)):
            is_ray = n < n_rays
            n0 = x[n] if is_ray else normals[i, n - n_rays, 0]
            n1 = y[n] if is_ray else normals[i, n - n_rays, 1]
            n2 = z[n] if is_ray else normals[i, n - n_rays, 2]
            highest[:] = -np.inf
            for j in range(count):
                height = n0 * offsets[i, j, 0] + n1 * offsets[i, j, 1] + n2 * offsets[i, j, 2]
                for place in range(4):
                    highest[place], height = (
                        max(highest[place], height),
                        min(highest[place], height),
                    )
            support = max(2 * highest[0] - highest[1 if is_ray else dimension], 1e-6)
            for r in range(n_rays):
                ends[r] = max((n0 * x[r] + n1 * y[r] + n2 * z[r]) / support, ends[r])
        for r in range(n_rays):
            face[r] = count - 1 if ends[r] > inverses[r] else face[r]
            lengths[i, r] = 1 / max(ends[r], inverses[r])
