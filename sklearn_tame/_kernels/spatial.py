"""Compact blocks of points, and searches that skip the blocks that are too far away."""

from functools import cached_property

import numpy as np
from scipy.spatial import cKDTree
from sklearn.utils.extmath import row_norms

from sklearn_tame._kernels.distances import FEW_FEATURES, squared_distances
from sklearn_tame._threads import SERIAL, Workers
from sklearn_tame._typing import Array


def slabs(indices: Array, size: int) -> list[Array]:
    """Cut indices into consecutive runs of at most ``size``."""
    return [indices[start : start + size] for start in range(0, len(indices), size)]


def compact_blocks(X: Array, size: int) -> list[Array]:
    """Partition row numbers into blocks of at most ``size`` rows that lie close together."""
    if len(X) <= size:
        return [np.arange(len(X))]
    if X.shape[1] > FEW_FEATURES:
        # Only speed depends on the blocks, so a rough principal subspace will do.
        sample = X[:: 1 + len(X) // 256]
        sample = sample - sample.mean(axis=0)
        X = X @ np.linalg.qr(sample.T @ (sample @ sample[:: 1 + len(sample) // 6].T))[0]
    blocks, nodes = [], [cKDTree(X, leafsize=size, balanced_tree=False, compact_nodes=False).tree]
    while nodes:
        node = nodes.pop()
        if node.lesser is None:
            blocks += slabs(node.indices, size)  # copies of one row share a leaf of any size
        else:
            nodes += [node.greater, node.lesser]
    return blocks


def centered(X: Array, middle: Array | None = None) -> tuple[Array, Array]:
    """Return the middle of X, or the given one, and the rows' offsets from it as columns."""
    # NumPy is slow along short rows.
    columns = np.ascontiguousarray(X.T) if X.shape[1] <= FEW_FEATURES else X.T
    if middle is None:
        middle = columns.mean(axis=1)
    return middle, columns - middle[:, None]


def bounding_ball(X: Array) -> tuple[Array, float]:
    """Return the middle and the radius of a ball that holds X."""
    middle, offsets = centered(X)
    return middle, float(row_norms(offsets.T).max())


class PointIndex:
    """Dense points, arranged for Euclidean searches."""

    def __init__(self, points: Array) -> None:
        self.points = points
        blocks = compact_blocks(points, 64)
        self._order = np.concatenate(blocks)
        self._sizes = np.array([len(block) for block in blocks])
        self._starts = np.cumsum(self._sizes) - self._sizes
        ordered = points[self._order]
        self._middles = np.add.reduceat(ordered, self._starts) / self._sizes[:, None]
        ordered -= np.repeat(self._middles, self._sizes, axis=0)
        self._radii = np.maximum.reduceat(row_norms(ordered), self._starts)

    @cached_property
    def _tree(self) -> cKDTree:
        return cKDTree(self.points)

    def near(self, point: Array, reach: float | Array) -> Array:
        """Return the points within ``reach`` (one number, or one a point), and a few more."""
        if isinstance(reach, np.ndarray):
            reach = np.maximum.reduceat(reach[self._order], self._starts)
        close = row_norms(self._middles - point) <= (self._radii + reach) * (1 + 1e-9)
        return self._order[np.repeat(close, self._sizes)]

    def nearest(self, X: Array, k: int, workers: Workers = SERIAL) -> tuple[Array, Array]:
        """Return the distances to, and the numbers of, each row's k nearest points, in order."""
        if X.shape[1] <= FEW_FEATURES:
            distance, index = self._tree.query(X, k, workers=workers.n_threads)
            return distance.reshape(-1, k), index.reshape(-1, k)
        distance, index = np.empty((len(X), k)), np.empty((len(X), k), dtype=np.intp)

        def search(block: Array) -> None:
            distance[block], index[block] = self._nearest_to_block(X[block], k)

        workers.map(search, compact_blocks(X, 512))
        return distance, index

    def _nearest_to_block(self, rows: Array, k: int) -> tuple[Array, Array]:
        middle, radius = bounding_ball(rows)
        far_sides = np.sort(row_norms(self._middles - middle) + self._radii)
        candidates = self.near(middle, far_sides[min(k, len(far_sides)) - 1] + 2 * radius)
        offsets = self.points.take(candidates, axis=0) - middle
        to_middle = row_norms(offsets)
        close = to_middle <= (np.partition(to_middle, k - 1)[k - 1] + 2 * radius) * (1 + 1e-9)
        candidates = candidates[close]
        if k == 1:  # only cells ask for one, and they do not mind how rounding breaks a tie
            scores = (rows - middle) @ offsets[close].T
            scores -= to_middle[close] ** 2 / 2
            best = candidates[scores.argmax(axis=1)]
            return row_norms(rows - self.points[best])[:, None], best[:, None]
        squares = squared_distances(rows, self.points[candidates])
        best = np.argpartition(squares, k - 1, axis=1)[:, :k]
        order = np.take_along_axis(squares, best, axis=1).argsort(axis=1)
        best = np.take_along_axis(best, order, axis=1)
        return np.sqrt(np.take_along_axis(squares, best, axis=1)), candidates[best]
