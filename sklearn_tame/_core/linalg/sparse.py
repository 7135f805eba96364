"""Sparse products on threads, and the shape of a graph."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import breadth_first_order, connected_components

from sklearn_tame._core.runtime.arrays import Array, stack, with_values
from sklearn_tame._core.runtime.threads import thread_count, thread_map

Result = TypeVar("Result")

# With fewer entries, starting threads costs more than they save.
_SMALL = 200_000
# A part's rows of the result are few enough to need no new pages of memory.
_PART_ROWS = 2**13


class ThreadedCsr:
    """A sparse matrix, cut into runs of rows so that threads can share its products."""

    def __init__(self, matrix: sp.csr_array) -> None:
        n_threads = thread_count() if matrix.nnz > _SMALL else 1
        self._n_rows, width = matrix.shape
        count = n_threads * (1 + self._n_rows // (n_threads * _PART_ROWS))
        edges = np.linspace(0, self._n_rows, count + 1).astype(int)
        self._parts = []
        for span in map(slice, edges[:-1], edges[1:]):
            starts = matrix.indptr[span.start : span.stop + 1]
            entries = slice(starts[0], starts[-1])
            # The constructor would copy a small view of a large array.
            part = sp.csr_array((len(starts) - 1, width), dtype=matrix.dtype)
            part.data = matrix.data[entries]
            part.indices = matrix.indices[entries]
            part.indptr = starts - starts[0]
            self._parts.append((span, part))

    def map(self, function: Callable[[slice, sp.csr_array], Result]) -> list[Result]:
        """Return function(row numbers, rows) of each part."""
        return thread_map(lambda item: function(*item), self._parts)

    def __matmul__(self, V: Array) -> Array:
        V = np.ascontiguousarray(V)
        result = np.empty((self._n_rows, *V.shape[1:]))
        self.map(lambda span, part: result.__setitem__(span, part @ V))
        return result

    def times_sparse(self, other: sp.csr_array) -> sp.csr_array:
        return stack(self.map(lambda span, part: part @ other))


def piece_labels(graph: sp.csr_array, connection: str = "strong") -> Array:
    """Return each node's piece. With "weak", an edge joins its ends whichever way it points.

    On a symmetric graph the two agree, and "strong" spares a transposed copy.
    """
    return connected_components(with_values(graph, graph.data), connection=connection)[1]


def hops_across(graph: sp.csr_array, labels: Array) -> tuple[int, int]:
    """Return about how many steps cross the largest piece of a symmetric graph, and its size."""
    sizes = np.bincount(labels)
    start = int(np.argmax(labels == sizes.argmax()))
    graph = with_values(graph, graph.data)
    for _ in range(2):  # the farthest node from any node is at one end
        order, previous = breadth_first_order(graph, start)
        start = order[-1]
    hops = 0
    node = start
    while (node := previous[node]) >= 0:
        hops += 1
    return hops, int(sizes.max())
