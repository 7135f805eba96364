"""Pictures of new rows in two columns, beside UMAP and openTSNE."""

import warnings

import numpy as np
from scipy.spatial.distance import cdist
from scipy.stats import spearmanr
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

from benchmarks import data
from benchmarks.report import isolated, peak_gigabytes, table, timed
from sklearn_tame import DiffusionLayout, TameDiffusionMapCV

MEASURES = ["accuracy", "neighbors kept", "order of distances"]
# A fit on so many rows compiles all that a large one runs, so compiling is not timed.
WARM_UP_ROWS = {"UMAP": 5000, "`DiffusionLayout`": 31_000}


def methods():
    """Return each method's settings. The last is its default."""
    from openTSNE import TSNE
    from umap import UMAP

    return {
        "PCA": [PCA(2, random_state=0)],
        "`TameDiffusionMapCV`": [TameDiffusionMapCV()],
        "UMAP": [UMAP(k) for k in (5, 15)],
        "openTSNE": [TSNE(perplexity=p, n_jobs=-1, random_state=0) for p in (10, 30)],
        "`DiffusionLayout`": [DiffusionLayout()],
    }


def draw(step, old, new):
    """Return both pictures, and the seconds that each took."""
    fitted, fit_seconds = timed(step.fit, old)
    B, seconds = timed(fitted.transform, new)
    A = fitted.transform(old) if "PCA" in str(step) or "CV" in str(step) else fitted
    return np.array(getattr(A, "embedding_", A)), np.array(B), fit_seconds, seconds


def quality(A, B, old, new, y_old, y_new):
    true, found = (
        NearestNeighbors(n_neighbors=10).fit(P).kneighbors(Q)[1] for P, Q in ((old, new), (A, B))
    )
    kept = np.mean([len(set(p) & set(q)) / 10 for p, q in zip(true, found, strict=True)])
    distances = (cdist(Q[:200], P[:500]).ravel() for P, Q in ((old, new), (A, B)))
    return KNeighborsClassifier().fit(A, y_old).score(B, y_new), kept, spearmanr(*distances)[0]


def small_sets():
    splits = [data.held_out(X, y) for _, X, y in data.labeled_sets()]
    for name, steps in methods().items():
        means = [
            np.mean([quality(*draw(step, *split[:2])[:2], *split) for split in splits], axis=0)
            for step in steps
        ]
        yield name, *(f"{value:.3f}" for value in np.max(means, axis=0))


def fashion():
    X, y = data.fashion(50)
    split = X[:60_000], X[60_000:], y[:60_000], y[60_000:]
    for name, steps in list(methods().items())[2:]:
        if name in WARM_UP_ROWS:
            draw(steps[-1], X[: WARM_UP_ROWS[name]], X[-3000:])
        A, B, *seconds = draw(steps[-1], *split[:2])
        yield name, *seconds, *(f"{value:.3f}" for value in quality(A, B, *split))


def growth(n):
    seconds = timed(DiffusionLayout().fit, data.noisy_roll(n)[0].astype(np.float32))[1]
    return f"{n:,}", seconds, peak_gigabytes()


def main():
    warnings.simplefilter("ignore")
    table(["twelve sets", *MEASURES], small_sets())
    table(["Fashion-MNIST", "fit, s", "`transform`, s", *MEASURES], fashion())
    table(["rows", "fit, s", "peak GB"], (isolated(growth, n) for n in (100_000, 1_000_000)))
