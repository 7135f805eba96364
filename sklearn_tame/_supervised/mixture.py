"""The learners' default on data that is no sheet: a neighbor graph's basis, and a wide kernel's.

The graph carries a label along a cluster. The wide kernel carries it across data that has none.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from sklearn_tame._core.arrays import Array, Matrix, squared_norms
from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.kernels.kernel import Kernel
from sklearn_tame._core.model import NEARLY_ONE
from sklearn_tame._core.threads import Workers
from sklearn_tame._supervised.examples import Examples
from sklearn_tame._supervised.features import (
    BasisFeatures,
    Features,
    KernelFeatures,
    Projection,
    median_distance,
)
from sklearn_tame._supervised.moments import Moments
from sklearn_tame._supervised.ridge import Ridge, first_least

# The graph's part weighs a pair by 1 / (1 - lambda + floor), with this share of the last 1 - lambda
# as the floor. Without it, a small island would take all the weight.
_FLOOR = 0.03
# If this many pairs lie below the floor, the data are long thin groups, such as two spirals. A
# label must travel far along those, so the floor and the wide kernel's share shrink, down to this.
_SLOW_PAIRS, _LEAST_MIXING = 5, 0.01
_WIDE_RANK, _SAMPLE = 300, 1500
# With fewer labels for each target column, leaving one out tells less than experience does.
_LABELS_TO_CHOOSE = 10
# The wide kernel's share of the prior variance: where labels are few, and the choices otherwise.
_FEW_LABELS_SHARE, _SHARES = 0.25, (0.5, 0.1, 0.95)
# With few labels, a label's noise is taken to be this share of the prior variance.
_NOISE = 0.5


@dataclass(frozen=True)
class Mixture:
    """What the prediction needs besides the basis and its coefficients. Its fields are stored."""

    weights: Array  # of the basis' columns
    wide: Projection

    def graph_features(self, columns: Array) -> Array:
        return _unit_rows(columns * self.weights)


class _MixedFeatures(Features):
    def __init__(self, basis: Any, wide: KernelFeatures) -> None:
        gaps = np.maximum(1 - basis.eigenvalues_, 0)
        floor = _FLOOR * gaps.max() + NEARLY_ONE
        self.mixing = float(np.clip((gaps[:_SLOW_PAIRS].max() / floor) ** 2, _LEAST_MIXING, 1))
        self.weights = 1 / (gaps + self.mixing * floor)
        self._graph, self._wide = BasisFeatures(basis), wide
        self.whitening = block_diag(self._graph.whitening, wide.whitening)

    def raw(self, X: Matrix) -> Array:
        return np.hstack([_unit_rows(self._graph.raw(X) * self.weights), self._wide.raw(X)])


def fit_mixture(
    basis: Any, rows: Rows, numbers: Array, Y: Array, workers: Workers
) -> tuple[Mixture, Ridge]:
    """Fit on both sets of features. The result's coefficients are those of the graph's."""
    examples = Examples.of(rows, numbers, Y, 0, workers)
    sample = rows.sample(_SAMPLE, 0, workers).distinct()
    kernel = Kernel("exponential", bandwidth=median_distance(sample.X))
    wide = KernelFeatures(kernel, examples.sample, sample, _WIDE_RANK, 0, workers)
    features = _MixedFeatures(basis, wide)
    moments, count = Moments(features, examples, workers), len(features.weights)
    E, shares = wide(sample.X, workers), sample.weights / sample.weights.sum()
    spread = shares @ squared_norms(E - shares @ E)

    def fit(share: float, regularization: float | None) -> Ridge:
        variances = np.repeat([1 - share, share / (spread or 1)], [count, E.shape[1]])
        return moments.ridge(workers, np.sqrt(variances), regularization)

    if (n_labeled := examples.rows.n_positive) < _LABELS_TO_CHOOSE * max(Y.shape[1], 2):
        ridge = fit(features.mixing * _FEW_LABELS_SHARE, _NOISE / n_labeled)
    else:
        fits = [fit(share, None) for share in _SHARES]
        ridge = fits[first_least([each.error for each in fits])]
    projection = wide.projection(ridge.coefficients[count:], np.zeros(Y.shape[1]))
    ridge = ridge._replace(coefficients=ridge.coefficients[:count])
    return Mixture(features.weights, projection), ridge


def _unit_rows(E: Array) -> Array:
    """Scale each row to length 1, so that a label counts alike wherever it lies."""
    lengths = (E * E).sum(axis=1, keepdims=True) ** 0.5  # as a Dask array can
    return E / (lengths + (lengths == 0))
