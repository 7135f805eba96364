"""The tile loop, `transform`, and the cache. Each method has the best of three runs.

datafold needs an old scikit-learn. To include it, set DATAFOLD_PYTHON to a Python that has it.
"""

import os
import subprocess
import tempfile

import numpy as np
from sklearn.metrics.pairwise import rbf_kernel

from benchmarks import data
from benchmarks.peers import METHODS
from benchmarks.report import isolated, table, timed
from sklearn_tame import TameDiffusionMap
from sklearn_tame._core.kernels.families import DistanceKernel
from sklearn_tame._core.kernels.operators.choice import bind_points
from sklearn_tame._core.kernels.operators.interface import FULL
from sklearn_tame._core.runtime.threads import using_n_jobs

DATAFOLD = """
import timeit
from datafold.dynfold import DiffusionMaps
from datafold.pcfold import GaussianKernel
from sklearn.datasets import make_swiss_roll
X, new = (make_swiss_roll(n, noise=0.1, random_state=s)[0] for n, s in [(10_000, 0), (20_000, 1)])
kernel = GaussianKernel(epsilon=1.0, distance={"cut_off": 4.0})
fitted = DiffusionMaps(kernel, n_eigenpairs=11, alpha=0).fit(X)
print(min(timeit.repeat(lambda: fitted.transform(new), number=1, repeat=3)))
"""


def best_time(function, *args):
    return min(timed(function, *args)[1] for _ in range(3))


def tile_loop(width, dtype):
    """Multiply by a kernel so wide that no entry can be skipped."""
    rng = np.random.default_rng(0)
    X, V = rng.random((12_000, width)) / np.sqrt(width), rng.random((12_000, 12))
    tiled = bind_points(DistanceKernel(), X, FULL._replace(dtype=dtype))
    want, plain = rbf_kernel(X, gamma=0.5) @ V, best_time(lambda: rbf_kernel(X, gamma=0.5) @ V)
    error = np.abs(tiled.product(X, V) / want - 1).max()
    with using_n_jobs(None):
        seconds = best_time(tiled.product, X, V)
    return width, dtype.__name__, len(X) ** 2 / seconds / 1e9, plain / seconds, f"{error:.0e}"


def transform(method):
    fitted, new = METHODS[method]().fit(data.roll(10_000)[0]), data.roll(20_000, seed=1)[0]
    one_row = np.median([timed(fitted.transform, new[[i]])[1] for i in range(100)])
    return method, best_time(fitted.transform, new), 1000 * one_row


def transforms():
    for method in ["ours, sigma=1", "ours, sigma=1, exact", "KernelPCA", "pydiffmap"]:
        yield isolated(transform, method)
    if python := os.environ.get("DATAFOLD_PYTHON"):
        yield (
            "datafold, cut at 4 sigma",
            float(subprocess.check_output([python, "-c", DATAFOLD])),
            "",
        )


def cache(n):
    X = data.roll(n)[0]
    with tempfile.TemporaryDirectory() as folder:
        times = [timed(TameDiffusionMap(10, t=t, memory=folder).fit, X)[1] for t in range(5)]
    return f"{n:,}", sum(times) / timed(TameDiffusionMap(10).fit, X)[1]


def main():
    header = ["features", "precision", "G entries/s", "times `rbf_kernel(X) @ V`", "error"]
    table(
        header, (tile_loop(width, dtype) for width in (3, 50) for dtype in (np.float64, np.float32))
    )
    table(["method", "20,000 rows, s", "one row, ms"], transforms())
    table(["points", "five values of t with `memory`, over one fit"], map(cache, [3000, 100_000]))
