"""TameDiffusionMapCV scores candidates as plain code would, and finds good ones."""

from functools import partial

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits, load_wine
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import scale

from benchmarks.data import roll
from sklearn_tame import TameDiffusionMap, TameDiffusionMapCV
from sklearn_tame._core.bandwidth import distances
from sklearn_tame._core.solvers.fitting import fit
from sklearn_tame.datasets import make_lineage
from tests.reference import assert_close, blob, explained

X = blob(300)
GRID = {"bandwidth": [0.7, 2.0], "t": [0, 5]}
FOLDS = KFold(3, shuffle=True, random_state=1)


def nearest_others(Z, count):
    return cdist(Z, Z).argsort(axis=1)[:, 1 : count + 1]


def scores(search):
    return search.cv_results_["mean_test_score"]


def embeddings(search):
    return [TameDiffusionMap(**p).fit_transform(X) for p in search.cv_results_["params"]]


def test_the_score_by_neighbors():
    search, true = TameDiffusionMapCV(param_grid=GRID).fit(X), nearest_others(X, 30)
    kept = [(nearest_others(Z, 5)[..., None] == true[:, None]).any(2) for Z in embeddings(search)]
    assert_close(scores(search), np.mean(kept, axis=(1, 2)))
    assert search.best_score_ == scores(search).max()


@pytest.mark.parametrize("y", [X[:, 0] * X[:, 1], np.array(list("abc"))[X.argmin(axis=1)]])
def test_the_score_by_labels(y):
    search = TameDiffusionMapCV(param_grid=GRID).fit(X, y)
    Y = y if y.dtype == float else y[:, None] == np.unique(y)
    explained = partial(r2_score, Y, multioutput="variance_weighted")
    want = [
        0.95 * explained(Y[nearest_others(Z, 8)].mean(axis=1))
        + 0.05 * explained(LinearRegression().fit(Z, Y).predict(Z))
        for Z in embeddings(search)
    ]
    assert_close(scores(search), want, 1e-3)  # a trial fit stops early


@pytest.mark.parametrize("scoring", ["geodesic", lambda fitted, rows, y: fitted.score(rows)])
def test_held_out_scores_equal_those_of_grid_search(scoring):
    ours = TameDiffusionMapCV(param_grid=GRID, scoring=scoring, cv=FOLDS).fit(X)
    theirs = GridSearchCV(TameDiffusionMap(), GRID, cv=FOLDS).fit(X)
    assert_close(scores(ours), scores(theirs), 1e-6)
    assert ours.best_params_ == theirs.best_params_


def test_candidates_share_their_work_on_a_bounded_sample(monkeypatch):
    solved, surveyed, solve, survey = [], [], fit.solve, distances._measure
    monkeypatch.setattr(
        fit, "solve", lambda *a, **k: solved.append(k["rows"].n_rows) or solve(*a, **k)
    )
    monkeypatch.setattr(
        distances, "_measure", lambda *a: surveyed.append(a[0].n_rows) or survey(*a)
    )
    grid = {"bandwidth_scale": [1, 2], "t": [0, 1], "normalization": ["symmetric", "random_walk"]}
    TameDiffusionMapCV(param_grid=grid, max_samples=100).fit(X)
    assert (solved, surveyed) == ([100, 100, 300], [100, 300])


@pytest.mark.filterwarnings("error")
def test_losers_are_silent_and_a_kernel_too_narrow_for_new_rows_loses():
    search = TameDiffusionMapCV(param_grid={"bandwidth": [0.01, 0.1, 50.0]}).fit(X)
    assert search.best_params_ == {"bandwidth": 50.0}


@pytest.mark.parametrize("has_labels", [False, True])
def test_a_graph_still_wins_where_sparse_ones_spend_their_first_column_on_a_few_rows(has_labels):
    data, _, branch = make_lineage(1000, n_splits=3, random_state=1)
    search = TameDiffusionMapCV().fit(data, branch if has_labels else None)
    first = search.embedding_[:, 0]
    assert np.mean(first**2) ** 2 / np.mean(first**4) > 0.05  # the share of rows that it lives on
    assert search.best_params_["kernel"] == "nearest_neighbors"


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_the_best_settings_rebuild_the_winner(metric):
    data = load_digits().data[:500]
    search = TameDiffusionMapCV(metric=metric).fit(data)
    assert_close(TameDiffusionMap(**search.best_params_).fit_transform(data), search.embedding_)


def test_it_separates_new_digits_and_unrolls_a_roll_and_leaves_wine_alone():
    data, y = load_digits(return_X_y=True)
    search = TameDiffusionMapCV().fit(data[::2])
    vote = KNeighborsClassifier().fit(search.embedding_, y[::2])
    assert vote.score(search.transform(data[1::2]), y[1::2]) > 0.85
    data, position = roll(2500, seed=9)
    Z = TameDiffusionMapCV().fit_transform(data)
    assert min(explained(Z, position), explained(Z, data[:, 1])) > 0.9
    assert TameDiffusionMapCV(10).fit(scale(load_wine().data)).best_params_ == {}


@pytest.mark.parametrize("labels", [False, True])
def test_weights_count_as_repeats(labels):
    counts = np.random.default_rng(0).integers(0, 4, len(X))
    repeated = np.repeat(X, counts, axis=0)
    weighted = TameDiffusionMapCV().fit(X, X[:, 0] if labels else None, sample_weight=counts)
    plain = TameDiffusionMapCV().fit(repeated, repeated[:, 0] if labels else None)
    assert_close(scores(weighted), scores(plain), 1e-6)
    assert_close(weighted.transform(X), plain.transform(X), 1e-6)


@pytest.mark.parametrize(
    ("data", "metric"),
    [
        (sp.csr_array(np.pad(X, [(0, 0), (0, 200)])), "euclidean"),
        (da.from_array(X, chunks=(70, 3)), "euclidean"),
        (cdist(X, X), "precomputed"),
    ],
    ids=["sparse", "dask", "precomputed"],
)
def test_other_containers_score_alike(data, metric):
    settings = {"param_grid": GRID, "cv": FOLDS, "max_samples": 200}
    search = TameDiffusionMapCV(metric=metric, **settings).fit(data)
    plain = TameDiffusionMapCV(**settings).fit(X)
    assert_close(scores(search), scores(plain), 1e-6)
    assert_close(np.asarray(search.embedding_), plain.embedding_, 1e-6)


def test_data_frames_go_there_and_back():
    frame = pd.DataFrame(X, columns=list("abc"), index=np.arange(300) + 5)
    search = TameDiffusionMapCV().set_output(transform="pandas")
    result = search.fit_transform(frame)
    assert list(result.columns) == ["tamediffusionmapcv0", "tamediffusionmapcv1"]
    back = search.inverse_transform(result)
    assert back.columns.equals(frame.columns)
    assert back.index.equals(frame.index)
    with pytest.raises(ValueError, match="feature names"):
        search.transform(frame[list("cba")])


@pytest.mark.parametrize(
    ("settings", "y", "cause"),
    [
        ({"scoring": "accuracy"}, None, "scoring must be"),
        ({"scoring": "labels"}, None, "requires y"),
        ({"max_samples": 1}, None, "max_samples"),
        ({"param_grid": {"width": [1]}}, None, "width"),
        ({"param_grid": {"t": [-1]}}, None, "t must be"),
        ({"param_grid": {"kernel": ["precomputed"]}}, None, "what X means"),
        ({}, np.full(300, np.nan), "no labels"),
        ({}, np.arange(7), "inconsistent"),
    ],
)
def test_bad_arguments_are_named(settings, y, cause):
    with pytest.raises(ValueError, match=cause):
        TameDiffusionMapCV(**settings).fit(X, y)
