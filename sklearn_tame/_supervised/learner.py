"""What the regressor and the classifier share: a penalized fit in a basis of eigenfunctions."""

import warnings
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sklearn_tame._core.arrays import Array, Data
from sklearn_tame._core.bandwidth.dimension import find_shape
from sklearn_tame._core.bandwidth.distances import measure_distances
from sklearn_tame._core.bandwidth.rule import learning_widths
from sklearn_tame._core.data.duplicates import distinct_rows
from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.data.validation import check_weights, is_out_of_core
from sklearn_tame._core.inputs import make_rows, read_new_rows, read_training_rows
from sklearn_tame._core.kernels.kernel import Kernel
from sklearn_tame._core.parameters import require_number, require_option
from sklearn_tame._core.persistence import StoredEstimator
from sklearn_tame._core.solvers.interface import is_affordable
from sklearn_tame._core.targets import read_labels, require_length, require_targets
from sklearn_tame._core.threads import Workers, blas
from sklearn_tame._embedding.basis import (
    clone_basis,
    columns_of,
    fit_basis,
    kernel_of,
    spectrum_of,
    with_input_tags,
)
from sklearn_tame._embedding.diffusion_map import TameDiffusionMap
from sklearn_tame._embedding.point_cloud import PointCloudLaplacian
from sklearn_tame._supervised.mixture import Mixture, fit_mixture
from sklearn_tame._supervised.ridge import Ridge, first_least, penalized_least_squares

_DEFAULT_PAIRS = 100
_HEAT_TIMES = np.array([3, 10, 30, 100])  # over the largest eigenvalue
# A truncated basis has one pair for this many distinct labeled rows.
_LABELS_PER_PAIR = 5
# Beyond one pair for this many rows, a neighbor graph's eigenfunctions are noise.
_ROWS_PER_PAIR = 4


class ManifoldLearner(StoredEstimator):
    """Learn a function of few labels, in a basis that all the rows define."""

    _mixture: Mixture | None = None
    _fitted: ClassVar[dict[str, type | None]] = {"_mixture": Mixture}

    def __init__(
        self,
        basis: Any = None,
        *,
        penalty: str = "smoothness",
        regularization: float | str = "auto",
        time: float | str = "auto",
        unlabeled: Any = None,
    ) -> None:
        self.basis = basis
        self.penalty = penalty
        self.regularization = regularization
        self.time = time
        self.unlabeled = unlabeled

    def _read_labels(self, y: Data, sample_weight: Data | None) -> tuple[Array, Array, Array]:
        """Return the labels that count, where they are, and the weights of all rows."""
        require_targets(self, y)
        n_rows = len(read_labels(y, self.unlabeled, allow_missing=True).labeled)
        weights = check_weights(1.0 if sample_weight is None else sample_weight, n_rows)
        labels = read_labels(y, self.unlabeled, weights)
        return labels.values, labels.labeled, weights

    def _fit_targets(self, X: Data, targets: Array, labeled: Array, weights: Array) -> Ridge:
        given = clone_basis(self.basis)
        require_option("penalty", self.penalty, ["smoothness", "heat", "truncate"])
        require_number("regularization", self.regularization, 0, otherwise=["auto"])
        require_number("time", self.time, 0, otherwise=["auto"])
        kernel = Kernel() if given is None else kernel_of(given)
        unequal = None if (weights == 1).all() else weights
        rows = read_training_rows(self, X, unequal, kernel)
        numbers = np.flatnonzero(require_length(labeled, rows.n_rows))
        if given is None and is_out_of_core(rows.X) and is_affordable(rows.n_rows):
            # So few rows get the basis that they would get in memory.
            rows = make_rows(np.array(rows.whole().X, dtype=rows.output_dtype), unequal)
        Y, fits = targets.reshape(len(targets), -1), []
        bases, is_mixed = ([given], False) if given is not None else self._defaults(rows, numbers)
        for basis in bases:
            found = fit_basis(basis, rows, self)
            if given is None:  # separate pieces and spare columns do no harm here
                found = [each for each in found if isinstance(each, ConvergenceWarning)]
            if is_mixed:
                with blas.limit(1):
                    self._mixture, ridge = fit_mixture(basis, rows, numbers, Y, self._workers)
                fits.append((ridge, basis, found))
            else:
                fits += [(r, basis, found) for r in self._ridges(basis, numbers, Y, weights)]
        ridge, self.basis_, found = fits[first_least([fit[0].error for fit in fits])]
        self.regularization_ = ridge.regularization
        self.coef_ = ridge.coefficients[:, 0] if targets.ndim == 1 else ridge.coefficients.T
        self.intercept_ = float(ridge.intercept[0]) if targets.ndim == 1 else ridge.intercept
        for warning in found:
            warnings.warn(warning, stacklevel=3)
        return ridge

    def _defaults(self, rows: Rows, numbers: Array) -> tuple[list[Any], bool]:
        """Return the bases to choose from, and whether a wide kernel joins them."""
        with blas.limit(1):
            distances = measure_distances(rows, Kernel(), 0, self._workers)
            if distances is None:  # all rows are the same
                return [PointCloudLaplacian(1, bandwidth=1.0, intrinsic_dim=1)], False
            shape, wanted = find_shape(distances), distances.size - 1
            widths, on_sheet = learning_widths(distances, shape, Kernel())
        # The other settings are in the Laplacian's units, and a graph needs all rows in one place.
        is_free = (self.penalty, self.regularization) == ("smoothness", "auto")
        if is_free and not (on_sheet or is_out_of_core(rows.X)):
            count = int(np.clip(distances.size // _ROWS_PER_PAIR, 1, _DEFAULT_PAIRS))
            settings: dict[str, Any] = {
                "kernel": "nearest_neighbors",
                "normalization": "random_walk",
            }
            return [TameDiffusionMap(count, t=0, **settings)], True
        if self.penalty == "truncate":
            some = numbers[: 10 * _LABELS_PER_PAIR * _DEFAULT_PAIRS]
            wanted = len(distinct_rows(rows.take(some))[0]) // _LABELS_PER_PAIR
        count = int(np.clip(wanted, 1, _DEFAULT_PAIRS))
        dimension = min(shape.dimension, rows.X.shape[1])
        bases = [PointCloudLaplacian(count, bandwidth=w, intrinsic_dim=dimension) for w in widths]
        return bases, False

    def _ridges(self, basis: Any, numbers: Array, Y: Array, weights: Array) -> Iterator[Ridge]:
        """Yield a fit for each cost to try. The costs are those of columns of unit size."""
        spectrum = spectrum_of(basis)
        units = np.where(spectrum.scaling.scales > 0, spectrum.scaling.scales, np.inf)
        E = np.asarray(spectrum.embedding[numbers], dtype=np.float64) / units
        regularization = None if self.regularization == "auto" else float(self.regularization)
        rates = basis.eigenvalues_ if isinstance(basis, PointCloudLaplacian) else spectrum.rates
        for costs in self._costs(rates):
            ridge = penalized_least_squares(E, Y, weights[numbers], costs, regularization)
            yield ridge._replace(coefficients=ridge.coefficients / units[:, None])

    def _costs(self, rates: Array) -> Array:
        """Return the cost of each squared coefficient, with a row for each choice to try."""
        alive = np.isfinite(rates)
        rates = np.where(alive, rates, 0)
        if self.penalty == "heat":
            times = _HEAT_TIMES / (rates.max() or 1) if self.time == "auto" else float(self.time)
            costs = np.exp(np.minimum(np.outer(times, rates), 700))
        else:
            costs = rates[None] * (rates > 1e-12 * rates.max()) * (self.penalty == "smoothness")
        return np.where(alive, costs, np.inf)

    def _evaluate(self, X: Data) -> Array:
        check_is_fitted(self)
        return self._values(read_new_rows(self, X, spectrum_of(self.basis_).model.kernel))

    def _values(self, rows: Rows) -> Array:
        columns, mixture = columns_of(self.basis_, rows), self._mixture
        if mixture is None:
            return columns @ self.coef_.T + self.intercept_
        wide = rows.map(mixture.wide, len(mixture.wide.offset), self._workers)
        wide = wide[:, 0] if self.coef_.ndim == 1 else wide
        return mixture.graph_features(columns) @ self.coef_.T + self.intercept_ + wide

    @property
    def _workers(self) -> Workers:
        return Workers.from_n_jobs(getattr(self.basis, "n_jobs", None))

    def __sklearn_is_fitted__(self) -> bool:
        return "coef_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        return with_input_tags(super().__sklearn_tags__(), self.basis)
