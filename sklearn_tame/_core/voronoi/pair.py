"""The stiffness and the mass of a point cloud, and the operator L = mass^-1 stiffness."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from sklearn_tame._core.arrays import Array, Matrix, diagonal, take_rows
from sklearn_tame._core.kernels.metric import Metric
from sklearn_tame._core.neighbors.interface import ranked, ranked_distances
from sklearn_tame._core.neighbors.near_copies import merged_neighbor_graph
from sklearn_tame._core.threads import Workers
from sklearn_tame._core.voronoi.cells import N_CANDIDATES, voronoi_cells
from sklearn_tame._core.voronoi.denoising import denoise

# A cloud that is thicker than this at every scale is no manifold of that dimension.
_THICK = 0.25
_OTHER_OPERATORS = "operator='laplace_beltrami', 'weighted' or 'unnormalized'"


@dataclass(frozen=True)
class VoronoiPair:
    """Copies and near copies share a cell. A stray point, whose cell meets no other, has none."""

    volumes: Array
    edges: sp.csr_array  # S
    points: Matrix  # for each cell its first row, as it was given
    place: Array  # for each row its cell, or -1
    radius: float  # of a typical neighborhood

    @property
    def stiffness(self) -> sp.csr_array:
        return diagonal(self.edges.sum(axis=1)) - self.edges

    def row_volumes(self, weights: Array) -> Array:
        """Share out each cell among its rows."""
        totals = np.bincount(self.place + 1, weights)[1:]
        return weights * np.r_[self.volumes / totals, 0][self.place]


def voronoi_pair(X: Matrix, place: Array, dimension: int, workers: Workers) -> VoronoiPair:
    """Build the pair of distinct points X. ``place`` gives each row's point, or -1."""
    if dimension not in N_CANDIDATES:
        raise ValueError(
            "operator='voronoi' is for curves, surfaces and solids, and the intrinsic dimension "
            f"of X is {dimension}. Use {_OTHER_OPERATORS}, or set intrinsic_dim to 1, 2 or 3 if "
            "you know better."
        )
    if dimension > X.shape[1]:
        raise ValueError(f"intrinsic_dim={dimension} is above n_features={X.shape[1]}. Lower it.")
    count, size = N_CANDIDATES[dimension], X.shape[0]
    if size < count:
        raise ValueError(
            f"operator='voronoi' needs {count} distinct points in dimension {dimension}, and has "
            f"n_samples={size}. Give more, or use {_OTHER_OPERATORS}."
        )
    graph = merged_neighbor_graph(X, X, Metric(), count, workers)
    X, place = graph.of_kept(X), np.r_[graph.groups, -1][place]
    clean, thickness = denoise(X, dimension, workers)
    if thickness > _THICK or X.shape[0] <= 2 * dimension:
        raise ValueError(
            f"At no scale does X look like a manifold of dimension {dimension}, as "
            f"operator='voronoi' needs. Check intrinsic_dim, or use {_OTHER_OPERATORS}."
        )
    if clean is not X:
        del graph
        graph = merged_neighbor_graph(clean, clean, Metric(), count, workers)
        X, clean, place = graph.of_kept(X), graph.of_kept(clean), np.r_[graph.groups, -1][place]
    neighbors = graph.distances.indices[ranked(graph.distances, np.arange(1, count + 1))]
    radii = ranked_distances(graph.distances, count)
    del graph
    volumes, edges = voronoi_cells(clean, neighbors, radii, dimension, workers)
    if not (is_joined := np.diff(edges.indptr) > 0).all():
        kept = np.flatnonzero(is_joined)
        volumes, edges, X = volumes[kept], edges[kept][:, kept], take_rows(X, kept)
        place = np.r_[np.where(is_joined, np.cumsum(is_joined) - 1, -1), -1][place]
    return VoronoiPair(volumes, edges, X, place, float(np.median(radii)))
