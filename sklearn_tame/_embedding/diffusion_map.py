"""Smale and Zhou's diffusion map."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from sklearn_tame._analysis.geometry import IN_BATCHES, pairwise
from sklearn_tame._analysis.pseudotime import fit_pseudotime, multiscale, spectrum_for_order
from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.kernels.kernel import Kernel
from sklearn_tame._core.neighbors.metric import Metric
from sklearn_tame._core.runtime.arrays import Array, Data
from sklearn_tame._core.runtime.parameters import require_flag, require_number
from sklearn_tame._core.solvers.fitting.fit import Fit
from sklearn_tame._core.solvers.interface import DEFAULT_TOL
from sklearn_tame._core.solvers.model import EIGENVALUE_ROUNDING, ColumnScaling
from sklearn_tame._core.spectrum.fitted import embed
from sklearn_tame._embedding.docstrings import with_shared_docs
from sklearn_tame._embedding.kernel_base import KernelTransformer


@with_shared_docs
class TameDiffusionMap(KernelTransformer):
    """A diffusion map that embeds new points as it does training points.

    Column k is lambda_k^(t/2) phi_k(x), where (lambda_k, phi_k) are the leading eigenpairs of
    the normalized kernel. At ``t=1`` that is Phi = S_x^T v / sqrt(m lambda), the eigenfunction
    of unit norm in the kernel's own space. All columns are then multiplied by ``scale_``.

    Parameters
    ----------
    <n_components>
    t : float or "multiscale", default=1.0
        The diffusion time, any number >= 0. A larger one shrinks the later columns. Coifman and
        Lafon's map at time s is ``t=2*s`` with ``normalization="random_walk"``. "multiscale"
        scales column k by lambda / (1 - lambda), the sum over all times, as scanpy's pseudotime
        and BrainSpace's gradients do.
    rescale : bool, default=True
        Multiply all columns by one number, ``scale_``, so that their mean square is 1. That changes
        no geometry, and lets one penalty in the next step suit every bandwidth and ``t``. False
        gives the formula's own values, which are tiny under a wide kernel.
    kernel : str or callable, default="rbf"
        <kernel parameters>
    <solver parameters>

    Attributes
    ----------
    eigenvalues_ : ndarray of shape (n_components,)
        The lambda of each column: descending, unless ``select="independent"`` fills up columns.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        Each lambda over the sum of all non-trivial ones, which is the normalized kernel's trace
        less 1. Under a wide Gaussian it is close to PCA's. It is 0 for the trivial pair, and NaN if
        that sum is not positive, as for a graph with an empty diagonal.
    scale_ : float
        The factor on all columns. ``diffusion_distance`` and ``diffusion_kernel`` do not have it.
    <kernel attributes>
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
        t: float | str = 1.0,
        rescale: bool = True,
        kernel: str | Callable = "rbf",
        kernel_params: dict[str, Any] | None = None,
        bandwidth: float | str = "auto",
        bandwidth_scale: float = 1.0,
        metric: str | Callable = "euclidean",
        n_neighbors: int | None = None,
        alpha: float | str = "auto",
        normalization: str = "auto",
        select: str = "auto",
        drop_first: bool = True,
        solver: str = "auto",
        tol: float = DEFAULT_TOL,
        memory: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.t = t
        self.rescale = rescale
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

        As t grows it tends to ``abs(phi_0(x) - phi_0(y))``, where phi_0 = sqrt(p / mean p),
        which compares only densities. To order rows along a process, use :meth:`pseudotime`.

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

    def pseudotime(self, root: Data, X: Data | None = None) -> Any:
        """Return each row's distance from a root, along the data.

        It is measured in the coordinates psi lambda / (1 - lambda), whatever ``t`` and
        ``normalization`` are. Where the fitted kernel is too wide to follow the data, or has too
        few pairs, those are ten pairs of the neighbor kernel, which the first call fits.

        Parameters
        ----------
        root : int or array-like
            The position of a training row. With several, or a mask, time runs from the nearest.
        X : {array-like, sparse matrix} of shape (n_rows, n_features), default=None
            Any rows. None means the training rows.

        Returns
        -------
        array of shape (n_rows,)
            The distances, scaled so that the largest among the training rows is 1. Rows in a
            piece that the root cannot reach get ``inf``, with a warning. The neighbor kernel's
            link reaches every piece, and a separate one then comes last. The empty stretch
            before it is shortened, so that it cannot squeeze the other times.
        """
        spectrum = spectrum_for_order(self._spectrum)
        pseudotime, times, found = fit_pseudotime(spectrum, root)
        for warning in found:
            warnings.warn(warning, stacklevel=3)
        return times if X is None else pseudotime.at(spectrum.psi_at(self._read(X)))

    def _compare(
        self, compare: Callable, X: Data, Y: Data | None, t: float | None, method: str
    ) -> Array:
        time = self.t if t is None else t
        if time == "multiscale":
            raise ValueError(
                f"{method} includes the trivial pair, whose sum over all times is infinite. Give "
                "it a number for t, or use pseudotime, or distances between rows of transform."
            )
        require_number("t", time, 0)
        left, right = self._read_pair(X, Y, method)
        scaling = ColumnScaling(_scales(np.r_[1.0, self._spectrum.eigenvalues], time), True, True)
        result = left.allocate(right.n_rows, IN_BATCHES)
        first = embed(self._model, scaling, left.whole().X)
        second = first if Y is None else embed(self._model, scaling, right.whole().X)
        return pairwise(lambda part: compare(part, second), first, result)

    def _kernel(self) -> Kernel:
        require_number("t", self.t, 0, otherwise=["multiscale"])
        if self.t == "multiscale" and not self.drop_first:
            raise ValueError(
                "t='multiscale' cannot be combined with drop_first=False: the trivial pair's sum "
                "over all times is infinite."
            )
        require_flag("rescale", self.rescale)
        return super()._kernel()

    def _set_attributes(self, found: Fit, eigenvalues: Array, rows: Rows) -> ColumnScaling:
        self.eigenvalues_ = eigenvalues
        total = self._diagnostics.trace - 1
        ratios = np.maximum(eigenvalues, 0) * (self.selected_ >= 0)
        self.explained_variance_ratio_ = ratios / (total if total > 0 else np.nan)
        self.scale_ = 1.0
        scales = _scales(eigenvalues, self.t)
        if self.rescale and (largest := eigenvalues.max()) > EIGENVALUE_ROUNDING:
            if not isinstance(self.t, str):  # a long time would take them all to 0
                scales = _scales(eigenvalues / largest, self.t)
            scales = scales / np.sqrt(np.mean(scales**2))  # each eigenfunction's mean square is 1
            with np.errstate(divide="ignore", over="ignore"):
                self.scale_ = float(scales.max() / _scales(eigenvalues, self.t).max())
        return self._make_scaling(scales, found.width.is_sheet)


def _scales(eigenvalues: Array, t: float | str) -> Array:
    return multiscale(eigenvalues) if isinstance(t, str) else np.maximum(eigenvalues, 0) ** (t / 2)
