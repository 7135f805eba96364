"""A block Davidson iteration. A block finds every copy of a repeated eigenvalue."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh
from sklearn.utils.extmath import row_norms

from sklearn_tame._threads import Workers
from sklearn_tame._typing import Array

Operator = Callable[[Array], Array]

# The preconditioner inverts I - A, so it helps only the pairs that are nearer to 1 than to 0.
_CROWDED = 0.6
_LARGE = 30_000


class Eigenpairs(NamedTuple):
    """Eigenvalues, largest first, their unit vectors, and the error left if we gave up."""

    values: Array
    vectors: Array
    error: float = 0.0


def basis_size(count: int) -> int:
    """Return how many vectors the search for ``count`` pairs may hold."""
    return 5 * (count + 2) + 10


def davidson(
    multiply: Operator,
    precondition: Operator | None,
    project: Operator,
    size: int,
    tolerances: Array,
    rounding: float,
    max_iterations: int,
    workers: Workers,
) -> Eigenpairs:
    """Find the largest eigenpairs of a symmetric operator on the range of ``project``.

    With r = A v - lambda v and margin = min(|lambda|, |1 - lambda|), pair k has converged when
    |r| / margin <= tolerances[k]. Near 1 that is far too strict, because r is rough and only its
    smooth part is amplified, so 3 sqrt(r . M r / margin) may stand in, M being the preconditioner.
    A residual below ``rounding`` always suffices.
    """
    count = len(tolerances)
    block, capacity = count + 2, basis_size(count)
    basis, images = np.empty((capacity, size)), np.empty((capacity, size))
    reduced, used = np.empty((capacity, capacity)), 0
    directions = np.random.default_rng(0).uniform(-1, 1, (size, block))
    if precondition and size > _LARGE:  # smoothing the start is cheaper than two iterations
        directions = precondition(project(directions))
    previous = np.empty((0, 0))
    good_enough = np.full(count, rounding)

    for _ in workers.progress(range(max_iterations), "eigenpairs", max_iterations):
        new = _orthonormal(directions, basis[:used], project)
        if not len(new):
            break
        added, used = slice(used, used + len(new)), used + len(new)
        basis[added], images[added] = new, multiply(new.T).T
        reduced[added, :used] = images[added] @ basis[:used].T
        reduced[:used, added] = reduced[added, :used].T
        values, mixtures = eigh(reduced[:used, :used], driver="evd")
        values, mixtures = values[::-1], np.ascontiguousarray(mixtures[:, ::-1].T)

        wanted = values[:count]
        vectors = mixtures[:count] @ basis[:used]
        residuals = mixtures[:count] @ images[:used] - wanted[:, None] * vectors
        margins = np.minimum(np.abs(wanted), np.abs(1 - wanted))
        norms = row_norms(residuals)
        errors = norms / np.maximum(margins, 1e-8)
        active = norms > np.maximum(tolerances * margins, good_enough)
        directions = residuals
        crowded = np.flatnonzero(active & (wanted > _CROWDED))
        if precondition and len(crowded):
            smooth = precondition(residuals[crowded].T).T
            energy = np.abs(np.einsum("ij,ij->i", smooth, residuals[crowded]))
            errors[crowded] = 3 * np.sqrt(energy / np.maximum(margins[crowded], 1e-16))
            settled = crowded[errors[crowded] <= tolerances[crowded]]
            active[settled], good_enough[settled] = False, 1.2 * norms[settled]
            directions[crowded] = smooth
        if not active.any():
            break
        directions = directions[active].T

        if used + active.sum() > capacity:
            # Keep the best vectors and the last step's, as conjugate gradients would.
            last = np.pad(previous, ((0, 0), (0, used - previous.shape[1])))
            kept = np.linalg.qr(np.vstack([mixtures[: block + count // 2], last]).T)[0].T
            size_kept = len(kept)
            basis[:size_kept], images[:size_kept] = kept @ basis[:used], kept @ images[:used]
            reduced[:size_kept, :size_kept] = kept @ reduced[:used, :used] @ kept.T
            mixtures, used = mixtures @ kept.T, size_kept
        previous = mixtures[:count][active]

    return Eigenpairs(wanted, vectors.T, float(errors[active].max(initial=0.0)))


def _orthonormal(directions: Array, basis: Array, project: Operator) -> Array:
    """Return orthonormal rows for what is new in the columns of ``directions``."""
    new = directions.T
    for attempt in range(3):
        new = new / np.maximum(row_norms(new), np.finfo(float).tiny)[:, None]
        new = project(new.T).T
        new -= (new @ basis.T) @ basis
        squares, rotation = eigh(new @ new.T)
        independent = squares > (0.5 if attempt == 2 else max(1e-28, 1e-14 * squares[-1]))
        new = (rotation[:, independent] / np.sqrt(squares[independent])).T @ new
        if not len(new) or squares[0] > 0.5:  # little cancelled, so no more rounds are needed
            break
    return new
