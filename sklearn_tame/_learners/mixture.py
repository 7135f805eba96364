"""The learners' default on data that is no sheet: a neighbor graph's basis, and a wide kernel's.

The graph carries a label along a cluster. The wide kernel carries it across data that has none.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.linalg import block_diag

from sklearn_tame._core.data.rows import Sample
from sklearn_tame._core.kernels.families import DistanceKernel
from sklearn_tame._core.neighbors.metric import Metric
from sklearn_tame._core.runtime.arrays import (
    Array,
    Matrix,
    centered,
    shares_of,
    squared_norms,
    unit_rows,
)
from sklearn_tame._core.runtime.records import record
from sklearn_tame._core.solvers.model import NEARLY_ONE
from sklearn_tame._core.spectrum.factor import low_rank_factor
from sklearn_tame._core.spectrum.fitted import Spectrum
from sklearn_tame._labels.regression.examples import Examples
from sklearn_tame._labels.regression.features import (
    BasisFeatures,
    Features,
    KernelFeatures,
    Projection,
)
from sklearn_tame._labels.regression.fold import kernel_on
from sklearn_tame._labels.regression.ridge import Moments, Ridge

# The graph's part weighs a pair by 1 / (1 - lambda + floor), with this share of the last 1 - lambda
# as the floor. Without it, a small island would take all the weight.
_FLOOR = 0.03
# If this many pairs lie below the floor, the data are long thin groups, such as two spirals. A
# label must travel far along those, so the floor and the wide kernel's share shrink, down to this.
_SLOW_PAIRS = 5
_LEAST_MIXING = 0.01
_WIDE_RANK = 500
# With fewer labels for each target column, leaving one out tells less than experience does.
_LABELS_TO_CHOOSE = 10
# The wide kernel's share of the prior variance: where labels are few, and the choices otherwise.
_FEW_LABELS_SHARE = 0.25
_SHARES = (0.5, 0.1, 0.95, 0.9999)
# With few labels, a label's noise is taken to be this share of the prior variance.
_NOISE = 0.5


@record
class Mixture:
    """What the prediction needs besides the basis and its coefficients. Its fields are stored."""

    weights: Array  # of the basis' columns
    wide: Projection

    def graph_features(self, columns: Array) -> Array:
        """Rows of length 1 make a label count alike wherever it lies."""
        return unit_rows(columns * self.weights)


class _MixedFeatures(Features):
    def __init__(self, graph: BasisFeatures, weights: Array, wide: KernelFeatures) -> None:
        self._graph = graph
        self._weights = weights
        self._wide = wide
        self.whitening = block_diag(graph.whitening, wide.whitening)

    def raw(self, X: Matrix, numbers: Array) -> Array:
        near = unit_rows(self._graph.raw(X, numbers) * self._weights)
        return np.hstack([near, self._wide.raw(X, numbers)])


def mixture_fits(
    spectrum: Spectrum,
    examples: Examples,
    sample: Sample,
    metric: Metric,
    heat_costs: Array | None,
    regularization: float | None,
    error: Callable[[Array], float],
    seed: int,
) -> Iterator[tuple[Ridge, Mixture]]:
    """Yield the fits to choose from. Their coefficients are those of the graph's features."""
    gaps = np.maximum(1 - spectrum.eigenvalues, 0)
    floor = _FLOOR * gaps.max() + NEARLY_ONE
    mixing = float(np.clip((gaps[:_SLOW_PAIRS].max() / floor) ** 2, _LEAST_MIXING, 1))
    kernel = kernel_on(DistanceKernel("exponential", metric), sample.X)
    factor = low_rank_factor(kernel, examples.sample, sample, _WIDE_RANK, seed)
    wide = KernelFeatures(*factor)
    E = wide(sample)
    masses = shares_of(sample.weights)
    spread = masses @ squared_norms(centered(E, masses)) or 1
    shares: tuple[float, ...] = _SHARES
    n_labeled = 1 / (examples.weights**2).sum()  # as many as count, if their weights are uneven
    if n_labeled < _LABELS_TO_CHOOSE * max(examples.Y.shape[1], 2):
        shares = (mixing * _FEW_LABELS_SHARE,)
        regularization = _NOISE / n_labeled if regularization is None else regularization
    for weights in [1 / (gaps + mixing * floor)] if heat_costs is None else heat_costs**-0.5:
        moments = Moments(_MixedFeatures(BasisFeatures(spectrum), weights, wide), examples)
        for share in shares:
            costs = np.repeat([1 / (1 - share), spread / share], [len(weights), E.shape[1]])
            ridge = moments.ridge(costs, regularization, error)
            of_graph, of_wide = np.split(ridge.coefficients, [len(weights)])
            projection = wide.projection(wide.whitening @ of_wide, np.zeros(of_wide.shape[1]))
            yield ridge._replace(coefficients=of_graph), Mixture(weights, projection)
