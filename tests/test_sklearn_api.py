"""The estimators behave as scikit-learn's own do."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits
from sklearn.frozen import FrozenEstimator
from sklearn.gaussian_process.kernels import Matern
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import check_array
from sklearn.utils.estimator_checks import check_estimator, parametrize_with_checks

from sklearn_tame import (
    AlignedEmbedding,
    DiffusionClustering,
    DiffusionLayout,
    DiffusionTrajectory,
    ManifoldClassifier,
    ManifoldRegressor,
    SupervisedDiffusionMap,
    TameDiffusionMap,
    TameDiffusionMapCV,
)
from tests.reference import TRANSFORMERS, assert_close, blob

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def expected_failures(estimator):
    if not isinstance(estimator, SupervisedDiffusionMap):
        return {}
    checks = "check_transformer_general", "check_transformer_data_not_an_array"
    return dict.fromkeys(checks, "fit_transform returns left-out columns")


def first_feature(X):
    return check_array(X, accept_sparse="csr")[:, [0]]


@parametrize_with_checks(
    [cls() for cls in (*TRANSFORMERS, ManifoldRegressor, ManifoldClassifier, TameDiffusionMapCV)]
    + [DiffusionClustering(3), DiffusionLayout(max_iter=30), SupervisedDiffusionMap()],
    expected_failed_checks=expected_failures,
)
def test_defaults_pass_the_estimator_checks(estimator, check):
    check(estimator)


def failures(estimator):
    return [r for r in check_estimator(estimator, on_fail=None) if r["status"] == "failed"]


@pytest.mark.parametrize(
    "settings",
    [
        {"solver": "cells"},
        {"solver": "low_rank"},
        {"kernel": "exponential", "alpha": 1.0},
        {"kernel": "poly", "kernel_params": {"degree": 2}},
        {"kernel": Matern(length_scale=3.0)},
        {"metric": "manhattan"},
        {"metric": "cosine"},
        {"metric": "precomputed"},
        {"n_neighbors": 8},
        {"kernel": "nearest_neighbors"},
        {"select": "independent", "t": "multiscale"},
        {"bandwidth": "adaptive"},
    ],
    ids=str,
)
def test_other_settings_pass_the_estimator_checks(settings):
    assert not [(r["check_name"], r["exception"]) for r in failures(TameDiffusionMap(**settings))]


@pytest.mark.parametrize("kernel", ["linear", "cosine", "precomputed"])
def test_signed_kernels_fail_the_checks_only_on_their_degrees(kernel):
    for result in failures(TameDiffusionMap(kernel=kernel)):
        error = result["exception"]
        assert "Degrees must be positive" in f"{error} {error.__cause__}", result["check_name"]


@pytest.mark.parametrize("transformer", TRANSFORMERS)
def test_data_frames_in_and_out(transformer):
    frame = pd.DataFrame(blob(100), columns=list("abc"), index=np.arange(100) + 7)
    fitted = transformer().set_output(transform="pandas").fit(frame)
    result = fitted.transform(frame)
    assert list(result.columns) == [f"{transformer.__name__.lower()}{k}" for k in (0, 1)]
    assert result.index.equals(frame.index)
    assert_close(result, transformer().fit_transform(blob(100)))
    assert fitted.score(frame) == pytest.approx(transformer().fit(blob(100)).score(blob(100)))


def test_grid_search_in_a_pipeline_on_two_processes():
    X, y = load_digits(return_X_y=True)
    grid = {"tamediffusionmap__bandwidth_scale": [0.1, 1], "tamediffusionmap__t": [1, 50]}
    pipeline = make_pipeline(TameDiffusionMap(15), KNeighborsClassifier())
    search = GridSearchCV(pipeline, grid, cv=2, n_jobs=2, error_score="raise").fit(X[:800], y[:800])
    assert list(search.best_params_.values()) == [1, 1]
    assert search.score(X[800:], y[800:]) > 0.9


def test_an_alignment_passes_the_estimator_checks():
    reference = FrozenEstimator(FunctionTransformer(first_feature))
    aligned = AlignedEmbedding(TameDiffusionMap(), reference, method="linear")
    assert not [(r["check_name"], r["exception"]) for r in failures(aligned)]


def test_a_trajectory_fails_only_the_checks_that_take_it_for_a_classifier():
    for result in failures(DiffusionTrajectory(0)):
        assert "multi_class" in str(result["exception"].__cause__), result["check_name"]
