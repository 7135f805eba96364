"""The three transformers in a pipeline and a search, with no help."""

import gc
import pickle
import weakref

import numpy as np
import pytest
from scipy.stats import spearmanr
from sklearn.base import clone
from sklearn.datasets import load_digits, make_circles, make_s_curve, make_swiss_roll
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

from sklearn_tame import (
    DiffusionLayout,
    NormalizedGraphLaplacianEmbedding,
    TameDiffusionMap,
    TameDiffusionMapCV,
)
from sklearn_tame._core.solvers.fitting import cache, fit
from tests.reference import TRANSFORMERS, Reference, assert_close, blob, explained, rbf

DIGITS, DIGIT = (part[:450] for part in load_digits(return_X_y=True))
RINGS, RING = make_circles(700, noise=0.05, factor=0.3, random_state=3)
GRID = {"tamediffusionmap__bandwidth": [30.0, 90.0], "tamediffusionmap__t": [0.5, 1, 4]}


@pytest.mark.parametrize("bandwidth", ["auto", "median", 20.0, 500.0])
@pytest.mark.parametrize("t", [0, 1, 30])
def test_the_columns_have_one_size_at_any_width_and_time(bandwidth, t):
    Z = TameDiffusionMap(8, bandwidth=bandwidth, t=t).fit_transform(DIGITS)
    assert np.mean(Z**2) == pytest.approx(1)


def test_a_search_solves_once_for_each_fold_and_kernel_and_leaves_nothing(monkeypatch):
    solves, stores, solve, start = [], [], fit.solve, cache.SharedResults.__init__
    monkeypatch.setattr(fit, "solve", lambda *a, **k: solves.append(1) or solve(*a, **k))
    monkeypatch.setattr(
        cache.SharedResults,
        "__init__",
        lambda self: stores.append(weakref.ref(self)) or start(self),
    )
    model = make_pipeline(TameDiffusionMap(8), RidgeClassifier())
    search = GridSearchCV(model, GRID, cv=3).fit(DIGITS, DIGIT)
    assert len(solves) == 2 * 3 + 1
    gc.collect()
    assert stores
    assert all(store() is None for store in stores)
    results = search.cv_results_
    for params, score in zip(results["params"], results["mean_test_score"], strict=True):
        alone = clone(model).set_params(**params)
        assert cross_val_score(alone, DIGITS, DIGIT, cv=3).mean() == score


def test_clones_that_share_results_still_tell_rows_and_settings_apart():
    parent = clone(TameDiffusionMap(3, bandwidth=1.0))
    fits = [clone(parent).set_params(alpha=a).fit(blob(80, s)) for s in (0, 1) for a in (0, 1)]
    for fitted in fits * 2:
        alone = pickle.loads(pickle.dumps(fitted))
        for new in (blob(9, 2), blob(9, 3)):
            assert np.array_equal(fitted.transform(new), alone.transform(new))
    assert len({fitted.eigenvalues_[0] for fitted in fits}) == 4


@pytest.mark.parametrize("width", [2, 3, 4])
def test_flat_data_with_a_hole_keeps_the_wide_kernel(width):
    X = np.random.default_rng(width).random((2500, width))
    fitted = TameDiffusionMap().fit(X[np.abs(X[:, :2] - 0.5).max(axis=1) > 0.3])
    assert fitted.bandwidth_ > 1
    assert (fitted.alpha_, fitted.normalization_) == (0, "symmetric")


@pytest.mark.parametrize("make", [make_swiss_roll, make_s_curve])
def test_a_sheet_comes_out_in_both_coordinates(make):
    X, along = make(1500, random_state=11)
    fitted = TameDiffusionMap().fit(X)
    assert (fitted.alpha_, fitted.normalization_) == (1, "random_walk")
    assert min(explained(fitted.embedding_, along), explained(fitted.embedding_, X[:, 1])) > 0.9


@pytest.mark.filterwarnings("ignore::sklearn_tame.exceptions.TameWarning")
@pytest.mark.parametrize(
    "step", [NormalizedGraphLaplacianEmbedding(), TameDiffusionMapCV()], ids=str
)
def test_a_linear_model_then_separates_two_rings(step):
    model = make_pipeline(step, LogisticRegression()).fit(RINGS[:500], RING[:500])
    assert model.score(RINGS[500:], RING[500:]) > 0.98


def test_explained_variance_is_a_share_of_the_trace_and_pcas_under_a_wide_kernel():
    lambdas = Reference(blob(200), rbf(0.8)).lambdas
    fitted = TameDiffusionMap(4, bandwidth=0.8).fit(blob(200))
    assert_close(fitted.explained_variance_ratio_, lambdas[1:5] / lambdas[1:].sum())
    ours, theirs = (step(5).fit(DIGITS) for step in (TameDiffusionMap, PCA))
    np.testing.assert_allclose(
        ours.explained_variance_ratio_, theirs.explained_variance_ratio_, 0.05
    )


@pytest.mark.parametrize("transformer", TRANSFORMERS)
def test_a_compact_model_transforms_and_refuses_the_rest(transformer):
    fitted = transformer(bandwidth=1.5, solver="low_rank").fit(blob(3000))
    small = pickle.dumps(fitted.compact())
    assert len(small) < len(pickle.dumps(fitted)) / 3
    assert np.array_equal(pickle.loads(small).transform(blob(9, 1)), fitted.transform(blob(9, 1)))
    with pytest.raises(ValueError, match="compact"):
        pickle.loads(small).score_samples(blob(9, 1))


@pytest.mark.parametrize("step", [TameDiffusionMap(), DiffusionLayout(max_iter=5)], ids=str)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_quantile_of_the_fitted_rows_scores_holds_for_new_rows(step, dtype):
    X, new = np.random.default_rng(4).normal(size=(2, 1000, 6))
    threshold = np.quantile(step.fit(X).score_samples(X.astype(dtype)), 0.05)
    assert np.mean(step.score_samples(new) < threshold) == pytest.approx(0.05, abs=0.03)


def test_rows_with_no_feature_in_common_are_far_apart():
    generator = np.random.default_rng(0)
    time = generator.random(300)
    X = np.outer(time, generator.normal(0, 5, 30)) + generator.normal(size=(300, 30))
    X[generator.random(X.shape) < 0.65] = np.nan
    fitted = TameDiffusionMap(metric="nan_euclidean").fit(X)
    assert abs(spearmanr(fitted.embedding_[:, 0], time)[0]) > 0.8
    Z = fitted.transform(np.r_[X[:3], np.full((1, 30), np.nan)])
    assert_close(Z[:3], fitted.embedding_[:3])
    assert np.isfinite(Z).all()


def test_an_undefined_distance_names_its_row():
    with pytest.raises(ValueError, match=r"\[7\. 7\. 7\.\]"):
        TameDiffusionMap(metric="correlation").fit(np.r_[blob(50), [[7, 7, 7]]])


def test_a_large_spiral_from_the_seed_zero_is_unrolled():
    generator = np.random.default_rng(0)
    radius = generator.uniform(0.5, 2.5, 100_000)
    X = radius[:, None] * np.c_[np.cos(2 * np.pi * radius), np.sin(2 * np.pi * radius)]
    column = TameDiffusionMap().fit_transform(generator.normal(X, 0.02))[:, 0]
    assert abs(np.corrcoef(column, radius)[0, 1]) > 0.9
