"""What the regressor and the classifier share: a penalized fit in the Laplacian's eigenbasis."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_consistent_length
from sklearn.utils.validation import check_is_fitted

from sklearn_tame._analysis.ridge import penalized_least_squares
from sklearn_tame._data.validation import check_weights
from sklearn_tame._estimators.point_cloud import PointCloudLaplacian
from sklearn_tame._parameters import require_number, require_option, require_type
from sklearn_tame._persistence import StoredEstimator
from sklearn_tame._typing import Array, Data

_DEFAULT_PAIRS = 100
_HEAT_TIMES = np.array([3, 10, 30, 100])  # over the largest eigenvalue
# A narrow kernel needs enough rows to be connected, and few enough for the exact solver.
_NARROW_SCALE, _NARROW_SIZES = 0.11, range(500, 10_001)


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
        y = np.asarray(y)
        weights = check_weights(1.0 if sample_weight is None else sample_weight, len(y))
        labeled = (weights > 0) & ~_is_marker(y, self.unlabeled).reshape(len(y), -1).any(axis=1)
        if not labeled.any():
            raise ValueError(
                f"y has no labels: every row of positive weight has unlabeled={self.unlabeled!r}."
            )
        labels = y[labeled]
        # Without the marker, what is left of an object array may be plain numbers.
        return np.array(labels.tolist()) if y.dtype == object else labels, labeled, weights

    def _fit_targets(self, X: Data, targets: Array, labeled: Array, weights: Array) -> None:
        require_type(
            "basis", self.basis, (PointCloudLaplacian, type(None)), "a PointCloudLaplacian or None"
        )
        require_option("penalty", self.penalty, ["smoothness", "heat", "truncate"])
        require_number("regularization", self.regularization, 0, otherwise=["auto"])
        require_number("time", self.time, 0, otherwise=["auto"])
        check_consistent_length(X, labeled)

        regularization = None if self.regularization == "auto" else float(self.regularization)
        Y, fits = targets.reshape(len(targets), -1), []
        for basis in self._bases(X, labeled, weights):
            E = np.asarray(basis.embedding_[labeled], dtype=np.float64)
            fits += [
                (penalized_least_squares(E, Y, weights[labeled], costs, regularization), basis)
                for costs in self._costs(basis.eigenvalues_)
            ]
        least = min(ridge.error for ridge, _ in fits)
        ridge, basis = next(fit for fit in fits if fit[0].error <= least * (1 + 1e-6))
        self.basis_, self.n_features_in_ = basis, basis.n_features_in_
        self.__dict__.pop("feature_names_in_", None)
        if hasattr(basis, "feature_names_in_"):
            self.feature_names_in_ = basis.feature_names_in_
        self.regularization_ = ridge.regularization
        self.coef_ = ridge.coefficients[:, 0] if targets.ndim == 1 else ridge.coefficients.T
        self.intercept_ = float(ridge.intercept[0]) if targets.ndim == 1 else ridge.intercept

    def _bases(self, X: Data, labeled: Array, weights: Array) -> Iterator[PointCloudLaplacian]:
        """Yield the user's basis, or the default ones to choose from, fitted."""
        given = None if (weights == 1).all() else weights
        if self.basis is not None:
            yield clone(self.basis).fit(X, sample_weight=given)
            return

        def fitted(basis: PointCloudLaplacian) -> PointCloudLaplacian:
            # Separate pieces and spare columns do no harm here, and the user chose neither.
            for warning in basis._fit(X, given):
                if isinstance(warning, ConvergenceWarning):
                    warnings.warn(warning, stacklevel=2)
            return basis

        n_samples = _count_samples(weights)
        wanted = (
            _count_samples(weights[labeled]) // 5 if self.penalty == "truncate" else n_samples - 1
        )
        basis = fitted(PointCloudLaplacian(int(np.clip(wanted, 1, _DEFAULT_PAIRS))))
        yield basis
        # In high dimension the default kernel is wide, and unlabeled rows then teach little.
        is_wide = basis.t_ * basis.eigenvalues_[0] > np.log(2)
        if is_wide and n_samples in _NARROW_SIZES:
            yield fitted(clone(basis).set_params(bandwidth_scale=_NARROW_SCALE))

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
        check_is_fitted(self, "coef_")
        return self.basis_._embed(self.basis_._read(X)) @ self.coef_.T + self.intercept_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _count_samples(weights: Array) -> int:
    return int(max(np.count_nonzero(weights), weights.sum()))  # a weight counts as repeats


def _is_marker(y: Array, marker: Any) -> Array:
    if marker is None:
        return np.zeros(y.shape, dtype=bool)
    if y.dtype.kind in "US":  # NumPy has turned a marker among strings into one
        return y.astype(str) == str(marker)
    if marker != marker:
        return y != y
    return np.broadcast_to(y == marker, y.shape)
