"""What the two estimators that take any kernel share."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from sklearn_tame._analysis.bounds import ErrorBounds, error_bounds
from sklearn_tame._analysis.geometry import normalized_kernel
from sklearn_tame._analysis.heat import tame_heat
from sklearn_tame._core.data.rows import Rows, require_gathered
from sklearn_tame._core.kernels.families import CallableKernel, NeighborKernel
from sklearn_tame._core.kernels.kernel import Kernel
from sklearn_tame._core.kernels.options import make_kernel
from sklearn_tame._core.runtime.arrays import Array, Data, median, row_counts
from sklearn_tame._core.runtime.parameters import require_number, require_option
from sklearn_tame._core.solvers.fitting.fit import Settings
from sklearn_tame._core.solvers.model import ColumnScaling
from sklearn_tame._embedding.eigenfunctions import EigenfunctionTransformer


class KernelTransformer(EigenfunctionTransformer):
    """Smale and Zhou's eigenfunctions, for any kernel."""

    kernel: str | Callable
    kernel_params: dict[str, Any] | None
    bandwidth: float | str
    bandwidth_scale: float
    metric: str | Callable
    n_neighbors: int | None
    alpha: float | str
    normalization: str

    def normalized_kernel(self, X: Data, Y: Data | None = None) -> Array:
        """Return Kn(x, y) = K(x, y) / ((q(x) q(y))^alpha sqrt(p(x) p(y))).

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rows, n_features)
            Any rows.
        Y : {array-like, sparse matrix} of shape (n_other, n_features), default=None
            Any rows. None means X.

        Returns
        -------
        ndarray of shape (n_rows, n_other)
            The normalized kernel. Its degrees have the accuracy of the fit.
        """
        left, right = self._read_pair(X, Y, "normalized_kernel")
        return normalized_kernel(self._spectrum.model, left, right)

    def neighbor_graph(self, X: Data | None = None) -> sp.csr_array:
        """Return the sparse part of K(X, training rows), without the neighbor kernel's link.

        This is the weighted graph that scanpy, Leiden and ``SpectralClustering`` take. It has
        K(x, x) on its diagonal. A training row of weight 0 has an empty column.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rows, n_features), default=None
            Any rows. None means the training rows.

        Returns
        -------
        csr_array of shape (n_rows, n_samples)
            The kernel's values on the edges.
        """
        rows = None if X is None else require_gathered(self._read(X), "neighbor_graph")
        return self._spectrum.graph(rows)

    def heat(self, u0: Data | Callable, time: float, X: Data | None = None) -> Array:
        """Solve the tame heat equation: return exp(-time (I - L)) u0.

        Here L f(x) = sum_j w_j Kn(x, x_j) f(x_j). The whole spectrum takes part, and not only
        the fitted pairs. The result is right to about 1e-8 after an exact fit, and to about
        ``tol`` after an approximate one.

        Parameters
        ----------
        u0 : array-like of shape (n_samples,) or (n_samples, r), or callable
            The values at time 0 on the training rows, or a function of an array of rows.
        time : float
            Any time >= 0.
        X : {array-like, sparse matrix} of shape (n_rows, n_features), default=None
            Where to evaluate the solution, which needs a callable ``u0``. None means the
            training rows.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, r)
            The solution at that time.
        """
        require_number("time", time, 0)
        signal = self._signal("heat", "u0", u0, X)
        return signal.shaped(tame_heat(self._spectrum.walk("heat"), signal, time))

    def error_bounds(self, delta: float = 0.05) -> ErrorBounds:
        """Say how far the fit may be from its limit for infinitely many samples.

        The theory needs a Mercer kernel and ``alpha=0``.

        Parameters
        ----------
        delta : float, default=0.05
            The bounds hold with probability 1 - delta.

        Returns
        -------
        ErrorBounds
            The theorems' bounds, and the eigenvalues' standard errors. Print it for a summary.
        """
        require_number("delta", delta, 0, 1, exclusive=True)
        return error_bounds(self._spectrum, delta)

    @property
    def _kernel_name(self) -> str | Callable:
        return self.kernel

    def _kernel(self) -> Kernel:
        require_number("alpha", self.alpha, 0, 1, otherwise=["auto"])
        require_option("normalization", self.normalization, ["auto", "symmetric", "random_walk"])
        return make_kernel(
            self._kernel_name,
            self.kernel_params,
            self.metric,
            self.bandwidth,
            self.bandwidth_scale,
            self.n_neighbors,
        )

    def _settings(self, rows: Rows) -> Settings:
        kernel = self._kernel()
        if kernel.is_precomputed and rows.is_sparse:
            kernel = self._on_graph(kernel, rows.X)
        # On a sheet, ripples in the density would mix its width with a harmonic of its length.
        alpha, sheet_alpha = (0.0, 1.0) if self.alpha == "auto" else (float(self.alpha),) * 2
        problem = replace(self._problem(kernel, alpha), rounding=_rounding(kernel, rows))
        bandwidth = self.bandwidth if isinstance(self.bandwidth, str) else float(self.bandwidth)
        scale = float(self.bandwidth_scale)
        return Settings(problem, self.solver, bandwidth, scale, self._selection, sheet_alpha)

    def _on_graph(self, kernel: Kernel, graph: sp.csr_array) -> Kernel:
        """Return the kernel for sparse precomputed input, which has chosen the neighbors."""
        if self.n_neighbors:
            raise ValueError(
                f"n_neighbors={self.n_neighbors} cannot be combined with a sparse graph and "
                "metric='precomputed': the graph has chosen the neighbors. Set n_neighbors=None."
            )
        if kernel.link:
            raise ValueError(
                f"kernel_params={self.kernel_params} cannot be combined with a sparse graph, which "
                "has no distances for a link. Leave it out, or pass features or dense distances."
            )
        if isinstance(kernel, NeighborKernel):
            kernel = kernel.with_neighbors(int(median(row_counts(graph))))
            kernel = replace(kernel, link=0.0, curve_neighbors=None)
        return replace(kernel, is_graph=True, n_neighbors=None)

    def _make_scaling(self, scales: Array, prefers_walk: bool) -> ColumnScaling:
        automatic = "random_walk" if prefers_walk else "symmetric"
        self.normalization_ = automatic if self.normalization == "auto" else self.normalization
        self.alpha_ = self._model.alpha
        return ColumnScaling(scales, self.normalization_ == "symmetric", not self.drop_first)

    def _read_pair(self, X: Data, Y: Data | None, method: str) -> tuple[Rows, Rows]:
        left = require_gathered(self._read(X), method)
        return left, left if Y is None else require_gathered(self._read(Y), method)


def _rounding(kernel: Kernel, rows: Rows) -> float:
    """Return the eigenvalue that the user's own rounding of kernel values can produce.

    The normalized kernel has norm 1, so an error of one part in each entry moves it by as much.
    """
    dtype: Any = rows.X.dtype if kernel.function == "precomputed" else np.dtype(float)
    if isinstance(kernel, CallableKernel):
        X = rows.sample(64).X
        dtype = np.result_type(getattr(kernel.function(X, X, **kernel.params), "dtype", float))
    return float(np.finfo(dtype).eps) if dtype.kind == "f" and dtype.itemsize < 8 else 0.0
