"""Pseudotime, clusters, the way back and novelty on new rows, each beside its usual tool."""

import warnings
from itertools import product

import numpy as np
from scipy.stats import spearmanr
from sklearn.cluster import SpectralClustering
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA, KernelPCA
from sklearn.metrics import adjusted_rand_score, roc_auc_score
from sklearn.neighbors import LocalOutlierFactor

from benchmarks import data
from benchmarks.report import table
from sklearn_tame import DiffusionClustering, TameDiffusionMap
from sklearn_tame.datasets import make_lineage

NEAR = {"kernel": "nearest_neighbors", "normalization": "random_walk"}


def orders():
    import scanpy

    simulated = scanpy.datasets.krumsiek11()  # four runs of 160 steps
    lineages = {"scanpy's krumsiek11": (simulated.X.astype(float), np.arange(640) % 160)}
    for splits in (0, 1, 3):
        lineages[f"`make_lineage`, {splits} splits"] = make_lineage(
            3000, n_splits=splits, random_state=7
        )[:2]
    for name, (X, time) in lineages.items():
        cells, root = scanpy.AnnData(X, uns={"iroot": time.argmin()}), int(time.argmin())
        scanpy.pp.neighbors(cells, use_rep="X")
        scanpy.tl.diffmap(cells)
        scanpy.tl.dpt(cells)
        seen = TameDiffusionMap(10, **NEAR).fit(X).pseudotime(root)
        is_new = np.random.default_rng(0).random(len(X)) < 0.2
        fitted = TameDiffusionMap(10, **NEAR).fit(X[~is_new])
        new = fitted.pseudotime(time[~is_new].argmin(), X[is_new])
        pairs = [(cells.obs["dpt_pseudotime"], time), (seen, time), (new, time[is_new])]
        yield name, *(spearmanr(*pair)[0] for pair in pairs)


def round_trip(step, old, new):
    return step.fit(old).inverse_transform(step.transform(new))


def on_one_set(X, y):
    """Return the peer's figure and ours, for each job."""
    cut, count = int(0.7 * len(X)), len(set(y))
    old, new = X[:cut], X[cut:]
    seen = SpectralClustering(count, affinity="nearest_neighbors", random_state=0).fit_predict(X)
    clusters = [seen[cut:], DiffusionClustering(count).fit(old).predict(new)]
    figures = [[adjusted_rand_score(y[cut:], labels) for labels in clusters]]

    def novelty(model, stranger):
        return roc_auc_score(
            y[cut:] != stranger, model.fit(old[y[:cut] != stranger]).score_samples(new)
        )

    models = LocalOutlierFactor(novelty=True), TameDiffusionMap()
    figures.append([np.mean([novelty(m, c) for c in np.unique(y[cut:])[:4]]) for m in models])
    for width in (2, 10):
        errors = [
            np.linalg.norm(round_trip(cls(width), old, new) - new)
            for cls in (PCA, TameDiffusionMap)
        ]
        figures.append(errors / np.linalg.norm(new - old.mean(axis=0)))
    return figures


def real_sets():
    figures = np.array([on_one_set(X, y) for _, X, y in data.labeled_sets()])
    jobs = [
        ("clusters: adjusted Rand index", "`SpectralClustering`", 1),
        ("a class left out: area under ROC", "`LocalOutlierFactor`", 1),
        ("round trip, 2 columns: relative error", "`PCA`", -1),
        ("round trip, 10 columns: relative error", "`PCA`", -1),
    ]
    for (job, peer, sign), (theirs, ours) in zip(jobs, figures.transpose(1, 2, 0), strict=True):
        wins = f"{(sign * (ours - theirs) > 0).sum()} of {len(ours)}"
        yield job, peer, theirs.mean(), ours.mean(), wins


def denoising(noise, is_training_noisy):
    """Each method gets its best settings, judged on the clean images."""
    digits, generator = load_digits().data / 16, np.random.default_rng(5)
    old, new = np.split(generator.permutation(digits), [1400])
    old, noisy = generator.normal(old, noise * is_training_noisy), generator.normal(new, noise)
    widths = (10, 20, 30, 40)
    kernel_pcas = [
        KernelPCA(width, kernel="rbf", gamma=gamma, alpha=alpha, fit_inverse_transform=True)
        for width, gamma, alpha in product((20, 40, 80), (0.01, 0.03, 0.1, 0.3), (0.01, 0.1, 1))
    ]
    errors = (
        min(np.mean((round_trip(step, old, noisy) - new) ** 2) for step in steps)
        for steps in (map(PCA, widths), kernel_pcas, map(TameDiffusionMap, widths))
    )
    return noise, "noisy" if is_training_noisy else "clean", *errors


def main():
    warnings.simplefilter("ignore")
    table(["rank correlation with time", "scanpy", "ours", "ours, new cells"], orders())
    table(["job", "peer", "theirs", "ours", "sets where ours is ahead"], real_sets())
    cases = product((0.15, 0.25), (False, True))
    table(
        ["noise", "training rows", "PCA", "KernelPCA", "ours"], (denoising(*case) for case in cases)
    )
