"""Move noisy points onto the manifold, by moving least squares.

Noise across the manifold lengthens every edge, and so shrinks every eigenvalue.
"""

from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from sklearn_tame._core.kernels.metric import Metric
from sklearn_tame._core.linalg.local import local_offsets, neighborhood_batches, principal_axes
from sklearn_tame._core.neighbors.choice import neighbors_among
from sklearn_tame._core.runtime.arrays import Array, Matrix, csr, dense, group_sums, take_rows
from sklearn_tame._core.runtime.threads import Workers

# The points that a quadric is fitted to, in each dimension. That is several for each coefficient.
_N_FITTED = {1: 16, 2: 40, 3: 60}
_N_PROBES = 200
# Among so few points, noise keeps at least this share of its thickness. A quadric fits fewer.
_N_FEW, _AS_ROUGH = {1: 12, 2: 13, 3: 20}, 0.6
# Thickness is the distance of a neighborhood from its quadric, over its radius. Noise below the
# first does no harm, and at the second a quadric averages it out.
_HARMLESS, _THIN = 0.04, 0.08
# With fewer neighborhoods than this, one is no longer small.
_FEW_NEIGHBORHOODS = 4
_RIDGE = 1e-6
# The second pass picks each point's anchors from a position that noise no longer shifts.
_PASSES = 2


class Quadrics(NamedTuple):
    """Quadratic maps from the tangent plane, through the anchors around each of some points."""

    anchors: Matrix
    masses: Array
    dimension: int

    def project(
        self, X: Matrix, workers: Workers, counts: dict[int, int] = _N_FITTED
    ) -> tuple[Array, Array]:
        """Return the points moved onto their quadrics, and the thickness around each."""
        search = neighbors_among(self.anchors, Metric(), workers)
        count = min(counts[self.dimension], len(self.masses))
        moved, thickness = np.empty(X.shape), np.empty(X.shape[0])

        def fit(batch: Array) -> None:
            rows = take_rows(X, batch)
            neighbors = search.nearest(rows, count)[1]
            weights, thickness[batch] = self._fit(rows, neighbors)
            starts = np.arange(0, weights.size + 1, count)
            mixture = csr(weights.ravel(), neighbors.ravel(), starts, len(self.masses))
            moved[batch] = dense(mixture @ self.anchors)

        workers.map(fit, neighborhood_batches(X.shape[0], count * X.shape[1]), "denoising")
        return moved, thickness

    def _fit(self, rows: Matrix, neighbors: Array) -> tuple[Array, Array]:
        offsets, masses = local_offsets(self.anchors, rows, neighbors), self.masses[neighbors]
        # The farthest anchor counts nothing, so a point does not jump when that one changes.
        squares = (offsets**2).sum(axis=2)
        masses = masses * (1 + _RIDGE - squares / (squares[:, -1:] + 1e-300))
        masses /= masses.sum(axis=1, keepdims=True)
        plane = offsets @ principal_axes(offsets, masses, self.dimension)[1]
        reach = (plane**2).sum(axis=2).max(axis=1, keepdims=True) + 1e-300
        plane = np.dstack([np.ones(neighbors.shape), plane / np.sqrt(reach)[..., None]])
        first, second = np.transpose(list(combinations_with_replacement(range(plane.shape[2]), 2)))
        terms = plane[..., first] * plane[..., second]
        weighted = terms.swapaxes(1, 2) * masses[:, None]
        ridge = _RIDGE * np.diag(second > 0)
        solution = np.linalg.inv(weighted @ terms + ridge) @ weighted
        misfit = ((offsets - terms @ (solution @ offsets)) ** 2).sum(axis=2)
        return solution[:, 0], np.sqrt((masses * misfit).sum(axis=1) / reach[:, 0])


def denoise(X: Matrix, dimension: int, workers: Workers) -> tuple[Matrix, float]:
    """Return the points on the manifold, which is X itself if that is clean, and the thickness."""
    size, generator = X.shape[0], np.random.default_rng(0)
    if X.shape[1] <= dimension or size < _FEW_NEIGHBORHOODS * _N_FITTED[dimension]:
        return X, 0.0
    probes = take_rows(X, generator.permutation(size)[:_N_PROBES])
    scales = [Quadrics(X, np.ones(size), dimension)]
    thickness = [np.median(scales[0].project(probes, workers)[1])]
    # Noise is as rough among a few points as among many. A thin limb or a second sheet is not.
    if thickness[0] > _HARMLESS:
        finest = np.median(scales[0].project(probes, workers, _N_FEW)[1])
        if finest < _AS_ROUGH * thickness[0]:
            return X, float(finest)
    while thickness[-1] > (_THIN if len(scales) > 1 else _HARMLESS):
        if len(scales[-1].masses) < _FEW_NEIGHBORHOODS * _N_FITTED[dimension]:
            break
        scales.append(_coarser(scales[-1], X, generator, workers))
        thickness.append(np.median(scales[-1].project(probes, workers)[1]))
    # Noise thins as neighborhoods grow. The shape's own detail thickens, and must not be smoothed.
    if best := int(np.argmin(thickness)):
        for _ in range(_PASSES):
            X = scales[best].project(X, workers)[0]
    return X, float(thickness[best])


def _coarser(
    quadrics: Quadrics, X: Matrix, generator: np.random.Generator, workers: Workers
) -> Quadrics:
    """Return half as many anchors. Each is the mean of the points nearest to an old one."""
    count = len(quadrics.masses) // 2
    seeds = take_rows(quadrics.anchors, generator.permutation(len(quadrics.masses))[:count])
    nearest = neighbors_among(seeds, Metric(), workers).closest(X, workers)
    _, labels, sizes = np.unique(nearest, return_inverse=True, return_counts=True)
    means = group_sums(labels, len(sizes), 1 / sizes[labels], X)
    return quadrics._replace(anchors=dense(means), masses=sizes.astype(np.float64))
