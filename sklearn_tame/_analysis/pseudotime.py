"""Order along a process: the distance from a root, summed over all diffusion times."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sklearn_tame._arrays import norms
from sklearn_tame._model import NEARLY_ONE
from sklearn_tame._threads import Workers
from sklearn_tame._typing import Array, Data

# Columns of eigenvalue 1 are constant on each piece, and have unit mean square.
_SAME_PIECE = 1e-3
# The first pair that was left out should weigh at most this share of the heaviest.
_NEGLIGIBLE = 0.15
# Below this first eigenvalue, one step of the walk crosses the data.
_WIDE = 0.5


def multiscale(eigenvalues: Array) -> Array:
    """Return lambda / (1 - lambda), the sum of lambda^t over t >= 1. A piece's is large."""
    if (eigenvalues > 1 + NEARLY_ONE).any():
        raise ValueError(
            "The sum over all times diverges, because the kernel has negative values and an "
            "eigenvalue above 1. Use a positive kernel, such as 'rbf' or 'nearest_neighbors'."
        )
    return np.maximum(eigenvalues, 0) / np.maximum(1 - eigenvalues, NEARLY_ONE)


@dataclass(frozen=True)
class Clock:
    """Measures the distance from a root, in the coordinates psi lambda / (1 - lambda)."""

    origin: Array
    weights: Array
    tells_pieces: Array

    @classmethod
    def at(cls, roots: Array, eigenvalues: Array) -> "Clock":
        """Start at the mean of some rows, given by their psi."""
        tells_pieces = eigenvalues > 1 - NEARLY_ONE
        weights = multiscale(eigenvalues) * ~tells_pieces
        if not weights.any():
            raise ValueError(
                "No fitted pair says anything of order: each is zero, or only tells the graph's "
                "pieces apart. Raise n_components, widen the kernel, or fit the root's piece alone."
            )
        clock = cls(roots.mean(axis=0, dtype=np.float64), weights, tells_pieces)
        if np.isinf(clock.distances(roots)).any():
            raise ValueError("The rows of root lie in different pieces. Take them from one.")
        return clock

    def distances(self, psi: Array) -> Array:
        offsets = psi - self.origin
        is_apart = (np.abs(offsets[:, self.tells_pieces]) > _SAME_PIECE).any(axis=1)
        # Only a row that touches no training point has psi = 0.
        return np.where(is_apart | ~psi.any(axis=1), np.inf, norms(offsets * self.weights))

    def column(self, psi: Array, workers: Workers) -> Array:
        return self.distances(psi)[:, None]


def read_root(root: Data, n_rows: int) -> Array:
    """Return the positions of the root's rows."""
    numbers = np.atleast_1d(np.asarray(root))
    if numbers.dtype == bool and numbers.shape == (n_rows,):
        numbers = np.flatnonzero(numbers)
    if numbers.dtype.kind not in "iu" or numbers.ndim != 1 or not len(numbers):
        raise ValueError(
            "root must be the position of a training row, several such positions, or a mask "
            f"that picks at least one, and is {root!r}."
        )
    if numbers.max() >= n_rows or numbers.min() < -n_rows:
        raise ValueError(f"root must be among the {n_rows:,} training rows, and is {root!r}.")
    return numbers.astype(np.intp) % n_rows


def doubts(clock: Clock, eigenvalues: Array, omitted: Array) -> Iterator[str]:
    """Yield the reasons to distrust the order."""
    if eigenvalues.max() < _WIDE:
        yield (
            "The kernel is so wide that pseudotime is close to straight-line distance, and does "
            "not follow a curved lineage. Fit with kernel='nearest_neighbors'."
        )
    elif (share := multiscale(omitted).max(initial=0) / clock.weights.max()) > _NEGLIGIBLE:
        yield (
            f"Too few components were fitted for pseudotime: one that was left out has {share:.0%} "
            "of the largest weight. Raise n_components, with select='leading'. 10 usually do."
        )
