"""Smale and Zhou's diffusion map."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sklearn_tame._analysis.geometry import IN_BATCHES, pairwise
from sklearn_tame._data.rows import Rows
from sklearn_tame._estimators.docstrings import with_shared_docs
from sklearn_tame._estimators.kernel_transformer import KernelTransformer
from sklearn_tame._estimators.transformer import embed
from sklearn_tame._fitting.fit import Fit
from sklearn_tame._kernels.kernel import Kernel
from sklearn_tame._kernels.metric import Metric
from sklearn_tame._model import Readout
from sklearn_tame._parameters import require_number
from sklearn_tame._persistence import public
from sklearn_tame._typing import Array, Data


@public
@with_shared_docs
class TameDiffusionMap(KernelTransformer):
    """A diffusion map that embeds new points as it does training points.

    Column k is lambda_k^(t/2) phi_k(x), where (lambda_k, phi_k) are the leading eigenpairs of
    the normalized kernel. At ``t=1`` that is Phi = S_x^T v / sqrt(m lambda), the eigenfunction
    of unit norm in the kernel's own space.

    Parameters
    ----------
    <n_components>
    t : float, default=1.0
        The diffusion time, any number >= 0. A larger one shrinks the later columns. Coifman and
        Lafon's map at time s is ``t=2*s`` with ``normalization="random_walk"``.
    <kernel parameters>
    <solver parameters>

    Attributes
    ----------
    eigenvalues_ : ndarray of shape (n_components,)
        The lambda of each column, descending.
    <attributes>

    See Also
    --------
    NormalizedGraphLaplacianEmbedding : The same eigenfunctions, unscaled.
    PointCloudLaplacian : The Laplace-Beltrami operator of a sampled manifold.

    References
    ----------
    S. Smale and D.-X. Zhou, "Geometry on probability spaces", Constructive Approximation 30, 2009.

    Examples
    --------
    >>> from sklearn.datasets import make_swiss_roll
    >>> from sklearn_tame import TameDiffusionMap
    >>> X, _ = make_swiss_roll(1000, random_state=0)
    >>> diffusion_map = TameDiffusionMap(3, t=2).fit(X[:900])
    >>> diffusion_map.transform(X[900:]).shape
    (100, 3)
    """

    def __init__(
        self,
        n_components: int | str | None = 2,
        *,
        t: float = 1.0,
        kernel: str | Callable = "rbf",
        kernel_params: dict[str, Any] | None = None,
        bandwidth: float | str = "auto",
        bandwidth_scale: float = 1.0,
        metric: str | Callable = "euclidean",
        n_neighbors: int | None = None,
        alpha: float = 0.0,
        normalization: str = "symmetric",
        select: str = "leading",
        drop_first: bool = True,
        solver: str = "auto",
        tol: float = 0.02,
        memory: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.t = t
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

    def diffusion_kernel(self, X: Data, Y: Data | None = None, t: float | None = None) -> Array:
        """Return the sum of lambda^t phi(x) phi(y) over the fitted pairs and the trivial one.

        With ``n_components=None`` and ``t=1``, this is the normalized kernel on the training
        rows. It uses phi whatever ``normalization`` is.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rows, n_features)
            Any rows.
        Y : {array-like, sparse matrix} of shape (n_other, n_features), default=None
            Any rows. None means X.
        t : float, default=None
            The diffusion time. None means the estimator's.

        Returns
        -------
        ndarray of shape (n_rows, n_other)
            The kernel at time t.
        """
        return self._compare(lambda A, B: A @ B.T, X, Y, t, "diffusion_kernel")

    def diffusion_distance(self, X: Data, Y: Data | None = None, t: float | None = None) -> Array:
        """Return the distance that :meth:`diffusion_kernel` defines.

        As t grows it tends to ``abs(phi_0(x) - phi_0(y))``, where phi_0 = sqrt(p / mean p).

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rows, n_features)
            Any rows.
        Y : {array-like, sparse matrix} of shape (n_other, n_features), default=None
            Any rows. None means X.
        t : float, default=None
            The diffusion time. None means the estimator's.

        Returns
        -------
        ndarray of shape (n_rows, n_other)
            The distances at time t.
        """
        return self._compare(Metric(), X, Y, t, "diffusion_distance")

    def _compare(
        self, compare: Callable, X: Data, Y: Data | None, t: float | None, method: str
    ) -> Array:
        t = self.t if t is None else t
        require_number("t", t, 0)
        left, right = self._read_pair(X, Y, method)
        readout = Readout(_scales(np.r_[1.0, self._model.eigenvalues], t), True, True)
        result = left.allocate(right.n_rows, IN_BATCHES)
        first = embed(self._model, readout, left.whole().X, self._workers)
        second = first if Y is None else embed(self._model, readout, right.whole().X, self._workers)
        return pairwise(lambda part: compare(part, second), first, result, self._workers)

    def _kernel(self) -> Kernel:
        require_number("t", self.t, 0)
        return super()._kernel()

    def _name_results(self, found: Fit, eigenvalues: Array, rows: Rows) -> Readout:
        self.eigenvalues_ = eigenvalues
        return self._make_readout(_scales(eigenvalues, self.t))


def _scales(eigenvalues: Array, t: float) -> Array:
    return np.maximum(eigenvalues, 0) ** (t / 2)
