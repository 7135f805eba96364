"""Solvers for the Laplacian of a sheet: a factorization, and multigrid by aggregation."""

from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import splu

from sklearn_tame._core.linalg.sparse import ThreadedCsr, piece_labels
from sklearn_tame._core.runtime.arrays import Array, csr, entry_rows, row_counts, with_values
from sklearn_tame._core.runtime.threads import thread_count, thread_map

_JACOBI_DAMPING = 0.8
# Jacobi steps of these lengths make Chebyshev's polynomial for the rough part of the spectrum.
_STEP_LENGTHS = 1 / (1.1 + 0.9 * np.cos(np.pi * np.array([1, 3, 5]) / 6))
# Steps between groups overstate a smooth vector's energy, so its correction comes out short.
_OVERCORRECTION = 1.4
# A factorization costs about the cube of the separator, which is about the nodes a hop.
_NARROW = 150
_FEW_ENTRIES = 200_000
# Even a flat graph of more nodes than this is quicker to coarsen again than to factorize.
COARSEST = 20_000
# Any graph this small is factorized, as is one that coarsening leaves this share of its nodes.
_FEW_NODES = 1000
_STALLED = 0.8
# The hops of a fine graph that one coarse hop spans.
_SMOOTHED_HOPS = 2.5
_PLAIN_HOPS = 1.2
_START_STEPS = 6
_JITTERS = np.random.default_rng(0).uniform(1, 1.2, 1021)


def has_small_separators(graph: sp.csr_array, hops: int, size: int) -> bool:
    return size <= _NARROW * (hops + 1) and graph.nnz <= _FEW_ENTRIES


def factorize(laplacian: sp.csr_array) -> Callable[[Array], Array]:
    """Return the solver for a diagonally dominant matrix, or its transpose if that differs."""
    laplacian = with_values(laplacian, laplacian.data)
    solve = splu(laplacian.T, "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True}).solve

    def solve_on_threads(R: Array) -> Array:
        n_parts = min(thread_count(), 1 + R.size // 100_000, R.shape[1])
        return np.hstack(thread_map(solve, np.array_split(R, n_parts, axis=1)))

    return solve_on_threads


class Multigrid:
    """One V-cycle. ``null`` is a positive vector that the Laplacian all but annihilates.

    Smoothing the coarse vectors makes it far better on a sheet, and dense on any other graph.
    """

    def __init__(self, laplacian: sp.csr_array, null: Array, hops: float, smooth: bool) -> None:
        size = len(null)
        self._laplacian = ThreadedCsr(laplacian)
        # This is 1 / diagonal for a graph, and keeps the steps stable on coarse levels too.
        sums = self._laplacian.map(lambda span, part: with_values(part, np.abs(part.data)) @ null)
        step = 2 * null / np.concatenate(sums)
        groups = _join_strongest(laplacian, null)
        if smooth:  # its groups can be as wide as a whole neighborhood
            joined = _indicator(groups, null)
            between = ThreadedCsr(sp.csr_array(joined.T)).times_sparse(
                self._laplacian.times_sparse(joined)
            )
            groups = _join_strongest(between, np.ones(between.shape[0]))[groups]
        coarse_null = np.sqrt(np.bincount(groups, null * null))
        prolong = _indicator(groups, null / coarse_null[groups])
        if smooth:
            change = self._laplacian.times_sparse(prolong)
            change.data *= np.repeat(_JACOBI_DAMPING * step, row_counts(change))
            prolong = prolong - change
        self._prolong = ThreadedCsr(prolong)
        self._restrict = ThreadedCsr(sp.csr_array(prolong.T))
        coarse = self._restrict.times_sparse(self._laplacian.times_sparse(prolong))
        self._step = step[:, None]
        self._boost = 1.0 if smooth else _OVERCORRECTION
        n_coarse = len(coarse_null)
        hops = hops / (_SMOOTHED_HOPS if smooth else _PLAIN_HOPS)
        self._solve_coarse: Callable[[Array], Array]
        if n_coarse <= max(_FEW_NODES, min(hops * _NARROW, COARSEST)) or n_coarse > _STALLED * size:
            self._solve_coarse = factorize(coarse)
        else:
            self._solve_coarse = Multigrid(coarse, coarse_null, hops, smooth)

    def __call__(self, R: Array) -> Array:
        V = np.multiply(_STEP_LENGTHS[0] * self._step, R, order="C")
        V = self._relax(V, R, _STEP_LENGTHS[1:])
        excess = self._laplacian @ V
        excess -= R
        excess = self._restrict @ excess
        V -= self._prolong @ (self._boost * self._solve_coarse(excess))
        return self._relax(V, R, _STEP_LENGTHS)

    def smoothest(self, noise: Array) -> Array:
        """Return a start near the least eigenvectors, by inverse iteration on the coarse graph."""
        V = self._restrict @ noise
        for _ in range(_START_STEPS):
            V = np.linalg.qr(self._solve_coarse(V))[0]
        noise *= 1e-8  # so what the coarse graph lacks can still be found
        noise[:, : V.shape[1]] += self._prolong @ V
        return self._relax(noise, np.zeros(noise.shape), _STEP_LENGTHS)

    def _relax(self, V: Array, R: Array, lengths: Array) -> Array:
        """Take Jacobi steps for L V = R, between two arrays that take turns."""
        spare = np.empty_like(V)

        def relax(length: float, span: slice, part: sp.csr_array) -> None:
            spare[span] = V[span] + length * self._step[span] * (R[span] - part @ V)

        for length in lengths:
            self._laplacian.map(partial(relax, length))
            V, spare = spare, V
        return V


def _indicator(groups: Array, values: Array) -> sp.csr_array:
    return csr(values, groups, np.arange(len(groups) + 1), groups.max() + 1)


def _join_strongest(laplacian: sp.csr_array, null: Array) -> Array:
    """Group each node with the neighbor that it is most strongly tied to."""
    size = len(null)
    partners = np.arange(size)

    def choose(span: slice, part: sp.csr_array) -> None:
        rows = entry_rows(part) + span.start
        columns = part.indices
        counts = row_counts(part)
        # The ties of an unweighted graph would chain into long groups. This jitter is symmetric.
        jitter = _JITTERS[(rows ^ columns) % len(_JITTERS)]
        strength = -part.data * null.take(columns) * jitter
        largest = np.maximum.reduceat(strength, part.indptr[:-1][counts > 0])
        best = np.flatnonzero((strength == np.repeat(largest, counts[counts > 0])) & (strength > 0))
        partners[rows[best]] = columns[best]

    ThreadedCsr(laplacian).map(choose)
    return piece_labels(csr(np.ones(size), partners, np.arange(size + 1), size), "weak")
