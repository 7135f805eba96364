"""A sparse graph with the same pieces as a kernel matrix, and nearly the same Laplacian."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.lib.stride_tricks import sliding_window_view

from sklearn_tame._arrays import entry_rows, keep_entries, stack, with_values
from sklearn_tame._linalg.pieces import LINK_ROUNDING
from sklearn_tame._linalg.sparse import RowSlabs, piece_labels
from sklearn_tame._typing import Array

# Each row draws about this many of its edges.
_EDGES_DRAWN = 24
# A row is peaked if one edge has this share of its flow.
_PEAKED = 0.25


class Skeleton(NamedTuple):
    links: sp.csr_array  # off-diagonal entries of the normalized matrix, in size
    labels: Array  # the piece of each node, under the links alone
    leak: Array | float = 0.0  # the share of each node's flow that no link stands for

    @property
    def pieces(self) -> Array:
        """The piece of each node. What leaks reaches every node."""
        return np.zeros_like(self.labels) if np.any(self.leak) else self.labels


def sparse_skeleton(K: RowSlabs, scale: Array) -> Skeleton:
    def strong_links(span: slice, slab: sp.csr_array) -> sp.csr_array:
        rows, values = entry_rows(slab) + span.start, np.abs(slab.data)
        values *= scale.take(rows)
        values *= scale.take(slab.indices)
        return keep_entries(
            with_values(slab, values), (values > LINK_ROUNDING) & (rows != slab.indices)
        )

    links = stack(K.map(strong_links))
    return Skeleton(links, piece_labels(links))


def sampled_skeleton(map_strips: Callable, scale: Array, trivial: Array) -> Skeleton:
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
        flow[diagonal_positions(rows, columns)] = 0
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
        links = np.abs(values[i, j]) * scale[rows[i]] * scale[columns[j]]
        strong = links > LINK_ROUNDING
        links *= np.maximum(1, unit[i] / flow[i, j])
        return links[strong], rows[i[strong]], columns[j[strong]]

    def bridge(rows: Array, columns: Array, values: Array) -> tuple[Array, Array, Array]:
        """Return each row's strongest link to another piece."""
        sizes = np.abs(values) * scale[columns] * (labels[rows, None] != labels[columns])
        best = sizes.argmax(axis=1)
        links = sizes[np.arange(len(rows)), best] * scale[rows]
        strong = links > LINK_ROUNDING
        return links[strong], rows[strong], columns[best[strong]]

    links = _symmetric(map_strips(draw), len(scale))
    labels = piece_labels(links)
    while labels.any() and (bridges := _symmetric(map_strips(bridge), len(scale))).nnz:
        links = links + bridges
        labels = piece_labels(links)
    return Skeleton(links, labels)


def diagonal_positions(rows: Array, columns: Array) -> tuple[Array, Array]:
    """Return where a strip of a square matrix holds the diagonal."""
    order = np.argsort(columns, kind="stable")
    return np.arange(len(rows)), order[np.searchsorted(columns, rows, sorter=order)]


def _symmetric(parts: list[tuple[Array, Array, Array]], size: int) -> sp.csr_array:
    links, i, j = map(np.concatenate, zip(*parts, strict=True))
    # Older SciPy's graph routines and SuperLU take 32-bit indices only.
    half = sp.csr_array((links / 2, (i.astype(np.int32), j.astype(np.int32))), (size, size))
    return half + half.T
