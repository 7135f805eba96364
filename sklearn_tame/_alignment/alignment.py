"""Map a transformer's columns onto those of an earlier fit, or of a template."""

import warnings
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import get_config
from sklearn.base import BaseEstimator, MetaEstimatorMixin, TransformerMixin, clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, check_array, get_tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from sklearn_tame._alignment.mapping import columns_as_array, fit_mapping, gains_for_unseen_rows
from sklearn_tame._core.data.inputs import copy_input_names, like_frame, read_embedding
from sklearn_tame._core.data.validation import check_weights
from sklearn_tame._core.runtime.arrays import Array, Data, dense, variances
from sklearn_tame._core.runtime.parameters import require_option
from sklearn_tame._core.storage.persistence import StoredEstimator
from sklearn_tame._embedding.base import Embedding
from sklearn_tame._embedding.basis import unfrozen
from sklearn_tame.exceptions import AlignmentWarning

# Refits on the same kind of rows leave far less than this unexplained, and unrelated columns more.
_UNLIKE = 0.5


def _inner_has(method: str) -> Any:
    return available_if(lambda self: hasattr(vars(self).get("estimator_", self.estimator), method))


class AlignedEmbedding(MetaEstimatorMixin, TransformerMixin, StoredEstimator):
    """A transformer whose columns keep the meaning that they have in a reference.

    After a refit, the columns of an embedding swap, turn and flip, and a model that was trained on
    the old ones fails. This fits a clone of ``estimator``, and then the map of its columns that
    brings the training rows closest to their places in ``reference``.

    Parameters
    ----------
    estimator : transformer
        Any transformer. It is cloned and fitted. A :class:`DiffusionLayout` starts from the
        reference, because no linear map could undo a new arrangement of its groups.
    reference : fitted transformer, or array-like of shape (n_samples, n_columns)
        An earlier fit, in a :class:`~sklearn.frozen.FrozenEstimator` so that ``clone`` keeps it,
        or the place of each training row. A pickle holds the reference too. So in a series of
        refits, give the same first model each time, or the array ``previous.transform(X)``.
    method : {"linear", "orthogonal"}, default="linear"
        "linear" is the closest map that gives new rows the reference's means and covariances, so
        that a series of refits keeps its size. It takes any number of columns, and two more fits on
        at most 2,000 rows each. "orthogonal" only turns, flips and shifts the columns, and so
        keeps all distances.

    Attributes
    ----------
    estimator_ : transformer
        The fitted clone.
    components_ : ndarray of shape (n_components, n_columns)
        The map: ``transform(X)`` is ``estimator_.transform(X) @ components_ + intercept_``.
    intercept_ : ndarray of shape (n_columns,)
        The shift.
    embedding_ : ndarray of shape (n_samples, n_columns)
        The aligned training rows.
    disparity_ : float
        The share of the reference's variance that ``embedding_`` misses. It is 0 for a perfect
        match, and above 0.5 there is a warning.
    n_features_in_ : int
        The number of features seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if X had names that are all strings.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn.frozen import FrozenEstimator
    >>> from sklearn_tame import AlignedEmbedding, TameDiffusionMap
    >>> X = load_digits().data
    >>> old = TameDiffusionMap(10).fit(X[:1500])
    >>> new = AlignedEmbedding(TameDiffusionMap(10), FrozenEstimator(old)).fit(X)
    >>> new.disparity_ < 0.05
    True
    """

    _last_attribute: ClassVar = "embedding_"

    def __init__(self, estimator: Any, reference: Any, *, method: str = "linear") -> None:
        self.estimator = estimator
        self.reference = reference
        self.method = method

    def fit(self, X: Data, y: Any = None, sample_weight: Data | None = None, **params: Any) -> Self:
        """Fit the estimator, and then the map.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows, as the estimator and the reference take them.
        y : array-like, default=None
            Passed to the estimator.
        sample_weight : array-like of shape (n_samples,), default=None
            Passed to the estimator. The map counts the rows by it too.
        **params : dict
            Passed to the estimator, as metadata routing says if that is enabled.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self.fit_transform(X, y, sample_weight, **params)
        return self

    def fit_transform(
        self, X: Data, y: Any = None, sample_weight: Data | None = None, **params: Any
    ) -> Array:
        """Fit, and return the aligned training rows.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows, as for :meth:`fit`.
        y : array-like, default=None
            Passed to the estimator.
        sample_weight : array-like of shape (n_samples,), default=None
            As for :meth:`fit`.
        **params : dict
            As for :meth:`fit`.

        Returns
        -------
        ndarray of shape (n_samples, n_columns)
            The estimator's own ``fit_transform``, mapped.
        """
        self._forget_fit()
        require_option("method", self.method, ["orthogonal", "linear"])
        estimator = clone(self.estimator)
        target = self._reference_columns(X)
        is_started = _start_from(estimator, target)
        params |= {} if sample_weight is None else {"sample_weight": sample_weight}
        if get_config()["enable_metadata_routing"]:
            params = process_routing(self, "fit", **params).estimator.fit_transform
        returned = columns_as_array(estimator.fit_transform(X, y, **params))
        # A supervised step returns left-out columns, and the reference has seen the rows.
        Z = np.asarray(returned if y is None else columns_as_array(estimator.transform(X)))
        self._require_shapes(Z.shape, target.shape)
        weights = check_weights(sample_weight, len(Z))
        align = partial(fit_mapping, Z.astype(float), target, weights, self.method)
        mapping = align()
        if self.method == "linear" and not is_started:
            data = {"X": X, "y": y, **params}
            mapping = align(gains_for_unseen_rows(estimator, data, target, mapping(Z), weights))
        self.components_, self.intercept_ = mapping
        missed, total = (variances(each, weights).sum() for each in (mapping(Z) - target, target))
        self.disparity_ = float(missed / (total or np.inf))
        copy_input_names(estimator, self)
        self.estimator_ = estimator
        self.embedding_ = self._mapped(Z)
        if self.disparity_ > _UNLIKE:
            warnings.warn(
                f"The columns leave {self.disparity_:.0%} of the reference unexplained, so the two "
                "do not describe the same thing. Check that the rows and the features match, use "
                "method='linear' or more components, or train the next step again.",
                AlignmentWarning,
                stacklevel=3,
            )
        if _has_a_reference(self.reference):
            warnings.warn(
                "The reference has a reference of its own, so a pickle holds a chain of earlier "
                "models and their training rows. Give the first model each time, or the array "
                "reference.transform(X).",
                AlignmentWarning,
                stacklevel=3,
            )
        return self._mapped(returned)

    def transform(self, X: Data) -> Any:
        """Embed any rows in the reference's columns.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rows, n_features)
            Rows to embed.

        Returns
        -------
        array of shape (n_rows, n_columns)
            The aligned embedding. It is lazy if the estimator's is.
        """
        check_is_fitted(self)
        return self._mapped(columns_as_array(self.estimator_.transform(X)))

    @_inner_has("score_samples")
    def score_samples(self, X: Data) -> Any:
        """Return the estimator's ``score_samples``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_rows, n_features)
            Rows to score.

        Returns
        -------
        array of shape (n_rows,)
            How well the training rows support each row.
        """
        check_is_fitted(self)
        return self.estimator_.score_samples(X)

    @_inner_has("inverse_transform")
    def inverse_transform(self, X: Data) -> Any:
        """Undo the map, and call the estimator's ``inverse_transform``.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_columns)
            Rows of the aligned embedding.

        Returns
        -------
        array of shape (n_rows, n_features)
            Rows of the input space.
        """
        Z = dense(read_embedding(X, self.get_feature_names_out()).X)
        inner = (Z - self.intercept_) @ np.linalg.pinv(self.components_)
        rows = self.estimator_.inverse_transform(inner.astype(np.result_type(Z.dtype, np.float32)))
        return like_frame(columns_as_array(rows), X, getattr(self, "feature_names_in_", None))

    def get_feature_names_out(self, input_features: Data = None) -> Array:
        """Return the names of the columns: the reference's, or else the estimator's.

        Parameters
        ----------
        input_features : array-like of str, default=None
            Passed on to the transformer that names the columns.

        Returns
        -------
        ndarray of str objects
            One name for each column.
        """
        check_is_fitted(self)
        width = len(self.intercept_)
        for source in (self.reference, self.estimator_):
            if hasattr(source, "get_feature_names_out"):
                names = source.get_feature_names_out(input_features)
            else:
                names = [name for name in getattr(source, "columns", ()) if isinstance(name, str)]
            if len(names) == width:
                return np.asarray(names, dtype=object)
        return np.array([f"alignedembedding{k}" for k in range(width)], dtype=object)

    def get_metadata_routing(self) -> MetadataRouter:
        """Return where the arguments of ``fit`` go: to the map, and to the estimator."""
        mapping = MethodMapping().add(caller="fit", callee="fit_transform")
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        return router.add(estimator=self.estimator, method_mapping=mapping)

    def _reference_columns(self, X: Data) -> Array:
        if self.reference is None:
            raise ValueError(
                "reference is None. Give a fitted transformer, or an array with a row for each "
                "training row. A first fit needs no alignment."
            )
        if not hasattr(self.reference, "fit"):
            return check_array(self.reference, dtype=float, input_name="reference")
        try:
            check_is_fitted(self.reference)
        except NotFittedError as error:
            raise NotFittedError(
                "reference is not fitted, perhaps because clone has reset it. Fit it, and wrap it "
                "in sklearn.frozen.FrozenEstimator."
            ) from error
        return np.asarray(columns_as_array(self.reference.transform(X)), dtype=float)

    def _require_shapes(self, own: tuple[int, ...], reference: tuple[int, ...]) -> None:
        if own[0] != reference[0]:
            raise ValueError(
                f"reference has {reference[0]:,} rows, and X has {own[0]:,}. An array needs one "
                "row for each training row. If those change, give a fitted transformer."
            )
        if own[1] != reference[1] and self.method == "orthogonal":
            raise ValueError(
                f"reference has {reference[1]} columns, and estimator gives {own[1]}. Set the same "
                "n_components, or use method='linear'."
            )

    def _mapped(self, Z: Any) -> Any:
        return (Z @ self.components_ + self.intercept_).astype(np.result_type(Z.dtype, np.float32))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        inner = get_tags(self.estimator)
        tags.input_tags = inner.input_tags
        tags.target_tags = inner.target_tags
        if inner.transformer_tags:
            tags.transformer_tags = inner.transformer_tags
        return tags


def _start_from(estimator: Any, target: Array) -> bool:
    """Let a layout, alone or at the end of a pipeline, start from the reference. Say if it does."""
    last = estimator[-1] if isinstance(estimator, Pipeline) else estimator
    has_start = isinstance(last, Embedding) and isinstance(getattr(last, "init", None), str)
    if is_started := has_start and last.n_components == target.shape[1]:
        last.set_params(init=target)
    return is_started


def _has_a_reference(estimator: Any) -> bool:
    """Whether an estimator, or any part of it, is aligned to a fitted model."""
    estimator = unfrozen(estimator)
    if isinstance(estimator, AlignedEmbedding):
        return hasattr(estimator.reference, "fit")
    return isinstance(estimator, BaseEstimator) and any(
        map(_has_a_reference, estimator.get_params().values())
    )
