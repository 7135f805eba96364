"""Held-out accuracy on real data, beside PCA, Isomap and UMAP, and the cost of self-tuning."""

import warnings

import numpy as np
from sklearn.decomposition import PCA
from sklearn.manifold import Isomap
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsClassifier

from benchmarks import data
from benchmarks.report import table, timed
from sklearn_tame import TameDiffusionMap, TameDiffusionMapCV


def methods(width):
    """Return each method's settings to try. A peer is credited with its best on each set."""
    from umap import UMAP

    return {
        "PCA": [PCA(width, random_state=0)],
        "Isomap": [Isomap(n_components=width, n_neighbors=k) for k in (5, 15)],
        "UMAP": [UMAP(k, width, random_state=0) for k in (5, 15)],
        "default": [TameDiffusionMap(width)],
        "neighbor kernel": [
            TameDiffusionMap(width, kernel="nearest_neighbors", normalization="random_walk")
        ],
        "CV": [TameDiffusionMapCV(width)],
        "CV with labels": [TameDiffusionMapCV(width)],
    }


def accuracy(step, X, y, sees_labels):
    scores = []
    for old, new in KFold(3, shuffle=True, random_state=0).split(X):
        embedding = step.fit_transform(X[old], y[old] if sees_labels else None)
        vote = KNeighborsClassifier().fit(embedding, y[old])
        scores.append(vote.score(step.transform(X[new]), y[new]))
    return float(np.mean(scores))


def accuracies(width):
    found = []
    for name, X, y in data.labeled_sets():
        found.append(
            [
                max(accuracy(step, X, y, "labels" in method) for step in steps)
                for method, steps in methods(width).items()
            ]
        )
        yield name, *(f"{score:.3f}" for score in found[-1])
    yield "mean", *(f"{score:.3f}" for score in np.mean(found, axis=0))
    yield (
        "worst, less PCA",
        *(f"{gap:+.3f}" for gap in (np.array(found).T - np.array(found)[:, 0]).min(axis=1)),
    )


def search_costs():
    X = data.fashion(50)[0]
    grid = {"bandwidth_scale": [0.25, 0.5, 1, 2, 4], "t": [0.5, 1, 2, 4, 8]}
    ours = TameDiffusionMapCV(param_grid=grid, scoring="geodesic", cv=3)
    seconds, theirs = (
        timed(s.fit, X[:3000])[1] for s in (ours, GridSearchCV(TameDiffusionMap(), grid, cv=3))
    )
    yield "3,000 rows, 5 x 5 grid, 3 folds", seconds, "GridSearchCV", theirs
    for width in (2, 10):
        search, seconds = timed(TameDiffusionMapCV(width).fit, X)
        alone = timed(TameDiffusionMap(width, **search.best_params_).fit, X)[1]
        yield f"70,000 rows, {width} columns", seconds, "the winner alone", alone


def main():
    warnings.simplefilter("ignore")
    table(["search", "s", "beside", "s"], search_costs())
    for width in (2, 10):
        table([f"{width} columns", *methods(width)], accuracies(width))
