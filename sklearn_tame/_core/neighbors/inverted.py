"""An exact search among sparse rows, which visits only the points that share a feature.

This module imports numba.
"""

import numpy as np
import scipy.sparse as sp

from sklearn_tame._core.neighbors.interface import Edges, Neighbors
from sklearn_tame._core.neighbors.margin import Margin
from sklearn_tame._core.neighbors.metric import Metric
from sklearn_tame._core.runtime.arrays import Array, batched, norms, squared_norms
from sklearn_tame._core.runtime.compiled import compiled
from sklearn_tame._core.runtime.lanes import push

# A squared distance below this share of the squared lengths has lost digits, and is measured again.
_CANCELLED = 1e-3
_ROUNDING = 1e-12


class InvertedNeighbors(Neighbors):
    """For a metric whose coordinates keep rows sparse."""

    def __init__(
        self, metric: Metric, points: sp.csr_array, radii: Array | None, margin: Margin
    ) -> None:
        super().__init__(points.shape[0], radii, margin)
        self._metric = metric
        self._points = metric.coordinates(points).astype(float)
        self._by_feature = _parts(sp.csc_array(self._points))
        self._squares = squared_norms(self._points)
        self._reaches = np.full(self.n_points, -np.inf)
        if radii is not None:
            self._reaches = metric.to_chord(margin(radii)) ** 2 + _ROUNDING * self._squares

    def _candidates(self, X: sp.csr_array, batch: Array, k: int) -> Edges:
        coordinates = sp.csr_array(self._metric.coordinates(sp.csr_array(X[batch]))).astype(float)
        own = squared_norms(coordinates)
        factor = self.margin.factor**2
        margins = _ROUNDING * (own + self._squares.max())
        points = *self._by_feature, self._squares, self._reaches
        *ends, squares = _scan(*_parts(coordinates), own, margins, *points, k, factor).T
        i, j = np.array(ends, np.intp)
        chords = np.sqrt(np.maximum(squares, 0))
        for part in batched(np.flatnonzero(squares < _CANCELLED * own[i]), 2**14):
            chords[part] = norms(coordinates[i[part]] - self._points[j[part]])
        return Edges(i, j, self._metric.from_chord(chords))


def _parts(matrix: sp.csr_array | sp.csc_array) -> tuple[Array, Array, Array]:
    """Unsigned numbers spare the compiled loop a test for negative ones."""
    return matrix.indptr.astype(np.uint64), matrix.indices.astype(np.uint32), matrix.data


@compiled
def _scan(
    starts: Array,
    features: Array,
    values: Array,
    own: Array,
    margins: Array,
    feature_starts: Array,
    holders: Array,
    held: Array,
    lengths: Array,
    reaches: Array,
    k: int,
    factor: float,
) -> Array:
    """Return a row for each edge that may be kept: its two ends, and its squared distance."""
    size = len(lengths)
    products = np.zeros(size)
    least = np.empty(k)
    seen = np.empty(size, np.intp)
    seen_squares = np.empty(size)
    found = []
    for i in range(len(own)):
        for entry in range(starts[i], starts[i + 1]):
            feature = features[entry]
            value = values[entry]
            for other in range(feature_starts[feature], feature_starts[feature + 1]):
                products[holders[other]] += value * held[other]
        least[:] = np.inf
        n_seen = 0
        cut = np.inf
        length = own[i]
        margin = margins[i]
        for j in range(size):
            square = length + lengths[j] - 2 * products[j]
            products[j] = 0
            if (square > cut) & (square > reaches[j] + margin):
                continue
            seen[n_seen] = j
            seen_squares[n_seen] = square
            n_seen += 1
            push(least, square)
            cut = abs(least[0]) * factor + margin
        for entry in range(n_seen):
            j = seen[entry]
            if seen_squares[entry] <= max(cut, reaches[j] + margin):
                found.append((float(i), float(j), seen_squares[entry]))
    return np.array(found)
