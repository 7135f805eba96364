"""The route for small data: the whole kernel matrix, from distances that were measured once."""

from collections.abc import Callable

import numpy as np

from sklearn_tame._core.kernels.kernel import Kernel
from sklearn_tame._core.kernels.operators.interface import SquareOperator
from sklearn_tame._core.kernels.operators.sparsifier import sparsify_by_sampling
from sklearn_tame._core.kernels.operators.tiled import LOWEST_EXPONENT
from sklearn_tame._core.linalg.preconditioner import Sparsifier
from sklearn_tame._core.runtime.arrays import Array, batches_of, positions, span_of
from sklearn_tame._core.runtime.threads import thread_count, thread_map

# With fewer rows, a product is over before a second thread wakes.
_THREADED = 1200


class DenseOperator(SquareOperator):
    def __init__(self, kernel: Kernel, distances: Array) -> None:
        self.shape = distances.shape
        self._values = K = np.empty(self.shape)

        def fill(run: Array) -> None:  # exponentials take most of the time, so half are mirrored
            upper = np.s_[span_of(run), run[0] :]
            logs = kernel.log_values(distances[upper])
            K[upper] = np.exp(np.maximum(logs, LOWEST_EXPONENT, out=logs), out=logs)
            K.T[upper] = logs

        thread_map(fill, batches_of(len(K), 16 * len(K)))

    def product(self, V: Array) -> Array:
        # BLAS is fastest with the narrow factor on the left, and K is symmetric.
        K = self._values
        runs = np.array_split(K, thread_count() if len(K) > _THREADED else 1, axis=1)
        return np.hstack(thread_map(V.T.__matmul__, runs)).T

    def rows(self, numbers: Array) -> Array:
        return self._values[numbers]

    def diagonal(self) -> Array:
        return self._values.diagonal()

    def sparsifier(self, scale: Array, trivial: Array) -> Sparsifier:
        return sparsify_by_sampling(self._map_blocks, scale, trivial)

    def _map_blocks(self, function: Callable[[Array, Array, Array], Array]) -> list[Array]:
        K = self._values
        return thread_map(
            lambda run: function(run, positions(K), K[span_of(run)]), batches_of(len(K), 2 * len(K))
        )
