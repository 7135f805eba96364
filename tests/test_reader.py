"""Each kind of column is read, and new rows are read as the fit read its own."""

import io
import pickle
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
    "years and a gap": (["?", *(f"{1900 + step / 10:.1f}" for step in STEPS[1:])], "number"),
    "prefix": ([f"Rs.{step}" for step in STEPS], "number"),
    "minus behind": ([f"{abs(s - 350)}{'-' * int(s < 350)}" for s in STEPS], "number"),
    "area": ([f"{step} m2" for step in STEPS], "number"),
    "out of": ([f"{step / 70:.1f}/10" for step in STEPS], "number"),
    "millions": ([f"{9000 * step:,} €".replace(",", ".") for step in STEPS], "number"),
    "no separator": (DAYS.dt.strftime("%d%b%Y"), "date"),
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
        ("area", "12 ft2"),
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


@pytest.mark.parametrize(
    "levels", [["AA", "Aa", "aa", "b"], ["3.1", "3.10", "3.9", "4"], ["None", "NA", None, "mild"]]
)
@pytest.mark.parametrize("kind", [np.asarray, pd.Categorical])
def test_levels_that_differ_stay_apart(levels, kind):
    y = np.array([0, 3, -2, 1.0])[STEPS % 4] + OTHER
    model, X = fitted(kind(np.array(levels, dtype=object)[STEPS % 4]), y)
    assert model.score(X[200:], y[200:]) > 0.95


def test_a_new_version_is_no_old_one_and_a_level_that_a_file_made_a_gap_is_found():
    model, X = fitted(pd.Categorical(np.array(["3.1", "2", "None"])[STEPS % 3]), STEPS % 3 + OTHER)

    def answers(level):
        return model.predict(X.assign(column=level))

    assert_close(answers("3.10"), answers("unheard of"))
    assert_close(answers(3.1), answers("3.1"))
    assert_close(answers(np.nan), answers("None"))


def test_long_codes_are_told_apart_in_any_batch():
    codes = 2**60 + STEPS % 4
    model, X = fitted(pd.Categorical(codes), 2 * (STEPS % 4) + OTHER)
    want = model.predict(X)
    assert_close(model.predict(X[:5]), want[:5], 1e-6)
    assert_close(model.predict(X.assign(column=codes)), want, 1e-6)
    # Beside a gap, most ways to take the values out of a frame make floats of them.
    X.loc[0, "column"] = None
    listed = [None, *codes[1:].tolist()]
    nullable = X.assign(column=pd.array(listed, dtype="Int64"))
    for frame in X, nullable, pl.DataFrame({"column": listed, "other": OTHER}):
        assert_close(model.predict(frame[:5])[1:], want[1:5], 1e-6)
        assert_close(model.predict(frame)[1:], want[1:], 1e-6)


def test_another_unit_is_never_read_as_the_fitted_one():
    model, X = fitted(["unknown", "unknown", *(f"{step} kg" for step in STEPS[2:])])
    with pytest.raises(ValueError, match="41 lb"):
        model.predict(X.assign(column="41 lb"))
    model, X = fitted(["<5 kg", *(f"{step} kg" for step in STEPS[1:])])
    assert_close(model.predict(X.assign(column="41 lb")), model.predict(X.assign(column="600 lb")))


@pytest.mark.parametrize("joint", [",", ""])
def test_text_needs_no_spaces(joint):
    words = [chr(0x4E00 + code) for code in range(100)]
    notes = [
        joint.join([words[step % 100], ["很差", "很好"][int(step > 350)], words[step // 7]])
        for step in STEPS
    ]
    model, X = fitted(notes, y := 4 * (STEPS > 350) + OTHER)
    assert model.score(X[200:], y[200:]) > 0.85


def test_a_pickle_holds_no_text_that_occurred_once():
    notes = [f"patient {a}{b} has it" for a in "abcdefghijklmno" for b in "abcdefghijklmnopqrst"]
    notes[::3] = np.array(["no complaints", "sent home"])[STEPS[::3] % 2]
    X = pd.DataFrame({"note": notes, "ward": ["one of a kind", *"ab" * 149, "a"]})
    y = OTHER + 5 * (X["note"] == "sent home") + (X["ward"] == "a")
    stored = pickle.dumps(SupervisedDiffusionMap().fit(X, y, sample_weight=1 + STEPS / 100))
    assert b"sent home" in stored
    assert b"patient" not in stored
    assert b"one of a kind" not in stored


@pytest.mark.parametrize("is_lasting", [False, True])
def test_a_date_beyond_the_fitted_span_does_little_harm(is_lasting):
    """A drift of the target shows in a second column too. It turns round, or it lasts."""
    generator, days = np.random.default_rng(0), np.arange(900) // 3
    drift = np.minimum(days, 60) / 10 if is_lasting else 3 * np.sin(days / 25)
    y = drift + generator.normal(size=900) * 0.3 + (own := generator.normal(size=900))
    X = pd.DataFrame(
        {"own": own, "sign": drift + generator.normal(size=900) * (1 + 9 * is_lasting)}
    )
    dated = X.assign(day=np.datetime64("2020-01-01") + days)
    model = make_pipeline(SupervisedDiffusionMap(), LinearRegression())
    plain, score = (model.fit(T[:700], y[:700]).score(T[700:], y[700:]) for T in (X, dated))
    assert score > (0.7 if is_lasting else plain - 0.25)


def test_minus_one_among_floats_is_a_value():
    y = np.clip(np.round(OTHER), -1, 2)
    scores = [SupervisedDiffusionMap().fit(OTHER[:, None], each).cv_score_ for each in (y, y + 5)]
    assert scores[0] == pytest.approx(scores[1], abs=1e-6)
