"""SupervisedDiffusionMap."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.datasets import load_digits, make_circles, make_classification
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from sklearn_tame import SupervisedDiffusionMap, TameDiffusionMap
from sklearn_tame._regression.ridge import left_out_residuals
from sklearn_tame.exceptions import LabelWarning
from tests.reference import assert_close, blob

RINGS, RING = make_circles(600, noise=0.08, factor=0.5, random_state=0)


def held_out(step, model, X, y):
    return make_pipeline(step, model).fit(X[::2], y[::2]).score(X[1::2], y[1::2])


def test_leaving_out_equals_refitting():
    generator = np.random.default_rng(0)
    E, Y = generator.normal(size=(25, 6)), generator.normal(size=(25, 2))
    groups, penalty = np.repeat(np.arange(13), [1, 3] * 6 + [1]), np.diag(np.arange(6.0))
    hat = E @ np.linalg.solve(E.T @ E + penalty, E.T)
    found = left_out_residuals(
        Y - hat @ Y, hat.diagonal(), groups, lambda rows: hat[rows[..., None], rows[:, None]]
    )
    for own in groups == np.arange(13)[:, None]:
        refit = np.linalg.solve(E[~own].T @ E[~own] + penalty, E[~own].T @ Y[~own])
        assert_close(found[own], Y[own] - E[own] @ refit)


def test_four_columns_of_digits_beat_principal_components():
    X, y = load_digits(return_X_y=True)
    steps = SupervisedDiffusionMap(4), PCA(4)
    ours, theirs = (held_out(step, KNeighborsClassifier(), X[:900], y[:900]) for step in steps)
    assert ours > max(0.95, theirs + 0.05)


@pytest.mark.parametrize("basis", [None, TameDiffusionMap(30, kernel="nearest_neighbors")], ids=str)
def test_one_column_makes_rings_linear(basis):
    step = SupervisedDiffusionMap(1, basis=basis)
    assert held_out(step, LogisticRegression(), RINGS, RING) > 0.98
    assert_close(step.transform(RINGS[::2]), step.embedding_)


def test_several_numeric_targets():
    X = blob(500)
    Y = np.c_[np.sin(X[:, 0]), 1000 * X[:, 1] * X[:, 2]]
    assert held_out(SupervisedDiffusionMap(2), LinearRegression(), X, Y) > 0.98


def test_rows_without_labels():
    few = np.where(np.arange(600) < 40, RING, -1)
    Z = SupervisedDiffusionMap(1, unlabeled=-1).fit_transform(RINGS, few)
    assert LogisticRegression().fit(Z[:40], RING[:40]).score(Z[40:], RING[40:]) > 0.95


@pytest.mark.parametrize("n_rows", [600, 2500])
def test_the_score_is_that_of_new_rows(n_rows):
    X, y = make_classification(n_rows + 3000, 10, n_informative=6, flip_y=0.3, random_state=0)
    model = make_pipeline(SupervisedDiffusionMap(1), LogisticRegression())
    accuracy = model.fit(X[:n_rows], y[:n_rows]).score(X[n_rows:], y[n_rows:])
    assert model[0].cv_score_ == pytest.approx(accuracy, abs=0.04)


def test_random_labels_get_a_warning_even_with_copies():
    labels = np.random.default_rng(0).integers(2, size=200)
    with pytest.warns(LabelWarning, match="chance"):
        fitted = SupervisedDiffusionMap().fit(np.tile(blob(200), (3, 1)), np.tile(labels, 3))
    assert fitted.cv_score_ < 0.62


def test_a_weight_counts_as_repeats():
    X, y, counts = RINGS[:150], RING[:150], 1 + np.arange(150) % 3
    weighted = SupervisedDiffusionMap().fit(X, y, counts)
    repeated = SupervisedDiffusionMap().fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_close(weighted.transform(RINGS), repeated.transform(RINGS), 1e-5)


def test_every_container_gives_the_same_columns(tmp_path):
    X, y = RINGS[:300], RING[:300]
    want = SupervisedDiffusionMap(1).fit_transform(X, y)
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    for given in (pd.DataFrame(X), sp.csr_array(X), mapped, da.from_array(X, chunks=110)):
        got = SupervisedDiffusionMap(1).fit_transform(given, pd.Series(y).map({0: "a", 1: "b"}))
        assert_close(np.asarray(got), want, 0.02 * want.std())
