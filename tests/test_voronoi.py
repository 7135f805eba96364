"""PointCloudLaplacian(operator="voronoi"), against closed forms and dense formulas."""

import pickle

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.linalg import eigh, expm
from scipy.spatial import SphericalVoronoi
from scipy.special import jnp_zeros

from sklearn_tame import PointCloudLaplacian
from sklearn_tame.datasets import make_circle, make_flat_torus, make_sphere, true_spectrum
from sklearn_tame.exceptions import DisconnectedGraphWarning
from tests.reference import assert_close, assert_close_up_to_sign, relative_error

SPHERE = np.repeat([2.0, 6], [3, 5])


def voronoi(count=8, **settings):
    return PointCloudLaplacian(count, operator="voronoi", **settings)


def error(X, truth, **settings):
    return np.abs(voronoi(len(truth), **settings).fit(X).eigenvalues_ / truth - 1).mean()


def box_spectrum(sides):
    waves = np.indices([9] * len(sides)).reshape(len(sides), -1).T
    return np.sort(((np.pi * waves / sides) ** 2).sum(axis=1))[1:9]


def box(sides):
    return lambda n, seed: np.random.default_rng(seed).uniform(size=(n, len(sides))) * sides


def disk(n, seed):
    X = box([2, 2])(2 * n, seed) - 1
    return X[(X**2).sum(axis=1) < 1][:n]


DISK = np.sort(np.concatenate([np.repeat(jnp_zeros(m, 2) ** 2, 1 + (m > 0)) for m in range(6)]))
SHAPES = {
    "sphere": (lambda n, seed: make_sphere(n, tilt=0.6, random_state=seed), SPHERE, 0.4),
    "torus": (
        lambda n, seed: make_flat_torus(n, random_state=seed),
        true_spectrum("flat_torus", 8),
        0.4,
    ),
    "segment": (box([3.0]), box_spectrum([3.0]), 0.4),
    "rectangle": (box([1.3, 1]), box_spectrum([1.3, 1]), 0.4),
    "disk": (disk, DISK[:8], 0.4),
    "brick": (box([1.4, 1.1, 1]), box_spectrum([1.4, 1.1, 1]), 0.25),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_the_spectrum_converges(shape):
    draw, truth, rate = SHAPES[shape]
    coarse = np.mean([error(draw(400, seed), truth) for seed in range(3)])
    fine = error(draw(6400, 3), truth)
    assert fine < 0.015
    assert fine < coarse / 16**rate


def test_the_areas_are_those_of_the_true_cells():
    X = make_sphere(2000, random_state=0)
    areas = voronoi().fit(X).stiffness_and_mass()[1].diagonal()
    assert relative_error(areas, SphericalVoronoi(X).calculate_areas()) < 0.02


def test_a_grid_has_its_edge_at_its_last_points():
    X = np.indices((37, 25)).reshape(2, -1).T / 24
    assert voronoi().fit(X).volume_ == pytest.approx(1.5, rel=0.01)
    assert error(X, box_spectrum([1.5, 1])) < 0.015


def test_a_jump_in_density_is_no_edge():
    X = make_sphere(30_000, random_state=0)
    assert error(X[(X[:, 0] > 0.8) | (np.arange(len(X)) < 1500)], SPHERE) < 0.02


@pytest.mark.parametrize("count", [120, 250, 500])
def test_scan_lines_are_joined(count):
    angles, heights = np.meshgrid(np.arange(count) * 2 * np.pi / count, np.linspace(0, 2.5, 13))
    X = np.c_[np.cos(angles).ravel(), np.sin(angles).ravel(), heights.ravel()]
    assert error(X, np.array([1, 1, (np.pi / 2.5) ** 2]), intrinsic_dim=2) < 0.03


@pytest.mark.parametrize(("width", "noise"), [(3, 0.03), (70, 0.008)])
def test_noise_is_removed(width, noise):
    X = np.pad(make_sphere(3000, random_state=0), [(0, 0), (0, width - 3)])
    X += noise * np.random.default_rng(0).normal(size=X.shape)
    assert error(X, SPHERE, intrinsic_dim=2) < 0.025


@pytest.mark.parametrize("jitter", [0, 1e-7])
def test_copies_weights_and_a_stray_change_nothing(jitter):
    X = make_sphere(800, random_state=0)
    copies = X[:40].repeat(30, axis=0) + jitter * np.random.default_rng(0).normal(size=(1200, 3))
    given, clean = np.r_[X, copies, [[30, 0, 0]], [[0.5, 0, 0]]], voronoi().fit(X)
    fitted = voronoi().fit(given, sample_weight=np.r_[1 + np.arange(2001) % 3, 0])
    assert_close(fitted.eigenvalues_, clean.eigenvalues_, 1e-4)
    assert_close_up_to_sign(fitted.embedding_[:800], clean.embedding_, 1e-3)
    assert_close(fitted.transform(given), fitted.embedding_, 1e-7)
    assert fitted.measure_.sum() == pytest.approx(1)


@pytest.mark.parametrize("dimension", [1, 2, 3])
def test_every_method_speaks_of_the_matrices(dimension):
    X = box([2, 1.5, 1][:dimension])(300, 0)
    X, f = np.r_[X, X[:20], X[:5]], np.cos(np.arange(325))
    fitted = voronoi(5, intrinsic_dim=dimension).fit(X, sample_weight=1 + np.arange(325) % 2)
    fitted = pickle.loads(pickle.dumps(fitted))
    stiffness, mass = (part.toarray() for part in fitted.stiffness_and_mass())
    L = np.linalg.solve(mass, stiffness)
    assert_close(eigh(stiffness, mass, eigvals_only=True)[1:6], fitted.eigenvalues_, 1e-5)
    assert_close(mass.diagonal(), fitted.volume_ * fitted.measure_)
    assert_close(fitted.embedding_.T * fitted.measure_ @ fitted.embedding_, np.eye(5), 1e-6)
    assert relative_error(fitted.laplacian() @ f, L @ f) < 1e-10
    assert relative_error(fitted.laplacian().T @ f, L.T @ f) < 1e-10
    assert fitted.smoothness(f) == pytest.approx(f @ stiffness @ f / fitted.volume_)
    for time in (1e-4, 0.1, 5):
        assert_close(fitted.heat(f, time), expm(-time * L) @ f, 1e-7)
    assert_close(fitted.heat(f, 1e30), np.full(325, fitted.measure_ @ f), 1e-7)


def test_heat_on_a_long_curve():
    X = make_circle(8000, tilt=0.5, random_state=0)
    assert_close(voronoi(2).fit(X).heat(X, 0.7), np.exp(-0.7) * X, 2e-3)


def test_transform_is_continuous_and_bounded():
    X, new = make_sphere(2000, random_state=0), make_sphere(300, random_state=1)
    fitted = voronoi(3).fit(X)
    turn = np.linalg.lstsq(X, fitted.embedding_, rcond=None)[0]
    assert relative_error(fitted.transform(new), new @ turn) < 0.01
    assert_close(fitted.transform(X.astype(np.float32)), fitted.embedding_, 1e-5)
    assert_close(fitted.transform(sp.csr_array(new)), fitted.transform(new))
    assert_close(fitted.transform(da.from_array(new, chunks=99)).compute(), fitted.transform(new))
    far = fitted.transform(np.r_[1.2 * new, 1e200 * new])
    assert np.abs(far).max() < 1.5 * np.abs(fitted.embedding_).max()
    assert_close(fitted.apply(lambda Z: Z[:, 2], X[:50]), fitted.apply(X[:, 2])[:50], 1e-6)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_units_only_scale_the_spectrum(unit):
    X = box([1.3, 1])(1500, 0)
    want = voronoi().fit(X).eigenvalues_
    assert_close(voronoi().fit(unit * X).eigenvalues_ * unit**2, want, 1e-3)


def test_two_shapes_keep_their_own_spectra_and_heat():
    X = make_sphere(1000, random_state=0)
    with pytest.warns(DisconnectedGraphWarning, match="2 pieces"):
        fitted = voronoi(4).fit(np.r_[X, 2 * X + 9])
    assert_close(fitted.eigenvalues_, [0, 0.5, 0.5, 0.5], 0.01)
    first = np.repeat([1.0, 0], 1000)
    assert_close(fitted.heat(first, 1e12), first, 1e-6)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "dimension.*laplace_beltrami"),
        ({"intrinsic_dim": 2}, "no scale.*laplace_beltrami"),
        ({"bandwidth": 0.3}, "no width"),
        ({"solver": "cells"}, "voronoi"),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(ValueError, match=message):
        voronoi(**settings).fit(np.random.default_rng(0).normal(size=(1000, 10)))


def test_a_kernel_has_no_matrices():
    with pytest.raises(ValueError, match="operator='voronoi'"):
        PointCloudLaplacian(t=0.1).fit(make_sphere(100, random_state=0)).stiffness_and_mass()


def test_a_scene_of_many_objects_is_a_surface_and_small_ones_have_area():
    radii = np.r_[np.ones(10), 0.1, 0.1]
    balls = [r * make_sphere(250, random_state=k) + [5 * k, k % 3, 0] for k, r in enumerate(radii)]
    with pytest.warns(UserWarning, match="10 pieces"):
        fitted = PointCloudLaplacian(10).fit(np.vstack(balls))
    assert fitted.intrinsic_dim_ == 2
    assert fitted.volume_ == pytest.approx(4 * np.pi * radii @ radii, rel=0.05)
    assert fitted.volume_ > 1.001 * fitted.stiffness_and_mass()[1].sum()


def test_apply_knows_the_eigenfunctions_of_a_cloud_whose_iteration_stops_early():
    fitted = voronoi().set_params(n_components=3)
    fitted.fit(np.random.default_rng(1).uniform(size=(70_000, 2)) * [1.3, 1])
    want = fitted.embedding_ * fitted.eigenvalues_
    errors = np.linalg.norm(fitted.apply(fitted.embedding_) - want, axis=0)
    assert (errors < 0.05 * np.linalg.norm(want, axis=0)).all()


def test_apply_knows_the_fits_own_eigenfunctions():
    fitted = voronoi().fit(make_sphere(6000, random_state=0) * [1, 0.5, 0.2])
    want = fitted.embedding_ * fitted.eigenvalues_
    assert np.linalg.norm(fitted.apply(fitted.embedding_) - want) < 0.02 * np.linalg.norm(want)
