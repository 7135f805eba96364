"""DiffusionClustering finds known groups, and puts new rows in them."""

import dask.array as da
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits, make_blobs, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score, pairwise_distances
from sklearn.neighbors import kneighbors_graph

from sklearn_tame import (
    DiffusionClustering,
    PointCloudLaplacian,
    TameDiffusionMap,
    TameDiffusionMapCV,
)
from sklearn_tame._cluster.modes import count_modes
from tests.reference import blob

GROUPS = {
    "rings": make_circles(1400, noise=0.05, factor=0.3, random_state=5),
    "moons": make_moons(1400, noise=0.04, random_state=5),
    "uneven": make_blobs([700, 300, 200, 100, 50, 50], 10, random_state=5),
    "many": make_blobs(1400, 20, centers=20, random_state=5),
}
X, Y = make_blobs([150, 90, 60], 4, random_state=0)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", GROUPS)
@pytest.mark.parametrize("is_told", [True, False])
def test_groups_are_found_and_new_rows_join_them(name, is_told):
    data, y = GROUPS[name]
    fitted = DiffusionClustering(len(set(y)) if is_told else "auto").fit(data[:1000])
    assert fitted.n_clusters_ == len(set(y))
    assert adjusted_rand_score(y, np.r_[fitted.labels_, fitted.predict(data[1000:])]) > 0.99
    np.testing.assert_array_equal(fitted.predict(data[:1000]), fitted.labels_)


@pytest.mark.parametrize(
    ("basis", "data"),
    [
        (TameDiffusionMap(1, t=500, bandwidth=2.0, drop_first=False), X),
        (TameDiffusionMap(bandwidth=2.0, solver="low_rank"), da.from_array(X, chunks=(80, 4))),
        (TameDiffusionMap(kernel="nearest_neighbors", metric="precomputed"), cdist(X, X)),
        (PointCloudLaplacian(9, bandwidth=2.0), X),
        (TameDiffusionMapCV(), X),
    ],
)
def test_any_basis_serves_and_is_left_alone(basis, data):
    before = basis.get_params()
    fitted = DiffusionClustering(3, basis=basis).fit(data)
    np.testing.assert_array_equal(fitted.labels_, Y)  # the largest comes first
    np.testing.assert_array_equal(np.asarray(fitted.predict(data)), Y)
    assert basis.get_params() == before
    assert not hasattr(basis, "n_features_in_")


def test_a_few_weighted_rows_among_many_are_all_used():
    data, weights = np.r_[X, np.zeros((200_000, 4))], np.r_[np.ones(len(X)), np.zeros(200_000)]
    np.testing.assert_array_equal(
        DiffusionClustering(3).fit(data, sample_weight=weights).predict(X), Y
    )


def test_one_cluster_comes_with_a_warning():
    with pytest.warns(UserWarning, match="no clear gap"):
        assert DiffusionClustering("auto").fit(blob(400)).n_clusters_ == 1


@pytest.mark.parametrize("n_apart", [0, 30])
def test_groups_that_touch_are_counted_even_beside_an_island(n_apart):
    digits, truth = load_digits(return_X_y=True)
    data = np.r_[digits[:1000], 200 + digits[:n_apart]]
    fitted = DiffusionClustering("auto").fit(data)
    assert adjusted_rand_score(truth[:1000], fitted.labels_[:1000]) > 0.7
    np.testing.assert_array_equal(fitted.predict(data), fitted.labels_)


@pytest.mark.parametrize("metric", ["cosine", "precomputed"])
def test_the_default_basis_takes_a_metric(metric):
    data = X * np.random.default_rng(0).lognormal(0, 2, (len(X), 1))
    data = cdist(data, data, "cosine") if metric == "precomputed" else data
    assert (
        adjusted_rand_score(Y, DiffusionClustering("auto", metric=metric).fit_predict(data)) > 0.98
    )


@pytest.mark.filterwarnings("ignore:The last")
@pytest.mark.parametrize(
    ("settings", "data", "cause"),
    [
        ({"n_clusters": 0}, X, "n_clusters must be"),
        ({"n_clusters": 9}, X[:5], "n_clusters=9"),
        ({"n_clusters": 4}, np.repeat(X[:3], 9, axis=0), "distinct rows"),
        ({"basis": TameDiffusionMap(), "metric": "cosine"}, X, "metric of basis"),
        ({"basis": "rbf"}, X, "basis must be"),
    ],
)
def test_bad_arguments_are_named(settings, data, cause):
    with pytest.raises(ValueError, match=cause):
        DiffusionClustering(**settings).fit(data)


@pytest.mark.parametrize("size", [2, 6, 10])
def test_a_given_count_may_name_a_group_of_strays(size):
    data, truth = make_blobs([200, 120, size], centers=[[0, 0], [12, 0], [0, 25]], random_state=1)
    assert adjusted_rand_score(truth, DiffusionClustering(3).fit_predict(data)) == 1


def test_groups_that_a_few_rows_bridge_are_counted():
    moons, _ = make_moons(800, noise=0.08, random_state=31)
    assert DiffusionClustering("auto").fit(moons).n_clusters_ == 2
    data, truth = make_blobs(800, centers=[[0, 0], [9, 0], [0, 9], [9, 9]], random_state=0)
    background = np.random.default_rng(0).uniform(-5, 14, (200, 2))
    labels = DiffusionClustering("auto").fit_predict(np.r_[data, background])
    assert adjusted_rand_score(truth, labels[:800]) > 0.9


def test_a_given_graph_shows_groups_that_touch():
    digits, truth = load_digits(return_X_y=True)
    graph = kneighbors_graph(digits[:900], 20, mode="distance")
    labels = DiffusionClustering("auto", metric="precomputed").fit_predict(graph)
    assert adjusted_rand_score(truth[:900], labels) > 0.6


@pytest.mark.parametrize("seed", range(100, 110))
def test_a_cloud_of_many_dimensions_has_one_peak(seed):
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(1000, 50)) * generator.uniform(0.3, 1, 50)
    assert count_modes(pairwise_distances(X)) == 1
