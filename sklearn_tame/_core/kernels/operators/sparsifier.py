"""A sparse graph with the same pieces as a kernel matrix, and nearly the same Laplacian."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
from numpy.lib.stride_tricks import sliding_window_view

from sklearn_tame._core.linalg.pieces import EDGE_ROUNDING
from sklearn_tame._core.linalg.preconditioner import Sparsifier
from sklearn_tame._core.linalg.sparse import ThreadedCsr, piece_labels
from sklearn_tame._core.runtime.arrays import (
    Array,
    entry_rows,
    keep_entries,
    positions,
    stack,
    with_values,
)

# Each row draws about this many of its edges.
_EDGES_DRAWN = 24
# A row is peaked if one edge has this share of its flow.
_PEAKED = 0.25


def sparsify_graph(K: ThreadedCsr, scale: Array) -> Sparsifier:
    def strong_edges(span: slice, part: sp.csr_array) -> sp.csr_array:
        rows = entry_rows(part) + span.start
        values = np.abs(part.data)
        values *= scale.take(rows)
        values *= scale.take(part.indices)
        return keep_entries(
            with_values(part, values), (values > EDGE_ROUNDING) & (rows != part.indices)
        )

    edges = stack(K.map(strong_edges))
    return Sparsifier(edges, piece_labels(edges))


def sparsify_by_sampling(map_blocks: Callable, scale: Array, trivial: Array) -> Sparsifier:
    """Sample the edges of diag(scale) K diag(scale), and add those that join the sample's pieces.

    An edge is drawn in proportion to its share of the row's flow and divided by that chance, so
    the sampled Laplacian is unbiased (Spielman and Srivastava's sparsification, with degrees in
    the place of effective resistances).
    """

    def draw(rows: Array, columns: Array, values: Array) -> tuple[Array, Array, Array]:
        generator = np.random.default_rng(rows[0])
        pull = scale[columns] * trivial[columns]
        flow = values * (pull / (pull.max() or 1)).astype(values.dtype)
        np.abs(flow, out=flow)
        flow[positions(rows), columns.searchsorted(rows)] = 0
        unit = flow.sum(axis=1) / _EDGES_DRAWN
        # Where a few edges carry the flow, the weak ones still decide how clusters are joined.
        peaked = np.flatnonzero(flow.max(axis=1) > _PEAKED * _EDGES_DRAWN * unit)
        weaker = np.sort(flow[peaked], axis=1)[:, :-_EDGES_DRAWN]
        unit[peaked] = np.minimum(unit[peaked], weaker.sum(axis=1))
        # Each row reads the same random numbers, from a place of its own.
        numbers = sliding_window_view(generator.random(2 * len(columns), flow.dtype), len(columns))
        bars = numbers[generator.integers(len(columns), size=len(rows))]
        bars *= unit[:, None]
        i, j = np.divmod(np.flatnonzero(flow > bars), len(columns))
        edges = np.abs(values[i, j]) * scale[rows[i]] * scale[columns[j]]
        strong = edges > EDGE_ROUNDING
        edges *= np.maximum(1, unit[i] / flow[i, j])
        return edges[strong], rows[i[strong]], columns[j[strong]]

    def bridge(rows: Array, columns: Array, values: Array) -> tuple[Array, Array, Array]:
        """Return each row's strongest edge to another piece."""
        sizes = np.abs(values) * scale[columns] * (labels[rows, None] != labels[columns])
        best = sizes.argmax(axis=1)
        edges = sizes[positions(rows), best] * scale[rows]
        strong = edges > EDGE_ROUNDING
        return edges[strong], rows[strong], columns[best[strong]]

    edges = _symmetric(map_blocks(draw), len(scale))
    labels = piece_labels(edges)
    while labels.any() and (bridges := _symmetric(map_blocks(bridge), len(scale))).nnz:
        edges = edges + bridges
        labels = piece_labels(edges)
    return Sparsifier(edges, labels)


def _symmetric(parts: list[tuple[Array, Array, Array]], size: int) -> sp.csr_array:
    edges, i, j = map(np.concatenate, zip(*parts, strict=True))
    # Older SciPy's graph routines and SuperLU take 32-bit indices only.
    half = sp.csr_array((edges / 2, (i.astype(np.int32), j.astype(np.int32))), (size, size))
    return half + half.T
