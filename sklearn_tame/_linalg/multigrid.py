"""Solvers for the Laplacian of a sheet: a factorization, and multigrid by aggregation."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
from scipy.linalg import eigh
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu

from sklearn_tame._arrays import csr, entry_rows, norms
from sklearn_tame._linalg.sparse import RowSlabs
from sklearn_tame._threads import Workers
from sklearn_tame._typing import Array

_JACOBI_DAMPING = 0.8
# Steps between groups overstate a smooth vector's energy, so its correction comes out short.
_OVERCORRECTION = 1.4
# A factorization costs about the cube of the separator, which is about the nodes a hop.
_NARROW, _FEW_ENTRIES = 150, 200_000
# Steps of inverse iteration on the coarse graph, and the spare vectors that speed them up.
_START_STEPS, _START_SPARES = 4, 8


def has_small_separators(graph: sp.csr_array, hops: int, size: int) -> bool:
    return size <= _NARROW * (hops + 1) and graph.nnz <= _FEW_ENTRIES


def factorize(laplacian: sp.csr_array, workers: Workers) -> Callable[[Array], Array]:
    laplacian = csr(laplacian.data, laplacian.indices, laplacian.indptr, laplacian.shape[1])
    solve = splu(laplacian.T, "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True}).solve

    def solve_on_threads(R: Array) -> Array:
        n_parts = min(workers.n_threads, 1 + R.size // 100_000, R.shape[1])
        return np.hstack(workers.map(solve, np.array_split(R, n_parts, axis=1)))

    return solve_on_threads


class Multigrid:
    """One V-cycle. ``null`` is a positive vector that the Laplacian all but annihilates.

    Smoothing the coarse vectors makes it far better on a sheet, and dense on any other graph.
    """

    def __init__(
        self, laplacian: sp.csr_array, null: Array, hops: float, smooth: bool, workers: Workers
    ) -> None:
        size, diagonal = len(null), laplacian.diagonal()
        groups = _join_strongest(laplacian, null)
        if smooth:  # its groups can be as wide as a whole neighborhood
            joined = _indicator(groups, null)
            between = sp.csr_array(joined.T) @ (laplacian @ joined)
            groups = _join_strongest(between, np.ones(between.shape[0]))[groups]
        coarse_null = np.sqrt(np.bincount(groups, null * null))
        prolong = _indicator(groups, null / coarse_null[groups])
        step = _JACOBI_DAMPING / diagonal
        if smooth:
            prolong = prolong - sp.diags(step, format="csr") @ (laplacian @ prolong)
        prolong = sp.csr_array(prolong)
        restrict = sp.csr_array(prolong.T)
        self._coarse = coarse = sp.csr_array(restrict @ (laplacian @ prolong))
        self._masses = restrict @ (prolong @ coarse_null) / coarse_null
        self._laplacian, self._prolong, self._restrict = (
            RowSlabs(matrix, workers) for matrix in (laplacian, prolong, restrict)
        )
        self._step, self._boost = step[:, None], 1.0 if smooth else _OVERCORRECTION
        n_coarse, hops = len(coarse_null), hops / (2.5 if smooth else 1.2)
        self._solve_coarse: Callable[[Array], Array]
        # A flat graph's factors are sparse at any size.
        if n_coarse <= max(1000, hops * _NARROW, hops**2 if smooth else 0) or n_coarse > 0.8 * size:
            self._solve_coarse = factorize(coarse, workers)
        else:
            self._solve_coarse = Multigrid(coarse, coarse_null, hops, smooth, workers)

    def __call__(self, R: Array) -> Array:
        V = self._step * R
        defects = self._laplacian @ V
        np.subtract(R, defects, out=defects)
        coarse = self._boost * self._solve_coarse(self._restrict @ defects)
        del defects
        V += self._prolong @ coarse
        update = self._laplacian @ V
        update -= R
        update *= self._step
        V -= update
        return V

    def smoothest(self, noise: Array) -> Array:
        """Return rough eigenvectors for the least eigenvalues but one, from the coarse graph."""
        count, roots = noise.shape[1], np.sqrt(np.abs(self._masses))[:, None]
        if len(roots) < 4 * (count + _START_SPARES):
            return noise
        V = np.random.default_rng(1).uniform(-1, 1, (len(roots), count + _START_SPARES))
        for _ in range(_START_STEPS):
            V = np.linalg.qr(roots * self._solve_coarse(roots * V))[0]
        V /= roots
        V = V @ eigh(V.T @ (self._coarse @ V))[1][:, 1 : count + 1]
        noise *= 1e-9 / np.sqrt(len(noise))  # what the coarse graph lacks can still be found
        noise += self._prolong @ (V / norms(V.T))
        return noise


def _indicator(groups: Array, values: Array) -> sp.csr_array:
    return csr(values, groups, np.arange(len(groups) + 1), groups.max() + 1)


def _join_strongest(laplacian: sp.csr_array, null: Array) -> Array:
    """Group each node with the neighbor that it is most strongly tied to."""
    rows, columns = entry_rows(laplacian), laplacian.indices
    # The jitter breaks the ties of an unweighted graph, which would chain into long groups.
    strength = (((rows ^ columns) * 40503 >> 4) & 1023) * -2e-4 - 1
    strength *= laplacian.data
    strength *= null.take(columns)
    counts = np.diff(laplacian.indptr)
    largest = np.maximum.reduceat(strength, laplacian.indptr[:-1][counts > 0])
    best = np.flatnonzero((strength == np.repeat(largest, counts[counts > 0])) & (strength > 0))
    starts = np.searchsorted(rows[best], np.arange(len(null) + 1))
    return connected_components(csr(strength[best], columns[best], starts, len(null)), False)[1]
