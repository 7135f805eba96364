"""Laplacians, as D (I - P) for a walk P and a rate D."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator

from sklearn_tame._analysis.signals import Signal
from sklearn_tame._core.runtime.arrays import Array, dense, ratio
from sklearn_tame._core.runtime.threads import using, workers
from sklearn_tame._core.solvers.walk import Walk


class JumpRate(NamedTuple):
    """D(x): a constant factor, times the degree p(x) or not."""

    log_factor: float = 0.0
    with_degree: bool = False

    def __call__(self, log_degree: Array) -> Array:
        return np.exp(self.log_factor + np.where(self.with_degree, log_degree, 0))


def apply_laplacian(walk: Walk, rate: JumpRate, signal: Signal) -> Array:
    """Return D (f - P f) where the signal asks."""
    mean = walk.data.weights @ signal.training  # a large constant part would cost digits
    average, _, log_degree = walk.average(walk.restrict(signal.training - mean), signal.X)
    return rate(log_degree)[:, None] * (signal.at_X - mean - average)


class SelfAdjoint(LinearOperator):
    """An operator on the training rows that is self-adjoint in some weights, as a Laplacian is."""

    def __init__(self, multiply: Callable[[Array], Array], weights: Array) -> None:
        super().__init__(np.float64, (len(weights),) * 2)
        self._multiply = multiply
        self._workers = workers.get()
        self._weights = weights[:, None]

    def _matmat(self, F: Array) -> Array:
        if np.iscomplexobj(F):
            return self._matmat(F.real) + 1j * self._matmat(F.imag)
        with using(self._workers):
            return self._multiply(np.asarray(dense(F), dtype=float))

    def _rmatmat(self, F: Array) -> Array:
        if not self._weights.all():
            raise NotImplementedError("The transpose needs every row to have a positive weight.")
        return self._weights * self._matmat(F / self._weights)

    def _rmatvec(self, f: Array) -> Array:
        return self._rmatmat(f.reshape(-1, 1))


def walk_laplacian(walk: Walk, rate: JumpRate | None) -> SelfAdjoint:
    """Return D (I - P) on the training rows, or with no rate, I - D^-1/2 K D^-1/2."""
    weights = walk.data.weights
    if rate is not None and not rate.with_degree:
        weights = weights * np.exp(walk.row_log_degree)
    return SelfAdjoint(partial(_multiply, walk, rate), weights)


def _multiply(walk: Walk, rate: JumpRate | None, F: Array) -> Array:
    if rate is not None:
        return apply_laplacian(walk, rate, Signal(F, None, F, False))
    roots = np.exp(walk.row_log_degree / 2)[:, None]
    return F - roots * walk.average(over_root_degree(walk, F)).psi


def over_root_degree(walk: Walk, F: Array) -> Array:
    """Return F / sqrt(p) on the states. This turns the normalized kernel into the walk."""
    roots = np.exp(walk.row_log_degree / 2)
    return walk.restrict(ratio(F, (roots * (walk.inverse_index >= 0))[:, None]))
