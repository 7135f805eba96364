"""The transformer whose columns the labels choose."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sklearn_tame._analysis.preimage import Preimage
from sklearn_tame._core.data.inputs import as_given, like_frame, read_training_rows
from sklearn_tame._core.data.labels import read_groups, require_targets
from sklearn_tame._core.data.rows import Rows, Sample
from sklearn_tame._core.data.targets import Targets, read_targets
from sklearn_tame._core.data.validation import require_squarable
from sklearn_tame._core.kernels.families import DistanceKernel
from sklearn_tame._core.kernels.kernel import Kernel
from sklearn_tame._core.runtime.arrays import Array, Data, Matrix, clipped
from sklearn_tame._core.runtime.memory import require_memory
from sklearn_tame._core.runtime.parameters import draw_seed, require_count
from sklearn_tame._core.runtime.threads import blas, say
from sklearn_tame._core.spectrum.factor import low_rank_factor
from sklearn_tame._embedding.base import Embedding
from sklearn_tame._embedding.basis import (
    clone_basis,
    fit_basis,
    kernel_of,
    spectrum_of,
    unfrozen,
    with_input_tags,
)
from sklearn_tame._embedding.docstrings import with_shared_docs
from sklearn_tame._labels.chance import beats_chance
from sklearn_tame._labels.regression.coordinates import Coordinates, in_coordinates, starts
from sklearn_tame._labels.regression.examples import Examples
from sklearn_tame._labels.regression.features import BasisFeatures, KernelFeatures, Projection
from sklearn_tame._labels.regression.fold import kernel_on
from sklearn_tame._labels.regression.metric_learning import importances
from sklearn_tame._labels.regression.validation import left_out_score
from sklearn_tame._labels.tables.table import Table, TrainingTable
from sklearn_tame._supervised.choice import best_choice
from sklearn_tame._supervised.directions import (
    choose_directions,
    labels_add_nothing,
    leading_directions,
)
from sklearn_tame._supervised.label_fit import LabelFit, fit_choice, fit_features
from sklearn_tame.exceptions import LabelWarning

# This many rows, labeled or not, give the features' scales and the leading eigenfunctions.
_SAMPLE = 3000
_LEADING_RANK = 100
# score_samples and inverse_transform compare with rows that hold about so many numbers, within
# these limits.
_KEPT_NUMBERS = 300_000
_KEPT_ROWS = (500, 3000)
# With fewer examples for each class, the labels may tell less than the rows alone do.
_FEW_PER_CLASS = 5
# The columns that the labels leave open come from this kernel, and so are close to PCA.
_WIDE = DistanceKernel(bandwidth=2.0)


@with_shared_docs
class SupervisedDiffusionMap(Embedding):
    """The combinations of eigenfunctions that the labels ask for.

    The classes lie in the first few hundred eigenfunctions of a kernel, and not in the first few.
    This estimator fits the targets in that whole basis by ridge regression, and returns the
    directions of the fit that best tell them apart. New rows are embedded by the same formula.

    It takes a table as it is: numbers in any units, categories with any number of levels, dates,
    sentences and gaps, typed or as text. A column keeps every reading that applies to it, and the
    fit learns a weight for each, so that those which do not matter do no harm.

    There are as many directions as classes less one, or as numeric targets. They have a spread of
    about 1 within a class, so they need no scaler. Any further columns are the leading
    eigenfunctions, at half that spread or less.

    Like :class:`~sklearn.preprocessing.TargetEncoder`, ``fit_transform`` deals the labeled rows
    into six blocks, and gives each block the columns of a fit on the others. So it differs from
    ``fit`` and then ``transform``, and the next step learns from rows that look like new ones.

    Parameters
    ----------
    n_components : int, default=None
        The number of columns. None gives one for each direction, and at least two.
    basis : estimator, default=None
        One of this package's transformers, whose columns are the basis. It is cloned and fitted on
        all rows, unless it is in a :class:`~sklearn.frozen.FrozenEstimator`. Give it a few hundred
        components. X must then be what the basis takes, and no weights are learned. None chooses
        among exponential and Gaussian kernels, with up to 2,500 eigenfunctions.
    <target parameters>
    n_jobs : int, default=None
        The number of threads. None takes as many as BLAS may use.
    random_state : int, RandomState or None, default=0
        Seeds the folds, the samples and the landmarks.
    verbose : int, default=0
        1 shows progress bars, and the kernel that was chosen.

    Attributes
    ----------
    embedding_ : array of shape (n_samples, n_components)
        ``transform`` of the training rows, which looks better separated than new rows will.
    cv_score_ : float
        The score of all labeled rows, each from a fit on the other blocks. For classes it is the
        balanced accuracy. For numbers it is R^2 of a linear model on the left-out columns. Several
        targets give their mean. A :class:`~sklearn_tame.exceptions.LabelWarning` says if the fit is
        no better than chance.
    feature_importances_ : ndarray of shape (n_features,)
        Each column's share of the error that held-out rows gain when it is shuffled. They sum to 1.
        Of more than 100 columns, the loss is estimated from the fit's slopes. A given ``basis`` has
        none.
    feature_types_ : ndarray of shape (n_features,)
        How each column was read, such as "number", "date, mean target" or "ignored". A given
        ``basis`` has none.
    target_type_ : {"multiclass", "continuous", "mixed"}
        How y is scored. "mixed" is for several targets of both kinds.
    kernel_ : str or callable
        The kernel that was chosen, such as "exponential" or "rbf".
    metric_ : str or callable
        Its distance among the weighted features, such as "manhattan" or "euclidean".
    bandwidth_ : float or None
        Its width.
    basis_ : estimator or None
        The fitted copy of ``basis``.
    n_features_in_ : int
        The number of features seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they were all strings.

    See Also
    --------
    ManifoldClassifier : Predicts from very few labels.
    DiffusionLayout : Turns these columns into a picture.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn_tame import SupervisedDiffusionMap
    >>> X, y = load_wine(return_X_y=True)  # in units that differ a thousandfold
    >>> model = make_pipeline(SupervisedDiffusionMap(), LogisticRegression())
    >>> model.fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.93
    True
    """

    _projection: Projection
    _leading: Projection | None = None
    _table: Table | None = None
    _coordinates: Coordinates | None = None
    _fitted: ClassVar = {
        "_projection": Projection,
        "_leading": Projection,
        "_table": Table,
        "_coordinates": Coordinates,
    }
    # Groups that a splitter keeps together must stay together here too.
    __metadata_request__fit: ClassVar = {"groups": True}

    def __init__(
        self,
        n_components: int | None = None,
        *,
        basis: Any = None,
        unlabeled: Any = "auto",
        target_type: str = "auto",
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.basis = basis
        self.unlabeled = unlabeled
        self.target_type = target_type
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self, X: Data, y: Data, sample_weight: Data | None = None, groups: Data | None = None
    ) -> Self:
        """Find the columns.

        Parameters
        ----------
        X : {array-like, data frame, sparse matrix} of shape (n_samples, n_features)
            Training rows, with and without labels. A large memory map or Dask array is read in
            chunks.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Classes or numbers.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight counts as that many repeats of its row.
        groups : array-like of shape (n_samples,), default=None
            The subject of each row, if new rows will come from new subjects. A subject's rows are
            left out together. None keeps copies and near copies of a row together.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._fit(X, y, sample_weight, groups)
        return self

    def fit_transform(
        self, X: Data, y: Data = None, sample_weight: Data | None = None, groups: Data | None = None
    ) -> Any:
        """Fit, and return each training row's columns as if the fit had not seen its label.

        Parameters
        ----------
        X : {array-like, data frame, sparse matrix} of shape (n_samples, n_features)
            Training rows, as for :meth:`fit`.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Classes or numbers, as for :meth:`fit`.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight counts as that many repeats of its row.
        groups : array-like of shape (n_samples,), default=None
            The subject of each row, as for :meth:`fit`.

        Returns
        -------
        array of shape (n_samples, n_components)
            The left-out columns. A row with no label has its row of ``embedding_``.
        """
        rows, labeled, left_out = self._fit(X, y, sample_weight, groups)
        columns = np.array(self._at_training)
        columns[labeled, : left_out.shape[1]] = left_out
        rows.chunks = rows.X.chunks[0] if rows.is_lazy else rows.chunks
        return as_given(columns, rows)

    def _fit(
        self, X: Data, y: Data, sample_weight: Data | None, groups: Data | None
    ) -> tuple[Rows, Array, Array]:
        """Return the rows, the numbers of the labeled ones, and their left-out columns."""
        self._forget_fit()
        require_count("n_components", self.n_components, 1, None)
        require_targets(self, y)
        basis = clone_basis(self.basis)
        seed = draw_seed(self.random_state)
        what = f"n_components={self.n_components}"
        require_memory((self.n_components or 0) * _SAMPLE * 8, what, "Lower n_components.")
        with blas.limit(1):
            if basis is None:
                training = TrainingTable(self, X, sample_weight)
                rows = training.rows
            else:
                rows = read_training_rows(self, X, sample_weight, kernel_of(basis))
            targets = read_targets(y, self.unlabeled, self.target_type, rows)
            labeled = targets.numbers
            weights = rows.shares
            subjects = None if groups is None else read_groups(groups, rows.n_rows, labeled)
            is_known = targets.is_known[:, targets.output_of_column]
            examples = Examples.of(
                rows, labeled, targets.matrix, is_known, weights[labeled], seed, subjects
            )
            # Mean targets hold a row's own label, so all that is learned reads them left out.
            unseen = rows
            if basis is None:
                self._table, unseen, rows = examples.learn(training, weights)
                examples = examples if unseen is training.rows else examples.on(unseen)
            sample = unseen.sample(rows.bounded(_SAMPLE, _SAMPLE // 3), seed).distinct()
            if self._table is not None:
                found = []
                features = None
                fit = self._fit_kernel(self._table, examples, targets, rows, sample, seed)
            else:
                found = fit_basis(basis, rows, self)
                features = BasisFeatures(spectrum_of(basis, rows))
                fit = fit_features(features, examples)
            directions, width = self._project(fit, features, examples, targets, sample, seed)
            if self._table is not None and self._coordinates is not None:
                self._coordinates = self._coordinates.with_horizons(
                    self._table, rows, sample, self._columns
                )
            scores = fit.scores[examples.of_row[labeled]]
            left_out = scores @ directions
            self.cv_score_ = left_out_score(scores, left_out, targets, weights[labeled])
        self.basis_ = unfrozen(basis)
        self.target_type_ = targets.kind
        model = self._projection.model
        self.kernel_ = model.kernel.function
        self.metric_ = model.kernel.metric.name
        self.bandwidth_ = model.bandwidth
        self.embedding_ = rows.map(self._embedder(), width)
        self._keep(rows, width)
        if self._leading is not None and unseen is not rows:
            leading = unseen.map(self._on_input(self._leading), len(self._leading.offset))
            left_out = np.hstack([left_out, leading[labeled]])
        if not beats_chance(fit.scores, examples.Y, examples.weights):
            found.append(
                LabelWarning(
                    f"The labels are predicted no better than by chance (cv_score_ is "
                    f"{self.cv_score_:.2f}), so the columns say little about them. Check that y "
                    "matches X, or give more labels."
                )
            )
        self._finish(rows, found)
        return rows, labeled, left_out

    def _fit_kernel(
        self,
        table: Table,
        examples: Examples,
        targets: Targets,
        rows: Rows,
        sample: Sample,
        seed: int,
    ) -> LabelFit:
        candidates = starts(sample, rows, table.word_counts)
        require_squarable(candidates[0](sample.X))
        choice = best_choice(examples, targets, candidates, seed)
        self._coordinates = choice.coordinates
        self.feature_types_ = table.types
        self.feature_importances_ = importances(choice, table.sources, table.n_columns)
        say(f"{choice.shape.function} kernel of {choice.shape.metric.name} distances")
        return fit_choice(choice, examples, seed)

    def _project(
        self,
        fit: LabelFit,
        basis: BasisFeatures | None,
        examples: Examples,
        targets: Targets,
        sample: Sample,
        seed: int,
    ) -> tuple[Array, int]:
        """Set the columns. Return the directions of those that the labels gave, and the width."""
        directions = choose_directions(fit.scores, examples, targets, self.n_components)
        width = self.n_components or max(2, directions.shape[1])
        if _is_scarce(targets, examples, width):
            leading = self._on_input(self._leading_columns(basis, sample, width, seed))
            if labels_add_nothing(leading(examples.X), fit.scores, examples, targets):
                directions = directions[:, :0]
        self._projection = fit.projection(directions, -examples.weights @ examples.Y @ directions)
        if n_open := width - directions.shape[1]:
            self._leading = self._leading_columns(basis, sample, n_open, seed)
        return directions, width

    def _leading_columns(
        self, basis: BasisFeatures | None, sample: Sample, count: int, seed: int
    ) -> Projection:
        """Return the leading eigenfunctions, of the given basis or of a wide kernel on all rows."""
        features: KernelFeatures | BasisFeatures | None = basis
        if features is None:
            assert self._coordinates is not None
            pool = sample._replace(X=self._coordinates.stored(sample.X))
            kernel = kernel_on(_WIDE, pool.X)
            rank = _LEADING_RANK + 2 * count
            factor = low_rank_factor(kernel, pool, None, rank, seed)
            features = KernelFeatures(*factor, self._coordinates)
        E = features(sample)
        axes = leading_directions(E, sample.weights, count)
        return features.projection(
            features.whitening @ axes, -np.average(E, 0, sample.weights) @ axes
        )

    def _keep(self, rows: Rows, width: int) -> None:
        if self._fitted_kernel.is_precomputed:
            return super()._keep(rows, width)
        count = clipped(
            _KEPT_NUMBERS // self._projection.model.centers.points.shape[1], *_KEPT_ROWS
        )
        X, weights, _ = rows.sample(count)
        self._sample = X if self._coordinates is None else self._coordinates.stored(X), weights
        self._training = None
        self._borrowed = False
        self._computed = {}
        self._n_features_out = width

    @property
    def _fitted_kernel(self) -> Kernel:
        return self._projection.model.kernel

    def _read(self, X: Data) -> Rows:
        check_is_fitted(self)
        return super()._read(X) if self._table is None else self._table.read(self, X)

    @property
    def _columns(self) -> Callable[..., Array]:
        """The function from coordinates to columns."""
        return partial(_side_by_side, self._projection, self._leading)

    def _embedder(self) -> Callable[..., Array]:
        return self._on_input(self._columns)

    def _embed_known(self, rows: Rows) -> Array:
        return rows.map(self._columns, self._n_features_out)

    def _on_input(self, function: Callable[..., Array]) -> Callable[..., Array]:
        return partial(in_coordinates, self._coordinates, function)

    def _as_input(self, preimage: Preimage, rows: Rows, given: Data) -> Any:
        if self._table is None or self._coordinates is None:
            return super()._as_input(preimage, rows, given)
        invert = partial(_features_of, preimage, self._coordinates)
        if self._table.is_numeric:
            values = rows.map(invert, self.n_features_in_)
        else:
            values = self._table.decode(invert(np.asarray(rows.whole().X)))
        return like_frame(values, given, getattr(self, "feature_names_in_", None))

    def __sklearn_tags__(self) -> Tags:
        tags = with_input_tags(super().__sklearn_tags__(), self.basis)
        tags.input_tags.allow_nan |= self.basis is None
        tags.target_tags.required = True
        return tags


def _is_scarce(targets: Targets, examples: Examples, width: int) -> bool:
    """Whether many classes with few rows each are to share few columns."""
    n_classes = targets.n_primary if [each.has_classes for each in targets.outputs] == [True] else 0
    return width < n_classes - 1 and len(examples.Y) < _FEW_PER_CLASS * n_classes


def _side_by_side(first: Projection, second: Projection | None, X: Matrix) -> Array:
    return np.hstack([part(X) for part in (first, second) if part and len(part.offset)])


def _features_of(preimage: Preimage, coordinates: Coordinates, Z: Array) -> Array:
    return coordinates.inverse(preimage(Z))
