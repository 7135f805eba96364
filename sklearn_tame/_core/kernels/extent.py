"""How far the kernel reaches on a sample, from which the solvers take their starting sizes."""

from typing import NamedTuple

import numpy as np

from sklearn_tame._core.data.rows import Rows, Sample
from sklearn_tame._core.kernels.kernel import Kernel
from sklearn_tame._core.runtime.arrays import Array, batched, derived_seed, median, shares_of
from sklearn_tame._core.runtime.threads import thread_map

# The sample has the first number of rows, or down to the second if they are wide.
_SAMPLE = (12_000, 4000)
_QUERIES = 96
# A product skips the entries whose logarithm is below this.
_NEGLIGIBLE = -60


class KernelExtent(NamedTuple):
    sample: Sample
    n_widths: float  # how many patches as wide as the kernel cover the data: the mean of 1 / q
    dimension: float  # as the kernel sees it, without noise
    fill: float  # the share of the kernel matrix that a product has to compute


def measure_extent(kernel: Kernel, rows: Rows, seed: int) -> KernelExtent:
    sample = rows.sample(rows.bounded(*_SAMPLE), derived_seed(seed, "pilot"))
    X = sample.X
    weights = shares_of(sample.weights)
    if not kernel.has_bandwidth:
        return KernelExtent(sample, 1.0, np.inf, 1.0)

    distances = kernel.metric.to(X)

    def measure(block: Array) -> Array:
        logs = np.maximum(kernel.log_values(distances(X[block])), _NEGLIGIBLE).astype(np.float32)
        values = np.exp(logs) * weights.astype(np.float32)
        density = values.sum(axis=1)
        values[logs == 0] = 0
        values /= values.sum(axis=1, keepdims=True) + 1e-37
        # Under a Gaussian, -2 ln K is chi-squared. Noise shifts its mean but not its variance.
        variance = (values * logs * logs).sum(axis=1) - (values * logs).sum(axis=1) ** 2
        return np.column_stack([density, 2 * variance, (logs > _NEGLIGIBLE).mean(axis=1)])

    queries = np.arange(min(_QUERIES, len(weights)))
    density, dimension, fill = np.vstack(thread_map(measure, batched(queries, 16))).T
    return KernelExtent(
        sample,
        float(np.average(1 / np.maximum(density, 1e-12), weights=weights[queries])),
        median(dimension) if kernel.is_smooth else np.inf,
        float(fill.mean()) if kernel.is_gaussian and isinstance(X, np.ndarray) else 1.0,
    )
