"""Learning from few labels."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits, load_wine, make_swiss_roll
from sklearn.metrics import pairwise_distances
from sklearn.neighbors import KNeighborsClassifier

from sklearn_tame import (
    ManifoldClassifier,
    ManifoldRegressor,
    NormalizedGraphLaplacianEmbedding,
    PointCloudLaplacian,
    TameDiffusionMap,
)
from tests.reference import assert_close, blob

ROLL, POSITION = make_swiss_roll(1300, noise=0.1, random_state=0)
PENALTIES = ["smoothness", "heat", "truncate"]


@pytest.mark.parametrize("penalty", PENALTIES)
def test_coefficients_solve_the_normal_equations(penalty):
    X, weights = blob(200), 1.0 + np.arange(200) % 3
    y = np.where(np.arange(200) < 40, np.sin(X[:, 0]), np.nan)
    fitted = ManifoldRegressor(
        PointCloudLaplacian(8), penalty=penalty, regularization=0.01, time=0.7, unlabeled=np.nan
    ).fit(X, y, weights)
    mu, w = fitted.basis_.eigenvalues_, weights[:40] / weights[:40].sum()
    costs = {"smoothness": mu, "heat": np.exp(0.7 * mu), "truncate": 0 * mu}[penalty]
    E = np.c_[np.ones(40), fitted.basis_.embedding_[:40]]
    want = np.linalg.solve(E.T * w @ E + 0.01 * np.diag([0, *costs]), E.T * w @ y[:40])
    assert_close([fitted.intercept_, *fitted.coef_], want)
    assert_close(fitted.predict(X[:40]), E @ want)


@pytest.mark.parametrize("penalty", PENALTIES)
def test_few_labels_suffice_in_any_units(penalty):
    few = np.where(np.arange(1000) < 50, POSITION[:1000], np.nan)
    regressor = ManifoldRegressor(penalty=penalty, unlabeled=np.nan)
    predicted = regressor.fit(ROLL[:1000], few).predict(ROLL[1000:])
    assert regressor.score(ROLL[1000:], POSITION[1000:]) > 0.96
    assert_close(regressor.fit(1e6 * ROLL[:1000], few).predict(1e6 * ROLL[1000:]), predicted, 1e-5)


@pytest.mark.parametrize(
    ("names", "marker", "container"),
    [
        ([3, 5, 9], -1, np.array),
        ([3.0, 5.0, 9.0], np.nan, np.array),
        (["a", "b", "c"], "?", list),
        (["a", "b", "c"], -1, list),
        (["a", "b", "c"], -1, lambda y: np.array(y, dtype=object)),
        (["a", "b", "c"], np.nan, pd.Series),
    ],
)
def test_any_label_type(names, marker, container):
    truth = [names[k] for k in np.digitize(POSITION[:700], [8, 11])]
    few = container(truth[:90] + [marker] * 610)
    fitted = ManifoldClassifier(unlabeled=marker).fit(ROLL[:700], few)
    assert list(fitted.classes_) == names
    assert fitted.score(ROLL[:700], truth) > 0.9
    assert fitted.score(ROLL[:700], few) == fitted.score(ROLL[:90], truth[:90])


def test_missing_labels_are_named():
    with pytest.raises(ValueError, match="no labels"):
        ManifoldClassifier(unlabeled=-1).fit(ROLL[:50], np.full(50, -1))
    with pytest.raises(ValueError, match="no labels"):
        ManifoldRegressor().fit(ROLL[:50], np.full(50, np.nan))


def test_one_label_travels_along_a_whole_spiral():
    generator, y = np.random.default_rng(12), np.arange(1200) % 2
    radius = generator.uniform(0.5, 2, 1200)
    z = radius * np.exp(1j * np.pi * (2 * radius + y))
    X = generator.normal(np.c_[z.real, z.imag], 0.05)
    few = np.where(np.arange(1200) < 2, y, -1)
    fitted = ManifoldClassifier(unlabeled=-1).fit(X, few)
    assert fitted.score(X, y) > 0.95


def test_unlabeled_digits_beat_the_nearest_label():
    X, y = load_digits(return_X_y=True)
    known = np.concatenate([np.flatnonzero(y == digit)[::40] for digit in range(10)])
    few = np.where(np.isin(np.arange(len(y)), known), y, -1)
    nearest = KNeighborsClassifier(1).fit(X[known], y[known])
    assert ManifoldClassifier(unlabeled=-1).fit(X, few).score(X, y) > nearest.score(X, y) + 0.04


def first_labels(y, count):
    known = np.concatenate([np.flatnonzero(y == label)[:count] for label in np.unique(y)])
    return np.where(np.isin(np.arange(len(y)), known), y, -1)


@pytest.mark.parametrize("count", [1, 10])
def test_new_digits_get_their_class_and_a_fair_probability(count):
    X, y = load_digits(return_X_y=True)
    few = first_labels(y[::2], count)
    fitted = ManifoldClassifier(unlabeled=-1).fit(X[::2], few)
    nearest = KNeighborsClassifier(1).fit(X[::2][few >= 0], few[few >= 0])
    accuracy, chances = fitted.score(X[1::2], y[1::2]), fitted.predict_proba(X[1::2])
    assert accuracy > nearest.score(X[1::2], y[1::2]) + 0.03
    assert np.array_equal(chances.argmax(axis=1), fitted.predict(X[1::2]))
    assert chances.max(axis=1).mean() == pytest.approx(accuracy, abs=0.2 if count == 1 else 0.1)


@pytest.mark.parametrize(
    "basis",
    [
        TameDiffusionMap(20, kernel="nearest_neighbors"),
        NormalizedGraphLaplacianEmbedding(20),
        PointCloudLaplacian(20, operator="voronoi"),
    ],
    ids=str,
)
def test_any_transformer_is_a_basis(basis):
    few = np.where(np.arange(1000) < 60, POSITION[:1000], np.nan)
    fitted = ManifoldRegressor(basis, unlabeled=np.nan).fit(ROLL[:1000], few)
    assert fitted.score(ROLL[1000:], POSITION[1000:]) > 0.9


def test_an_ambiguous_marker_is_refused():
    with pytest.raises(ValueError, match="unlabeled=-1"):
        ManifoldClassifier().fit(ROLL[:200], first_labels((POSITION[:200] > 9).astype(int), 3))


def test_the_units_of_a_table_do_not_matter():
    X, y = load_wine(return_X_y=True)
    few = np.where(np.arange(178) % 9 == 0, y, -1)
    for units in (1, 10.0 ** np.arange(-6, 7)):
        assert ManifoldClassifier().fit(X * units, few).score(X * units, y) > 0.9


def test_a_class_called_minus_one_counts_in_the_score():
    X, y = load_wine(return_X_y=True)
    fitted = ManifoldClassifier().fit(X[y > 0], y[y > 0])
    assert fitted.score(X, np.where(y == 0, -1, y)) == pytest.approx((y > 0).mean(), abs=0.02)


def test_each_output_keeps_the_rows_that_have_it():
    X = np.random.default_rng(0).normal(size=(500, 3))
    Y = np.where(np.arange(300)[:, None] % 2 == [0, 1], X[:300, :2], np.nan)
    assert ManifoldRegressor().fit(X[:300], Y).score(X[300:], X[300:, :2]) > 0.9


@pytest.mark.parametrize("metric", ["cosine", "precomputed"])
def test_the_metric_reaches_the_default_basis(metric):
    X, y = load_digits(n_class=5, return_X_y=True)
    X = X * np.random.default_rng(0).lognormal(0, 3, (len(X), 1))
    X = pairwise_distances(X, metric="cosine") if metric == "precomputed" else X
    few = np.where(np.arange(len(y)) < 25, y, -1)
    assert ManifoldClassifier(metric=metric).fit(X, few).score(X, y) > 0.88
