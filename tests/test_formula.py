"""Each estimator computes the formulas of docs/mathematics.md."""

import numpy as np
import pytest
from scipy.special import ive

from sklearn_tame import NormalizedGraphLaplacianEmbedding, PointCloudLaplacian, TameDiffusionMap
from tests.reference import (
    TRANSFORMERS,
    Reference,
    assert_close,
    assert_close_up_to_sign,
    blob,
    rbf,
)

X, NEW = blob(250), blob(40, seed=1)
WEIGHTS = np.random.default_rng(0).uniform(0.2, 3, len(X))


def test_without_rescaling_it_is_the_sampling_operator_formula():
    reference, m = Reference(X, rbf(0.8)), len(X)
    v, lambdas = reference.vectors[:, 1:4], reference.lambdas[1:4]
    Phi = reference.normalized(NEW) @ v / np.sqrt(m * lambdas)
    assert_close_up_to_sign(
        TameDiffusionMap(3, bandwidth=0.8, rescale=False).fit(X).transform(NEW), Phi
    )


@pytest.mark.parametrize("alpha", [0, 0.3, 1])
@pytest.mark.parametrize("normalization", ["symmetric", "random_walk"])
@pytest.mark.parametrize("t", [0, 2.5])
def test_diffusion_map(alpha, normalization, t):
    reference = Reference(X, rbf(0.8), alpha, WEIGHTS)
    fitted = TameDiffusionMap(4, t=t, bandwidth=0.8, alpha=alpha, normalization=normalization)
    fitted.fit(X, sample_weight=WEIGHTS)
    columns = (reference.phi if normalization == "symmetric" else reference.psi)(NEW, 4)
    assert_close(fitted.eigenvalues_, reference.lambdas[1:5])
    want = fitted.scale_ * columns * reference.lambdas[1:5] ** (t / 2)
    assert_close_up_to_sign(fitted.transform(NEW), want)
    assert np.mean(fitted.scale_**2 * reference.lambdas[1:5] ** t) == pytest.approx(1)


def test_graph_embedding_keeps_the_trivial_pair_on_request():
    reference = Reference(X, rbf(0.8))
    fitted = NormalizedGraphLaplacianEmbedding(3, bandwidth=0.8, drop_first=False).fit(X)
    assert_close(fitted.eigenvalues_, 1 - reference.lambdas[:3])
    want = np.hstack([reference.trivial(NEW), reference.phi(NEW, 2)])
    assert_close_up_to_sign(fitted.transform(NEW), want)


@pytest.mark.parametrize("solver", ["exact", "cells", "low_rank"])
def test_the_trivial_pair_alone(solver):
    fitted = TameDiffusionMap(1, bandwidth=0.8, drop_first=False, solver=solver).fit(X)
    assert_close(fitted.transform(NEW), Reference(X, rbf(0.8)).trivial(NEW), 1e-4)


@pytest.mark.parametrize(
    ("operator", "alpha"), [("unnormalized", 0), ("weighted", 0.5), ("laplace_beltrami", 1)]
)
def test_point_cloud(operator, alpha):
    reference, t = Reference(X, rbf(0.8), alpha), 0.32
    fitted = PointCloudLaplacian(3, t=t, operator=operator, intrinsic_dim=3).fit(X)
    assert_close_up_to_sign(fitted.transform(NEW), reference.psi(NEW, 3))
    assert_close(fitted.eigenvalues_, -np.log(reference.lambdas[1:4]) / t)
    assert fitted.volume_ == pytest.approx(np.mean((4 * np.pi * t) ** 1.5 / reference.q(X)))
    assert (fitted.bandwidth_, fitted.t_) == pytest.approx((0.8, t))


def test_all_components():
    lambdas = Reference(X, rbf(3.0)).lambdas[1:]
    fitted = TameDiffusionMap(None, bandwidth=3.0).fit(X)
    assert_close(fitted.eigenvalues_, lambdas[lambdas > 1e-12], 1e-13)
    assert len(fitted.get_feature_names_out()) == fitted.embedding_.shape[1] < len(X) - 1


def test_the_iterative_solver_agrees_with_lapack():
    many = blob(1500)
    reference = Reference(many, rbf(0.4))
    fitted = NormalizedGraphLaplacianEmbedding(5, bandwidth=0.4).fit(many)
    assert_close(fitted.eigenvalues_, 1 - reference.lambdas[1:6], 1e-11)
    assert_close_up_to_sign(fitted.transform(NEW), reference.phi(NEW, 5), 1e-5)


def test_repeated_eigenvalues_crowded_against_one_are_all_found():
    angles = np.arange(3000) * 2 * np.pi / 3000
    fitted = TameDiffusionMap(8, bandwidth=0.01).fit(np.c_[np.cos(angles), np.sin(angles)])
    assert_close(fitted.eigenvalues_, np.repeat(ive([1, 2, 3, 4], 1e4) / ive(0, 1e4), 2), 1e-11)


@pytest.mark.parametrize("transformer", TRANSFORMERS)
def test_bandwidth_scale_multiplies_sigma(transformer):
    settings = {"kernel": "rbf"} if "kernel" in transformer().get_params() else {}
    plain, scaled = (transformer(bandwidth_scale=scale, **settings).fit(X) for scale in (1.0, 1.5))
    assert scaled.bandwidth_ == pytest.approx(1.5 * plain.bandwidth_)
    assert_close(scaled.embedding_, transformer(bandwidth=scaled.bandwidth_).fit_transform(X))
