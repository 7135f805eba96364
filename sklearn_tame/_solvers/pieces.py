"""The pieces of a graph. Each has its own eigenvector of eigenvalue 1, known in advance."""

import numpy as np
import scipy.sparse as sp

from sklearn_tame._typing import Array

# Two points are joined if their entry of the normalized matrix is larger than this in size.
LINK_ROUNDING = 1e-14


class Pieces:
    """The eigenspace of the trivial vector's restrictions to the pieces."""

    def __init__(self, trivial: Array, labels: Array) -> None:
        self.count = int(labels.max()) + 1
        masses = np.bincount(labels, trivial**2) / (trivial @ trivial)
        # Heaviest first, so that the order of the rows does not matter. Isolated nodes, which
        # have no mass and no such eigenvector, come last.
        order = np.argsort(-np.round(masses, 12), kind="stable")
        order = order[masses[order] > 0]
        self._masses = masses[order]
        lengths = np.sqrt(np.where(masses > 0, masses, 1) * (trivial @ trivial))
        entries = (trivial / lengths[labels], (labels, np.arange(len(labels))))
        self._vectors = sp.csr_array(entries, shape=(self.count, len(labels)))[order]

    @property
    def dimension(self) -> int:
        return len(self._masses)

    def project_out(self, V: Array) -> Array:
        """Return the columns of V less their parts in this eigenspace."""
        if self.dimension == 1:  # a sparse product would copy V into another order
            only = self._vectors.toarray()
            return (V.T - (V.T @ only.T) * only).T
        return V - self._vectors.T @ (self._vectors @ V)

    def contrasts(self, count: int) -> Array:
        """Return up to ``count`` orthonormal vectors of the space, orthogonal to the trivial one.

        They are cosines of the pieces' ranks, so the first alone takes a different value on
        every piece.
        """
        count = min(count, self.dimension - 1)
        angles = np.pi * (np.arange(self.dimension) + 0.5) / self.dimension
        cosines = np.cos(np.outer(angles, np.arange(count + 1)))
        return self._vectors.T @ np.linalg.qr(np.sqrt(self._masses)[:, None] * cosines)[0][:, 1:]
