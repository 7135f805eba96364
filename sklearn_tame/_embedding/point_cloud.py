"""Belkin and Niyogi's point-cloud Laplacian."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator

from sklearn_tame._analysis.heat import walk_heat
from sklearn_tame._analysis.laplacian import JumpRate, Laplacian, apply_laplacian
from sklearn_tame._analysis.signals import read_signal
from sklearn_tame._analysis.voronoi import VoronoiLaplacian
from sklearn_tame._core.arrays import Array, Data, Matrix, diagonal
from sklearn_tame._core.data.rows import Rows, require_gathered
from sklearn_tame._core.fitting.fit import Fit, Settings
from sklearn_tame._core.kernels.families import DistanceKernel
from sklearn_tame._core.kernels.kernel import Kernel
from sklearn_tame._core.model import EIGENVALUE_ROUNDING, ColumnScaling, Model
from sklearn_tame._core.parameters import require_number, require_option
from sklearn_tame._core.solvers.interface import DEFAULT_TOL
from sklearn_tame._core.threads import Workers
from sklearn_tame._core.voronoi.model import VoronoiModel
from sklearn_tame._core.voronoi.pair import voronoi_pair
from sklearn_tame._embedding.docstrings import with_shared_docs
from sklearn_tame._embedding.eigenfunctions import EigenfunctionTransformer

_ALPHAS = {"unnormalized": 0.0, "weighted": 0.5, "laplace_beltrami": 1.0, "voronoi": 0.0}
# A dimension above the number of features only rescales the volume, and above this is a mistake.
_ABSURD_DIMENSION = 1000


@with_shared_docs
class PointCloudLaplacian(EigenfunctionTransformer):
    """The Laplacian of a sampled manifold: its spectrum, its eigenfunctions and the operator.

    Here ``t`` is the heat time, another way to give the bandwidth: t = sigma^2 / 2. It is not
    the ``t`` of :class:`TameDiffusionMap`.

    With k the intrinsic dimension, G(x, y) = (4 pi t)^(-k/2) exp(-d^2 / 4t), and the density
    estimate d(x) = sum_j w_j G(x, x_j), the operator is::

        L f(x) = (1 / t) sum_j w_j W(x, x_j) (f(x) - f(x_j)).

    ``transform`` gives the solutions psi of L f = mu D f, where D(x) = sum_j w_j W(x, x_j).

    For a curve, a surface or a solid, ``operator="voronoi"`` is several times more accurate. It
    has no kernel and no width. With a_i the size of the Voronoi cell of x_i, which is the part of
    the manifold nearest to it, and A_ij the size of the face between two cells::

        L f(x_i) = (1 / a_i) sum_j A_ij (f(x_i) - f(x_j)) / d_ij.

    Noise across the manifold is removed first. ``transform`` interpolates the eigenvectors, and
    neither copies of a point nor its positive weight change them.

    Parameters
    ----------
    <n_components>
    operator : str, default="laplace_beltrami"
        The weights W, and so the limit under a sampling density P:

        - "laplace_beltrami": G / d(y), scaled so that D = 1. The limit is -div grad f.
        - "weighted": G / sqrt(d(x) d(y)). The limit is -div(P grad f) / P.
        - "unnormalized": G. The limit is -div(P^2 grad f) / P.
        - "voronoi": the cells' faces. The limit is -div grad f, with no flow across an edge.
    bandwidth : float or {"auto", "median"}, default="auto"
        The width sigma. "auto" is narrow where the rows sample a manifold, and elsewhere so
        wide that the result is close to PCA.
    t : float, default=None
        The heat time. Give either this or a numeric ``bandwidth``.
    bandwidth_scale : float, default=1.0
        Multiplies sigma, however that was given.
    intrinsic_dim : int or "auto", default="auto"
        The dimension k of the manifold.
    <solver parameters>

    Attributes
    ----------
    eigenvalues_ : ndarray of shape (n_components,)
        -ln(lambda) / t for each column, and ``inf`` for a zero column. The columns
        satisfy L psi = D (1 - lambda) / t psi, and -ln(lambda) is the less biased form of
        1 - lambda. D is 1 for the default operator, near 1 for "weighted", and the density d
        for "unnormalized". With "voronoi" they are the mu of L psi = mu psi.
    t_ : float
        The heat time, ``bandwidth_ ** 2 / 2``. It is None with "voronoi".
    intrinsic_dim_ : int
        The dimension that was given or estimated.
    volume_ : float
        The manifold's volume, sum_j w_j / d(x_j), or that of all cells.
    measure_ : array of shape (n_samples,)
        The probability weights in which L is self-adjoint. With the default operator and
        with "voronoi", the columns of ``embedding_`` are orthonormal in them.
    <attributes>

    See Also
    --------
    ManifoldRegressor, ManifoldClassifier : Learn from few labels in this basis.

    References
    ----------
    M. Belkin and P. Niyogi, "Towards a theoretical foundation for Laplacian-based manifold
    methods", Journal of Computer and System Sciences 74, 2008.

    Examples
    --------
    >>> from sklearn_tame import PointCloudLaplacian
    >>> from sklearn_tame.datasets import make_sphere
    >>> sphere = PointCloudLaplacian(4).fit(make_sphere(3000, tilt=0.5, random_state=0))
    >>> sphere.eigenvalues_.round()
    array([2., 2., 2., 6.])
    >>> sphere.intrinsic_dim_
    2
    """

    def __init__(
        self,
        n_components: int | str | None = 2,
        *,
        operator: str = "laplace_beltrami",
        bandwidth: float | str = "auto",
        t: float | None = None,
        bandwidth_scale: float = 1.0,
        intrinsic_dim: int | str = "auto",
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
        self.operator = operator
        self.bandwidth = bandwidth
        self.t = t
        self.bandwidth_scale = bandwidth_scale
        self.intrinsic_dim = intrinsic_dim
        self.select = select
        self.drop_first = drop_first
        self.solver = solver
        self.tol = tol
        self.memory = memory
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def apply(self, f: Data | Callable, X: Data | None = None) -> Array:
        """Return L f, at the training rows or anywhere in the ambient space.

        L divides a small difference by t, which magnifies a solver's error. So after an
        approximate fit the sums are refined until they agree with true kernel rows within
        ``tol``, in root mean square, or a ``ConvergenceWarning`` gives the error.

        With "voronoi", L f is right on average over a few cells, and not at each point. At
        other rows it is interpolated.

        Parameters
        ----------
        f : array-like of shape (n_samples,) or (n_samples, r), or callable
            The values on the training rows, or a function of an array of rows.
        X : {array-like, sparse matrix} of shape (n_rows, n_features), default=None
            Where to evaluate L f, which needs a callable ``f``. None means the training rows.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, r)
            The values of L f.
        """
        training = self._kept.read("apply", gathered=True)
        signal = read_signal(
            "f", f, training, None if X is None else require_gathered(self._read(X), "apply")
        )
        if isinstance(self._model, VoronoiModel):
            return signal.shaped(self._voronoi("apply").apply(signal.training, signal.X))
        walk = self._checked_walk("apply", signal)
        return signal.shaped(apply_laplacian(walk, self._rate, signal))

    def smoothness(self, f: Data | Callable) -> Any:
        """Return <f, L f> in ``measure_``, which estimates the mean of the squared gradient.

        It has the accuracy of :meth:`apply`.

        Parameters
        ----------
        f : array-like of shape (n_samples,) or (n_samples, r), or callable
            The values on the training rows, or a function of an array of rows.

        Returns
        -------
        float or ndarray of shape (r,)
            One value for each function. A constant gives 0.
        """
        signal = read_signal("f", f, self._kept.read("smoothness", gathered=True), None)
        measure = np.asarray(self.measure_)
        values = signal.shaped(signal.training - measure @ signal.training)
        return measure @ (values * self.apply(values))

    def heat(self, u0: Data | Callable, time: float) -> Array:
        """Return exp(-time L) u0 at the training rows.

        The whole spectrum takes part, and not only the fitted pairs. The result is right to
        about 1e-8 after an exact fit, and to about ``tol`` after an approximate one.

        Parameters
        ----------
        u0 : array-like of shape (n_samples,) or (n_samples, r), or callable
            The values at time 0 on the training rows, or a function of an array of rows.
        time : float
            Any time >= 0. For the default operator its unit is a squared length.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, r)
            The solution at that time.
        """
        require_number("time", time, 0)
        training = self._kept.read("heat", gathered=True)
        signal = read_signal("u0", u0, training, None)
        if isinstance(self._model, VoronoiModel):
            return signal.shaped(self._voronoi("heat").heat(signal.training, time))
        return signal.shaped(
            walk_heat(self._spectrum.walk("heat"), self._rate, signal.training, time)
        )

    def laplacian(self) -> LinearOperator:
        """Return L on the training rows, without forming it.

        With the default operator, or with weights, this is not a symmetric matrix: it is
        self-adjoint in ``measure_``. After an approximate fit, it is refined until it acts on
        the fitted eigenfunctions as true kernel rows do, within ``tol``.

        Returns
        -------
        LinearOperator of shape (n_samples, n_samples)
            The operator L.
        """
        if isinstance(self._spectrum.model, VoronoiModel):
            return self._voronoi("laplacian").operator()
        return Laplacian(self._checked_walk("laplacian"), self._rate)

    def stiffness_and_mass(self) -> tuple[sp.csr_array, sp.csr_array]:
        """Return the sparse pair with L = mass^-1 stiffness. This needs ``operator="voronoi"``.

        The eigenpairs solve stiffness psi = mu mass psi. Copies of a point share its cell's mass.
        A row of zero weight, or one so far from the others that it has no cell, is zero in both.

        Returns
        -------
        stiffness : csr_array of shape (n_samples, n_samples)
            It is symmetric and positive semidefinite, and its rows sum to 0.
        mass : csr_array of shape (n_samples, n_samples)
            It is diagonal, and sums to ``volume_``.
        """
        if not isinstance(self._spectrum.model, VoronoiModel):
            raise ValueError(
                "A kernel joins all rows, so its operator has no sparse form. Fit with "
                "operator='voronoi', or call laplacian()."
            )
        operator = self._voronoi("stiffness_and_mass")
        return operator.stiffness(), diagonal(operator.masses.copy())

    def _voronoi(self, method: str) -> VoronoiLaplacian:
        kept, model, workers = self._kept, cast(VoronoiModel, self._model), self._workers
        rows = kept.read(method, gathered=True)
        pair = voronoi_pair(rows, model.dimension, workers)
        return kept.once("voronoi", lambda: VoronoiLaplacian(pair, model, rows.whole(), workers))

    @property
    def _rate(self) -> JumpRate:
        """D / t, in L = (D / t) (I - P)."""
        alpha, log_factor = self._model.alpha, -np.log(self.t_)
        if alpha == 0:  # in the other two, the constant of G cancels
            log_factor -= self._log_gaussian_volume
        return JumpRate(log_factor, with_degree=alpha < 1)

    @property
    def _log_gaussian_volume(self) -> float:
        return self.intrinsic_dim_ / 2 * np.log(4 * np.pi * self.t_)

    def _kernel(self) -> Kernel:
        require_option("operator", self.operator, _ALPHAS)
        require_number("bandwidth", self.bandwidth, 0, exclusive=True, otherwise=["auto", "median"])
        require_number("t", self.t, 0, exclusive=True, otherwise=[None])
        require_number("bandwidth_scale", self.bandwidth_scale, 0, exclusive=True)
        require_number("intrinsic_dim", self.intrinsic_dim, 1, integer=True, otherwise=["auto"])
        if self.t is not None and self.bandwidth != "auto":
            raise ValueError(
                f"t={self.t!r} and bandwidth={self.bandwidth!r} both set the kernel's width, since "
                "t = bandwidth ** 2 / 2. Give, or search over, only one of them."
            )
        if self.operator != "voronoi":
            return DistanceKernel()
        if (self.t, self.bandwidth, self.bandwidth_scale) != (None, "auto", 1):
            raise ValueError(
                "operator='voronoi' has no width. Leave bandwidth, t and bandwidth_scale at their "
                "defaults, or use another operator."
            )
        return DistanceKernel()

    def _settings(self, kernel: Kernel, rows: Rows) -> Settings:
        most = max(rows.X.shape[1], _ABSURD_DIMENSION)
        require_number("intrinsic_dim", self.intrinsic_dim, 1, most, otherwise=["auto"])
        bandwidth = self.bandwidth if self.t is None else np.sqrt(2 * self.t)
        return Settings(
            replace(
                self._problem(kernel, _ALPHAS[self.operator]),
                cell_dimension=int(self.operator == "voronoi"),
            ),
            self.solver,
            bandwidth if isinstance(bandwidth, str) else float(bandwidth),
            float(self.bandwidth_scale),
            self.intrinsic_dim if self.intrinsic_dim == "auto" else int(self.intrinsic_dim),
        )

    def _set_attributes(self, found: Fit, eigenvalues: Array, rows: Rows) -> ColumnScaling:
        solution = found.solution
        self.intrinsic_dim_ = found.dimension
        self.t_: Any = solution.model.kernel.bandwidth**2 / 2
        scaling = ColumnScaling(np.ones(len(eigenvalues)), False, not self.drop_first)
        if isinstance(solution.model, VoronoiModel):
            pair = voronoi_pair(rows, found.dimension, self._workers)
            self.eigenvalues_, self.t_ = (1 / eigenvalues - 1) / self.t_, None
            self.volume_ = float(pair.volumes.sum())
            self.measure_ = pair.row_volumes(np.asarray(rows.probabilities())) / self.volume_
            return scaling
        alive = eigenvalues > EIGENVALUE_ROUNDING
        rates = np.abs(np.log(np.where(alive, np.minimum(eigenvalues, 1), 1)))
        self.eigenvalues_ = np.where(alive, rates / self.t_, np.inf)
        with np.errstate(over="ignore"):  # a volume in many dimensions may exceed every float
            kernel_volume = np.exp(self._log_gaussian_volume)
            self.volume_ = float(solution.diagnostics.inverse_density * kernel_volume)
        self.measure_ = rows.probabilities()
        if self.operator == "laplace_beltrami":
            if solution.log_degree is None:
                degrees = rows.map(partial(_relative_degree, solution.model), 1, self._workers)
                self.measure_ = self.measure_ * degrees[:, 0]
            else:
                self.measure_ *= solution.model.trivial(solution.log_degree) ** 2
        return scaling


def _relative_degree(model: Model, X: Matrix, workers: Workers) -> Array:
    return model.trivial(model.evaluate(X, workers).log_degree)[:, None] ** 2
