"""An approximate inverse of I - A, which separates the eigenvalues that crowd against 1.

The graph decides how. One with small separators is factorized, and a larger sheet gets multigrid.
A graph of real data is mostly neither: a few steps cross it, so a short polynomial in A will do.
"""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
import scipy.sparse as sp

from sklearn_tame._core.arrays import Array, batched
from sklearn_tame._core.compiled import compiled
from sklearn_tame._core.linalg.multigrid import Multigrid, factorize, has_small_separators
from sklearn_tame._core.linalg.sparse import hops_across
from sklearn_tame._core.threads import Workers

# Added to the diagonal, so that the Laplacian can be factorized.
_SHIFT = 1e-13
# From this many hops across, a graph counts as a sheet.
_SHEET_HOPS = 50
# A polynomial of degree m resolves eigenvalues of I - A down to about 1 / m^2.
_DEGREE, _MOST_DEGREE = 2.5, 40
# On this many nodes, a better start is cheaper than the iterations that it saves.
_LARGE = 30_000
# The start is filtered to the eigenvalues below this, where real data's leading ones lie.
_START_LOW, _START_DEGREE = 0.06, 32
# The polynomial works on this many columns at once, and a thread on this many rows.
_LANES, _SWEPT_ROWS = 16, 2**14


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
        return self._chebyshev(project(noise) / self._steps[1], True, _START_LOW, _START_DEGREE)

    def __call__(self, R: Array, last: float) -> Array:
        """Solve for R. ``last`` is about the largest eigenvalue of I - A that is wanted."""
        if not self.is_inverse and last * _MOST_DEGREE**2 > 0.25:
            low, rhs = float(min(last, 0.3)), R * (self._steps[1] / max(R.max(), -R.min(), 1e-300))
            degree = min(_MOST_DEGREE, int(_DEGREE / np.sqrt(low)))
            return self._chebyshev(rhs, False, low, degree)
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
    def _steps(self) -> tuple[tuple[Array, ...], Array]:
        """The edges and the diagonal of S, scaled so that I - S has a unit one, and that scale."""
        edges, scale = self._edges, np.maximum(self._diagonal, 0.05) ** -0.5
        single = scale.astype(np.float32)
        values = np.repeat(single, np.diff(edges.indptr)) * single[edges.indices]
        values *= edges.data
        stay = (1 - self._diagonal * scale**2).astype(np.float32)
        graph = edges.indptr.astype(np.uint64), edges.indices.astype(np.uint32)
        return (*graph, values, stay), scale[:, None]

    def _chebyshev(self, given: Array, is_start: bool, low: float, degree: int) -> Array:
        """Iterate on (I - S) V = given, or on (I - S) V = 0 from there.

        This damps the error's parts from ``low`` to 2.
        """
        (steps, scale), middle, radius = self._steps, (2 + low) / 2, (2 - low) / 2
        size, result = len(given), np.empty(given.shape)
        spans = [(part[0], part[-1] + 1) for part in batched(size, _SWEPT_ROWS)]
        for first in range(0, given.shape[1], _LANES):
            columns = given[:, first : first + _LANES]
            rhs, V, previous = (_cache_lines(size) for _ in range(3))
            (V if is_start else rhs)[:, : columns.shape[1]] = columns
            ratio, momentum, gain = radius / middle, 0.0, 1 / middle
            for _ in range(degree + 1):
                sweep = partial(_sweep, *steps, rhs, V, previous, momentum, gain)
                self._workers.map(sweep, spans)
                previous, V, next_ratio = V, previous, 1 / (2 * middle / radius - ratio)
                momentum, gain, ratio = ratio * next_ratio, 2 * next_ratio / radius, next_ratio
            np.multiply(V[:, : columns.shape[1]], scale, out=result[:, first : first + _LANES])
        return result


def _cache_lines(size: int) -> Array:
    """Return zeros whose rows each fill one line of the cache."""
    room = np.zeros((size + 1) * _LANES, dtype=np.float32)
    return room[-room.ctypes.data % 64 // 4 :][: size * _LANES].reshape(size, _LANES)


@compiled
def _sweep(
    starts: Array,
    neighbors: Array,
    values: Array,
    stay: Array,
    rhs: Array,
    V: Array,
    previous: Array,
    momentum: float,
    gain: float,
    span: tuple[int, int],
) -> None:
    """Overwrite some rows of the previous iterate with the next one."""
    total = np.empty(V.shape[1], dtype=np.float32)
    kept, pushed, back = np.float32(1 + momentum - gain), np.float32(gain), np.float32(momentum)
    for i in range(span[0], span[1]):
        for lane in range(len(total)):
            total[lane] = rhs[i, lane] + stay[i] * V[i, lane]
        for edge in range(starts[i], starts[i + 1]):
            j, value = neighbors[edge], values[edge]
            for lane in range(len(total)):
                total[lane] += value * V[j, lane]
        for lane in range(len(total)):
            previous[i, lane] = pushed * total[lane] + kept * V[i, lane] - back * previous[i, lane]
