"""Spectral clustering that can place new rows."""

import warnings
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClusterMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sklearn_tame._cluster.assignment import find_centers, nearest_center
from sklearn_tame._cluster.count import count_clusters
from sklearn_tame._cluster.odd_rows import find_odd_rows
from sklearn_tame._core.arrays import Data
from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.graph.graph import without_rows
from sklearn_tame._core.inputs import make_rows, read_new_rows, read_training_rows
from sklearn_tame._core.parameters import draw_seed, require_number
from sklearn_tame._core.persistence import StoredEstimator
from sklearn_tame._core.spectrum import Spectrum
from sklearn_tame._core.threads import Workers
from sklearn_tame._embedding.basis import (
    clone_basis,
    fit_basis,
    is_frozen,
    kernel_of,
    rows_for,
    spectrum_of,
    unfrozen,
    with_input_tags,
)
from sklearn_tame._embedding.diffusion_map import TameDiffusionMap
from sklearn_tame.exceptions import (
    ClusterCountWarning,
    DisconnectedGraphWarning,
    IsolatedRowsWarning,
    LocalizationWarning,
    ZeroColumnsWarning,
)

# Enough to say which spare pieces belong together, and too little to blur a gap.
_FAINT_LINK = 1e-6
# "auto" solves for more pairs while there may be more groups, each of at least this many rows.
_AUTO_PAIRS, _LEAST_CLUSTER = (32, 128, 512), 4
# The last step is taken only if all eigenvalues so far are this close, as those of pieces are.
_ALL_PIECES = 1e-5
# Odd rows can hide others, so they are looked for this many times. A warning names this many.
_ROUNDS, _NAMED = 5, 10


class DiffusionClustering(ClusterMixin, StoredEstimator):
    """Spectral clustering with a ``predict``.

    It runs k-means on the rows (1, psi_1, ..., psi_(k-1)), scaled to length 1. A new row gets
    its psi from the eigenfunction formula, and joins the nearest center. So does an odd training
    row, which is left out of the basis with a warning: one of a stray group of up to ten, or a
    hub that most rows have as a neighbor.

    Parameters
    ----------
    n_clusters : int or "auto", default=8
        The number of clusters, k. "auto" takes the k, up to 512, at which 1 - lambda jumps by the
        largest factor. That finds groups with gaps between them. If no jump is clear, it warns,
        and mostly answers 1.
    basis : transformer of this package, default=None
        Supplies the eigenfunctions. It is cloned, and its ``n_components`` is raised if k needs
        more. One in a :class:`~sklearn.frozen.FrozenEstimator` is used as it is. None is the
        "nearest_neighbors" kernel, with a link of 1e-6.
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

    def __init__(
        self,
        n_clusters: int | str = 8,
        *,
        basis: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.basis = basis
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
        require_number("n_clusters", self.n_clusters, 1, integer=True, otherwise=["auto"])
        seed = draw_seed(self.random_state)
        default = TameDiffusionMap(
            1,
            t=0,
            kernel="nearest_neighbors",
            kernel_params={"link": _FAINT_LINK},
            normalization="random_walk",
            n_jobs=self.n_jobs,
            random_state=seed,
        )
        basis = clone_basis(self.basis, default)
        rows = read_training_rows(self, X, sample_weight, kernel_of(basis))
        if basis.n_components == "auto":
            raise ValueError("basis has n_components='auto', which may be too few. Give a number.")
        if self.n_clusters != "auto" and int(self.n_clusters) > rows.n_rows:
            raise ValueError(
                f"n_samples={rows.n_rows} must be at least n_clusters={self.n_clusters}."
            )
        given = rows
        rows, numbers = rows_for(basis, given, seed, Workers.from_n_jobs(self.n_jobs))
        spectrum, count, found = self._fit_basis(basis, rows)
        is_odd = np.zeros(rows.n_rows, dtype=bool)
        for _ in range(0 if is_frozen(basis) else _ROUNDS):
            if not (more := find_odd_rows(spectrum, count)).any():
                break
            is_odd |= more
            rows = without_rows(spectrum.training.read("fit"), more, spectrum.workers)
            spectrum, count, found = self._fit_basis(basis, rows)
        if len(odd := numbers[is_odd]):
            found = [each for each in found if not isinstance(each, IsolatedRowsWarning)]
            found.append(
                LocalizationWarning(
                    f"{len(odd):,} rows, such as those at positions {odd[:_NAMED].tolist()} of X, "
                    "are outliers or hubs that would have decided the clusters. They have weight 0 "
                    "in basis_, and join the nearest cluster."
                )
            )
        for warning in found:
            warnings.warn(warning, stacklevel=2)
        self._centers = find_centers(spectrum.psi, spectrum.weights, count, seed)
        self.basis_, self.n_clusters_ = unfrozen(basis), count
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

    def _fit_basis(self, basis: Any, rows: Rows) -> tuple[Spectrum, int, list[Warning]]:
        """Fit as many pairs as the clusters need, and return their number and the warnings."""
        is_auto = self.n_clusters == "auto"
        most = max(1, rows.n_positive // _LEAST_CLUSTER)
        for n_pairs in (
            sorted({min(n, most) for n in _AUTO_PAIRS}) if is_auto else [int(self.n_clusters) - 1]
        ):
            if basis.n_components is not None and not is_frozen(basis):
                n_columns = n_pairs + (not getattr(basis, "drop_first", True))
                basis.set_params(n_components=max(basis.n_components, n_columns))
            # Pieces are what clustering looks for, and the user has not asked for spare columns.
            harmless = (DisconnectedGraphWarning, ZeroColumnsWarning)
            found = [
                each for each in fit_basis(basis, rows, self) if not isinstance(each, harmless)
            ]
            spectrum = spectrum_of(basis, rows)
            count, is_clear, needs_more = (
                count_clusters(spectrum.model, rows.total_weight)
                if is_auto
                else (n_pairs + 1, True, False)
            )
            if not needs_more or (
                n_pairs > _AUTO_PAIRS[0] and np.ptp(spectrum.eigenvalues) > _ALL_PIECES
            ):
                break
        if (n_pieces := spectrum.diagnostics.n_pieces) > count > 1:
            message = (
                f"The graph has {n_pieces:,} pieces, so which of them share the {count} clusters "
                "is arbitrary. Raise n_clusters, or widen the kernel."
            )
        elif not is_clear:
            message = (
                f"The spectrum has no clear gap, so n_clusters_={count} is only a guess: there may "
                "be one group, or groups that overlap. Give n_clusters as a number."
            )
        else:
            return spectrum, count, found
        return spectrum, count, [*found, ClusterCountWarning(message)]

    def _labels(self, psi: Any) -> Any:
        label = partial(nearest_center, self._centers)
        return make_rows(psi).map(label, 1, spectrum_of(self.basis_).workers)[:, 0].astype(np.int64)

    def __sklearn_is_fitted__(self) -> bool:
        return "n_clusters_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        return with_input_tags(super().__sklearn_tags__(), self.basis)
