"""Rows of a Dask array. Only this module imports Dask, and only a Dask input imports it."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import dask
import dask.array as da
import numpy as np
import scipy.sparse as sp

from sklearn_tame._core.data.rows import Chunk, Rows, Sample, Summary, make_chunk
from sklearn_tame._core.data.validation import (
    as_float64,
    check_weights,
    is_dask,
    require_one_a_row,
    require_valid_weights,
    unwrapped,
)
from sklearn_tame._core.runtime.arrays import Array, Data, Matrix, dense, taken
from sklearn_tame._core.runtime.memory import require_memory
from sklearn_tame._core.runtime.threads import blas, say

# How many summaries one task combines, which bounds what a worker holds at once.
_FAN_IN = 4


class DaskRows(Rows):
    """Workers summarize their own chunks, one thread a task, and only summaries travel."""

    is_lazy = True

    def __init__(self, X: da.Array, weights: Data | None = None) -> None:
        X = _with_known_chunks(X).map_blocks(_plain, "X", meta=np.empty((0, 0), X.dtype))
        X = X.rechunk({1: -1})
        if weights is not None:
            weights = unwrapped(weights, "sample_weight")
            if not is_dask(weights):
                weights = da.from_array(check_weights(weights, X.shape[0]))
            elif hasattr(weights, "to_dask_array"):
                weights = weights.to_dask_array(lengths=True)
            weights = _with_known_chunks(weights).map_blocks(
                _plain, "sample_weight", meta=np.empty((0,) * weights.ndim, weights.dtype)
            )
            weights = weights.astype(float)
            require_one_a_row("sample_weight", weights, X.shape[0])
            require_valid_weights(*dask.compute(weights.min(), weights.sum()))
            weights = weights.rechunk(X.chunks[:1])
        super().__init__(X, weights)

    def probabilities(self) -> da.Array:
        ones = da.ones(self.n_rows, chunks=self.X.chunks[:1])
        return (ones if self.weights is None else self.weights) / self.total_weight

    def reduce(
        self,
        summarize: Callable[[Chunk], Summary],
        combine: Callable[[Summary, Summary], Summary],
        label: str,
    ) -> Summary:
        sizes = self.X.chunks[0]
        blocks = self.X.to_delayed().ravel()
        weights = [None] * len(sizes) if self.weights is None else self.weights.to_delayed()
        starts = np.cumsum(sizes) - sizes
        say(f"pass over {len(sizes)} Dask chunks: {label}")
        shared = dask.delayed(
            _Opaque(summarize, self.allow_nan), traverse=False
        )  # sent once, not once a task
        tasks = [
            dask.delayed(_summarize)(shared, blocks[i], weights[i], starts[i], self.total_weight)
            for i in np.flatnonzero(sizes)
        ]
        fold = dask.delayed(partial(reduce, combine))
        while len(tasks) > 1:
            tasks = [fold(tasks[i : i + _FAN_IN]) for i in range(0, len(tasks), _FAN_IN)]
        return tasks[0].compute()

    def map(self, function: Callable[[Matrix], Array], width: int) -> Any:
        return self.X.map_blocks(
            _apply,
            dask.delayed(_Opaque(function, self.allow_nan), traverse=False),
            width,
            chunks=(self.X.chunks[0], (width,)),
            meta=np.empty((0, width), dtype=self.output_dtype),
        )

    def take(self, numbers: Array) -> Matrix:
        return as_float64(self.X[numbers].compute(), True, self.allow_nan)

    def without(self, numbers: Array) -> Rows:
        every = da.arange(self.n_rows, chunks=self.X.chunks[:1])
        is_kept = every.map_blocks(np.isin, numbers, invert=True, dtype=bool)
        return self.reweighted(is_kept * (1.0 if self.weights is None else self.weights))

    def only(self, sample: Sample) -> tuple[Rows, Array]:
        # The sample is here already, and the client has no room for a weight for every row.
        X, weights, numbers = taken(sample, sample.numbers.argsort())
        return Rows(X, weights), numbers

    def gather(self) -> tuple[Matrix, Array | None]:
        return dask.compute(self.X, self.weights)


def in_chunks(values: Array, chunks: tuple[int, ...]) -> da.Array:
    return da.from_array(values, (chunks, *values.shape[1:]), name=False)


class _Opaque:
    """Hides a function's arguments from Dask, which would search and hash them."""

    def __init__(self, function: Callable, allow_nan: bool) -> None:
        self.function = function
        self.allow_nan = allow_nan


def _with_known_chunks(array: da.Array) -> da.Array:
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array


def _plain(block: Data, name: str) -> Array:
    """Return a masked or a sparse chunk as a plain array."""
    if sp.issparse(block):
        require_memory(np.prod(block.shape), "Making a sparse chunk dense", "Use smaller chunks.")
    return dense(unwrapped(block, name))


def _summarize(
    shared: _Opaque, X: Array, weights: Array | None, start: int, total_weight: float
) -> Any:
    with blas.limit(1):
        return shared.function(
            make_chunk(as_float64(X, True, shared.allow_nan), weights, start, total_weight)
        )


def _apply(X: Array, shared: _Opaque, width: int) -> Array:
    rows = Rows(X, is_unchecked=True)
    rows.allow_nan = shared.allow_nan
    return rows.map(shared.function, width)
