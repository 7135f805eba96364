"""Move noisy points onto the manifold, by moving least squares.

Noise across the manifold lengthens every edge, and so shrinks every eigenvalue. It is told from
detail by held-out points. Their distance from a surface that is fitted to the others stays the same
as the neighborhoods grow, if it is noise. If it is detail, it grows with them.
"""

from collections.abc import Iterator
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from sklearn_tame._core.linalg.local import local_offsets, neighborhood_batches
from sklearn_tame._core.neighbors.choice import neighbors_among
from sklearn_tame._core.neighbors.metric import Metric
from sklearn_tame._core.runtime.arrays import (
    TINY,
    Array,
    as_matrix,
    draw,
    group_means,
    median,
    norms,
)
from sklearn_tame._core.runtime.threads import thread_map
from sklearn_tame._shape.voronoi.tangents import fit_tangents

# The points that a quadric is fitted to, in each dimension. That is several for each coefficient.
N_FITTED = {1: 16, 2: 40, 3: 60}
_N_HELD_OUT = 500
# Thickness is the median distance of held-out points over the neighborhoods' radius. Below the
# first it changes an area by about 2 %. Above the second no surface shows, as none does in a solid.
_THIN = 0.015
_THICK = 0.15
# With twice the points, the distance grows less than this under noise, and more under detail.
_SAME = 1.2
# Normal noise is within this many medians, for 993 points in 1,000.
_MOST_MEDIANS = 4
# With fewer neighborhoods than this, one is no longer small.
_FEW_NEIGHBORHOODS = 4
_RIDGE = 1e-6


class Misfit(NamedTuple):
    distance: float
    thickness: float


class Quadrics(NamedTuple):
    """Quadratic maps from the tangent plane, through the anchors around each of some points."""

    anchors: Array
    masses: Array
    dimension: int
    n_fitted: int

    def project(self, X: Array, skipped: int = 0) -> tuple[Array, Array]:
        """Return the points moved onto their quadrics, and the radius of each neighborhood."""
        search = neighbors_among(self.anchors, Metric())
        moved = np.empty(X.shape)
        radii = np.empty(len(X))

        def fit(batch: Array) -> None:
            distances, neighbors = search.nearest(X[batch], self.n_fitted + skipped)
            neighbors = neighbors[:, skipped:]
            radii[batch] = distances[:, -1]
            weights = self._weights(X[batch], neighbors)
            moved[batch] = as_matrix(weights, neighbors, len(self.masses)) @ self.anchors

        thread_map(fit, neighborhood_batches(len(X), self.n_fitted * X.shape[1]), "denoising")
        return moved, radii

    def smoothed(self, X: Array) -> Array:
        """The second pass picks each point's anchors from a place that noise no longer shifts."""
        return self.project(self.project(X)[0])[0]

    def misfit(self, X: Array) -> Misfit:
        """Measure some of the points, each without the anchor that holds it."""
        held_out = X[draw(len(X), _N_HELD_OUT)]
        moved, radii = self.project(held_out, skipped=1)
        distances = norms(moved - held_out)
        return Misfit(median(distances), median(distances / radii))

    def _weights(self, rows: Array, neighbors: Array) -> Array:
        offsets = local_offsets(self.anchors, rows, neighbors)
        masses = self.masses[neighbors]
        # The farthest anchor counts nothing, so a point does not jump when that one changes.
        squares = (offsets**2).sum(axis=2)
        masses = masses * (1 + _RIDGE - squares / (squares[:, -1:] + TINY))
        masses /= masses.sum(axis=1, keepdims=True)
        plane = offsets @ fit_tangents(offsets, masses, self.dimension).frames
        reach = (plane**2).sum(axis=2).max(axis=1, keepdims=True) + TINY
        plane = np.dstack([np.ones(neighbors.shape), plane / np.sqrt(reach)[..., None]])
        first, second = np.transpose(list(combinations_with_replacement(range(plane.shape[2]), 2)))
        terms = plane[..., first] * plane[..., second]
        weighted = terms.swapaxes(1, 2) * masses[:, None]
        ridge = _RIDGE * np.diag(second > 0)
        return (np.linalg.inv(weighted @ terms + ridge)[:, :1] @ weighted)[:, 0]


def denoise(X: Array, dimension: int) -> Array | None:
    """Return the points on the manifold: X itself if that is clean, and None if it shows none."""
    if X.shape[1] <= dimension or len(X) < _FEW_NEIGHBORHOODS * N_FITTED[dimension]:
        return X
    chosen = None
    noise = None
    for quadrics in scales(X, dimension, np.random.default_rng(0)):
        misfit = quadrics.misfit(X)
        if noise is not None:
            # Once noise is shown, only a better prediction is a reason to smooth further.
            if misfit.distance > noise * (_SAME if chosen is None else 1):
                break
            chosen = quadrics
        if misfit.thickness < _THICK:
            noise = misfit.distance
        if misfit.thickness < _THIN:
            break
    if noise is None or chosen is None:
        return None if noise is None else X
    moved = chosen.smoothed(X)
    # A point that lies further off is detail, such as a corner, or lies on another sheet.
    lengths = np.maximum(norms(moved - X), _MOST_MEDIANS * noise)
    return X + (moved - X) * (_MOST_MEDIANS * noise / lengths)[:, None]


def scales(X: Array, dimension: int, generator: np.random.Generator) -> Iterator[Quadrics]:
    """Yield quadrics that stand on twice as many points each time."""
    count = N_FITTED[dimension]
    quadrics = Quadrics(X, np.ones(len(X)), dimension, count)
    yield quadrics._replace(n_fitted=count // 2)
    yield quadrics
    while len(quadrics.masses) >= _FEW_NEIGHBORHOODS * count:
        # Each new anchor is the mean of the points nearest to an old one.
        seeds = generator.permutation(quadrics.anchors)[: len(quadrics.masses) // 2]
        nearest = neighbors_among(seeds, Metric()).closest(X)
        _, labels, sizes = np.unique(nearest, return_inverse=True, return_counts=True)
        means = group_means(labels, X)
        quadrics = quadrics._replace(anchors=means, masses=sizes.astype(float))
        yield quadrics
