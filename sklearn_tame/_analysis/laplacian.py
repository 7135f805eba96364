"""Laplacians, as D (I - P) for a walk P and a rate D."""

from typing import NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator

from sklearn_tame._analysis.signals import Signal
from sklearn_tame._core.runtime.arrays import Array, dense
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


class Laplacian(LinearOperator):
    """D (I - P) on the training rows, or with no rate, I - D^-1/2 K D^-1/2."""

    def __init__(self, walk: Walk, rate: JumpRate | None) -> None:
        super().__init__(np.float64, (len(walk.inverse_index),) * 2)
        self._walk, self._rate = walk, rate

    def _matmat(self, F: Array) -> Array:
        if np.iscomplexobj(F):
            return self._matmat(F.real) + 1j * self._matmat(F.imag)
        walk, F = self._walk, np.asarray(dense(F), dtype=np.float64)
        if self._rate is not None:
            return apply_laplacian(walk, self._rate, Signal(F, None, F, False))
        roots = np.exp(walk.row_log_degree / 2)[:, None]
        return F - roots * walk.average(over_root_degree(walk, F)).psi

    def _rmatmat(self, F: Array) -> Array:
        """Use the measure in which the operator is self-adjoint."""
        weights = self._walk.data.weights[:, None]
        if self._rate is not None and not self._rate.with_degree:
            weights = weights * np.exp(self._walk.row_log_degree)[:, None]
        if not weights.all():
            raise NotImplementedError("The transpose needs every sample_weight to be positive.")
        return weights * self._matmat(F / weights)

    def _rmatvec(self, f: Array) -> Array:
        return self._rmatmat(f.reshape(-1, 1))


def over_root_degree(walk: Walk, F: Array) -> Array:
    """Return F / sqrt(p) on the states. This turns the normalized kernel into the walk."""
    roots = np.exp(walk.row_log_degree / 2)
    return walk.restrict(
        F / np.where((walk.inverse_index >= 0) & (roots > 0), roots, np.inf)[:, None]
    )
