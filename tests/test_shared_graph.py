"""One search serves a fit and its methods, and scale is local."""

import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import KNeighborsClassifier

import sklearn_tame as st
from sklearn_tame._core.graph import graph
from sklearn_tame.datasets import make_lineage, make_sphere

CELLS = make_lineage(500, random_state=0)[0]
FEW = np.where(np.arange(500) < 20, CELLS[:, 0] > 0, -1)
NEIGHBORS = {"kernel": "nearest_neighbors"}


@pytest.mark.filterwarnings("ignore::sklearn_tame.exceptions.TameWarning")
@pytest.mark.parametrize(
    "estimator",
    [
        st.TameDiffusionMap(10, **NEIGHBORS),
        st.NormalizedGraphLaplacianEmbedding(**NEIGHBORS),
        st.PointCloudLaplacian(),
        st.TameDiffusionMapCV(max_samples=300),
        st.DiffusionLayout(max_iter=5),
        st.DiffusionClustering(3),
        st.DiffusionTrajectory(0),
        st.ManifoldClassifier(),
        st.ManifoldRegressor(),
        st.SupervisedDiffusionMap(),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_no_graph_of_the_training_rows_is_built_twice(monkeypatch, estimator):
    X = make_sphere(500, random_state=0) if hasattr(estimator, "operator") else CELLS
    searched, search = [], graph._search

    def counted(rows, *arguments):
        searched.append(np.asarray(rows.X).tobytes())
        return search(rows, *arguments)

    monkeypatch.setattr(graph, "_search", counted)
    estimator.fit(X, FEW)
    for method in ("transform", "predict", "score_samples"):
        if hasattr(estimator, method):
            getattr(estimator, method)(X[:9])
    if hasattr(estimator, "neighbor_graph") and not hasattr(estimator, "operator"):
        estimator.score(X[:50])
    assert searched
    assert len(set(searched)) == len(searched)


def test_a_dim_part_of_the_data_keeps_its_structure():
    X, y = make_blobs(600, 8, centers=5, random_state=0)
    X[:150] *= 1e-3
    Z = st.DiffusionLayout().fit_transform(X)
    assert KNeighborsClassifier().fit(Z[:100], y[:100]).score(Z[100:150], y[100:150]) > 0.95


def test_repeated_scans_count_as_one():
    X = np.random.default_rng(0).normal(np.tile(make_sphere(800, random_state=0), (5, 1)), 1e-4)
    np.testing.assert_allclose(st.PointCloudLaplacian(3).fit(X).eigenvalues_, 2, rtol=0.03)


def test_a_few_repeated_points_are_each_a_cluster():
    y = np.arange(200) % 4
    assert adjusted_rand_score(y, st.DiffusionClustering("auto").fit_predict(np.eye(4)[y])) == 1
