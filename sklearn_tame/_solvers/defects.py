"""What true kernel rows say about a set of approximate eigenfunctions.

For functions f and g, with c = w / q^alpha, the eigenproblem is made of two forms:

    mass(f, g)     = sum_ij c_i c_j K_ij f_i g_i
    coupling(f, g) = sum_ij c_i c_j K_ij f_i g_j

A solver makes both diagonal for its own kernel. Its defects are what the true kernel adds to
them. We estimate the sum over i from a few hundred probe rows, and take the sum over j in full.
"""

from typing import NamedTuple

import numpy as np

from sklearn_tame._kernels.tiled import TiledKernel
from sklearn_tame._typing import Array, Matrix


class RowSums(NamedTuple):
    """Sums over j of K(probe, x_j) c_j times some functions f, of which the first is 1."""

    first: Array  # of f
    second: Array  # of f^2
    outer: Array  # of f g, summed over the probes too


class Evidence(NamedTuple):
    """The model and the truth at the probes."""

    kernel: TiledKernel  # bound to the probes
    weights: Array  # c, for all the rows that each probe stands for
    f: Array
    eigenvalues: Array
    own_degree: Array  # the model's value of the first true sum
    true: RowSums


class Defects(NamedTuple):
    mass: Array
    coupling: Array
    terms: Array  # each probe's part of the shift in each eigenvalue


class CellSources(NamedTuple):
    """The measure that the cells solver put in the place of the rows."""

    points: Array
    weights: Array
    psi: Array


def row_sums(
    probes: TiledKernel, probe_weights: Array, rows: Matrix, c: Array, f: Array, extra: Array
) -> tuple[RowSums, Array]:
    """Return the sums over one block of rows, and K(probes, rows) @ extra."""
    count = f.shape[1]
    columns = np.empty((2 * count + 1, len(c)))
    weighted = np.multiply(f.T, c, out=columns[:count])
    np.multiply(weighted, f.T, out=columns[count:-1])
    columns[-1] = extra
    sums, back = np.zeros((probes.n_centers, len(columns))), np.zeros(len(c))
    for near, tile in probes.tiles(rows):
        values = tile.astype(np.float64, copy=False)  # the sums nearly cancel, so need all digits
        sums[near] += (columns @ values).T
        back += values @ probe_weights[near]
    return RowSums(sums[:, :count], sums[:, count:-1], (weighted * back) @ f), sums[:, -1]


def with_constant(psi: Array) -> Array:
    """Return the trivial function and psi, with each column contiguous."""
    f = np.empty((len(psi), psi.shape[1] + 1), order="F")
    f[:, 0], f[:, 1:] = 1, psi
    return f


def low_rank_defects(evidence: Evidence) -> Defects:
    """Compare each probe's true row with its row in the low-rank kernel."""
    f, weighted = evidence.f, evidence.weights[:, None] * evidence.f
    extra_degree = (evidence.true.first[:, 0] - evidence.own_degree)[:, None]
    extra_sums = evidence.true.first - evidence.eigenvalues * f * evidence.own_degree[:, None]
    return Defects(
        weighted.T @ (extra_degree * f),
        _symmetric(weighted.T @ extra_sums),
        weighted * (extra_sums - evidence.eigenvalues * extra_degree * f),
    )


def cell_defects(cells: CellSources, evidence: Evidence) -> Defects:
    """Compare each probe's true row with its row against the cells.

    The forms are made symmetric in i and j first. That cancels the terms that are linear in
    f_i - f_j, whose noise would drown 1 - lambda. The comparison replaces the cells on one side
    only, and the other side adds as much again.
    """
    at_cells = with_constant(cells.psi)
    parts = [
        row_sums(
            evidence.kernel,
            evidence.weights,
            cells.points[block],
            cells.weights[block],
            at_cells[block],
            cells.weights[block],
        )[0]
        for block in evidence.kernel.blocks(cells.points)
    ]
    first, second, outer = (
        true - sum(own) for true, own in zip(evidence.true, zip(*parts, strict=True), strict=True)
    )
    f, weights = evidence.f, evidence.weights[:, None]
    return Defects(
        (weights * f).T @ (first[:, :1] * f) + outer,
        2 * _symmetric((weights * f).T @ first),
        weights * (2 * f * first - evidence.eigenvalues * (first[:, :1] * f * f + second)),
    )


def _symmetric(matrix: Array) -> Array:
    return (matrix + matrix.T) / 2
