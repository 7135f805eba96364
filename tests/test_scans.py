"""Crumbs, gaps, voxels, noise and densities, against closed forms."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.linalg import eigsh

from sklearn_tame import PointCloudLaplacian
from sklearn_tame._shape.voronoi.cells import Tessellation
from sklearn_tame._shape.voronoi.gaps import with_gaps_closed
from sklearn_tame.datasets import make_sphere
from tests.reference import assert_close, relative_error

SPHERE = make_sphere(4000, random_state=0)


@pytest.mark.filterwarnings("error")
def test_crumbs_keep_their_geometry_and_take_no_eigenvalue():
    crumb = np.c_[0.3 * np.random.default_rng(0).random((60, 2)), np.full(60, 2)]
    X = np.r_[SPHERE, crumb, [[9, 9, 9]]]
    fitted = PointCloudLaplacian(3).fit(X)
    assert fitted.piece_labels_.tolist() == [0] * 4000 + [1] * 60 + [-1]
    assert_close(fitted.eigenvalues_, 2, 0.01)
    stiffness, mass = fitted.stiffness_and_mass()
    assert_close(np.sort(eigsh(stiffness, 4, mass, sigma=-0.1)[0]), [0, 2, 2, 2], 0.01)
    u = fitted.solve(2 * X[:, 0], np.where(X[:, 0] < -0.9, X[:, 0], np.nan))
    assert_close(u[:4000], SPHERE[:, 0], 0.02)
    distances = fitted.geodesic_distance(4000)
    assert np.isinf(distances[:4000]).all()
    assert_close(distances[4000:-1], np.linalg.norm(crumb - crumb[0], axis=1), 0.005)
    assert_close(fitted.apply(X[:, 0] ** 2)[4000:-1], -2, 0.01)


def test_a_limb_that_was_sampled_in_rings_stays_attached():
    angles = np.arange(20) * np.pi / 10
    heights = np.r_[np.linspace(0, 1, 26), 1.26, np.linspace(1.52, 2.52, 26)]
    X = np.array([[0.12 * np.cos(a), 0.12 * np.sin(a), h] for h in heights for a in angles])
    distances = PointCloudLaplacian(1, intrinsic_dim=2).fit(X).geodesic_distance(0)
    assert distances.max() == pytest.approx(np.hypot(2.52, 0.12 * np.pi), 0.05)


@pytest.mark.parametrize("pitch", [(1, 1, 1), (1, 1, 2), (1, 1.3, 4)])
def test_voxels_are_a_solid(pitch):
    X = np.indices((16, 14, 9)).reshape(3, -1).T * pitch
    fitted = PointCloudLaplacian(1).fit(X)
    assert fitted.intrinsic_dim_ == 3
    assert fitted.eigenvalues_[0] == pytest.approx((np.pi / X.max()) ** 2, rel=0.1)
    assert relative_error(fitted.apply(X[:, 0] ** 2 + X[:, 2] ** 2), np.full(len(X), -4)) < 0.01


def test_denoising_is_reported_and_can_be_refused():
    X = SPHERE * np.random.default_rng(0).normal(1, 0.02, (4000, 1))
    off_sphere = np.abs(np.linalg.norm(X, axis=1) - 1)
    assert relative_error(PointCloudLaplacian().fit(X).displacement_, off_sphere) < 0.3
    assert not PointCloudLaplacian(denoise=False).fit(X).displacement_.any()


def test_new_rows_get_the_geodesics_of_training_rows():
    fitted = PointCloudLaplacian().fit(SPHERE)
    assert_close(fitted.geodesic_distance(7, SPHERE), fitted.geodesic_distance(7))


def test_the_reported_error_is_that_of_the_solver():
    X = make_sphere(6000, random_state=0) * [1, 1.2, 1.5]
    auto, exact = (PointCloudLaplacian(4, solver=name).fit(X) for name in ("auto", "exact"))
    stiffness, mass = exact.stiffness_and_mass()
    want = np.sort(eigsh(stiffness, 5, mass, sigma=-0.1)[0])[1:]
    assert exact.approximation_error_ == 0
    np.testing.assert_allclose(exact.eigenvalues_, want, rtol=1e-8)
    assert np.abs(auto.eigenvalues_ / want - 1).max() <= auto.approximation_error_ <= auto.tol / 4


@pytest.mark.parametrize("height", [12, 20, 27, 60])
def test_a_barrier_gives_the_rate_of_kramers_or_is_refused(height):
    X = np.random.default_rng(0).uniform([-1.35, -0.4], [1.35, 0.4], (4000, 2))
    density = np.exp(-height * (X[:, 0] ** 2 - 1) ** 2)
    if height > 25:
        with pytest.raises(ValueError, match="density"):
            PointCloudLaplacian(1).fit(X, density=density)
    else:
        rate = PointCloudLaplacian(1).fit(X, density=density).eigenvalues_[0]
        assert rate == pytest.approx(height * 32**0.5 / np.pi * np.exp(-height), rel=0.1, abs=0)


@pytest.mark.parametrize("is_at_edge", [True, False])
def test_a_gap_is_closed_only_between_cells_at_an_edge(is_at_edge):
    X = np.array([[0.0], [1], [2], [5], [6], [7]])
    neighbors = np.array([[1, 2], [0, 2], [1, 3], [4, 2], [3, 5], [4, 3]])
    chain = sp.csr_array(np.diag([1.0, 1, 0, 1, 1], 1))
    fields = {"stiffness": chain + chain.T, "volumes": np.ones(6), "frames": np.ones((6, 1, 1))}
    cells = Tessellation(
        **dict.fromkeys(Tessellation._fields) | fields | {"is_open": np.full(6, is_at_edge)}
    )
    assert with_gaps_closed(X, neighbors, cells)[2, 3] == pytest.approx(is_at_edge / 3)
