"""Smale and Zhou's theorems, on the uniform circle, whose spectrum is known."""

import numpy as np
import pytest
from scipy.special import ive

from benchmarks.theorems import circle_errors
from sklearn_tame import TameDiffusionMap
from sklearn_tame.datasets import make_circle
from tests.reference import SOLVERS, Reference, assert_close, blob, rbf


def test_operator_and_eigenfunctions_converge_as_the_root_of_m():
    small, large = (
        np.mean([circle_errors(m, seed) for seed in range(80)], axis=0) for m in (200, 3200)
    )
    lambdas = ive(np.arange(-12, 13), 0.7**-2) / ive(0, 0.7**-2)
    assert large[0] == pytest.approx(np.sqrt((lambdas.sum() ** 2 - lambdas @ lambdas) / 3200), 0.1)
    assert large[1] < 0.03
    assert_close(np.log(small / large) / np.log(16), 0.5, 0.1)


def test_true_errors_stay_under_bounds_that_are_below_one():
    m, bandwidth = 30_000, 1.0
    fitted = TameDiffusionMap(bandwidth=bandwidth, tol=1e-4).fit(make_circle(m, random_state=0))
    bounds = fitted.error_bounds()
    assert circle_errors(m, 0, bandwidth)[0] < bounds.operator < 1
    assert np.abs(fitted.eigenvalues_ - ive(1, 1) / ive(0, 1)).max() < bounds.eigenvalues < 1


def test_standard_errors_cover():
    angles = np.linspace(0, 2 * np.pi, 200, endpoint=False)
    grid, stretch = np.c_[np.cos(angles), np.sin(angles)], [1.5, 1]
    truth = Reference(grid * stretch, rbf(1.0), weights=1 + 0.5 * grid[:, 0]).lambdas[1:3]
    covered = []
    for seed in range(150):
        X = make_circle(200, tilt=0.5, random_state=seed) * stretch
        bounds = TameDiffusionMap(bandwidth=1.0).fit(X).error_bounds()
        covered.append(np.abs(bounds.lambdas - truth) < 1.96 * bounds.eigenvalue_std_error)
    assert_close(np.mean(covered, axis=0), 0.95, 0.045)


@pytest.mark.parametrize("solver", SOLVERS)
def test_bounds_have_the_theorems_constants(solver):
    X, weights = blob(200), 1e7 * (1 + np.arange(200) % 3)
    reference, m = Reference(X, rbf(2.0), weights=weights), weights.sum()
    fitted = TameDiffusionMap(3, bandwidth=2.0, solver=solver).fit(X, sample_weight=weights)
    bounds, p, lambdas = fitted.error_bounds(0.1), reference.p(X), reference.lambdas
    e = 4 * np.log(40) / (np.sqrt(m) * p.min())
    gaps = np.minimum(lambdas[:3] - lambdas[1:4], lambdas[1:4] - lambdas[2:5])
    squares = reference.phi(X, 3) ** 2 / p[:, None]
    influence = lambdas[1:4] * (p[:, None] * squares - rbf(2.0)(X, X) * reference.w @ squares)
    spread = np.sqrt(np.diag(np.cov(influence.T, aweights=weights, ddof=0)) / m)
    assert bounds.operator == pytest.approx(e * np.log(20) / np.log(40))
    assert bounds.eigenvalues == pytest.approx((3 + e) * e)
    assert bounds.eigenfunctions == pytest.approx(np.where(e <= gaps / 8, 18 * e / gaps, np.inf))
    assert np.isfinite(bounds.eigenfunctions[0])
    assert bounds.n_samples_needed == pytest.approx(m * (8 * e / gaps) ** 2, rel=1e-4)
    assert bounds.eigenvalue_std_error == pytest.approx(spread, rel=1e-4, abs=0)


def test_the_printed_form_says_what_to_trust():
    text = str(TameDiffusionMap(bandwidth=0.5).fit(make_circle(300, random_state=0)).error_bounds())
    for phrase in ("says nothing", "none until m =", "may be repeated"):
        assert phrase in text


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"alpha": 0.5}, "alpha=0"),
        ({"n_neighbors": 20}, "Mercer"),
        ({"bandwidth": "adaptive"}, "Mercer"),
        ({"kernel": lambda A, B: 1.0 * (rbf(1)(A, B) > 0.1)}, "Mercer"),
    ],
)
def test_bounds_refuse_what_the_theory_does_not_cover(settings, cause):
    with pytest.raises(ValueError, match=cause):
        TameDiffusionMap(**settings).fit(blob(100)).error_bounds()
