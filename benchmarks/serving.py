"""Whole tables: the fit beside CatBoost, and one row beside LightGBM."""

import pickle
import warnings

import numpy as np
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

from benchmarks.report import table, timed
from benchmarks.survey import read_table, skill, with_categories
from sklearn_tame import SupervisedDiffusionMap

TABLES = [
    ("modeldata", "hotel_rates", "avg_price_per_room"),
    ("ggplot2", "diamonds", "price"),
    ("AER", "CPS1988", "wage"),
    ("nycflights13", "weather", "visib"),
]


def one_row(call, frame):
    return 1000 * np.median([timed(call, frame[i : i + 1])[1] for i in range(100)])


def compare(package, name, target):
    import catboost
    import lightgbm

    frame, y = read_table(package, name, target, 60_000)
    typed = with_categories(frame)
    words = list(typed.select_dtypes("category"))
    cats = catboost.CatBoostRegressor(verbose=0, allow_writing_files=False, cat_features=words)
    trees = lightgbm.LGBMRegressor(verbose=-1)
    ours = make_pipeline(SupervisedDiffusionMap(), LinearRegression())
    runs = timed(skill, trees, typed, y), timed(skill, cats, typed, y), timed(skill, ours, frame, y)
    fits = [f"{score:.3f} in {seconds:.1f} s" for score, seconds in runs]
    rows = one_row(trees.predict, typed), one_row(ours[0].transform, frame)
    return f"{name}, {len(y):,} rows", *fits, *rows, len(pickle.dumps(ours)) / 1e6


def main():
    warnings.simplefilter("ignore")
    SupervisedDiffusionMap().fit(*read_table(*TABLES[1], 1000))  # compiling is not timed
    header = [
        "table",
        "LightGBM",
        "CatBoost",
        "ours",
        "one row: LightGBM, ms",
        "ours, ms",
        "our MB",
    ]
    table(header, (compare(*each) for each in TABLES))
