"""The neighbor kernel with its weak link: K = near + c wide.

Here wide(x, y) = F(x) . F(y), where F holds Gaussians of the distances to a few landmarks, scaled
to length 1, and a small constant. So it is smooth, positive and of low rank, and it gives an
outlier as strong a tie as any other row.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import cast

import numpy as np
import scipy.sparse as sp

from sklearn_tame._core.graph.graph import Graph
from sklearn_tame._core.kernels.families import NeighborKernel
from sklearn_tame._core.kernels.kernel import Centers, Link
from sklearn_tame._core.kernels.operators.bound import KernelMatrix
from sklearn_tame._core.kernels.operators.interface import FULL
from sklearn_tame._core.kernels.operators.matrices import LinkedOperator
from sklearn_tame._core.kernels.operators.sparse import CutKernel
from sklearn_tame._core.linalg.sparse import hops_across, piece_labels
from sklearn_tame._core.neighbors.metric import DistancesTo
from sklearn_tame._core.runtime.arrays import (
    TINY,
    Array,
    Matrix,
    batched,
    no_values,
    positive_median,
    take_rows,
    unit_rows,
)
from sklearn_tame._core.runtime.threads import say, thread_map

_LANDMARKS = 48
# The degree only breaks ties of the radius. Keys within this share of the usual gap are tied.
_BY_DEGREE = 0.1
_TIED = 1e-3
# The features' width, in median distances between landmarks, and the constant among them.
_WIDTH = 0.35
_FLOOR = 0.01
# The share on compact data. On a graph that takes more hops to cross than this, it falls as
# hops^-4, and so below a sheet's own 1 - lambda, which falls as hops^-2.
_SHARE = 0.01
_COMPACT_HOPS = 18
# Beyond this many hops the share is too small to move a connected graph's columns.
_SHEET_HOPS = 100
# Pieces get at least this share, so that their eigenvalues stay clear of 1.
_LEAST_SHARE = 1e-7


class LinkedKernel(CutKernel):
    _last_sum: tuple[Array, Array] = (no_values(), no_values())

    def square(self, X: Matrix, graph: Graph | None = None) -> KernelMatrix:
        near = super().square(X, graph)
        kernel = self.kernel
        edges = near.K.edges
        link = self.centers.link
        assert edges is not None
        if is_new := link is None:  # or else it is a fitted model's, which keeps its weight
            share = automatic_share(edges) if kernel.link is None else kernel.link
            say(f"the link has {share:.2g} of the mean degree")
            kernel = replace(cast(NeighborKernel, kernel), link=share)
            if not share:
                return near._replace(kernel=kernel)
            link = self._place_link(X, near.centers, edges)
        assert link is not None
        features = LinkedKernel(kernel, replace(near.centers, link=link), FULL).link_features(X)
        if is_new:
            weight = float(share / (1 - share) * edges.sum() / (features.sum(axis=0) ** 2).sum())
            link = replace(link, weight=weight)
            features *= np.sqrt(weight)
        centers = replace(near.centers, link=replace(link, features=features))
        return KernelMatrix(kernel, centers, LinkedOperator(near.K, features))

    def scaled_product(self, rows: Matrix, V: Array, largest: float) -> tuple[Array, Array]:
        summed, totals = self._last_sum
        if summed is not V:  # a model always asks for the same V, and this costs O(centers)
            self._last_sum = summed, totals = V, self._link.features.T @ V
        sums = self.edges(rows) @ V + self.link_features(rows) @ totals
        return sums, np.zeros(rows.shape[0])  # the link cannot underflow

    def against(self, Y: Matrix) -> Callable[[Matrix, Array], Array]:
        near = super().against(Y)
        features = self.link_features(Y)
        return lambda X, logs: near(X, logs) + np.exp(logs) * (self.link_features(X) @ features.T)

    @property
    def _link(self) -> Link:
        assert self.centers.link is not None
        return self.centers.link

    def _place_link(self, X: Matrix, centers: Centers, near: sp.csr_array) -> Link:
        # Ranks by radius and degree are a fair draw that ignores row order, units and rotations.
        assert centers.radii is not None
        keys = np.log(np.maximum(centers.radii, TINY)) + _BY_DEGREE * np.log(near.sum(axis=1))
        order = np.argsort(keys)
        # On a lattice many keys are equal but for rounding, which must not order them.
        ranks = np.cumsum(np.diff(keys[order], prepend=0) > _TIED / len(keys))
        order = order[np.lexsort([order, ranks])]
        count = min(_LANDMARKS, len(order))
        drawn = order[((np.arange(count) + 0.5) * len(order) / count).astype(int)]
        landmarks = take_rows(centers.points, drawn)
        apart = self.kernel.metric(take_rows(X, drawn), landmarks)
        width = _WIDTH * positive_median(apart)
        return Link(landmarks, width, 1.0, _FLOOR, no_values())

    @cached_property
    def _to_landmarks(self) -> DistancesTo:
        return self.kernel.metric.to(self._link.landmarks)

    def link_features(self, X: Matrix) -> Array:
        """Return sqrt(c) F."""
        link = self._link
        features = np.full((X.shape[0], link.landmarks.shape[0] + 1), link.floor)

        def fill(part: Array) -> None:
            distances = self._to_landmarks(self._far_limit.clip(take_rows(X, part)))
            logs = -0.5 * (distances / link.width) ** 2
            logs -= logs.max(axis=1, keepdims=True)
            features[part, 1:] = unit_rows(np.exp(np.maximum(logs, -50)))

        size = 1024 if sp.issparse(X) else max(64, 2**17 // max(X.shape[1], 64))
        thread_map(fill, batched(X.shape[0], size))
        features *= np.sqrt(link.weight)
        return features


def automatic_share(near: sp.csr_array) -> float:
    """Return a share that places separate pieces, and does not short-circuit a sheet."""
    labels = piece_labels(near)
    hops = hops_across(near, labels)[0]
    if hops > _SHEET_HOPS and not labels.any():
        return 0.0
    return max(_SHARE * min(1.0, _COMPACT_HOPS / max(hops, 1)) ** 4, _LEAST_SHARE * labels.any())
