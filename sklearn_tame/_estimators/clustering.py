"""Spectral clustering that can place new rows."""

import warnings
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClusterMixin, clone
from sklearn.utils import Tags, check_random_state, get_tags
from sklearn.utils.validation import check_is_fitted

from sklearn_tame._analysis.clusters import (
    CLEAR_JUMP,
    MOST_CLUSTERS,
    count_clusters,
    find_centers,
    nearest_center,
)
from sklearn_tame._estimators.diffusion_map import TameDiffusionMap
from sklearn_tame._estimators.diffusion_map_cv import TameDiffusionMapCV
from sklearn_tame._estimators.inputs import count_rows, make_rows
from sklearn_tame._estimators.transformer import EigenfunctionTransformer
from sklearn_tame._fitting.findings import is_about_pieces
from sklearn_tame._parameters import require_number, require_type
from sklearn_tame._persistence import StoredEstimator, public
from sklearn_tame._typing import Data

# Enough to say which spare pieces belong together, and too little to blur a gap.
_FAINT_LINK = 1e-6


@public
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
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        basis = self._fitted_basis(X, sample_weight)
        fitted = _transformer(basis)
        rows = fitted._training_rows("fit", gathered=False)
        count = self._count(fitted)
        psi = fitted._psi()
        centers = find_centers(psi, rows.probabilities(), count, seed)
        self.basis_, self.n_clusters_, self._centers = basis, count, centers
        self._take_input_names(basis)
        self.labels_ = np.asarray(self._labels(psi))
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
        fitted = _transformer(self.basis_)
        return self._labels(fitted._psi(fitted._read(X)))

    def _count(self, fitted: EigenfunctionTransformer) -> int:
        is_auto, n_pieces = self.n_clusters == "auto", fitted.n_connected_components_
        count, jump = count_clusters(fitted._model) if is_auto else (int(self.n_clusters), np.inf)
        if n_pieces > count > 1:
            warnings.warn(
                f"The graph has {n_pieces:,} pieces, so which of them share the {count} clusters "
                "is arbitrary. Raise n_clusters, or widen the kernel.",
                stacklevel=3,
            )
        elif jump < CLEAR_JUMP:
            warnings.warn(
                f"The spectrum has no clear gap, so n_clusters_={count} is only a guess: there may "
                "be one group, or groups that overlap. Give n_clusters as a number.",
                stacklevel=3,
            )
        return count

    def _labels(self, psi: Any) -> Any:
        label = partial(nearest_center, self._centers)
        return (
            make_rows(psi).map(label, 1, _transformer(self.basis_)._workers)[:, 0].astype(np.int64)
        )

    def _fitted_basis(self, X: Data, sample_weight: Data | None) -> Any:
        kinds = (EigenfunctionTransformer, TameDiffusionMapCV, type(None))
        require_type("basis", self.basis, kinds, "one of this package's transformers, or None")
        basis: Any = TameDiffusionMap(
            1,
            t=0,
            kernel="nearest_neighbors",
            kernel_params={"link": _FAINT_LINK},
            normalization="random_walk",
        )
        basis = basis if self.basis is None else clone(self.basis)
        if basis.n_components == "auto":
            raise ValueError("basis has n_components='auto', which may be too few. Give a number.")
        n_rows = count_rows(X)
        if self.n_clusters == "auto":
            needed = min(MOST_CLUSTERS, n_rows // 4)
        elif (needed := int(self.n_clusters) - 1) >= n_rows > 1:
            raise ValueError(f"n_samples={n_rows} must be at least n_clusters={self.n_clusters}.")
        if basis.n_components is not None:
            needed += not getattr(basis, "drop_first", True)
            basis.set_params(n_components=max(basis.n_components, int(needed)))
        if isinstance(basis, TameDiffusionMapCV):
            return basis.fit(X, sample_weight=sample_weight)
        for warning in basis._fit(X, sample_weight):
            # Separate pieces are what clustering looks for.
            if not is_about_pieces(warning):
                warnings.warn(warning, stacklevel=3)
        return basis

    def __sklearn_is_fitted__(self) -> bool:
        return "labels_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        if hasattr(self.basis, "__sklearn_tags__"):
            tags.input_tags = get_tags(self.basis).input_tags
        return tags


def _transformer(basis: Any) -> EigenfunctionTransformer:
    return getattr(basis, "best_estimator_", basis)
