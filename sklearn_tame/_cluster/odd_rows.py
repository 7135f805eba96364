"""The rows that would decide the clusters of all the others: strays, and hubs."""

import numpy as np

from sklearn_tame._core.arrays import Array
from sklearn_tame._core.spectrum import Spectrum

# A stray group has at most this many rows, and this share of an average cluster's.
_HANDFUL, _OF_CLUSTER = 10, 0.05
# A hub is listed by this many times as many rows as each row lists. Hubs hide the clusters once
# they take this share of all edges.
_HUB, _HUB_EDGES = 10, 0.5


def find_odd_rows(spectrum: Spectrum, count: int) -> Array:
    """Return a mask of the training rows that are better left out of the basis."""
    rows = spectrum.training.read("fit")
    weights = np.asarray(rows.probabilities())
    if spectrum.model.kernel.searches_neighbors and (is_odd := _hubs(spectrum)).any():
        return is_odd
    small = min(_HANDFUL / max(rows.n_positive, rows.total_weight), _OF_CLUSTER / count)
    # If a group of share s has a column to itself, its rows have a sum of psi^2 of about 1 / s.
    squares = np.asarray((spectrum.psi[:, : count - 1] ** 2).sum(axis=1))
    return (squares * small > 1) & (weights > 0)


def _hubs(spectrum: Spectrum) -> Array:
    matrix, k = spectrum.matrix("fit"), spectrum.model.kernel.highest_rank
    assert matrix.K.edges is not None
    degrees = np.diff(matrix.K.edges.indptr)
    is_hub = degrees > _HUB * k
    # Each edge is stored at both of its ends.
    if 2 * degrees[is_hub].sum() < _HUB_EDGES * degrees.sum() or is_hub.mean() > _OF_CLUSTER:
        is_hub[:] = False
    return is_hub[matrix.place] & (matrix.place >= 0)
