"""A diffusion map that tunes itself."""

import warnings
from collections.abc import Callable
from copy import copy
from numbers import Integral
from typing import Any, Self

import numpy as np
from scipy.stats import rankdata
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone
from sklearn.model_selection import ParameterGrid
from sklearn.utils import Tags, check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from sklearn_tame._data.rows import Rows
from sklearn_tame._data.targets import read_y, require_length
from sklearn_tame._estimators.candidates import TIES, default_grid
from sklearn_tame._estimators.diffusion_map import TameDiffusionMap
from sklearn_tame._estimators.folds import SCORINGS, Folds
from sklearn_tame._estimators.inputs import read_training_rows
from sklearn_tame._estimators.trials import run_trials
from sklearn_tame._parameters import require_number, require_option
from sklearn_tame._persistence import StoredEstimator, public
from sklearn_tame._solvers.choice import require_compatible
from sklearn_tame._threads import blas
from sklearn_tame._typing import Array, Data


@public
class TameDiffusionMapCV(ClassNamePrefixFeaturesOutMixin, TransformerMixin, StoredEstimator):
    """A diffusion map that picks its kernel, width, time and columns inside ``fit``.

    It tries candidates on a sample of the rows, and fits the winner on all of them. Candidates
    that differ only in ``t`` or ``normalization`` share one eigenproblem, and those that differ
    in ``bandwidth_scale`` share one run of the bandwidth rule.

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
        - "auto": "labels" if ``fit`` is given y, and otherwise "neighbors".
        - A callable ``scorer(estimator, X, y)``, which is given held-out rows as an array.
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

    Attributes
    ----------
    best_params_ : dict
        The winner's settings: ``TameDiffusionMap(n_components, **best_params_)`` rebuilds it.
    best_estimator_ : TameDiffusionMap
        The winner, fitted on all rows.
    best_score_ : float
        Its score in the search.
    cv_results_ : dict
        For each candidate ``params``, ``param_<name>``, ``split<k>_test_score``,
        ``mean_test_score``, ``std_test_score`` and ``rank_test_score``.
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

    def fit(self, X: Data, y: Data | None = None, sample_weight: Data | None = None) -> Self:
        """Try the candidates, and fit the winner.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows, as for :meth:`TameDiffusionMap.fit`.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs), default=None
            Classes or numbers. They only choose among the candidates.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight counts as that many repeats of its row.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        self._forget_fit()
        scoring, base = self._scoring(y), self._base()
        rows = read_training_rows(self, X, sample_weight, base._kernel())
        grid, candidates = self._candidates(base, rows)
        y = None if y is None else require_length(read_y(y), rows.n_rows)
        with blas.limit(1):
            folds = Folds(base, rows, y, self.max_samples, scoring, self.cv)
            outcomes = np.array(
                [run_trials(candidates, *fold, base._workers) for fold in folds], dtype=float
            )
        results = _results(grid, outcomes[..., 0])
        for params, score in zip(grid, scores := results["mean_test_score"], strict=True):
            base._workers.say(f"{score:.3f} for {params}")
        best = self._winner(scores, outcomes[0, :, 1] * folds.are_in_sample, scoring)
        winner = candidates[best]
        findings = winner._fit_rows(winner._kernel(), rows)
        winner._take_input_names(self)
        self.cv_results_, self.best_score_ = results, float(scores[best])
        self.best_params_, self.best_estimator_ = dict(grid[best]), winner
        for warning in findings:
            warnings.warn(warning, stacklevel=2)
        return self

    def fit_transform(
        self, X: Data, y: Data | None = None, sample_weight: Data | None = None
    ) -> Any:
        """Fit, and return the embedding of the training rows. The arguments are :meth:`fit`'s."""
        return self.fit(X, y, sample_weight).best_estimator_._own_embedding()

    def transform(self, X: Data) -> Any:
        """Embed any rows with the winner: see :meth:`TameDiffusionMap.transform`."""
        return self._best._embed(self._best._read(X))

    @available_if(lambda self: self.metric != "precomputed")
    def inverse_transform(self, X: Data) -> Any:
        """Map back with the winner: see :meth:`TameDiffusionMap.inverse_transform`."""
        return self._best._invert(X, self.get_feature_names_out())

    def score_samples(self, X: Data) -> Any:
        """Say how typical each row is: see :meth:`TameDiffusionMap.score_samples`."""
        return self._best.score_samples(X)

    def score(self, X: Data, y: Any = None) -> float:
        """Return the winner's :meth:`TameDiffusionMap.score`, whatever ``scoring`` is."""
        return self._best.score(X)

    @property
    def embedding_(self) -> Any:
        """The winner's embedding of the training rows."""
        return self._best.embedding_

    @property
    def _best(self) -> TameDiffusionMap:
        check_is_fitted(self)
        return self.best_estimator_

    @property
    def _n_features_out(self) -> int:
        return self._best._n_features_out

    def _scoring(self, y: Data | None) -> str | Callable:
        require_option("scoring", self.scoring, ["auto", *SCORINGS], or_callable=True)
        if self.scoring == "labels" and y is None:
            raise ValueError("scoring='labels' requires y to be passed, but the target y is None.")
        if self.scoring == "auto":
            return "neighbors" if y is None else "labels"
        return self.scoring

    def _base(self) -> TameDiffusionMap:
        """Return the candidate that the others vary."""
        require_number("n_components", self.n_components, 1, integer=True)
        least = self.n_components + 1
        require_number("max_samples", self.max_samples, least, integer=True, otherwise=[None])
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = int(check_random_state(seed).randint(2**31 - 1))
        shared: dict[str, Any] = {
            "metric": self.metric,
            "n_jobs": self.n_jobs,
            "verbose": self.verbose,
        }
        base = TameDiffusionMap(self.n_components, random_state=seed, **shared)
        base._check_settings()
        return base

    def _candidates(
        self, base: TameDiffusionMap, rows: Rows
    ) -> tuple[list[dict[str, Any]], list[TameDiffusionMap]]:
        if self.param_grid is None:
            grid = default_grid(self.n_components, rows)
        elif not (grid := list(ParameterGrid(self.param_grid))):
            raise ValueError("param_grid has no candidates. Give None for the default ones.")
        if self.metric != "euclidean":
            grid = [{"metric": self.metric} | params for params in grid]
        candidates = [_varied(base, params) for params in grid]
        for candidate in candidates:
            candidate._check_settings()
            if candidate._kernel().is_precomputed != (self.metric == "precomputed"):
                raise ValueError(
                    "param_grid cannot change what X means. For distances, set "
                    "metric='precomputed' on TameDiffusionMapCV itself. For a precomputed kernel, "
                    "use GridSearchCV."
                )
            problem = candidate._problem(candidate._kernel(), candidate.alpha)
            require_compatible(problem, candidate.solver, rows)
        return grid, candidates

    def _winner(self, scores: Array, is_unsound: Array, scoring: str | Callable) -> int:
        if np.isnan(scores).all():
            raise ValueError("Every candidate scored NaN. Check the function given as scoring.")
        scores = np.where(np.isnan(scores), -np.inf, scores)
        if not is_unsound.all():
            scores = np.where(is_unsound, -np.inf, scores)
        if self.param_grid is None:
            scores[0] += TIES.get(scoring, 0.0) if isinstance(scoring, str) else 0.0
        return int(np.argmax(scores >= scores.max() - 1e-9))

    def __sklearn_is_fitted__(self) -> bool:
        return "best_estimator_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.sparse = not tags.input_tags.pairwise
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _varied(base: TameDiffusionMap, params: dict[str, Any]) -> TameDiffusionMap:
    """Return a candidate. Only one with nested settings, which change objects, gets copies."""
    direct = {name: value for name, value in params.items() if "__" not in name}
    candidate = copy(base).set_params(**direct)
    return (
        candidate
        if len(direct) == len(params)
        else clone(candidate).set_params(
            **{name: params[name] for name in params.keys() - direct.keys()}
        )
    )


def _results(grid: list[dict[str, Any]], scores: Array) -> dict[str, Any]:
    means, results = scores.mean(axis=0), dict[str, Any](params=grid)
    for name in sorted({name for params in grid for name in params}):
        results[f"param_{name}"] = [params.get(name) for params in grid]
    results |= {f"split{number}_test_score": fold for number, fold in enumerate(scores)}
    ranks = rankdata(-np.nan_to_num(means, nan=-np.inf), method="min").astype(int)
    return results | {
        "mean_test_score": means,
        "std_test_score": scores.std(axis=0),
        "rank_test_score": ranks,
    }
