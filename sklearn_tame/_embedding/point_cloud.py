"""Belkin and Niyogi's point-cloud Laplacian."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from sklearn_tame._core.bandwidth.distances import median_distance
from sklearn_tame._core.bandwidth.rule import Width, narrow_width
from sklearn_tame._core.data.inputs import read_training_rows
from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.data.validation import is_out_of_core, one_a_row
from sklearn_tame._core.graph.graph import without_rows
from sklearn_tame._core.kernels.families import DistanceKernel
from sklearn_tame._core.kernels.kernel import Kernel
from sklearn_tame._core.runtime.arrays import Array, Data, Matrix, shares_of
from sklearn_tame._core.runtime.parameters import require_count, require_number, require_option
from sklearn_tame._core.solvers.fitting.cache import Cache
from sklearn_tame._core.solvers.fitting.fit import Fit, Settings, fit_kernel, fit_pairs
from sklearn_tame._core.solvers.interface import DEFAULT_TOL, Solution
from sklearn_tame._core.solvers.model import EIGENVALUE_ROUNDING, ColumnScaling, Model, reciprocals
from sklearn_tame._embedding.cloud_calculus import CloudCalculus
from sklearn_tame._embedding.docstrings import with_shared_docs
from sklearn_tame._embedding.eigenfunctions import EigenfunctionTransformer
from sklearn_tame._shape.dimension import cloud_dimension
from sklearn_tame._shape.voronoi.solver import solve_cells
from sklearn_tame._shape.voronoi.volumes import FiniteVolumes, NoManifoldError, finite_volumes
from sklearn_tame._shape.weak_form.measure import N_NEAREST
from sklearn_tame._shape.weak_form.solver import WeakForm, WeakModel
from sklearn_tame.exceptions import UnresolvedSpectrumWarning

_ALPHAS = {"unnormalized": 0.0, "weighted": 0.5, "laplace_beltrami": 1.0}
# A dimension above the number of features only rescales the volume, and above this is a mistake.
_ABSURD_DIMENSION = 1000
# Above this estimated error, an eigenvalue is not resolved.
_UNRESOLVED = 0.2
# Fewer points do not show a shape, so "auto" gives them no cells.
_FEWEST_POINTS = 100
# Below this share of the largest density, a cell's value is lost in the rounding of the others'.
_LEAST_DENSITY = 1e-15


@with_shared_docs
class PointCloudLaplacian(CloudCalculus):
    """The Laplacian of a sampled manifold: its spectrum, its eigenfunctions and the operator.

    Here ``t`` is the heat time, another way to give the bandwidth: t = sigma^2 / 2. It is not
    the ``t`` of :class:`TameDiffusionMap`.

    On a curve, a surface or a solid the default operator has no kernel and no width. With a_i the
    size of the Voronoi cell of x_i, which is the part of the manifold nearest to it, and A_ij the
    size of the face between two cells::

        L f(x_i) = (1 / a_i) sum_j A_ij (f(x_i) - f(x_j)) / d_ij.

    Stray points and noise across the manifold are removed first. Neither copies of a point nor its
    positive weight change the result. Parts that touch, or come closer than the points' spacing,
    cannot be told apart from the points alone, and are joined.

    In more dimensions, or with noisy coordinates, it solves the weak form. That finds the functions
    of least mean squared gradient in a basis of a few hundred smooth bumps, whose width is chosen
    on held-out rows. ``eigenvalue_errors_`` says how well the rows resolve the result.

    A given ``bandwidth``, ``t``, ``bandwidth_scale`` or approximate ``solver`` asks for Belkin and
    Niyogi's kernel, which also serves a sheet that has no cells. With k the intrinsic dimension,
    G(x, y) = (4 pi t)^(-k/2) exp(-d^2 / 4t), and the density estimate d(x) = sum_j w_j G(x, x_j)::

        L f(x) = (1 / t) sum_j w_j W(x, x_j) (f(x) - f(x_j)).

    ``transform`` then gives the solutions psi of L f = mu D f, where D(x) = sum_j w_j W(x, x_j).

    Parameters
    ----------
    <n_components>
    operator : str, default="auto"
        "auto" is "voronoi" for a curve, a surface or a solid that fits in memory, unless a kernel
        is asked for. In the weak form it is "weighted" if the rows are too uneven to estimate an
        even measure, as a normal cloud is. Otherwise it is "laplace_beltrami". These are the
        weights W, and the limits under a density P:

        - "laplace_beltrami": G / d(y), scaled so that D = 1. The limit is -div grad f.
        - "weighted": G / sqrt(d(x) d(y)). The limit is -div(P grad f) / P.
        - "unnormalized": G. The limit is -div(P^2 grad f) / P.
        - "voronoi": the cells' faces. The limit is -div grad f, with no flow across an edge.
    bandwidth : float or {"auto", "median"}, default="auto"
        The width sigma. With a kernel, "auto" is a local width, which takes in a few
        dozen rows.
    t : float, default=None
        The heat time. Give either this or a numeric ``bandwidth``.
    bandwidth_scale : float, default=None
        Multiplies sigma, however that was given.
    intrinsic_dim : int or "auto", default="auto"
        The dimension k of the manifold.
    denoise : "auto" or False, default="auto"
        With "voronoi", "auto" moves the points onto the shape if held-out points show noise across
        it, and by no more than that noise. False leaves them where they are.
    <solver parameters>

    Attributes
    ----------
    eigenvalues_ : ndarray of shape (n_components,)
        -ln(lambda) / t for each column, and ``inf`` for a zero column. The columns
        satisfy L psi = D (1 - lambda) / t psi, and -ln(lambda) is the less biased form of
        1 - lambda. D is 1 for "laplace_beltrami", near 1 for "weighted", and the density d
        for "unnormalized". With "voronoi" and in the weak form they are the mu of L psi = mu psi.
    eigenvalue_errors_ : ndarray of shape (n_components,)
        Each eigenvalue's estimated relative error, in the weak form. Above 0.2 the fit warns. The
        other methods have no estimate, and give NaN.
    t_ : float
        The heat time, ``bandwidth_ ** 2 / 2``. With "voronoi" both only describe the
        size of a neighborhood, and in the weak form that of a bump.
    operator_ : str
        The operator that was given or chosen.
    intrinsic_dim_ : int
        The dimension that was given or estimated.
    volume_ : float
        The manifold's volume, sum_j w_j / d(x_j), or that of all cells.
    measure_ : array of shape (n_samples,)
        The probability weights in which L is self-adjoint. With "laplace_beltrami" and
        with "voronoi", the columns of ``embedding_`` are orthonormal in them.
    piece_labels_ : ndarray of shape (n_samples,)
        With "voronoi", each row's piece, from 0 for the largest, or -1 for a stray. A piece with
        less than 2 % of the largest one's volume counts in ``volume_``. It has no part in the
        spectrum, ``n_connected_components_``, the matrices or ``solve``, and takes the values of
        the nearest points that have.
    displacement_ : ndarray of shape (n_samples,)
        How far denoising moved each row.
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

    _of_each_row = (
        *EigenfunctionTransformer._of_each_row,
        *("_density", "_cells", "measure_", "piece_labels_", "displacement_"),
    )

    def __init__(
        self,
        n_components: int | str | None = 2,
        *,
        operator: str = "auto",
        bandwidth: float | str = "auto",
        t: float | None = None,
        bandwidth_scale: float | None = None,
        intrinsic_dim: int | str = "auto",
        denoise: str | bool = "auto",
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
        self.denoise = denoise
        self.select = select
        self.drop_first = drop_first
        self.solver = solver
        self.tol = tol
        self.memory = memory
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        X: Data,
        y: Any = None,
        sample_weight: Data | None = None,
        density: Data | None = None,
    ) -> Self:
        """Find the operator and its eigenfunctions.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The points. A large memory map or Dask array is read in chunks, and is not copied.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight counts as that many repeats of its row.
        density : array-like of shape (n_samples,), default=None
            A wanted density P at the points, in any unit. The operator is then -div(P grad f) / P,
            however the points were drawn. That generates a diffusion whose equilibrium is P.
            Its largest value may be at most 1e15 times its least.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._forget_fit()
        self._check_settings()
        rows = read_training_rows(self, X, sample_weight, self._kernel())
        if density is not None:
            self._density = self._read_density(density, rows)
        self._finish(rows, self._fit_rows(rows))
        return self

    def fit_transform(
        self,
        X: Data,
        y: Any = None,
        sample_weight: Data | None = None,
        density: Data | None = None,
    ) -> Any:
        """Fit, and return the same values as ``embedding_``. The arguments are :meth:`fit`'s."""
        self.fit(X, y, sample_weight, density)
        return self._own_embedding()

    def _read_density(self, density: Data, rows: Rows) -> Array:
        if self.operator in ("weighted", "unnormalized"):
            raise ValueError(
                f"operator={self.operator!r} takes its density from the points, and cannot be "
                "given one. Use operator='auto', 'voronoi' or 'laplace_beltrami'."
            )
        density = one_a_row("density", density, rows.n_rows)
        if density.min() < 0 or not density.any():
            raise ValueError(
                "density must not be negative, nor zero everywhere. From a free energy F in units "
                "of kT, it is exp(F.min() - F)."
            )
        counted = density[rows.shares > 0]
        if not counted.min() >= _LEAST_DENSITY * counted.max():
            raise ValueError(
                f"density runs from {counted.min():.2g} to {counted.max():.2g}, and a range beyond "
                f"{1 / _LEAST_DENSITY:g} cannot be resolved. Drop the rows where it is negligible, "
                "or give them a sample_weight of 0."
            )
        return density / counted.max()

    def _solve(self, settings: Settings, rows: Rows, cache: Cache) -> tuple[Fit, Rows]:
        """Take cells if they apply, a kernel if given or on a sheet, and else the weak form."""
        seed = settings.problem.seed
        dimension = None if self.intrinsic_dim == "auto" else int(self.intrinsic_dim)
        is_free = (self.bandwidth, self.t, self.bandwidth_scale) == ("auto", None, None)
        is_free &= self.solver in ("auto", "exact")
        if self.operator == "voronoi":
            return self._solve_cells(settings, rows.for_graph(seed), dimension, cache)
        is_in_reach = not is_out_of_core(rows.X) and rows.n_positive >= _FEWEST_POINTS
        if self.operator == "auto" and is_free and is_in_reach and self.n_components:
            with suppress(NoManifoldError):
                return self._solve_cells(settings, rows, dimension, cache)
        width = Width(dimension=dimension or 0)
        if settings.bandwidth == "auto" or not dimension:
            measure = partial(narrow_width, rows, dimension)
            width = cache(("narrow", dimension), rows, measure)
        n_distinct = len(rows.sample(_FEWEST_POINTS).distinct().numbers)
        if is_free and not width.is_sheet and n_distinct > N_NEAREST:
            return self._solve_weak_form(settings, width, rows, cache)
        if settings.bandwidth == "median":
            width = Width(median_distance(rows, DistanceKernel()), (), width.dimension)
        elif settings.bandwidth != "auto":
            width = Width(float(settings.bandwidth), (), width.dimension)
        return self._solve_kernel(settings, width, rows, cache)

    def _solve_cells(
        self, settings: Settings, rows: Rows, dimension: int | None, cache: Cache
    ) -> tuple[Fit, Rows]:
        may_denoise = bool(self.denoise)
        if self.solver not in ("auto", "exact"):
            raise ValueError(
                f"solver={self.solver!r} cannot be combined with operator='voronoi'. Use 'auto'."
            )

        def solve_with_cells() -> tuple[Fit, FiniteVolumes]:
            cells = finite_volumes(rows, dimension or cloud_dimension(rows), may_denoise)
            solve = partial(solve_cells, cells, self._density, rows, self.solver == "auto")
            width = Width(dimension=cells.dimension, is_sheet=True)
            return fit_pairs(solve, settings, width, rows), cells

        key = "voronoi", settings, dimension, may_denoise, self._density
        found, self._cells = cache(key, rows, solve_with_cells)
        self.operator_ = "voronoi"
        return found, rows

    def _solve_weak_form(
        self, settings: Settings, width: Width, rows: Rows, cache: Cache
    ) -> tuple[Fit, Rows]:
        left = without_rows(rows, width.strays)
        form = WeakForm(left, self.operator, width.dimension, self._density, settings.problem.seed)
        self.operator_ = form.reweighting.operator
        measure = left.probabilities() * left.scalars(form.reweighting)
        self.measure_ = shares_of(measure)
        solve = partial(fit_pairs, form.solve, settings, width, left)
        return cache((self.operator_, settings, width, self._density), rows, solve), rows

    def _solve_kernel(
        self, settings: Settings, width: Width, rows: Rows, cache: Cache
    ) -> tuple[Fit, Rows]:
        self.operator_ = "laplace_beltrami" if self.operator == "auto" else self.operator

        def solve(rows: Rows, **changes: Any) -> Fit:
            own = replace(settings, problem=replace(settings.problem, **changes))
            return cache((own, width), rows, partial(fit_kernel, own, width, rows))

        found = plain = solve(rows, alpha=_ALPHAS[self.operator_])
        if self._density is not None:  # each point gets sqrt(P) over the sample's own density
            logs = rows.scalars(partial(_log_density, plain.solution.model))
            weights = rows.shares * np.sqrt(self._density)
            weights = weights * np.exp(-np.asarray(logs).clip(min=-700))
            weights[list(width.strays)] = 0
            rows = rows.reweighted(weights * rows.total_weight / weights.sum())
            found = solve(rows, alpha=0.0)
        self.volume_ = plain.solution.diagnostics.inverse_density  # in units of the kernel's own
        return found, rows

    def _fit_rows(self, rows: Rows) -> list[Warning]:
        found = super()._fit_rows(rows)
        if (is_unresolved := self.eigenvalue_errors_ > _UNRESOLVED).any():
            found.append(
                UnresolvedSpectrumWarning(
                    f"The rows do not resolve the eigenvalues of columns "
                    f"{np.flatnonzero(is_unresolved).tolist()}: eigenvalue_errors_ reaches "
                    f"{np.nanmax(self.eigenvalue_errors_):.0%}. Give more rows, or fewer features, "
                    "such as the leading principal components."
                )
            )
        return found

    def _kernel(self) -> Kernel:
        require_option("operator", self.operator, ["auto", *_ALPHAS, "voronoi"])
        require_number("bandwidth", self.bandwidth, 0, exclusive=True, otherwise=["auto", "median"])
        require_number("t", self.t, 0, exclusive=True, otherwise=[None])
        require_number("bandwidth_scale", self.bandwidth_scale, 0, exclusive=True, otherwise=[None])
        require_count("intrinsic_dim", self.intrinsic_dim, 1, "auto")
        if self.denoise is not False:
            require_option("denoise", self.denoise, ["auto"])
        if self.t is not None and self.bandwidth != "auto":
            raise ValueError(
                f"t={self.t!r} and bandwidth={self.bandwidth!r} both set the kernel's width, since "
                "t = bandwidth ** 2 / 2. Give, or search over, only one of them."
            )
        has_width = (self.t, self.bandwidth, self.bandwidth_scale or 1) != (None, "auto", 1)
        if self.operator == "voronoi" and has_width:
            raise ValueError(
                "operator='voronoi' has no width. Leave bandwidth, t and bandwidth_scale at their "
                "defaults, or use another operator."
            )
        return DistanceKernel()

    def _settings(self, rows: Rows) -> Settings:
        problem = self._problem(self._kernel(), 0.0)
        most = max(rows.X.shape[1], _ABSURD_DIMENSION)
        require_number("intrinsic_dim", self.intrinsic_dim, 1, most, otherwise=["auto"])
        bandwidth = self.bandwidth if self.t is None else float(np.sqrt(2 * self.t))
        scale = float(self.bandwidth_scale or 1)
        select = "leading" if self._selection == "auto" else self._selection
        return Settings(problem, self.solver, bandwidth, scale, select, 0.0)

    def _set_attributes(self, found: Fit, eigenvalues: Array, rows: Rows) -> ColumnScaling:
        model = self._model
        self.intrinsic_dim_ = found.width.dimension
        self.t_ = model.kernel.bandwidth**2 / 2
        self.displacement_ = np.broadcast_to(0.0, rows.n_rows)
        self.eigenvalue_errors_ = np.full(len(eigenvalues), np.nan)
        rates = reciprocals(eigenvalues) - 1
        if isinstance(model, WeakModel):
            self.volume_ = model.volume
            self.eigenvalue_errors_ = np.r_[0, model.errors][int(self.drop_first) :]
        elif self._cells is not None:
            self._describe_cells(self._cells, rows)
        else:
            self._describe_kernel(found.solution, rows)
            rates = np.log(np.maximum(rates + 1, 1))
        self.eigenvalues_ = np.where(eigenvalues > EIGENVALUE_ROUNDING, rates / self.t_, np.inf)
        return ColumnScaling(np.ones(len(eigenvalues)), False, not self.drop_first)

    def _describe_cells(self, whole: FiniteVolumes, rows: Rows) -> None:
        self.piece_labels_ = whole.at_rows(whole.pieces, -1)
        self.displacement_ = whole.at_rows(whole.in_units(whole.displacements, 1), 0)
        self.volume_ = float(whole.in_units(whole.volumes.sum(), whole.dimension))
        cells = whole.without_small_components().under(self._density)
        self.measure_ = cells.row_volumes(rows.shares) / cells.volumes.sum()

    def _describe_kernel(self, solution: Solution, rows: Rows) -> None:
        with np.errstate(over="ignore"):  # a volume in many dimensions may exceed every float
            self.volume_ = float(self.volume_ * np.exp(self._log_gaussian_volume))
        self.measure_ = rows.probabilities()
        if self.operator_ == "laplace_beltrami":
            if solution.log_degree is None:
                degrees = rows.scalars(partial(_relative_degree, solution.model))
                self.measure_ = self.measure_ * degrees
            else:
                self.measure_ *= solution.model.trivial(solution.log_degree) ** 2


def _relative_degree(model: Model, X: Matrix) -> Array:
    return model.trivial(model.evaluate(X).log_degree) ** 2


def _log_density(model: Model, X: Matrix) -> Array:
    return model.evaluate(X).log_density
