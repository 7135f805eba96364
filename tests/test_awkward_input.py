"""Input that could be misread is read rightly, warned of, or refused with its cause."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits

from sklearn_tame import (
    DiffusionClustering,
    ManifoldClassifier,
    ManifoldRegressor,
    PointCloudLaplacian,
    TameDiffusionMap,
    TameDiffusionMapCV,
)
from tests.reference import Reference, assert_close, blob, rbf

X = blob(200)


def test_mahalanobis_keeps_features_of_any_units():
    inverse = np.linalg.inv(np.cov(X, rowvar=False, bias=True))
    want = Reference(X, lambda A, B: np.exp(-(cdist(A, B, "mahalanobis", VI=inverse) ** 2) / 2))
    fitted = TameDiffusionMap(metric="mahalanobis", bandwidth=1.0).fit(X * [1e9, 1, 1e-9])
    assert_close(fitted.eigenvalues_, want.lambdas[1:3])


@pytest.mark.parametrize("estimator", [ManifoldRegressor(), TameDiffusionMapCV()])
@pytest.mark.parametrize("name", ["X", "y", "sample_weight"])
def test_a_mask_is_never_dropped(estimator, name):
    arguments = {"X": X, "y": X[:, 0], "sample_weight": X[:, 1]}
    arguments[name] = np.ma.masked_greater(arguments[name], 3)
    with pytest.raises(ValueError, match=f"{name} has masked"):
        estimator.fit(**arguments)


def test_a_dask_frames_columns_are_checked():
    frame = dd.from_pandas(pd.DataFrame(X, columns=list("abc")), 2)
    with pytest.raises(ValueError, match="feature names"):
        TameDiffusionMap().fit(frame).transform(frame[list("cba")])


def test_equal_weights_of_any_size_are_no_weights():
    data, y = (part[:600] for part in load_digits(return_X_y=True))
    few = np.where(np.arange(600) < 60, y, -1)
    for penalty in ("smoothness", "truncate"):
        learner = ManifoldClassifier(unlabeled=-1, penalty=penalty)
        want = learner.fit(data, few).decision_function(data)
        for weight in (0.01, 50):
            learner.fit(data, few, sample_weight=np.full(600, weight))
            assert_close(learner.decision_function(data), want, 1e-5)


@pytest.mark.parametrize("marker", [pd.NA, np.nan])
@pytest.mark.parametrize("dtype", ["string", "Int64", "category", object])
def test_every_kind_of_missing_label(marker, dtype):
    y = pd.Series((X[:, 0] > 2.3).astype(int)).astype(dtype)
    fitted = ManifoldClassifier(unlabeled=marker).fit(X, y.mask(np.arange(200) % 3 > 0))
    assert len(fitted.classes_) == 2
    assert fitted.score(X, y.mask(np.arange(200) % 3 == 0)) > 0.9


def test_a_learner_takes_a_dask_array_of_unknown_length():
    lazy, kept = da.from_array(X, chunks=(60, 3)), X[:, 1] > 1
    fitted = ManifoldRegressor().fit(lazy[lazy[:, 1] > 1], X[kept, 0])
    assert_close(fitted.predict(X), ManifoldRegressor().fit(X[kept], X[kept, 0]).predict(X), 1e-5)


@pytest.mark.parametrize("is_callable", [False, True])
def test_single_precision_rounding_makes_no_columns(is_callable):
    def kernel(A, B):
        return (A @ B.T).astype(np.float32)

    estimator = TameDiffusionMap(None, kernel=kernel if is_callable else "precomputed")
    assert estimator.fit_transform(X if is_callable else kernel(X, X)).shape == (200, 2)


def test_a_distance_a_hair_below_zero_is_zero():
    fitted = TameDiffusionMap(metric="precomputed", bandwidth=1.0).fit(cdist(X, X) - 7e-16)
    assert_close(fitted.eigenvalues_, Reference(X, rbf(1)).lambdas[1:3])


@pytest.mark.parametrize(
    ("setting", "matrix", "sign"),
    [("metric", rbf(2)(X, X), "diagonal"), ("kernel", sp.triu(rbf(2)(X, X), 1), "symmetric")],
)
def test_a_matrix_of_the_wrong_kind_is_warned_of(setting, matrix, sign):
    with pytest.warns(UserWarning, match=sign):
        TameDiffusionMap(**{setting: "precomputed"}).fit(matrix)


@pytest.mark.parametrize("factor", [1e155, 1e300, 1e-170])
@pytest.mark.parametrize(
    "estimator",
    [
        TameDiffusionMap(),
        TameDiffusionMap(metric="cosine", bandwidth=0.1),
        PointCloudLaplacian(),
        TameDiffusionMapCV(),
        DiffusionClustering(),
        ManifoldRegressor(),
    ],
)
def test_values_whose_squares_do_not_fit_are_refused(estimator, factor):
    with pytest.raises(ValueError, match="Rescale X"):
        estimator.fit(X * factor, X[:, 0])


@pytest.mark.parametrize("kernel", ["rbf", "nearest_neighbors"])
def test_identical_rows_are_told_only_that(kernel):
    with pytest.warns(UserWarning, match="too few distinct rows") as seen:
        TameDiffusionMap(kernel=kernel).fit(np.ones((50, 3)))
    assert len(seen) == 1
