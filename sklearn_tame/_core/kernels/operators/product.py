"""The compiled product: the distance, the kernel's decay and the sums, in one pass over a tile.

Rows stand in the lanes of a vector, and meet four centers at a time. Distances come from
differences, so none loses digits. This module imports numba.
"""

from typing import Any

import numpy as np

from sklearn_tame._core.kernels.kernel import Kernel
from sklearn_tame._core.runtime.arrays import Array
from sklearn_tame._core.runtime.compiled import compiled
from sklearn_tame._core.runtime.lanes import (
    VECTOR_BYTES,
    inlined,
    load,
    magnitude,
    power_of_two,
    root,
    store,
    zeros,
)

# So many centers, and their values for one vector of rows, stay in the first-level cache.
_TILE = 128


def multiply(
    kernel: Kernel,
    floor: float,
    X: Array,
    row_factors: Array,
    centers: Array,
    center_factors: Array,
    V: Array | None,
) -> Array:
    """Return K(X, centers) @ V in the precision of X, or with no V, K(centers, X).

    ln K is minus the distance, or its square for a Gaussian, times the factors of the row and of
    the center. It is raised to ``floor``.
    """
    n_lanes = VECTOR_BYTES // X.itemsize
    panels = _padded(np.column_stack([X, row_factors.astype(X.dtype)]), n_lanes)
    panels = np.ascontiguousarray(panels.reshape(-1, n_lanes, panels.shape[1]).swapaxes(1, 2))
    points = _padded(np.column_stack([centers, (center_factors / -np.log(2)).astype(X.dtype)]), 4)
    columns = np.zeros((len(points), 0 if V is None else V.shape[1] + -V.shape[1] % 4), X.dtype)
    if V is not None:
        columns[: len(V), : V.shape[1]] = V
    # At an even stride, a tile's values would all compete for a few lines of the cache.
    shape = (len(points), (len(panels) | 1) * n_lanes) if V is None else (_TILE, n_lanes)
    values = np.empty(shape, X.dtype)
    sums = np.zeros((len(panels), columns.shape[1], n_lanes), X.dtype)
    is_manhattan = kernel.metric.name == "manhattan"
    _multiply(
        panels, points, columns, is_manhattan, kernel.is_smooth, floor / np.log(2), values, sums
    )
    if V is None:
        return values[: len(centers), : len(X)]
    return sums.swapaxes(1, 2).reshape(-1, columns.shape[1])[: len(X), : V.shape[1]]


def _padded(rows: Array, multiple: int) -> Array:
    padded = np.zeros((len(rows) + -len(rows) % multiple, rows.shape[1]), rows.dtype)
    padded[: len(rows)] = rows
    return padded


@compiled
def _multiply(
    panels: Array,
    centers: Array,
    V: Array,
    is_manhattan: bool,
    is_smooth: bool,
    floor: float,
    values: Array,
    sums: Array,
) -> None:
    """Add to the sums, or if V has no columns, keep all values. A row ends in its factor."""
    width = centers.shape[1] - 1
    keeps_values = not V.shape[1]
    stride = len(panels) | 1 if keeps_values else 1
    for start in range(0, len(centers), _TILE):
        tile = centers[start : start + _TILE]
        columns = V[start : start + _TILE]
        for number in range(len(panels)):
            panel = panels[number]
            first = start * stride + number if keeps_values else 0
            for j in range(0, len(tile), 4):
                d0 = d1 = d2 = d3 = zeros(panel)
                for f in range(width):
                    x = load(panel, f)
                    d0 = _with_term(d0, x - tile[j, f], is_manhattan)
                    d1 = _with_term(d1, x - tile[j + 1, f], is_manhattan)
                    d2 = _with_term(d2, x - tile[j + 2, f], is_manhattan)
                    d3 = _with_term(d3, x - tile[j + 3, f], is_manhattan)
                store(values, first + j * stride, d0)
                store(values, first + (j + 1) * stride, d1)
                store(values, first + (j + 2) * stride, d2)
                store(values, first + (j + 3) * stride, d3)
            factors = load(panel, width)
            for j in range(len(tile)):
                distances = load(values, first + j * stride)
                if is_manhattan == is_smooth:  # or else the sum has the kernel's power already
                    distances = distances * distances if is_smooth else root(distances)
                exponents = distances * factors * tile[j, width]
                store(values, first + j * stride, power_of_two(exponents, floor))
            own = sums[number]
            for c in range(0, V.shape[1], 4):
                s0 = s1 = s2 = s3 = zeros(panel)
                for j in range(len(tile)):
                    K = load(values, j)
                    s0 = s0 + K * columns[j, c]
                    s1 = s1 + K * columns[j, c + 1]
                    s2 = s2 + K * columns[j, c + 2]
                    s3 = s3 + K * columns[j, c + 3]
                store(own, c, load(own, c) + s0)
                store(own, c + 1, load(own, c + 1) + s1)
                store(own, c + 2, load(own, c + 2) + s2)
                store(own, c + 3, load(own, c + 3) + s3)


@inlined
def _with_term(total: Any, difference: Any, is_manhattan: bool) -> Any:
    return total + magnitude(difference) if is_manhattan else total + difference * difference
