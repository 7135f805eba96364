"""An approximate inverse of I - A, which separates the eigenvalues that crowd against 1."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components, reverse_cuthill_mckee
from scipy.sparse.linalg import splu

from sklearn_tame._kernels.graph import entry_rows
from sklearn_tame._threads import Workers
from sklearn_tame._typing import Array

# Added to the diagonal, so that the Laplacian can be factorized.
_SHIFT = 1e-13
_JACOBI_DAMPING = 0.8
# Steps between groups overstate a smooth vector's energy, so its correction comes out short.
_OVERCORRECTION = 1.4
_MANY_EDGES = 20


def laplacian_inverse(
    links: sp.csr_array, trivial: Array, rough: bool, workers: Workers
) -> Callable[[Array], Array]:
    """Return a solver for the normalized Laplacian of the skeleton's links.

    A ``rough`` one is cheaper to build, which pays when few iterations will follow.
    """
    roots = np.where(trivial > 0, trivial, 1.0)
    weights = sp.csr_array(links.multiply(roots[:, None]).multiply(roots))
    # Many edges make a factorization dense, and make Jacobi's method a good smoother.
    coarsen = links.nnz > max(_MANY_EDGES * len(roots), 50_000) or (rough and len(roots) > 30_000)
    solve = _multigrid(weights, _SHIFT * roots**2, coarsen)

    def inverse(R: Array) -> Array:
        n_parts = min(workers.n_threads, 1 + R.size // 100_000, R.shape[1])
        result = np.empty_like(R)

        def fill(part: Array) -> None:
            columns = slice(part[0], part[-1] + 1)
            scaled = np.multiply(R[:, columns], roots[:, None], order="C")
            np.multiply(solve(scaled), roots[:, None], out=result[:, columns])

        workers.map(fill, np.array_split(np.arange(R.shape[1]), n_parts))
        return result

    return inverse


def _multigrid(
    weights: sp.csr_array, leak: Array, coarsen: bool = False
) -> Callable[[Array], Array]:
    """Factorize a graph that has small separators. Coarsen any other until it has."""
    n = len(leak)
    diagonal = weights.sum(axis=1) + leak
    laplacian = sp.csr_array(sp.diags(diagonal) - weights)
    if not coarsen and _bandwidth(laplacian) ** 2 <= max(25 * n, 600**2):
        options = {"SymmetricMode": True}
        return splu(laplacian.tocsc(), "MMD_AT_PLUS_A", 0.0, options=options).solve

    groups = _join_strongest(weights)
    restrict = sp.csr_array((np.ones(n), (groups, np.arange(n, dtype=np.int32))))
    coarse = restrict @ weights @ restrict.T
    coarse = sp.csr_array(coarse - sp.diags(coarse.diagonal()))
    solve_coarse = _multigrid(coarse, restrict @ leak)
    restricted = restrict @ laplacian
    step = (_JACOBI_DAMPING / diagonal)[:, None]

    def cycle(R: Array) -> Array:
        V = step * R
        V += (_OVERCORRECTION * solve_coarse(restrict @ R - restricted @ V)).take(groups, axis=0)
        update = laplacian @ V
        update -= R
        update *= step
        V -= update
        return V

    return cycle


def _bandwidth(matrix: sp.csr_array) -> int:
    """Estimate the size of a separator, whose cube is the cost of a factorization."""
    position = np.argsort(reverse_cuthill_mckee(matrix, symmetric_mode=True))
    return int(np.abs(position[entry_rows(matrix)] - position[matrix.indices]).max())


def _join_strongest(weights: sp.csr_array) -> Array:
    """Group each node with the neighbour that it is most strongly tied to."""
    rows = entry_rows(weights).astype(np.int32)
    largest = np.zeros(weights.shape[0])
    # The jitter breaks the ties of an unweighted graph, which would chain into long groups.
    strength = weights.data * (1 + 2e-4 * (((rows ^ weights.indices) * 40503 >> 4) & 1023))
    np.maximum.at(largest, rows, strength)
    best = strength == largest[rows]
    joins = sp.csr_array((strength[best], (rows[best], weights.indices[best])), weights.shape)
    return connected_components(joins, directed=False)[1]
