"""Solvers for the Laplacian of a sheet: a factorization, and multigrid by aggregation."""

from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.sparse as sp
from scipy.linalg import eigh, qr
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu

from sklearn_tame._core.linalg.sparse import ThreadedCsr
from sklearn_tame._core.runtime.arrays import Array, csr, entry_rows, norms, with_values
from sklearn_tame._core.runtime.threads import Workers

_JACOBI_DAMPING = 0.8
# Jacobi steps of these lengths make Chebyshev's polynomial for the rough part of the spectrum.
_STEP_LENGTHS = 1 / (1.1 + 0.9 * np.cos(np.pi * np.array([1, 3, 5]) / 6))
# Steps between groups overstate a smooth vector's energy, so its correction comes out short.
_OVERCORRECTION = 1.4
# A factorization costs about the cube of the separator, which is about the nodes a hop.
_NARROW, _FEW_ENTRIES = 150, 200_000
# Even a flat graph of more nodes than this is quicker to coarsen again than to factorize.
_COARSEST = 20_000
# Any graph this small is factorized, as is one that coarsening leaves this share of its nodes.
_FEW_NODES, _STALLED = 1000, 0.8
# The hops of a fine graph that one coarse hop spans.
_SMOOTHED_HOPS, _PLAIN_HOPS = 2.5, 1.2
# Steps of inverse iteration on the coarse graph, and the spare vectors that speed them up.
_START_STEPS, _START_SPARES = 7, 6


def has_small_separators(graph: sp.csr_array, hops: int, size: int) -> bool:
    return size <= _NARROW * (hops + 1) and graph.nnz <= _FEW_ENTRIES


def factorize(laplacian: sp.csr_array, workers: Workers) -> Callable[[Array], Array]:
    """Return the solver for a diagonally dominant matrix, or its transpose if that differs."""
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
        size, self._laplacian = len(null), ThreadedCsr(laplacian, workers)
        # This is 1 / diagonal for a graph, and keeps the steps stable on coarse levels too.
        sums = self._laplacian.map(lambda span, part: with_values(part, np.abs(part.data)) @ null)
        step = 2 * null / np.concatenate(sums)
        groups = _join_strongest(laplacian, null, workers)
        if smooth:  # its groups can be as wide as a whole neighborhood
            joined = _indicator(groups, null)
            between = ThreadedCsr(sp.csr_array(joined.T), workers).times_sparse(
                self._laplacian.times_sparse(joined)
            )
            groups = _join_strongest(between, np.ones(between.shape[0]), workers)[groups]
        coarse_null = np.sqrt(np.bincount(groups, null * null))
        prolong = _indicator(groups, null / coarse_null[groups])
        if smooth:
            change = self._laplacian.times_sparse(prolong)
            change.data *= np.repeat(_JACOBI_DAMPING * step, np.diff(change.indptr))
            prolong = prolong - change
        self._prolong, self._restrict = (
            ThreadedCsr(prolong, workers),
            ThreadedCsr(sp.csr_array(prolong.T), workers),
        )
        coarse = self._restrict.times_sparse(self._laplacian.times_sparse(prolong))
        self._coarse = ThreadedCsr(coarse, workers)
        self._masses = self._restrict @ (prolong @ coarse_null) / coarse_null
        self._step, self._boost = step[:, None], 1.0 if smooth else _OVERCORRECTION
        n_coarse, hops = len(coarse_null), hops / (_SMOOTHED_HOPS if smooth else _PLAIN_HOPS)
        self._solve_coarse: Callable[[Array], Array]
        if (
            n_coarse <= max(_FEW_NODES, min(hops * _NARROW, _COARSEST))
            or n_coarse > _STALLED * size
        ):
            self._solve_coarse = factorize(coarse, workers)
        else:
            self._solve_coarse = Multigrid(coarse, coarse_null, hops, smooth, workers)

    def __call__(self, R: Array) -> Array:
        V, spare = np.multiply(_STEP_LENGTHS[0] * self._step, R, order="C"), np.empty(R.shape)
        V, spare = self._relax(V, spare, R, _STEP_LENGTHS[1:])

        def find_defects(span: slice, part: sp.csr_array) -> None:
            np.subtract(R[span], part @ V, out=spare[span])

        self._laplacian.map(find_defects)
        self._add_coarse(V, self._boost * self._solve_coarse(self._restrict @ spare))
        return self._relax(V, spare, R, _STEP_LENGTHS)[0]

    def _relax(
        self, V: Array, spare: Array, R: Array | None, lengths: Array
    ) -> tuple[Array, Array]:
        """Take Jacobi steps for L V = R, between two arrays that take turns."""

        def relax(length: float, span: slice, part: sp.csr_array) -> None:
            change = part @ V
            if R is not None:
                change -= R[span]
            change *= length * self._step[span]
            np.subtract(V[span], change, out=spare[span])

        for length in lengths:
            self._laplacian.map(partial(relax, length))
            V, spare = spare, V
        return V, spare

    def _add_coarse(self, V: Array, coarse: Array) -> None:
        coarse = np.ascontiguousarray(coarse)
        self._prolong.map(lambda span, part: np.add(V[span], part @ coarse, out=V[span]))

    def smoothest(self, noise: Array) -> Array:
        """Return rough eigenvectors for the least eigenvalues but one, from the coarse graph."""
        count, roots = noise.shape[1], np.sqrt(np.abs(self._masses))[:, None]
        if len(roots) < 4 * (count + _START_SPARES):
            return noise
        V = np.random.default_rng(1).uniform(-1, 1, (len(roots), count + _START_SPARES))
        V = self._solve_coarse(roots * V)
        for step in range(_START_STEPS + 1):
            V = qr(roots * V, mode="economic", check_finite=False)[0] / roots
            values, rotation = eigh(V.T @ (images := self._coarse @ V))
            V = V @ rotation
            if step < _START_STEPS:  # by the residual, so that an inexact solver leaves no bias
                V -= self._solve_coarse(images @ rotation - roots**2 * V * values)
        V = V[:, 1 : count + 1]
        noise *= 1e-9 / np.sqrt(len(noise))  # what the coarse graph lacks can still be found
        self._add_coarse(noise, V / norms(V.T))
        return self._relax(noise, np.empty_like(noise), None, np.tile(_STEP_LENGTHS, 2))[0]


def _indicator(groups: Array, values: Array) -> sp.csr_array:
    return csr(values, groups, np.arange(len(groups) + 1), groups.max() + 1)


def _join_strongest(laplacian: sp.csr_array, null: Array, workers: Workers) -> Array:
    """Group each node with the neighbor that it is most strongly tied to."""
    size = len(null)
    partners = np.arange(size)

    def choose(span: slice, part: sp.csr_array) -> None:
        rows, columns, counts = entry_rows(part) + span.start, part.indices, np.diff(part.indptr)
        # The jitter breaks the ties of an unweighted graph, which would chain into long groups.
        strength = (((rows ^ columns) * 40503 >> 4) & 1023) * -2e-4 - 1
        strength *= part.data
        strength *= null.take(columns)
        largest = np.maximum.reduceat(strength, part.indptr[:-1][counts > 0])
        best = np.flatnonzero((strength == np.repeat(largest, counts[counts > 0])) & (strength > 0))
        partners[rows[best]] = columns[best]

    ThreadedCsr(laplacian, workers).map(choose)
    return connected_components(csr(np.ones(size), partners, np.arange(size + 1), size), False)[1]
