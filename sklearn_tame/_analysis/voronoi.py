"""The Voronoi Laplacian on the training rows, of which several may share a cell."""

from functools import cached_property

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator

from sklearn_tame._core.arrays import Array, Matrix, csr, diagonal, take_rows
from sklearn_tame._core.data.rows import Chunk
from sklearn_tame._core.linalg.lanczos import apply_functions
from sklearn_tame._core.linalg.multigrid import factorize
from sklearn_tame._core.memory import require_memory
from sklearn_tame._core.threads import Workers
from sklearn_tame._core.voronoi.model import VoronoiModel
from sklearn_tame._core.voronoi.pair import VoronoiPair

_TOLERANCE = 1e-9
# Heat flows by a polynomial in an implicit step of this share of the time, whose degree is low.
_STEP = 0.1
# As a function of that step, the flow varies no faster than an exponential of this rate.
_SHARPNESS = 30.0


class VoronoiLaplacian:
    """A function's value in a cell is the mean over its rows, towards which each decays quickly."""

    def __init__(
        self, pair: VoronoiPair, model: VoronoiModel, data: Chunk, workers: Workers
    ) -> None:
        self._pair, self._model, self._X, self._workers = pair, model, data.X, workers
        self._is_placed, size = pair.place >= 0, len(pair.volumes)
        self.masses, cells = pair.row_volumes(data.weights), pair.place[self._is_placed]
        shares = self.masses[self._is_placed] / pair.volumes[cells]
        to_rows = csr(shares, cells, np.r_[0, np.cumsum(self._is_placed)], size)
        self._mean = sp.csr_array(to_rows.T)
        # No mode of the cells around it decays faster than this.
        self._rates = 2 * pair.edges.sum(axis=1) / pair.volumes
        self._row_rates = self._rates[pair.place, None]

    def stiffness(self) -> sp.csr_array:
        pair, counts = self._pair, np.diff(self._mean.indptr).astype(np.float64)
        n_entries = counts @ ((pair.edges > 0) @ counts + counts)
        require_memory(4 * n_entries, f"A matrix of {n_entries:,.0f} entries", "Remove the copies.")
        # Copies are tied together, or each difference between them would be an eigenvalue 0.
        ties = self._rates * pair.volumes * (counts > 1)
        among_rows = self._mean.T @ (pair.stiffness - diagonal(ties)) @ self._mean
        matrix = among_rows + diagonal(self._mean.T @ ties)
        return sp.csr_array((matrix + matrix.T) / 2)

    def apply(self, F: Array, X: Matrix | None = None) -> Array:
        means = self._mean @ F
        values = self._stiffness @ (means - means.mean(axis=0)) / self._pair.volumes[:, None]
        if X is not None:
            return self._interpolate(values, X)
        return self._at_rows(values) + self._row_rates * self._within_cells(F, means)

    def heat(self, u0: Array, time: float) -> Array:
        if time == 0:
            return u0.copy()
        volumes, means = self._pair.volumes, self._mean @ u0
        roots, level = np.sqrt(volumes)[:, None], volumes @ means / volumes.sum()
        moved = level + self._flow(roots * (means - level), roots, time) / roots
        left = np.exp(-time * self._row_rates)
        return self._at_rows(moved) + left * self._within_cells(u0, means)

    def operator(self) -> LinearOperator:
        def transposed(F: Array) -> Array:
            if not self.masses.all():
                raise NotImplementedError("The transpose needs every row to have a cell.")
            return self.masses[:, None] * self.apply(F / self.masses[:, None])

        return LinearOperator(
            (len(self.masses),) * 2,
            matvec=lambda f: self.apply(f.reshape(-1, 1)),
            rmatvec=lambda f: transposed(f.reshape(-1, 1)),
            matmat=self.apply,
            rmatmat=transposed,
            dtype=np.float64,
        )

    @cached_property
    def _stiffness(self) -> sp.csr_array:
        return self._pair.stiffness

    def _flow(self, start: Array, roots: Array, time: float) -> Array:
        """Return exp(-time A) start, for the symmetric A = mass^-1/2 stiffness mass^-1/2."""
        pair = self._pair
        # A solid is too costly to factorize. It is few cells across, so plain steps do.
        if self._model.dimension == 3:
            unit = (self._stiffness.diagonal() / pair.volumes).max()
            return apply_functions(
                lambda V: self._stiffness @ (V / roots) / (unit * roots),
                start,
                lambda values: np.exp(-time * unit * values)[:, None],
                time * unit,
                _TOLERANCE,
            )[..., 0]
        # So much later than the slowest mode dies, a longer step would only be singular.
        step = min(_STEP * time, len(roots) ** 2 * pair.radius**2)
        solve = factorize(diagonal(pair.volumes) + step * self._stiffness, self._workers)

        def flow(values: Array) -> Array:  # values are step mu / (1 + step mu)
            rates = np.where(values > _TOLERANCE**0.5 * (step < _STEP * time), values, 0)
            return np.exp(-time / step * rates / np.maximum(1 - values, 1e-16))[:, None]

        def multiply(V: Array) -> Array:
            return V - roots * solve(roots * V)

        return apply_functions(multiply, start, flow, _SHARPNESS, _TOLERANCE)[..., 0]

    def _within_cells(self, F: Array, means: Array) -> Array:
        return (F - means[self._pair.place]) * self._is_placed[:, None]

    def _at_rows(self, values: Array) -> Array:
        result = values[self._pair.place]
        if len(others := np.flatnonzero(~self._is_placed)):
            result[others] = self._interpolate(values, take_rows(self._X, others))
        return result

    def _interpolate(self, values: Array, X: Matrix) -> Array:
        return self._model.interpolate(values, X, self._workers)
