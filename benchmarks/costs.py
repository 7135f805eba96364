"""What a search, many components and ten times the rows cost."""

import warnings

from sklearn.datasets import make_blobs
from sklearn.model_selection import GridSearchCV

from benchmarks import data
from benchmarks.report import table, timed
from sklearn_tame import TameDiffusionMap, TameDiffusionMapCV


def comparisons():
    X = data.fashion(50)[0]
    grid = {"bandwidth_scale": [0.25, 0.5, 1, 2, 4], "t": [0.5, 1, 2, 4, 8]}
    ours = TameDiffusionMapCV(param_grid=grid, scoring="geodesic", cv=3)
    seconds, theirs = (
        timed(s.fit, X[:3000])[1] for s in (ours, GridSearchCV(TameDiffusionMap(), grid, cv=3))
    )
    yield "a 5 x 5 grid in 3 folds, 3,000 rows", seconds, "`GridSearchCV`", theirs
    for width in (2, 10):
        search, seconds = timed(TameDiffusionMapCV(width).fit, X)
        alone = timed(TameDiffusionMap(width).set_params(**search.best_params_).fit, X)[1]
        yield f"its own grid, 70,000 rows, {width} columns", seconds, "the winner alone", alone
    auto, named = (TameDiffusionMap(100, solver=solver) for solver in ("auto", "low_rank"))
    seconds, theirs = (timed(step.fit, X[:30_000])[1] for step in (auto, named))
    yield "100 components, 30,000 rows", seconds, '`solver="low_rank"`', theirs


def clusters():
    for n in (10_000, 100_000):
        X = make_blobs(2 * n, 50, centers=20, random_state=0)[0]
        fitted, seconds = timed(TameDiffusionMap(10, kernel="nearest_neighbors").fit, X[:n])
        yield f"{n:,}", seconds, timed(fitted.transform, X[n:])[1]


def main():
    warnings.simplefilter("ignore")
    table(["Fashion-MNIST in 50 columns", "s", "beside", "s"], comparisons())
    table(["rows in 20 clusters", "neighbor fit, s", "transform of as many, s"], clusters())
