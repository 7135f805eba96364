"""The fast path: a Gaussian of Euclidean distance, on dense features."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from sklearn_tame._core.kernels.operators.interface import SINGLE
from sklearn_tame._core.kernels.operators.matrices import DenseBlock
from sklearn_tame._core.kernels.operators.tiled import LOWEST_EXPONENT, TILE_ENTRIES, TiledKernel
from sklearn_tame._core.neighbors.blocks import BallCover, centered, compact_blocks
from sklearn_tame._core.neighbors.euclidean import FEW_FEATURES
from sklearn_tame._core.runtime.arrays import Array, batched

# The expanded square loses eps * radius^2 in the exponent. These radii, in bandwidths, are
# where that reaches 1e-5 in single precision and 1e-12 in double.
_RADII: dict[Any, float] = {np.float32: 8.0, np.float64: 70.0}
# Within this many bandwidths of their mean, centers are too close together for any to be skipped.
_COMPACT = 5.0
# With more features than this, centering the centers on each block costs more than skipping saves.
_MANY_FEATURES = 64


class GaussianKernel(TiledKernel):
    """Each tile is one matrix product and one exponential, and distant centers are skipped.

    With s = 1 unless the bandwidth is adaptive, and lengths in bandwidths, ln K(x, y) is the inner
    product of [x, -|x|^2 / 2, 1] / s(x) and [y, 1, -|y|^2 / 2] / s(y).
    """

    def blocks(self, X: Array) -> list[Array]:
        # Small blocks skip more centers, and large ones spend less time in Python.
        if self._shared is not None:
            return batched(len(X), int(np.clip(min(len(X) // 8, 2**19 // X.shape[1]), 256, 2048)))
        return compact_blocks(X, int(np.clip(len(X) // 48, 384, 4096)))

    def stored_blocks(self, X: Array) -> list[Array]:
        if self._shared is not None:
            return super().stored_blocks(X)
        return compact_blocks(X, max(160, len(X) // 512))

    def tiles(self, rows: Array, scales: Array | None) -> Iterator[DenseBlock]:
        least = max(128, min(512, rows.shape[1]))  # long rows are worth multiplying only once
        width, lowest = (
            max(least, TILE_ENTRIES // len(rows)),
            1.0 if scales is None else scales.min(),
        )
        if self._shared is not None:
            middle, right, spread = self._shared
            left, radius = self._extended(
                rows, middle, scales, -2, np.result_type(rows, right, middle)
            )
            unit = np.sqrt(lowest) * np.sqrt(self._scale_range[0])
            if radius < self._limit * unit:
                columns = np.arange(self.n_centers)
                yield from self._multiply(left, right, columns, width, (radius + spread) / unit)
                return

        middle = centered(rows)[0]
        left, radius = self._extended(rows, middle, scales, -2)
        reach: Array | float = self.kernel.reach(self.precision.cutoff)
        if scales is not None and self.centers.scales is not None:
            reach = reach * np.sqrt(scales.max()) * np.sqrt(self.centers.scales)
        near = self._cover.near(middle, (radius + reach) * self.kernel.bandwidth)
        for group in batched(near, max(8 * width, 2**16 // rows.shape[1])):
            own = None if self.centers.scales is None else self.centers.scales[group]
            unit = 1.0 if own is None else np.sqrt(lowest) * np.sqrt(own.min())
            if not radius < _RADII[np.float64] * unit:
                logs = np.maximum(self._logs(rows, scales, group), LOWEST_EXPONENT)
                yield DenseBlock(group, np.exp(logs), self.n_centers)
                continue
            right = self._extended(self.centers.points.take(group, axis=0), middle, own, -1)[0]
            farthest = radius + (reach[group] if isinstance(reach, np.ndarray) else reach)
            close = np.flatnonzero(right[-1] >= -((farthest / self._unit) ** 2) / 2 * right[-2])
            dtype = self.precision.dtype if radius < _RADII[np.float32] * unit else np.float64
            right = right.take(close, axis=1).astype(dtype, copy=False)
            yield from self._multiply(
                left, right, group[close], width, (radius + np.max(farthest)) / unit
            )

    def _multiply(
        self, left: Array, right: Array, columns: Array, width: int, longest: float
    ) -> Iterator[DenseBlock]:
        left = left.astype(right.dtype, copy=False).T
        for start in range(0, len(columns), width):
            values = left @ right[:, start : start + width]
            if longest**2 / 2 > -LOWEST_EXPONENT:
                np.maximum(values, LOWEST_EXPONENT, out=values)
            yield DenseBlock(
                columns[start : start + width], np.exp(values, out=values), self.n_centers
            )

    def _extended(
        self, X: Array, middle: Array, scales: Array | None, norm_row: int, dtype: Any = np.float64
    ) -> tuple[Array, float]:
        """Return the extended rows as columns, and their radius about the middle, in bandwidths."""
        few = X.shape[1] <= FEW_FEATURES  # NumPy is slow along short rows
        extended = np.empty((X.shape[1] + 2, len(X)), dtype, order="C" if few else "F")
        offsets = np.subtract(X.T, middle.astype(dtype)[:, None], out=extended[:-2])
        offsets *= 1 / (self.kernel.bandwidth * self._unit)
        extended[-2:] = 1
        extended[norm_row] = -0.5 * np.einsum("ij,ij->j", offsets, offsets)
        radius = np.sqrt(-2.0 * float(extended[norm_row].min())) * self._unit
        if scales is not None:
            extended *= self._unit / scales
        return extended, radius

    @property
    def _limit(self) -> float:
        """The radius allowed. Whoever accepts a rough cutoff accepts ten times the rounding."""
        return _RADII[self.precision.dtype] * (3 if self.precision.cutoff > SINGLE.cutoff else 1)

    @cached_property
    def _unit(self) -> float:
        """A typical local scale, which keeps the data's units out of single precision."""
        return 1.0 if self.centers.scales is None else float(np.median(self.centers.scales))

    @cached_property
    def _scale_range(self) -> tuple[float, float]:
        scales = self.centers.scales
        return (1.0, 1.0) if scales is None else (scales.min(), scales.max())

    @cached_property
    def _cover(self) -> BallCover:
        return BallCover(self.centers.points)

    @cached_property
    def _shared(self) -> tuple[Array, Array, float] | None:
        """The centers extended once for all blocks, unless it pays to do that for each block."""
        points, dtype = self.centers.points, self.precision.dtype
        middle = centered(points[:: 1 + len(points) // 1000])[0]
        if (
            np.abs(middle).max() < 1e3 * (unit := self.kernel.bandwidth * self._unit)
            and 1e-10 < unit < 1e10
        ):
            middle = middle.astype(np.float32)  # float32 rows can then be centered as they are
        right, radius = self._extended(points, middle, self.centers.scales, -1)
        limit = self._limit if points.shape[1] > _MANY_FEATURES else _COMPACT
        if radius < min(limit * self._scale_range[1], self._limit * self._scale_range[0]):
            return middle, right.astype(dtype, copy=False), radius
        return None
