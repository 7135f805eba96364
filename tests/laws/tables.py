"""Laws of the estimators that read a table as it is."""

import io

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

import sklearn_tame as st
from tests.laws.registry import law

MODELS = {
    "supervised": lambda: make_pipeline(st.SupervisedDiffusionMap(), LinearRegression()),
    "regressor": st.ManifoldRegressor,
}


def table(seed, n=900):
    generator = np.random.default_rng(seed)
    shops = generator.integers(generator.choice([3, 20, 60]), size=n)
    days, sizes = generator.integers(900, size=n), generator.normal(size=n)
    X = pd.DataFrame(
        {
            "shop": [f"{shop:03d}" if shop else "n0" for shop in shops],
            "day": pd.Timestamp("2015") + pd.to_timedelta(days, "D"),
            "size": sizes * 10 ** generator.uniform(-4, 4),
        }
    )
    y = generator.normal(size=60)[shops] + days / 300 + sizes + 0.5 * generator.normal(size=n)
    return X, y


def score(case, X, y):
    return MODELS[case]().fit(X[:600], y[:600]).score(X[600:], y[600:])


@law(*MODELS)
def idle_columns_cost_little(case, seed):
    X, y = table(seed)
    wider = X.assign(empty=None, same="v1", number=np.arange(len(X)))
    assert score(case, wider, y) > score(case, X, y) - 0.07


@law(*MODELS)
def a_file_and_a_batch_change_no_answer(case, seed):
    X, y = table(seed)
    fitted, batch = MODELS[case]().fit(X[:600], y[:600]), X[X["shop"] != "n0"][-20:]
    again = pd.read_csv(io.StringIO(batch.to_csv(index=False)))
    np.testing.assert_allclose(fitted.predict(again), fitted.predict(X)[batch.index], atol=1e-4)


@law()
def the_reported_score_is_that_of_new_rows(seed):
    X, y = table(seed, 2000)
    fitted = MODELS["supervised"]().fit(X[:800], y[:800])
    assert abs(fitted[0].cv_score_ - fitted.score(X[800:], y[800:])) < 0.07
