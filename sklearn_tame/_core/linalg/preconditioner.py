"""An approximate inverse of I - A, which separates the eigenvalues that crowd against 1.

The graph decides how. One with small separators is factorized, and a larger sheet gets multigrid.
A graph of real data is mostly neither: a few steps cross it, so a short polynomial in A will do.
"""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
import scipy.sparse as sp

from sklearn_tame._core.linalg.multigrid import Multigrid, factorize, has_small_separators
from sklearn_tame._core.linalg.sparse import ThreadedCsr, hops_across
from sklearn_tame._core.runtime.arrays import Array, with_values
from sklearn_tame._core.runtime.compiled import MANY_ROWS
from sklearn_tame._core.runtime.threads import Workers

# Added to the diagonal, so that the Laplacian can be factorized.
_SHIFT = 1e-13
# From this many hops across, a graph counts as a sheet.
_SHEET_HOPS = 50
# A polynomial of degree m resolves eigenvalues of I - A down to about 1 / m^2.
_DEGREE, _MOST_DEGREE = 2.0, 40
# On this many nodes, a better start is cheaper than the iterations that it saves.
_LARGE = 30_000
# The start is filtered to the eigenvalues below this, where real data's leading ones lie.
_START_LOW, _START_DEGREE = 0.06, 32


class Preconditioner:
    """For the Laplacian that has these edges, and that sends ``trivial`` to ``leak`` times it."""

    # It inverts I - A, so it helps only the pairs that are nearer to 1 than to 0.
    helps_above = 0.6

    def __init__(
        self,
        edges: sp.csr_array,
        labels: Array,
        leak: Array | float,
        trivial: Array,
        workers: Workers,
    ) -> None:
        self._edges, self._workers = edges, workers
        self._null = np.where(trivial > 0, trivial, 1.0)
        self._diagonal = edges @ self._null / self._null + leak + _SHIFT
        self._hops, size = hops_across(edges, labels)
        self._is_narrow = has_small_separators(edges, self._hops, size)
        self.is_inverse = self._is_narrow or self._hops >= _SHEET_HOPS

    def start(self, noise: Array, project: Callable[[Array], Array]) -> Array:
        """Return vectors near the leading ones."""
        if len(noise) <= _LARGE:
            return noise
        if self.is_inverse and isinstance(self._inverse, Multigrid):
            return self._inverse.smoothest(noise)
        if self.is_inverse:
            return self._inverse(project(noise))
        start = (project(noise) / self._steps[1]).astype(np.float32)
        return self._chebyshev(start, np.zeros_like(start), _START_LOW, _START_DEGREE)

    def __call__(self, R: Array, last: float) -> Array:
        """Solve for R. ``last`` is about the largest eigenvalue of I - A that is wanted."""
        if not self.is_inverse and last * _MOST_DEGREE**2 > 0.25:
            low, rhs = float(min(last, 0.3)), R * (self._steps[1] / max(R.max(), -R.min(), 1e-300))
            degree = min(_MOST_DEGREE, int(_DEGREE / np.sqrt(low)))
            return self._chebyshev(None, rhs.astype(np.float32), low, degree)
        self.is_inverse = True  # after all, there are many clusters that are barely joined
        return self._inverse(R)

    @cached_property
    def _inverse(self) -> Callable[[Array], Array]:
        diagonal = sp.csr_array(sp.diags(self._diagonal, format="csr"))
        laplacian = diagonal - self._edges
        del self._edges
        if self._is_narrow:
            return factorize(laplacian, self._workers)
        return Multigrid(
            laplacian, self._null, self._hops, self._hops >= _SHEET_HOPS, self._workers
        )

    @cached_property
    def _steps(self) -> tuple[ThreadedCsr, Array]:
        """The edges, scaled to a Laplacian of unit diagonal, and that scale."""
        edges, scale = self._edges, np.maximum(self._diagonal, 0.05) ** -0.5
        single = scale.astype(np.float32)
        values = np.repeat(single, np.diff(edges.indptr)) * single[edges.indices]
        values *= edges.data
        stay = sp.diags(1 - self._diagonal * scale**2, format="csr", dtype=np.float32)
        return ThreadedCsr(with_values(edges, values) + stay, self._workers), scale[:, None]

    def _chebyshev(self, start: Array | None, rhs: Array, low: float, degree: int) -> Array:
        """Iterate on (I - S) V = rhs, damping the error's parts from ``low`` to 2."""
        (steps, scale), middle, radius = self._steps, (2 + low) / 2, (2 - low) / 2
        previous, V = np.zeros_like(rhs), rhs / np.float32(middle)
        if start is not None:
            previous, V = start, V + start - (start - (steps @ start).astype(np.float32)) / middle
        ratio, coefficients = radius / middle, []
        for _ in range(degree):
            next_ratio = 1 / (2 * middle / radius - ratio)
            coefficients.append((2 * next_ratio / radius, ratio * next_ratio))
            ratio = next_ratio
        if len(V) < MANY_ROWS:
            return _iterate(_advance, steps, coefficients, V, rhs, previous) * scale
        from sklearn_tame._core.linalg import recurrence  # imports numba

        arrays = map(recurrence.in_lanes, (V, rhs, previous))
        sets = _iterate(recurrence.advance, steps, coefficients, *arrays)
        return np.hstack(list(sets))[:, : V.shape[1]] * scale


def _iterate(
    advance: Callable[..., None],
    steps: ThreadedCsr,
    coefficients: list[tuple[float, float]],
    V: Array,
    rhs: Array,
    previous: Array,
) -> Array:
    for gain, momentum in coefficients:
        steps.map(partial(advance, V, rhs, previous, gain, momentum))
        previous, V = V, previous
    return V


def _advance(
    V: Array,
    rhs: Array,
    previous: Array,
    gain: float,
    momentum: float,
    span: slice,
    S: sp.csr_array,
) -> None:
    """In some rows, previous <- gain (S V + rhs) + (1 + momentum - gain) V - momentum previous."""
    update = S @ V
    update += rhs[span]
    update *= gain
    update += (1 + momentum - gain) * V[span]
    previous[span] *= -momentum
    previous[span] += update
