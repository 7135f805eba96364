"""A block Davidson iteration. A block finds every copy of a repeated eigenvalue."""

from collections.abc import Callable

import numpy as np

from sklearn_tame._core.linalg.dense import Eigenpairs
from sklearn_tame._core.linalg.preconditioner import Preconditioner
from sklearn_tame._core.runtime.arrays import TINY, Array, batches_of, column_dots, norms, span_of
from sklearn_tame._core.runtime.threads import progress, thread_map

Operator = Callable[[Array], Array]

# The preconditioner is not quite the inverse, so what it says of the error is raised by this.
_INEXACT = 1.4
# Vectors this long make the basis the largest thing in memory, so it is kept short.
_HUGE = 300_000
# A product with this many columns costs little more than one with a single column.
_NARROW = 8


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
    step: Operator | None = None,
) -> Eigenpairs:
    """Find the largest eigenpairs of a symmetric operator on the range of ``project``.

    With r = A v - lambda v and margin = min(|lambda|, |1 - lambda|), pair k has converged when
    |r| / margin <= tolerances[k]. Near 1 that is far too strict, because r is rough and only its
    smooth part is amplified. If the preconditioner M is a true inverse, then the vector is within
    3 |M r| of the pairs that it may mix with, and its value is within r . M r. A residual below
    ``rounding`` always suffices.

    ``step`` is A or such an inverse. The search then starts from the powers of it on a narrow
    block, which hold many pairs in a third of the vectors that a wide block needs.
    """
    count = len(tolerances)
    block = count + 2
    space = _Space(size, basis_size(size, count) + _NARROW**2 * bool(step))
    directions = np.random.default_rng(0).uniform(-1, 1, (size, max(block, _NARROW * bool(step))))
    if step:
        directions = space.fill(step, multiply, directions, project, 2.3 * count + 30)
    elif preconditioner:
        directions = project(preconditioner.start(directions))
    previous = np.empty((0, 0))
    good_enough = np.full(count, rounding)

    for _ in progress(range(max_iterations), "eigenpairs", max_iterations):
        directions = space.orthonormal(directions, project)
        if previous.size and not directions.shape[1]:
            break
        space.extend(directions, multiply(directions))
        values, mixtures = space.best_pairs()
        del directions
        wanted = values[:count]
        best = mixtures[:, :count]
        directions = space.residuals(best, wanted)
        margins = np.minimum(np.abs(wanted), np.abs(1 - wanted))
        lengths = norms(directions.T)
        errors = lengths / np.maximum(margins, 1e-8)
        active = lengths > np.maximum(tolerances * margins, good_enough)
        directions = _columns(directions, active)
        if preconditioner and (near_one := active & (wanted > preconditioner.helps_above)).any():
            residuals = _columns(directions, near_one[active])
            smooth = preconditioner.solve(residuals)
            energy = np.abs(column_dots(smooth, residuals)) / np.maximum(margins[near_one], 1e-16)
            errors[near_one] = _INEXACT * np.maximum(3 * norms(project(smooth).T), 2 * energy)
            directions[:, near_one[active]] = smooth
            del residuals, smooth
            settled = near_one & (errors <= tolerances)
            good_enough[settled] = 1.2 * lengths[settled]
            directions = _columns(directions, ~settled[active])
            active[settled] = False
        if not active.any():
            break

        if (room := space.capacity - active.sum()) < len(values):
            # Keep the best vectors and the last step's, as conjugate gradients would.
            last = np.pad(previous, ((0, len(values) - len(previous)), (0, 0)))
            leading = mixtures[:, : min(block + count // 2, room - last.shape[1])]
            kept = np.linalg.qr(np.hstack([leading, last]))[0]
            space.shrink(kept)
            best = kept.T @ best
        previous = best[:, active]

    # A narrow block finds no more copies of an eigenvalue than it has columns.
    spans = wanted[: 1 - _NARROW] - wanted[_NARROW - 1 :]
    if step and (spans < _NARROW * (tolerances * margins)[: 1 - _NARROW]).any():
        return davidson(
            multiply, preconditioner, project, size, tolerances, rounding, max_iterations
        )
    return Eigenpairs(
        wanted, space.basis[: len(best)].T @ best, float(errors[active].max(initial=0.0))
    )


def _columns(matrix: Array, is_kept: Array) -> Array:
    return matrix if is_kept.all() else matrix.compress(is_kept, axis=1)


class _Space:
    """An orthonormal basis, as rows, with its images under the operator."""

    def __init__(self, size: int, capacity: int) -> None:
        self.capacity = capacity
        self._used = self._n_reduced = 0
        self.basis = np.empty((capacity, size))
        self._images = np.empty((capacity, size))
        self._reduced = np.empty((capacity, capacity))
        # The work goes a run of entries at a time, on threads and within the cache.
        self._runs = list(map(span_of, batches_of(size, 2 * capacity)))

    def orthonormal(self, new: Array, project: Operator) -> Array:
        """Return orthonormal columns for what is new in the given ones, which are overwritten."""
        for attempt in range(3):
            new, least = self._sweep(new, project, 0.5 if attempt == 2 else 0.0)
            if not new.shape[1] or least > 0.01:  # little cancelled, so that round was enough
                break
        return new

    def fill(
        self, step: Operator, multiply: Operator, start: Array, project: Operator, count: float
    ) -> Array:
        """Add so many powers of ``step`` on the first columns. Return the columns to add next."""
        power = start[:, :_NARROW]
        while self._used < count and power.size:
            # This removes most of what is not new. One sweep alone would magnify rounding.
            last = self.basis[: self._used][-2 * _NARROW :]
            new = self.orthonormal(power - last.T @ (last @ power), project)
            self.extend(new, power := step(new) if new.size else new)
        if step is not multiply:
            self._images[: self._used] = multiply(self.basis[: self._used].T).T
        return power if power.size else start

    def _sweep(self, new: Array, project: Operator, threshold: float) -> tuple[Array, float]:
        basis = self.basis[: self._used]
        lengths = np.maximum(norms(new.T), np.sqrt(TINY))
        new = project(new)
        parts = sum(thread_map(lambda run: basis[:, run] @ new[run], self._runs))

        def subtract(run: slice) -> Array:
            new[run] -= basis[:, run].T @ parts
            return new[run].T @ new[run]

        gram = sum(thread_map(subtract, self._runs))
        squares, rotation = np.linalg.eigh(gram / np.outer(lengths, lengths))
        independent = squares > max(threshold, 1e-28, 1e-14 * squares[-1])
        rotation = rotation[:, independent] / np.sqrt(squares[independent]) / lengths[:, None]
        return new @ rotation, squares[0]

    def extend(self, new: Array, images: Array) -> None:
        """Add orthonormal columns, and their images."""
        added = slice(self._used, self._used + new.shape[1])
        self._used = added.stop

        def store(run: slice) -> None:
            self.basis[added, run] = new[run].T
            self._images[added, run] = images[run].T

        thread_map(store, self._runs)

    def best_pairs(self) -> tuple[Array, Array]:
        """Return the values and the mixtures that the basis holds, largest first."""
        used = self._used
        added = slice(self._n_reduced, used)
        self._n_reduced = used
        self._reduced[added, :used] = self._images[added] @ self.basis[:used].T
        self._reduced[:used, added] = self._reduced[added, :used].T
        values, mixtures = np.linalg.eigh(self._reduced[:used, :used])
        return values[::-1], np.ascontiguousarray(mixtures[:, ::-1])

    def residuals(self, mixtures: Array, values: Array) -> Array:
        basis = self.basis[: self._used].T
        images = self._images[: self._used].T
        result = np.empty((len(basis), len(values)))

        def fill(run: slice) -> None:
            result[run] = images[run] @ mixtures - basis[run] @ (mixtures * values)

        thread_map(fill, self._runs)
        return result

    def shrink(self, kept: Array) -> None:
        """Keep only the span of some orthonormal mixtures."""
        used, self._used = kept.shape
        self._n_reduced = self._used

        def mix(run: slice) -> None:
            for rows in (self.basis, self._images):
                rows[: self._used, run] = kept.T @ rows[:used, run]

        thread_map(mix, self._runs)
        self._reduced[: self._used, : self._used] = kept.T @ self._reduced[:used, :used] @ kept
