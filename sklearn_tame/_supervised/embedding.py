"""The transformer whose columns the labels choose."""

import warnings
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils import Tags

from sklearn_tame._core.arrays import Array, Data
from sklearn_tame._core.data.rows import Sample
from sklearn_tame._core.data.validation import require_squarable
from sklearn_tame._core.inputs import read_training_rows
from sklearn_tame._core.kernels.kernel import Kernel
from sklearn_tame._core.memory import require_memory
from sklearn_tame._core.parameters import draw_seed, require_number
from sklearn_tame._core.targets import Targets, read_targets, require_targets
from sklearn_tame._core.threads import blas
from sklearn_tame._embedding.base import Embedding
from sklearn_tame._embedding.basis import (
    clone_basis,
    fit_basis,
    kernel_of,
    spectrum_of,
    with_input_tags,
)
from sklearn_tame._supervised.directions import label_directions, leading_directions
from sklearn_tame._supervised.examples import Examples
from sklearn_tame._supervised.features import BasisFeatures, KernelFeatures, Projection
from sklearn_tame._supervised.kernel_choice import best_kernel
from sklearn_tame._supervised.moments import Moments
from sklearn_tame._supervised.ridge import Ridge
from sklearn_tame._supervised.validation import beats_chance, left_out_score
from sklearn_tame.exceptions import LabelWarning

# This many rows, labeled or not, give the degrees and the leading eigenfunctions.
_SAMPLE = 1500


class SupervisedDiffusionMap(Embedding):
    """The combinations of eigenfunctions that the labels ask for.

    The classes lie in the first few hundred eigenfunctions of a kernel, and not in the first few.
    This estimator fits the targets in that whole basis by ridge regression, and returns the
    directions of the fit that best tell them apart. New rows are embedded by the same formula.

    There are as many such directions as classes less one, or as numeric targets. They have a spread
    of about 1 within a class, so they need no scaler. Any further columns are the leading
    eigenfunctions, at half that spread or less.

    **Training rows look better separated than new rows will.** Judge a picture by rows that
    ``fit`` did not see, or by ``cv_score_``.

    Parameters
    ----------
    n_components : int, default=2
        The number of columns.
    basis : estimator, default=None
        One of this package's transformers, whose columns are the basis. It is cloned, and fitted
        on all rows. Give it a few hundred components. None tries four Gaussian kernels and an
        exponential one, with up to 2,000 eigenfunctions, and keeps the one of least leave-one-out
        error. These use Euclidean distance, so features in different units need scaling first.
    unlabeled : object, default=None
        The value of y that marks a row with no label, such as -1. A missing value always does.
    n_jobs : int, default=None
        The number of threads. None takes as many as BLAS may use.
    random_state : int, RandomState or None, default=0
        Seeds the choice of landmarks.
    verbose : int, default=0
        1 shows progress bars, and each kernel's error.

    Attributes
    ----------
    embedding_ : array of shape (n_samples, n_components)
        ``transform`` of the training rows.
    cv_score_ : float
        The ridge's score when each row is left out in turn, with its copies: the accuracy for
        classes, R^2 for numbers, and the mean of these for several targets. At most about 5,000
        rows are scored. In a memory map or a Dask array, only the copies among those are found. A
        :class:`~sklearn_tame.exceptions.LabelWarning` says if the fit is no better than chance.
    bandwidth_ : float or None
        The width of the kernel.
    basis_ : estimator or None
        The fitted copy of ``basis``.
    n_features_in_ : int
        The number of features seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they were all strings.

    See Also
    --------
    ManifoldClassifier : Predicts from very few labels.
    DiffusionLayout : Turns ten of these columns into a picture.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn.linear_model import LogisticRegression
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn_tame import SupervisedDiffusionMap
    >>> X, y = load_digits(return_X_y=True)
    >>> model = make_pipeline(SupervisedDiffusionMap(9), LogisticRegression())
    >>> model.fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.98
    True
    """

    _projection: Projection
    _fitted: ClassVar = {"_projection": Projection}

    def __init__(
        self,
        n_components: int = 2,
        *,
        basis: Any = None,
        unlabeled: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.basis = basis
        self.unlabeled = unlabeled
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Data, y: Data, sample_weight: Data | None = None) -> Self:
        """Find the columns.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows, with and without labels. A memory map or a Dask array is read in chunks.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Classes or numbers. Text, booleans, categories and up to ten different whole numbers
            are classes. More whole numbers are classes if neighboring rows tend to have equal
            values, and not merely close ones.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight counts as that many repeats of its row.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._forget_fit()
        require_number("n_components", self.n_components, 1, integer=True)
        require_targets(self, y)
        basis, workers, seed = clone_basis(self.basis), self._workers, draw_seed(self.random_state)
        kernel = Kernel() if basis is None else kernel_of(basis)
        rows = read_training_rows(self, X, sample_weight, kernel)
        what, remedy = f"n_components={self.n_components:,}", "Lower n_components."
        require_memory(self.n_components * _SAMPLE * 8, what, remedy)
        found = [] if basis is None else fit_basis(basis, rows, self)
        kernel = kernel if basis is None else spectrum_of(basis).model.kernel
        with blas.limit(1):
            sample = rows.sample(_SAMPLE, seed, workers).distinct()
            if basis is None:
                require_squarable(sample.X)
            targets = read_targets(y, self.unlabeled, rows, kernel, workers)
            examples = Examples.of(rows, targets.numbers, targets.matrix, seed, workers)
            features: KernelFeatures | BasisFeatures
            if basis is None:
                has_others = len(targets.numbers) < rows.n_positive
                features, ridge = best_kernel(examples, sample, has_others, seed, workers)
            else:
                features = BasisFeatures(basis)
                ridge = Moments(features, examples, workers).ridge(workers)
            self._projection = self._project(features, ridge, examples, targets, sample)
        self.cv_score_ = left_out_score(ridge, examples, targets)
        self.basis_, self.bandwidth_ = basis, self._projection.model.bandwidth
        self.embedding_ = rows.map(self._projection, self.n_components, workers)
        self._keep(rows, self.n_components)
        if not beats_chance(ridge, examples):
            found.append(
                LabelWarning(
                    f"The labels are predicted no better than by chance (cv_score_ is "
                    f"{self.cv_score_:.2f}), so what the columns show on the training rows will "
                    "not hold for new ones. Check that y matches X, or give more labels."
                )
            )
        for warning in found:
            warnings.warn(warning, stacklevel=2)
        return self

    def fit_transform(self, X: Data, y: Data = None, sample_weight: Data | None = None) -> Any:
        """Fit, and return the columns at the training rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows, as for :meth:`fit`.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Classes or numbers, as for :meth:`fit`.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight counts as that many repeats of its row.

        Returns
        -------
        array of shape (n_samples, n_components)
            The same values as ``embedding_``.
        """
        self.fit(X, y, sample_weight)
        return self._own_embedding()

    def _project(
        self,
        features: KernelFeatures | BasisFeatures,
        ridge: Ridge,
        examples: Examples,
        targets: Targets,
        sample: Sample,
    ) -> Projection:
        Y, weights, workers = examples.sample_targets, examples.sample.weights, self._workers
        is_classes = targets.class_columns == [slice(0, Y.shape[1])]
        matrix = ridge.coefficients @ label_directions(
            ridge.left_out, Y, weights, self.n_components, is_classes
        )
        E = features(sample.X, workers)
        if n_more := self.n_components - matrix.shape[1]:
            matrix = np.hstack([matrix, leading_directions(E, sample.weights, n_more, workers)])
        return features.projection(matrix, -np.average(E, 0, sample.weights) @ matrix)

    @property
    def _fitted_kernel(self) -> Kernel:
        return self._projection.model.kernel

    def _embedder(self) -> Callable[..., Array]:
        return self._projection

    def __sklearn_tags__(self) -> Tags:
        tags = with_input_tags(super().__sklearn_tags__(), self.basis)
        tags.target_tags.required = True
        return tags
