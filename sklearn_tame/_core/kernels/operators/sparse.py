"""Kernels that are zero beyond each point's neighbors."""

from abc import abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from sklearn_tame._core.graph.graph import Graph
from sklearn_tame._core.kernels.kernel import Centers
from sklearn_tame._core.kernels.operators.bound import BoundKernel, KernelMatrix
from sklearn_tame._core.kernels.operators.matrices import SparseOperator
from sklearn_tame._core.linalg.sparse import ThreadedCsr
from sklearn_tame._core.neighbors.interface import Neighbors, ranked_distances
from sklearn_tame._core.neighbors.scan import StoredNeighbors
from sklearn_tame._core.runtime.arrays import (
    Array,
    Matrix,
    batched,
    entry_rows,
    keep_entries,
    row_counts,
    span_of,
    with_values,
)


class SparseKernel(BoundKernel):
    @abstractmethod
    def _entries(self, rows: Matrix) -> sp.csr_array:
        """Return K(rows, centers), or ln K on its edges if the kernel has a bandwidth."""

    def blocks(self, X: Matrix) -> list[Array]:
        return self.neighbors.batches(X)

    def edges(self, rows: Matrix) -> sp.csr_array:
        """Return the sparse part of K(rows, centers)."""
        return self._values(self._entries(rows))

    def scaled_product(self, rows: Matrix, V: Array, largest: float) -> tuple[Array, Array]:
        entries = self._entries(rows)
        log_scale = np.zeros(rows.shape[0])
        if self.kernel.has_bandwidth and entries.nnz:
            counts = row_counts(entries)
            peaks = np.maximum.reduceat(entries.data, entries.indptr[:-1][counts > 0])
            log_scale[counts > 0] = np.where(np.isfinite(peaks), peaks, 0)
            entries.data -= np.repeat(log_scale, counts)
        return self._values(entries) @ V, log_scale

    def _values(self, entries: sp.csr_array) -> sp.csr_array:
        if self.kernel.has_bandwidth:
            np.exp(entries.data, out=entries.data)
        return entries

    def _logs(
        self,
        distances: sp.csr_array,
        scales: Array | None,
        centers: Centers,
        radii: Array | None = None,
    ) -> sp.csr_array:
        """Return ln K on some edges, whose distances are overwritten."""
        kernel = self.kernel

        def convert(span: slice, part: sp.csr_array) -> None:
            logs = kernel.log_values(part.data, *_at_ends(part, span, scales, centers.scales))
            if kernel.margin.is_taper and radii is not None:
                logs += kernel.margin.log_cut(
                    part.data, np.maximum(*_at_ends(part, span, radii, centers.radii))
                )
            part.data[:] = logs

        ThreadedCsr(distances).map(convert)
        return distances


class CutKernel(SparseKernel):
    """K(x, y), kept where d <= max(r(x), r(y))."""

    def square(self, X: Matrix, graph: Graph | None = None) -> KernelMatrix:
        kernel = self.kernel
        assert graph is not None
        distances = graph.within(kernel.highest_rank, kernel.margin)
        scales, radii = self._lengths(distances)
        centers = replace(self.centers, scales=scales, radii=radii)
        # The kernel comes before the symmetry, which would erase the distances of 0.
        forward = self._values(self._on_edges(X, distances, scales, radii, centers))
        del distances
        ThreadedCsr(forward).map(lambda span, part: part.sort_indices())
        forward = with_values(forward, forward.data)  # which forgets that they were unsorted
        backward = sp.csr_array(forward.T)
        K = forward.maximum(backward) if forward.data.min() >= 0 else _mirrored(forward)
        return KernelMatrix(kernel, centers, SparseOperator(K))

    def _entries(self, rows: Matrix) -> sp.csr_array:
        distances = self.neighbors.graph(self._far_limit.clip(rows), self.kernel.highest_rank)
        return self._on_edges(rows, distances, *self._lengths(distances), self.centers)

    def _lengths(self, distances: sp.csr_array) -> tuple[Array | None, Array]:
        kernel = self.kernel
        radii = kernel.margin(ranked_distances(distances, kernel.n_neighbors or 1))
        if not kernel.scale_rank:
            return None, radii
        return self._positive(ranked_distances(distances, kernel.scale_rank)), radii

    def _on_edges(
        self,
        rows: Matrix,
        distances: sp.csr_array,
        scales: Array | None,
        radii: Array,
        centers: Centers,
    ) -> sp.csr_array:
        kernel = self.kernel
        if kernel.highest_rank != kernel.n_neighbors and centers.radii is not None:  # s is beyond r
            cuts = np.maximum(radii[entry_rows(distances)], centers.radii[distances.indices])
            distances = keep_entries(distances, distances.data <= cuts)
        if kernel.has_bandwidth:
            return self._logs(distances, scales, centers, radii)
        for part in batched(distances.shape[0], 128):
            edges = distances[span_of(part)]
            used, places = np.unique(edges.indices, return_inverse=True)
            values = kernel.matrix(rows[part], centers.points[used])[entry_rows(edges), places]
            distances.data[distances.indptr[part[0]] :][: edges.nnz] = values
        return distances


class GraphKernel(SparseKernel):
    """Sparse precomputed input: a kernel matrix, or a graph of distances to neighbors."""

    @cached_property
    def neighbors(self) -> Neighbors:
        return StoredNeighbors(self.centers.points)

    def square(self, X: sp.csr_array, graph: Graph | None = None) -> KernelMatrix:
        centers = replace(self.centers, scales=self._scales(X))
        K = _mirrored(self._values(self._on_edges(X, centers)))
        return KernelMatrix(self.kernel, centers, SparseOperator(K), is_faithful=False)

    def _entries(self, rows: sp.csr_array) -> sp.csr_array:
        return self._on_edges(rows, self.centers)

    def _on_edges(self, rows: sp.csr_array, centers: Centers) -> sp.csr_array:
        graph = rows[:, centers.points]
        graph = with_values(graph, graph.data.astype(float))
        return (
            self._logs(graph, self._scales(rows), centers) if self.kernel.has_bandwidth else graph
        )

    def _scales(self, rows: sp.csr_array) -> Array | None:
        if not self.kernel.scale_rank:
            return None
        # A graph may or may not list a point as its own neighbor, so only the others count.
        rank = self.kernel.scale_rank - 1
        others = self.neighbors.graph(keep_entries(rows, rows.data > 0), rank)
        return self._positive(ranked_distances(others, rank))


def _at_ends(
    part: sp.csr_array, span: slice, of_rows: Array | None, of_centers: Array | None
) -> tuple[Any, Any]:
    """Return a value of the row and one of the center, for each edge in some rows of a graph."""
    if of_rows is None or of_centers is None:
        return None, None
    return np.repeat(of_rows[span], row_counts(part)), of_centers.take(part.indices)


def _mirrored(K: sp.csr_array) -> sp.csr_array:
    """Mirror the edges that are given on one side, and average the others."""
    transposed = sp.csr_array(K.T)
    total = K + transposed
    return sp.csr_array(total - total.multiply((K != 0).multiply(transposed != 0)) / 2)
