"""Every neighbor search finds what brute force does, ties included."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits, make_blobs
from sklearn.metrics.pairwise import haversine_distances

from sklearn_tame._core.neighbors import choice
from sklearn_tame._core.neighbors.bucketed import BucketedNeighbors
from sklearn_tame._core.neighbors.choice import neighbors_among
from sklearn_tame._core.neighbors.inverted import InvertedNeighbors
from sklearn_tame._core.neighbors.metric import Metric
from sklearn_tame._core.neighbors.scan import BruteNeighbors, StoredNeighbors
from sklearn_tame._core.neighbors.tree import TreeNeighbors
from sklearn_tame._core.runtime import memory

RNG = np.random.default_rng(0)
BLOBS = make_blobs(2200, 30, centers=12, cluster_std=np.linspace(0.1, 4, 12), random_state=0)[0]
LATTICE = RNG.permutation(np.indices((14, 12, 9)).reshape(3, -1).T) * 1.0
WORDS = RNG.poisson(3 / np.arange(1, 301), (900, 300)) * 1.0
TINY = RNG.normal(size=(1500, 12)) * 1e-4 + 1e3 * RNG.integers(0, 3, (1500, 1))
CASES = {
    "lattice": (TreeNeighbors, LATTICE, "euclidean"),
    "manhattan": (TreeNeighbors, BLOBS[:, :12], "manhattan"),
    "chebyshev": (TreeNeighbors, LATTICE, "chebyshev"),
    "few angles": (TreeNeighbors, BLOBS[:, :4], "cosine"),
    "globe": (TreeNeighbors, RNG.uniform(-1, 1, (1500, 2)) * [1.5, 3.1], "haversine"),
    "blobs": (BucketedNeighbors, BLOBS, "euclidean"),
    "float32": (BucketedNeighbors, BLOBS.astype(np.float32), "euclidean"),
    "offset": (BucketedNeighbors, BLOBS + 1e7, "euclidean"),
    "huge units": (BucketedNeighbors, BLOBS * 1e60, "sqeuclidean"),
    "tiny clusters": (BucketedNeighbors, TINY, "euclidean"),
    "heavy tails": (BucketedNeighbors, RNG.standard_cauchy((1500, 15)), "euclidean"),
    "binary": (BucketedNeighbors, RNG.integers(0, 2, (1500, 14)) * 1.0, "euclidean"),
    "digits": (BucketedNeighbors, load_digits().data, "euclidean"),
    "cosine": (BucketedNeighbors, BLOBS, "cosine"),
    "correlation": (BucketedNeighbors, BLOBS, "correlation"),
    "canberra": (BruteNeighbors, BLOBS[:900], "canberra"),
    "text": (InvertedNeighbors, sp.csr_array(WORDS), "cosine"),
    "sparse": (InvertedNeighbors, sp.csr_array(WORDS), "euclidean"),
    "sparse correlation": (BruteNeighbors, sp.csr_array(WORDS), "correlation"),
}


def true_distances(X, Y, metric):
    X, Y = (Z.toarray() if sp.issparse(Z) else Z.astype(float) for Z in (X, Y))
    if metric == "haversine":
        return haversine_distances(X, Y)
    return cdist(X, Y, {"manhattan": "cityblock"}.get(metric, metric))


def assert_search_is_exact(search, queries, truth, k, radii=None):
    ordered, rounding = np.sort(truth, axis=1), 1e-12 * np.median(truth)
    distances, numbers = search.nearest(queries, k)
    np.testing.assert_allclose(distances, ordered[:, :k], rtol=1e-8, atol=rounding)
    np.testing.assert_allclose(np.take_along_axis(truth, numbers, 1), distances, 1e-8, rounding)
    cuts = ordered[:, k - 1, None] * (1 + 1e-9)
    want = truth <= (cuts if radii is None else np.maximum(cuts, radii))
    graph = search.graph(queries, k)
    np.testing.assert_array_equal(np.diff(graph.indptr), want.sum(axis=1))
    assert want[np.repeat(np.arange(len(want)), want.sum(axis=1)), graph.indices].all()
    closest = truth[np.arange(len(truth)), search.closest(queries)]
    np.testing.assert_allclose(closest, ordered[:, 0], rtol=0.02, atol=1e-7 * np.median(truth))


@pytest.fixture
def as_if_large(monkeypatch):
    monkeypatch.setattr(choice, "DENSE_ROWS", 0)
    monkeypatch.setattr(choice, "_FEW_DISTANCES", 0)


@pytest.mark.parametrize("with_radii", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_search_equals_brute_force(name, with_radii, as_if_large):
    kind, X, metric = CASES[name]
    truth = true_distances(X, X[200:], metric)  # most of the queries are among the points
    ranks = np.random.default_rng(0).integers(0, 60, X.shape[0] - 200)
    radii = np.sort(truth[200:])[np.arange(len(ranks)), ranks] * (1 + 1e-9) if with_radii else None
    search = neighbors_among(X[200:], Metric(metric), radii=radii)
    assert type(search) is kind
    assert_search_is_exact(search, X[:400], truth[:400], 7, radii)


@pytest.mark.parametrize("name", ["float32", "offset", "heavy tails", "correlation", "text"])
def test_the_dense_route_equals_brute_force(name):
    _, X, metric = CASES[name]
    search = neighbors_among(X[200:], Metric(metric))
    assert type(search) is BruteNeighbors
    assert_search_is_exact(search, X[:400], true_distances(X[:400], X[200:], metric), 7)


@pytest.mark.parametrize("seed", range(6))
def test_buckets_are_exact_on_a_bent_sheet_of_uneven_density(seed, as_if_large):
    generator = np.random.default_rng(seed)
    sheet = generator.standard_t(4, (2000, 2 + seed % 3)) * generator.choice([0.1, 1], (2000, 1))
    X = np.sin(sheet @ generator.normal(size=(sheet.shape[1], 17)) / 3).astype(np.float32)
    assert_search_is_exact(neighbors_among(X, Metric()), X, cdist(X, X), 1 + 9 * seed)


@pytest.mark.parametrize("k", [1, 12, 300])
def test_wide_rows_lose_no_neighbor(k, as_if_large):
    X = BLOBS @ RNG.normal(size=(30, 200)) + 0.5 * RNG.standard_t(3, (len(BLOBS), 200))
    radii = np.sort(Metric()(X[100:], X[100:]))[:, 5] * (1 + 1e-9)
    search = neighbors_among(X[100:], Metric(), radii=radii)
    assert_search_is_exact(search, X[:300], cdist(X[:300], X[100:]), k, radii)


def test_far_queries(as_if_large):
    queries = np.vstack([BLOBS[:600], 1e5 * BLOBS[:20]])
    assert_search_is_exact(neighbors_among(BLOBS, Metric()), queries, cdist(queries, BLOBS), 5)


def test_a_stored_graph_gives_its_own_edges():
    truth = cdist(BLOBS[:60], BLOBS[60:200])
    graph = sp.csr_array(truth * (truth <= np.sort(truth)[:, [11]]))
    assert_search_is_exact(StoredNeighbors(np.arange(140)), graph, truth, 5)


def test_a_graph_that_ties_make_too_large_is_refused(monkeypatch):
    monkeypatch.setattr(memory, "machine_bytes", lambda: 2e7)
    one_hot = sp.csr_array(sp.identity(2000))
    with pytest.raises(MemoryError, match="ties"):
        neighbors_among(one_hot, Metric()).graph(one_hot, 3)


@pytest.mark.parametrize("name", ["lattice", "float32", "offset", "text"])
def test_a_few_queries_among_many_points_arrange_nothing(name, monkeypatch):
    monkeypatch.setattr(choice, "DENSE_ROWS", 0)
    _, X, metric = CASES[name]
    search = neighbors_among(X, Metric(metric), n_queries=50)
    assert type(search) is BruteNeighbors
    assert_search_is_exact(search, X[:50], true_distances(X[:50], X, metric), 7)
