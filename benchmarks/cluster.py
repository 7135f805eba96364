"""A 10,000,000 x 50 array, 4 GB, generated lazily and fitted by two workers of 1 GB each."""

import tempfile
from pathlib import Path

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster
from sklearn import config_context
from sklearn.metrics import adjusted_rand_score

from benchmarks import data
from benchmarks.report import peak_gigabytes, table, timed
from sklearn_tame import DiffusionClustering, TameDiffusionMap

N_CHUNKS, CHUNK = 100, 100_000
SETTINGS = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}


def fit():
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(n_workers=2, memory_limit="1GB", **SETTINGS) as cluster,
        Client(cluster) as client,
    ):
        reads = Path(folder, "reads")

        def generate(block_id):
            with reads.open("a") as tally:
                tally.write(".")
            return data.noisy_roll(CHUNK, block_id[0])[0]

        X = da.map_blocks(generate, chunks=((CHUNK,) * N_CHUNKS, (50,)), meta=np.empty((0, 0)))
        fitted, seconds = timed(TameDiffusionMap(10).fit, X)
        passes = reads.stat().st_size / N_CHUNKS
        generating = passes * timed(X.sum().compute)[1]
        workers = max(client.run(peak_gigabytes).values())
        return seconds, generating, passes, workers, peak_gigabytes(), fitted.approximation_error_


def clusters(n_chunks=60, width=100):
    """Cluster 4.8 GB of groups with a neighbor graph, beside a fit in memory."""
    centers = 0.45 * np.random.default_rng(0).normal(size=(10, width))
    truth = np.arange(CHUNK) % len(centers)

    def generate(block_id):
        return np.random.default_rng(block_id[0]).normal(centers[truth])

    with (
        LocalCluster(n_workers=2, memory_limit="1GB", **SETTINGS) as cluster,
        Client(cluster) as client,
    ):
        X = da.map_blocks(generate, chunks=((CHUNK,) * n_chunks, (width,)), meta=np.empty((0, 0)))
        for name, rows in {"Dask": X, "in memory": generate([0])[:20_000]}.items():
            with config_context(working_memory=64):
                fitted, seconds = timed(DiffusionClustering(len(centers)).fit, rows)
            score = adjusted_rand_score(
                truth[:20_000], fitted.predict(generate([n_chunks])[:20_000])
            )
            workers = max(client.run(peak_gigabytes).values())
            yield name, f"{len(rows):,}", f"{fitted.n_samples_fit_:,}", seconds, workers, score


def main():
    header = [
        "s",
        "of which generating",
        "passes",
        "worker's peak GB",
        "client's peak GB",
        "estimated error",
    ]
    table(header, [fit()])
    table(["input", "rows", "in the graph", "s", "worker's peak GB", "Rand index"], clusters())
