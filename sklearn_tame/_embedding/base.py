"""What every transformer offers: one function of any row, the way back, and a novelty score."""

import warnings
from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, ClassVar

from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from sklearn_tame._analysis.preimage import MOST_ROWS, Preimage
from sklearn_tame._analysis.support import Support
from sklearn_tame._core.data.inputs import as_given, like_frame, read_embedding, read_new_rows
from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.data.validation import is_out_of_core
from sklearn_tame._core.kernels.kernel import Kernel
from sklearn_tame._core.runtime.arrays import Array, Data
from sklearn_tame._core.runtime.threads import on_own_threads
from sklearn_tame._core.spectrum.fitted import TrainingRows
from sklearn_tame._core.storage.persistence import StoredEstimator

# Of rows that a fit does not keep, it owns a sample of the first size, or down to the second.
_SAMPLE_ROWS = (MOST_ROWS, 5000)


def _reads_features(estimator: Any) -> bool:
    if "precomputed" in (getattr(estimator, "kernel", None), getattr(estimator, "metric", None)):
        raise AttributeError("Precomputed input has no features to map back to.")
    return True


class Embedding(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, StoredEstimator, metaclass=ABCMeta
):
    """A transformer that keeps its training rows, and their ``embedding_``."""

    n_jobs: int | None
    verbose: int
    embedding_: Any
    fit: Callable[..., Any]
    _training: tuple[Data, Data] | None  # X and the weights, unless a pickle has dropped them
    _borrowed: bool  # X is a memory map or a Dask array
    _sample: tuple[Data, Data] | None = None  # a bounded one, which a pickle does keep
    _is_compact = False
    _n_features_out: int
    _fitted: ClassVar[dict[str, type | None]] = dict.fromkeys(
        ["_training", "_borrowed", "_sample", "_is_compact", "_n_features_out", "_computed"]
    )
    _last_attribute: ClassVar = "_n_features_out"

    @property
    @abstractmethod
    def _fitted_kernel(self) -> Kernel:
        """The kernel, which says what X means and how its rows compare."""

    @abstractmethod
    def _embedder(self) -> Callable[..., Array]:
        """Return the function X -> columns, which can be sent to another process."""

    def fit_transform(self, X: Data, y: Any = None, sample_weight: Data | None = None) -> Any:
        """Fit, and return the embedding of the training rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows, as for :meth:`fit`.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight counts as that many repeats of its row.

        Returns
        -------
        array of shape (n_samples, n_components)
            The same values as ``embedding_``.
        """
        self.fit(X, sample_weight=sample_weight)
        return self._own_embedding()

    def transform(self, X: Data) -> Any:
        """Embed any rows. A row's result does not depend on the others.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rows, n_features)
            Rows to embed. Precomputed input has shape (n_rows, n_samples).

        Returns
        -------
        array of shape (n_rows, n_components)
            The embedding. It is float32 if X is, and a lazy Dask array if X is a Dask array.
        """
        return self._embed(self._read(X))

    @available_if(_reads_features)
    @on_own_threads
    def inverse_transform(self, X: Data) -> Any:
        """Return rows of the input space whose embedding is near the given one.

        Each is read off a plane through the training rows that lie nearest in the embedding. The
        first call chooses their number and a ridge, by leaving rows out. The ridge grows with
        the noise in the training rows, and with a row's distance from them. What the columns do not
        hold is averaged away, so ``inverse_transform(transform(X))`` denoises X. The average
        follows the metric, and a feature keeps its sign and any bound that training rows sit on.
        Precomputed input has no such method.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_components)
            Rows of the embedding.

        Returns
        -------
        array of shape (n_rows, n_features)
            Dense rows. If X is a data frame and ``fit`` saw feature names, so is the result.
        """
        check_is_fitted(self)
        training = self._known_rows("inverse_transform")
        if training.X.dtype.kind not in "fiub":
            raise ValueError("inverse_transform averages training rows, so they must be numbers.")
        rows = read_embedding(X, self.get_feature_names_out())

        def build() -> Preimage:
            metric = self._fitted_kernel.row_metric
            Z = self._at_training if self._sample is None else self._embed_known(training)
            return Preimage(Z, training.X, training.probabilities(), metric)

        return self._as_input(self._kept.once("preimage", build), rows, X)

    def score_samples(self, X: Data) -> Any:
        """Say how well the training rows support each row, and so its ``transform``.

        This is ln(s / d). Here d is the row's mean distance to its 3 nearest training rows, and s
        is the usual such distance among the training rows of that region. So a dense group and a
        sparse one are each judged by their own spacing. It uses the kernel's metric alone.
        Where most training rows have copies, a row with few also scores lower. Of many training
        rows, 20,000 to 100,000 are used.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rows, n_features)
            Rows to score. Precomputed input has shape (n_rows, n_samples).

        Returns
        -------
        array of shape (n_rows,)
            A finite number with no units. 0 is typical, and at -0.7 a row is twice as far as
            is usual there. A training row is not its own neighbor, so a low quantile of their
            scores serves as a threshold for new rows.
        """
        rows = self._read(X)
        return rows.scalars(self._on_input(self._support().score))

    def _support(self) -> Support:
        training = self._known_rows("score_samples")
        return self._kept.once("support", lambda: Support(self._fitted_kernel, training))

    # An estimator that encodes its input overrides these three.

    def _embed_known(self, rows: Rows) -> Array:
        return self._embed(rows)

    def _on_input(self, function: Callable[..., Array]) -> Callable[..., Array]:
        return function

    def _as_input(self, preimage: Preimage, rows: Rows, given: Data) -> Any:
        values = rows.map(preimage, self.n_features_in_)
        return like_frame(values, given, getattr(self, "feature_names_in_", None))

    @property
    def _kept(self) -> TrainingRows:
        check_is_fitted(self)
        if self._is_compact:
            raise ValueError(
                "This model came from compact(), which keeps only what transform needs. Use the "
                "model that it was made from, or fit again."
            )
        return TrainingRows(self._training, self.__dict__.setdefault("_computed", {}))

    def _keep(self, rows: Rows, width: int) -> None:
        """Record the training rows and the number of columns, which marks the fit as done."""
        rows.pairs.clear()
        self._training = rows.X, rows.weights
        self._borrowed = is_out_of_core(rows.X)
        self._computed: dict[str, Any] = {"rows": rows}
        if self._borrowed and not self._fitted_kernel.is_precomputed:
            self._keep_sample(rows, rows.bounded(*_SAMPLE_ROWS))
        self._n_features_out = width

    def _keep_sample(self, rows: Rows, size: int) -> None:
        X, weights, _ = rows.sample(size)
        self._sample = X.astype(rows.output_dtype), weights

    def _known_rows(self, method: str) -> Rows:
        """Return the training rows that new rows are compared with."""
        if self._sample is None:
            return self._kept.read(method)
        return self._kept.once("sample", partial(Rows, *self._sample))

    def _finish(self, rows: Rows, found: Iterable[Warning] = ()) -> None:
        """End a user's own call of ``fit``."""
        for name in {"embedding_", "measure_"} & vars(self).keys():
            self._computed[name] = getattr(self, name)
            setattr(self, name, as_given(getattr(self, name), rows))
        for warning in found:
            warnings.warn(warning, stacklevel=4)

    @property
    def _at_training(self) -> Any:
        """``embedding_``, which is in memory if the rows are."""
        return self._kept.computed.get("embedding_", vars(self).get("embedding_"))

    def _read(self, X: Data) -> Rows:
        check_is_fitted(self)
        return read_new_rows(self, X, self._fitted_kernel)

    def _embed(self, rows: Rows) -> Any:
        return rows.map(self._embedder(), self._n_features_out)

    def _own_embedding(self) -> Any:
        """Return ``embedding_``, as a copy unless the data are too large to hold."""
        return self.embedding_ if self._borrowed else self.embedding_.copy()

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        state.pop("_computed", None)
        if state.get("_borrowed"):
            state["_training"] = None
        return state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        metric = getattr(self, "metric", None)
        tags.input_tags.pairwise = "precomputed" in (getattr(self, "kernel", None), metric)
        tags.input_tags.positive_only = metric == "precomputed"
        tags.input_tags.allow_nan = metric == "nan_euclidean"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
