"""SupervisedDiffusionMap."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn import config_context
from sklearn.datasets import load_digits, make_circles, make_classification
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from sklearn_tame import SupervisedDiffusionMap, TameDiffusionMap
from sklearn_tame.exceptions import LabelWarning
from tests.reference import assert_close, blob

RINGS, RING = make_circles(600, noise=0.08, factor=0.5, random_state=0)


def held_out(step, model, X, y):
    return make_pipeline(step, model).fit(X[::2], y[::2]).score(X[1::2], y[1::2])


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


def test_a_fit_on_many_rows_predicts_and_stays_small():
    generator = np.random.default_rng(0)
    X = generator.uniform(-1, 1, (7000, 8))
    y = np.sin(3 * X[:, 0]) * X[:, 1] + 0.1 * generator.normal(size=7000)
    model = make_pipeline(SupervisedDiffusionMap(), LinearRegression()).fit(X[:6000], y[:6000])
    score = model.score(X[6000:], y[6000:])
    assert score > 0.92  # the noise leaves 0.945
    assert model[0].cv_score_ == pytest.approx(score, abs=0.02)
    assert len(pickle.dumps(model)) < 1e6


def test_importances_are_the_shares_of_the_variance():
    generator = np.random.default_rng(0)
    X = pd.DataFrame({"kind": generator.choice(["a", "b"], 900)})
    X[["x", "idle"]] = generator.normal(size=(900, 2))
    y = np.where(X["kind"] == "a", 3**0.5, -(3**0.5)) + X["x"]
    shares = SupervisedDiffusionMap().fit(X, y).feature_importances_
    assert shares == pytest.approx([0.75, 0.25, 0], abs=0.06)


@pytest.mark.filterwarnings("ignore::sklearn_tame.exceptions.LabelWarning")
@pytest.mark.parametrize("by_routing", [False, True])
def test_subjects_are_left_out_together(by_routing):
    generator, subjects = np.random.default_rng(0), np.arange(400) % 50
    X = generator.normal(size=(50, 6))[subjects] + 0.3 * generator.normal(size=(400, 6))
    y, model = (
        generator.normal(size=50)[subjects],
        make_pipeline(SupervisedDiffusionMap(), LinearRegression()),
    )
    assert model.fit(X, y)[0].cv_score_ > 0.6
    with config_context(enable_metadata_routing=by_routing):
        name = "groups" if by_routing else "superviseddiffusionmap__groups"
        assert model.fit(X, y, **{name: subjects.astype(str)})[0].cv_score_ < 0.15


def test_whole_numbers_serve_as_classes_and_as_a_quantity():
    X = np.random.default_rng(0).random((900, 3))
    cells, counts = (
        (4 * X[:, :2]).astype(int) @ [1, 4],
        np.random.default_rng(1).poisson(20 * X[:, 0]),
    )
    step, vote = SupervisedDiffusionMap(), KNeighborsClassifier()
    assert held_out(step, vote, X, cells) > held_out(step, vote, X, cells.astype(str)) - 0.03
    assert held_out(step, LinearRegression(), X, counts) > 0.72  # the noise leaves 0.77
    assert step.embedding_.shape[1] < 10


@pytest.mark.parametrize("dtype", [int, np.float32])
@pytest.mark.parametrize("n_classes", [3, 9])
def test_the_codes_of_classes_choose_the_weights_that_their_names_do(n_classes, dtype):
    generator = np.random.default_rng(0)
    codes = generator.integers(n_classes, size=400)
    X = generator.normal(generator.normal(size=(n_classes, 6))[codes] * [2, 2, 1, 1, 0, 0])
    by_code, by_name = (SupervisedDiffusionMap().fit(X, codes.astype(t)) for t in (dtype, str))
    assert by_code.kernel_ == by_name.kernel_
    assert by_code.feature_importances_ == pytest.approx(by_name.feature_importances_, abs=1e-4)


def test_a_count_from_zero_keeps_its_order():
    generator = np.random.default_rng(0)
    X = generator.random((600, 20))
    counts = generator.binomial(20, X[:, 0] * X[:, 1])
    counts = counts.clip(max=14)
    by_count, by_name = (SupervisedDiffusionMap().fit(X, counts.astype(t)) for t in (int, str))
    assert by_count.feature_importances_[:2].sum() > 0.95
    assert by_count.bandwidth_ != pytest.approx(by_name.bandwidth_, rel=0.01)


def test_each_output_learns_from_its_own_rows():
    X = np.random.default_rng(0).normal(size=(500, 3))
    Y = np.where(np.arange(300)[:, None] % 2 == [0, 1], X[:300, :2], np.nan)
    Z = SupervisedDiffusionMap().fit(X[:300], Y).transform(X[300:])
    assert LinearRegression().fit(Z, X[300:, :2]).score(Z, X[300:, :2]) > 0.95
