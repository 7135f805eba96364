"""Classification from few labels."""

from typing import Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import assert_all_finite, column_or_1d
from sklearn.utils.multiclass import type_of_target

from sklearn_tame._core.arrays import Array, Data
from sklearn_tame._embedding.docstrings import with_shared_docs
from sklearn_tame._supervised.learner import ManifoldLearner


@with_shared_docs
class ManifoldClassifier(ClassifierMixin, ManifoldLearner):
    """Classification from few labels, in the eigenbasis of the point-cloud Laplacian.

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
        labels, labeled, weights = self._read_labels(y, sample_weight)
        labels = column_or_1d(labels, warn=True)
        assert_all_finite(labels, input_name="y")
        if (kind := type_of_target(labels, input_name="y")) not in ("binary", "multiclass"):
            raise ValueError(
                f"Unknown label type: {kind}. y must hold classes. For numbers, use "
                "ManifoldRegressor."
            )
        classes, codes = np.unique(labels, return_inverse=True)
        targets = np.where(codes[:, None] == np.arange(len(classes)), 1.0, -1.0)
        self._fit_targets(X, targets[:, 1] if len(classes) == 2 else targets, labeled, weights)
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
        labels, labeled, weights = self._read_labels(y, sample_weight)
        return float(
            accuracy_score(
                labels, np.asarray(self.predict(X))[labeled], sample_weight=weights[labeled]
            )
        )
