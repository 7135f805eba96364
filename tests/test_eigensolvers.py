"""The Davidson iteration, multigrid and the preconditioner, against dense and closed-form truth."""

import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.linalg import expm

from sklearn_tame import TameDiffusionMap
from sklearn_tame._core.linalg.davidson import davidson
from sklearn_tame._core.linalg.lanczos import apply_functions, conjugate_residuals
from sklearn_tame._core.linalg.multigrid import Multigrid, factorize
from sklearn_tame._core.linalg.pieces import Pieces
from sklearn_tame._core.linalg.preconditioner import Preconditioner, Sparsifier
from tests.reference import assert_close, relative_error


def torus(*sides):
    """The simple walk on a product of cycles, and its eigenvalues, descending."""
    walk, values = sp.csr_array((1, 1)), np.zeros(1)
    for side in sides:
        shift = sp.csr_array(sp.eye(side, k=1) + sp.eye(side, k=1 - side))
        walk = sp.kronsum(walk, shift + shift.T)
        values = np.add.outer(values, 2 * np.cos(2 * np.pi * np.arange(side) / side)).ravel()
    return sp.csr_array(walk / (2 * len(sides))), np.sort(values)[::-1] / (2 * len(sides))


def preconditioner_of(walk):
    size = walk.shape[0]
    return Preconditioner(lambda: Sparsifier(walk, np.zeros(size, int)), np.ones(size))


def leading_pairs(walk, count, preconditioner, iterations):
    size, tolerances = walk.shape[0], np.full(count, 1e-6)
    project = Pieces(np.ones(size), np.zeros(size, int)).project_out
    return davidson(walk.dot, preconditioner, project, size, tolerances, 1e-13, iterations)


@pytest.mark.parametrize("seed", range(3))
def test_davidson_finds_the_largest_pairs_of_an_indefinite_matrix(seed):
    axes = np.linalg.qr(np.random.default_rng(seed).normal(size=(300, 300)))[0]
    values = np.r_[0.9, 0.7, 0.7, 0.7, 0.5, np.linspace(0.3, -2, 295)]
    matrix = axes * values @ axes.T
    found = davidson(matrix.dot, None, np.asarray, 300, np.full(5, 1e-8), 1e-13, 400)
    assert found.error == 0
    assert_close(found.values, values[:5], 1e-12)
    assert_close(found.vectors @ found.vectors.T, axes[:, :5] @ axes[:, :5].T, 1e-6)


@pytest.mark.parametrize(
    "sides", [(3000,), (190, 190), (7, 7, 7, 7)], ids=["factorized", "multigrid", "compact"]
)
def test_each_preconditioner_finds_every_copy_of_a_repeated_eigenvalue(sides):
    walk, values = torus(*sides)
    found = leading_pairs(walk, 8, preconditioner_of(walk), 40)
    assert found.error == 0
    np.testing.assert_allclose(1 - found.values, 1 - values[1:9], rtol=1e-6)
    assert_close(found.vectors.T @ found.vectors, np.eye(8))


@pytest.mark.parametrize("copies", [1, 7, 8, 12, 30])
@pytest.mark.parametrize("rank", [35, 600])
def test_a_narrow_start_misses_no_copy_of_an_eigenvalue(copies, rank):
    axes = np.linalg.qr(np.random.default_rng(copies).normal(size=(600, 600)))[0]
    values = np.r_[np.full(copies, 0.5), 0.4 * 0.7 ** np.arange(600 - copies)]
    multiply = (axes[:, :rank] * values[:rank] @ axes[:, :rank].T).dot
    found = davidson(multiply, None, np.asarray, 600, np.full(32, 1e-7), 1e-13, 400, multiply)
    assert found.error == 0
    assert_close(found.values, values[:32], 1e-12)


@pytest.mark.parametrize("sides", [(3000,), (40, 40), (5, 5, 5, 5, 5)])
def test_a_start_from_the_inverse_finds_many_pairs(sides):
    walk, values = torus(*sides)
    size, preconditioner = walk.shape[0], preconditioner_of(walk)
    project = Pieces(np.ones(size), np.zeros(size, int)).project_out
    settings = np.full(50, 1e-7), 1e-13, 60, preconditioner.solve
    found = davidson(walk.dot, preconditioner, project, size, *settings)
    assert found.error == 0
    np.testing.assert_allclose(1 - found.values, 1 - values[1:51], rtol=1e-7)
    assert_close(found.vectors.T @ found.vectors, np.eye(50))


def test_without_a_preconditioner_the_same_effort_fails_and_says_so():
    assert leading_pairs(torus(3000)[0], 8, None, 40).error > 0.1


@pytest.mark.parametrize("side", [60, 240])
def test_a_multigrid_cycle_shrinks_the_error_at_a_rate_that_the_size_does_not_change(side):
    size = side * side
    laplacian = sp.csr_array(sp.eye(size) * (1 + 1e-10) - torus(side, side)[0])
    cycle = Multigrid(laplacian, np.ones(size), side, True)
    truth = np.random.default_rng(0).normal(size=(size, 2))
    truth[:, 1] = np.cos(2 * np.pi * np.arange(size) / size)  # Jacobi steps alone leave this one
    truth -= truth.mean(axis=0)
    found = np.zeros_like(truth)
    for _ in range(12):
        found += cycle(laplacian @ (truth - found))
    assert relative_error(found - found.mean(axis=0), truth) < 0.6**12


def test_the_linear_solvers_and_the_exponential_match_dense_ones():
    laplacian = sp.csr_array(1.01 * sp.eye(1300) - torus(26, 50)[0])
    B = np.random.default_rng(0).normal(size=(1300, 2))
    want = np.linalg.solve(laplacian.toarray(), B)
    assert_close(factorize(laplacian)(B), want)
    assert_close(conjugate_residuals(laplacian.dot, B, 1e-12, 500), want)
    found = apply_functions(laplacian.dot, B, lambda v: np.exp(-30 * v[:, None]), 30, 1e-10)
    assert_close(found[:, :, 0], expm(-30 * laplacian.toarray()) @ B)


@pytest.mark.parametrize("n_pieces", [1, 5])
def test_a_coarse_start_finds_every_copy_of_an_eigenvalue(n_pieces):
    side = int(np.sqrt(24_000 / n_pieces))
    graph = sp.csr_array(sp.block_diag([torus(side, side)[0]] * n_pieces))
    with warnings.catch_warnings(action="ignore"):  # of the pieces
        fitted = TameDiffusionMap(n_pieces + 3, kernel="precomputed", solver="exact").fit(graph)
    true = np.sort(np.tile(torus(side, side)[1], n_pieces))[::-1]
    np.testing.assert_allclose(fitted.eigenvalues_, true[1 : n_pieces + 4], atol=1e-10)
