"""What the three transformers share: fit and transform."""

import os
import warnings
from abc import ABCMeta, abstractmethod
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_memory

from sklearn_tame._data.rows import Rows
from sklearn_tame._data.validation import is_out_of_core
from sklearn_tame._estimators.comparisons import Comparisons
from sklearn_tame._estimators.inputs import (
    read_training_rows,
)
from sklearn_tame._fitting.cache import cached_fit
from sklearn_tame._fitting.findings import (
    accuracy_warnings,
    spectrum_warnings,
)
from sklearn_tame._fitting.fit import Fit, Settings, require_solvable
from sklearn_tame._fitting.owners import outlier_warnings
from sklearn_tame._kernels.kernel import Kernel
from sklearn_tame._model import Readout
from sklearn_tame._parameters import require_flag, require_number, require_option
from sklearn_tame._solvers.choice import SOLVERS
from sklearn_tame._solvers.interface import Problem
from sklearn_tame._threads import blas
from sklearn_tame._typing import Array, Data


class EigenfunctionTransformer(TransformerMixin, Comparisons, metaclass=ABCMeta):
    """A transformer whose columns are eigenfunctions of a normalized kernel."""

    n_components: int | str | None
    select: str
    drop_first: bool
    solver: str
    memory: Any
    random_state: Any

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
        self._training = (rows.X, rows.weights)
        self._borrowed = is_out_of_core(rows.X)
        self._dropped = ()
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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
