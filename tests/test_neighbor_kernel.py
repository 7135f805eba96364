"""The neighbor kernel is the formula near + c wide, and its link places separate pieces."""

import dask.array as da
import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist
from scipy.stats import spearmanr
from sklearn.datasets import load_digits
from sklearn.neighbors import KNeighborsClassifier

from benchmarks.data import roll
from sklearn_tame import TameDiffusionMap
from tests.reference import Reference, assert_close, assert_close_up_to_sign, blob, neighbor_kernel

X, NEW = blob(200), blob(30, seed=1)
NEAR = {"kernel": "nearest_neighbors", "normalization": "random_walk"}


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "cosine"])
@pytest.mark.parametrize("alpha", [0, 1])
def test_with_no_link_it_is_the_adaptive_gaussian_on_the_graph(metric, alpha):
    fitted = TameDiffusionMap(
        3, t=0, n_neighbors=12, kernel_params={"link": 0}, metric=metric, alpha=alpha, **NEAR
    ).fit(X)
    reference = Reference(X, neighbor_kernel(X, 12, metric), alpha)
    assert_close(fitted.eigenvalues_, reference.lambdas[1:4])
    assert_close_up_to_sign(fitted.transform(NEW), reference.psi(NEW, 3), 1e-6)


def test_the_link_is_positive_and_has_its_share_of_the_degree():
    fitted = TameDiffusionMap(3, t=0, kernel_params={"link": 0.2}, **NEAR).fit(X)
    link, near = fitted._model.centers.link, neighbor_kernel(X, 10)

    def features(Z):
        values = np.exp(-((cdist(Z, link.landmarks) / link.width) ** 2) / 2)
        return np.c_[values / np.linalg.norm(values, axis=1)[:, None], np.full(len(Z), link.floor)]

    weight = 0.2 / 0.8 * near(X, X).sum() / (features(X) @ features(X).T).sum()
    reference = Reference(X, lambda A, B: near(A, B) + weight * features(A) @ features(B).T)
    assert_close(fitted.eigenvalues_, reference.lambdas[1:4])
    assert_close_up_to_sign(fitted.transform(NEW), reference.psi(NEW, 3), 1e-6)
    assert_close(fitted.normalized_kernel(NEW, X), reference.normalized(NEW))


@pytest.mark.filterwarnings("error")
def test_separate_pieces_lie_in_their_order():
    positions = np.arange(6) * 10.0
    data = np.vstack([blob(60, seed) / 3 + [at, 0, 0] for seed, at in enumerate(positions)])
    means = TameDiffusionMap(1, **NEAR).fit_transform(data).reshape(6, -1).mean(axis=1)
    assert abs(spearmanr(means, positions)[0]) == pytest.approx(1)
    assert pdist(means[:, None]).min() > 0.01


@pytest.mark.parametrize("n_rows", [1500, 15_000])
def test_the_link_does_not_short_circuit_a_sheet(n_rows):
    data, position = roll(n_rows, seed=5)
    assert abs(spearmanr(TameDiffusionMap(**NEAR).fit_transform(data)[:, 0], position)[0]) > 0.99


def test_two_columns_separate_new_digits():
    data, y = load_digits(return_X_y=True)
    fitted = TameDiffusionMap(**NEAR).fit(data[::2])
    vote = KNeighborsClassifier().fit(fitted.embedding_, y[::2])
    assert vote.score(fitted.transform(data[1::2]), y[1::2]) > 0.8  # PCA gives 0.6


def test_a_fit_on_a_sample_transforms_a_dask_array_lazily():
    fitted, lazy = TameDiffusionMap(**NEAR).fit(X), da.from_array(NEW, chunks=7)
    result = fitted.transform(lazy)
    assert isinstance(result, da.Array)
    assert_close(result.compute(), fitted.transform(NEW))
    assert_close(
        TameDiffusionMap(**NEAR).fit(da.from_array(X, 70)).transform(NEW), fitted.transform(NEW)
    )
