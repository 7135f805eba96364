"""What holds with every solver."""

import pickle
from functools import cache

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist

from sklearn_tame import NormalizedGraphLaplacianEmbedding, PointCloudLaplacian, TameDiffusionMap
from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.solvers import choice
from tests.reference import (
    SOLVERS,
    TRANSFORMERS,
    Reference,
    assert_close,
    blob,
    neighbor_kernel,
    rbf,
    relative_error,
)

X, NEW = blob(2500), blob(200, seed=1)
pytestmark = pytest.mark.parametrize("solver", SOLVERS)


def aligned(got, want):
    return got * np.sign(np.sum(got * want, axis=0))


@cache
def weighted_reference(kernel, alpha):
    weights = np.random.default_rng(0).integers(0, 4, len(X))
    formula = rbf(0.8) if kernel == "rbf" else lambda A, B: np.exp(-cdist(A, B) / 0.8)
    return weights, Reference(X[weights > 0], formula, alpha, weights[weights > 0])


@pytest.mark.parametrize(
    ("alpha", "normalization", "kernel"),
    [(0, "symmetric", "rbf"), (0.5, "random_walk", "rbf"), (1, "symmetric", "exponential")],
)
def test_weighted_fit_is_within_tol_at_new_points(solver, alpha, normalization, kernel):
    weights, exact = weighted_reference(kernel, alpha)
    settings = {"bandwidth": 0.8, "alpha": alpha, "normalization": normalization, "kernel": kernel}
    fitted = TameDiffusionMap(**settings, solver=solver, rescale=False).fit(
        X, sample_weight=weights
    )
    lambdas = exact.lambdas[1:3]
    want = (exact.phi if normalization == "symmetric" else exact.psi)(NEW, 2) * np.sqrt(lambdas)
    assert fitted.solver_ == solver
    assert relative_error(aligned(fitted.transform(NEW), want), want) < fitted.tol
    np.testing.assert_allclose(1 - fitted.eigenvalues_, 1 - lambdas, rtol=fitted.tol)
    assert_close(fitted.transform(X), fitted.embedding_, 1e-7)


@pytest.mark.parametrize("transformer", TRANSFORMERS)
def test_a_row_does_not_depend_on_its_batch(solver, transformer):
    fitted = transformer(3, solver=solver).fit(X)
    batch = np.vstack([X[:3], [[1e5, 0, 0]], X[3:20]])
    assert_close(np.delete(fitted.transform(batch), 3, axis=0), fitted.embedding_[:20], 1e-7)
    assert_close(fitted.transform(X[7:8]), fitted.embedding_[7:8], 1e-7)


@pytest.mark.parametrize("fine", [False, True])
def test_the_walk_moves_the_fitted_functions_as_their_eigenvalues_say(solver, fine):
    fitted = TameDiffusionMap(t=0, bandwidth=0.8, alpha=0.5, normalization="random_walk")
    psi = fitted.set_params(solver=solver).fit_transform(X)
    walk = next(choice.SOLVERS[solver].walks(fitted._model, Rows(X), fine))
    assert relative_error(walk.average(walk.restrict(psi)).psi, psi * fitted.eigenvalues_) < 0.01
    assert_close(walk.step(np.ones((len(walk.weights), 1))), 1)


def test_an_obstacle_is_named_or_the_solver_copes(solver):
    formulas = [
        (
            {"kernel": "nearest_neighbors", "kernel_params": {"link": 0}},
            neighbor_kernel(X[:800], 10),
        ),
        (
            {"metric": "manhattan", "bandwidth": 2.0},
            lambda A, B: np.exp(-(cdist(A, B, "cityblock") ** 2) / 8),
        ),
        ({"kernel": "poly"}, lambda A, B: (A @ B.T / 3 + 1) ** 3),
    ]
    for setting, formula in formulas:
        estimator = TameDiffusionMap(solver=solver, **setting)
        problem = estimator._problem(estimator._kernel(), 0)
        if reason := choice.SOLVERS[solver].unsupported(problem, Rows(X)):
            assert reason.startswith((*setting, "n_neighbors"))
        else:
            exact = Reference(X[:800], formula).lambdas[1:3]
            assert 1 - estimator.fit(X[:800]).eigenvalues_ == pytest.approx(1 - exact, rel=0.02)


def test_the_model_owns_its_arrays_and_survives_pickling(solver):
    data = X.copy()
    fitted = TameDiffusionMap(solver=solver)
    fitted.fit_transform(data)[:] = 0
    want, heated = fitted.transform(NEW), fitted.heat(X[:, 0], 1.0)
    np.testing.assert_array_equal(data, X)
    data[:] = 0
    loaded = pickle.loads(pickle.dumps(fitted))
    np.testing.assert_array_equal(loaded.transform(NEW), want)
    assert_close(loaded.heat(X[:, 0], 1.0), heated)
    assert loaded.embedding_.any()


def test_every_container_gives_the_same_result(solver):
    integers = np.rint(X * 20).astype(int)
    read_only = np.asfortranarray(integers.astype(float))
    read_only.flags.writeable = False
    want = TameDiffusionMap(solver=solver).fit_transform(integers.astype(float))
    for data in (integers, integers.tolist(), read_only, sp.csc_matrix(integers)):
        assert_close(TameDiffusionMap(solver=solver).fit_transform(data), want)
    single = TameDiffusionMap(solver=solver).fit_transform(integers.astype(np.float32))
    assert single.dtype == np.float32
    assert_close(single, want, 1e-5)


@pytest.mark.parametrize(("scale", "shift"), [(1e-8, 0), (1, 1e8), (1e30, 0)])
def test_units_and_offsets(solver, scale, shift):
    want = TameDiffusionMap(solver=solver).fit_transform(X)
    got = TameDiffusionMap(solver=solver).fit_transform(X * scale + shift)
    assert relative_error(got, want) < (1e-6 if solver == "exact" else 0.01)


@pytest.mark.parametrize("n_pieces", [2, 8, 200])
def test_pieces_are_told_apart(solver, n_pieces):
    piece = np.arange(2000) % n_pieces
    data = 0.05 * X[:2000] + 40 * piece[:, None]
    with pytest.warns(UserWarning, match=f"not connected: it has {n_pieces} pieces.*bandwidth"):
        first, second = (PointCloudLaplacian(1, t=0.5, solver=solver).fit(data) for _ in range(2))
    np.testing.assert_array_equal(first.embedding_, second.embedding_)
    assert first.n_connected_components_ == n_pieces
    values = first.embedding_.reshape(-1, n_pieces)
    assert np.ptp(values, axis=0).max() < 1e-6 < np.diff(np.sort(values[0])).min()


def test_one_isolated_point(solver):
    with pytest.warns(UserWarning, match="2 pieces"):
        fitted = PointCloudLaplacian(bandwidth=0.6, solver=solver).fit(np.vstack([X, [500, 0, 0]]))
    alone = PointCloudLaplacian(1, bandwidth=0.6, solver="exact").fit(X)
    assert np.ptp(fitted.embedding_[:-1, 0]) < 1e-6 < abs(fitted.embedding_[-1, 0])
    assert fitted.eigenvalues_ == pytest.approx([0, alone.eigenvalues_[0]], rel=0.03)


def test_mostly_duplicate_rows(solver):
    data = np.vstack([X[:100], np.repeat(X[:1], 6000, axis=0)])
    fitted = TameDiffusionMap(solver=solver).fit(data)
    exact = Reference(X[:100], rbf(fitted.bandwidth_), weights=np.r_[6001, np.ones(99)])
    want = fitted.scale_ * exact.phi(X[:100], 2) * np.sqrt(exact.lambdas[1:3])
    assert np.ptp(fitted.embedding_[100:], axis=0).max() < 1e-9
    assert relative_error(aligned(fitted.embedding_[:100], want), want) < 0.02


@pytest.mark.filterwarnings("ignore:The kernel is too narrow")
@pytest.mark.parametrize("n_distinct", [1, 3])
def test_too_few_distinct_rows_give_zero_columns(solver, n_distinct):
    with pytest.warns(UserWarning, match=f"last {6 - n_distinct} columns are zero"):
        fitted = PointCloudLaplacian(5, solver=solver).fit(np.repeat(X[:n_distinct], 9, axis=0))
    result = fitted.transform(NEW)
    assert np.isfinite(result).all()
    assert list(result.any(axis=0)) == list(np.isfinite(fitted.eigenvalues_))
    assert result.any(axis=0).sum() == n_distinct - 1


@pytest.mark.parametrize("distance", [1e3, 1e200])
def test_a_far_point_gets_the_limit(solver, distance):
    far = [[distance, 0, 0]]
    assert_close(TameDiffusionMap(bandwidth=1.0, solver=solver).fit(X).transform(far), 0)
    walk = NormalizedGraphLaplacianEmbedding(
        1, bandwidth=1.0, normalization="random_walk", solver=solver
    ).fit(X)
    nearest = walk.embedding_[X[:, 0].argmax()] / (1 - walk.eigenvalues_)
    assert walk.transform(far)[0] == pytest.approx(nearest, rel=1e-6 if solver == "exact" else 0.05)


@pytest.mark.filterwarnings("ignore:The kernel is too narrow")
@pytest.mark.parametrize("n_rows", [2, 3, 5])
def test_a_handful_of_rows(solver, n_rows):
    exact = Reference(X[:n_rows], rbf(2.0))
    want = exact.phi(X[:n_rows], n_rows - 1) * np.sqrt(exact.lambdas[1:])
    estimator = TameDiffusionMap(n_rows + 1, bandwidth=2.0, solver=solver, rescale=False)
    with pytest.warns(UserWarning, match="last 2 columns are zero"):
        got = estimator.fit_transform(X[:n_rows])
    assert_close(aligned(got[:, :-2], want), want, 1e-6)
    assert not got[:, -2:].any()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("bandwidth", [1e-9, 0.01, 1e9])
def test_a_hopeless_bandwidth_is_named(solver, bandwidth):
    with pytest.warns(UserWarning, match="bandwidth"):
        fitted = TameDiffusionMap(bandwidth=bandwidth, solver=solver).fit(X[:700])
    assert np.isfinite(fitted.transform(NEW)).all()
