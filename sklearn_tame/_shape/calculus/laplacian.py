"""The Voronoi Laplacian on the training rows, of which several may share a cell."""

import numpy as np
import scipy.sparse as sp

from sklearn_tame._analysis.laplacian import SelfAdjoint
from sklearn_tame._core.data.rows import Chunk
from sklearn_tame._core.linalg.lanczos import apply_functions
from sklearn_tame._core.linalg.multigrid import factorize
from sklearn_tame._core.runtime.arrays import Array, Matrix, csr, diagonal, take_rows
from sklearn_tame._core.runtime.memory import require_memory
from sklearn_tame._shape.voronoi.model import VoronoiModel
from sklearn_tame._shape.voronoi.volumes import FiniteVolumes

_TOLERANCE = 1e-9
# Heat flows by a polynomial in an implicit step of this share of the time, whose degree is low.
_STEP = 0.1
# As a function of that step, the flow varies no faster than an exponential of this rate.
_SHARPNESS = 30.0


# A row with no cell gets this share of the nearest, or the mass matrix would be singular.
_TRACE = 1e-9


class VoronoiLaplacian(SelfAdjoint):
    """A function's value in a cell is the mean over its rows, towards which each decays quickly."""

    def __init__(self, cells: FiniteVolumes, model: VoronoiModel, data: Chunk) -> None:
        self.cells = cells
        self.model = model
        self._X = data.X
        self._is_placed = cells.inverse_index >= 0
        self._masses = cells.row_volumes(data.weights)
        super().__init__(self._flux, self._masses)
        self.mean = self._to_cells(cells.inverse_index, self._masses)
        # No mode of the cells around it decays faster than this.
        self._rates = 2 * cells.edges.sum(axis=1) / cells.volumes
        self._row_rates = self._rates[cells.inverse_index, None]

    def matrices(self) -> tuple[sp.csr_array, sp.csr_array]:
        cells = self.cells
        places = self.nearest_cells(np.arange(self.shape[0]))
        masses = np.where(self._is_placed, self._masses, _TRACE * cells.volumes[places])
        counts = np.bincount(places).astype(float)
        n_entries = counts @ ((cells.edges > 0) @ counts + counts)
        require_memory(4 * n_entries, f"A matrix of {n_entries:,.0f} entries", "Remove the copies.")
        # Copies are tied together, or each difference between them would be an eigenvalue 0.
        mean = self._to_cells(places, masses)
        ties = self._rates * cells.volumes * (counts > 1)
        matrix = mean.T @ (cells.stiffness - diagonal(ties)) @ mean + diagonal(mean.T @ ties)
        stiffness = cells.in_units(sp.csr_array((matrix + matrix.T) / 2), cells.dimension - 2)
        return stiffness, diagonal(cells.in_units(masses, cells.dimension))

    def nearest_cells(self, numbers: Array) -> Array:
        """Return the cell of some rows, or the nearest one."""
        places = self.cells.inverse_index[numbers]
        if (is_stray := places < 0).any():
            strays = take_rows(self._X, numbers[is_stray])
            places[is_stray] = self.model.nearest_rows.nearest(strays, 1)[1][:, 0]
        return places

    def at(self, values: Array, X: Matrix | None) -> Array:
        """Carry values at the cells to any rows. None means the training rows."""
        if X is not None:
            return self.model.interpolate(values, X)
        result = values[self.cells.inverse_index]
        if len(others := np.flatnonzero(~self._is_placed)):
            result[others] = self.at(values, take_rows(self._X, others))
        return result

    def _flux(self, F: Array) -> Array:
        means = self.mean @ F
        flows = self.cells.stiffness @ (means - means.mean(axis=0))
        values = self.at(flows / self.cells.volumes[:, None], None)
        values += self._row_rates * self._within_cells(F, means)
        return self.cells.in_units(values, -2)

    def heat(self, u0: Array, time: float) -> Array:
        if (time := self.cells.in_units(time, -2)) == 0:
            return u0.copy()
        volumes = self.cells.volumes
        means = self.mean @ u0
        roots = np.sqrt(volumes)[:, None]
        level = volumes @ means / volumes.sum()
        moved = level + self._flow(roots * (means - level), roots, time) / roots
        left = np.exp(-time * self._row_rates)
        return self.at(moved, None) + left * self._within_cells(u0, means)

    def _to_cells(self, places: Array, masses: Array) -> sp.csr_array:
        """Return the matrix that averages the rows of each cell."""
        is_placed = places >= 0
        size = len(self.cells.volumes)
        places = places[is_placed]
        masses = masses[is_placed]
        shares = masses / np.bincount(places, masses)[places]
        return sp.csr_array(csr(shares, places, np.r_[0, np.cumsum(is_placed)], size).T)

    def _flow(self, start: Array, roots: Array, time: float) -> Array:
        """Return exp(-time A) start, for the symmetric A = mass^-1/2 stiffness mass^-1/2."""
        cells = self.cells
        # A solid is too costly to factorize. It is few cells across, so plain steps do.
        if self.model.dimension == 3:
            unit = (cells.stiffness.diagonal() / cells.volumes).max()
            return apply_functions(
                lambda V: cells.stiffness @ (V / roots) / (unit * roots),
                start,
                lambda values: np.exp(-time * unit * values)[:, None],
                time * unit,
                _TOLERANCE,
            )[..., 0]
        # So much later than the slowest mode dies, a longer step would only be singular.
        step = min(_STEP * time, len(roots) ** 2)
        solve = factorize(diagonal(cells.volumes) + step * cells.stiffness)

        def flow(values: Array) -> Array:  # values are step mu / (1 + step mu)
            rates = np.where(values > _TOLERANCE**0.5 * (step < _STEP * time), values, 0)
            return np.exp(-time / step * rates / np.maximum(1 - values, 1e-16))[:, None]

        def multiply(V: Array) -> Array:
            return V - roots * solve(roots * V)

        return apply_functions(multiply, start, flow, _SHARPNESS, _TOLERANCE)[..., 0]

    def _within_cells(self, F: Array, means: Array) -> Array:
        return (F - means[self.cells.inverse_index]) * self._is_placed[:, None]
