"""The heat equation du/dt = -D (u - P u), solved on the walk's states and extended to any row.

A row x outside the states receives heat and gives none, so that

    u(x) = exp(-D T) u0(x) + P[h(L) u0](x),   h(l) = D (exp(-l T) - exp(-D T)) / (D - l),

where L = D (I - P) acts on the states and D = D(x). The states themselves obey the same formula.
"""

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander
from scipy.special import exprel

from sklearn_tame._analysis.laplacian import JumpRate, over_root_degree
from sklearn_tame._analysis.signals import Signal
from sklearn_tame._core.linalg.lanczos import apply_functions
from sklearn_tame._core.runtime.arrays import Array, ratio
from sklearn_tame._core.solvers.walk import Walk

# By this time every mode that is not exactly constant has died.
_LONGEST_TIME = 1e18


def tame_heat(walk: Walk, signal: Signal, time: float) -> Array:
    """Return exp(-time (I - L)) u0, which is the walk's heat flow of u0 / sqrt(p)."""
    start = over_root_degree(walk, signal.training)
    received = _received(walk, JumpRate(), start, np.ones(1), time)[:, :, 0]
    average, _, log_degree = walk.average(received, signal.X)
    return np.exp(-time) * signal.at_X - np.expm1(-time) * np.exp(log_degree / 2)[:, None] * average


def walk_heat(walk: Walk, rate: JumpRate, u0: Array, time: float) -> Array:
    """Return exp(-time D (I - P)) u0 at the training rows."""
    if time == 0:
        return u0.copy()
    mean = walk.data.weights @ u0
    rates = rate(walk.row_log_degree if rate.with_degree else np.zeros(1))
    nodes, to_rows = _interpolation(np.log(np.maximum(rates, 1e-10 / time)), _tolerance(walk))
    received = _received(walk, rate, walk.restrict(u0 - mean), np.exp(nodes), time)
    average = walk.average(received.reshape(len(received), -1)).psi
    average = (average.reshape(len(u0), u0.shape[1], -1) * to_rows[:, None]).sum(axis=2)
    lost = -np.expm1(-np.minimum(time, _LONGEST_TIME / rates.max()) * rates)[:, None]
    return u0 + lost * (average + mean - u0)


def _tolerance(walk: Walk) -> float:
    return 1e-9 if walk.is_exact else 3e-4


def _interpolation(points: Array, tolerance: float) -> tuple[Array, Array]:
    """Return nodes, and the matrix that carries values from them to the points.

    As a function of ln D, h is analytic within pi / 2 of the real line, which sets the count.
    """
    middle = (points.max() + points.min()) / 2
    radius = np.ptp(points) / 2 + 1e-12
    degree = min(int(-np.log(tolerance) / np.arcsinh(np.pi / 2 / radius)), 200)
    nodes = chebpts1(degree + 1)
    to_points = chebvander((points - middle) / radius, degree) @ np.linalg.inv(
        chebvander(nodes, degree)
    )
    return middle + radius * nodes, to_points


def _received(walk: Walk, rate: JumpRate, start: Array, nodes: Array, time: float) -> Array:
    """Return h(L) start / (1 - exp(-D T)) on the states, for each D among the nodes."""
    alive = walk.weights * walk.degree > 0
    rates = rate(np.log(np.where(alive, walk.degree, 1))) * alive
    unit = rates.max()
    roots = np.sqrt(walk.weights * (alive if rate.with_degree else walk.degree))[:, None]
    inverse_roots = ratio(1, roots)
    rates = rates[:, None] / unit
    nodes = nodes / unit
    time = unit * min(time, _LONGEST_TIME / unit)

    def multiply(V: Array) -> Array:
        return rates * (V - roots * walk.step(inverse_roots * V))

    def functions(values: Array) -> Array:
        values = values[:, None]
        slower = np.minimum(values, nodes)
        gap = np.abs(values - nodes)
        return np.exp(-time * slower) * exprel(-time * gap) / exprel(-time * nodes)

    # The constant is known to stay, so it is kept out of the iteration.
    mean = (roots**2).T @ start / (roots**2).sum()
    moved = apply_functions(multiply, roots * (start - mean), functions, time, _tolerance(walk))
    return mean[:, :, None] + inverse_roots[:, :, None] * moved
