"""A block Davidson iteration. A block finds every copy of a repeated eigenvalue."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import eigh

from sklearn_tame._core.linalg.dense import Eigenpairs
from sklearn_tame._core.linalg.preconditioner import Preconditioner
from sklearn_tame._core.runtime.arrays import TINY, Array, batches_of, norms, span_of
from sklearn_tame._core.runtime.threads import progress

Operator = Callable[[Array], Array]

# The preconditioner is not quite the inverse, so what it says of the error is raised by this.
_INEXACT = 1.4
# Vectors this long make the basis the largest thing in memory, so it is kept short.
_HUGE = 300_000


def basis_size(size: int, count: int) -> int:
    """Return how many vectors the search for ``count`` pairs may hold."""
    return 3 * (count + 2) if size > _HUGE else 5 * (count + 2) + 10


def davidson(
    multiply: Operator,
    preconditioner: Preconditioner | None,
    project: Operator,
    size: int,
    tolerances: Array,
    rounding: float,
    max_iterations: int,
) -> Eigenpairs:
    """Find the largest eigenpairs of a symmetric operator on the range of ``project``.

    With r = A v - lambda v and margin = min(|lambda|, |1 - lambda|), pair k has converged when
    |r| / margin <= tolerances[k]. Near 1 that is far too strict, because r is rough and only its
    smooth part is amplified. If the preconditioner M is a true inverse, then the vector is within
    3 |M r| of the pairs that it may mix with, and its value is within r . M r. A residual below
    ``rounding`` always suffices.
    """
    count = len(tolerances)
    block = count + 2
    space = _Space(size, basis_size(size, count))
    directions = np.random.default_rng(0).uniform(-1, 1, (size, block))
    previous = np.empty((0, 0))
    good_enough = np.full(count, rounding)

    for _ in progress(range(max_iterations), "eigenpairs", max_iterations):
        directions = space.orthonormal(directions, project)
        if not directions.shape[1]:
            break
        values, mixtures = space.extend(directions, multiply(directions))
        del directions
        wanted = values[:count]
        best = mixtures[:, :count]
        directions = space.residuals(best, wanted)
        margins = np.minimum(np.abs(wanted), np.abs(1 - wanted))
        lengths = norms(directions.T)
        errors = lengths / np.maximum(margins, 1e-8)
        active = lengths > np.maximum(tolerances * margins, good_enough)
        near_one = np.flatnonzero(
            active & (wanted > preconditioner.helps_above if preconditioner else False)
        )
        if preconditioner and len(near_one):
            residuals = _columns(directions, near_one)
            smooth = preconditioner.solve(residuals)
            energy = np.abs(np.einsum("ij,ij->j", smooth, residuals))
            energy /= np.maximum(margins[near_one], 1e-16)
            errors[near_one] = _INEXACT * np.maximum(3 * norms(project(smooth).T), 2 * energy)
            settled = near_one[errors[near_one] <= tolerances[near_one]]
            active[settled] = False
            good_enough[settled] = 1.2 * lengths[settled]
            if len(near_one) == count:
                directions = smooth
            else:
                directions[:, near_one] = smooth
            del residuals, smooth
        if not active.any():
            break
        directions = _columns(directions, np.flatnonzero(active))

        if (room := space.capacity - active.sum()) < len(values):
            # Keep the best vectors and the last step's, as conjugate gradients would.
            last = np.pad(previous, ((0, len(values) - len(previous)), (0, 0)))
            leading = mixtures[:, : min(block + count // 2, room - last.shape[1])]
            kept = np.linalg.qr(np.hstack([leading, last]))[0]
            space.shrink(kept)
            best = kept.T @ best
        previous = best[:, active]

    return Eigenpairs(wanted, space.vectors(best), float(errors[active].max(initial=0.0)))


def _columns(matrix: Array, numbers: Array) -> Array:
    return matrix if len(numbers) == matrix.shape[1] else matrix.take(numbers, axis=1)


class _Space:
    """An orthonormal basis, as rows, with its images under the operator."""

    def __init__(self, size: int, capacity: int) -> None:
        self.capacity = capacity
        self._used = 0
        self._basis = np.empty((capacity, size))
        self._images = np.empty((capacity, size))
        self._reduced = np.empty((capacity, capacity))

    def orthonormal(self, new: Array, project: Operator) -> Array:
        """Return orthonormal columns for what is new in the given ones, which are overwritten."""
        for attempt in range(3):
            new, least = self._sweep(new, project, 0.5 if attempt == 2 else 0.0)
            if not new.shape[1] or least > 0.01:  # little cancelled, so that round was enough
                break
        return new

    def _sweep(self, new: Array, project: Operator, threshold: float) -> tuple[Array, float]:
        basis = self._basis[: self._used]
        lengths = np.maximum(norms(new.T), np.sqrt(TINY))
        new = project(new)
        new -= basis.T @ (basis @ new)
        squares, rotation = eigh(new.T @ new / np.outer(lengths, lengths))
        independent = squares > max(threshold, 1e-28, 1e-14 * squares[-1])
        rotation = rotation[:, independent] / np.sqrt(squares[independent]) / lengths[:, None]
        return new @ rotation, squares[0]

    def extend(self, new: Array, images: Array) -> tuple[Array, Array]:
        """Add orthonormal columns, and return the best values and mixtures, largest first."""
        added = slice(self._used, used := self._used + new.shape[1])
        self._used = used
        self._basis[added] = new.T
        self._images[added] = images.T
        self._reduced[:used, added] = self._basis[:used] @ images
        self._reduced[added, :used] = self._reduced[:used, added].T
        values, mixtures = eigh(self._reduced[:used, :used], driver="evd")
        return values[::-1], np.ascontiguousarray(mixtures[:, ::-1])

    def vectors(self, mixtures: Array) -> Array:
        return self._basis[: self._used].T @ mixtures

    def residuals(self, mixtures: Array, values: Array) -> Array:
        residuals = self._images[: self._used].T @ mixtures
        residuals -= self.vectors(mixtures * values)
        return residuals

    def shrink(self, kept: Array) -> None:
        """Keep only the span of some orthonormal mixtures."""
        used, self._used = kept.shape
        for run in map(span_of, batches_of(self._basis.shape[1], used)):
            for rows in (self._basis, self._images):
                rows[: self._used, run] = kept.T @ rows[:used, run]
        self._reduced[: self._used, : self._used] = kept.T @ self._reduced[:used, :used] @ kept
