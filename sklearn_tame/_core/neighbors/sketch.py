"""Short, rounded copies of rows, whose inner products bound squared distances from below."""

import numpy as np

from sklearn_tame._core.runtime.arrays import Array, batched, squared_norms
from sklearn_tame._core.runtime.threads import Workers, blas

# Rows are shortened only if they are wider than this and there are more of them than this.
_WIDE, _MANY = 128, 8000
# The axes that are dropped may hold this share of the squared distance between neighbors. More
# would leave too many candidates to measure, and less would make the products too long.
_LOST = 0.1
# Rounding may be this share of that squared distance.
_ROUNDED = 0.05
_SAMPLE, _QUERIES = 4000, 64


class Sketcher:
    """A sketch holds a row's leading principal components, and the length of the rest.

    A query [-2 x, |x|^2, 1] times a point [y, 1, |y|^2] is |x - y|^2. The squared lengths are
    lowered by more than rounding can add, so the product is never too large.
    """

    def __init__(self, points: Array, may_shorten: bool = True) -> None:
        sample = points[:: 1 + len(points) // _SAMPLE].astype(np.float64)
        self._origin = sample.mean(axis=0).astype(points.dtype)
        sample -= self._origin
        # A power of two, so that scaling is exact.
        self.unit = 2.0 ** int(np.frexp(np.abs(sample).max() or float(np.ptp(points)) or 1.0)[1])
        sample /= self.unit
        squares, queries = (
            squared_norms(sample),
            np.arange(len(sample))[:: 1 + len(sample) // _QUERIES],
        )
        with blas.limit(1):  # its threads would spin on after this small product, and slow ours
            apart = squares[queries, None] + squares - 2 * sample[queries] @ sample.T
        apart[np.arange(len(queries)), queries] = 4 * squares.max()
        gaps = np.maximum(apart.min(axis=1), 0)
        self.spacing = float(np.sqrt(np.median(gaps)))

        width = points.shape[1]
        single = (2 * width + 32) * float(np.finfo(np.float32).eps)
        is_fine = np.mean(2 * single * squares[queries] < _ROUNDED * gaps) > 0.9
        extent = max(float(points.max()), -float(points.min())) / self.unit
        self._dtype = (
            np.float32 if is_fine and extent < 1e12 and 1e-12 < self.unit < 1e12 else np.float64
        )
        self.error = (2 * width + 32) * float(np.finfo(self._dtype).eps)
        self._axes = None
        if may_shorten and width > _WIDE and len(points) > _MANY and width < len(sample):
            variances, axes = np.linalg.eigh(sample.T @ sample / len(sample))
            dropped = int(np.searchsorted(2 * np.cumsum(variances), _LOST * np.median(gaps)))
            if width / 3 < dropped:
                self._axes = np.ascontiguousarray(
                    axes[:, ::-1][:, : max(16, width - dropped)], self._dtype
                )

    @property
    def is_lossy(self) -> bool:
        return self._axes is not None

    def of_points(self, X: Array, workers: Workers) -> Array:
        width = X.shape[1] if self._axes is None else self._axes.shape[1] + 1
        sketches = np.empty((len(X), width + 2), dtype=self._dtype)

        def fill(part: Array) -> None:
            span = slice(part[0], part[-1] + 1)
            sketches[span] = self.as_points(self._shorten(X[span]))

        workers.map(fill, batched(len(X), 1 + 2**19 // X.shape[1]))
        return sketches

    def of_queries(self, X: Array) -> Array:
        return self.as_queries(self._shorten(X))

    def as_points(self, Z: Array) -> Array:
        return self._extend(Z, -1)

    def as_queries(self, Z: Array) -> Array:
        sketches = self._extend(Z, -2)
        sketches[:, :-2] *= -2
        return sketches

    def squares(self, chords: Array) -> Array:
        """Return squared lengths in the sketches' units, rounded up."""
        return ((chords / self.unit) ** 2 * (1 + self.error) + 1e-30).astype(self._dtype)

    def rounding(self, queries: Array, squares: Array | float) -> Array:
        """Return how far a bound may be too low, for points of the given squared length."""
        return 4 * self.error * (queries[:, -2] + squares)

    def projection_rounding(self, queries: Array) -> Array:
        """Return how far the gap to a nearby point may be too long, along a unit vector."""
        return 4 * self.error * np.sqrt(queries[:, -2])

    def longest(self, queries: Array, bounds: Array) -> Array:
        """Return the longest chords that can have these bounds, if the sketches are whole."""
        # The point is at most |x| + d from the origin.
        margin = self.rounding(queries, 2 * queries[:, -2] + 2 * np.abs(bounds))
        return np.sqrt(np.maximum(bounds + margin, 0), dtype=np.float64) * self.unit

    def offsets(self, X: Array) -> Array:
        """Return whole rows, in the sketches' units and precision."""
        Z = np.subtract(X, self._origin, dtype=np.result_type(X, self._origin, self._dtype))
        Z /= self.unit
        return Z.astype(self._dtype, copy=False)

    def origin_terms(self, offsets: Array) -> tuple[Array, float]:
        """Return the products of offsets with the origin, and its length, in the same units."""
        origin = self._origin.astype(np.float64) / self.unit
        return offsets @ origin, float(np.linalg.norm(origin))

    def _shorten(self, X: Array) -> Array:
        Z = self.offsets(X)
        if self._axes is None:
            return Z
        head = Z @ self._axes
        Z -= head @ self._axes.T  # a difference of squared lengths would lose half the digits
        return np.column_stack([head, np.sqrt(squared_norms(Z))])

    def _extend(self, Z: Array, length_column: int) -> Array:
        sketches = np.ones((len(Z), Z.shape[1] + 2), dtype=self._dtype)
        sketches[:, :-2] = Z
        sketches[:, length_column] = squared_norms(sketches[:, :-2]) * (1 - self.error)
        return sketches
