"""What a fitted transformer holds, how its methods reach it, and what a pickle keeps."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import numpy as np
from sklearn.utils.validation import check_is_fitted

from sklearn_tame._analysis.checked_walk import checked_walk
from sklearn_tame._analysis.signals import Signal
from sklearn_tame._data.rows import Rows
from sklearn_tame._data.validation import is_dask
from sklearn_tame._estimators.inputs import (
    make_rows,
    read_new_rows,
)
from sklearn_tame._fitting.findings import (
    isolated_rows_warning,
)
from sklearn_tame._model import Model, Readout
from sklearn_tame._persistence import StoredEstimator
from sklearn_tame._solvers.choice import walks
from sklearn_tame._solvers.interface import Diagnostics
from sklearn_tame._solvers.walk import Walk
from sklearn_tame._threads import Workers
from sklearn_tame._typing import Array, Data, Matrix


def embed(model: Model, readout: Readout, X: Matrix, workers: Workers) -> Array:
    psi, _, log_degree = model.evaluate(X, workers)
    if np.isneginf(log_degree).any():
        warnings.warn(isolated_rows_warning(), stacklevel=2)
    return readout.columns(model, psi, log_degree)


class FittedState(StoredEstimator):
    tol: float
    n_jobs: int | None
    verbose: int
    solver_: str
    embedding_: Any
    _model: Model
    _readout: Readout
    _diagnostics: Diagnostics
    _training: tuple[Data, Data] | None  # X and the weights, unless a pickle has dropped them
    _borrowed: bool  # X is a memory map or a Dask array
    _dropped: tuple[str, ...]  # the lazy attributes that a pickle has dropped
    _n_features_out: int
    _fitted: ClassVar = {
        "_model": Model,
        "_readout": Readout,
        "_diagnostics": Diagnostics,
        **dict.fromkeys(["_training", "_borrowed", "_dropped", "_n_features_out", "_lazy"]),
    }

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


def _require_gathered(rows: Rows, method: str) -> Rows:
    if rows.is_lazy:
        raise ValueError(
            f"{method} needs all the data in one place, and was given, or fitted on, a Dask array. "
            "Use an array in memory or a memory map."
        )
    return rows
