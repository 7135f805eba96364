"""A first look at the kernel on a sample, from which the solvers take their starting sizes."""

import numpy as np

from sklearn_tame._arrays import slabs, substream
from sklearn_tame._data.rows import Rows
from sklearn_tame._solvers.interface import Pilot, Problem
from sklearn_tame._threads import Workers
from sklearn_tame._typing import Array

_SAMPLE, _QUERIES = 12_000, 96


def take_pilot(problem: Problem, rows: Rows, workers: Workers) -> Pilot:
    sample = rows.sample(rows.bounded(_SAMPLE, 4000), substream(problem.seed, "pilot"), workers)
    kernel, X, weights = problem.kernel, sample.X, sample.weights / sample.weights.sum()
    if not kernel.has_bandwidth:
        return Pilot(sample, 1.0, np.inf, 1.0)

    distances = kernel.metric.to(X)

    def measure(block: Array) -> Array:
        logs = kernel.log_profile(distances(X[block]) / kernel.bandwidth)
        logs = np.maximum(logs, -60).astype(np.float32)
        values = np.exp(logs) * weights.astype(np.float32)
        density = values.sum(axis=1)
        values[logs == 0] = 0
        values /= values.sum(axis=1, keepdims=True) + 1e-37
        # Under a Gaussian, -2 ln K is chi-squared. Noise shifts its mean but not its variance.
        variance = (values * logs * logs).sum(axis=1) - (values * logs).sum(axis=1) ** 2
        return np.column_stack([density, 2 * variance, (logs > -60).mean(axis=1)])

    queries = np.arange(min(_QUERIES, len(weights)))
    density, dimension, fill = np.vstack(workers.map(measure, slabs(queries, 16))).T
    return Pilot(
        sample,
        float(np.average(1 / np.maximum(density, 1e-12), weights=weights[queries])),
        float(np.median(dimension)) if kernel.function == "rbf" else np.inf,
        float(fill.mean()) if kernel.is_gaussian and isinstance(X, np.ndarray) else 1.0,
    )
