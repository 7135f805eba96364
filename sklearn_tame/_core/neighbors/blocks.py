"""Compact blocks of points, so that work on pairs can skip the blocks that are too far apart."""

import numpy as np
from scipy.spatial import cKDTree

from sklearn_tame._core.neighbors.euclidean import FEW_FEATURES
from sklearn_tame._core.runtime.arrays import Array, batched, norms


def _few_features(X: Array) -> Array:
    if X.shape[1] > FEW_FEATURES:
        # Only speed depends on these trees, so a rough principal subspace will do.
        sample = X[:: 1 + len(X) // 256].astype(np.float64)
        sample -= sample.mean(axis=0)
        sample /= np.abs(sample).max() or 1
        axes = np.linalg.qr(sample.T @ (sample @ sample[:: 1 + len(sample) // 6].T))[0]
        X = X @ axes.astype(X.dtype)
    return X


def _tree(X: Array, leaf_size: int) -> cKDTree:
    return cKDTree(X, leafsize=leaf_size, balanced_tree=False, compact_nodes=False)


def local_order(X: Array, numbers: Array) -> Array:
    """Order some rows so that neighbors mostly lie together in memory."""
    return _tree(_few_features(X).take(numbers, axis=0), 32).indices


def compact_blocks(X: Array, size: int) -> list[Array]:
    """Partition row numbers into blocks of at most ``size`` rows that lie close together."""
    if len(X) <= size:
        return [np.arange(len(X))]
    blocks, nodes = [], [_tree(_few_features(X), size).tree]
    while nodes:
        node = nodes.pop()
        if node.lesser is None:
            blocks += batched(node.indices, size)  # copies of one row share a leaf of any size
        else:
            nodes += [node.greater, node.lesser]
    return blocks


def centered(X: Array, middle: Array | None = None) -> tuple[Array, Array]:
    """Return the middle of X, or the given one, and the rows' offsets from it as columns."""
    # NumPy is slow along short rows.
    columns = np.ascontiguousarray(X.T) if X.shape[1] <= FEW_FEATURES else X.T
    if middle is None:
        middle = columns.mean(axis=1, dtype=np.float64)
    return middle, columns - middle[:, None]


class BallCover:
    """Small balls that between them hold some dense points."""

    def __init__(self, points: Array) -> None:
        blocks = compact_blocks(points, 64)
        self._order = np.concatenate(blocks)
        self._sizes = np.array([len(block) for block in blocks])
        self._starts = np.cumsum(self._sizes) - self._sizes
        ordered = points[self._order].astype(np.float64, copy=False)
        self._middles = np.add.reduceat(ordered, self._starts) / self._sizes[:, None]
        ordered -= np.repeat(self._middles, self._sizes, axis=0)
        self._radii = np.maximum.reduceat(norms(ordered), self._starts)

    def near(self, point: Array, reach: float | Array) -> Array:
        """Return the points within ``reach`` (one number, or one a point), and a few more."""
        if isinstance(reach, np.ndarray):
            reach = np.maximum.reduceat(reach[self._order], self._starts)
        close = norms(self._middles - point) <= (self._radii + reach) * (1 + 1e-9)
        return self._order[np.repeat(close, self._sizes)]


class FarLimit:
    """Ten million diameters from some points, every function of a kernel has reached its limit."""

    def __init__(self, points: Array, bandwidth: float = 0.0) -> None:
        self._origin = points[0].astype(np.float64)
        self._distance = 1e7 * max(float(np.ptp(points, axis=0).max()), bandwidth) or np.inf

    def clip_far_rows(self, X: Array) -> Array:
        """Move rows from beyond it to where rounding still tells the points apart."""
        offsets = X - self._origin
        if not max(offsets.max(), -offsets.min()) > self._distance:
            return X
        lengths = np.maximum(np.abs(offsets).max(axis=1, keepdims=True), self._distance)
        moved = self._origin + offsets * (self._distance / lengths)
        return np.where(lengths > self._distance, moved, X)
