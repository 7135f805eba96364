"""Compact blocks of points, so that work on pairs can skip the blocks that are too far apart."""

import numpy as np
from scipy.spatial import cKDTree

from sklearn_tame._core.neighbors.euclidean import FEW_FEATURES
from sklearn_tame._core.runtime.arrays import Array, Matrix, batched, positions


def _few_features(X: Array) -> Array:
    if X.shape[1] > FEW_FEATURES:
        # Only speed depends on these trees, so a rough principal subspace will do.
        sample = X[:: 1 + len(X) // 256].astype(float)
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
        return [positions(X)]
    blocks = []
    nodes = [_tree(_few_features(X), size).tree]
    while nodes:
        node = nodes.pop()
        if node.lesser is None:
            blocks += batched(node.indices, size)  # copies of one row share a leaf of any size
        else:
            nodes += [node.greater, node.lesser]
    return blocks


class FarLimit:
    """Ten million diameters from some points, every function of a kernel has reached its limit."""

    def __init__(self, points: Matrix, is_norm: bool, bandwidth: float = 0.0) -> None:
        self._distance = 0.0  # none, unless the rows are dense and a norm measures them
        if is_norm and isinstance(points, np.ndarray):
            self._origin = points[0].astype(float)
            self._distance = 1e7 * max(float(np.ptp(points, axis=0).max()), bandwidth)

    def clip(self, X: Matrix) -> Matrix:
        """Move rows from beyond it to where rounding still tells the points apart."""
        if (
            not self._distance
            or max(X.max(), -X.min()) + np.abs(self._origin).max() < self._distance
        ):
            return X
        offsets = X - self._origin
        lengths = np.maximum(np.abs(offsets).max(axis=1, keepdims=True), self._distance)
        moved = self._origin + offsets * (self._distance / lengths)
        return np.where(lengths > self._distance, moved, X)
