"""What the regressor and the classifier share: a penalized fit in a basis of eigenfunctions."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.stats import gmean
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sklearn_tame._core.bandwidth.rule import choose_width
from sklearn_tame._core.data.inputs import read_new_rows, read_training_rows
from sklearn_tame._core.data.labels import Labels, read_labels, require_length, require_targets
from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.data.targets import standardized
from sklearn_tame._core.data.validation import check_weights, require_squarable
from sklearn_tame._core.kernels.families import DistanceKernel
from sklearn_tame._core.neighbors.metric import Metric
from sklearn_tame._core.runtime.arrays import TINY, Array, Data, Matrix, clipped, positive_or
from sklearn_tame._core.runtime.memory import require_memory
from sklearn_tame._core.runtime.parameters import draw_seed, require_number, require_option
from sklearn_tame._core.runtime.threads import blas
from sklearn_tame._core.solvers.model import ColumnScaling, Model
from sklearn_tame._core.spectrum.fitted import Spectrum, embed
from sklearn_tame._core.storage.persistence import StoredEstimator
from sklearn_tame._embedding.basis import (
    clone_basis,
    fit_basis,
    fitted_kernel,
    kernel_of,
    require_default_metric,
    rows_for,
    spectrum_of,
    unfrozen,
    with_input_tags,
)
from sklearn_tame._embedding.diffusion_map import TameDiffusionMap
from sklearn_tame._embedding.point_cloud import PointCloudLaplacian
from sklearn_tame._labels.regression.coordinates import (
    Coordinates,
    in_coordinates,
    share_one_unit,
    starts,
)
from sklearn_tame._labels.regression.examples import Examples
from sklearn_tame._labels.regression.features import BasisFeatures
from sklearn_tame._labels.regression.metric_learning import Trials
from sklearn_tame._labels.regression.ridge import Moments, Ridge, first_least
from sklearn_tame._labels.tables.table import Table, TrainingTable
from sklearn_tame._learners.mixture import Mixture, mixture_fits

_DEFAULT_PAIRS = 100
_HEAT_TIMES = np.array([3, 10, 30, 100])  # over the largest eigenvalue
# A truncated basis has one pair for this many distinct labeled rows.
_LABELS_PER_PAIR = 5
# Beyond one pair for this many rows, a neighbor graph's eigenfunctions are noise.
_ROWS_PER_PAIR = 4
# This many rows, labeled or not, give the features' scales and the wide kernel's landmarks.
_SAMPLE = 1500
# Weights are learned from so many labels, and must gain this many standard errors.
_LABELS_FOR_WEIGHTS = (60, 3000)
_CLEAR_GAIN = 2.0
# With fewer labels, a standard error means nothing.
_LEAST_LABELS = 12


class Fitted(NamedTuple):
    ridge: Ridge
    examples: Examples
    values: Array  # at some training rows, labeled or not


class ManifoldLearner(StoredEstimator):
    """Learn a function of few labels, in a basis that all the rows define."""

    _has_quantities: ClassVar = False  # whose units must not matter
    _mixture: Mixture | None = None
    _table: Table | None = None
    _coordinates: Coordinates | None = None
    _fitted: ClassVar[dict[str, type | None]] = {
        "_mixture": Mixture,
        "_table": Table,
        "_coordinates": Coordinates,
    }
    _last_attribute: ClassVar = "coef_"

    def __init__(
        self,
        basis: Any = None,
        *,
        metric: Any = "euclidean",
        penalty: str = "smoothness",
        regularization: float | str = "auto",
        time: float | str = "auto",
        unlabeled: Any = "auto",
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.basis = basis
        self.metric = metric
        self.penalty = penalty
        self.regularization = regularization
        self.time = time
        self.unlabeled = unlabeled
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _read_labels(self, y: Data, sample_weight: Data | None) -> tuple[Labels, Array]:
        """Return the labels that count, and the weights of all rows."""
        require_targets(self, y)
        labels = read_labels(y, self.unlabeled)
        weights = check_weights(sample_weight, len(labels.labeled))
        return labels.without(weights[labels.labeled] == 0), weights

    def _fit_targets(
        self,
        X: Data,
        targets: Array,
        labels: Labels,
        weights: Array,
        label_weights: Array,
    ) -> Fitted:
        """Fit the basis with all rows' weights, and the targets with those of the labels."""
        basis = clone_basis(self.basis)
        seed = draw_seed(self.random_state)
        require_option("penalty", self.penalty, ["smoothness", "heat", "truncate"])
        require_number("regularization", self.regularization, 0, otherwise=["auto"])
        require_number("time", self.time, 0, otherwise=["auto"])
        require_default_metric(basis, self.metric)
        unequal = None if (weights == 1).all() else weights
        training = None
        if basis is None and self.metric == "euclidean":
            training = TrainingTable(self, X, unequal)
            rows = training.rows
        else:
            rows = read_training_rows(self, X, unequal, kernel_of(basis or self._graph_basis()))
        numbers = np.flatnonzero(require_length(labels.labeled, rows.n_rows))
        rows, kept = rows_for(basis or self._graph_basis(), rows, seed, numbers)
        self.n_samples_fit_ = rows.n_positive
        Y = targets.reshape(len(targets), -1)
        metric = None
        is_known = np.broadcast_to(labels.is_known, Y.shape)
        numbers = np.searchsorted(kept, numbers)
        with blas.limit(1):
            examples = Examples.of(rows, numbers, Y, is_known, label_weights, seed)
            if training is not None:
                self._table, _, seen = training.learn(None)
                if seen is not training.rows:
                    rows, examples = self._read_table(training, seen, examples)
                self.feature_types_ = self._table.types
                features = rows
                rows, examples, metric = self._in_coordinates(self._table, rows, examples, seed)
            if basis is None:
                basis, metric = self._default_basis(rows, len(examples.Y), metric, seed)
            found = fit_basis(basis, rows, self if self._coordinates is None else None)
            spectrum = spectrum_of(basis, rows)
            fits = list(self._fits(unfrozen(basis), spectrum, examples, metric, seed))
        ridge, self._mixture = fits[first_least([fit.error for fit, _ in fits])]
        self.basis_ = unfrozen(basis)
        self.regularization_ = ridge.regularization
        self.intercept_ = float(ridge.intercept[0]) if targets.ndim == 1 else ridge.intercept
        self.coef_ = ridge.coefficients[:, 0] if targets.ndim == 1 else ridge.coefficients.T
        for warning in found:  # separate pieces and spare columns do no harm in the default
            if self.basis is not None or isinstance(warning, ConvergenceWarning):
                warnings.warn(warning, stacklevel=4)
        if self._table is not None and self._coordinates is not None:
            sample = features.sample(_SAMPLE, seed).distinct()
            self._coordinates = self._coordinates.with_horizons(
                self._table, features, sample, self._function()
            )
        some = rows.sample(_SAMPLE, seed).distinct().X
        return Fitted(ridge, examples, self._function()(some))

    def _read_table(
        self, training: TrainingTable, rows: Rows, examples: Examples
    ) -> tuple[Rows, Examples]:
        """Return the rows with their mean targets, if the labels are enough to weigh those."""
        if len(examples.Y) >= _LABELS_FOR_WEIGHTS[0]:
            in_like_units = examples._replace(Y=self._comparable(examples))
            self._table, rows, _ = in_like_units.learn(training, rows.shares)
        return rows, examples.on(rows)

    def _comparable(self, examples: Examples) -> Array:
        return standardized(examples.Y, examples.weights) if self._has_quantities else examples.Y

    def _in_coordinates(
        self, table: Table, rows: Rows, examples: Examples, seed: int
    ) -> tuple[Rows, Examples, Metric]:
        """Choose the coordinates. Only a clear gain on held-out labels overrules a guess."""
        sample = rows.sample(_SAMPLE, seed).distinct()
        candidates = starts(sample, rows, table.word_counts)
        if not (rows.is_sparse or candidates[0].is_table) and np.isnan(rows.X.sum()):
            candidates = [Coordinates.of_table(sample, {})]
        require_squarable(candidates[0](sample.X))
        keeps_units = len(candidates) > 1 and share_one_unit(sample)
        some = examples.first(_LABELS_FOR_WEIGHTS[1])
        trials = Trials(some._replace(Y=self._comparable(some)))
        first = trials.start(candidates[0 if keeps_units else -1])
        other = trials.start(candidates[-1 if keeps_units else 0])
        best = other if other.beats(first, _CLEAR_GAIN) and len(some.Y) >= _LEAST_LABELS else first
        if len(some.Y) >= _LABELS_FOR_WEIGHTS[0]:
            other = trials.learn(trials.best_start(candidates))
            best = other if other.beats(best, _CLEAR_GAIN) else best
        coordinates = best.coordinates
        if not coordinates.is_table and (coordinates.weights == 1).all():
            return rows, examples, best.shape.metric
        self._coordinates = coordinates
        size = 2 * rows.n_rows * len(coordinates.weights) * (not rows.is_sparse)
        require_memory(size, "Encoding X", "Use fewer rows or words.")
        rows = Rows(coordinates(rows.X), rows.weights)
        return rows, examples.on(rows), best.shape.metric

    def _graph_basis(self, count: int = 1, **settings: Any) -> TameDiffusionMap:
        settings |= {"kernel": "nearest_neighbors", "normalization": "random_walk"}
        return TameDiffusionMap(count, t=0, metric=self.metric, **settings)

    def _default_basis(
        self, rows: Rows, n_labeled: int, metric: Metric | None, seed: int
    ) -> tuple[Any, Metric | None]:
        """Return the basis, and the wide kernel's metric if there is to be one."""
        kernel = kernel_of(self._graph_basis())
        most = n_labeled // _LABELS_PER_PAIR if self.penalty == "truncate" else _DEFAULT_PAIRS
        settings: dict[str, Any] = {"n_jobs": self.n_jobs, "random_state": seed}
        n_distinct = len(rows.sample(_SAMPLE, seed).distinct().numbers)
        is_table = self._coordinates is not None and self._coordinates.is_table
        if (
            metric
            and not is_table
            and (width := choose_width("auto", DistanceKernel(), False, rows)).is_sheet
        ):
            count = clipped(min(most, n_distinct - 1), 1, _DEFAULT_PAIRS)
            settings |= {"bandwidth": width.sigma, "intrinsic_dim": width.dimension}
            return PointCloudLaplacian(count, **settings), None
        count = clipped(min(most, n_distinct // _ROWS_PER_PAIR), 1, _DEFAULT_PAIRS)
        has_wide = self.penalty != "truncate" and not kernel.is_precomputed
        metric = metric or kernel.with_metric_scales(rows).metric
        return self._graph_basis(count, **settings), metric if has_wide else None

    def _fits(
        self,
        basis: Any,
        spectrum: Spectrum,
        examples: Examples,
        wide_metric: Metric | None,
        seed: int,
    ) -> Iterator[tuple[Ridge, Mixture | None]]:
        """Yield a fit for each choice to try."""
        regularization = None if self.regularization == "auto" else float(self.regularization)
        rates = basis.eigenvalues_ if isinstance(basis, PointCloudLaplacian) else spectrum.rates
        costs = self._costs(rates)
        error = _geometric_mean if self._has_quantities else np.sum
        if wide_metric is not None:
            sample = spectrum.training.read("fit").sample(_SAMPLE, seed).distinct()
            heat = costs if self.penalty == "heat" else None
            yield from mixture_fits(
                spectrum, examples, sample, wide_metric, heat, regularization, error, seed
            )
            return
        moments = Moments(BasisFeatures(spectrum), examples)
        # The costs are those of columns of unit size.
        sizes = spectrum.scaling.scales
        for row in costs:
            yield (
                moments.ridge(
                    np.where(sizes > 0, row * positive_or(sizes) ** 2, np.inf),
                    regularization,
                    error,
                ),
                None,
            )

    def _costs(self, rates: Array) -> Array:
        """Return the cost of each squared coefficient, with a row for each choice to try."""
        alive = np.isfinite(rates)
        rates = np.where(alive, rates, 0)
        if self.penalty == "heat":
            times = _HEAT_TIMES / (rates.max() or 1) if self.time == "auto" else float(self.time)
            costs = np.exp(np.minimum(np.outer(times, rates), 600))
        else:
            costs = rates[None] * (rates > 1e-12 * rates.max()) * (self.penalty == "smoothness")
        return np.where(alive, costs, np.inf)

    def _evaluate(self, X: Data) -> Any:
        check_is_fitted(self)
        if self._table is None:
            rows = read_new_rows(self, X, fitted_kernel(self.basis_))
        else:
            rows = self._table.read(self, X)
        function = partial(in_coordinates, self._coordinates, self._function())
        values = rows.map(function, np.size(self.intercept_)).astype(float)
        return values[:, 0] if self.coef_.ndim == 1 else values

    def _function(self) -> Callable[[Matrix], Array]:
        spectrum = spectrum_of(self.basis_)
        coefficients = np.atleast_2d(self.coef_).T
        parts = spectrum.model, spectrum.scaling, self._mixture, coefficients, self.intercept_
        return partial(_values, *parts)

    def __sklearn_tags__(self) -> Tags:
        tags = with_input_tags(super().__sklearn_tags__(), self.basis, self.metric)
        tags.input_tags.allow_nan |= self.basis is None and self.metric == "euclidean"
        return tags


def _values(
    model: Model,
    scaling: ColumnScaling,
    mixture: Mixture | None,
    coefficients: Array,
    intercept: Array | float,
    X: Matrix,
) -> Array:
    columns = embed(model, scaling, X)
    if mixture is None:
        return columns @ coefficients + intercept
    return mixture.graph_features(columns) @ coefficients + intercept + mixture.wide(X)


def _geometric_mean(errors: Array) -> float:
    """Combine the targets' errors so that their units do not matter."""
    return gmean(errors + TINY)
