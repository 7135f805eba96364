"""The pieces of a graph. Each has its own eigenvector of eigenvalue 1, known in advance."""

import numpy as np
import scipy.sparse as sp

from sklearn_tame._core.linalg.dense import Eigenpairs, largest_pairs
from sklearn_tame._core.runtime.arrays import (
    Array,
    batches_of,
    descending,
    positions,
    positive_or,
    span_of,
)

# Two points are joined if their entry of the normalized matrix is larger than this in size.
EDGE_ROUNDING = 1e-14


class Pieces:
    """The eigenspace of the trivial vector's restrictions to the pieces."""

    def __init__(self, trivial: Array, labels: Array) -> None:
        self.count = int(labels.max()) + 1
        masses = np.bincount(labels, trivial**2) / (trivial @ trivial)
        # Heaviest first, so that the order of the rows does not matter. Isolated nodes, which
        # have no mass and no such eigenvector, come last.
        order = descending(np.round(masses, 12))
        order = order[masses[order] > 0]
        self._masses = masses[order]
        lengths = np.sqrt(positive_or(masses) * (trivial @ trivial))
        self._entries = trivial / lengths[labels]
        self._ranks = np.zeros(self.count, dtype=int)
        self._ranks[order] = positions(order)
        self._ranks = self._ranks[labels]
        entries = (self._entries, (labels, positions(labels)))
        self._vectors = sp.csr_array(entries, shape=(self.count, len(labels)))[order]

    @property
    def dimension(self) -> int:
        return len(self._masses)

    def project_out(self, V: Array) -> Array:
        """Remove from the columns of V, in place, their parts in this eigenspace."""
        parts = self._vectors @ V
        for run in map(span_of, batches_of(len(V), 16 * V.shape[1])):
            V[run] -= self._entries[run, None] * parts[self._ranks[run] if len(parts) > 1 else 0]
        return V

    def contrasts(self, count: int) -> Array:
        """Return up to ``count`` orthonormal vectors of the space, orthogonal to the trivial one.

        They are cosines of the pieces' ranks, so the first alone takes a different value on
        every piece.
        """
        count = min(count, self.dimension - 1)
        angles = np.pi * (np.arange(self.dimension) + 0.5) / self.dimension
        cosines = np.cos(np.outer(angles, np.arange(count + 1)))
        return self._vectors.T @ np.linalg.qr(np.sqrt(self._masses)[:, None] * cosines)[0][:, 1:]

    def with_contrasts(self, found: Eigenpairs, count: int) -> Eigenpairs:
        """Put this space's pairs in their place among others, and pad with zeros to ``count``."""
        contrasts = self.contrasts(count)
        values = np.where(
            np.abs(found.values - 1) < 1e-12, np.minimum(found.values, 1), found.values
        )
        values = np.r_[np.ones(contrasts.shape[1]), values]
        order = descending(values)[:count]
        vectors = np.hstack([contrasts, found.vectors])[:, order]
        padding = (0, count - len(order))
        return Eigenpairs(
            np.pad(values[order], padding), np.pad(vectors, [(0, 0), padding]), found.error
        )

    def dense_pairs(self, matrix: Array, count: int | None, rounding: float) -> Eigenpairs:
        """Return the leading pairs of a matrix, which is overwritten, without the trivial one.

        None asks for all above rounding, and one more.
        """
        size = len(matrix)
        # The known vectors are moved below the rest of the spectrum: they are removed for what
        # they are, since with a signed kernel their position could be anywhere.
        floor = 1.0 if matrix.min() >= 0 else max(1.0, np.abs(matrix).sum(axis=1).max())
        matrix.flat[:: size + 1] += 2 * floor
        matrix = self.project_out(np.ascontiguousarray(self.project_out(matrix).T))
        matrix.flat[:: size + 1] -= 2 * floor
        values, vectors, _ = largest_pairs(matrix.T, min(count or size, size - self.dimension))
        if count is None:
            count = max(1, int((values > rounding).sum()) + self.dimension - 1) + 1
        # Rounding mixes a little of the known vectors into the others.
        return self.with_contrasts(Eigenpairs(values, self.project_out(vectors.copy())), count)
