"""Spectral clustering that can place new rows."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import ClusterMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sklearn_tame._cluster.assignment import find_centers, nearest_center
from sklearn_tame._cluster.gaps import Gap, find_gap, gap_after
from sklearn_tame._cluster.modes import count_modes
from sklearn_tame._cluster.modularity import (
    COMPARED,
    by_modularity,
    exceeds_a_cloud,
    holds_clusters,
)
from sklearn_tame._core.data.inputs import make_rows, read_new_rows, read_training_rows
from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.graph.copies import DEPTH
from sklearn_tame._core.graph.graph import graph_of, has_distances
from sklearn_tame._core.kernels.kernel import Kernel
from sklearn_tame._core.runtime.arrays import Array, Data, draw
from sklearn_tame._core.runtime.parameters import draw_seed, require_count
from sklearn_tame._core.spectrum.fitted import Spectrum
from sklearn_tame._core.storage.persistence import StoredEstimator
from sklearn_tame._embedding.basis import (
    clone_basis,
    fit_basis,
    graph_kernel,
    is_frozen,
    kernel_of,
    require_default_metric,
    rows_for,
    spectrum_of,
    unfrozen,
    with_input_tags,
    without_strays,
)
from sklearn_tame._embedding.diffusion_map import TameDiffusionMap
from sklearn_tame.exceptions import (
    ClusterCountWarning,
    DisconnectedGraphWarning,
    IsolatedRowsWarning,
    ZeroColumnsWarning,
)

# Enough to say which spare pieces belong together, and too little to blur a gap.
_FAINT_LINK = 1e-6
# "auto" solves for more pairs while there may be more groups, each of at least this many rows.
_AUTO_PAIRS = (32, 128, 512)
_LEAST_CLUSTER = 4
# The last step is taken only if all eigenvalues so far are this close, as those of pieces are.
_ALL_PIECES = 1e-5
# Beside a group that is this many times as large, a separate one is an island.
_ISLAND = 4


class DiffusionClustering(ClusterMixin, StoredEstimator):
    """Spectral clustering with a ``predict``.

    It runs k-means on the rows (1, psi_1, ..., psi_(k-1)), scaled to length 1. A new row gets
    its psi from the eigenfunction formula, and joins the nearest center. So do the training rows
    that are left out of the basis: strays, which lie far from all others, and hubs, which most rows
    have as a neighbor.

    Parameters
    ----------
    n_clusters : int or "auto", default=8
        The number of clusters, k. "auto" finds up to 512 groups with gaps between them, by the
        jump in 1 - lambda. If there is one group, or one beside small islands, it looks for up to
        30 that touch, by the peaks of the density and the modularity of the neighbor graph. One
        population, curve or sheet is one cluster, with a warning. A given number may make a
        cluster of strays, if they complete that many separate groups.
    basis : transformer of this package, default=None
        Supplies the eigenfunctions. It is cloned, and its ``n_components`` is raised if k needs
        more. One in a :class:`~sklearn.frozen.FrozenEstimator` is used as it is. None is the
        "nearest_neighbors" kernel, with a link of 1e-6.
    metric : str or callable, default="euclidean"
        The distance of the default basis: any scikit-learn metric, or "precomputed".
    n_jobs : int, default=None
        The number of threads of the default basis. None takes as many as BLAS may use.
    random_state : int, RandomState or None, default=0
        Seeds k-means, and the default basis.

    Attributes
    ----------
    labels_ : array of shape (n_samples,)
        ``predict`` of the training rows. Cluster 0 is the largest.
    n_clusters_ : int
        The number that was given or found.
    basis_ : transformer
        The fitted basis.
    n_samples_fit_ : int
        The number of rows that shaped the basis, which is a sample if X is too large to gather.
    n_features_in_ : int
        The number of features seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they were all strings.

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> from sklearn_tame import DiffusionClustering
    >>> X, _ = make_circles((600, 300), noise=0.04, factor=0.4, random_state=0)
    >>> rings = DiffusionClustering("auto").fit(X)
    >>> rings.n_clusters_
    2
    >>> rings.predict([[1, 0], [0, 0.4], [-1, 0]]).tolist()
    [0, 1, 0]
    """

    _fitted: ClassVar = {"_centers": None}
    _last_attribute: ClassVar = "n_clusters_"

    def __init__(
        self,
        n_clusters: int | str = 8,
        *,
        basis: Any = None,
        metric: str | Callable = "euclidean",
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.basis = basis
        self.metric = metric
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Data, y: Any = None, sample_weight: Data | None = None) -> Self:
        """Fit the basis, and find the clusters.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows, as the basis takes them.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight counts as that many repeats of its row.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._forget_fit()
        require_count("n_clusters", self.n_clusters, 1, "auto")
        seed = draw_seed(self.random_state)
        require_default_metric(self.basis, self.metric)
        basis = clone_basis(self.basis, self._default_basis(X, seed))
        rows = read_training_rows(self, X, sample_weight, kernel_of(basis))
        if basis.n_components == "auto":
            raise ValueError("basis has n_components='auto', which may be too few. Give a number.")
        if self.n_clusters != "auto" and int(self.n_clusters) > rows.n_rows:
            raise ValueError(
                f"n_samples={rows.n_rows} must be at least n_clusters={self.n_clusters}."
            )
        given = rows
        rows, numbers = rows_for(basis, given, seed)
        kernel = graph_kernel(basis, rows)
        bulk = without_strays(basis, rows, hubs_too=True)
        spectrum, gap, found = self._fit_basis(basis, bulk)
        has_strays = self.basis is None and bulk.n_positive < rows.n_positive
        if has_strays and self.n_clusters != "auto" and not gap.is_clear:
            # A given count outranks the rule on strays, where only they make up that many groups.
            # Under one width for all rows, each of them is a piece.
            other = clone_basis(basis).set_params(bandwidth=2 * basis.bandwidth_)
            if (whole := self._fit_basis(other, rows))[1].is_clear:
                basis = other
                spectrum, gap, found = whole
        self._centers = find_centers(spectrum.psi, spectrum.weights, gap.n_groups, seed)
        if self.n_clusters == "auto" and (has_distances(kernel) or kernel.has_metric):
            self._centers = _with_touching_groups(self._centers, spectrum, kernel, seed)
        count = len(self._centers)
        for warning in [*found, *_count_warnings(count, gap, spectrum.diagnostics.n_pieces)]:
            warnings.warn(warning, stacklevel=3)
        self.basis_ = unfrozen(basis)
        self.n_clusters_ = count
        self.n_samples_fit_ = spectrum.training.read("fit").n_positive
        if len(numbers) < given.n_rows:
            self.labels_ = self._labels(spectrum.psi_at(given))
        else:
            self.labels_ = np.asarray(self._labels(spectrum.psi))
        return self

    def predict(self, X: Data) -> Any:
        """Return the cluster of any rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rows, n_features)
            Any rows. Each gets a cluster, however far it is: ``basis_.score_samples`` tells.

        Returns
        -------
        array of shape (n_rows,)
            The labels, as a lazy Dask array if X is one.
        """
        check_is_fitted(self)
        spectrum = spectrum_of(self.basis_)
        return self._labels(spectrum.psi_at(read_new_rows(self, X, spectrum.model.kernel)))

    def _default_basis(self, X: Data, seed: int) -> TameDiffusionMap:
        is_graph = self.metric == "precomputed" and sp.issparse(X)  # which can have no link
        return TameDiffusionMap(
            1,
            t=0,
            kernel="nearest_neighbors",
            kernel_params=None if is_graph else {"link": _FAINT_LINK},
            metric=self.metric,
            normalization="random_walk",
            n_jobs=self.n_jobs,
            random_state=seed,
        )

    def _fit_basis(self, basis: Any, rows: Rows) -> tuple[Spectrum, Gap, list[Warning]]:
        """Fit as many pairs as the clusters need, and return their gap and the warnings."""
        is_auto = self.n_clusters == "auto"
        most = max(1, rows.n_positive // _LEAST_CLUSTER)
        for n_pairs in (
            sorted({min(n, most) for n in _AUTO_PAIRS}) if is_auto else [int(self.n_clusters) - 1]
        ):
            if basis.n_components is not None and not is_frozen(basis):
                n_columns = n_pairs + (not getattr(basis, "drop_first", True))
                basis.set_params(n_components=max(basis.n_components, n_columns))
            # Pieces are what clustering looks for, and the user has not asked for spare columns.
            harmless = (DisconnectedGraphWarning, IsolatedRowsWarning, ZeroColumnsWarning)
            found = [
                each for each in fit_basis(basis, rows, self) if not isinstance(each, harmless)
            ]
            spectrum = spectrum_of(basis, rows)
            if not is_auto:
                return spectrum, gap_after(spectrum, n_pairs), found
            gap = find_gap(spectrum.model, rows.total_weight)
            is_past_pieces = n_pairs > _AUTO_PAIRS[0] and np.ptp(spectrum.eigenvalues) > _ALL_PIECES
            if not gap.needs_more_pairs or is_past_pieces:
                break
        return spectrum, gap, found

    def _labels(self, psi: Any) -> Any:
        return make_rows(psi).scalars(partial(nearest_center, self._centers)).astype(np.int64)

    def __sklearn_tags__(self) -> Tags:
        return with_input_tags(super().__sklearn_tags__(), self.basis, self.metric)


def _with_touching_groups(centers: Array, spectrum: Spectrum, kernel: Kernel, seed: int) -> Array:
    """Gaps decide, unless they part only islands from one group that holds clusters itself."""
    graph = graph_of(spectrum.training.read("fit").for_graph(seed), kernel, DEPTH)
    psi = np.asarray(spectrum.psi[graph.points.numbers])
    weights = graph.points.weights
    labels = nearest_center(centers, psi)
    largest, *others = np.bincount(labels, weights)
    if largest < _ISLAND * max(others, default=0):
        return centers
    least = len(centers)
    members = np.flatnonzero(labels == 0)
    if kernel.is_graph and graph.size >= 2 * DEPTH:
        finer, modularity = by_modularity(graph, psi, least, seed)
        if exceeds_a_cloud(graph, modularity, seed):
            return finer
    chosen = draw(members, COMPARED, seed)
    if (n_modes := count_modes(graph.chords(chosen, chosen))) > 1:
        centers = find_centers(psi, weights, min(least + n_modes - 1, psi.shape[1]), seed)
        members = np.flatnonzero(nearest_center(centers, psi) == 0)
    if kernel.is_graph or not holds_clusters(graph, members, seed):
        return centers
    return by_modularity(graph, psi, least, seed)[0]


def _count_warnings(count: int, gap: Gap, n_pieces: int) -> Iterator[Warning]:
    if n_pieces > count > 1:
        yield ClusterCountWarning(
            f"The graph has {n_pieces:,} pieces, so which of them share the {count} clusters is "
            "arbitrary. Raise n_clusters, or widen the kernel."
        )
    elif count == 1 and not gap.is_clear:
        yield ClusterCountWarning(
            "The rows show no clear gap, and no more structure than one cloud or one sheet has, so "
            "n_clusters_=1. If they hold groups that overlap, give n_clusters as a number."
        )
