"""The leading eigenpairs of a normalized kernel, without the trivial one."""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple, TypeVar

import numpy as np

from sklearn_tame._core.kernels.operators.interface import (
    CONNECTIVITY,
    SINGLE,
    Precision,
    SquareOperator,
)
from sklearn_tame._core.linalg.davidson import basis_size, davidson
from sklearn_tame._core.linalg.dense import Eigenpairs
from sklearn_tame._core.linalg.pieces import EDGE_ROUNDING, Pieces
from sklearn_tame._core.linalg.preconditioner import Preconditioner
from sklearn_tame._core.runtime.arrays import Array, no_values, ratio
from sklearn_tame._core.runtime.compiled import DENSE_ROWS
from sklearn_tame._core.runtime.memory import require_memory
from sklearn_tame._core.solvers.model import EIGENVALUE_ROUNDING, require_positive_degrees
from sklearn_tame._core.solvers.walk import Degrees, find_degrees

# Up to this size LAPACK is faster than iterating.
_DENSE_SIZE = 500
# Iterations allowed when the matrix is stored, and when each product computes it again.
MAX_ITERATIONS = 400
_MAX_STREAMED_ITERATIONS = 150
# Faint entries and double precision cost most of the time, and matter only to eigenvalues that
# are very near 1 or 0.
_LEAST_QUICK_TOL = 2e-4
# The residual that rounding leaves, in each precision.
_RESIDUAL_FLOOR: dict[type, float] = {np.float64: 1e-13, np.float32: 1e-6}


Result = TypeVar("Result")


class Eigensystem(NamedTuple):
    """The eigenproblem's solution on the points of a measure."""

    eigenvalues: Array
    psi: Array
    degrees: Degrees
    self_share: float  # the mean share of K(x, x) in q(x)
    trace: float
    n_pieces: int
    error: float
    precision: Precision


def is_dense_problem(size: int, count: int) -> bool:
    return size <= max(_DENSE_SIZE, 3 * basis_size(size, count))


def require_room(size: int, count: int | None) -> None:
    """Refuse an eigenproblem that cannot fit, before anything is computed."""
    require_memory(
        4 * size**2 if count is None or is_dense_problem(size, count)
        else 4 * size * basis_size(size, count),
        f"Finding {'all' if count is None else count - 1} eigenpairs of {size:,} points",
        "Set n_components to a smaller number, or fit on fewer rows.",
    )  # fmt: skip


def solve_in_least_precision(
    solve_in: Callable[[Precision], tuple[Result, Eigensystem]], tol: float
) -> tuple[Result, Eigensystem]:
    """Solve in single precision, and again in double unless that met ``tol``. At 0 it cannot."""
    if tol > _LEAST_QUICK_TOL:
        matrix, system = solve_in(SINGLE)
        margin = min(np.abs(1 - system.eigenvalues).min(), system.eigenvalues[-1] / 10)
        if system.precision != SINGLE or tol * margin > 2 * _RESIDUAL_FLOOR[np.float32]:
            return matrix, system
        del matrix, system
    return solve_in(CONNECTIVITY)


def solve_measure(
    weights: Array,
    alpha: float,
    tolerances: Array | None,
    K: SquareOperator,
    damping: Array | float = 1.0,
) -> Eigensystem:
    """Solve for the kernel damping_i K_ij damping_j under the given probability weights.

    There is one pair for each tolerance. With None, all pairs above rounding are found.
    """
    size = len(weights)
    masses, sources, density, degree = degrees = find_degrees(K, weights, alpha, damping)
    magnitude = K.magnitudes(masses)
    signed = magnitude is not None
    magnitude = density if magnitude is None else damping * magnitude
    connected = magnitude > 0  # an all-zero row is an isolated node, and takes no part
    if not connected.any():
        raise ValueError("The kernel is zero everywhere, so there is nothing to embed.")
    require_positive_degrees(density[connected], 1e-12 * magnitude[connected])
    require_positive_degrees(degree[connected])
    own_values = K.diagonal()
    own = damping * own_values * masses
    # A point's share of all the mass is its due under any kernel, and no sign of a narrow one.
    excess = own[connected] / density[connected] - masses[connected]
    self_share = float(np.mean(excess / np.maximum(1 - masses[connected], 1e-6)))

    trivial = np.sqrt(weights * degree)
    inverse_trivial = ratio(connected, trivial)
    scale = sources * inverse_trivial
    trace = float(own_values @ scale**2)
    sparsify = cache(partial(K.sparsifier, scale, trivial))
    # A wide kernel joins one point to all others, and then may never need its sparsifier.
    hub = density.argmax(0, keepdims=True)
    is_joined = (np.abs(K.rows(hub)) * scale * scale[hub] > EDGE_ROUNDING).all()
    pieces = Pieces(trivial, np.zeros(size, dtype=int) if is_joined else sparsify().pieces)

    def multiply(V: Array) -> Array:
        images = K @ (scale[:, None] * V)
        images *= scale[:, None]
        return images

    if tolerances is None or is_dense_problem(size, len(tolerances)):
        matrix = K.rows(np.arange(size))
        matrix *= scale
        matrix *= scale[:, None]
        count = None if tolerances is None else len(tolerances)
        pairs = pieces.dense_pairs(matrix, count, EIGENVALUE_ROUNDING)
    else:
        # Without negative entries no eigenvalue exceeds 1, so the pieces' vectors come first.
        unknown = tolerances if signed else tolerances[pieces.dimension - 1 :]
        unknown = unknown[: size - pieces.dimension]
        pairs = Eigenpairs(no_values(), np.empty((size, 0)))
        if len(unknown):
            preconditioner = None if signed else Preconditioner(sparsify, trivial)
            del sparsify
            step: Callable | None = None
            if preconditioner and size <= DENSE_ROWS:
                if trace < len(unknown):  # so the eigenvalues fall quickly
                    step = multiply
                elif K.edges is not None:
                    step = preconditioner.solve
            pairs = davidson(
                multiply,
                preconditioner,
                pieces.project_out,
                size,
                unknown,
                _RESIDUAL_FLOOR[K.precision.dtype],
                MAX_ITERATIONS if K.is_stored else _MAX_STREAMED_ITERATIONS,
                step,
            )
        pairs = pieces.with_contrasts(pairs, len(tolerances))
    psi = pairs.vectors * (np.sqrt(weights @ degree) * inverse_trivial)[:, None]
    return Eigensystem(
        pairs.values,
        psi,
        degrees,
        self_share,
        trace,
        pieces.count,
        pairs.error,
        K.precision,
    )
