"""A fitted model owns its state: nothing that happens later can change or break it."""

import pickle

import joblib
import numpy as np
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.gaussian_process.kernels import RBF

from sklearn_tame import (
    DiffusionClustering,
    ManifoldClassifier,
    ManifoldRegressor,
    NormalizedGraphLaplacianEmbedding,
    PointCloudLaplacian,
    TameDiffusionMap,
    TameDiffusionMapCV,
)
from tests import reference
from tests.reference import Reference, assert_close, blob, rbf

X = blob(150)


def test_the_users_objects_may_change_after_the_fit():
    kernel, variances = RBF(1.5), np.array([1.0, 2, 3])
    first = TameDiffusionMap(kernel=kernel).fit(X)
    second = TameDiffusionMap(metric="seuclidean", kernel_params={"V": variances}).fit(X)
    kernel.length_scale, variances[0] = 9, 50
    for fitted in (first, second):
        assert_close(fitted.transform(X), fitted.embedding_)


def test_the_cache_tells_apart_callables_that_differ_in_one_entry(tmp_path):
    def kernel(extra):
        return lambda A, B: (
            rbf(2)(A, B) + extra * np.outer(A[:, 0] == X[99, 0], B[:, 0] == X[99, 0])
        )

    for extra in (0, 30):
        fitted = TameDiffusionMap(kernel=kernel(extra), memory=tmp_path)
        fitted.fit(X)
        assert_close(fitted.eigenvalues_, Reference(X, kernel(extra)).lambdas[1:3])


def test_the_cache_sees_a_change_in_what_a_kernel_imports(tmp_path, monkeypatch):
    def kernel(A, B):  # far rows alone feel the cut
        return rbf(2)(*(Z.clip(max=reference.CUT) for Z in (A, B)))

    for cut in (99, X.max() - 0.2):
        monkeypatch.setattr(reference, "CUT", cut, raising=False)
        fitted = TameDiffusionMap(kernel=kernel, memory=tmp_path).fit(X)
        assert_close(fitted.eigenvalues_, Reference(X, kernel).lambdas[1:3])


def test_fits_do_not_write_into_a_mapped_cache(tmp_path):
    memory = joblib.Memory(tmp_path, mmap_mode="r+", verbose=0)
    for t in (3, 3, 1):
        assert_close(*(TameDiffusionMap(t=t, memory=m).fit_transform(X) for m in (memory, None)))


def test_a_model_from_a_worker_keeps_rows_that_joblib_mapped():
    jobs = (joblib.delayed(TameDiffusionMap().fit)(X) for _ in range(2))
    fitted = joblib.Parallel(2, max_nbytes=100)(jobs)[0]
    assert fitted.score(X) == pytest.approx(TameDiffusionMap().fit(X).score(X))


@pytest.mark.parametrize(
    ("estimator", "method"),
    [
        (ManifoldRegressor(), "predict"),
        (ManifoldClassifier(), "predict"),
        (DiffusionClustering(2), "predict"),
        (TameDiffusionMapCV(), "transform"),
        (PointCloudLaplacian(), "score_samples"),
    ],
)
def test_a_failed_refit_leaves_no_model(estimator, method):
    y = np.arange(len(X)) % 2
    getattr(estimator.fit(X, y), method)(X)
    with pytest.raises(ValueError, match="NaN"):
        estimator.fit(X * np.nan, y)
    with pytest.raises(NotFittedError):
        getattr(estimator, method)(X)


@pytest.mark.parametrize("method", ["score_samples", "inverse_transform"])
def test_a_refit_forgets_what_a_method_had_built(method):
    refitted, fresh = TameDiffusionMap(3).fit(X), TameDiffusionMap(3).fit(X[:70])
    getattr(refitted, method)(X)
    assert_close(getattr(refitted.fit(X[:70]), method)(X), getattr(fresh, method)(X))


@pytest.mark.parametrize("transformer", [PointCloudLaplacian, NormalizedGraphLaplacianEmbedding])
def test_the_operator_pickles(transformer):
    operator = transformer(bandwidth=1.0).fit(X).laplacian()
    assert_close(pickle.loads(pickle.dumps(operator)) @ X, operator @ X)
