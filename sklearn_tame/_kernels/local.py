"""Kernels that depend on each point's neighbours: ``n_neighbors`` and adaptive bandwidths."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from sklearn_tame._kernels.definition import ADAPTIVE_NEIGHBOR, Centers, Kernel
from sklearn_tame._kernels.spatial import PointIndex, bounding_ball, compact_blocks, slabs
from sklearn_tame._kernels.tiled import Tile, TiledKernel, draw_in
from sklearn_tame._threads import Workers
from sklearn_tame._typing import Array, Matrix

# The k-th neighbour sits exactly on the cut. This slack keeps rounding from deciding its side.
_CUT_SLACK = 1 + 1e-9


class LocalKernel(TiledKernel):
    """K(x, y) scaled by s(x) s(y), or cut at max(r(x), r(y)), or both."""

    def __init__(self, kernel: Kernel, centers: Centers) -> None:
        super().__init__(kernel, centers)
        searchable = (
            kernel.has_bandwidth
            and kernel.metric == "euclidean"
            and not sp.issparse(centers.points)
        )
        self._index = PointIndex(centers.points) if searchable else None
        self._search: tuple[Array, Array] | None = None  # found for r, and reused for the graph
        ranks = [ADAPTIVE_NEIGHBOR if kernel.adaptive else 1, kernel.n_neighbors or 1]
        self._scale_rank, self._radius_rank = np.minimum(ranks, self.n_centers) - 1
        self._n_nearest = int(max(self._scale_rank, self._radius_rank)) + 1

    def measure_centers(self, X: Matrix, workers: Workers) -> None:
        """Find s and r of the centers. X holds their rows."""
        if self._index is None:
            parts = workers.map(lambda block: self.nearest_distances(X[block]), self.blocks(X))
            nearest = np.vstack(parts)
        else:
            self._search = self._index.nearest(X, min(self._n_nearest + 1, self.n_centers), workers)
            nearest = self._search[0]
        self.centers = replace(
            self.centers,
            scales=positive_scales(nearest[:, self._scale_rank]) if self.kernel.adaptive else None,
            radii=nearest[:, self._radius_rank] * _CUT_SLACK if self.kernel.n_neighbors else None,
        )

    def blocks(self, X: Matrix) -> list[Array]:
        if self._index is None:
            return slabs(np.arange(X.shape[0]), self.rows_per_strip())
        return compact_blocks(X, 128)

    def tiles(self, rows: Matrix) -> Iterator[Tile]:
        columns, distance, nearest = self._candidates(rows)
        if self.centers.radii is None:
            logs = self._logs(distance, nearest, np.arange(len(nearest))[:, None], columns)
            yield columns, np.exp(np.maximum(logs, -100))
            return
        i, j = np.nonzero(self._kept(distance, nearest, columns))
        if self.kernel.has_bandwidth:
            values = np.exp(self._logs(distance[i, j], nearest, i, columns[j]))
        else:
            values = self.kernel.matrix(rows, self.centers.points)[i, j]
        yield columns, sp.csr_array((values, (i, j)), shape=distance.shape)

    def log_rows(self, rows: Matrix) -> Array:
        if self._index is not None:
            rows = draw_in(rows, self.centers.points, self.kernel.bandwidth)
        columns = np.arange(self.n_centers)
        nearest, distance = self._nearest(rows)
        logs = self._logs(distance, nearest, np.arange(len(nearest))[:, None], columns)
        if self.centers.radii is not None:
            logs[~self._kept(distance, nearest, columns)] = -np.inf
        return logs

    def graph(self, X: Matrix, workers: Workers) -> sp.csr_array | None:
        """Return K(centers, centers) from neighbour searches, where those can give it."""
        radii = self.centers.radii
        if self._index is None or radii is None:
            return None
        pending, k, edges = np.arange(self.n_centers), self._n_nearest + 1, []
        while len(pending):  # repeats only for the rows that have ties on the cut
            k = min(k, self.n_centers)
            nearest, index = self._search or self._index.nearest(X[pending], k, workers)
            self._search = None
            inside = nearest <= radii[pending, None]
            complete = ~inside[:, -1] | (k == self.n_centers)
            i, j = np.nonzero(inside & complete[:, None])
            values = np.exp(self._logs(nearest[i, j], nearest, i, index[i, j]))
            edges.append((values, pending[i], index[i, j]))
            pending, k = pending[~complete], 2 * k
        values, i, j = map(np.concatenate, zip(*edges, strict=True))
        forward = sp.csr_array((values, (i, j)), shape=(self.n_centers,) * 2)
        return forward.maximum(forward.T)

    def nearest_distances(self, X: Matrix) -> Array:
        """Return each row's smallest distances to the centers, in order."""
        parts = slabs(np.arange(X.shape[0]), self.rows_per_strip())
        return np.vstack([self._nearest(X[part])[0] for part in parts])

    def between(self, X: Matrix, Y: Matrix, near_y: Array) -> tuple[Array | float, Array | bool]:
        """Return the bandwidth between any rows X and Y, and where the kernel is kept."""
        near_x = self.nearest_distances(X)
        bandwidth: Array | float = self.kernel.bandwidth
        if self.kernel.adaptive:
            bandwidth = bandwidth * np.sqrt(np.outer(self._scales(near_x), self._scales(near_y)))
        if self.kernel.n_neighbors:
            radii = np.maximum.outer(near_x[:, self._radius_rank], near_y[:, self._radius_rank])
            return bandwidth, self.kernel.distances(X, Y) <= radii * _CUT_SLACK
        return bandwidth, True

    def _scales(self, nearest: Array) -> Array:
        assert self.centers.scales is not None
        own = nearest[:, self._scale_rank]
        return np.where(own > 0, own, self.centers.scales.min())

    def _nearest(self, rows: Matrix) -> tuple[Array, Array]:
        """Return each row's smallest distances in order, and its distances to all centers."""
        distance = self.kernel.distances(rows, self.centers.points)
        smallest = np.partition(distance, self._n_nearest - 1, axis=1)[:, : self._n_nearest]
        return np.sort(smallest, axis=1), distance

    def _candidates(self, rows: Matrix) -> tuple[Array, Array, Array]:
        """Return the centers that can matter, the distances to them, and the smallest ones."""
        if self._index is None:
            nearest, distance = self._nearest(rows)
            return np.arange(self.n_centers), distance, nearest
        rows = draw_in(rows, self.centers.points, self.kernel.bandwidth)
        nearest = self._index.nearest(rows, self._n_nearest)[0]
        if self.centers.radii is not None:
            reach = np.maximum(self.centers.radii, nearest[:, self._radius_rank].max())
        else:
            log_cutoff = -np.log(self.cutoff)
            widths = np.sqrt(2 * log_cutoff) if self.kernel.function == "rbf" else log_cutoff
            reach = widths * self._bandwidths(nearest.max(axis=0)[None], 0, slice(None))
        middle, radius = bounding_ball(rows)
        columns = self._index.near(middle, radius + reach)
        return columns, self.kernel.distances(rows, self.centers.points[columns]), nearest

    def _kept(self, distance: Array, nearest: Array, columns: Array) -> Array:
        assert self.centers.radii is not None
        own = nearest[:, self._radius_rank, None] * _CUT_SLACK
        return (distance <= own) | (distance <= self.centers.radii[columns])

    def _bandwidths(self, nearest: Array, i: Array | int, j: Array | slice) -> Array | float:
        scales = self.centers.scales
        if scales is None:
            return self.kernel.bandwidth
        return self.kernel.bandwidth * np.sqrt(self._scales(nearest))[i] * np.sqrt(scales[j])

    def _logs(self, distance: Array, nearest: Array, i: Array, j: Array) -> Array:
        return self.kernel.log_profile(distance / self._bandwidths(nearest, i, j))


def positive_scales(scales: Array) -> Array:
    """Replace zero scales, which rows at distance 0 from one another give, by the least other."""
    positive = scales > 0
    return np.where(positive, scales, scales[positive].min() if positive.any() else 1.0)
