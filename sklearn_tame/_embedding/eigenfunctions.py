"""What the three transformers share: fit and transform."""

import os
import weakref
from abc import abstractmethod
from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted, check_memory

from sklearn_tame._analysis.checked_walk import checked_walk
from sklearn_tame._analysis.geodesics import Geodesics, ShortestPaths
from sklearn_tame._analysis.signals import Signal, read_signal
from sklearn_tame._core.data.inputs import read_training_rows
from sklearn_tame._core.data.rows import Rows, require_gathered
from sklearn_tame._core.graph.graph import without_rows
from sklearn_tame._core.kernels.kernel import Kernel
from sklearn_tame._core.runtime.arrays import Array, Data
from sklearn_tame._core.runtime.compiled import DENSE_ROWS
from sklearn_tame._core.runtime.parameters import (
    draw_seed,
    require_count,
    require_flag,
    require_number,
    require_option,
)
from sklearn_tame._core.runtime.threads import blas, lasting_threads
from sklearn_tame._core.solvers.choice import SOLVERS
from sklearn_tame._core.solvers.fitting.cache import Cache, SharedResults
from sklearn_tame._core.solvers.fitting.fit import Fit, Settings, fit, require_solvable
from sklearn_tame._core.solvers.fitting.localization import localization_warnings
from sklearn_tame._core.solvers.fitting.warnings import accuracy_warnings, spectrum_warnings
from sklearn_tame._core.solvers.interface import Diagnostics, Problem
from sklearn_tame._core.solvers.model import ColumnScaling, Model
from sklearn_tame._core.solvers.walk import Walk
from sklearn_tame._core.spectrum.fitted import Spectrum, embed
from sklearn_tame._embedding.base import Embedding


class EigenfunctionTransformer(Embedding):
    """A transformer whose columns are eigenfunctions of a normalized kernel."""

    n_components: int | str | None
    select: str
    drop_first: bool
    solver: str
    memory: Any
    random_state: Any
    tol: float
    _model: Model
    _readout: ColumnScaling
    _diagnostics: Diagnostics
    _of_each_row: ClassVar[tuple[str, ...]] = ("embedding_", "_training", "_sample", "_computed")
    _fitted: ClassVar = {"_model": Model, "_readout": ColumnScaling, "_diagnostics": Diagnostics}
    _last_attribute: ClassVar = "_readout"

    @abstractmethod
    def _kernel(self) -> Kernel:
        """Check the subclass's own settings, and return its kernel."""

    @abstractmethod
    def _settings(self, rows: Rows) -> Settings:
        """Return the eigenproblem to solve."""

    @abstractmethod
    def _set_attributes(self, found: Fit, eigenvalues: Array, rows: Rows) -> ColumnScaling:
        """Set the subclass's attributes from the columns' lambdas, and say how to read psi."""

    def fit(self, X: Data, y: Any = None, sample_weight: Data | None = None) -> Self:
        """Find the eigenfunctions.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Training rows. A large memory map or Dask array is read in chunks, and is not copied.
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
        self._forget_fit()
        self._check_settings()
        rows = read_training_rows(self, X, sample_weight, self._kernel())
        self._finish(rows, self._fit_rows(rows))
        return self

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
        rows = self._read(X)
        training = self._known_rows("score")
        paths = self._kept.once("paths", lambda: ShortestPaths(self._model.kernel, training))
        return Geodesics(paths, rows).score(self._embedder())

    def compact(self) -> Self:
        """Return a fitted copy that holds only what ``transform`` needs, and so is small to store.

        It still holds the centers of the kernel sums. After an exact fit, or with Voronoi cells,
        those are all distinct training rows. The "low_rank" solver keeps a few hundred to a few
        thousand of them. The "cells" solver and the weak form keep means of nearby rows, and a lone
        row is its own mean. So a compact model does not hide the data.

        Returns
        -------
        estimator
            The copy. It has no attribute with a value for each row, such as ``embedding_``, and its
            other methods raise a ``ValueError``.
        """
        check_is_fitted(self)
        kept = {name: part for name, part in vars(self).items() if name not in self._of_each_row}
        small = object.__new__(type(self))
        small.__dict__.update(kept, _is_compact=True)
        return small

    @property
    def _spectrum(self) -> Spectrum:
        check_is_fitted(self)
        parts = self._model, self._diagnostics, self._readout, self._at_training
        return Spectrum(*parts, self._kept)

    @property
    def _fitted_kernel(self) -> Kernel:
        return self._model.kernel

    def _embedder(self) -> Callable[..., Array]:
        return partial(embed, self._model, self._readout)

    def _embed(self, rows: Rows) -> Any:
        """Within a search, the candidates of one solution share its values at held-out rows."""
        shared = vars(self).get("_computed", {}).get("shared", lambda: None)()
        if shared is None or rows.is_lazy or rows.n_rows > DENSE_ROWS:
            return super()._embed(rows)
        model = self._model
        evaluate = partial(model.evaluate, rows.whole().X)
        psi, _, log_degree = Cache(shared)(model, rows, evaluate)
        return self._readout.columns(model, psi, log_degree).astype(rows.output_dtype)

    def _signal(self, method: str, name: str, f: Data | Callable, X: Data | None = None) -> Signal:
        """Read a method's argument that is a function, and the rows where a result is wanted."""
        new = None if X is None else require_gathered(self._read(X), method)
        return read_signal(name, f, self._kept.gathered(method), new)

    def _checked_walk(self, method: str, signal: Signal | None = None) -> Walk:
        """Return a walk whose steps are accurate for these functions, or for the fitted ones."""
        walks = self._spectrum.walks(method, fine=True)
        return checked_walk(self._model, walks, signal, self.tol)

    def _fit_rows(self, rows: Rows) -> list[Warning]:
        """Fit, and return what the user should be told."""
        self._check_settings()
        is_path = isinstance(self.memory, os.PathLike)
        memory = check_memory(os.fspath(self.memory) if is_path else self.memory)
        cache = Cache(self.__dict__.pop("_shared", None), memory)
        settings = self._settings(rows)
        kernel = settings.problem.kernel
        # A callable can read anything, so only all its values could show that it has not changed.
        if callable(kernel.function) or callable(kernel.metric.name):
            cache = Cache()
        with blas.limit(1), lasting_threads():
            if settings.problem.needs_graph:
                rows = rows.for_graph(settings.problem.seed)
            require_solvable(settings, rows)
            found, rows = self._solve(settings, rows, cache)
        self._store_fit(found, rows)
        if cache.shared is not None:  # weakly, so that it still dies with the search
            self._computed["shared"] = weakref.ref(cache.shared)
        return [
            *accuracy_warnings(self._model, self._diagnostics, self.tol),
            *spectrum_warnings(self._model, self._diagnostics),
            *localization_warnings(*found.localized, int(not self.drop_first)),
        ]

    def _solve(self, settings: Settings, rows: Rows, cache: Cache) -> tuple[Fit, Rows]:
        """Return the solution, and the rows with the weights that it gave them."""
        return cache(settings, rows, partial(fit, settings, rows, cache)), rows

    def _store_fit(self, found: Fit, rows: Rows) -> None:
        """Set the fitted attributes. The solution's psi becomes ``embedding_``."""
        model = found.solution.model
        diagnostics = found.solution.diagnostics
        self._model = model
        self._diagnostics = diagnostics
        rows = without_rows(rows, found.width.strays)
        self.solver_ = diagnostics.solver
        self.strays_ = np.array(sorted(found.width.strays), dtype=np.intp)
        self.n_samples_fit_ = rows.n_positive
        self.approximation_error_ = diagnostics.error
        self.n_connected_components_ = diagnostics.n_pieces
        self.bandwidth_ = model.bandwidth
        columns = slice(int(self.drop_first), None)
        eigenvalues = np.r_[1.0, model.eigenvalues][columns]
        self.selected_ = np.r_[-1, found.selected][columns]
        self.participation_ = diagnostics.participation[columns]
        self._keep(rows, len(eigenvalues))
        self._readout = self._set_attributes(found, eigenvalues, rows)
        psi = found.solution.psi
        log_degree = found.solution.log_degree
        # Beside a neighbor graph psi takes little room, and to find it again would take a search.
        if (matrix := found.solution.matrix) is not None:
            self._computed |= {"matrix": matrix, "psi": copy(psi)}
        if psi is None or log_degree is None:
            self.embedding_ = self._embed(rows)
        else:
            self.embedding_ = self._readout.columns(model, psi, log_degree)

    def _check_settings(self) -> None:
        require_count("n_components", self.n_components, 1, None, "auto")
        require_option("select", self.select, ["auto", "leading", "independent"])
        if (self.n_components, self.select) in [("auto", "leading"), (None, "independent")]:
            raise ValueError(
                f"n_components={self.n_components!r} cannot be combined with select="
                f"{self.select!r}. n_components='auto' with select='independent' keeps the "
                "independent pairs, and n_components=None with select='leading' keeps all."
            )
        require_flag("drop_first", self.drop_first)
        require_option("solver", self.solver, ["auto", *SOLVERS])
        require_number("tol", self.tol, 0, exclusive=True)

    @property
    def _selection(self) -> str:
        by_count: dict[Any, str] = {"auto": "only independent", None: "leading"}
        return by_count.get(self.n_components, self.select)

    def _problem(self, kernel: Kernel, alpha: float) -> Problem:
        # "auto" asks for at least one pair.
        count = 2 - self.drop_first if self.n_components == "auto" else self.n_components
        n_pairs = None if count is None else int(count) - (not self.drop_first)
        return Problem(kernel, float(alpha), n_pairs, float(self.tol), draw_seed(self.random_state))

    def __sklearn_clone__(self) -> Self:
        """A search clones its estimator once, and that copy for each fit. Those share results."""
        shared = vars(self).get("_shared") or SharedResults()
        shared.n_clones += 1
        twin = super().__sklearn_clone__()
        vars(twin).update(_shared=shared)
        return twin

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        state.pop("_shared", None)
        return state
