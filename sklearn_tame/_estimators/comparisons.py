"""The methods that compare rows with the training rows: two scores, and the way back."""

from functools import partial
from typing import Any

from sklearn.base import ClassNamePrefixFeaturesOutMixin
from sklearn.utils.metaestimators import available_if

from sklearn_tame._analysis.preimage import MOST_ROWS, Preimage
from sklearn_tame._analysis.score import Geodesics
from sklearn_tame._analysis.support import Support
from sklearn_tame._data.rows import Rows
from sklearn_tame._estimators.fitted_state import FittedState, embed
from sklearn_tame._estimators.inputs import (
    like_frame,
    read_embedding,
)
from sklearn_tame._typing import Array, Data

# Of a Dask array, inverse_transform gathers at least this many rows, however wide they are.
_GATHERED = 10_000


def _reads_features(estimator: Any) -> bool:
    if "precomputed" in (getattr(estimator, "kernel", None), getattr(estimator, "metric", None)):
        raise AttributeError("Precomputed input has no features to map back to.")
    return True


class Comparisons(ClassNamePrefixFeaturesOutMixin, FittedState):
    @available_if(_reads_features)
    def inverse_transform(self, X: Data) -> Any:
        """Return rows of the input space whose embedding is near the given one.

        Each is read off a plane through the training rows that lie nearest in the embedding. The
        first call chooses their number and a ridge, by leaving rows out. The ridge grows with
        the noise in the training rows, and with a row's distance from them. What the columns do not
        hold is averaged away, so ``inverse_transform(transform(X))`` denoises X. Precomputed
        input has no such method.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_components)
            Rows of the embedding.

        Returns
        -------
        array of shape (n_rows, n_features)
            Dense rows. If X is a data frame and ``fit`` saw feature names, so is the result.
        """
        return self._invert(X, self.get_feature_names_out())

    def score_samples(self, X: Data) -> Any:
        """Say how well the training rows support each row, and so its ``transform``.

        This is the logarithm of the density at the row over that at its 10 nearest training
        rows, as in the local outlier factor. It uses the kernel's metric, and not its width.
        Copies of a row count once. Of many training rows, 20,000 to 100,000 are used.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rows, n_features)
            Rows to score. Precomputed input has shape (n_rows, n_samples).

        Returns
        -------
        array of shape (n_rows,)
            A finite number with no units. 0 is typical, and at -0.7 a row's neighbors are twice
            as far as theirs are. For a threshold, take a low quantile over held-out rows.
        """
        rows, training = self._read(X), self._training_rows("score_samples", gathered=False)
        support = self._once(
            "support", lambda: Support(self._model.kernel, training, self._workers)
        )
        return rows.map(support.score, 1, self._workers)[:, 0]

    def score(self, X: Data, y: Any = None) -> float:
        """Say how well the embedding keeps the geometry of held-out rows. Larger is better.

        For each row we rank about 100 training points twice: by distance in the embedding, and
        by shortest path in a nearest-neighbor graph. The score is the mean rank correlation.
        The graph depends neither on the bandwidth nor on ``t``, so a search can compare those.

        With a callable or precomputed kernel, a row's neighbors are the points nearest in kernel
        distance, and an edge's length is the square root of its neighbor's rank. At most 4,000
        training rows and 1,000 rows of X are used.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rows, n_features)
            Rows to score, best held out from the fit.
        y : None
            Ignored.

        Returns
        -------
        float
            A number in [-1, 1].
        """
        rows, training = self._read(X), self._training_rows("score", gathered=False)
        paths = Geodesics(self._model.kernel, training, rows, self._workers)
        return paths.score(partial(embed, self._model, self._readout, workers=self._workers))

    def _invert(self, Z: Data, names: Array) -> Any:
        training = self._training_rows("inverse_transform", gathered=False)
        if training.X.dtype.kind not in "fiub":
            raise ValueError("inverse_transform averages training rows, so they must be numbers.")
        rows, workers = read_embedding(Z, names), self._workers

        def build() -> Preimage:
            if not training.is_lazy:
                return Preimage(self.embedding_, training.X, training.probabilities(), workers)
            X, weights, _ = training.sample(training.bounded(MOST_ROWS, _GATHERED), 0, workers)
            return Preimage(self._embed(Rows(X)), X, weights, workers)

        values = rows.map(self._once("preimage", build), self.n_features_in_, workers)
        return like_frame(values, Z, getattr(self, "feature_names_in_", None))
