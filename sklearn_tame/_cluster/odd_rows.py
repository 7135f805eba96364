"""The rows that would decide the clusters of all the others: strays, and hubs."""

import numpy as np

from sklearn_tame._core.arrays import Array
from sklearn_tame._core.spectrum import Spectrum

# A stray group has at most this many rows, and this share of an average cluster's.
_HANDFUL, _OF_CLUSTER = 10, 0.05
# Hubs hide the clusters once they take this share of all edges.
_HUB_EDGES = 0.4


def find_odd_rows(spectrum: Spectrum, count: int) -> Array:
    """Return a mask of the training rows that are better left out of the basis."""
    rows = spectrum.training.read("fit")
    weights = np.asarray(rows.probabilities())
    if graph := spectrum.neighbor_graph("fit"):
        is_hub, share = graph.hubs(spectrum.model.kernel.highest_rank)
        if share >= _HUB_EDGES and is_hub.mean() <= _OF_CLUSTER:
            return graph.points.at_rows(is_hub, False)
    small = min(_HANDFUL / max(rows.n_positive, rows.total_weight), _OF_CLUSTER / count)
    # If a group of share s has a column to itself, its rows have a sum of psi^2 of about 1 / s.
    squares = np.asarray((spectrum.psi[:, : count - 1] ** 2).sum(axis=1))
    return (squares * small > 1) & (weights > 0)
