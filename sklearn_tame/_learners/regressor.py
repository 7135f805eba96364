"""Regression from few labels."""

from typing import ClassVar, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags, check_array

from sklearn_tame._core.data.labels import require_length
from sklearn_tame._core.runtime.arrays import Array, Data
from sklearn_tame._embedding.docstrings import with_shared_docs
from sklearn_tame._learners.learner import ManifoldLearner


@with_shared_docs
class ManifoldRegressor(RegressorMixin, ManifoldLearner):
    """Regression from few labels, in a basis of eigenfunctions.

    It fits f = b + sum_i a_i e_i to minimize the mean squared error on the labeled rows plus
    ``regularization`` times sum_i c_i a_i^2. Rows with no label shape the basis.

    Parameters
    ----------
    <learner parameters>

    Attributes
    ----------
    <learner attributes>

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import make_swiss_roll
    >>> from sklearn_tame import ManifoldRegressor
    >>> X, position = make_swiss_roll(1500, random_state=0)
    >>> few = np.where(np.arange(1500) < 40, position, np.nan)
    >>> ManifoldRegressor().fit(X, few).score(X, position) > 0.97
    True
    """

    _has_quantities: ClassVar = True

    def fit(self, X: Data, y: Data, sample_weight: Data | None = None) -> Self:
        """Fit the basis on all rows, and the coefficients on the labeled ones.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows, with and without labels.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets, or ``unlabeled``. Each output learns from the rows that have it.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight counts as that many repeats of its row.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._forget_fit()
        labels, weights = self._read_labels(y, sample_weight)
        targets = np.empty(labels.is_known.shape)
        for column, is_known, values in zip(
            targets.T, labels.is_known.T, labels.columns, strict=True
        ):
            values = check_array(values, ensure_2d=False, dtype=float, input_name="y")
            column[is_known] = values
            column[~is_known] = values.mean()
        targets = targets[:, 0] if labels.is_vector else targets
        self._fit_targets(X, targets, labels, weights, weights[labels.labeled])
        return self

    def predict(self, X: Data) -> Array:
        """Evaluate the fitted function.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rows, n_features)
            Any rows.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_outputs)
            The predictions.
        """
        return self._evaluate(X)

    def score(self, X: Data, y: Data, sample_weight: Data | None = None) -> float:
        """Return the coefficient of determination on the rows that have a label.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rows, n_features)
            Any rows.
        y : array-like
            The true targets, or ``unlabeled``.
        sample_weight : array-like of shape (n_rows,), default=None
            The rows' weights.

        Returns
        -------
        float
            The score.
        """
        labels, weights = self._read_labels(y, sample_weight)
        predicted = require_length(np.asarray(self.predict(X)), len(weights), "X")
        outputs = predicted.reshape(len(weights), -1)[labels.labeled].T
        if len(outputs) != len(labels.columns):
            raise ValueError(
                f"y has {len(labels.columns)} outputs, and the fit had {len(outputs)}."
            )
        weights = weights[labels.labeled]
        scores = [
            r2_score(truth, output[is_known], sample_weight=weights[is_known])
            for truth, output, is_known in zip(
                labels.columns, outputs, labels.is_known.T, strict=True
            )
        ]
        return float(np.mean(scores))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
