"""Neither rounding nor a few odd rows decide a result."""

import numpy as np
import pytest
from scipy.stats import spearmanr
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score, roc_auc_score
from sklearn.neighbors import kneighbors_graph

from sklearn_tame import DiffusionClustering, TameDiffusionMap
from sklearn_tame.datasets import make_lineage
from tests.reference import assert_close, blob

pytestmark = pytest.mark.filterwarnings("ignore::sklearn_tame.exceptions.TameWarning")
CELLS, TIME, _ = make_lineage(1000, n_splits=0, random_state=3)
GROUPS, GROUP = make_blobs(600, 6, centers=4, cluster_std=2.0, random_state=3)


def neighbor_map(count=10):
    return TameDiffusionMap(count, kernel="nearest_neighbors")


def with_near_copies(X, row, jitter):
    return np.r_[X, X[row] + jitter * np.random.default_rng(0).normal(size=(40, X.shape[1]))]


@pytest.mark.parametrize("jitter", [1e-10, 1e-6, 1e-3])
def test_near_copies_act_as_copies(jitter):
    middle = np.abs(TIME - 0.5).argmin()
    exact, near = (neighbor_map().fit(with_near_copies(CELLS, middle, j)) for j in (0, jitter))
    assert_close(near.pseudotime(TIME.argmin()), exact.pseudotime(TIME.argmin()), 0.01)
    assert_close(near.score_samples(CELLS), exact.score_samples(CELLS), 0.05)
    labels = DiffusionClustering(4).fit_predict(with_near_copies(GROUPS, 0, jitter))
    assert adjusted_rand_score(GROUP, labels[:600]) > 0.95


def test_transform_is_continuous_at_tied_training_rows():
    X = np.round(blob(600), 1)
    fitted = neighbor_map(3).fit(X)
    assert_close(fitted.transform(X.astype(np.float32)), fitted.embedding_, 1e-3)


@pytest.mark.parametrize("unit", [0.1, 1 / 3, 1e5])
def test_the_units_of_a_grid_do_not_matter(unit):
    X = np.indices((23, 14)).reshape(2, -1).T
    assert_close(neighbor_map().fit(unit * X).eigenvalues_, neighbor_map().fit(X).eigenvalues_)


@pytest.mark.parametrize("size", [15, 100])
def test_an_island_comes_last_and_leaves_the_lineage_its_time(size):
    island = 8 + 0.3 * np.random.default_rng(0).normal(size=(size, 50))
    times = neighbor_map().fit(np.r_[CELLS, island]).pseudotime(TIME.argmin())
    assert 0.3 < times[:1000].max() < times[1000:].min()
    assert spearmanr(times[:1000], TIME)[0] > 0.95


def test_the_gaps_in_an_ordinary_tail_keep_their_length():
    X = blob(400)
    fitted = TameDiffusionMap(10, t=0, bandwidth=0.7, normalization="random_walk").fit(X)
    Z = fitted.embedding_ * fitted.eigenvalues_ / (1 - fitted.eigenvalues_)
    distances = np.linalg.norm(Z - Z[0], axis=1)
    assert_close(fitted.pseudotime(0), distances / distances.max())


def test_a_dense_clean_curve_is_ordered():
    time = np.sort(np.random.default_rng(0).uniform(size=12_000))
    times = neighbor_map().fit(np.c_[np.cos(5 * time), np.sin(5 * time)]).pseudotime(0)
    assert spearmanr(times, time)[0] > 0.999


@pytest.mark.parametrize("distance", [60, 1e6])
def test_far_rows_take_no_cluster(distance):
    labels = DiffusionClustering(4).fit_predict(np.r_[GROUPS, distance * np.eye(6)[:2]])
    assert adjusted_rand_score(GROUP, labels[:600]) > 0.95


@pytest.mark.parametrize("n_rows", [500, 20_000])
def test_the_automatic_bandwidth_names_the_strays_that_it_left_out(n_rows):
    X = np.random.default_rng(0).normal(size=(n_rows, 8)) * np.arange(1, 9)
    clean, fitted = (TameDiffusionMap().fit(A) for A in (X, np.r_[X, 1e4 * np.eye(8)[:2]]))
    assert fitted.strays_.tolist() == [n_rows, n_rows + 1]
    assert fitted.n_samples_fit_ == n_rows
    np.testing.assert_allclose(fitted.eigenvalues_, clean.eigenvalues_, rtol=0.02)


def test_stray_pairs_in_a_graph_take_no_cluster():
    graph = np.zeros((606, 606))
    graph[:600, :600] = kneighbors_graph(GROUPS, 10).toarray()
    graph[[600, 602, 604], [601, 603, 605]] = 1
    basis = TameDiffusionMap(kernel="precomputed")
    labels = DiffusionClustering(4, basis=basis).fit_predict(graph + graph.T)
    assert adjusted_rand_score(GROUP, labels[:600]) > 0.95


@pytest.mark.parametrize("count", [1, 3, 25])
def test_the_count_of_clusters_can_be_one_or_many(count):
    X = make_blobs(max(400, 40 * count), 8, centers=count, center_box=(-60, 60), random_state=0)[0]
    assert DiffusionClustering("auto").fit(X).n_clusters_ == count


def test_identical_rows_are_one_cluster():
    assert not DiffusionClustering("auto").fit_predict(np.ones((30, 3))).any()


def test_a_rare_pattern_is_less_usual_than_a_common_one():
    generator = np.random.default_rng(0)
    usual, odd = generator.uniform(size=(4000, 9)) < 0.12, generator.uniform(size=(200, 9)) < 0.5
    scores = TameDiffusionMap().fit(usual[:3500]).score_samples(np.r_[usual[3500:], odd])
    assert roc_auc_score(np.arange(700) < 500, scores) > 0.88
