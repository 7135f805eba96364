"""The probed and the sparse search, against all the distances."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist

from sklearn_tame import DiffusionLayout
from sklearn_tame._core.kernels.kernel import Kernel
from sklearn_tame._core.neighbors.bucketed import BucketedNeighbors
from sklearn_tame._core.neighbors.interface import Probing
from sklearn_tame._core.neighbors.inverted import InvertedNeighbors
from sklearn_tame._core.neighbors.margin import TAPER, TIES_ONLY
from sklearn_tame._core.neighbors.metric import Metric
from sklearn_tame._core.neighbors.probed import ProbedNeighbors, plan_probes
from tests.reference import assert_close


def curved(n, seed=0):
    """Six dimensions, bent into twenty."""
    axes = np.random.default_rng(9).normal(size=(6, 20))
    return np.sin(np.random.default_rng(seed).normal(size=(n, 6)) @ axes / 2)


def assert_lists(graph, distances, k, margin, radii):
    cuts = np.maximum(margin(np.sort(distances, axis=1)[:, k - 1, None]), radii)
    listed = graph.tocoo()
    assert np.array_equal(
        np.sort(listed.row * graph.shape[1] + listed.col), np.flatnonzero(distances <= cuts)
    )
    np.testing.assert_allclose(listed.data, distances[listed.row, listed.col], 1e-9, 1e-12)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("margin", [TIES_ONLY, TAPER])
def test_probing_is_exact_among_the_pairs_that_its_rule_allows(metric, margin):
    X, new, metric = curved(1500) + 3, curved(200, 1) + 3, Metric(metric)
    distances, means = cdist(new, X, metric.name), metric.coordinates(X[:40])
    radii = np.random.default_rng(0).uniform(0, np.quantile(distances, 0.02), len(X))
    assert_lists(
        BucketedNeighbors(metric, X, radii, margin).graph(new, 7),
        distances,
        7,
        margin,
        radii,
    )
    mine, theirs = (
        cdist(metric.coordinates(rows), means).argsort(axis=1)[:, :3] for rows in (new, X)
    )
    meets = (mine[:, None] == theirs[:, :1]) | (mine[:, None, :1] == theirs)
    search = ProbedNeighbors(metric, X, radii, margin, Probing(means, 3))
    assert_lists(
        search.graph(new, 7), np.where(meets.any(axis=2), distances, np.inf), 7, margin, radii
    )


def test_the_reported_recall_is_the_true_one():
    X = curved(10_000)
    probing = plan_probes(Metric(), X, 11, 0.99)
    found = ProbedNeighbors(Metric(), X, None, TIES_ONLY, probing).nearest(X[:1500], 11)[0]
    recall = (found <= np.sort(cdist(X[:1500], X))[:, 10:11] + 1e-9)[:, 1:].mean()
    assert 0.98 < recall < 1
    assert probing.recall == pytest.approx(recall, abs=0.007)


def test_a_stored_probed_picture_places_its_own_rows(monkeypatch):
    estimator = DiffusionLayout(max_iter=5)
    X = curved(10_000)
    monkeypatch.setattr(
        Kernel, "for_sample", lambda self, *_: replace(self, probing=Probing(recall=0.99))
    )
    fitted = pickle.loads(pickle.dumps(estimator.fit(X)))
    assert 0.98 < fitted.neighbor_recall_ < 1
    assert_close(fitted.transform(X[::3]), fitted.embedding_[::3], 1e-7)
    assert_close(fitted.transform(X[5:6]), fitted.embedding_[5:6], 1e-7)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_the_sparse_search_lists_every_neighbor(metric):
    X = sp.csr_array(sp.random(900, 300, 0.05, random_state=0))
    new = sp.csr_array(
        sp.vstack([X[:20], X[20:40] * 1.01, sp.random(60, 300, 0.05, random_state=1)])
    )
    distances = cdist(new.toarray(), X.toarray(), metric)
    radii = np.random.default_rng(0).uniform(0, np.quantile(distances, 0.03), 900)
    graph = InvertedNeighbors(Metric(metric), X, radii, TAPER).graph(new, 6)
    assert_lists(graph, distances, 6, TAPER, radii)
