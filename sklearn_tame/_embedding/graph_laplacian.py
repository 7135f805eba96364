"""The eigenfunctions of the normalized graph Laplacian."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator

from sklearn_tame._analysis.laplacian import JumpRate, walk_laplacian
from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.runtime.arrays import Array
from sklearn_tame._core.runtime.parameters import require_flag
from sklearn_tame._core.solvers.fitting.fit import Fit
from sklearn_tame._core.solvers.interface import DEFAULT_TOL
from sklearn_tame._core.solvers.model import ColumnScaling
from sklearn_tame._embedding.docstrings import with_shared_docs
from sklearn_tame._embedding.kernel_base import KernelTransformer


@with_shared_docs
class NormalizedGraphLaplacianEmbedding(KernelTransformer):
    """A spectral embedding that has a ``transform``.

    By default it joins each row to its nearest neighbors, and column k is the random walk's
    eigenfunction psi_k, as in :class:`~sklearn.manifold.SpectralEmbedding`. With
    ``normalization="symmetric"`` it is phi_k, of unit mean square, which on the training rows is an
    eigenvector of I - D^-1/2 K D^-1/2.

    Parameters
    ----------
    <n_components>
    kernel : str or callable, default="auto"
        "auto" is "nearest_neighbors" with the walk's eigenfunctions. It is "rbf" if ``bandwidth``,
        precomputed input or an approximate ``solver`` is given.
        <kernel parameters>
    <solver parameters>

    Attributes
    ----------
    eigenvalues_ : ndarray of shape (n_components,)
        The Laplacian's eigenvalue 1 - lambda of each column.
    <kernel attributes>
    <attributes>

    See Also
    --------
    TameDiffusionMap : The same eigenfunctions, scaled by their eigenvalues.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn_tame import NormalizedGraphLaplacianEmbedding
    >>> X, _ = load_digits(return_X_y=True)
    >>> embedding = NormalizedGraphLaplacianEmbedding(n_neighbors=15).fit(X[:1000])
    >>> embedding.transform(X[1000:]).shape
    (797, 2)
    """

    def __init__(
        self,
        n_components: int | str | None = 2,
        *,
        kernel: str | Callable = "auto",
        kernel_params: dict[str, Any] | None = None,
        bandwidth: float | str = "auto",
        bandwidth_scale: float = 1.0,
        metric: str | Callable = "euclidean",
        n_neighbors: int | None = None,
        alpha: float | str = "auto",
        normalization: str = "auto",
        select: str = "leading",
        drop_first: bool = True,
        solver: str = "auto",
        tol: float = DEFAULT_TOL,
        memory: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.kernel_params = kernel_params
        self.bandwidth = bandwidth
        self.bandwidth_scale = bandwidth_scale
        self.metric = metric
        self.n_neighbors = n_neighbors
        self.alpha = alpha
        self.normalization = normalization
        self.select = select
        self.drop_first = drop_first
        self.solver = solver
        self.tol = tol
        self.memory = memory
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def laplacian(self, normalized: bool = True) -> LinearOperator:
        """Return the graph Laplacian on the training rows, without forming it.

        K includes its diagonal and the density correction ``alpha``. A weight multiplies its
        column of K, as repeats of the row would. After an approximate fit, the operator is
        refined until it acts on the fitted eigenfunctions as true kernel rows do, within ``tol``.

        Parameters
        ----------
        normalized : bool, default=True
            True gives I - D^-1/2 K D^-1/2, and False gives D - K.

        Returns
        -------
        LinearOperator of shape (n_samples, n_samples)
            The Laplacian.
        """
        require_flag("normalized", normalized)
        total_weight = self._kept.gathered("laplacian").total_weight
        rate = None if normalized else JumpRate(np.log(total_weight), with_degree=True)
        return walk_laplacian(self._checked_walk("laplacian"), rate)

    @property
    def _kernel_name(self) -> str | Callable:
        if self.kernel != "auto":
            return self.kernel
        is_free = self.bandwidth == "auto" and self.solver in ("auto", "exact")
        return "nearest_neighbors" if is_free and self.metric != "precomputed" else "rbf"

    def _set_attributes(self, found: Fit, eigenvalues: Array, rows: Rows) -> ColumnScaling:
        self.eigenvalues_ = 1 - eigenvalues
        chose_graph = self.kernel == "auto" and self._kernel_name == "nearest_neighbors"
        return self._make_scaling(np.ones(len(eigenvalues)), chose_graph or found.width.is_sheet)
