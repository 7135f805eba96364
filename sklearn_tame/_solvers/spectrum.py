"""The leading eigenpairs of a normalized kernel, without the trivial one."""

from functools import cache
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg import eigh

from sklearn_tame._kernels.stored import KernelMatrix, diagonal_positions
from sklearn_tame._memory import require_memory
from sklearn_tame._nystrom import EIGENVALUE_ROUNDING, require_positive_degrees
from sklearn_tame._solvers.davidson import Eigenpairs, basis_size, davidson
from sklearn_tame._solvers.pieces import Pieces
from sklearn_tame._solvers.preconditioner import laplacian_inverse
from sklearn_tame._solvers.skeleton import find_skeleton
from sklearn_tame._threads import Workers
from sklearn_tame._typing import Array, Matrix

# Up to this size LAPACK is faster than iterating.
_DENSE_SIZE = 1000
# Iterations allowed when the matrix is stored, and when each product computes it again.
_MAX_ITERATIONS, _MAX_STREAMED_ITERATIONS = 400, 150


class Spectrum(NamedTuple):
    """The eigenproblem's solution on the points of a measure."""

    eigenvalues: Array
    psi: Array
    density: Array  # q
    degree: Array  # p
    sources: Array  # w / q^alpha
    self_share: float  # the mean share of K(x, x) in q(x)
    n_pieces: int
    error: float


def is_dense_problem(size: int, count: int | None) -> bool:
    return count is None or size <= max(_DENSE_SIZE, 4 * basis_size(count))


def require_room(size: int, count: int | None) -> None:
    """Refuse an eigenproblem that cannot fit, before anything is computed."""
    require_memory(
        4 * size**2 if count is None or is_dense_problem(size, count)
        else 3 * size * basis_size(count),
        f"Finding {'all' if count is None else count - 1} eigenpairs of {size:,} points",
        "Set n_components to a smaller number, or fit on fewer rows.",
    )  # fmt: skip


def solve_measure(
    K: KernelMatrix,
    weights: Array,
    alpha: float,
    tolerances: Array | None,
    workers: Workers,
    damping: Array | float = 1.0,
) -> Spectrum:
    """Solve for the kernel damping_i K_ij damping_j under the given probability weights.

    There is one pair for each tolerance. With None, all pairs above rounding are found.
    """
    size = len(weights)
    masses = weights * damping
    magnitude, own, signed = _scan(K, masses)
    connected = magnitude > 0  # an all-zero row is an isolated node, and takes no part
    if not connected.any():
        raise ValueError("The kernel is zero everywhere, so there is nothing to embed.")
    rounding = np.where(connected, 1e-12 * magnitude, -1)
    density = K @ masses
    require_positive_degrees(density, rounding)
    self_share = float(np.mean(own[connected] / density[connected]))
    density = np.where(connected, damping * density, 1.0)
    correction = damping / density**alpha
    degree = correction * (K @ (weights * correction)) if alpha else density * connected
    require_positive_degrees(degree[connected])

    trivial = np.sqrt(weights * degree)
    inverse_trivial = connected / np.where(connected, trivial, 1.0)
    scale = weights * correction * inverse_trivial
    skeleton = find_skeleton(K, scale, trivial)
    pieces = Pieces(trivial, skeleton.labels)

    count = None if tolerances is None else len(tolerances)
    if tolerances is None or is_dense_problem(size, count):
        matrix = K.toarray()
        matrix *= scale
        matrix *= scale[:, None]
        pairs = dense_pairs(matrix, pieces, count)
    else:
        rough = bool(tolerances.min() > 1e-5)
        inverse = cache(lambda: laplacian_inverse(skeleton.links, trivial, rough, workers))
        # Without negative entries no eigenvalue exceeds 1, so the pieces' vectors come first.
        unknown = tolerances if signed else tolerances[pieces.dimension - 1 :]
        unknown = unknown[: size - pieces.dimension]
        pairs = Eigenpairs(np.empty(0), np.empty((size, 0)))
        if len(unknown):
            pairs = davidson(
                lambda V: scale[:, None] * (K @ (scale[:, None] * V)),
                None if signed else lambda R: inverse()(R),
                pieces.project_out,
                size,
                unknown,
                1e-13 if K.dtype is np.float64 else 1e-6,
                _MAX_ITERATIONS if K.is_stored else _MAX_STREAMED_ITERATIONS,
                workers,
            )
        pairs = _with_contrasts(pairs, pieces, len(tolerances))
    psi = pairs.vectors * (np.sqrt(weights @ degree) * inverse_trivial)[:, None]
    return Spectrum(
        pairs.values,
        psi,
        density * connected,
        degree,
        weights * correction,
        self_share,
        pieces.count,
        pairs.error,
    )


def dense_pairs(matrix: Array, pieces: Pieces, count: int | None) -> Eigenpairs:
    """Return the leading pairs of a matrix, which is overwritten."""
    size = len(matrix)
    # The known vectors are moved below the rest of the spectrum: they are removed for what
    # they are, since with a signed kernel their position could be anywhere.
    floor = 1.0 if matrix.min() >= 0 else max(1.0, np.abs(matrix).sum(axis=1).max())
    matrix.flat[:: size + 1] += 2 * floor
    matrix = pieces.project_out(pieces.project_out(matrix).T)
    matrix.flat[:: size + 1] -= 2 * floor
    wanted = min(count or size, size - pieces.dimension)
    values, vectors = np.empty(0), np.empty((size, 0))
    if 0 < wanted < size // 8:
        values, vectors = eigh(matrix, subset_by_index=[size - wanted, size - 1])
    if len(values) < wanted:  # LAPACK's subset driver can return too few, without an error
        values, vectors = eigh(matrix, driver="evd", overwrite_a=True)
    # Rounding mixes a little of the known vectors into the others.
    found = Eigenpairs(values[::-1][:wanted], pieces.project_out(vectors[:, ::-1][:, :wanted]))
    if count is None:
        count = max(1, int((found.values > EIGENVALUE_ROUNDING).sum()) + pieces.dimension - 1) + 1
    return _with_contrasts(found, pieces, count)


def _with_contrasts(found: Eigenpairs, pieces: Pieces, count: int) -> Eigenpairs:
    """Put the pieces' own pairs in their place, and pad with zeros up to ``count``."""
    contrasts = pieces.contrasts(count)
    values = np.where(np.abs(found.values - 1) < 1e-12, np.minimum(found.values, 1), found.values)
    values = np.r_[np.ones(contrasts.shape[1]), values]
    order = np.argsort(-values, kind="stable")[:count]
    vectors, padding = np.hstack([contrasts, found.vectors])[:, order], (0, count - len(order))
    return Eigenpairs(
        np.pad(values[order], padding), np.pad(vectors, [(0, 0), padding]), found.error
    )


def _scan(K: KernelMatrix, masses: Array) -> tuple[Array, Array, bool]:
    """Return |K| @ masses, diag(K) * masses, and whether K has a negative entry."""
    magnitude, own = np.empty(len(masses)), np.zeros(len(masses))

    def scan(rows: Array, columns: Array, values: Matrix) -> bool:
        signed = bool(values.min() < 0)
        magnitude[rows] = (abs(values) if signed else values) @ masses[columns]
        diagonal = values[diagonal_positions(rows, columns)]
        own[rows] = np.ravel(diagonal.toarray() if sp.issparse(diagonal) else diagonal)
        return signed

    signed = any(K.map_strips(scan))
    return magnitude, own * masses, signed
