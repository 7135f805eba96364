"""Belkin and Niyogi's operator: its definition, and its limits."""

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

from sklearn_tame import PointCloudLaplacian, heat_time_schedule
from sklearn_tame._core.solvers import interface
from sklearn_tame._core.solvers.cells import solver as cells
from sklearn_tame.datasets import make_circle, make_sphere
from tests.reference import assert_close, blob, rbf, relative_error

OPERATORS = ["unnormalized", "weighted", "laplace_beltrami"]


def weights_between(Z, X, w, t, k, operator):
    """Return w_j W(z, x_j)."""

    def G(A):
        return rbf(np.sqrt(2 * t))(A, X) / (4 * np.pi * t) ** (k / 2)

    W, d = G(Z) * w, np.concatenate([G(part) @ w for part in np.array_split(X, 20)])
    if operator == "weighted":
        return W / np.sqrt(np.outer(G(Z) @ w, d))
    return W if operator == "unnormalized" else W / d / (W / d).sum(axis=1, keepdims=True)


def f(Z):
    return np.sin(Z[:, 0]) + Z[:, 1] ** 2


@pytest.mark.parametrize("operator", OPERATORS)
def test_operator_matches_its_definition(operator):
    X, Z, t, weights = blob(150), blob(20, seed=1) + 0.5, 0.3, 1 + np.arange(150) % 3
    w = weights / weights.sum()
    fitted = PointCloudLaplacian(t=t, operator=operator, intrinsic_dim=3).fit(
        X, sample_weight=weights
    )
    W = weights_between(Z, X, w, t, 3, operator)
    assert_close(fitted.apply(f, Z), (W.sum(axis=1) * f(Z) - W @ f(X)) / t)
    W = weights_between(X, X, w, t, 3, operator)
    L = (np.diag(W.sum(axis=1)) - W) / t
    assert_close(fitted.laplacian() @ np.eye(150), L)
    flows = fitted.measure_[:, None] * L
    assert_close(flows, flows.T)
    assert fitted.measure_.sum() == pytest.approx(1)
    assert fitted.smoothness(f) == pytest.approx(f(X) @ flows @ f(X))
    psi, lambdas = fitted.embedding_, np.exp(-t * fitted.eigenvalues_)
    assert_close(fitted.apply(psi), W.sum(axis=1)[:, None] * (1 - lambdas) / t * psi)


def test_default_columns_are_orthonormal_in_the_measure():
    fitted = PointCloudLaplacian(5).fit(blob(300))
    assert_close(fitted.embedding_.T * fitted.measure_ @ fitted.embedding_, np.eye(5))


@pytest.mark.parametrize("operator", OPERATORS)
def test_each_operator_reaches_its_own_limit_at_rate_t(operator):
    angles = np.linspace(0, 2 * np.pi, 600, endpoint=False)
    X, density = np.c_[np.cos(angles), np.sin(angles)], (1 + 0.5 * np.cos(angles)) / (2 * np.pi)
    # For f = sin, this is P' f' / P.
    drift = -0.5 * np.sin(angles) * np.cos(angles) / (2 * np.pi * density)
    limit = {
        "unnormalized": density * (np.sin(angles) - 2 * drift),
        "weighted": np.sin(angles) - drift,
        "laplace_beltrami": np.sin(angles),
    }[operator]
    coarse, fine = (
        relative_error(
            PointCloudLaplacian(t=t, operator=operator)
            .fit(X, sample_weight=density)
            .apply(X[:, 1]),
            limit,
        )
        for t in (0.008, 0.002)
    )
    assert fine < 0.01
    assert coarse / fine > 3.5


def test_convergence_along_the_schedule_to_the_laplacian_over_the_volume():
    Z = make_circle(40, random_state=99)

    def error(n_rows, seed):
        fitted = PointCloudLaplacian(
            t=heat_time_schedule(n_rows, 1) / 2, operator="unnormalized", intrinsic_dim=1
        ).fit(make_circle(n_rows, random_state=seed))
        return relative_error(fitted.apply(lambda P: P[:, 1], Z), Z[:, 1] / (2 * np.pi))

    small, large = (np.mean([error(n, seed) for seed in range(5)]) for n in (50, 5000))
    assert large < 0.2
    # The noise is (n t^(3/2))^(-1/2), and t is n^(-1/4).
    assert np.log(small / large) / np.log(100) == pytest.approx(5 / 16, abs=0.1)


@pytest.mark.parametrize(("solver", "t"), [("cells", 0.02), ("low_rank", 0.1)])
def test_apply_after_an_approximate_fit_agrees_with_true_rows(solver, t, monkeypatch):
    monkeypatch.setattr(interface, "AFFORDABLE", 0)
    X = make_sphere(12_000, tilt=0.5, random_state=0)
    fitted = PointCloudLaplacian(t=t, solver=solver).fit(X)
    W = weights_between(X[:300], X, np.full(len(X), 1 / len(X)), t, 2, "laplace_beltrami")
    assert relative_error(fitted.apply(f)[:300], (f(X[:300]) - W @ f(X)) / t) < fitted.tol


def test_apply_warns_when_it_cannot_be_refined(monkeypatch):
    monkeypatch.setattr(interface, "AFFORDABLE", 0)
    monkeypatch.setattr(cells, "_REFINEMENTS", ())
    monkeypatch.setattr(cells, "FEW_FEATURES", 0)
    fitted = PointCloudLaplacian(t=0.005, solver="cells").fit(make_sphere(12_000, random_state=0))
    with pytest.warns(ConvergenceWarning, match="operator's estimated error"):
        fitted.apply(f)
