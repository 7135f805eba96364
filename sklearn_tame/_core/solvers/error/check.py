"""The last pass of an approximate solver: embed every row, and measure the error."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import add
from typing import NamedTuple

import numpy as np

from sklearn_tame._core.data.rows import Chunk, Rows
from sklearn_tame._core.kernels.operators.choice import bind_points
from sklearn_tame._core.kernels.operators.interface import Precision
from sklearn_tame._core.kernels.operators.tiled import TiledKernel
from sklearn_tame._core.linalg.dense import signs
from sklearn_tame._core.linalg.pieces import EDGE_ROUNDING
from sklearn_tame._core.runtime.arrays import TINY, Array, Matrix, derived_seed, take_rows
from sklearn_tame._core.runtime.threads import thread_reduce
from sklearn_tame._core.solvers.error.defects import (
    CheckSums,
    Defects,
    RowSums,
    row_sums,
    with_constant,
)
from sklearn_tame._core.solvers.error.estimate import estimate_error
from sklearn_tame._core.solvers.interface import (
    Diagnostics,
    Problem,
    Solution,
    participation,
    phi_moments,
)
from sklearn_tame._core.solvers.model import Model, Values, reciprocals
from sklearn_tame._core.solvers.walk import density_correction

# Enough check rows to estimate an error to about a tenth.
N_CHECK_ROWS = 512
# From this many rows on, single precision is used if its rounding stays below this share of tol.
_MANY_ROWS = 8000
_SINGLE_ROUNDING = 1e-7
_OF_TOL = 0.05


class CheckRows(NamedTuple):
    """Training rows, drawn more often where the approximation is more likely to be wrong."""

    X: Matrix
    weights: Array  # of all the rows that each stands for
    own_weights: Array


def draw_check_rows(
    X: Matrix, weights: Array, own_weights: Array, importance: Array, seed: int
) -> CheckRows:
    """Draw from candidates that between them stand for all rows, by systematic sampling."""
    chances = np.minimum(1, N_CHECK_ROWS * importance / importance.sum())
    offset = np.random.default_rng(derived_seed(seed, "probes")).random()
    drawn = np.flatnonzero(np.diff(np.floor(np.cumsum(np.r_[offset, chances]))))
    return CheckRows(X[drawn], weights[drawn] / chances[drawn], own_weights[drawn])


def blend_shares(parts: list[Array]) -> Array:
    """Return the mean of several claims to attention, each scaled to sum to 1."""
    return np.mean([part / (part.sum() + TINY) for part in parts], axis=0)


class _Totals(NamedTuple):
    sums: RowSums
    density: Array  # the true q at the check rows
    gram: Array  # of sqrt(p) [1, psi]
    moments: Array
    inverse_density: float
    trace: float
    min_degree: float


def may_use_single_precision(problem: Problem, rows: Rows, gain: float) -> bool:
    """Whether speed matters, and rounding that is magnified by ``gain`` does not."""
    return bool(
        rows.n_rows >= _MANY_ROWS and _SINGLE_ROUNDING * gain <= _OF_TOL * problem.inner_tol
    )


def check(
    problem: Problem,
    rows: Rows,
    model: Model,
    check_rows: CheckRows,
    find_defects: Callable[[CheckSums], Defects],
    solver: str,
    n_pieces: int,
    known_error: float = 0.0,
) -> Solution:
    """Return the solution that a model with spare pairs gives, with its estimated error."""
    n_pairs = problem.n_pairs or 0
    at_check_rows = model.evaluate(check_rows.X)
    weights = _sources(model, check_rows.weights, check_rows.own_weights, at_check_rows)
    single = may_use_single_precision(problem, rows, max(100, reciprocals(model.eigenvalues).max()))
    precision = Precision(EDGE_ROUNDING, np.float32 if single else np.float64)
    kernel = bind_points(model.kernel, check_rows.X, precision, rows.n_rows)
    output = None if rows.is_lazy else (rows.allocate(n_pairs), np.empty(rows.n_rows))
    visit = partial(_visit, model, kernel, weights, output)
    totals = rows.reduce(visit, _add, "embed and check")

    psi, log_density, log_degree = at_check_rows
    own_degree = np.exp(log_degree + model.alpha * np.maximum(log_density, -700))
    f = with_constant(psi)
    checked = CheckSums(kernel, weights, f, np.r_[1, model.eigenvalues], own_degree, totals.sums)
    error = estimate_error(
        checked,
        find_defects(checked),
        check_rows.weights,
        np.exp(log_degree),
        totals.sums.first[:, 0] * density_correction(totals.density, model.alpha),
        totals.gram / model.mean_degree,
        model.mean_degree,
        n_pairs,
    )

    # Each phi gets unit mean square over the rows themselves.
    mean_degree = totals.gram[0, 0]
    squares = totals.gram.diagonal()[1 : n_pairs + 1]
    alive = (reciprocals(model.eigenvalues[:n_pairs]) > 0) & (squares > 0)
    squares = np.where(alive, squares, 1.0)
    factors = alive * np.sqrt(mean_degree / squares)
    factors *= signs(totals.moments[0, 1 : n_pairs + 1] / squares**1.5, psi[:, :n_pairs])
    if output is not None:
        np.multiply(output[0], factors, out=output[0], casting="same_kind")
    own_shares = (
        check_rows.own_weights * model.kernel.diagonal(check_rows.X) / (totals.density + TINY)
    )
    fourth_moments = totals.moments[1, : n_pairs + 1] * np.r_[1, factors] ** 4
    diagnostics = Diagnostics(
        solver=solver,
        error=max(error, known_error),
        n_pieces=n_pieces,
        self_share=float(np.average(np.minimum(own_shares, 1), weights=check_rows.weights)),
        other_eigenvalues=model.eigenvalues[n_pairs : n_pairs + 1],
        min_degree=totals.min_degree,
        inverse_density=totals.inverse_density,
        participation=participation(fourth_moments / mean_degree**2),
        trace=totals.trace,
    )
    model = replace(model.select(np.arange(n_pairs), factors), mean_degree=float(mean_degree))
    return Solution(model, diagnostics, *(output or (None, None)))


def _density(model: Model, own_weights: Array, values: Values) -> Array:
    """Return q, which at a training row is at least that row's own part."""
    return np.maximum(np.exp(values.log_density), own_weights * model.kernel.has_bandwidth)


def _sources(model: Model, weights: Array, own_weights: Array, values: Values) -> Array:
    if not model.alpha:
        return weights
    return weights * density_correction(_density(model, own_weights, values), model.alpha)


def _visit(
    model: Model,
    check_rows: TiledKernel,
    check_weights: Array,
    output: tuple[Array, Array] | None,
    chunk: Chunk,
) -> _Totals:
    bound = model.bound(check_rows.n_queries)

    def visit_block(block: Array) -> _Totals:
        X = take_rows(chunk.X, block)
        weights = chunk.weights[block]
        psi, _, log_degree = values = model.evaluate_block(bound, X)
        if output is not None:
            output[0][chunk.start + block] = psi[:, : output[0].shape[1]]
            output[1][chunk.start + block] = log_degree
        f = with_constant(psi)
        sources = _sources(model, weights, weights, values)
        density = _density(model, weights, values)
        degree = np.exp(log_degree)
        own = sources * model.kernel.diagonal(X) * density_correction(density, model.alpha)
        # A degree that only underflows is not the zero of an isolated row.
        lowest = log_degree.min(where=weights > 0, initial=np.inf)
        return _Totals(
            *row_sums(check_rows, check_weights, X, sources, f, weights),
            (f.T * (weights * degree)) @ f,
            phi_moments(weights, degree, f),
            float(weights @ density_correction(density, 1)),
            float(own @ density_correction(np.maximum(degree, own), 1)),
            max(np.exp(lowest), TINY) if lowest > -np.inf else 0.0,
        )

    return thread_reduce(visit_block, bound.blocks(chunk.X), _add, "blocks")


def _add(first: _Totals, second: _Totals) -> _Totals:
    totals = map(add, first[1:-1], second[1:-1])
    least = min(first.min_degree, second.min_degree)
    return _Totals._make([first.sums.plus(second.sums), *totals, least])
