"""Measure Voronoi cells by casting rays.

A ray from x in the direction u leaves the cell at the least d_j^2 / (2 u . (x_j - x)), through the
face towards x_j. So the rays cut the cell into cones over its faces, in any dimension.
"""

import numpy as np

from sklearn_tame._core.arrays import Array

# About ten rays meet each face.
_N_RAYS = {2: 64, 3: 192}
_BALL_VOLUMES = {1: 2.0, 2: np.pi, 3: 4 * np.pi / 3}
# The edge is sought along the lines or planes through this many nearest neighbors.
_SPANNING = 6
# A cell that is this many times as long as it is wide is measured again, at most this often.
_THIN, _RECASTS = 2.5, 2


def spread_rays(dimension: int) -> Array:
    """Return unit vectors that are evenly spread. In space they follow Fibonacci's spiral."""
    if dimension == 1:
        return np.array([[1.0], [-1.0]], dtype=np.float32)
    steps = np.arange(_N_RAYS[dimension]) + 0.5
    if dimension == 2:
        angles = 2 * np.pi * steps / len(steps)
        return np.column_stack([np.cos(angles), np.sin(angles)]).astype(np.float32)
    heights, angles = 1 - 2 * steps / len(steps), np.pi * (3 - np.sqrt(5)) * steps
    circle = np.sqrt(1 - heights**2) * [np.cos(angles), np.sin(angles)]
    return np.column_stack([*circle, heights]).astype(np.float32)


def cone_sizes(offsets: Array, squares: Array, rays: Array, limits: Array) -> tuple[Array, Array]:
    """Return the volume of the cone over each neighbor's face, and that of the rest of the cell.

    ``offsets`` are in the tangent plane and start with the point itself. ``squares`` are their
    squared lengths in space, and no ray is longer than its point's limit.
    """
    poles = 2 * offsets[:, 1:] / (squares[:, 1:, None] + 1e-30)
    volumes, moments = _cast(offsets, poles, rays, limits)
    # Few rays meet the ends of a thin cell, so it is measured again in axes that make it round.
    thin, stretches = np.arange(len(offsets)), np.eye(rays.shape[1])[None]
    for _ in range(_RECASTS):
        variances, axes = np.linalg.eigh(moments)
        if not (is_thin := variances[:, -1] > _THIN**2 * variances[:, 0]).any():
            break
        widths = np.sqrt(np.maximum(variances / variances[:, -1:], 1e-4))
        thin, stretches = thin[is_thin], (stretches @ (axes * widths[:, None]))[is_thin]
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
    inverses = rays @ poles.astype(np.float32).swapaxes(1, 2)
    faces = inverses.argmax(axis=2)
    lengths = 1 / np.maximum(np.take_along_axis(inverses, faces[..., None], 2)[..., 0], 1e-9)
    ends = np.minimum(limits, _to_boundary(offsets.astype(np.float32), lengths, rays))
    faces[lengths > ends] = count - 1
    faces += count * np.arange(n_points)[:, None]
    lengths = np.minimum(lengths, ends)
    cones = lengths**dimension * (_BALL_VOLUMES[dimension] / len(rays))
    volumes = np.bincount(faces.ravel(), cones.ravel(), n_points * count).reshape(n_points, count)
    moments = cones * lengths**2 @ (rays[:, :, None] * rays[:, None]).reshape(len(rays), -1)
    return volumes, moments.reshape(n_points, dimension, dimension)


def _to_boundary(offsets: Array, lengths: Array, rays: Array) -> Array:
    """Return where each ray leaves the neighborhood's convex hull, moved out to the true edge.

    In each direction, the edge is expected as far beyond the last point as that is beyond the
    one before. This is nothing where points were placed on the edge, as a mesh's vertices are.
    """
    heights, ends = offsets @ rays.T, np.full(lengths.shape, np.inf)
    near_edge = np.flatnonzero(lengths.max(axis=1) > heights.max(axis=1).min(axis=1))
    offsets = offsets[near_edge]
    inverses = (rays @ rays.T / _supports(heights[near_edge], 1)[:, None]).max(axis=2)
    if (dimension := rays.shape[1]) > 1:
        # No ray is quite normal to such an edge. Where one is, k points tie whatever the sample.
        normals = _normals(offsets[:, 1 : 1 + _SPANNING]).swapaxes(1, 2)
        supports = _supports(offsets @ normals, dimension)
        inverses = np.maximum(inverses, (rays @ normals / supports[:, None]).max(axis=2))
    ends[near_edge] = 1 / inverses
    return ends


def _supports(heights: Array, n_tied: int) -> Array:
    """Return the largest height in each direction, plus its lead over the next untied one."""
    before = np.partition(heights, -1 - n_tied, axis=1)[:, -1 - n_tied]
    return np.maximum(2 * heights.max(axis=1) - before, 1e-6)


def _normals(offsets: Array) -> Array:
    """Return normals to the lines, or the planes, through the origin and the given points."""
    if offsets.shape[2] == 2:
        normals = offsets[..., ::-1] * np.array([1, -1], dtype=np.float32)
    else:
        first, second = np.triu_indices(offsets.shape[1], 1)
        normals = np.cross(offsets[:, first], offsets[:, second])
    return np.hstack([normals, -normals])
