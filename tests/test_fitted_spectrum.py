"""A fit keeps its graph, computes what is costly once, and warns by class."""

import inspect
import pickle

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import sklearn_tame
from sklearn_tame import TameDiffusionMap, TameDiffusionMapCV, exceptions
from sklearn_tame._core.neighbors.interface import Neighbors
from tests.reference import assert_close, blob, neighbor_kernel, rbf

X, NEW = blob(200), blob(30, seed=1)


def test_the_graph_is_the_kernel_without_its_link():
    data, weights = np.r_[X, X[:3], NEW[:2]], np.r_[np.ones(203), 0, 0]
    fitted = TameDiffusionMap(kernel="nearest_neighbors").fit(data, sample_weight=weights)
    for model in (fitted, pickle.loads(pickle.dumps(fitted))):
        for rows, graph in [(data, model.neighbor_graph()), (NEW, model.neighbor_graph(NEW))]:
            assert_close(graph.toarray(), neighbor_kernel(X, 10)(rows, data) * weights)


def test_a_dense_kernel_names_the_way_to_a_graph():
    with pytest.raises(ValueError, match="n_neighbors"):
        TameDiffusionMap().fit(X).neighbor_graph()


@pytest.mark.parametrize("normalization", ["symmetric", "random_walk"])
def test_no_method_searches_the_training_rows_again(monkeypatch, normalization):
    fitted = TameDiffusionMap(10, kernel="nearest_neighbors", normalization=normalization).fit(X)
    loaded = pickle.loads(pickle.dumps(fitted))
    want = loaded.heat(X, 1.0), loaded.pseudotime(0), loaded.neighbor_graph().toarray()
    monkeypatch.delattr(Neighbors, "graph")
    for model in (fitted, loaded):
        assert_close(model.heat(X, 1.0), want[0])
        assert_close(model.pseudotime(0), want[1])
        assert_close(model.neighbor_graph().toarray(), want[2])


def test_the_search_has_every_method_of_its_winner():
    search = TameDiffusionMapCV(10, param_grid={"bandwidth": [0.7]}).fit(X)
    methods = {name for name, _ in inspect.getmembers(TameDiffusionMap, inspect.isfunction)}
    assert {name for name in methods if not name.startswith("_")} <= set(dir(search))
    assert_close(search.pseudotime(0, NEW), search.best_estimator_.pseudotime(0, NEW))


@pytest.mark.parametrize(
    ("category", "settings", "data"),
    [
        ("DisconnectedGraphWarning", {"bandwidth": 1.0}, np.r_[X, X + 99]),
        ("LocalizationWarning", {"bandwidth": 1.0}, np.r_[X, [[11, 2, 1]]]),
        ("NarrowKernelWarning", {"bandwidth": 0.15}, X),
        ("ZeroColumnsWarning", {"n_components": 5, "kernel": "linear"}, X),
        ("IsolatedRowsWarning", {"kernel": "precomputed"}, np.pad(rbf(1)(X, X), (0, 1))),
        ("PrecomputedInputWarning", {"metric": "precomputed"}, 1 + cdist(X, X)),
    ],
)
def test_each_warning_has_its_class(recwarn, category, settings, data):
    TameDiffusionMap(**settings).fit(data)
    assert getattr(exceptions, category) in {warning.category for warning in recwarn}
    assert all(issubclass(warning.category, exceptions.TameWarning) for warning in recwarn)


@pytest.mark.parametrize("name", sorted(set(sklearn_tame.__all__) - {"__version__"}))
def test_an_editor_can_show_the_source(name):
    assert name in inspect.getsource(getattr(sklearn_tame, name))


class Subclass(TameDiffusionMap):
    pass


def test_a_users_subclass_stays_one_in_a_pickle():
    assert type(pickle.loads(pickle.dumps(Subclass().fit(X)))) is Subclass
