"""score_samples is the logarithm of a density ratio, and strangers score low."""

import pickle

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsTransformer
from sklearn.preprocessing import normalize

from sklearn_tame import TameDiffusionMap
from tests.reference import SOLVERS, TRANSFORMERS, assert_close, blob, rbf

X, NEW = blob(400), blob(50, seed=1)
STRANGERS = NEW + np.array([0, 0, 4])


def by_definition(rows, metric="euclidean"):
    own, distances = cdist(X, X, metric), cdist(rows, X, metric)
    spacings = np.sort(own, axis=1)[:, 1:4].mean(axis=1)
    logs = np.log(spacings)
    for _ in range(4):
        logs = logs[own.argsort(axis=1)[:, :11]].mean(axis=1)
    logs += np.median(np.log(spacings) - logs)
    logs = logs[distances.argsort(axis=1)[:, :11]].mean(axis=1)
    return logs - np.log(np.sort(distances, axis=1)[:, :3].mean(axis=1).clip(spacings.min()))


@pytest.mark.parametrize("transformer", TRANSFORMERS)
@pytest.mark.parametrize("solver", SOLVERS)
def test_the_score_follows_its_definition_in_any_units(transformer, solver):
    rows, fitted = np.r_[NEW, STRANGERS], transformer(solver=solver).fit(1e3 * X)
    assert_close(pickle.loads(pickle.dumps(fitted)).score_samples(1e3 * rows), by_definition(rows))
    assert abs(np.median(fitted.score_samples(1e3 * NEW))) < 0.1


@pytest.mark.parametrize(
    ("settings", "read", "metric"),
    [
        ({"metric": "manhattan"}, np.asarray, "cityblock"),
        ({"metric": "precomputed"}, lambda Z: cdist(Z, X), "euclidean"),
        ({"metric": "precomputed"}, KNeighborsTransformer(n_neighbors=15).fit(X).transform, None),
        ({"kernel": lambda A, B: A @ B.T + 1}, np.asarray, "euclidean"),
        ({}, lambda Z: sp.csr_array(np.pad(Z, [(0, 0), (0, 100)])), "euclidean"),
        ({}, lambda Z: da.from_array(Z, chunks=(90, 3)), "euclidean"),
    ],
)
def test_any_input_with_distances(settings, read, metric):
    scores = TameDiffusionMap(**settings).fit(read(X)).score_samples(read(NEW))
    assert_close(np.asarray(scores), by_definition(NEW, metric or "euclidean"), 1e-6)


@pytest.mark.parametrize("container", [np.asarray, lambda K: sp.csr_array(K * (K > 0.01))])
def test_a_precomputed_kernel_is_read_as_similarity(container):
    fitted = TameDiffusionMap(kernel="precomputed").fit(container(rbf(0.7)(X, X)))
    usual, strange = (fitted.score_samples(container(rbf(0.7)(Z, X))) for Z in (NEW, STRANGERS))
    assert abs(np.median(usual)) < 0.1
    assert -np.inf < strange.min() < strange.max() < usual.min()


@pytest.mark.parametrize("width", [3, 40])
def test_far_rows_are_finite_and_lowest(width):
    data = np.random.default_rng(0).random((900, width))
    fitted = TameDiffusionMap().fit(np.r_[data, np.repeat(data[:1], 30, axis=0)])
    scores = fitted.score_samples(data[:1] * np.array([[10], [1e4], [1e200]]))
    assert fitted.score_samples(data).min() > scores[0] > scores[1] > scores[2] > -np.inf


@pytest.mark.parametrize("contrast", [10, 100])
def test_a_row_beside_a_dense_group_is_stranger_than_those_of_a_sparse_one(contrast):
    def groups(seed):
        dense, sparse = np.random.default_rng(seed).normal(size=(2, 300, 4))
        return np.r_[dense / contrast, sparse + 10]

    odd = 8 / contrast * normalize(np.random.default_rng(2).normal(size=(100, 4)))
    scores = TameDiffusionMap().fit(groups(0)).score_samples(np.r_[groups(1), odd])
    assert roc_auc_score(np.arange(700) < 600, scores) > 0.99


def test_noise_is_told_from_digits():
    digits = load_digits().data
    rows = np.r_[digits[1500:], np.random.default_rng(0).uniform(0, 16, (100, 64))]
    scores = TameDiffusionMap(kernel="nearest_neighbors").fit(digits[:1500]).score_samples(rows)
    assert roc_auc_score(np.arange(len(rows)) < 297, scores) > 0.999
