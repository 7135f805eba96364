"""What the regressor and the classifier share: a penalized fit in the Laplacian's eigenbasis."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sklearn_tame._core.arrays import Array, Data
from sklearn_tame._core.bandwidth.dimension import find_shape
from sklearn_tame._core.bandwidth.distances import measure_distances
from sklearn_tame._core.bandwidth.rule import learning_widths
from sklearn_tame._core.data.duplicates import distinct_rows
from sklearn_tame._core.data.validation import check_weights
from sklearn_tame._core.inputs import make_rows, read_new_rows, read_training_rows
from sklearn_tame._core.parameters import require_number, require_option, require_type
from sklearn_tame._core.persistence import StoredEstimator
from sklearn_tame._core.targets import read_labels, require_length
from sklearn_tame._core.threads import Workers, blas
from sklearn_tame._embedding.basis import columns_of, fit_basis, kernel_of, spectrum_of
from sklearn_tame._embedding.point_cloud import PointCloudLaplacian
from sklearn_tame._supervised.ridge import penalized_least_squares

_DEFAULT_PAIRS = 100
_HEAT_TIMES = np.array([3, 10, 30, 100])  # over the largest eigenvalue
# A truncated basis has one pair for this many distinct labeled rows.
_LABELS_PER_PAIR = 5


class ManifoldLearner(StoredEstimator):
    """Learn a function of few labels, in a basis that all the rows define."""

    def __init__(
        self,
        basis: PointCloudLaplacian | None = None,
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
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        n_rows = len(read_labels(y, self.unlabeled, allow_missing=True).labeled)
        weights = check_weights(1.0 if sample_weight is None else sample_weight, n_rows)
        labels = read_labels(y, self.unlabeled, weights)
        return labels.values, labels.labeled, weights

    def _fit_targets(self, X: Data, targets: Array, labeled: Array, weights: Array) -> None:
        require_type(
            "basis", self.basis, (PointCloudLaplacian, type(None)), "a PointCloudLaplacian or None"
        )
        require_option("penalty", self.penalty, ["smoothness", "heat", "truncate"])
        require_number("regularization", self.regularization, 0, otherwise=["auto"])
        require_number("time", self.time, 0, otherwise=["auto"])

        regularization = None if self.regularization == "auto" else float(self.regularization)
        Y, fits = targets.reshape(len(targets), -1), []
        for basis, findings in self._bases(X, labeled, weights):
            E = np.asarray(basis.embedding_[np.flatnonzero(labeled)], dtype=np.float64)
            fits += [
                (
                    penalized_least_squares(E, Y, weights[labeled], costs, regularization),
                    basis,
                    findings,
                )
                for costs in self._costs(basis.eigenvalues_)
            ]
        least = min(ridge.error for ridge, *_ in fits)
        ridge, basis, findings = next(fit for fit in fits if fit[0].error <= least * (1 + 1e-6))
        self.basis_ = basis
        self.regularization_ = ridge.regularization
        self.coef_ = ridge.coefficients[:, 0] if targets.ndim == 1 else ridge.coefficients.T
        self.intercept_ = float(ridge.intercept[0]) if targets.ndim == 1 else ridge.intercept
        for warning in findings:
            warnings.warn(warning, stacklevel=3)

    def _bases(
        self, X: Data, labeled: Array, weights: Array
    ) -> Iterator[tuple[PointCloudLaplacian, list[Warning]]]:
        """Yield the user's basis, or the default ones to choose from, with their warnings."""
        given = None if (weights == 1).all() else weights
        reader = PointCloudLaplacian() if self.basis is None else clone(self.basis)
        rows = read_training_rows(self, X, given, kernel := kernel_of(reader))
        require_length(labeled, rows.n_rows)
        if self.basis is not None:
            yield reader, fit_basis(reader, rows, self)
            return

        with blas.limit(1):
            distances = measure_distances(rows, kernel, 0, Workers.from_n_jobs(None))
            widths, dimension, wanted = [1.0], 1, 1  # if all rows are the same
            if distances is not None:
                shape, wanted = find_shape(distances), distances.size - 1
                widths = learning_widths(distances, shape, kernel)
                dimension = min(shape.dimension, rows.X.shape[1])
        if self.penalty == "truncate":
            some = np.flatnonzero(labeled)[: 10 * _LABELS_PER_PAIR * _DEFAULT_PAIRS]
            wanted = len(distinct_rows(make_rows(rows.X[some]).whole().X)[0]) // _LABELS_PER_PAIR
        count = int(np.clip(wanted, 1, _DEFAULT_PAIRS))
        for width in widths:
            basis = PointCloudLaplacian(count, bandwidth=float(width), intrinsic_dim=dimension)
            # Separate pieces and spare columns do no harm here, and the user chose neither.
            findings = fit_basis(basis, rows, self)
            yield basis, [each for each in findings if isinstance(each, ConvergenceWarning)]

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
        return (
            columns_of(self.basis_, read_new_rows(self, X, spectrum_of(self.basis_).model.kernel))
            @ self.coef_.T
            + self.intercept_
        )

    def __sklearn_is_fitted__(self) -> bool:
        return "coef_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
