"""The fast path for tables: a kernel of the Manhattan distance, on dense features.

Most entries of a table's indicators equal their median. About that origin, a distance is the length
of the center, corrected along the few features where the row is not 0.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from sklearn_tame._core.kernels.operators.matrices import DenseBlock
from sklearn_tame._core.kernels.operators.tiled import LOWEST_EXPONENT, PairwiseKernel
from sklearn_tame._core.runtime.arrays import Array
from sklearn_tame._core.runtime.compiled import compiled

# The correction loses eps times the center's length, which may be so many bandwidths.
_LONGEST: dict[type, float] = {np.float32: 20.0, np.float64: 1e3}
# So many bandwidths away the kernel is 0, and a square does not yet overflow.
_FAR = 1e6


class ManhattanKernel(PairwiseKernel):
    def tiles(self, rows: Array, scales: Array | None) -> Iterator[DenseBlock]:
        origin, columns, lengths = self._about_origin
        dtype = self.precision.dtype
        if scales is not None or not lengths.max() < _LONGEST[dtype]:
            yield from super().tiles(rows, scales)
            return
        offsets = ((rows - origin) / self.kernel.bandwidth).clip(-_FAR, _FAR)
        logs: Array = np.empty((len(rows), self.n_centers), dtype)
        _negative_distances(np.ascontiguousarray(offsets, dtype), columns, lengths, logs)
        if self.kernel.is_smooth:
            logs *= -0.5 * logs
        np.maximum(logs, LOWEST_EXPONENT, out=logs)
        yield DenseBlock(np.arange(self.n_centers), np.exp(logs, out=logs), self.n_centers)

    @cached_property
    def _about_origin(self) -> tuple[Array, Array, Array]:
        """The origin, and the centers as columns with their lengths, in bandwidths."""
        points = self.centers.points.astype(np.float64)
        origin = np.quantile(points[:: 1 + len(points) // 100], 0.5, axis=0, method="lower")
        columns = np.ascontiguousarray((points - origin).T / self.kernel.bandwidth)
        lengths = np.abs(columns).sum(axis=0)
        return origin, columns.astype(self.precision.dtype), lengths.astype(self.precision.dtype)


@compiled
def _negative_distances(X: Array, columns: Array, lengths: Array, result: Array) -> None:
    used = np.zeros(X.shape[1] + 4, np.intp)
    values = np.zeros(X.shape[1] + 4, X.dtype)
    for i in range(len(X)):
        count = 0
        for f in range(X.shape[1]):
            used[count], values[count] = f, X[i, f]
            count += X[i, f] != 0
        values[count : count + 4] = 0
        sums = result[i]
        for j in range(len(sums)):
            sums[j] = -lengths[j]
        for f in range(0, count, 4):  # four at a time, or storing the sums is the cost
            x0, x1, x2, x3 = values[f], values[f + 1], values[f + 2], values[f + 3]
            y0, y1 = columns[used[f]], columns[used[f + 1]]
            y2, y3 = columns[used[f + 2]], columns[used[f + 3]]
            for j in range(len(sums)):
                before = abs(y0[j]) + abs(y1[j]) + abs(y2[j]) + abs(y3[j])
                after = abs(x0 - y0[j]) + abs(x1 - y1[j]) + abs(x2 - y2[j]) + abs(x3 - y3[j])
                sums[j] += before - after
