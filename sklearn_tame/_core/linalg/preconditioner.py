"""An approximate inverse of I - A, which separates the eigenvalues that crowd against 1.

A graph with small separators is factorized, and any other gets multigrid.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from sklearn_tame._core.linalg.multigrid import COARSEST, Multigrid, factorize, has_small_separators
from sklearn_tame._core.linalg.sparse import hops_across
from sklearn_tame._core.runtime.arrays import Array, diagonal, positive_or

# Added to the diagonal, so that the Laplacian can be factorized.
_SHIFT = 1e-13
# From this many hops across, a graph counts as a sheet.
_SHEET_HOPS = 50


class Sparsifier(NamedTuple):
    """A sparse graph with the same pieces as A, and nearly the same Laplacian."""

    edges: sp.csr_array  # off-diagonal entries of A, in size
    labels: Array  # the piece of each node, under the edges alone
    leak: Array | float = 0.0  # the share of each node's flow that no edge stands for

    @property
    def pieces(self) -> Array:
        """The piece of each node. What leaks reaches every node."""
        return np.zeros_like(self.labels) if np.any(self.leak) else self.labels


class Preconditioner:
    """For the Laplacian that sends ``trivial`` to its leak. It is built on first use."""

    # It inverts I - A, so it helps only the pairs that are nearer to 1 than to 0.
    helps_above = 0.6

    def __init__(self, sparsify: Callable[[], Sparsifier], trivial: Array) -> None:
        self._sparsify = sparsify
        self._null = positive_or(trivial)

    def start(self, noise: Array) -> Array:
        """Return vectors near the leading ones, where a coarse graph finds them cheaply."""
        if len(noise) > COARSEST and isinstance(self.solve, Multigrid):
            return self.solve.smoothest(noise)
        return noise

    @cached_property
    def solve(self) -> Callable[[Array], Array]:
        edges, labels, leak = self._sparsify()
        del self._sparsify  # which may hold the edges
        hops, size = hops_across(edges, labels)
        laplacian = diagonal(edges @ self._null / self._null + leak + _SHIFT) - edges
        del edges
        if has_small_separators(laplacian, hops, size):
            return factorize(laplacian)
        return Multigrid(laplacian, self._null, hops, hops >= _SHEET_HOPS)
