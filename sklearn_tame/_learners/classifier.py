"""Classification from few labels."""

from typing import ClassVar, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import assert_all_finite, column_or_1d
from sklearn.utils.multiclass import type_of_target

from sklearn_tame._core.data.labels import (
    Labels,
    are_codes,
    is_automatic,
    is_marker,
    require_length,
    without_marked,
)
from sklearn_tame._core.runtime.arrays import Array, Data, positions
from sklearn_tame._embedding.docstrings import with_shared_docs
from sklearn_tame._labels.regression.validation import softmax_factor
from sklearn_tame._learners.learner import ManifoldLearner

_FEW_LABELS = 10


@with_shared_docs
class ManifoldClassifier(ClassifierMixin, ManifoldLearner):
    """Classification from few labels, in a basis of eigenfunctions.

    For each class it fits a target of +1 and -1 as :class:`ManifoldRegressor` does, and it
    predicts the class whose function is largest. Rows with no label shape the basis.

    Parameters
    ----------
    <learner parameters>

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels seen in ``fit``, without ``unlabeled``.
    <learner attributes>

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import make_moons
    >>> from sklearn_tame import ManifoldClassifier
    >>> X, y = make_moons(500, noise=0.05, random_state=0)
    >>> few = np.where(np.arange(500) < 6, y, -1)
    >>> ManifoldClassifier(unlabeled=-1).fit(X, few).score(X, y)
    1.0
    """

    _softmax_factor: float
    _fitted: ClassVar = {"_softmax_factor": None}

    def fit(self, X: Data, y: Data, sample_weight: Data | None = None) -> Self:
        """Fit the basis on all rows, and the coefficients on the labeled ones.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows, with and without labels.
        y : array-like of shape (n_samples,)
            The class labels, of any type, or ``unlabeled``.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight counts as that many repeats of its row.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._forget_fit()
        read, weights = self._read_labels(y, sample_weight)
        labels = _only_column(read)
        assert_all_finite(labels, input_name="y")
        if (kind := type_of_target(labels, input_name="y")) not in ("binary", "multiclass"):
            raise ValueError(
                f"Unknown label type: {kind}. y must hold classes. For numbers, use "
                "ManifoldRegressor."
            )
        if is_automatic(self.unlabeled):
            read = without_marked(read, [True])
        classes, codes = np.unique(read.columns[0], return_inverse=True)
        targets = np.where(codes[:, None] == positions(classes), 1.0, -1.0)
        targets = targets[:, 1] if len(classes) == 2 else targets
        label_weights = weights[read.labeled]
        # A few labels among many rows were picked, so their counts do not tell the classes' sizes.
        if 2 * label_weights.sum() < weights.sum() and np.bincount(codes).min() < _FEW_LABELS:
            label_weights = label_weights / np.bincount(codes, label_weights)[codes]
        ridge, examples, values = self._fit_targets(X, targets, read, weights, label_weights)
        scores = _by_class(values, len(classes))
        left_out, truth = (
            _by_class(part, len(classes))
            for part in (ridge.left_out, examples.Y[: len(ridge.left_out)])
        )
        self._softmax_factor = softmax_factor(left_out, (1 + truth) / 2, scores)
        self.classes_ = classes
        return self

    def decision_function(self, X: Data) -> Array:
        """Evaluate each class's function.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rows, n_features)
            Any rows.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_classes)
            The values. With two classes there is one, which is positive for ``classes_[1]``.
        """
        return self._evaluate(X)

    def predict_proba(self, X: Data) -> Array:
        """Return each class's probability.

        This is the softmax of the classes' functions, at the temperature that best predicts each
        label from the others. With one or two labels a class, it is a rough guess.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rows, n_features)
            Any rows.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The probabilities, in the order of ``classes_``.
        """
        scores = _by_class(np.asarray(self._evaluate(X)), len(self.classes_))
        return softmax(self._softmax_factor * scores, axis=1)

    def predict(self, X: Data) -> Array:
        """Return the class whose function is largest.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rows, n_features)
            Any rows.

        Returns
        -------
        ndarray of shape (n_rows,)
            The labels.
        """
        values = np.asarray(self._evaluate(X))
        return self.classes_[
            (values > 0).astype(int) if values.ndim == 1 else values.argmax(axis=1)
        ]

    def score(self, X: Data, y: Data, sample_weight: Data | None = None) -> float:
        """Return the accuracy on the rows that have a label.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rows, n_features)
            Any rows.
        y : array-like
            The true labels, or ``unlabeled``.
        sample_weight : array-like of shape (n_rows,), default=None
            The rows' weights.

        Returns
        -------
        float
            The score.
        """
        labels, weights = self._read_labels(y, sample_weight)
        predicted = np.asarray(self.predict(X))
        truth = _only_column(labels)
        if is_automatic(self.unlabeled) and are_codes(self.classes_) and not labels.is_category[0]:
            labels = labels.without(is_marker(truth, -1))
        predicted = require_length(predicted, len(labels.labeled), "X")[labels.labeled]
        return float(
            accuracy_score(labels.columns[0], predicted, sample_weight=weights[labels.labeled])
        )


def _only_column(labels: Labels) -> Array:
    if not labels.is_vector:  # scikit-learn warns of one column, and refuses more
        column_or_1d(labels.is_known, warn=True)
    return labels.columns[0]


def _by_class(values: Array, n_classes: int) -> Array:
    """Return a column for each class. Two classes share one function, with opposite signs."""
    return np.column_stack([-values, values]) if n_classes == 2 else values
