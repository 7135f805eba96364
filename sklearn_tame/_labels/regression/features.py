"""Features that span a basis of eigenfunctions, and the fitted combinations of them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from operator import add

import numpy as np

from sklearn_tame._core.data.rows import Chunk, Sample
from sklearn_tame._core.runtime.arrays import Array, Matrix, batched
from sklearn_tame._core.runtime.records import record
from sklearn_tame._core.runtime.threads import thread_map
from sklearn_tame._core.solvers.model import ColumnScaling, Model
from sklearn_tame._core.spectrum.factor import KernelColumns
from sklearn_tame._core.spectrum.fitted import Spectrum, embed
from sklearn_tame._labels.regression.coordinates import Coordinates
from sklearn_tame._labels.regression.examples import Examples

ROWS_AT_ONCE = 1024


@record
class Projection:
    """Combinations of eigenfunctions, which extend to any row as they do. Its fields are stored."""

    model: Model
    scaling: ColumnScaling
    offset: Array
    matrix: Array | None = None  # combines the model's columns, unless they are combined already

    @classmethod
    def of_columns(cls, columns: KernelColumns, coefficients: Array, offset: Array) -> "Projection":
        scaling = ColumnScaling(np.ones(len(offset)), symmetric=True, with_trivial=False)
        return cls(columns.model(coefficients), scaling, offset)

    def __call__(self, X: Matrix) -> Array:
        columns = embed(self.model, self.scaling, X)
        return (columns if self.matrix is None else columns @ self.matrix) + self.offset


class Features(ABC):
    """Training rows have the features ``raw @ whitening``."""

    whitening: Array  # upper triangular

    @abstractmethod
    def raw(self, X: Matrix, numbers: Array) -> Array:
        """Return the features before whitening, which is cheaper to apply to sums over rows."""

    def __call__(self, sample: Sample) -> Array:
        def whitened(part: Array) -> Array:
            return self.raw(sample.X[part], sample.numbers[part]) @ self.whitening

        return np.vstack(thread_map(whitened, batched(len(sample.numbers), ROWS_AT_ONCE // 2)))


@dataclass
class KernelFeatures(Features):
    """The core's low-rank factor of the normalized kernel, which spans all its sqrt(lambda) phi."""

    columns: KernelColumns
    whitening: Array
    coordinates: Coordinates | None = None

    def raw(self, X: Matrix, numbers: Array) -> Array:
        return self.columns(X if self.coordinates is None else self.coordinates(X))

    def projection(self, coefficients: Array, offset: Array) -> Projection:
        return Projection.of_columns(self.columns, coefficients, offset)


class BasisFeatures(Features):
    """The columns of a fitted transformer."""

    def __init__(self, spectrum: Spectrum) -> None:
        self._model = spectrum.model
        self._scaling = spectrum.scaling
        self._known = spectrum.embedding if isinstance(spectrum.embedding, np.ndarray) else None
        self.whitening = np.eye(len(self._scaling.scales))

    def raw(self, X: Matrix, numbers: Array) -> Array:
        if self._known is None:
            return embed(self._model, self._scaling, X)
        return self._known[numbers].astype(float)

    def projection(self, coefficients: Array, offset: Array) -> Projection:
        return Projection(self._model, self._scaling, offset, coefficients)


def weighted_products(E: Array, Y: Array, weights: Array) -> Array:
    """Return the weighted products of the columns of [E, Y, 1]."""
    columns = np.column_stack([E, Y, np.ones(len(Y))])
    columns *= np.sqrt(weights)[:, None]
    return columns.T @ columns


def typical_distance(distances: Array) -> float:
    """Return a mean, which many idle rows cannot shrink, of all but the few longest distances."""
    if not (distances := distances[distances > 0]).size:
        return 1.0
    return float(np.minimum(distances, np.quantile(distances, 0.97)).mean())


def block_sums(features: Features, examples: Examples, n_blocks: int) -> Array:
    """Return those products of the raw features in each block of examples. This takes a pass."""
    gather = partial(_gather, features, examples.Y, examples.of_row, examples.blocks, n_blocks)
    return examples.rows.reduce(gather, add, "ridge")


def _gather(
    features: Features, Y: Array, of_row: Array, blocks: Array, n_blocks: int, chunk: Chunk
) -> Array:
    size = len(features.whitening) + Y.shape[1] + 1
    sums = np.zeros((n_blocks, size, size))
    rows = np.flatnonzero(chunk.weights)

    def visit(block: int) -> None:
        for part in batched(rows[blocks[of_row[chunk.start + rows]] == block], 2 * ROWS_AT_ONCE):
            E = features.raw(chunk.X[part], chunk.start + part)
            sums[block] += weighted_products(E, Y[of_row[chunk.start + part]], chunk.weights[part])

    thread_map(visit, range(n_blocks), "blocks")
    return sums
