"""The transformers in a pipeline and in a search, beside scikit-learn's kernel methods."""

import warnings

import numpy as np
from scipy.stats import gmean
from sklearn.base import clone
from sklearn.decomposition import KernelPCA
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.manifold import SpectralEmbedding
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline

from benchmarks import data
from benchmarks.report import table, timed
from sklearn_tame import NormalizedGraphLaplacianEmbedding, TameDiffusionMap

N_COLUMNS = 10
# The widths, in units of the rows' spread.
WIDTHS = np.array([0.25, 0.5, 1, 2, 4])
STEPS = {
    "ours": TameDiffusionMap(N_COLUMNS),
    "KernelPCA": KernelPCA(N_COLUMNS, kernel="rbf", random_state=0),
    "Nystroem": Nystroem(n_components=N_COLUMNS, random_state=0),
}


def pipeline(step):
    return Pipeline([("map", clone(step)), ("model", LogisticRegression(max_iter=300))])


def accuracies(X, y):
    """Score each step on new rows, untuned and then with the best of the same five widths."""
    old, new, known, truth = data.held_out(X, y)
    sigmas = WIDTHS * np.sqrt(old.var(axis=0).sum())
    untuned, tuned = [], []
    for name, step in STEPS.items():
        grid = {"map__bandwidth": sigmas} if name == "ours" else {"map__gamma": 0.5 / sigmas**2}
        untuned.append(pipeline(step).fit(old, known).score(new, truth))
        tuned.append(GridSearchCV(pipeline(step), grid, cv=3).fit(old, known).score(new, truth))
    return [*untuned, *tuned]


def speed_up(ours, theirs, X):
    seconds = [min(timed(clone(each).fit, X)[1] for _ in range(3)) for each in (ours, theirs)]
    return seconds[1] / seconds[0]


def search_seconds(X, y):
    """Search 20 candidates. KernelPCA has no t, so it takes four widths for each of ours."""
    sigmas = np.sqrt(X.var(axis=0).sum()) * np.geomspace(WIDTHS[0], WIDTHS[-1], 20)
    grids = {
        "ours": {"map__bandwidth": sigmas[::4], "map__t": [0, 1, 2, 4]},
        "KernelPCA": {"map__gamma": 0.5 / sigmas**2},
    }
    for name, grid in grids.items():
        search, seconds = timed(GridSearchCV(pipeline(STEPS[name]), grid, cv=3).fit, X, y)
        yield name, seconds, search.best_score_


def main():
    warnings.simplefilter("ignore")  # a grid holds widths that are too narrow
    sets = list(data.small_sets(1200))
    scores = np.array([accuracies(X, y) for _, X, y in sets])
    rows = [(name, *row) for (name, _, _), row in zip(sets, scores, strict=True)]
    header = ["set", *STEPS, *(f"{name}, tuned" for name in STEPS)]
    table(header, [*rows, ("mean", *scores.mean(axis=0))])

    fits = {
        "`TameDiffusionMap` over `KernelPCA`": (STEPS["ours"], STEPS["KernelPCA"]),
        "`NormalizedGraphLaplacianEmbedding` over `SpectralEmbedding`": (
            NormalizedGraphLaplacianEmbedding(N_COLUMNS),
            SpectralEmbedding(N_COLUMNS, n_neighbors=10, random_state=0),
        ),
    }
    ratios = {name: [speed_up(*pair, X) for _, X, _ in sets] for name, pair in fits.items()}
    table(
        ["speed of one fit", "geometric mean", "worst", "best"],
        [(name, gmean(each), min(each), max(each)) for name, each in ratios.items()],
    )
    table(["a search on digits", "s", "best accuracy"], search_seconds(*sets[0][1:]))
