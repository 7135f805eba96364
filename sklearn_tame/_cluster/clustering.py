"""Spectral clustering that can place new rows."""

import warnings
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClusterMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sklearn_tame._cluster.assignment import (
    CLEAR_JUMP,
    MOST_CLUSTERS,
    count_clusters,
    find_centers,
    nearest_center,
)
from sklearn_tame._core.arrays import Data
from sklearn_tame._core.inputs import make_rows, read_new_rows, read_training_rows
from sklearn_tame._core.parameters import draw_seed, require_number
from sklearn_tame._core.persistence import StoredEstimator
from sklearn_tame._core.spectrum import Spectrum
from sklearn_tame._embedding.basis import (
    clone_basis,
    fit_basis,
    kernel_of,
    spectrum_of,
    with_input_tags,
)
from sklearn_tame._embedding.diffusion_map import TameDiffusionMap
from sklearn_tame.exceptions import ClusterCountWarning, DisconnectedGraphWarning

# Enough to say which spare pieces belong together, and too little to blur a gap.
_FAINT_LINK = 1e-6


class DiffusionClustering(ClusterMixin, StoredEstimator):
    """Spectral clustering with a ``predict``.

    It runs k-means on the rows (1, psi_1, ..., psi_(k-1)), scaled to length 1. A new row gets
    its psi from the eigenfunction formula, and joins the nearest center.

    Parameters
    ----------
    n_clusters : int or "auto", default=8
        The number of clusters, k. "auto" takes the k up to 32 at which 1 - lambda jumps by the
        largest factor. That finds groups with gaps between them. If no jump is clear, it warns.
    basis : transformer of this package, default=None
        Supplies the eigenfunctions. It is cloned, and its ``n_components`` is raised if k needs
        more. None is the "nearest_neighbors" kernel, with a link of 1e-6.
    random_state : int, RandomState or None, default=0
        Seeds k-means.

    Attributes
    ----------
    labels_ : array of shape (n_samples,)
        ``predict`` of the training rows. Cluster 0 is the largest.
    n_clusters_ : int
        The number that was given or found.
    basis_ : transformer
        The fitted basis.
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

    def __init__(
        self, n_clusters: int | str = 8, *, basis: Any = None, random_state: Any = 0
    ) -> None:
        self.n_clusters = n_clusters
        self.basis = basis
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
        require_number("n_clusters", self.n_clusters, 1, integer=True, otherwise=["auto"])
        default = TameDiffusionMap(
            1,
            t=0,
            kernel="nearest_neighbors",
            kernel_params={"link": _FAINT_LINK},
            normalization="random_walk",
        )
        basis, seed = clone_basis(self.basis, default), draw_seed(self.random_state)
        rows = read_training_rows(self, X, sample_weight, kernel_of(basis))
        for warning in fit_basis(self._widened(basis, rows.n_rows), rows, self):
            if not isinstance(warning, DisconnectedGraphWarning):  # pieces are what we look for
                warnings.warn(warning, stacklevel=2)
        spectrum = spectrum_of(basis)
        count = self._count(spectrum)
        self._centers = find_centers(spectrum.psi, spectrum.weights, count, seed)
        self.basis_, self.n_clusters_ = basis, count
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

    def _count(self, spectrum: Spectrum) -> int:
        is_auto, n_pieces = self.n_clusters == "auto", spectrum.diagnostics.n_pieces
        count, jump = count_clusters(spectrum.model) if is_auto else (int(self.n_clusters), np.inf)
        if n_pieces > count > 1:
            warnings.warn(
                f"The graph has {n_pieces:,} pieces, so which of them share the {count} clusters "
                "is arbitrary. Raise n_clusters, or widen the kernel.",
                ClusterCountWarning,
                stacklevel=3,
            )
        elif jump < CLEAR_JUMP:
            warnings.warn(
                f"The spectrum has no clear gap, so n_clusters_={count} is only a guess: there may "
                "be one group, or groups that overlap. Give n_clusters as a number.",
                ClusterCountWarning,
                stacklevel=3,
            )
        return count

    def _labels(self, psi: Any) -> Any:
        label = partial(nearest_center, self._centers)
        return make_rows(psi).map(label, 1, spectrum_of(self.basis_).workers)[:, 0].astype(np.int64)

    def _widened(self, basis: Any, n_rows: int) -> Any:
        if basis.n_components == "auto":
            raise ValueError("basis has n_components='auto', which may be too few. Give a number.")
        if self.n_clusters == "auto":
            needed = min(MOST_CLUSTERS, n_rows // 4)
        elif (needed := int(self.n_clusters) - 1) >= n_rows > 1:
            raise ValueError(f"n_samples={n_rows} must be at least n_clusters={self.n_clusters}.")
        if basis.n_components is not None:
            needed += not getattr(basis, "drop_first", True)
            basis.set_params(n_components=max(basis.n_components, int(needed)))
        return basis

    def __sklearn_is_fitted__(self) -> bool:
        return "labels_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        return with_input_tags(super().__sklearn_tags__(), self.basis)
