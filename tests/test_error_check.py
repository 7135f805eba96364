"""The result is within tol of the exact one, or a warning says that it is not."""

import warnings

import numpy as np
import pytest
from sklearn.datasets import make_swiss_roll
from sklearn.exceptions import ConvergenceWarning

from benchmarks.accuracy import true_error
from sklearn_tame import TameDiffusionMap
from sklearn_tame._core.kernels.operators.blocked import BlockedKernel
from sklearn_tame._core.solvers import interface
from sklearn_tame._core.solvers.cells import solver as cells
from sklearn_tame._core.solvers.low_rank import solver as low_rank
from tests.reference import assert_close, blob, rbf, relative_error

RNG = np.random.default_rng(0)
ROLL, POSITION = make_swiss_roll(3000, noise=0.1, random_state=0)
HARD = {
    "sorted": (ROLL[POSITION.argsort()], {"bandwidth": 2.0}),
    "outliers": (np.vstack([ROLL, RNG.normal(5, 10, (10, 3))]), {"bandwidth": 2.5}),
    "heavy tails": (RNG.standard_t(3, (3000, 3)), {"bandwidth": 3.0}),
    "small cluster": (np.vstack([blob(3000), RNG.normal(6, 0.1, (8, 3))]), {"bandwidth": 1.0}),
    "bottleneck": (
        RNG.random((3000, 2)) + np.tile([[0, 0], [1.5, 0]], (1500, 1)),
        {"bandwidth": 0.12},
    ),
    "cusp": (ROLL, {"bandwidth": 1.5, "kernel": "exponential"}),
    "solid": (RNG.normal(size=(3000, 12)) * np.linspace(2, 0.5, 12), {"bandwidth": 3.0}),
}


def fit_and_compare(X, solver, **settings):
    """Return the fit and its true error, after checking that it warns exactly when it should."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        exact = TameDiffusionMap(30, solver="exact", **settings).fit(X)
        fitted = TameDiffusionMap(3, solver=solver, **settings).fit(X)
    warned = any(w.category is ConvergenceWarning for w in caught)
    assert warned == (fitted.approximation_error_ > fitted.tol)
    return fitted, true_error(fitted, exact, None)


@pytest.mark.parametrize("solver", ["cells", "low_rank"])
@pytest.mark.parametrize("name", HARD)
def test_the_estimate_is_not_fooled(name, solver, monkeypatch):
    # With little effort allowed, the errors are large enough to be worth estimating.
    monkeypatch.setattr(cells, "_MAX_CELLS", 900)
    monkeypatch.setattr(low_rank, "highest_rank", lambda rows: 300)
    fitted, error = fit_and_compare(HARD[name][0], solver, **HARD[name][1])
    assert error < 1.3 * fitted.approximation_error_
    assert fitted.approximation_error_ < max(20 * error, 1e-3)


@pytest.mark.parametrize(("solver", "bandwidth"), [("cells", 1.2), ("low_rank", 8.0)])
def test_single_precision_stays_within_tol(solver, bandwidth, monkeypatch):
    dtypes, dense_block = set(), BlockedKernel.dense_block

    def spy(*arguments):
        block = dense_block(*arguments)
        dtypes.add(block.values.dtype.name)
        return block

    monkeypatch.setattr(BlockedKernel, "dense_block", spy)
    X = make_swiss_roll(8200, noise=0.1, random_state=1)[0]
    fitted, error = fit_and_compare(X, solver, bandwidth=bandwidth)
    assert "float32" in dtypes
    assert error < 1.3 * max(fitted.approximation_error_, 1e-5) < 1.3 * fitted.tol
    assert_close(fitted.transform(X[:99]), fitted.embedding_[:99], 1e-4)


@pytest.mark.parametrize("solver", ["cells", "low_rank"])
def test_a_smaller_tol_buys_a_smaller_error(solver):
    X = blob(4000)
    exact = TameDiffusionMap(30, bandwidth=0.6, solver="exact").fit(X)
    loose, tight = (
        true_error(TameDiffusionMap(3, bandwidth=0.6, solver=solver, tol=tol).fit(X), exact, None)
        for tol in (0.2, 0.001)
    )
    assert tight < min(0.001, loose / 2)


@pytest.mark.parametrize(
    ("bandwidth", "solver"), [(1.5, "cells"), (10.0, "low_rank"), (0.35, "exact")]
)
def test_auto_picks_from_the_data_and_says_why(bandwidth, solver, capsys):
    X = make_swiss_roll(7000, random_state=0)[0]
    fitted = TameDiffusionMap(bandwidth=bandwidth, verbose=1).fit(X)
    assert fitted.solver_ == solver
    assert fitted.approximation_error_ <= fitted.tol
    assert solver in capsys.readouterr().out


def test_auto_goes_exact_when_its_checks_fail():
    X = blob(5200)
    fitted = TameDiffusionMap(bandwidth=0.4, tol=1e-9).fit(X)
    assert (fitted.solver_, fitted.approximation_error_) == ("exact", 0)


def test_auto_warns_when_the_exact_solver_is_out_of_reach(monkeypatch):
    monkeypatch.setattr(interface, "AFFORDABLE", 1000)
    monkeypatch.setattr(cells, "_MAX_CELLS", 600)
    monkeypatch.setattr(low_rank, "highest_rank", lambda rows: 100)
    with pytest.warns(ConvergenceWarning, match="estimated error of .*bandwidth"):
        fitted = TameDiffusionMap(bandwidth=0.5, tol=1e-4).fit(blob(6000))
    assert fitted.approximation_error_ > 1e-4


@pytest.mark.parametrize("solver", ["cells", "low_rank"])
def test_large_fits_keep_a_small_model_and_one_function(solver):
    X = blob(60_000)
    fitted = TameDiffusionMap(3, bandwidth=0.8, solver=solver).fit(X)
    assert len(fitted._model.coefficients) <= 10 * low_rank._FIRST_RANK
    assert_close(fitted.transform(X[:50]), fitted.embedding_[:50], 1e-4)


@pytest.mark.parametrize("solver", ["cells", "low_rank"])
@pytest.mark.parametrize("gap", [4.5, 5.5, 6.0])
def test_a_faintly_linked_outlier_keeps_its_eigenvalue(solver, gap):
    X = blob(9000)
    outlier = X[[X[:, 0].argmax()]] + [gap, 0, 0]
    # Its eigenvector is nearly its indicator, so 1 - lambda is its chance to step away.
    links = rbf(1.0)(outlier, X).sum()
    fitted = TameDiffusionMap(1, bandwidth=1.0, solver=solver).fit(np.vstack([X, outlier]))
    assert 1 - fitted.eigenvalues_[0] == pytest.approx(links / (1 + links), rel=fitted.tol)


@pytest.mark.parametrize("solver", ["cells", "low_rank"])
@pytest.mark.parametrize("bandwidth", [10.0, 40.0])
def test_tiny_eigenvalues_raise_no_false_alarm(solver, bandwidth):
    X = blob(2500, seed=4)
    ours, exact = (
        TameDiffusionMap(9, t=0, bandwidth=bandwidth, solver=s).fit(X) for s in (solver, "exact")
    )
    turn = np.linalg.lstsq(exact.embedding_, ours.embedding_, rcond=None)[0]
    assert relative_error(ours.embedding_, exact.embedding_ @ turn) < ours.tol
    assert ours.approximation_error_ < ours.tol


@pytest.mark.parametrize("seed", range(3))
def test_a_light_cluster_that_owns_an_eigenvalue_is_right_or_warned_of(recwarn, seed):
    generator = np.random.default_rng(seed)
    X = np.r_[generator.random((2000, 2)), generator.normal([0.5, 1.4], 0.02, (150, 2))]
    weights = np.r_[np.ones(2000), np.full(150, 1e-4)]
    ours, exact = (TameDiffusionMap(bandwidth=0.06, solver=s) for s in ("low_rank", "exact"))
    for estimator in (ours, exact):
        estimator.fit(X, sample_weight=weights)
    error = np.abs((1 - ours.eigenvalues_) / (1 - exact.eigenvalues_) - 1).max()
    is_warned = any(each.category is ConvergenceWarning for each in recwarn)
    assert error <= (ours.approximation_error_ if is_warned else ours.tol)


@pytest.mark.parametrize("metric", ["cosine", "manhattan"])
def test_an_indefinite_kernel_has_a_low_rank_solution(metric):
    X = blob(3000) - 1
    settings = {"metric": metric, "bandwidth": "median", "bandwidth_scale": 2.0}
    ours, exact = (TameDiffusionMap(3, solver=s, **settings).fit(X) for s in ("low_rank", "exact"))
    np.testing.assert_allclose(ours.eigenvalues_, exact.eigenvalues_, rtol=0.02)


@pytest.mark.parametrize("solver", ["cells", "low_rank"])
def test_rows_of_no_weight_count_nothing_where_their_density_is_subnormal(solver):
    X = np.random.default_rng(0).random((2000, 2))
    far = np.c_[np.linspace(8, 9, 50), np.zeros(50)]  # ln K runs from -600 to -800
    weights = np.r_[np.ones(2000), np.zeros(50)]
    estimator = TameDiffusionMap(bandwidth=0.2, alpha=1, solver=solver)
    alone = estimator.fit(X).eigenvalues_
    beside = estimator.fit(np.r_[X, far], sample_weight=weights).eigenvalues_
    np.testing.assert_allclose(beside, alone, rtol=0.02)
