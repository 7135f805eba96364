"""Kernel distances, diffusion distances and graph Laplacians."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from sklearn_tame import NormalizedGraphLaplacianEmbedding, TameDiffusionMap, kernel_distance
from tests.reference import SOLVERS, Reference, assert_close, blob, rbf

X, NEW = blob(120), blob(25, seed=1)
REFERENCE = Reference(X, rbf(1.0))


def test_kernel_distance():
    assert_close(kernel_distance(X, NEW, bandwidth=2), np.sqrt(2 - 2 * rbf(2)(X, NEW)))
    assert_close(kernel_distance(X + 1e7, kernel="linear"), cdist(X, X), 1e-7)
    assert_close(kernel_distance(X, kernel=rbf(2)), kernel_distance(X, bandwidth=2))
    assert kernel_distance([[0.0]], [[1e-10]]) == pytest.approx(1e-10, rel=1e-9, abs=0)
    with pytest.raises(ValueError, match="Mercer"):
        kernel_distance(X, kernel=lambda A, B: cdist(A, B))


def test_diffusion_kernel_is_a_power_of_the_normalized_kernel():
    fitted, Kn = TameDiffusionMap(None, bandwidth=1.0).fit(X), REFERENCE.normalized(X)
    assert_close(fitted.diffusion_kernel(X), Kn)
    assert_close(fitted.diffusion_kernel(NEW, X, t=3), REFERENCE.normalized(NEW) @ Kn @ Kn / 120**2)


@pytest.mark.parametrize("t", [0, 0.7, 5])
def test_diffusion_distance_is_a_metric(t):
    fitted = TameDiffusionMap(8, bandwidth=1.0).fit(X)
    D, K = fitted.diffusion_distance(NEW, t=t), fitted.diffusion_kernel(NEW, t=t)
    assert_close(D**2, K.diagonal()[:, None] + K.diagonal() - 2 * K)
    assert_close(D, D.T)
    assert list(D.argmin(axis=1)) == list(range(len(NEW)))
    assert not D.diagonal().any()
    assert (D[:, None] <= D[:, :, None] + D + 1e-12).all()


def test_diffusion_distance_tends_to_the_difference_in_root_degree():
    fitted, trivial = TameDiffusionMap(bandwidth=1.0).fit(X), REFERENCE.trivial(NEW)
    assert_close(fitted.diffusion_distance(NEW, t=1000), np.abs(trivial - trivial.T))


def test_normalized_kernel_of_a_far_point_is_zero_and_not_nan():
    assert_close(TameDiffusionMap(bandwidth=1.0).fit(X).normalized_kernel([[1e4, 0, 0]], X), 0)


def test_precomputed_input_has_no_normalized_kernel():
    with pytest.raises(ValueError, match="precomputed"):
        TameDiffusionMap(metric="precomputed").fit(cdist(X, X)).normalized_kernel(cdist(X, X))


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("alpha", [0, 1])
def test_graph_laplacians(solver, alpha):
    data, weights = np.vstack([X, X[:5]]), 1 + np.arange(125) % 3
    reference, identity = Reference(data, rbf(1.0), alpha, weights), np.eye(125)
    fitted = NormalizedGraphLaplacianEmbedding(bandwidth=1.0, alpha=alpha, solver=solver)
    fitted.fit(data, sample_weight=weights)
    W = reference.corrected(data, data) * weights
    for normalized, want in [
        (True, identity - reference.normalized(data) * reference.w),
        (False, np.diag(W.sum(axis=1)) - W),
    ]:
        operator = fitted.laplacian(normalized)
        assert_close(operator @ identity, want)
        assert_close(operator.T @ data[:, 0], want.T @ data[:, 0])
