"""PointCloudLaplacian in many dimensions, against closed-form spectra."""

import pickle

import dask.array as da
import numpy as np
import pytest
from sklearn import config_context

from sklearn_tame import PointCloudLaplacian
from sklearn_tame.exceptions import UnresolvedSpectrumWarning
from tests.reference import assert_close, explained, relative_error

# In a normal cloud, each coordinate x is an eigenfunction, with mu = 1 / its variance.
SPREADS = np.r_[2.0, 1.6, np.ones(6)]
CLOUD = np.random.default_rng(0).normal(size=(3000, 8)) * SPREADS


@pytest.fixture(scope="module")
def bowl():
    return PointCloudLaplacian(2).fit(CLOUD)


def test_a_normal_cloud_has_the_rates_of_its_axes(bowl):
    new = np.random.default_rng(1).normal(size=(500, 8)) * SPREADS
    assert bowl.operator_ == "weighted"
    np.testing.assert_allclose(bowl.eigenvalues_, SPREADS[:2] ** -2, rtol=0.08)
    assert explained(bowl.transform(new)[:, :1], new[:, 0]) > 0.97
    assert_close(bowl.transform(CLOUD[:9]), bowl.embedding_[:9])
    assert len(pickle.dumps(bowl.compact())) < 60_000


def test_the_squared_density_doubles_the_rates():
    X = np.random.default_rng(2).normal(size=(4000, 4))
    rates = PointCloudLaplacian(4, operator="unnormalized").fit(X).eigenvalues_
    assert rates.mean() == pytest.approx(2, rel=0.2)


def test_a_sphere_of_five_dimensions():
    X = np.random.default_rng(3).normal(size=(3000, 6))
    fitted = PointCloudLaplacian(6).fit(X / np.linalg.norm(X, axis=1, keepdims=True))
    assert fitted.operator_ == "laplace_beltrami"
    np.testing.assert_allclose(fitted.eigenvalues_, 5, rtol=0.12)


def test_calculus_on_a_coordinate(bowl):
    x, rate = CLOUD[:, 0] - CLOUD[:, 0].mean(), SPREADS[0] ** -2
    assert relative_error(bowl.gradient(x), np.tile(np.eye(8)[0], (3000, 1))) < 0.02
    assert relative_error(bowl.heat(x, 2.0), np.exp(-2 * rate) * x) < 0.1
    assert relative_error(bowl.solve(x), x / rate) < 0.1
    assert bowl.smoothness(x) == pytest.approx(1, rel=0.05)
    column = bowl.embedding_[:, 0]
    assert relative_error(bowl.apply(column), bowl.eigenvalues_[0] * column) < 0.01
    with pytest.raises(ValueError, match="geodesic_distance"):
        bowl.geodesic_distance(0)


def test_a_committor_follows_its_integral(bowl):
    x = CLOUD[:, 0]
    chances = bowl.solve(fixed=np.select([x < -2, x > 2], [0, 1], np.nan))
    grid = np.linspace(-2, 2, 401)
    integral = np.cumsum(np.exp(grid**2 / 8))
    assert 0 <= chances.min() <= chances.max() <= 1
    assert np.abs(chances - np.interp(x, grid, integral / integral[-1])).mean() < 0.05


def test_weights_count_as_repeats_and_chunks_change_nothing():
    X, counts = CLOUD[:600], np.arange(600) % 3
    want = PointCloudLaplacian().fit(np.repeat(X, counts, axis=0)).eigenvalues_
    weighted = PointCloudLaplacian().fit(X, sample_weight=counts)
    np.testing.assert_allclose(weighted.eigenvalues_, want, rtol=1e-6)
    with config_context(working_memory=0.1):
        lazy = PointCloudLaplacian().fit(da.from_array(CLOUD, (700, -1)))
    assert isinstance(lazy.embedding_, da.Array)
    np.testing.assert_allclose(lazy.eigenvalues_, SPREADS[:2] ** -2, rtol=0.08)


def test_a_sample_that_is_too_small_says_so():
    angles = np.random.default_rng(0).uniform(0, 2 * np.pi, (500, 5))
    with pytest.warns(UnresolvedSpectrumWarning, match="eigenvalue_errors_"):
        PointCloudLaplacian(4).fit(np.c_[np.cos(angles), np.sin(angles)])


def test_a_given_width_still_means_the_kernel():
    fitted = PointCloudLaplacian(t=2.0).fit(CLOUD[:300])
    assert fitted.t_ == pytest.approx(2)
    assert np.isnan(fitted.eigenvalue_errors_).all()
