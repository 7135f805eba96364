"""Groups that touch, which no gap shows: counted by modularity, and checked against a null model.

Modularity is the share of a neighbor graph's edges that stay within their cluster, less the share
that would if edges were drawn at random (Newman and Girvan). It cuts up any data. So it is used
only where it exceeds that of one population with the same marginals and rank correlations, which is
a Gaussian copula. That is drawn along the features, and along the axes that are most independent.
"""

import numpy as np
import scipy.sparse as sp
from scipy.linalg import orth, polar
from scipy.special import ndtri
from scipy.stats import rankdata

from sklearn_tame._cluster.assignment import find_centers, nearest_center
from sklearn_tame._core.bandwidth.rule import narrow_width
from sklearn_tame._core.bandwidth.sheet import principal_coordinates
from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.graph.copies import DEPTH
from sklearn_tame._core.graph.graph import Graph, graph_of
from sklearn_tame._core.kernels.options import make_kernel
from sklearn_tame._core.runtime.arrays import Array, entry_rows, shares_of
from sklearn_tame._core.spectrum.fitted import neighbor_spectrum

MOST_CLUSTERS = 30
# Modularity is nearly flat around its peak, so the least count within this share of it is taken.
_NEAR_BEST = 0.03
# The comparison reads this many points. Fewer are compared with as many more populations.
COMPARED = 1000
_MOST_CLOUDS = 8
# Two samples of that size differ in modularity by less than this.
_CHANCE = 0.025
# A population that is not normal exceeds a normal one by up to this.
_OTHER_MARGINALS = 0.12
# k-means starts this many times for each count.
_STARTS = 2
# So many leading principal axes are turned to the independent ones, in so many steps.
_TURNED_AXES = 50
_TURNS = 30


def by_modularity(graph: Graph, psi: Array, least: int, seed: int) -> tuple[Array, float]:
    """Return the centers of at least so many clusters, and the best modularity of any count.

    ``psi`` has a row for each of the graph's points.
    """
    edges = graph.within(DEPTH)
    weights = graph.points.weights
    is_other = entry_rows(edges) != edges.indices
    starts = entry_rows(edges)[is_other]
    ends = edges.indices[is_other]
    shares = shares_of(weights[starts])

    def modularity(centers: Array) -> float:
        labels = nearest_center(centers, psi)
        count = len(centers)
        given = np.bincount(labels[starts], shares, count)
        received = np.bincount(labels[ends], shares, count)
        return shares @ (labels[starts] == labels[ends]) - given @ received

    most = min(MOST_CLUSTERS, 1 + int(psi.any(axis=0).sum()), graph.size // DEPTH)
    counts = range(least, max(most, least) + 1)
    candidates = [find_centers(psi, weights, count, seed, _STARTS) for count in counts]
    scores = np.array([modularity(centers) for centers in candidates])
    best = scores.max()
    return candidates[np.argmax(scores >= best - _NEAR_BEST * abs(best))], best


def holds_clusters(graph: Graph, members: Array, seed: int) -> bool:
    """Whether some of a graph's points are more than one population, or one curve or sheet."""
    generator = np.random.default_rng(seed)
    X = graph.points.X
    chosen = generator.permutation(members)[:COMPARED]
    has_features = graph.kernel.row_metric.name == "euclidean" and not sp.issparse(X)
    Z = X[chosen] if has_features else principal_coordinates(graph, chosen)
    if len(Z) < 2 * DEPTH or not Z.size or narrow_width(rows := Rows(Z)).is_sheet:
        return False
    own = _best_modularity(rows, seed)
    nulls = (_copula, _turned_copula) * min(COMPARED // len(Z), _MOST_CLOUDS)
    return all(own > _best_modularity(Rows(null(Z, generator)), seed) + _CHANCE for null in nulls)


def exceeds_a_cloud(graph: Graph, modularity: float, seed: int) -> bool:
    """A given graph has no features, so its peer is a normal cloud of the same spreads."""
    generator = np.random.default_rng(seed)
    spreads = principal_coordinates(graph, generator.permutation(graph.size)[:COMPARED]).std(axis=0)
    cloud = Rows(generator.normal(size=(graph.size, len(spreads))) * spreads)
    return modularity > _best_modularity(cloud, seed) + _OTHER_MARGINALS


def _copula(Z: Array, generator: np.random.Generator) -> Array:
    """Deal each feature's values in the order of a normal sample with the same correlations."""
    scores = ndtri(rankdata(Z, axis=0) / (len(Z) + 1))
    normal = generator.normal(size=(len(Z), len(Z))) @ (scores - scores.mean(axis=0))
    return np.take_along_axis(np.sort(Z, axis=0), normal.argsort(axis=0).argsort(axis=0), axis=0)


def _turned_copula(Z: Array, generator: np.random.Generator) -> Array:
    """Do the same along the independent axes, which Hyvarinen's fixed point finds in any frame."""
    Z = Z - Z.mean(axis=0)
    sources = whitened = orth(Z)[:, :_TURNED_AXES]
    for _ in range(_TURNS):
        sources = whitened @ polar(whitened.T @ (len(Z) * sources**3 - 3 * sources))[0]
    return Z + (_copula(sources, generator) - sources) @ (sources.T @ Z)


def _best_modularity(rows: Rows, seed: int) -> float:
    kernel = make_kernel("nearest_neighbors", None)
    graph = graph_of(rows, kernel, DEPTH)
    psi = neighbor_spectrum(rows, kernel, MOST_CLUSTERS).psi
    return by_modularity(graph, psi[graph.points.numbers], 1, seed)[1]
