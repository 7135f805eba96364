"""Gradients, geodesics, boundary problems and densities, against closed forms."""

import pickle

import numpy as np
import pytest

from sklearn_tame import PointCloudLaplacian
from sklearn_tame.datasets import make_sphere
from tests.reference import assert_close

NEW = make_sphere(300, random_state=1)


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def sphere_errors(n):
    X = make_sphere(n, random_state=n)
    fitted = PointCloudLaplacian().fit(X)
    return np.array(
        [
            rms(fitted.gradient(X[:, 2], NEW) - ([0, 0, 1] - NEW[:, 2:] * NEW)),
            rms(fitted.geodesic_distance(0, NEW) - np.arccos(NEW @ X[0])),
            rms(fitted.solve(6 * X[:, 0] * X[:, 1], X=NEW) - NEW[:, 0] * NEW[:, 1]),
        ]
    )


def test_errors_on_a_sphere_fall_with_the_spacing():
    coarse, fine = sphere_errors(1000), sphere_errors(16_000)
    assert (fine < 0.04).all()
    assert (fine < coarse / 1.5).all()  # the spacing falls by 4


def test_the_committor_of_a_biased_sample():
    X = np.random.default_rng(0).random((5000, 2)) ** [0.7, 1]
    x = X[:, 0]
    fixed = np.where(x < 0.2, 0, np.where(x > 0.8, 1, np.nan))
    found = PointCloudLaplacian().fit(X, density=np.exp(3 * x)).solve(fixed=fixed)
    exact = (np.exp(-0.6) - np.exp(-3 * x.clip(0.2, 0.8))) / (np.exp(-0.6) - np.exp(-2.4))
    assert rms(found - exact) < 0.02


@pytest.mark.parametrize("settings", [{}, {"bandwidth": 0.15}], ids=["cells", "kernel"])
def test_a_normal_density_gives_the_rates_of_an_oscillator(settings):
    X = np.random.default_rng(0).uniform(-4.5, 4.5, (3000, 1))
    fitted = PointCloudLaplacian(3, **settings).fit(X, density=np.exp(-(X[:, 0] ** 2) / 2))
    np.testing.assert_allclose(fitted.eigenvalues_, [1, 2, 3], rtol=0.08)


def test_strays_change_no_eigenvalue():
    X = make_sphere(2000, random_state=0)
    strays = 1.8 * make_sphere(10, random_state=2)
    assert_close(PointCloudLaplacian(3).fit(np.r_[X, strays]).eigenvalues_, np.full(3, 2.0), 0.02)


def test_a_plate_scanned_in_lines_is_a_surface():
    X = np.indices((200, 20)).reshape(2, -1).T * [1.5 / 199, 1 / 19]
    assert PointCloudLaplacian(1).fit(X).eigenvalues_[0] == pytest.approx((np.pi / 1.5) ** 2, 0.03)


def test_a_width_asks_for_the_kernel_and_the_operator_survives_a_pickle():
    X = make_sphere(600, random_state=0)
    assert PointCloudLaplacian(bandwidth_scale=1.0).fit(X).operator_ == "laplace_beltrami"
    operator = PointCloudLaplacian().fit(X).laplacian()
    assert_close(pickle.loads(pickle.dumps(operator)) @ X, operator @ X)


def test_bad_input():
    X = make_sphere(600, random_state=0)
    with pytest.raises(ValueError, match="density"):
        PointCloudLaplacian().fit(X, density=X[:, 0])
    with pytest.raises(ValueError, match="source"):
        PointCloudLaplacian().fit(X).geodesic_distance(600)
    with pytest.raises(ValueError, match="Voronoi"):
        PointCloudLaplacian(bandwidth=0.3).fit(X).gradient(X[:, 0])
