"""Sparse precomputed input: a kernel matrix, or a graph of distances to neighbours."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from sklearn_tame._kernels.definition import ADAPTIVE_NEIGHBOR
from sklearn_tame._kernels.local import positive_scales
from sklearn_tame._kernels.spatial import slabs
from sklearn_tame._kernels.tiled import Tile, TiledKernel
from sklearn_tame._threads import Workers
from sklearn_tame._typing import Array


class GraphKernel(TiledKernel):
    """A kernel that is zero wherever the sparse input stores nothing."""

    def measure_centers(self, X: sp.csr_array, workers: Workers) -> None:
        """Find s of the centers. X holds their rows."""
        scales = neighbor_distance(X[:, self.centers.points], ADAPTIVE_NEIGHBOR - 1)
        self.centers = replace(self.centers, scales=positive_scales(scales))

    def blocks(self, X: sp.csr_array) -> list[Array]:
        return slabs(np.arange(X.shape[0]), 2**15)

    def tiles(self, rows: sp.csr_array) -> Iterator[Tile]:
        values = rows[:, self.centers.points]
        if self.kernel.has_bandwidth:
            values.data = np.exp(self._logs(values))
        yield np.arange(self.n_centers), values

    def log_rows(self, rows: sp.csr_array) -> Array:
        graph = rows[:, self.centers.points]
        logs = np.full(graph.shape, -np.inf)
        logs[entry_rows(graph), graph.indices] = self._logs(graph)
        return logs

    def graph(self, X: sp.csr_array, workers: Workers) -> sp.csr_array:
        """Return K(centers, centers). One-sided edges are mirrored, and others averaged."""
        K = self.strip(X)[1]  # before symmetry, which would erase the zero distances
        mirrored = sp.csr_array(K.T)
        return K + mirrored - (K + mirrored).multiply((K != 0).multiply(mirrored != 0)) / 2

    def _logs(self, graph: sp.csr_array) -> Array:
        bandwidth, scales = self.kernel.bandwidth, self.centers.scales
        if scales is not None:
            own = neighbor_distance(graph, ADAPTIVE_NEIGHBOR - 1)
            own = np.where(own > 0, own, scales.min())
            bandwidth = bandwidth * np.sqrt(own[entry_rows(graph)] * scales[graph.indices])
        return self.kernel.log_profile(graph.data / bandwidth)


def entry_rows(graph: sp.csr_array) -> Array:
    """Return the row number of each stored entry."""
    return np.repeat(np.arange(graph.shape[0]), np.diff(graph.indptr))


def neighbor_distance(graph: sp.csr_array, rank: int) -> Array:
    """Return each row's rank-th positive distance, or its last. Rows with none get 0."""
    positive = graph.data > 0
    rows, values = entry_rows(graph)[positive], graph.data[positive]
    counts = np.bincount(rows, minlength=graph.shape[0])
    ordered = np.append(values[np.lexsort((values, rows))], 0.0)
    return ordered[np.where(counts, np.cumsum(counts) - counts + np.minimum(counts, rank) - 1, -1)]
