"""Each kind of column is read, and new rows are read as the fit read its own."""

import io
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

from sklearn_tame import SupervisedDiffusionMap
from tests.reference import assert_close

generator = np.random.default_rng(7)
STEPS, OTHER = generator.integers(0, 700, 300), generator.normal(size=300)
Y = STEPS / 150 + OTHER
DAYS = pd.Series(pd.Timestamp("1999-03-01") + pd.to_timedelta(STEPS, "D"))
SECONDS = pd.Series(pd.to_timedelta(100 * STEPS, "s"))


def fitted(column, y=Y):
    X = pd.DataFrame({"column": column, "other": OTHER})
    return make_pipeline(SupervisedDiffusionMap(), LinearRegression()).fit(X[:200], y[:200]), X


COLUMNS = {
    "typed date": (DAYS, "date"),
    "month first": (DAYS.dt.strftime("%m/%d/%Y"), "date"),
    "month's name": (DAYS.dt.strftime("%d %b %Y"), "date"),
    "zoned text": (DAYS.dt.tz_localize("Europe/Paris").astype(str), "date"),
    "month": (DAYS.dt.to_period("M"), "date"),
    "duration": (SECONDS, "duration"),
    "duration as text": (SECONDS.astype(str), "duration"),
    "twelve hours": ((pd.Timestamp("2000") + SECONDS).dt.strftime("%I:%M %p"), "duration"),
    "unit": ([f"{7 * step:,} kg" for step in STEPS], "number"),
    "european": ([f"{step + 1}.250,5" for step in STEPS], "number"),
    "accounts": ([f"({350 - s})" if s < 350 else f"{s - 350}" for s in STEPS], "number"),
    "decimal": ([Decimal(int(step)) / 10 for step in STEPS], "number"),
    "nullable": (pd.array([None, *STEPS[1:]], "Int64"), "number"),
    "ordered": (pd.cut(STEPS, 100), "order"),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_an_ordered_column_is_read(name):
    column, kind = COLUMNS[name]
    model, X = fitted(column)
    assert kind in model[0].feature_types_[0]
    assert model.score(X[200:], Y[200:]) > 0.9  # without the column it is 0.35


@pytest.mark.parametrize("name", sorted(COLUMNS.keys() - {"ordered"}))
def test_a_trip_through_csv_changes_nothing(name):
    model, X = fitted(COLUMNS[name][0])
    again = pd.read_csv(io.StringIO(X.to_csv(index=False)))
    assert_close(model.predict(again), model.predict(X), 1e-6)


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.table, lambda X: pl.from_pandas(X).lazy()])
def test_every_library_is_read_alike(convert):
    X = pd.DataFrame({"day": DAYS, "long": SECONDS, "odd": STEPS % 2 > 0, "other": OTHER})
    X["word"] = pd.Categorical(np.array(["x", "y", None])[STEPS % 3])
    want = SupervisedDiffusionMap().fit(X, Y).transform(X)
    assert_close(SupervisedDiffusionMap().fit(convert(X), Y).transform(convert(X)), want, 1e-6)


@pytest.mark.parametrize("convert", [pd.DataFrame, pa.table])
def test_a_declared_order_holds_for_levels_that_the_fit_did_not_see(convert):
    names = [f"{letter}x" for letter in "qwertyuiopasdfghjklzxcvbnm"]
    codes = STEPS % 26
    X = pd.DataFrame({"size": pd.Categorical.from_codes(codes, names, ordered=True), "a": OTHER})
    is_seen, model = codes % 5 != 2, make_pipeline(SupervisedDiffusionMap(), LinearRegression())
    model.fit(convert(X[is_seen].reset_index(drop=True)), codes[is_seen] + 0.5)
    assert model.score(convert(X[~is_seen].reset_index(drop=True)), codes[~is_seen] + 0.5) > 0.9


def test_a_dask_frame_of_words_is_refused_with_the_remedy():
    with pytest.raises(ValueError, match="compute"):
        SupervisedDiffusionMap().fit(dd.from_pandas(pd.DataFrame({"a": DAYS.astype(str)}), 2), Y)


def test_levels_are_found_in_any_spelling():
    codes = STEPS % 4
    model, X = fitted(np.array(["01", "True", "Oak Hill", "7b"])[codes], codes**2 + OTHER)
    respelled = np.array([1.0, True, " oak  HILL", "7B"], dtype=object)[codes]
    assert_close(model.predict(X.assign(column=respelled))[codes > 1], model.predict(X)[codes > 1])
    model, X = fitted([b"%d+" % code for code in codes], codes**2 + OTHER)
    assert model.score(X, codes**2 + OTHER) > 0.95
    model, X = fitted([f"{code:02d}" for code in codes], codes**2 + OTHER)
    assert_close(model.predict(X.assign(column=codes)), model.predict(X))


@pytest.mark.parametrize(
    ("name", "later"),
    [
        ("unit", "12 lb"),
        ("typed date", 17),
        ("typed date", "03/04/2000"),
        ("typed date", DAYS.dt.tz_localize("UTC")),
        ("duration", "soon"),
        ("decimal", np.inf),
    ],
)
def test_what_cannot_be_read_alike_is_refused_by_name(name, later):
    model, X = fitted(COLUMNS[name][0])
    with pytest.raises(ValueError, match="'column'"):
        model.predict(X.assign(column=later))


@pytest.mark.parametrize(("before", "later"), [(None, "late"), (3.0, 1e9), ("a", 5), (np.nan, 2.0)])
def test_a_column_that_never_varied_has_no_say(before, later):
    model, X = fitted(before, OTHER + 0.5)
    assert model[0].feature_types_[0] == "ignored"
    assert_close(model.predict(X.assign(column=later)), model.predict(X))


def test_many_levels_and_sentences_are_learned_and_do_not_leak():
    generator = np.random.default_rng(0)
    shops, is_good = generator.integers(150, size=1500), generator.random(1500) < 0.5
    words = generator.integers(500, size=(1500, 4))
    notes = [
        f"w{a} w{b} {'fine' if good else 'broken'} w{c} w{d}"
        for good, (a, b, c, d) in zip(is_good, words, strict=True)
    ]
    X = pd.DataFrame({"shop": [f"s{each}x{each}" for each in shops], "note": notes})
    y = generator.normal(size=150)[shops] + 2 * is_good + generator.normal(size=1500)
    step = SupervisedDiffusionMap(4)
    Z = step.fit_transform(X[:1000], y[:1000])
    head = LinearRegression().fit(Z, y[:1000])
    score = head.score(step.transform(X[1000:]), y[1000:])
    assert score > 0.42  # either column alone explains at most a third
    assert head.score(Z, y[:1000]) == pytest.approx(score, abs=0.08)
    assert step.cv_score_ == pytest.approx(score, abs=0.08)
