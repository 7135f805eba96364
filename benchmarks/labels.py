"""Features for a classifier, and classes from a few labels, beside the usual tools."""

import warnings

import numpy as np
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neighbors import KNeighborsClassifier, NeighborhoodComponentsAnalysis
from sklearn.pipeline import make_pipeline
from sklearn.semi_supervised import LabelSpreading
from sklearn.svm import SVC

from benchmarks import data
from benchmarks.report import table, timed
from sklearn_tame import ManifoldClassifier, SupervisedDiffusionMap, TameDiffusionMap

COUNTS = (1, 3, 20)


def models(n_classes):
    """Return each method's settings to try. A peer is credited with its best on each set."""
    from umap import UMAP

    width = min(10, n_classes - 1)
    shrunk = LinearDiscriminantAnalysis("eigen", "auto", n_components=width)
    steps = {
        "PCA": [PCA(10, random_state=0)],
        "`TameDiffusionMap`": [TameDiffusionMap(10)],
        "LDA": [LinearDiscriminantAnalysis(n_components=width), shrunk],
        "NCA": [NeighborhoodComponentsAnalysis(10, random_state=0)],
        "UMAP": [UMAP(k, 10) for k in (5, 15)],
        "ours": [SupervisedDiffusionMap(10)],
    }
    return {
        name: [make_pipeline(step, KNeighborsClassifier()) for step in settings]
        for name, settings in steps.items()
    } | {"SVC": [SVC(C=C) for C in (1, 10, 100)]}


def accuracy(model, old, new, y_old, y_new):
    try:
        return model.fit(old, y_old).score(new, y_new)
    except np.linalg.LinAlgError:  # LDA's shrinkage fails on constant features
        return 0.0


def features():
    found = []
    for name, X, y in data.labeled_sets():
        split, candidates = data.held_out(X, y), models(len(set(y))).values()
        found.append([max(accuracy(model, *split) for model in each) for each in candidates])
        yield name, *(f"{score:.3f}" for score in found[-1])
    yield "**mean**", *(f"{score:.3f}" for score in np.mean(found, axis=0))


def fashion():
    from umap import UMAP

    X, y = data.fashion(50)
    for step in (UMAP(n_components=10), SupervisedDiffusionMap(10)):
        clone(step).fit(X[:5000], y[:5000])  # compiling is not timed
        seconds = timed(step.fit, X[:60_000], y[:60_000])[1]
        vote = KNeighborsClassifier().fit(step.embedding_, y[:60_000])
        score = vote.score(step.transform(X[60_000:]), y[60_000:])
        yield f"`{type(step).__name__}`, 10 columns", "60,000", "60,000", seconds, score
    few = draw_labels(y[:50_000].astype(int), 5, 0)
    learner, seconds = timed(ManifoldClassifier(unlabeled=-1).fit, X[:50_000], few)
    yield "`ManifoldClassifier`", "50,000", 50, seconds, learner.score(X[60_000:], y[60_000:])
    yield "its basis alone", "50,000", 0, timed(clone(learner.basis_).fit, X[:50_000])[1], ""


def draw_labels(y, count, seed):
    """Keep ``count`` labels of each class, or half of a small one."""
    generator, few = np.random.default_rng(seed), np.full(len(y), -1)
    for label in set(y):
        members = generator.permutation(np.flatnonzero(y == label))
        few[members[: min(count, (len(members) + 1) // 2)]] = label
    return few


def spread_labels(X, few):
    """Return each method's predictions, at each of its settings."""
    import graphlearning

    known = np.flatnonzero(few >= 0)
    graphs = [graphlearning.weightmatrix.knn(X, k, knn_data=neighbors(X, k)) for k in (10, 30)]
    spreading = [LabelSpreading("knn", n_neighbors=k, alpha=0.9, max_iter=200) for k in (7, 20)]
    return [
        [KNeighborsClassifier(1).fit(X[known], few[known]).predict(X)],
        [model.fit(X, few).transduction_ for model in spreading],
        [graphlearning.ssl.poisson(graph).fit_predict(known, few[known]) for graph in graphs],
        [ManifoldClassifier(unlabeled=-1).fit(X, few).predict(X)],
    ]


def neighbors(X, k):
    return KNeighborsClassifier(k + 1).fit(X, np.zeros(len(X))).kneighbors(X)[::-1]


def few_labels():
    sets = [(X, y) for _, X, y in data.labeled_sets()]
    for count in COUNTS:
        scores = []
        for seed, (X, y) in enumerate(sets):
            few = draw_labels(y, count, seed)
            predictions = spread_labels(X, few)
            scores.append([max((p == y)[few < 0].mean() for p in each) for each in predictions])
        yield count, *(f"{score:.3f}" for score in np.mean(scores, axis=0))


def main():
    warnings.simplefilter("ignore")
    table(["set", *models(2)], features())
    learners = ["nearest label", "`LabelSpreading`", "Poisson learning", "`ManifoldClassifier`"]
    table(["labels a class", *learners], few_labels())
    table(["method", "rows", "labels", "fit, s", "accuracy"], fashion())
