"""Linear regression among a point's neighbors."""

import numpy as np

from sklearn_tame._arrays import csr
from sklearn_tame._typing import Array, Matrix


def local_linear(
    inputs: Array, targets: Matrix, queries: Array, neighbors: Array, ridge: float = 0.01
) -> Matrix:
    """Return the value at each query of a plane that is fitted to its row of ``neighbors``."""
    weights = local_weights(inputs[neighbors] - queries[:, None], np.ones(neighbors.shape), ridge)
    return mixture(weights, neighbors, len(inputs)) @ targets


def local_weights(offsets: Array, masses: Array, ridge: float) -> Array:
    """Return what each neighbor counts in the plane's value at offset 0. Each row sums to 1.

    ``ridge`` is relative to the neighbors' variance, and a large one gives their plain mean.
    """
    masses = masses / masses.sum(axis=1, keepdims=True)
    center = masses[:, None] @ offsets
    offsets = offsets - center
    covariance = (offsets * masses[..., None]).swapaxes(1, 2) @ offsets
    # Counting the way to the center too, a query far from its neighbors gets their mean.
    variance = np.trace(covariance, axis1=1, axis2=2) + (center**2).sum(axis=(1, 2))
    size = offsets.shape[2]
    covariance += (ridge * variance / size + 1e-300)[:, None, None] * np.eye(size)
    return masses * (1 - (offsets @ np.linalg.solve(covariance, center.swapaxes(1, 2)))[..., 0])


def mixture(weights: Array, neighbors: Array, n_points: int) -> Matrix:
    """Return the sparse matrix that sums over each row's neighbors."""
    starts = np.arange(0, neighbors.size + 1, neighbors.shape[1])
    return csr(weights.ravel(), neighbors.ravel(), starts, n_points)
