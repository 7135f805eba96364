"""What the three transformers share: fit, transform, score and pickling."""

import os
import warnings
from abc import ABCMeta, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, check_memory

from sklearn_tame._analysis.checked_walk import checked_walk
from sklearn_tame._analysis.preimage import MOST_ROWS, Preimage
from sklearn_tame._analysis.score import Geodesics
from sklearn_tame._analysis.signals import Signal
from sklearn_tame._analysis.support import Support
from sklearn_tame._data.rows import Rows
from sklearn_tame._data.validation import is_dask, is_out_of_core
from sklearn_tame._estimators.inputs import (
    like_frame,
    make_rows,
    read_embedding,
    read_new_rows,
    read_training_rows,
)
from sklearn_tame._fitting.cache import cached_fit
from sklearn_tame._fitting.findings import (
    accuracy_warnings,
    isolated_rows_warning,
    spectrum_warnings,
)
from sklearn_tame._fitting.fit import Fit, Settings, require_solvable
from sklearn_tame._fitting.owners import outlier_warnings
from sklearn_tame._kernels.kernel import Kernel
from sklearn_tame._model import Model, Readout
from sklearn_tame._parameters import require_flag, require_number, require_option
from sklearn_tame._persistence import StoredEstimator
from sklearn_tame._solvers.choice import SOLVERS, walks
from sklearn_tame._solvers.interface import Diagnostics, Problem
from sklearn_tame._solvers.walk import Walk
from sklearn_tame._threads import Workers, blas
from sklearn_tame._typing import Array, Data, Matrix

# Of a Dask array, inverse_transform gathers at least this many rows, however wide they are.
_GATHERED = 10_000


def embed(model: Model, readout: Readout, X: Matrix, workers: Workers) -> Array:
    psi, _, log_degree = model.evaluate(X, workers)
    if np.isneginf(log_degree).any():
        warnings.warn(isolated_rows_warning(), stacklevel=2)
    return readout.columns(model, psi, log_degree)


def _reads_features(estimator: Any) -> bool:
    if "precomputed" in (getattr(estimator, "kernel", None), getattr(estimator, "metric", None)):
        raise AttributeError("Precomputed input has no features to map back to.")
    return True


class EigenfunctionTransformer(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, StoredEstimator, metaclass=ABCMeta
):
    """A transformer whose columns are eigenfunctions of a normalized kernel."""

    n_components: int | str | None
    select: str
    drop_first: bool
    solver: str
    tol: float
    memory: Any
    n_jobs: int | None
    random_state: Any
    verbose: int
    _fitted: ClassVar = {
        "_model": Model,
        "_readout": Readout,
        "_diagnostics": Diagnostics,
        **dict.fromkeys(["_training", "_borrowed", "_dropped", "_n_features_out", "_lazy"]),
    }

    @abstractmethod
    def _kernel(self) -> Kernel:
        """Check the subclass's own settings, and return its kernel."""

    @abstractmethod
    def _settings(self, kernel: Kernel, rows: Rows) -> Settings:
        """Return the eigenproblem to solve."""

    @abstractmethod
    def _name_results(self, found: Fit, eigenvalues: Array, rows: Rows) -> Readout:
        """Set the subclass's attributes from the columns' lambdas, and say how to read psi."""

    def fit(self, X: Data, y: Any = None, sample_weight: Data | None = None) -> Self:
        """Find the eigenfunctions.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows. A memory map or a Dask array is read in chunks, and is not copied.
            Precomputed input has shape (n_samples, n_samples).
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight counts as that many repeats of its row.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        for warning in self._fit(X, sample_weight):
            warnings.warn(warning, stacklevel=2)
        return self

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
        return self.fit(X, sample_weight=sample_weight)._own_embedding()

    def transform(self, X: Data) -> Any:
        """Evaluate the eigenfunctions at any rows.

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

    def _fit(self, X: Data, sample_weight: Data | None) -> list[Warning]:
        """Fit, and return what the user should be told."""
        self._forget_fit()
        self._check_settings()
        kernel = self._kernel()
        return self._fit_rows(kernel, read_training_rows(self, X, sample_weight, kernel))

    def _fit_rows(self, kernel: Kernel, rows: Rows) -> list[Warning]:
        is_path, workers = isinstance(self.memory, os.PathLike), self._workers
        memory = check_memory(os.fspath(self.memory) if is_path else self.memory)
        with blas.limit(1):
            settings = self._full_settings(kernel, rows)
            require_solvable(settings, rows, workers)
            found = cached_fit(settings, rows, memory, workers)
        outliers = list(outlier_warnings(found.solution, rows, int(not self.drop_first), workers))
        self._adopt(found, rows)
        return [
            *accuracy_warnings(self._model, self._diagnostics, self.tol),
            *spectrum_warnings(self._model, self._diagnostics),
            *outliers,
        ]

    def _adopt(self, found: Fit, rows: Rows) -> None:
        """Set the fitted attributes. The solution's psi becomes ``embedding_``."""
        model, diagnostics = found.solution.model, found.solution.diagnostics
        self._model, self._diagnostics = model, diagnostics
        self._training: tuple[Data, Data] | None = (rows.X, rows.weights)
        self._borrowed = is_out_of_core(rows.X)
        self._dropped: tuple[str, ...] = ()
        self.solver_ = diagnostics.solver
        self.approximation_error_ = diagnostics.error
        self.n_connected_components_ = diagnostics.n_pieces
        self.bandwidth_ = model.bandwidth
        columns = slice(int(self.drop_first), None)
        eigenvalues = np.r_[1.0, model.eigenvalues][columns]
        self.selected_ = np.r_[-1, found.selected][columns]
        self.participation_ = diagnostics.participation[columns]
        self._n_features_out = len(eigenvalues)
        self._readout = self._name_results(found, eigenvalues, rows)
        psi, log_degree = found.solution.psi, found.solution.log_degree
        if psi is None or log_degree is None:
            self.embedding_ = self._embed(rows)
        else:
            self.embedding_ = self._readout.columns(model, psi, log_degree)

    def _own_embedding(self) -> Any:
        """Return ``embedding_``, as a copy unless the data are too large to hold."""
        return self.embedding_ if self._borrowed else self.embedding_.copy()

    def _check_settings(self) -> None:
        require_number("n_components", self.n_components, 1, integer=True, otherwise=[None, "auto"])
        require_option("select", self.select, ["leading", "independent"])
        if (self.n_components, self.select) in [("auto", "leading"), (None, "independent")]:
            raise ValueError(
                f"n_components={self.n_components!r} cannot be combined with select="
                f"{self.select!r}. n_components='auto' with select='independent' keeps the "
                "independent pairs, and n_components=None with select='leading' keeps all."
            )
        require_flag("drop_first", self.drop_first)
        require_option("solver", self.solver, ["auto", *SOLVERS])
        require_number("tol", self.tol, 0, exclusive=True)
        require_number("n_jobs", self.n_jobs, -np.inf, integer=True, otherwise=[None])
        if not isinstance(self.verbose, bool):
            require_number("verbose", self.verbose, 0, integer=True)

    def _full_settings(self, kernel: Kernel, rows: Rows) -> Settings:
        select = "auto" if self.n_components == "auto" else self.select
        return replace(self._settings(kernel, rows), select=select)

    def _problem(self, kernel: Kernel, alpha: float) -> Problem:
        # "auto" asks for at least one pair.
        count = 2 - self.drop_first if self.n_components == "auto" else self.n_components
        n_pairs = None if count is None else int(count) - (not self.drop_first)
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        return Problem(kernel, float(alpha), n_pairs, float(self.tol), seed)

    @property
    def _workers(self) -> Workers:
        return Workers.from_n_jobs(self.n_jobs, self.verbose)

    def _read(self, X: Data) -> Rows:
        check_is_fitted(self)
        return read_new_rows(self, X, self._model.kernel)

    def _read_whole(self, X: Data, method: str) -> Rows:
        return _require_gathered(self._read(X), method)

    def _embed(self, rows: Rows) -> Any:
        function = partial(embed, self._model, self._readout)
        return rows.map(function, self._n_features_out, self._workers)

    def _psi(self, rows: Rows | None = None) -> Any:
        """Return the non-trivial psi at some rows, or at the training rows."""
        first, scales = int(self._readout.with_trivial), self._readout.scales
        if rows is None and not self._readout.symmetric and scales.min() > 1e-6:
            return self.embedding_[:, first:] / scales[first:].astype(self.embedding_.dtype)
        rows = rows or self._training_rows("This method", gathered=False)
        count = len(self._model.eigenvalues)
        function = partial(embed, self._model, Readout(np.ones(count), False, False))
        return rows.map(function, count, self._workers)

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

    def _once(self, name: str, build: Callable[[], Any]) -> Any:
        """Return what a method needs, built on its first call. A pickle leaves it out."""
        built = self.__dict__.setdefault("_lazy", {})
        if name not in built:
            built[name] = build()
        return built[name]

    def _training_rows(self, method: str, gathered: bool = True) -> Rows:
        check_is_fitted(self)
        if self._training is None:
            raise ValueError(
                f"{method} needs the training rows. They were a memory map or a Dask array, "
                "which a pickle does not keep. Fit again to use it; transform works as it is."
            )
        rows = make_rows(*self._training)
        return _require_gathered(rows, method) if gathered else rows

    def _walk(self, method: str) -> Walk:
        """Return the walk that is as accurate as the fit."""
        rows = self._training_rows(method)
        return next(walks(self._model, self.solver_, rows, self._workers, fine=False))

    def _checked_walk(self, method: str, signal: Signal | None = None) -> Walk:
        """Return a walk whose steps are accurate for these functions, or for the fitted ones."""
        rows = self._training_rows(method)
        finer = walks(self._model, self.solver_, rows, self._workers, fine=True)
        return checked_walk(self._model, finer, signal, self.tol)

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        state.pop("_lazy", None)
        if state.get("_borrowed"):
            lazy = tuple(name for name, value in state.items() if is_dask(value))
            state = {name: value for name, value in state.items() if name not in lazy}
            state.update(_training=None, _dropped=state["_dropped"] + lazy)
        return state

    def __getattr__(self, name: str) -> Any:
        if name in vars(self).get("_dropped", ()):
            raise AttributeError(
                f"{name} was a lazy Dask array, which a pickle does not keep. Call transform on "
                "the training rows, or fit again."
            )
        return object.__getattribute__(self, name)

    def __sklearn_is_fitted__(self) -> bool:
        return "_readout" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _require_gathered(rows: Rows, method: str) -> Rows:
    if rows.is_lazy:
        raise ValueError(
            f"{method} needs all the data in one place, and was given, or fitted on, a Dask array. "
            "Use an array in memory or a memory map."
        )
    return rows
