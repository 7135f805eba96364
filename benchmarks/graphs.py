"""Large neighbor graphs beside pynndescent, and pictures beside the fastest peers."""

import warnings

import numpy as np
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from sklearn.preprocessing import normalize

from benchmarks import data
from benchmarks.report import table, timed
from sklearn_tame import DiffusionLayout, TameDiffusionMap


def shifted_images():
    """Return 50 principal components of each image of Fashion-MNIST, at nine offsets."""
    images = data.fashion()[0]
    pca, shifts = PCA(50, random_state=0).fit(images[:10_000]), [0, -2, 2]
    moved = (np.roll(images.reshape(-1, 28, 28), (a, b), (1, 2)) for a in shifts for b in shifts)
    X = np.vstack([pca.transform(each.reshape(-1, 784)) for each in moved])
    return np.random.default_rng(0).permutation(X)


def documents(n=30_000, n_words=50_000, n_topics=40, length=100):
    """Simulate TF-IDF rows. Words follow Zipf's law, and each topic ranks them in its own way."""
    generator = np.random.default_rng(0)
    topics, ranks = generator.integers(n_topics, size=n), np.arange(n_words)
    orders = np.array([generator.permutation(n_words) for _ in range(n_topics)])
    drawn = generator.choice(ranks, (n, length), p=normalize([1 / (ranks + 10)], "l1")[0])
    words = np.where(generator.random(drawn.shape) < 0.4, orders[topics[:, None], drawn], drawn)
    places = np.repeat(np.arange(n), length), words.ravel()
    counts = sparse.csr_matrix((np.ones(words.size, np.float32), places), shape=(n, n_words))
    return TfidfTransformer().fit_transform(counts), topics


def diffusion_map():
    return TameDiffusionMap(10, kernel="nearest_neighbors", n_neighbors=15)


def search(X):
    from pynndescent import NNDescent

    def peer(X):
        return NNDescent(X, n_neighbors=15, n_trees=8, low_memory=False)

    peer(X[:5000]), diffusion_map().fit(X[:140_000])  # compiling is not timed
    fitted, seconds = timed(diffusion_map().fit, X)
    index, theirs = timed(peer, X)
    true = NearestNeighbors(n_neighbors=15).fit(X).kneighbors(X[:1000], return_distance=False)
    found = index.neighbor_graph[0][:1000], fitted.neighbor_graph()[:1000].tolil().rows
    recalls = [np.mean([np.isin(*pair) for pair in zip(true, each, strict=True)]) for each in found]
    return f"{len(X):,}", theirs, recalls[0], seconds, recalls[1]


def picture(step, X, y, n_warm=5000):
    step.fit_transform(X[:n_warm])  # compiling is not timed
    Z, seconds = timed(step.fit_transform, X)
    vote = KNeighborsClassifier().fit(np.asarray(Z)[10_000:], y[10_000:])
    return seconds, f"{vote.score(np.asarray(Z)[:10_000], y[:10_000]):.3f}"


def pictures():
    import manifolds_rs
    from umap import UMAP

    def ours(X, y, **settings):
        return picture(DiffusionLayout(**settings), X, y, 3000 if sparse.issparse(X) else 31_000)

    X, y = (np.ascontiguousarray(part[:60_000]) for part in data.fashion(50))
    tsne = manifolds_rs.TSNE(perplexity=10.0, n_epochs=500, approx="fft_3k")
    yield "60,000 x 50", "manifolds-rs t-SNE", *picture(tsne, X, y), *ours(X, y)
    by_angle = {
        "70,000 x 384, cosine": data.fashion(384),
        "30,000 TF-IDF rows, cosine": documents(),
    }
    for name, (X, y) in by_angle.items():
        yield name, "UMAP", *picture(UMAP(metric="cosine"), X, y), *ours(X, y, metric="cosine")


def main():
    warnings.simplefilter("ignore")
    header = ["rows", "pynndescent's search, s", "its recall", "our whole fit, s", "our recall"]
    table(header, [search(shifted_images())])
    table(["data", "peer", "s", "accuracy", "our s", "our accuracy"], pictures())
