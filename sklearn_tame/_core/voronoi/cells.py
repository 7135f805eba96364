"""The size of each point's Voronoi cell in its tangent plane, and of the faces between cells."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from sklearn_tame._core.arrays import Array, Matrix, csr, inverse_permutation, stack, take_rows
from sklearn_tame._core.kernels.metric import Metric
from sklearn_tame._core.linalg.local import local_offsets, neighborhood_batches, principal_axes
from sklearn_tame._core.neighbors.choice import neighbors_among
from sklearn_tame._core.threads import Workers
from sklearn_tame._core.voronoi.rays import cone_sizes, spread_rays

# The points that may bound a cell in each dimension, the point itself included.
N_CANDIDATES = {1: 30, 2: 24, 3: 48}
# Closer than this share of the neighborhood's radius, a pair's stiffness grows no further.
_LEAST_LENGTH = 0.003
# A cell reaches as far as its candidates' neighborhoods do, not counting this many strays.
_STRAYS = 2
# A point whose neighborhood is this many times as wide as another's is a stray, and bounds no cell.
_SPARSER = 20
# Candidates whose least variance is below this share of their largest lie on one scan line. Such a
# point takes so many times the candidates, to find the next line.
_COLLINEAR, _MORE_CANDIDATES = 0.05, 12


class Cells(NamedTuple):
    volumes: Array
    stiffness: sp.csr_array  # S_ij = area of the face / d_ij, which is symmetric


class _Measured(NamedTuple):
    volumes: Array
    halves: sp.csr_array  # each cell's half of S
    is_open: Array  # some of the cell ends at no face
    is_collinear: Array


def voronoi_cells(
    X: Matrix, neighbors: Array, radii: Array, dimension: int, workers: Workers
) -> Cells:
    """``neighbors`` start with the point itself, and ``radii`` reach the last of them."""
    rays = spread_rays(dimension)

    def measure(numbers: Array, candidates: Array, reach: Array) -> _Measured:
        parts = workers.map(
            lambda part: _measure(X, numbers[part], candidates[part], reach, rays),
            neighborhood_batches(len(numbers), candidates.shape[1] * max(X.shape[1], len(rays))),
            "cells",
        )
        return _Measured(*map(stack, zip(*parts, strict=True)))

    volumes, halves, is_open, is_collinear = measure(np.arange(X.shape[0]), neighbors, radii)
    is_open &= ~is_collinear
    groups = [np.flatnonzero(mask) for mask in (~(is_open | is_collinear), is_open, is_collinear)]
    parts = [halves[groups[0]]]
    if len(numbers := groups[1]):
        volumes[numbers], part, *_ = measure(
            numbers, _with_reverse(neighbors, radii, is_open), radii
        )
        parts.append(part)
    if len(numbers := groups[2]):
        search, reach = neighbors_among(X, Metric(), workers), radii.copy()
        count = _MORE_CANDIDATES * neighbors.shape[1]
        distances, candidates = search.nearest(take_rows(X, numbers), count, workers)
        reach[numbers] = distances[:, -1]
        volumes[numbers], part, *_ = measure(numbers, candidates, reach)
        parts.append(part)
    halves = stack(parts)[inverse_permutation(np.concatenate(groups))]
    return Cells(volumes, sp.csr_array(halves + halves.T))


def _measure(X: Matrix, numbers: Array, candidates: Array, radii: Array, rays: Array) -> _Measured:
    dimension, radius = rays.shape[1], radii[numbers, None]
    offsets = local_offsets(X, take_rows(X, numbers), candidates) / radius[..., None]
    squares = (offsets**2).sum(axis=2)
    masses = np.maximum(1 - squares, 0) + 1e-3 / (1 + squares**2)
    variances, axes = principal_axes(offsets, masses, dimension)
    reach = np.sort(radii[candidates], axis=1)[:, -1 - _STRAYS, None]
    cones, rest = cone_sizes(offsets @ axes, squares, rays, reach / radius)
    # A cone of volume V stands on a face of area 2 k V / d.
    lengths = np.sqrt(squares[:, 1:]) + 1e-300
    halves = dimension * cones / lengths / np.maximum(lengths, _LEAST_LENGTH)
    halves *= radius ** (dimension - 2)
    starts = np.r_[0, np.cumsum((faces := halves > 0).sum(axis=1))]
    return _Measured(
        (cones.sum(axis=1) + rest) * radius[:, 0] ** dimension,
        csr(halves[faces], candidates[:, 1:][faces], starts, X.shape[0]),
        rest > 0,
        variances[:, 0] < _COLLINEAR * variances[:, -1],
    )


def _with_reverse(neighbors: Array, radii: Array, is_wanted: Array) -> Array:
    """Return some points' neighbors, and then as many points that list them and are not listed.

    Beside a denser region, all of a point's own neighbors lie in it. The sparse side lists it.
    """
    sources, ranks = np.nonzero(is_wanted[neighbors])
    targets, count = neighbors[sources, ranks], neighbors.shape[1]
    is_new = (neighbors[targets] != sources[:, None]).all(axis=1)
    is_new &= radii[sources] < _SPARSER * radii[targets]
    sources, targets = sources[is_new], (np.cumsum(is_wanted) - 1)[targets[is_new]]
    order = np.lexsort([radii[sources], targets])
    sources, targets = sources[order], targets[order]
    places = np.arange(len(targets)) - np.searchsorted(targets, targets)
    own = neighbors[is_wanted]
    more = np.repeat(own[:, -1:], count, axis=1)  # a repeated candidate changes nothing
    more[targets[places < count], places[places < count]] = sources[places < count]
    return np.hstack([own, more])
