"""Heat flow over the whole spectrum."""

import numpy as np
import pytest
from scipy.linalg import expm
from sklearn import config_context

from sklearn_tame import PointCloudLaplacian, TameDiffusionMap
from tests.reference import Reference, assert_close, blob, rbf, relative_error

X, NEW = blob(150), blob(20, seed=1)
OPERATORS = ["unnormalized", "weighted", "laplace_beltrami"]


def u0(Z):
    return np.c_[np.sign(Z[:, 0] - 2), np.cos(Z[:, 1])]


@pytest.mark.parametrize("time", [0, 1e-9, 0.4, 30, 5000])
@pytest.mark.parametrize("alpha", [0, 1])
def test_tame_heat_at_training_and_new_points(time, alpha):
    weights, both = np.arange(150) % 3.0, np.vstack([X, NEW])
    reference = Reference(X, rbf(0.8), alpha, weights)
    L = np.pad(reference.normalized(both) * reference.w, [(0, 0), (0, len(NEW))])
    want = expm(time * (L - np.eye(len(both)))) @ u0(both)
    fitted = TameDiffusionMap(bandwidth=0.8, alpha=alpha).fit(X, sample_weight=weights)
    assert_close(fitted.heat(u0(X), time), want[:150])
    assert_close(fitted.heat(u0, time, NEW), want[150:])
    assert_close(fitted.heat(u0(X)[:, 0], time), want[:150, 0])


@pytest.mark.parametrize(("working_memory", "times"), [(1024, [2, 300, 1e300]), (0.1, [2, 100])])
def test_the_iteration_agrees_with_the_dense_flow(working_memory, times):
    data = blob(1300)
    reference, fitted = Reference(data, rbf(0.4)), TameDiffusionMap(bandwidth=0.4).fit(data)
    V, rates = reference.vectors, np.r_[0, 1 - reference.lambdas[1:]]
    with config_context(working_memory=working_memory):
        for time in times:
            assert_close(fitted.heat(u0, time), V * np.exp(-time * rates) @ V.T @ u0(data), 1e-7)


def test_heat_is_a_semigroup_with_the_trivial_pair_as_its_limit():
    fitted, trivial = TameDiffusionMap(bandwidth=0.8).fit(X), Reference(X, rbf(0.8)).trivial(X)
    assert_close(fitted.heat(fitted.heat(u0, 1.5), 2.5), fitted.heat(u0, 4))
    assert_close(fitted.heat(u0, 1e15), trivial * np.mean(trivial * u0(X), axis=0))


@pytest.mark.filterwarnings("ignore:The graph is not connected")
@pytest.mark.parametrize("n_rows", [300, 1500])
def test_each_piece_keeps_its_own_heat(n_rows):
    piece = np.arange(n_rows) % 3
    fitted = PointCloudLaplacian(t=0.3).fit(blob(n_rows) + 100 * piece[:, None])
    start = np.cos(np.arange(n_rows)) + piece
    means = np.bincount(piece, fitted.measure_ * start) / np.bincount(piece, fitted.measure_)
    assert_close(fitted.heat(start, 1e20), means[piece], 1e-7)


@pytest.mark.parametrize("operator", OPERATORS)
@pytest.mark.parametrize("time", [0, 0.05, 3, 500])
def test_point_cloud_heat_is_the_exponential_of_its_laplacian(operator, time):
    data = np.vstack([X, X[:3], [[9, 3, 1]]])
    fitted = PointCloudLaplacian(t=0.2, operator=operator)
    fitted.fit(data, sample_weight=np.arange(154) % 3)
    start = np.random.default_rng(0).normal(size=154)
    want = expm(-time * (fitted.laplacian() @ np.eye(154))) @ start
    assert_close(fitted.heat(start, time), want, 1e-7)


@pytest.mark.parametrize("solver", ["cells", "low_rank"])
def test_heat_after_an_approximate_fit(solver):
    data, weights = blob(3000), np.arange(3000) % 3

    def both(estimator):
        return (
            estimator.set_params(solver=s).fit(data, sample_weight=weights)
            for s in ("exact", solver)
        )

    for time in (0.5, 10):
        exact, got = (fit.heat(u0, time, NEW) for fit in both(TameDiffusionMap(bandwidth=0.8)))
        assert relative_error(got, exact) < 0.02
    for operator in OPERATORS:
        exact, got = (
            fit.heat(u0, 1) for fit in both(PointCloudLaplacian(t=0.3, operator=operator))
        )
        assert relative_error(got, exact) < 0.02


def test_bad_initial_values():
    fitted = TameDiffusionMap().fit(X)
    for arguments, cause in [
        ((X[:-1], 1), "150 rows"),
        ((X * np.nan, 1), "NaN"),
        ((X, -1), "time"),
        ((X, 1, NEW), "callable"),
    ]:
        with pytest.raises(ValueError, match=cause):
            fitted.heat(*arguments)
