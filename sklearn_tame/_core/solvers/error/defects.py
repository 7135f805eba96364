"""What true kernel rows say about a set of approximate eigenfunctions.

For functions f and g, with c = w / q^alpha, the eigenproblem is made of two forms:

    mass(f, g)     = sum_ij c_i c_j K_ij f_i g_i
    coupling(f, g) = sum_ij c_i c_j K_ij f_i g_j

A solver makes both diagonal for its own kernel. Its defects are what the true kernel adds to
them. We estimate the sum over i from a few hundred check rows, and take the sum over j in full.
"""

from typing import NamedTuple

import numpy as np

from sklearn_tame._core.kernels.operators.choice import bind_points
from sklearn_tame._core.kernels.operators.tiled import TiledKernel
from sklearn_tame._core.runtime.arrays import Array, Matrix, as_double
from sklearn_tame._core.runtime.threads import thread_reduce
from sklearn_tame._core.solvers.model import DEGREE, Model


class RowSums(NamedTuple):
    """Sums over j of K(check row, x_j) c_j times some functions f, of which the first is 1."""

    first: Array  # of f
    second: Array  # of f^2
    outer: Array  # of f g, summed over the check rows too

    def plus(self, other: "RowSums") -> "RowSums":
        return RowSums(*map(np.add, self, other))


class CheckSums(NamedTuple):
    """The model and the truth at the check rows."""

    kernel: TiledKernel  # bound to the check rows
    weights: Array  # c, for all the rows that each check row stands for
    f: Array
    eigenvalues: Array
    own_degree: Array  # the model's value of the first true sum
    true: RowSums


class Defects(NamedTuple):
    mass: Array
    coupling: Array
    terms: Array  # each check row's part of the shift in each eigenvalue

    def among(self, pairs: Array) -> "Defects":
        square = np.ix_(pairs, pairs)
        return Defects(self.mass[square], self.coupling[square], self.terms[:, pairs])


class CellSources(NamedTuple):
    """The measure that the cells solver put in the place of the rows."""

    model: Model
    psi: Array  # at the centroids
    members: Array  # a random row of each cell
    masses: Array


def row_sums(
    check_rows: TiledKernel,
    check_weights: Array,
    rows: Matrix,
    c: Array,
    f: Array,
    extra: Array,
) -> tuple[RowSums, Array]:
    """Return the sums over one block of rows, and K(check rows, rows) @ extra."""
    count = f.shape[1]
    columns = np.empty((2 * count + 1, len(c)))
    weighted = np.multiply(f.T, c, out=columns[:count])
    np.multiply(weighted, f.T, out=columns[count:-1])
    columns[-1] = extra
    # Products in double precision, whatever K is in: the sums nearly cancel.
    K = check_rows.block(rows)
    K.values = as_double(K.values)
    sums = K.transposed_product(columns.T)
    back = K @ check_weights
    return RowSums(sums[:, :count], sums[:, count:-1], (weighted * back) @ f), sums[:, -1]


def with_constant(psi: Array) -> Array:
    """Return the trivial function and psi, with each column contiguous."""
    f = np.empty((len(psi), psi.shape[1] + 1), order="F")
    f[:, 0] = 1
    f[:, 1:] = psi
    return f


def low_rank_defects(checked: CheckSums) -> Defects:
    """Compare each check row's true row with its row in the low-rank kernel."""
    f = checked.f
    weighted = checked.weights[:, None] * f
    extra_degree = (checked.true.first[:, 0] - checked.own_degree)[:, None]
    extra_sums = checked.true.first - checked.eigenvalues * f * checked.own_degree[:, None]
    return Defects(
        weighted.T @ (extra_degree * f),
        _symmetric(weighted.T @ extra_sums),
        weighted * (extra_sums - checked.eigenvalues * extra_degree * f),
    )


def cell_defects(cells: CellSources, checked: CheckSums) -> Defects:
    """Replace the cells by their rows: for j with the check rows' true rows, and then for i.

    The forms are made symmetric in i and j, which cancels the terms that are linear in
    f_i - f_j. Their noise would drown 1 - lambda.
    """
    f = checked.f
    weights = checked.weights
    eigenvalues = checked.eigenvalues
    own = _against(cells, checked.kernel, weights)
    extra = RowSums(*map(np.subtract, checked.true, own))
    mass, coupling = _forms(weights, f, extra)
    terms = 2 * f * extra.first - eigenvalues * (extra.first[:, :1] * f * f + extra.second)
    terms *= weights[:, None]
    model = cells.model
    if model.kernel.is_smooth:  # then the two steps add the same
        return Defects(2 * mass, 2 * coupling, terms)
    psi, log_density, _ = model.evaluate(cells.members)
    weights = cells.masses * np.exp(-model.alpha * np.maximum(log_density, -100))
    sums = _against(cells, bind_points(model.kernel, cells.members), weights)
    own_mass, own_coupling = _forms(weights, with_constant(psi), sums)
    return Defects(
        mass + own_mass - model.mean_degree * np.eye(len(mass)),
        coupling + own_coupling - model.mean_degree * np.diag(eigenvalues),
        terms,
    )


def _against(cells: CellSources, check_rows: TiledKernel, weights: Array) -> RowSums:
    """Return the check rows' sums over the cells."""
    points = cells.model.centers.points
    c = cells.model.coefficients[:, DEGREE]

    def visit(block: Array) -> RowSums:
        f = with_constant(cells.psi[block])
        return row_sums(check_rows, weights, points[block], c[block], f, c[block])[0]

    return thread_reduce(visit, check_rows.blocks(points), RowSums.plus)


def _forms(weights: Array, f: Array, sums: RowSums) -> tuple[Array, Array]:
    weighted = f.T * weights
    return (weighted @ (sums.first[:, :1] * f) + sums.outer) / 2, _symmetric(weighted @ sums.first)


def _symmetric(matrix: Array) -> Array:
    return (matrix + matrix.T) / 2
