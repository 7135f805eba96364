"""A 10,000,000 x 50 array, 4 GB, generated lazily and fitted by two workers of 1 GB each."""

import tempfile
from pathlib import Path

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

from benchmarks import data
from benchmarks.report import peak_gigabytes, table, timed
from sklearn_tame import TameDiffusionMap

N_CHUNKS, CHUNK = 100, 100_000


def fit():
    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(n_workers=2, memory_limit="1GB", **settings) as cluster,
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
