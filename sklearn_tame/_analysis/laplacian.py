"""Laplacians, as D (I - P) for a walk P and a rate D."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator

from sklearn_tame._analysis.signals import Signal
from sklearn_tame._analysis.walks import Walk
from sklearn_tame._typing import Array


class Rate(NamedTuple):
    """D(x): a constant factor, times the degree p(x) or not."""

    log_factor: float = 0.0
    with_degree: bool = False

    def __call__(self, log_degree: Array) -> Array:
        return np.exp(self.log_factor + np.where(self.with_degree, log_degree, 0))


def apply_laplacian(walk: Walk, rate: Rate, signal: Signal) -> Array:
    """Return D (f - P f) where the signal asks."""
    mean = walk.data.weights @ signal.training  # a large constant part would cost digits
    average, _, log_degree = walk.average(walk.restrict(signal.training - mean), signal.X)
    return rate(log_degree)[:, None] * (signal.at_X - mean - average)


def walk_laplacian(walk: Walk, rate: Rate) -> LinearOperator:
    """Return D (I - P) on the training rows."""
    return _operator(
        walk,
        lambda F: apply_laplacian(walk, rate, Signal(F, None, F, False)),
        lambda: walk.data.weights * (1 if rate.with_degree else np.exp(walk.row_log_degree)),
    )


def graph_laplacian(walk: Walk, normalized: bool, total_weight: float) -> LinearOperator:
    """Return I - D^-1/2 K D^-1/2, or D - K."""
    if not normalized:
        return walk_laplacian(walk, Rate(np.log(total_weight), with_degree=True))
    roots = np.exp(walk.row_log_degree / 2)[:, None]
    return _operator(
        walk,
        lambda F: F - roots * walk.average(over_root_degree(walk, F)).psi,
        lambda: walk.data.weights,
    )


def over_root_degree(walk: Walk, F: Array) -> Array:
    """Return F / sqrt(p) on the states. This turns the normalized kernel into the walk."""
    roots = np.exp(walk.row_log_degree / 2)
    return walk.restrict(F / np.where((walk.place >= 0) & (roots > 0), roots, np.inf)[:, None])


def _operator(
    walk: Walk, multiply: Callable[[Array], Array], measure: Callable[[], Array]
) -> LinearOperator:
    """Wrap an operator that is self-adjoint in a measure, which gives its transpose."""
    size = len(walk.place)

    def forward(F: Array) -> Array:
        if np.iscomplexobj(F):
            return forward(F.real) + 1j * forward(F.imag)
        return multiply(np.asarray(F, dtype=np.float64).reshape(size, -1))

    def transposed(F: Array) -> Array:
        weights = measure()[:, None]
        if not weights.all():
            raise NotImplementedError("The transpose needs every sample_weight to be positive.")
        return weights * forward(F.reshape(size, -1) / weights)

    return LinearOperator(
        (size, size), forward, transposed, matmat=forward, rmatmat=transposed, dtype=np.float64
    )
