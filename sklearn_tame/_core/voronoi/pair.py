"""The stiffness and the mass of a point cloud, and the operator L = mass^-1 stiffness."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from sklearn_tame._core.arrays import Array, Matrix, diagonal, take_rows
from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.graph.graph import graph_of
from sklearn_tame._core.kernels.families import DistanceKernel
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


def voronoi_pair(rows: Rows, dimension: int, workers: Workers) -> VoronoiPair:
    """Return the pair of the rows' points. The rows remember it."""
    if ("voronoi", dimension) not in rows.known:
        rows.known["voronoi", dimension] = _build(rows, dimension, workers)
    return rows.known["voronoi", dimension]


def _build(rows: Rows, dimension: int, workers: Workers) -> VoronoiPair:
    X = rows.X
    if dimension not in N_CANDIDATES:
        raise ValueError(
            "operator='voronoi' is for curves, surfaces and solids, and the intrinsic dimension "
            f"of X is {dimension}. Use {_OTHER_OPERATORS}, or set intrinsic_dim to 1, 2 or 3 if "
            "you know better."
        )
    if dimension > X.shape[1]:
        raise ValueError(f"intrinsic_dim={dimension} is above n_features={X.shape[1]}. Lower it.")
    count = N_CANDIDATES[dimension]
    graph = graph_of(rows, DistanceKernel(), count, workers)
    size = graph.size
    if size < count:
        raise ValueError(
            f"operator='voronoi' needs {count} distinct points in dimension {dimension}, and has "
            f"n_samples={size}. Give more, or use {_OTHER_OPERATORS}."
        )
    X, place = graph.points.X.astype(np.float64, copy=False), graph.points.place
    clean, thickness = denoise(X, dimension, workers)
    if thickness > _THICK or X.shape[0] <= 2 * dimension:
        raise ValueError(
            f"At no scale does X look like a manifold of dimension {dimension}, as "
            f"operator='voronoi' needs. Check intrinsic_dim, or use {_OTHER_OPERATORS}."
        )
    if clean is not X:
        graph = graph_of(Rows(clean), DistanceKernel(), count, workers)
        clean = graph.points.X
        X, place = take_rows(X, graph.points.numbers), np.r_[graph.points.place, -1][place]
    neighbors, radii = graph.neighbors(count), graph.scales(count)
    volumes, edges = voronoi_cells(clean, neighbors, radii, dimension, workers)
    if not (is_joined := np.diff(edges.indptr) > 0).all():
        kept = np.flatnonzero(is_joined)
        volumes, edges, X = volumes[kept], edges[kept][:, kept], take_rows(X, kept)
        place = np.r_[np.where(is_joined, np.cumsum(is_joined) - 1, -1), -1][place]
    return VoronoiPair(volumes, edges, X, place, float(np.median(radii)))
