"""Landmarks for a low-rank kernel, by randomly pivoted Cholesky.

The method is that of Chen, Epperly, Tropp and Webber: draw each pivot in proportion to what the
earlier ones leave unexplained.
"""

import numpy as np
import scipy.sparse as sp
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpstrf

from sklearn_tame._core.data.duplicates import distinct_rows
from sklearn_tame._core.kernels.kernel import Kernel
from sklearn_tame._core.kernels.operators.choice import bind_points
from sklearn_tame._core.neighbors.bisection import lloyd
from sklearn_tame._core.neighbors.choice import neighbors_among
from sklearn_tame._core.runtime.arrays import (
    TINY,
    Array,
    Matrix,
    batched,
    clipped,
    positions,
    shares_of,
    span_of,
    squared_norms,
    stack,
)
from sklearn_tame._core.runtime.threads import thread_map
from sklearn_tame._core.solvers.low_rank.features import Landmarks

# A point is explained once this share of its K(x, x) is left. Less would be rounding.
_EXPLAINED = 1e-11
# Pivots are drawn in blocks of these sizes, and one is kept if this share of it is new.
_PIVOTS_AT_ONCE = (8, 96)
_LEAST_NEW = 0.01
# A centroid of fewer rows averages out too little noise.
_ROWS_PER_CENTROID = 10


def add_landmarks(
    kernel: Kernel, known: Landmarks | None, pool: Matrix, weights: Array, rank: int, seed: int
) -> Landmarks | None:
    """Extend the known landmarks from the pool, up to ``rank``. None means that none was added."""
    generator = np.random.default_rng(seed)
    diagonal = kernel.diagonal(pool)
    features = np.zeros((len(weights), rank))
    pivots: list[int] = []
    used = start = 0 if known is None else len(known.whitening)
    residual = diagonal.copy()
    parts = batched(positions(weights), 1024)

    def extend(points: Matrix, explained: Array, whitening: Array) -> None:
        bound = bind_points(kernel, points)
        new = slice(len(explained), len(explained) + len(whitening))

        def fill(part: Array) -> None:
            span = span_of(part)
            values = bound.block(pool[span]).widened() - features[span, : new.start] @ explained
            features[span, new] = values = values @ whitening
            residual[span] -= squared_norms(values)

        thread_map(fill, parts)

    if known is not None:
        extend(known.points, np.empty((0, used)), known.whitening)
    while used < rank:
        demand = weights * residual * (residual > _EXPLAINED * np.abs(diagonal))
        if not demand.any():
            break
        size = min(rank - used, clipped(used // 2, *_PIVOTS_AT_ONCE))
        drawn = np.unique(generator.choice(len(demand), size, p=shares_of(demand)))
        explained = features[drawn, :used]
        roots = np.sqrt(residual[drawn])
        block = kernel.matrix(pool[drawn], pool[drawn]) - explained @ explained.T
        # Of pivots that nearly repeat one another, one is enough.
        threshold = max(_LEAST_NEW, (_EXPLAINED * diagonal[drawn] / roots**2).max() / 2)
        factor, order, count, _ = dpstrf(block / np.outer(roots, roots), tol=threshold)
        residual[drawn[block.diagonal() < roots**2 / 2]] = 0  # only rounding was left there
        if count:
            kept = order[:count] - 1
            whitening = solve_triangular(factor[:count, :count] * roots[kept], np.eye(count))
            extend(pool[drawn[kept]], explained[kept].T, whitening)
            pivots.extend(drawn[kept])
            used += count
    if used == start:
        return None
    points = pool[pivots]
    factor = features[pivots, :used]
    whitening = np.zeros((used, used))
    whitening[start:, start:] = solve_triangular(factor[:, start:].T, np.eye(used - start))
    if known is not None:
        points = stack([known.points, points])
        whitening[:start, :start] = known.whitening
        whitening[:start, start:] = (
            -known.whitening @ factor[:, :start].T @ whitening[start:, start:]
        )
    return Landmarks(points, whitening, np.ones(used), is_cholesky=True)


def centroid_landmarks(kernel: Kernel, pool: Matrix, count: int, seed: int) -> Landmarks | None:
    """Start from centroids, if rows have more features than a few landmarks could span.

    Each row carries noise in every direction. Centroids average it out, so that far fewer of them
    span the leading directions of the data.
    """
    if sp.issparse(pool) or pool.shape[1] <= count or len(pool) < _ROWS_PER_CENTROID * count:
        return None

    def nearest(means: Array) -> Array:
        return neighbors_among(means, kernel.metric).closest(pool)

    centroids = lloyd(pool, nearest(pool[:count]), nearest, steps=1)
    return add_landmarks(kernel, None, centroids, np.ones(len(centroids)), count, seed)


def add_indefinite_landmarks(
    kernel: Kernel, known: Landmarks | None, pool: Matrix, weights: Array, rank: int, seed: int
) -> Landmarks | None:
    """Do the same by weight alone, for a kernel that has no Cholesky factor."""
    parts = [] if known is None else [known.points]
    keys = np.random.default_rng(seed).exponential(size=len(weights)) / np.maximum(weights, TINY)
    points = stack([*parts, pool[np.argsort(keys)]])
    points = points[np.sort(distinct_rows(points)[0])[:rank]]
    if parts and points.shape[0] == parts[0].shape[0]:
        return None
    return Landmarks.whitened(kernel, points)
