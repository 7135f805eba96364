"""Weighted rows that are read a chunk at a time: an array, a memory map or a Dask array."""

from collections.abc import Callable, Hashable
from functools import partial, reduce
from operator import add
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
import scipy.sparse as sp

from sklearn_tame._core.data.duplicates import merge_copies
from sklearn_tame._core.data.validation import as_float64, is_out_of_core
from sklearn_tame._core.runtime.arrays import (
    Array,
    Data,
    Matrix,
    clipped,
    joined,
    take_rows,
    taken,
)
from sklearn_tame._core.runtime.memory import require_memory, working_bytes
from sklearn_tame._core.runtime.threads import progress, say

Summary = TypeVar("Summary")
Chance: TypeAlias = float | Callable[[Matrix], Array]


# What a graph and its eigenproblem take for each row.
_GRAPH_BYTES = 1024
# Fewer rows than this show too little, however wide they are.
_LEAST_SAMPLE = 2000


class Chunk(NamedTuple):
    """Consecutive rows, in single or double precision. The weights of all chunks sum to 1."""

    X: Matrix
    weights: Array
    start: int

    def uniform(self, seed: int) -> Array:
        """Return a random number in (0, 1) for each row, whatever the chunking."""
        # Without the jump, rows that were simulated from the same seed would draw their own values.
        generator = np.random.PCG64(seed).jumped()
        generator.advance(int(self.start))
        return np.random.Generator(generator).random(len(self.weights)) + 2.0**-54


class Sample(NamedTuple):
    """Rows of positive weight, in random order, so that any prefix is a sample too."""

    X: Matrix
    weights: Array
    numbers: Array

    def distinct(self) -> "Sample":
        """Return the distinct rows, each with the weight of all its copies."""
        first, _, masses = merge_copies(self.X, self.weights)
        return Sample(take_rows(self.X, first), masses, self.numbers[first])


class Rows:
    """Rows on this machine. Solvers reach the data through ``reduce`` alone."""

    is_lazy = False
    allow_nan = False
    chunks: tuple[int, ...] | None = None  # of the Dask array from which they were gathered

    def __init__(self, X: Data, weights: Data | None = None, is_unchecked: bool = False) -> None:
        self.X = X
        self.weights = weights
        self._is_unchecked = is_unchecked or is_out_of_core(X)
        self.known: dict[Any, Any] = {}  # what is costly to find out about them, such as a graph
        # On the dense route, for each metric: the numbers of some rows, and their distances.
        self.pairs: dict[Any, tuple[Array, Array]] = {}
        self.n_rows: int = X.shape[0]
        self.total_weight = float(self.n_rows if weights is None else weights.sum())
        self.n_positive = int(self.n_rows if weights is None else (weights > 0).sum())

    @property
    def output_dtype(self) -> type:
        return np.float32 if self.X.dtype == np.float32 else np.float64

    @property
    def is_sparse(self) -> bool:
        return sp.issparse(self.X)

    @property
    def row_size(self) -> int:
        """The number of values that a row stores."""
        if sp.issparse(self.X):
            return 1 + 2 * self.X.nnz // self.n_rows
        return int(np.prod(self.X.shape[1:]))

    @property
    def counts(self) -> Array:
        """The weights, in memory. Each counts the repeats of a row."""
        return np.ones(self.n_rows) if self.weights is None else np.asarray(self.weights)

    def probabilities(self) -> Any:
        """Return the weights, scaled to sum to 1."""
        return self.counts / self.total_weight

    @property
    def shares(self) -> Array:
        """The same, in memory."""
        return np.asarray(self.probabilities())

    def once(self, key: Hashable, compute: Callable[[], Summary]) -> Summary:
        """Return something costly about these rows, which is computed on first use."""
        if key not in self.known:
            self.known[key] = compute()
        return self.known[key]

    def _spans(self, width: int) -> list[slice]:
        values = min(2**22, working_bytes() // 32)
        if is_out_of_core(self.X):  # keep the chunks' copies well below the size of the file
            values = min(values, max(2**19, self.n_rows * self.row_size // 32))
        if sp.issparse(self.X):  # such rows are made dense where the centers are
            width = max(width, min(self.X.shape[1], max(256, 16 * self.row_size)))
        size = max(256, values // max(self.row_size, width, 4))
        return [slice(start, start + size) for start in range(0, self.n_rows, size)]

    def reduce(
        self,
        summarize: Callable[[Chunk], Summary],
        combine: Callable[[Summary, Summary], Summary],
        label: str,
    ) -> Summary:
        """Make one pass over the rows, and combine the summaries of the chunks."""
        spans = self._spans(1)
        chunks = map(self._chunk, progress(spans, label, len(spans)))
        return reduce(combine, (summarize(chunk) for chunk in chunks))

    def map(self, function: Callable[[Matrix], Array], width: int) -> Any:
        """Return ``function`` of the rows, which gives ``width`` columns."""
        result = self.allocate(width)
        spans = self._spans(width + 4)
        for span in progress(spans, "transform", len(spans)):
            result[span] = function(self._read(span))
        return result

    def scalars(self, function: Callable[[Matrix], Array]) -> Any:
        """Do the same for a function that gives one number a row."""
        return self.map(partial(_as_column, function), 1)[:, 0]

    def allocate(
        self,
        width: int,
        alternative: str = "Lower n_components, or pass a Dask array to get a lazy result.",
    ) -> Array:
        """Return an empty result with a row for each of ours."""
        require_memory(
            self.n_rows * width * np.dtype(self.output_dtype).itemsize / 8,
            f"A result of {self.n_rows:,} x {width:,}",
            alternative,
        )
        return np.empty((self.n_rows, width), dtype=self.output_dtype)

    def whole(self, keep_single: bool = False) -> Chunk:
        """Return all rows as one chunk, in double precision unless float32 may stay."""
        self._require_room(self.n_rows)
        X, weights = self.gather()
        if self._is_unchecked or not keep_single:
            X = as_float64(X, self._is_unchecked, self.allow_nan)
        return make_chunk(X, weights, 0, self.total_weight)

    def positive(self, keep_single: bool = False) -> Sample:
        """Return the rows of positive weight, in their order. No others are gathered."""
        if self.n_positive == self.n_rows:
            X, weights, _ = self.whole(keep_single)
            return Sample(X, weights, np.arange(self.n_rows))
        self._require_room(self.n_positive)
        weights = self.shares
        numbers = np.flatnonzero(weights)
        return Sample(self.take(numbers), weights[numbers], numbers)

    def _require_room(self, n_rows: int) -> None:
        require_memory(
            2 * n_rows * self.row_size,
            f"Holding {n_rows:,} rows at once",
            "Use fewer rows, or a solver that reads them in chunks: 'cells' or 'low_rank'.",
        )

    def gather(self) -> tuple[Matrix, Array | None]:
        return self.X, self.weights

    def take(self, numbers: Array) -> Matrix:
        """Return some rows, in double precision."""
        return as_float64(take_rows(self.X, numbers), self._is_unchecked, self.allow_nan)

    def sample(self, size: int, seed: int = 0) -> Sample:
        """Draw about ``size`` rows of positive weight, or all of them."""
        chance = size / max(self.n_positive, 1)
        if self.is_lazy:
            return self.draw(chance, seed)
        # The same draw as a pass would make, without reading the rows that it leaves.
        weights = self.probabilities()
        keys = Chunk(None, weights, 0).uniform(seed)
        drawn = np.flatnonzero((keys <= chance) & (weights > 0))
        drawn = drawn[keys[drawn].argsort()]
        return Sample(self.take(drawn), weights[drawn], drawn)

    def reweighted(self, weights: Array) -> "Rows":
        rows = type(self)(self.X, weights)
        rows.allow_nan = self.allow_nan
        rows.pairs = self.pairs
        return rows

    def without(self, numbers: Array) -> "Rows":
        """Give some rows no weight."""
        weights = self.counts.astype(float)
        weights[numbers] = 0
        return self.reweighted(weights)

    def only(self, sample: Sample) -> tuple["Rows", Array]:
        """Return rows that have a sample's weights, and their ascending numbers among ours."""
        weights = np.bincount(sample.numbers, sample.weights, self.n_rows)
        return self.reweighted(weights), np.arange(self.n_rows)

    def some(self, size: int) -> tuple["Rows", Array]:
        """Do the same for a sample of about this size. If that is all, these very rows serve."""
        if self.n_positive <= size and not self.is_lazy:
            return self, np.arange(self.n_rows)
        return self.only(self.sample(size))

    def thinned(self, size: int, seed: int = 0, required: Array | None = None) -> "Rows":
        """Return the same rows, of which only about ``size`` and the required ones keep weight."""
        if self.n_positive <= size:
            return self
        weights = self.counts
        is_kept = Chunk(None, weights, 0).uniform(seed) <= size / self.n_positive
        if required is not None:
            is_kept[required] = True
        return self.reweighted(weights * is_kept)

    def for_graph(self, seed: int, required: Array | None = None) -> "Rows":
        """Leave weight on as many rows as fit in memory, as a graph needs them in one place."""
        if not is_out_of_core(self.X):
            return self
        size = working_bytes() // (8 * self.row_size + _GRAPH_BYTES)
        rows = self.thinned(max(size, _LEAST_SAMPLE), seed, required)
        say(f"the graph has {rows.n_positive:,} of {self.n_rows:,} rows")
        return rows

    def bounded(self, n_rows: int, at_least: int) -> int:
        """Lower a sample's size if the rows are so wide that it would exceed 32 MB."""
        return clipped(2**22 // self.row_size, min(at_least, n_rows), n_rows)

    def draw(self, chance: Chance, seed: int) -> Sample:
        """Draw each row of positive weight with the given chance."""
        draw = partial(_draw, chance=chance, seed=seed)
        keys, samples = zip(*self.reduce(draw, add, "sample"), strict=True)
        return taken(joined(samples), np.concatenate(keys).argsort())

    def _chunk(self, span: slice) -> Chunk:
        weights = None if self.weights is None else self.weights[span]
        return make_chunk(self._read(span), weights, span.start, self.total_weight)

    def _read(self, span: slice) -> Matrix:
        return (
            as_float64(self.X[span], True, self.allow_nan) if self._is_unchecked else self.X[span]
        )


def make_chunk(X: Data, weights: Array | None, start: int, total_weight: float) -> Chunk:
    weights = np.ones(X.shape[0]) if weights is None else weights
    return Chunk(X, weights / total_weight, start)


def _as_column(function: Callable[[Matrix], Array], X: Matrix) -> Array:
    return function(X)[:, None]


def _draw(chunk: Chunk, chance: Chance, seed: int) -> list[tuple]:
    share = chance(chunk.X) if callable(chance) else chance
    keys = chunk.uniform(seed)
    drawn = np.flatnonzero((keys <= share) & (chunk.weights > 0))
    return [(keys[drawn], Sample(chunk.X[drawn], chunk.weights[drawn], chunk.start + drawn))]


def require_gathered(rows: Rows, method: str) -> Rows:
    if rows.is_lazy:
        raise ValueError(
            f"{method} needs all the data in one place, and was given, or fitted on, a Dask array. "
            "Use an array in memory or a memory map."
        )
    return rows
