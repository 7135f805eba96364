"""Time, peak memory and quality of a 10-component fit, each in its own process."""

import subprocess
import sys
import warnings

import numpy as np
from scipy.stats import spearmanr
from sklearn.decomposition import KernelPCA
from sklearn.manifold import SpectralEmbedding
from sklearn.neighbors import KNeighborsClassifier

from benchmarks import data
from benchmarks.report import peak_gigabytes, table, timed
from sklearn_tame import TameDiffusionMap

TIME_LIMIT = 150


def pydiffmap():
    from pydiffmap.diffusion_map import DiffusionMap

    return DiffusionMap.from_sklearn(n_evecs=10, epsilon=0.5, alpha=0.0)


def manifolds_rs(**settings):
    from manifolds_rs import DiffusionMaps

    return DiffusionMaps(10, k=15, t=1, **settings)


METHODS = {
    "ours": lambda: TameDiffusionMap(10),
    "ours, sigma=1": lambda: TameDiffusionMap(10, bandwidth=1.0),
    "ours, sigma=1, exact": lambda: TameDiffusionMap(10, bandwidth=1.0, solver="exact"),
    "ours, 15 neighbors": lambda: TameDiffusionMap(
        10, kernel="nearest_neighbors", n_neighbors=15, normalization="random_walk"
    ),
    "SpectralEmbedding, dense": lambda: SpectralEmbedding(
        10, affinity="rbf", gamma=0.5, random_state=0
    ),
    "SpectralEmbedding, multigrid": lambda: SpectralEmbedding(
        10, n_neighbors=15, eigen_solver="amg", n_jobs=-1, random_state=0
    ),
    "KernelPCA": lambda: KernelPCA(
        10, kernel="rbf", gamma=0.5, eigen_solver="randomized", random_state=0
    ),
    "pydiffmap": pydiffmap,
    # Its landmarks are ten times slower on these sizes.
    "manifolds-rs": manifolds_rs,
    "manifolds-rs, approximate neighbors": lambda: manifolds_rs(ann="nndescent"),
}
AT_SCALE = ["SpectralEmbedding, multigrid", "ours", "ours, 15 neighbors", "manifolds-rs"]
WIDE = [*AT_SCALE, "manifolds-rs, approximate neighbors"]
# The first method of each workload is the one that the others are compared with.
WORKLOADS = {
    "roll, 10,000": (
        lambda: data.roll(10_000),
        [
            "SpectralEmbedding, dense",
            "ours, sigma=1, exact",
            "ours, sigma=1",
            "SpectralEmbedding, multigrid",
            "KernelPCA",
            "pydiffmap",
            "manifolds-rs",
        ],
    ),
    "roll, 1,000,000": (lambda: data.roll(1_000_000), AT_SCALE),
    "roll in 50 dimensions, 100,000": (lambda: data.noisy_roll(100_000), AT_SCALE),
    "patches, 100,000": (lambda: data.patches(100_000), WIDE),
    "Fashion-MNIST, 70,000 x 50": (lambda: data.fashion(50), WIDE),
    "Fashion-MNIST, 70,000 x 784": (data.fashion, WIDE),
}


def measure(workload, method):
    """Return seconds, peak gigabytes, and how well the columns follow the truth."""
    X, truth = WORKLOADS[workload][0]()
    warnings.simplefilter("error" if method.startswith("ours") else "ignore")
    embedding, seconds = timed(METHODS[method]().fit_transform, X)
    memory, embedding = peak_gigabytes(), np.real(embedding)
    if truth.dtype.kind == "f":
        return seconds, memory, abs(spearmanr(embedding[::5, 0], truth[::5])[0])
    vote = KNeighborsClassifier().fit(embedding[5000:], truth[5000:])
    return seconds, memory, vote.score(embedding[:5000], truth[:5000])


def rows():
    for workload, (_, methods) in WORKLOADS.items():
        baseline = None
        for method in methods:
            label, name = workload * (method == methods[0]), method.replace("ours", "**ours**")
            command = [sys.executable, "-m", "benchmarks.peers", workload, method]
            try:
                # Every speed-up needs the first method's time, so that one has no limit.
                output = subprocess.check_output(command, timeout=baseline and TIME_LIMIT)
            except subprocess.TimeoutExpired:
                yield label, name, f"over {TIME_LIMIT}", "", "", ""
                continue
            seconds, memory, quality = map(float, output.split()[-3:])
            baseline = baseline or seconds
            yield label, name, seconds, baseline / seconds, f"{memory:.2f}", f"{quality:.3f}"


def main():
    table(["data", "method", "s", "speed-up", "peak GB", "quality"], rows())


if __name__ == "__main__":
    print(*measure(*sys.argv[1:]))
