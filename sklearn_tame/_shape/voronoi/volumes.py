"""The stiffness and the mass of a point cloud, and the operator L = mass^-1 stiffness."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.graph.graph import Graph, graph_of
from sklearn_tame._core.graph.strays import Strays
from sklearn_tame._core.kernels.families import DistanceKernel
from sklearn_tame._core.linalg.sparse import piece_labels
from sklearn_tame._core.runtime.arrays import (
    Array,
    Matrix,
    dense,
    descending,
    diagonal,
    entry_rows,
    group_totals,
    inverse_permutation,
    median,
    norms,
    row_counts,
    take_rows,
    with_values,
)
from sklearn_tame._core.runtime.memory import require_memory
from sklearn_tame._core.runtime.records import record
from sklearn_tame._core.storage.persistence import FORMAT_VERSION
from sklearn_tame._shape.voronoi.cells import N_CANDIDATES, voronoi_cells
from sklearn_tame._shape.voronoi.denoising import denoise
from sklearn_tame._shape.voronoi.gaps import with_gaps_closed

# A piece is small below this share of the largest one's volume.
_SMALL_COMPONENT = 0.02
_OTHER_OPERATORS = "operator='laplace_beltrami', 'weighted' or 'unnormalized'"


class NoManifoldError(ValueError):
    """The rows are no curve, surface or solid, or too few to show one."""


@record
class FiniteVolumes:
    """Copies and near copies share a cell. A stray point has none. Its fields are stored.

    Lengths are in ``unit``, which is about a neighborhood's radius, so that no volume overflows.
    """

    volumes: Array
    edges: sp.csr_array  # S
    points: Matrix  # for each cell its first row, as it was given
    inverse_index: Array  # for each row its cell, or -1
    unit: float
    positions: Array  # the points without noise
    frames: Array  # of their tangent planes
    displacements: Array  # how far each has moved

    @property
    def dimension(self) -> int:
        return self.frames.shape[2]

    @cached_property
    def stiffness(self) -> sp.csr_array:
        return diagonal(self.edges.sum(axis=1)) - self.edges

    @cached_property
    def pieces(self) -> Array:
        """Each cell's piece. They are numbered from the largest volume down."""
        labels = piece_labels(self.edges, "weak")
        order = descending(np.bincount(labels, self.volumes))
        return inverse_permutation(order)[labels]

    def without_small_components(self) -> "FiniteVolumes":
        volumes = np.bincount(self.pieces, self.volumes)
        return among(self, (volumes >= _SMALL_COMPONENT * volumes[0])[self.pieces])

    def at_cells(self, values: Array) -> Array:
        """Return the mean of some values over each cell's rows."""
        return group_totals(self.inverse_index, values) / group_totals(self.inverse_index)

    def at_rows(self, values: Array, otherwise: float) -> Array:
        return np.append(values, np.array(otherwise, values.dtype))[self.inverse_index]

    def in_units(self, values: Matrix, power: int) -> Matrix:
        """Convert values whose unit is that power of a length. They may overflow."""
        with np.errstate(over="ignore"):
            return values * np.float64(self.unit) ** power

    def row_volumes(self, weights: Array) -> Array:
        """Share out each cell among its rows."""
        totals = group_totals(self.inverse_index, weights)
        return weights * self.at_rows(self.volumes / totals, 0)

    def under(self, density: Array | None) -> "FiniteVolumes":
        """Return the cells under -div(P grad f) / P, for a density P at the rows."""
        if density is None:
            return self
        P = self.at_cells(density)
        roots = np.sqrt(P / np.average(P, weights=self.volumes))
        values = self.edges.data * roots[entry_rows(self.edges)] * roots[self.edges.indices]
        return replace(self, volumes=self.volumes * roots**2, edges=with_values(self.edges, values))


def finite_volumes(rows: Rows, dimension: int, may_denoise: bool) -> FiniteVolumes:
    """Return the cells of the rows' points."""
    if dimension not in N_CANDIDATES:
        raise NoManifoldError(
            "operator='voronoi' is for curves, surfaces and solids, and the intrinsic dimension "
            f"of X is {dimension}. Use {_OTHER_OPERATORS}, or set intrinsic_dim to 1, 2 or 3 if "
            "you know better."
        )
    if dimension > (width := rows.X.shape[1]):
        raise NoManifoldError(f"intrinsic_dim={dimension} is above n_features={width}. Lower it.")
    count = N_CANDIDATES[dimension]
    graph = graph_of(rows, DistanceKernel(), count)
    require_memory(
        (dimension + 2) * graph.size * width, "The tangent planes", "Use fewer features."
    )
    graph = _enough(graph, count, dimension).without(Strays(graph).of_points())
    X = in_own_unit(graph, count)
    if (clean := denoise(X, dimension) if may_denoise else X) is None:
        raise NoManifoldError(
            f"At no scale does X look like a manifold of dimension {dimension}, as "
            f"operator='voronoi' needs. Check intrinsic_dim, or use {_OTHER_OPERATORS}."
        )
    return cells_on(graph, X, clean, dimension)


def in_own_unit(graph: Graph, count: int) -> Array:
    X = dense(graph.points.X).astype(float)
    return (X - X[0]) / median(graph.scales(count))


def cells_on(
    graph: Graph, X: Array, clean: Array, dimension: int, version: int = FORMAT_VERSION
) -> FiniteVolumes:
    """Return the cells of a graph's points X, which are measured where denoising put them."""
    count = N_CANDIDATES[dimension]
    points = graph.points.X
    inverse_index = graph.points.inverse_index
    unit = median(graph.scales(count))
    radii = graph.scales(count) / unit
    displacements = norms(clean - X)
    if clean is not X:
        graph = graph_of(Rows(clean), DistanceKernel(), count)
        points = take_rows(points, graph.points.numbers)
        inverse_index = np.r_[graph.points.inverse_index, -1][inverse_index]
        X = graph.points.X
        radii = graph.scales(count)
        displacements = displacements[graph.points.numbers]
    neighbors = _enough(graph, count, dimension).neighbors(count)
    found = voronoi_cells(X, neighbors, radii, dimension, version)
    edges = with_gaps_closed(X, neighbors, found) if version > 4 else found.stiffness
    cells = FiniteVolumes(
        found.volumes, edges, points, inverse_index, unit, X, found.frames, displacements
    )
    return among(cells, (row_counts(cells.edges) > 0) & (cells.volumes > 0))


def _enough(graph: Graph, count: int, dimension: int) -> Graph:
    if graph.size < count:
        raise NoManifoldError(
            f"operator='voronoi' needs {count} distinct points in dimension {dimension}, and has "
            f"n_samples={graph.size}. Give more, or use {_OTHER_OPERATORS}."
        )
    return graph


def among(cells: FiniteVolumes, is_kept: Array) -> FiniteVolumes:
    if is_kept.all():
        return cells
    if is_kept.sum() < 2:
        raise NoManifoldError(f"The points have no cells that meet. Use {_OTHER_OPERATORS}.")
    kept = np.flatnonzero(is_kept)
    return replace(
        cells,
        volumes=cells.volumes[kept],
        edges=cells.edges[kept][:, kept],
        points=take_rows(cells.points, kept),
        inverse_index=cells.at_rows(np.where(is_kept, np.cumsum(is_kept) - 1, -1), -1),
        positions=cells.positions[kept],
        frames=cells.frames[kept],
        displacements=cells.displacements[kept],
    )
