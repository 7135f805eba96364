"""The size of each point's Voronoi cell in its tangent plane, and of the faces between cells."""

from functools import partial
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from sklearn_tame._core.graph.interpolation import NearestRows
from sklearn_tame._core.linalg.local import neighborhood_batches
from sklearn_tame._core.runtime.arrays import (
    TINY,
    Array,
    csr,
    inverse_permutation,
    joined,
    positions,
    stack,
)
from sklearn_tame._core.runtime.threads import thread_map
from sklearn_tame._shape.voronoi.rays import cone_sizes, spread_rays
from sklearn_tame._shape.voronoi.tangents import FALLOFF, adopt_planes, find_tangents

# The points that may bound a cell in each dimension, the point itself included.
N_CANDIDATES = {1: 30, 2: 24, 3: 48}
# Closer than this share of the neighborhood's radius, a face's stiffness grows no further.
_LEAST_LENGTH = 0.003
# A cell reaches as far as its candidates' neighborhoods do, not counting this many of the widest.
_WIDEST = 2
# A point whose neighborhood is this many times as wide as another's bounds none of its cell.
_SPARSER = 20
# Candidates whose least variance is below this share of their largest lie on one scan line. Such a
# point takes so many times the candidates, to find the next line.
_COLLINEAR = 0.05
_MORE_CANDIDATES = 12


# Along one smooth sheet, an edge leaves the tangent plane at its two ends on opposite sides. If
# the product of the two sines is above this, it crosses to another sheet. An edge counts as at
# least that share of the radius long, since slight noise makes the shortest ones steep.
_CROSSING = 0.05
_SHORT = 0.25


class Tessellation(NamedTuple):
    volumes: Array
    stiffness: sp.csr_array  # S_ij = area of the face / d_ij, which is symmetric
    frames: Array  # of the tangent planes
    is_open: Array  # some of the cell ends at no face


class _Measured(NamedTuple):
    volumes: Array
    halves: sp.csr_array  # each cell's half of S
    is_open: Array  # some of the cell ends at no face


def voronoi_cells(
    X: Array, neighbors: Array, radii: Array, dimension: int, version: int
) -> Tessellation:
    """``neighbors`` start with the point itself, and ``radii`` reach the last of them.

    ``version`` is the stored format whose rule to follow. Those before 5 store no cells.
    """
    falloff = {3: (0, 0.0), 4: (2, 0.2)}.get(version, FALLOFF)
    planes = partial(find_tangents, X, dimension=dimension, falloff=falloff)
    tangents = planes(positions(X), neighbors)
    frames = tangents.frames
    is_collinear = tangents.flatness < _COLLINEAR
    rays = spread_rays(dimension)

    def measure(numbers: Array, candidates: Array, reach: Array) -> _Measured:
        parts = thread_map(
            lambda part: _measure(X, frames, numbers[part], candidates[part], reach, rays, version),
            neighborhood_batches(len(numbers), candidates.shape[1] * max(X.shape[1], len(rays))),
            "cells",
        )
        return joined(parts)

    if len(on_lines := np.flatnonzero(is_collinear)):
        count = _MORE_CANDIDATES * neighbors.shape[1]
        distances, wider = NearestRows.euclidean(X).nearest(X[on_lines], count)
        frames[on_lines] = planes(on_lines, wider).frames
    is_adopted = adopt_planes(X, neighbors, tangents) if version > 4 else np.zeros(len(X), bool)
    volumes, halves, is_open = measure(positions(X), neighbors, radii)
    is_open &= ~is_collinear
    groups = [np.flatnonzero(~(is_open | is_collinear)), np.flatnonzero(is_open), on_lines]
    parts = [halves[groups[0]]]
    if len(numbers := groups[1]):
        around = _with_reverse(neighbors, radii, is_open)
        wider_frames = planes(numbers, around, last=neighbors.shape[1] - 1).frames
        frames[numbers] = np.where(is_adopted[numbers, None, None], frames[numbers], wider_frames)
        volumes[numbers], part, is_open[numbers] = measure(numbers, around, radii)
        parts.append(part)
    if len(on_lines):
        reach = radii.copy()
        reach[on_lines] = distances[:, -1]
        volumes[on_lines], part, is_open[on_lines] = measure(on_lines, wider, reach)
        parts.append(part)
    halves = stack(parts)[inverse_permutation(np.concatenate(groups))]
    return Tessellation(volumes, sp.csr_array(halves + halves.T), frames, is_open)


def _measure(
    X: Array,
    frames: Array,
    numbers: Array,
    candidates: Array,
    radii: Array,
    rays: Array,
    version: int,
) -> _Measured:
    dimension = rays.shape[1]
    radius = radii[numbers, None]
    offsets = (X.take(candidates, axis=0) - X[numbers, None]) / radius[..., None]
    plane = offsets @ frames[numbers]
    squares = np.einsum("ijk,ijk->ij", offsets, offsets)
    if X.shape[1] > dimension and version > 3:
        off_plane = offsets - plane @ frames[numbers].swapaxes(1, 2)
        plane[_crossings(offsets, off_plane, squares, frames, candidates)] = 0
        # The shape runs along the arc that leaves the plane and meets the neighbor, not the chord.
        heights = np.einsum("ijk,ijk->ij", off_plane, off_plane)
        sines = np.sqrt(np.clip(heights / (squares + TINY), 1e-12, 1))
        stretches = np.where(version > 4, np.arcsin(sines) / sines, 1)
        plane = plane * stretches[..., None]
        squares = squares * stretches**2
    reach = np.sort(radii[candidates], axis=1)[:, -1 - _WIDEST, None]
    cones, rest = cone_sizes(plane, squares, rays, reach / radius)
    # A cone of volume V stands on a face of area 2 k V / d.
    lengths = np.sqrt(squares[:, 1:]) + TINY
    halves = dimension * cones / lengths / np.maximum(lengths, _LEAST_LENGTH)
    halves *= radius ** (dimension - 2)
    starts = np.r_[0, np.cumsum((faces := halves > 0).sum(axis=1))]
    return _Measured(
        (cones.sum(axis=1) + rest) * radius[:, 0] ** dimension,
        csr(halves[faces], candidates[:, 1:][faces], starts, len(X)),
        rest > 0,
    )


def _crossings(
    offsets: Array, off_plane: Array, squares: Array, frames: Array, candidates: Array
) -> tuple[Array, Array]:
    """Return the places of the candidates that lie on another sheet."""
    limits = _CROSSING * (squares + _SHORT**2)
    # No other edge is steep enough at its start.
    i, j = np.nonzero(np.einsum("ijk,ijk->ij", off_plane, off_plane) * squares > limits**2)
    there = frames[candidates[i, j]]
    edges = offsets[i, j]
    off_there = edges - np.einsum("ijk,ik->ij", there, np.einsum("ij,ijk->ik", edges, there))
    crosses = np.einsum("ij,ij->i", off_plane[i, j], off_there) > limits[i, j]
    return i[crosses], j[crosses]


def _with_reverse(neighbors: Array, radii: Array, is_wanted: Array) -> Array:
    """Return some points' neighbors, and then as many points that list them and are not listed.

    Beside a denser region, all of a point's own neighbors lie in it. The sparse side lists it.
    """
    sources, ranks = np.nonzero(is_wanted[neighbors])
    targets = neighbors[sources, ranks]
    count = neighbors.shape[1]
    is_new = (neighbors[targets] != sources[:, None]).all(axis=1)
    is_new &= radii[sources] < _SPARSER * radii[targets]
    sources = sources[is_new]
    targets = (np.cumsum(is_wanted) - 1)[targets[is_new]]
    order = np.lexsort([radii[sources], targets])
    sources = sources[order]
    targets = targets[order]
    places = positions(targets) - np.searchsorted(targets, targets)
    own = neighbors[is_wanted]
    more = np.repeat(own[:, -1:], count, axis=1)  # a repeated candidate changes nothing
    more[targets[places < count], places[places < count]] = sources[places < count]
    return np.hstack([own, more])
