"""Summarize all rows as small cells, in one pass and with bounded memory."""

from functools import partial
from typing import NamedTuple

import numpy as np

from sklearn_tame._core.data.rows import Chunk, Rows
from sklearn_tame._core.kernels.kernel import Kernel
from sklearn_tame._core.kernels.operators.choice import bind_points
from sklearn_tame._core.kernels.operators.interface import SINGLE
from sklearn_tame._core.neighbors.bisection import bisect, centroids_of
from sklearn_tame._core.neighbors.choice import neighbors_among
from sklearn_tame._core.neighbors.interface import Neighbors
from sklearn_tame._core.neighbors.metric import Metric
from sklearn_tame._core.runtime.arrays import (
    TINY,
    Array,
    as_double,
    derived_seed,
    evenly_spaced,
    group_maxima,
    group_sums,
    joined,
    squared_norms,
    taken,
)

# Landmarks are found on a sample with this many rows for each cell.
_ROWS_PER_CELL = 8
# The share of noise in the spread is read from this many cells.
_COMPARED_CELLS = 768


class Cells(NamedTuple):
    """Groups of rows. Two summaries of the same group merge exactly."""

    centroids: Array
    masses: Array
    counts: Array
    variances: Array  # the mean squared distance to the centroid
    members: Array  # one row of each, drawn in proportion to weight
    keys: Array  # the winning bids of that draw

    @classmethod
    def of_rows(cls, chunk: Chunk, seed: int) -> "Cells":
        """Return one cell for each row."""
        weighty = chunk.weights > 0
        keys = np.log(chunk.uniform(seed)) / np.where(weighty, chunk.weights, 1)
        keys[~weighty] = -np.inf
        return cls(chunk.X, chunk.weights, weighty, np.zeros(len(keys)), chunk.X, keys)

    def merge(self, labels: Array, count: int) -> "Cells":
        """Merge the cells that share a label. A label that none has gets mass 0."""
        masses = np.bincount(labels, self.masses, count)
        shares = self.masses / np.maximum(masses, TINY)[labels]
        keys, winners = group_maxima(labels, count, self.keys)
        members = self.members[winners]
        # Measuring from a member keeps copies of one row exact, and data far from 0 accurate.
        offsets = self.centroids - members.take(labels, axis=0)
        means = group_sums(labels, count, shares, offsets)
        squares = np.bincount(labels, shares * (self.variances + squared_norms(offsets)), count)
        variances = np.maximum(squares - squared_norms(means), 0)
        counts = np.bincount(labels, self.counts, count)
        return Cells(members + means, masses, counts, variances, members, keys)


def partition(
    rows: Rows, count: int, seed: int, coarse: tuple[Cells, Array] | None = None
) -> Cells:
    """Return about ``count`` cells. Given coarse ones, spend more on the important ones."""
    size = rows.bounded(_ROWS_PER_CELL * count, 2 * count)
    if coarse is None:
        X = rows.sample(size, seed).X
        importance = None
    else:
        cells, cell_importance = coarse
        index = neighbors_among(cells.centroids, Metric(), n_queries=rows.n_rows)
        demand = cell_importance * cells.variances + TINY
        chances = (size * demand / demand.sum() + 4) / cells.counts + count / rows.n_positive
        X = rows.draw(partial(_of_nearest, index, chances), seed).X.astype(float)
        importance = _of_nearest(index, cell_importance, X)
    labels, sizes = bisect(X, count, importance)
    landmarks = centroids_of(X, labels)
    # Rows that the sample missed may be far from every landmark. They get cells of their own.
    regroup = partial(_regroup, count=count // 2, small_enough=sizes.max() / 2)
    index = neighbors_among(landmarks, Metric(), n_queries=rows.n_rows)
    members = derived_seed(seed, "members")
    summarize = partial(_summarize, index, landmarks, 4 * sizes.max(), regroup, members)
    cells = joined(rows.reduce(summarize, partial(_combine, regroup), "cells"))
    return taken(cells, cells.masses > 0)


def _of_nearest(index: Neighbors, values: Array, X: Array) -> Array:
    return values[index.closest(X)]


def _summarize(
    index: Neighbors, landmarks: Array, reach: float, regroup: partial, seed: int, chunk: Chunk
) -> tuple[Cells, Cells]:
    chunk = chunk._replace(X=as_double(chunk.X))
    points = Cells.of_rows(chunk, seed)
    n_landmarks = len(landmarks)
    nearest = index.closest(chunk.X)
    squares = squared_norms(chunk.X - landmarks.take(nearest, axis=0))
    outlying = np.flatnonzero((squares > reach) & (chunk.weights > 0))
    nearest[outlying] = n_landmarks
    regular = taken(points.merge(nearest, n_landmarks + 1), slice(-1))
    return regular, regroup(taken(points, outlying))


def _combine(
    regroup: partial, first: tuple[Cells, Cells], second: tuple[Cells, Cells]
) -> tuple[Cells, Cells]:
    regular, outliers = map(joined, zip(first, second, strict=True))
    count = len(first[0].masses)
    return regular.merge(np.tile(np.arange(count), 2), count), regroup(outliers)


def _regroup(outliers: Cells, count: int, small_enough: float) -> Cells:
    if not len(outliers.masses):
        return outliers
    labels, sizes = bisect(outliers.centroids, count, small_enough=small_enough)
    return outliers.merge(labels, len(sizes))


def cell_damping(kernel: Kernel, cells: Cells, n_rows: int) -> Array:
    """Return the factor by which each cell's spread lowers its kernel values.

    Spread along the manifold only moves mass about, while spread across it, which is noise,
    takes every row away from all others. Comparing some members with their centroids measures
    which share is noise.
    """
    scale = 2 * kernel.bandwidth**2
    some = taken(cells, evenly_spaced(len(cells.masses), _COMPARED_CELLS))
    spread = some.masses @ squared_norms(some.members - some.centroids) / scale
    if spread == 0:
        return np.ones(len(cells.masses))
    density = bind_points(kernel, cells.centroids, SINGLE, n_rows).product(
        np.vstack([some.centroids, some.members]), cells.masses[:, None]
    )
    at_centroids, at_members = np.log(np.maximum(density, TINY)).reshape(2, -1)
    share = np.clip(some.masses @ (at_centroids - at_members) / spread, 0, 1)
    return np.exp(-np.minimum(share * cells.variances / scale, 30))
