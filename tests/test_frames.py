"""Raw tables, and the columns that the next step of a pipeline gets."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.pipeline import make_pipeline

from sklearn_tame import ManifoldRegressor, SupervisedDiffusionMap
from tests.reference import assert_close


def table(n, seed=0):
    generator = np.random.default_rng(seed)
    size, days = generator.uniform(0, 1, n), generator.integers(0, 1000, n)
    town = generator.choice(["north", "south", "west"], n)
    frame = pd.DataFrame(
        {
            "size": np.where(generator.random(n) < 0.03, np.nan, 1e4 * size),
            "town": town,
            "sold": np.datetime64("2020-01-01", "ns") + days.astype("timedelta64[D]"),
            "flag": generator.random(n) < 0.5,
            "noise": 1e7 * generator.normal(size=n),
            "name": [f"house {seed} {i}" for i in range(n)],
        }
    )
    return frame, np.sin(5 * size) + (town == "west") + days / 500


OLD, Y_OLD = table(400)
NEW, Y_NEW = table(200, 1)


@pytest.fixture(scope="module")
def model():
    return make_pipeline(SupervisedDiffusionMap(), LinearRegression()).fit(OLD, Y_OLD)


def test_a_frame_is_learned_and_idle_columns_get_no_weight(model):
    assert model.score(NEW, Y_NEW) > 0.9
    assert model[0].feature_importances_[:3].sum() > 0.9
    assert_close(pickle.loads(pickle.dumps(model)).predict(NEW), model.predict(NEW))


def test_polars_gives_the_same_columns(model):
    fitted = SupervisedDiffusionMap().fit(pl.from_pandas(OLD), Y_OLD)
    assert_close(fitted.transform(pl.from_pandas(NEW)), model[0].transform(NEW), 1e-6)


def test_an_unseen_word_stays_among_the_seen_ones(model):
    seen = [model.predict(NEW.assign(town=town)).mean() for town in ("north", "west")]
    assert seen[0] - 0.1 < model.predict(NEW.assign(town="east")).mean() < seen[1] + 0.1


def test_the_other_methods_take_a_frame(model):
    fitted = model[0]
    assert fitted.inverse_transform(fitted.transform(NEW)).shape == NEW.shape
    assert np.median(fitted.score_samples(NEW)) > -0.2


def test_a_cell_that_cannot_be_read_names_its_column(model):
    with pytest.raises(ValueError, match="noise"):
        model.predict(NEW.assign(noise="much"))


def test_the_few_label_learner_takes_a_frame():
    few = np.where(np.arange(400) < 200, Y_OLD, np.nan)
    assert ManifoldRegressor().fit(OLD, few).score(NEW, Y_NEW) > 0.7


@pytest.mark.filterwarnings("ignore::sklearn_tame.exceptions.LabelWarning")
@pytest.mark.parametrize(("n", "n_copies"), [(400, 1), (300, 3), (3200, 1)])
def test_left_out_columns_know_nothing_of_random_labels(n, n_copies):
    generator = np.random.default_rng(n)
    X, y = generator.normal(size=(n, 6)), generator.integers(2, size=n)
    X, y = np.repeat(X, n_copies, axis=0), np.repeat(y, n_copies)
    column = SupervisedDiffusionMap().fit_transform(X, y)[:, 0]
    assert roc_auc_score(y, column) == pytest.approx(0.5, abs=2.5 / n**0.5)


def test_one_mistyped_value_does_not_spoil_the_columns():
    y = np.r_[1e6, Y_OLD[1:]]
    Z = SupervisedDiffusionMap().fit(OLD, y).transform(NEW)
    assert r2_score(Y_NEW, LinearRegression().fit(Z, Y_NEW).predict(Z)) > 0.8
