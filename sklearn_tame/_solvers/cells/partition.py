"""Summarize all rows as small cells, in one pass and with bounded memory."""

from functools import partial
from typing import NamedTuple

import numpy as np

from sklearn_tame._arrays import group_maxima, group_sums, squared_norms, substream
from sklearn_tame._data.rows import Chunk, Rows
from sklearn_tame._kernels.metric import Metric
from sklearn_tame._neighbors.bisection import bisect, group_means
from sklearn_tame._neighbors.choice import neighbors_among
from sklearn_tame._neighbors.interface import Neighbors
from sklearn_tame._threads import Workers
from sklearn_tame._typing import Array

# Landmarks are found on a sample with this many rows for each cell.
_ROWS_PER_CELL = 8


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

    def select(self, which: Array) -> "Cells":
        return Cells(*(field[which] for field in self))

    def join(self, other: "Cells") -> "Cells":
        return Cells(*map(np.concatenate, zip(self, other, strict=True)))

    def merge(self, labels: Array, count: int) -> "Cells":
        """Merge the cells that share a label. A label that none has gets mass 0."""
        masses = np.bincount(labels, self.masses, count)
        shares = self.masses / np.maximum(masses, 1e-300)[labels]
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
    rows: Rows,
    count: int,
    seed: int,
    workers: Workers,
    coarse: tuple[Cells, Array] | None = None,
) -> Cells:
    """Return about ``count`` cells. Given coarse cells and their urgency, spend more on those."""
    size = rows.bounded(_ROWS_PER_CELL * count, 2 * count)
    if coarse is None:
        X, urgency = rows.sample(size, seed, workers).X, None
    else:
        cells, cell_urgency = coarse
        index, claims = (
            neighbors_among(cells.centroids, Metric()),
            cell_urgency * cells.variances + 1e-300,
        )
        chances = (size * claims / claims.sum() + 4) / cells.counts + count / rows.n_positive
        X = rows.draw(partial(_of_nearest, index, chances), seed, workers).X.astype(np.float64)
        urgency = _of_nearest(index, cell_urgency, X, workers)
    labels, sizes = bisect(X, count, urgency)
    landmarks = group_means(X, labels)
    # Rows that the sample missed may be far from every landmark. They get cells of their own.
    regroup = partial(_regroup, count=count // 2, small_enough=sizes.max() / 2)
    index, members = neighbors_among(landmarks, Metric()), substream(seed, "members")
    summarize = partial(_summarize, index, landmarks, 4 * sizes.max(), regroup, members)
    regular, strays = rows.reduce(summarize, partial(_combine, regroup), workers, "cells")
    cells = regular.join(strays)
    return cells.select(cells.masses > 0)


def place_landmarks(rows: Rows, count: int, workers: Workers) -> Array:
    """Return about ``count`` evenly spread points, from a sample."""
    X = rows.sample(rows.bounded(_ROWS_PER_CELL * count, 2 * count), 0, workers).X
    return group_means(X, bisect(X, count)[0])


def _of_nearest(index: Neighbors, values: Array, X: Array, workers: Workers) -> Array:
    return values[index.closest(X, workers)]


def _summarize(
    index: Neighbors,
    landmarks: Array,
    reach: float,
    regroup: partial,
    seed: int,
    chunk: Chunk,
    workers: Workers,
) -> tuple[Cells, Cells]:
    chunk = chunk._replace(X=chunk.X.astype(np.float64, copy=False))
    points, n_landmarks = Cells.of_rows(chunk, seed), len(landmarks)
    nearest = index.closest(chunk.X, workers)
    squares = squared_norms(chunk.X - landmarks.take(nearest, axis=0))
    astray = np.flatnonzero((squares > reach) & (chunk.weights > 0))
    nearest[astray] = n_landmarks
    regular = points.merge(nearest, n_landmarks + 1).select(np.arange(n_landmarks))
    return regular, regroup(points.select(astray))


def _combine(
    regroup: partial, first: tuple[Cells, Cells], second: tuple[Cells, Cells]
) -> tuple[Cells, Cells]:
    count = len(first[0].masses)
    regular = first[0].join(second[0]).merge(np.tile(np.arange(count), 2), count)
    return regular, regroup(first[1].join(second[1]))


def _regroup(strays: Cells, count: int, small_enough: float) -> Cells:
    if not len(strays.masses):
        return strays
    labels, sizes = bisect(strays.centroids, count, small_enough=small_enough)
    return strays.merge(labels, len(sizes))
