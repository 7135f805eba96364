"""A diffusion map that tunes itself."""

from collections.abc import Callable
from copy import copy, deepcopy
from functools import wraps
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import get_config
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.model_selection import ParameterGrid
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from sklearn_tame._core.data.inputs import (
    read_new_rows,
    read_training_rows,
    require_column_order,
)
from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.data.targets import Targets, read_targets, require_target_settings
from sklearn_tame._core.runtime.arrays import Data
from sklearn_tame._core.runtime.parameters import (
    draw_seed,
    require_count,
    require_flag,
    require_option,
)
from sklearn_tame._core.runtime.threads import blas, say
from sklearn_tame._core.solvers.choice import require_compatible
from sklearn_tame._core.storage.persistence import StoredEstimator
from sklearn_tame._embedding.basis import (
    SelfTuning,
    columns_of,
    eigenproblem_of,
    finish_fit,
    fit_basis,
    fitted_kernel,
    kernel_of,
)
from sklearn_tame._embedding.diffusion_map import TameDiffusionMap
from sklearn_tame._embedding.docstrings import with_shared_docs
from sklearn_tame._tuning.candidates import TIES, default_grid
from sklearn_tame._tuning.evaluation import evaluate
from sklearn_tame._tuning.folds import SCORINGS, FitArguments, Folds
from sklearn_tame._tuning.results import failure_warnings, tabulate

# Fewer labels than this choose worse than the rows alone do.
_FEWEST_LABELS = 30


def _of_winner(method: Callable) -> Any:
    """Return a method that calls the winner's, with the same arguments and docstring."""

    @wraps(method)
    def call(self: Any, *args: Any, **kwargs: Any) -> Any:
        return method(self._best, *args, **kwargs)

    return call


@with_shared_docs
class TameDiffusionMapCV(
    SelfTuning, ClassNamePrefixFeaturesOutMixin, TransformerMixin, StoredEstimator
):
    """A diffusion map that picks its kernel, width, time and columns inside ``fit``.

    It tries candidates on a sample of the rows, and fits the winner on all of them. Candidates
    that differ only in ``t`` or ``normalization`` share one eigenproblem, and those that differ
    in ``bandwidth_scale`` share one run of the bandwidth rule. It offers every method of the
    winner.

    Parameters
    ----------
    n_components : int, default=2
        The number of columns.
    param_grid : dict or list of dicts, default=None
        Settings of :class:`TameDiffusionMap`, as for ``GridSearchCV``. The best score wins. None
        tries the default Gaussian, an exponential kernel, neighbor kernels and independent
        coordinates. The default then wins unless another beats it by more than noise.
    metric : str or callable, default="euclidean"
        Any scikit-learn metric, or "precomputed" for dense distances.
    scoring : {"auto", "neighbors", "labels", "geodesic"} or callable, default="auto"
        - "neighbors": the share of a row's 5 nearest in the embedding that are among its 30
          nearest in the data.
        - "labels": the R^2 with which a row's 8 nearest in the embedding predict y. Classes count
          as indicator columns.
        - "geodesic": :meth:`TameDiffusionMap.score`.
        - "auto": "labels" if ``fit`` is given at least 30 labels, and otherwise "neighbors".
        - A callable ``scorer(estimator, X, y)``, which is given held-out rows as an array, and
          their ``sample_weight`` if ``fit`` has any. Under metadata routing it must request that.
    cv : int, splitter or iterable, default=None
        The folds. A number gives shuffled ones. None fits each candidate once and scores each row
        against the others, passing over kernels too narrow to embed new rows. For a callable
        ``scoring``, None means 3.
    max_samples : int or None, default=2000
        The most rows that the search reads. None reads all.
    n_jobs : int, default=None
        The number of threads. None takes as many as BLAS may use.
    random_state : int, RandomState or None, default=0
        Seeds the sample, the folds and the fits.
    verbose : int, default=0
        1 shows progress, and each candidate's score.
    <target parameters>
    rescale : bool, default=True
        As for :class:`TameDiffusionMap`.
    error_score : float or "raise", default=np.nan
        The score of a candidate that fails, with a ``FitFailedWarning``, as in ``GridSearchCV``.

    Attributes
    ----------
    best_params_ : dict
        The winner's settings. ``TameDiffusionMap(n_components).set_params(**best_params_)``
        rebuilds it.
    best_index_ : int
        The winner's position in ``cv_results_``.
    best_estimator_ : TameDiffusionMap
        The winner, fitted on all rows.
    best_score_ : float
        Its score in the search.
    cv_results_ : dict
        For each candidate ``params``, ``param_<name>``, ``split<k>_test_score``,
        ``mean_test_score``, ``std_test_score`` and ``rank_test_score``. The winner has rank 1.
        A candidate ranks below the others if it falls into pieces, or if its first column lives
        on a few rows.
    scale_ : float
        The winner's factor on all columns.
    target_type_ : str or None
        How y was read, or None if it was not.
    n_features_in_ : int
        The number of features seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if they were all strings.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn_tame import TameDiffusionMapCV
    >>> X, _ = load_digits(return_X_y=True)
    >>> search = TameDiffusionMapCV().fit(X[:1000])
    >>> search.best_params_["kernel"]
    'nearest_neighbors'
    >>> search.transform(X[1000:]).shape
    (797, 2)
    """

    __metadata_request__fit: ClassVar = {"groups": True}
    _last_attribute: ClassVar = "best_estimator_"

    def __init__(
        self,
        n_components: int = 2,
        *,
        param_grid: dict[str, Any] | list[dict[str, Any]] | None = None,
        metric: str | Callable = "euclidean",
        scoring: str | Callable = "auto",
        cv: Any = None,
        max_samples: int | None = 2000,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int = 0,
        unlabeled: Any = "auto",
        target_type: str = "auto",
        rescale: bool = True,
        error_score: float | str = np.nan,
    ) -> None:
        self.n_components = n_components
        self.param_grid = param_grid
        self.metric = metric
        self.scoring = scoring
        self.cv = cv
        self.max_samples = max_samples
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose
        self.unlabeled = unlabeled
        self.target_type = target_type
        self.rescale = rescale
        self.error_score = error_score

    def fit(
        self,
        X: Data,
        y: Data | None = None,
        sample_weight: Data | None = None,
        groups: Data | None = None,
    ) -> Self:
        """Try the candidates, and fit the winner.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows, as for :meth:`TameDiffusionMap.fit`.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs), default=None
            Classes or numbers, which only choose among the candidates.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight counts as that many repeats of its row.
        groups : array-like of shape (n_samples,), default=None
            Passed to ``cv``. If that is None or a number, each group stays in one fold.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._forget_fit()
        rows = read_training_rows(self, X, sample_weight, kernel_of(self._base()))
        given = FitArguments(X, y, groups, self._score_params(rows))
        found = self._fit_rows(rows, given)
        finish_fit(self, rows, found)
        return self

    def fit_transform(
        self,
        X: Data,
        y: Data | None = None,
        sample_weight: Data | None = None,
        groups: Data | None = None,
    ) -> Any:
        """Fit, and return the embedding of the training rows. The arguments are :meth:`fit`'s."""
        return columns_of(self.fit(X, y, sample_weight, groups))

    def transform(self, X: Data) -> Any:
        """Embed any rows with the winner: see :meth:`TameDiffusionMap.transform`."""
        return columns_of(self, read_new_rows(self, X, fitted_kernel(self._best)))

    @available_if(lambda self: self.metric != "precomputed")
    def inverse_transform(self, X: Data) -> Any:
        """Map back with the winner: see :meth:`TameDiffusionMap.inverse_transform`."""
        require_column_order(X, self.get_feature_names_out())
        return self._best.inverse_transform(X)

    score = _of_winner(TameDiffusionMap.score)
    compact = _of_winner(TameDiffusionMap.compact)
    score_samples = _of_winner(TameDiffusionMap.score_samples)
    pseudotime = _of_winner(TameDiffusionMap.pseudotime)
    heat = _of_winner(TameDiffusionMap.heat)
    error_bounds = _of_winner(TameDiffusionMap.error_bounds)
    neighbor_graph = _of_winner(TameDiffusionMap.neighbor_graph)
    normalized_kernel = _of_winner(TameDiffusionMap.normalized_kernel)
    diffusion_kernel = _of_winner(TameDiffusionMap.diffusion_kernel)
    diffusion_distance = _of_winner(TameDiffusionMap.diffusion_distance)

    @property
    def embedding_(self) -> Any:
        """The winner's embedding of the training rows."""
        return self._best.embedding_

    @property
    def scale_(self) -> float:
        """The winner's factor on all columns."""
        return self._best.scale_

    @property
    def _best(self) -> TameDiffusionMap:
        check_is_fitted(self)
        return self.best_estimator_

    @property
    def _n_features_out(self) -> int:
        return len(self._best.eigenvalues_)

    def _score_params(self, rows: Rows) -> dict[str, Any]:
        """Return the weights for a callable ``scoring``, unless metadata routing says otherwise."""
        if rows.weights is None or not callable(self.scoring):
            return {}
        is_routed = get_config()["enable_metadata_routing"]
        if is_routed and not get_routing_for_object(self.scoring).consumes(
            "score", ["sample_weight"]
        ):
            return {}
        return {"sample_weight": rows.weights}

    def _fit_rows(self, rows: Rows, given: FitArguments | None = None) -> list[Warning]:
        given = given or FitArguments(rows.X)
        base = self._base()
        scoring, targets = self._scoring(given.y, rows)
        self.target_type_ = targets and targets.kind
        grid, candidates = self._candidates(base, rows)
        with blas.limit(1):
            folds = Folds(base, rows, given, targets, self.max_samples, scoring, self.cv)
            outcomes = [evaluate(candidates, *fold, self.error_score) for fold in folds]
        found = list(failure_warnings(grid, outcomes))
        is_default = self.param_grid is None and isinstance(scoring, str)
        results = tabulate(
            grid, outcomes, TIES[str(scoring)] if is_default else 0.0, folds.are_in_sample
        )
        for params, score in zip(grid, scores := results["mean_test_score"], strict=True):
            say(f"{score:.3f} for {params}")
        best = int(results["rank_test_score"].argmin())
        found += fit_basis(candidates[best], rows, self)
        self.cv_results_ = results
        self.best_score_ = float(scores[best])
        self.best_index_ = best
        self.best_params_ = dict(grid[best])
        self.best_estimator_ = candidates[best]
        return found

    def _scoring(self, y: Data | None, rows: Rows) -> tuple[str | Callable, Targets | None]:
        require_target_settings(self.unlabeled, self.target_type)
        require_option("scoring", self.scoring, ["auto", *SCORINGS], or_callable=True)
        if not isinstance(self.error_score, Real):
            require_option("error_score", self.error_score, ["raise"])
        if self.scoring == "labels" and y is None:
            raise ValueError("scoring='labels' requires y to be passed, but the target y is None.")
        if self.scoring not in ("auto", "labels"):
            return self.scoring, None
        if y is not None:
            targets = read_targets(y, self.unlabeled, self.target_type, rows)
            is_scarce = len(targets.numbers) < min(_FEWEST_LABELS, rows.n_positive)
            if self.scoring == "labels" or (np.ptp(targets.matrix, axis=0).any() and not is_scarce):
                return "labels", targets
        return "neighbors", None

    def _base(self) -> TameDiffusionMap:
        """Return the candidate that the others vary."""
        require_count("n_components", self.n_components, 1)
        least = self.n_components + 1
        require_count("max_samples", self.max_samples, least, None)
        seed = (
            self.random_state
            if isinstance(self.random_state, Integral)
            else draw_seed(self.random_state)
        )
        return TameDiffusionMap(
            self.n_components,
            metric=self.metric,
            n_jobs=self.n_jobs,
            random_state=seed,
            verbose=self.verbose,
        )

    def _candidates(
        self, base: TameDiffusionMap, rows: Rows
    ) -> tuple[list[dict[str, Any]], list[TameDiffusionMap]]:
        if self.param_grid is None:
            grid = default_grid(self.n_components, rows)
        elif not (grid := list(ParameterGrid(self.param_grid))):
            raise ValueError("param_grid has no candidates. Give None for the default ones.")
        if self.metric != "euclidean":
            grid = [{"metric": self.metric} | params for params in grid]
        require_flag("rescale", self.rescale)
        if not self.rescale:
            grid = [{"rescale": False} | params for params in grid]
        candidates = [_varied(base, params) for params in grid]
        for candidate in candidates:
            if ("precomputed" in (candidate.kernel, candidate.metric)) != (
                self.metric == "precomputed"
            ):
                raise ValueError(
                    "param_grid cannot change what X means. For distances, set "
                    "metric='precomputed' on TameDiffusionMapCV itself. For a precomputed kernel, "
                    "use GridSearchCV."
                )
            if rows.is_lazy:  # a sample in memory would not show that the winner cannot be fitted
                require_compatible(eigenproblem_of(candidate, rows).problem, candidate.solver, rows)
        return grid, candidates

    def __sklearn_tags__(self) -> Tags:
        tags = get_tags(TameDiffusionMap(metric=self.metric))
        tags.input_tags.sparse = not tags.input_tags.pairwise
        return tags


def _varied(base: TameDiffusionMap, params: dict[str, Any]) -> TameDiffusionMap:
    """Return a candidate. Only one with nested settings, which change objects, gets copies."""
    is_nested = any("__" in name for name in params)
    return copy(base).set_params(**deepcopy(params) if is_nested else params)
