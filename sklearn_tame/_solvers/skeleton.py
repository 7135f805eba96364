"""A sparse graph with the same pieces as a kernel matrix, and nearly the same Laplacian."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from sklearn_tame._kernels.graph import entry_rows
from sklearn_tame._kernels.stored import KernelMatrix, diagonal_positions
from sklearn_tame._solvers.pieces import LINK_ROUNDING
from sklearn_tame._typing import Array, Matrix

# Each row draws about this many of its edges. A matrix with few more is kept as it is.
_EDGES_DRAWN, _EDGES_KEPT = 24, 40
_PEAKED, _NO_CHANCE = 0.25, 1e-4


class Skeleton(NamedTuple):
    """Symmetric entries of the normalized matrix, in size, and the piece of each node."""

    links: sp.csr_array
    labels: Array


def find_skeleton(K: KernelMatrix, scale: Array, trivial: Array) -> Skeleton:
    """Sample the edges of diag(scale) K diag(scale), and add those that join the sample's pieces.

    An edge is drawn in proportion to its share of the row's flow and divided by that chance, so
    the sampled Laplacian is unbiased (Spielman and Srivastava's sparsification, with degrees in
    the place of effective resistances).
    """

    def draw(rows: Array, columns: Array, values: Matrix) -> tuple[Array, Array, Array]:
        generator = np.random.default_rng(rows[0])
        if sp.issparse(values):
            i, j, links = _sparse_links(rows, columns, values, scale)
            if len(links) <= _EDGES_KEPT * len(rows):
                return links, rows[i], columns[j]
            flow = links * trivial[columns[j]]
            chance = np.minimum(1, _EDGES_DRAWN * flow / np.bincount(i, flow)[i])
            drawn = generator.random(len(chance)) < chance
            return (links / chance)[drawn], rows[i[drawn]], columns[j[drawn]]
        flow = values * (scale[columns] * trivial[columns])
        np.abs(flow, out=flow)
        flow[diagonal_positions(rows, columns)] = 0
        unit = flow.sum(axis=1) / _EDGES_DRAWN
        # Where a few edges carry the flow, the weak ones still decide how clusters are joined.
        peaked = np.flatnonzero(flow.max(axis=1) > _PEAKED * _EDGES_DRAWN * unit)
        weaker = np.sort(flow[peaked], axis=1)[:, :-_EDGES_DRAWN]
        unit[peaked] = np.minimum(unit[peaked], weaker.sum(axis=1))
        # Edges that have next to no chance are dropped before any number is drawn for them.
        i, j = np.divmod(np.flatnonzero(flow > _NO_CHANCE * unit[:, None]), len(columns))
        drawn = flow[i, j] > unit[i] * generator.random(len(i))
        i, j = i[drawn], j[drawn]
        links = np.abs(values[i, j]) * scale[rows[i]] * scale[columns[j]]
        strong = links > LINK_ROUNDING
        links *= np.maximum(1, unit[i] / flow[i, j])
        return links[strong], rows[i[strong]], columns[j[strong]]

    def bridge(rows: Array, columns: Array, values: Matrix) -> tuple[Array, Array, Array]:
        """Return each row's strongest link to another piece."""
        if sp.issparse(values):
            i, j, links = _sparse_links(rows, columns, values, scale)
            across = labels[rows[i]] != labels[columns[j]]
            return links[across], rows[i[across]], columns[j[across]]
        sizes = np.abs(values) * scale[columns] * (labels[rows, None] != labels[columns])
        best = sizes.argmax(axis=1)
        links = sizes[np.arange(len(rows)), best] * scale[rows]
        strong = links > LINK_ROUNDING
        return links[strong], rows[strong], columns[best[strong]]

    links = _symmetric(K.map_strips(draw), K.shape)
    count, labels = connected_components(links, directed=False)
    while count > 1 and (bridges := _symmetric(K.map_strips(bridge), K.shape)).nnz:
        links = links + bridges
        count, labels = connected_components(links, directed=False)
    return Skeleton(links, labels)


def _sparse_links(
    rows: Array, columns: Array, values: sp.csr_array, scale: Array
) -> tuple[Array, Array, Array]:
    i, j = entry_rows(values), values.indices
    links = np.abs(values.data) * scale[rows[i]] * scale[columns[j]]
    strong = (links > LINK_ROUNDING) & (rows[i] != columns[j])
    return i[strong], j[strong], links[strong]


def _symmetric(parts: list[tuple[Array, Array, Array]], shape: tuple[int, int]) -> sp.csr_array:
    links, i, j = map(np.concatenate, zip(*parts, strict=True))
    # Older SciPy's graph routines and SuperLU take 32-bit indices only.
    half = sp.csr_array((links / 2, (i.astype(np.int32), j.astype(np.int32))), shape=shape)
    return half + half.T
