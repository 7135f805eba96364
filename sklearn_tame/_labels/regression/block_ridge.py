"""A ridge on features, and the same ridge without each block of examples in turn.

All come from sums over the rows, which one pass gathers from data of any size.
"""

from collections.abc import Iterable
from functools import partial
from operator import add
from typing import NamedTuple

import numpy as np
from scipy.linalg import get_lapack_funcs

from sklearn_tame._core.data.rows import Chunk
from sklearn_tame._core.linalg.dense import solve_definite
from sklearn_tame._core.runtime.arrays import Array, batched
from sklearn_tame._core.runtime.memory import require_memory
from sklearn_tame._core.runtime.threads import thread_map
from sklearn_tame._labels.regression.examples import Examples
from sklearn_tame._labels.regression.features import (
    ROWS_AT_ONCE,
    Features,
    block_sums,
)
from sklearn_tame._labels.regression.kernel_ridge import STEP, best_exponent

# The penalty is judged on as many blocks as hold this many examples.
_JUDGED = 4000
# Below this share of a feature's mean square, a variance is rounding.
_ROUNDING = 1e-13
EXPONENTS = range(-18, 13)


class BlockRidge(NamedTuple):
    """Coefficients of the raw features, with the intercept in a last row."""

    whole: Array
    without: Array  # one for each block
    features: Features

    @classmethod
    def fit(cls, features: Features, examples: Examples, starts: Iterable[int]) -> "BlockRidge":
        """Search for the penalty from some exponents. It is for an example of average weight."""
        n_blocks = examples.blocks.max() + 1
        size = len(features.whitening)
        width = size + examples.Y.shape[1]
        require_memory(2 * n_blocks * width**2, "The ridge", "Use fewer components or classes.")
        fits = np.empty((1 + n_blocks, size + 1, examples.Y.shape[1]))
        # The penalty on whitened coefficients, as a quadratic form of the raw ones.
        root = get_lapack_funcs("trtri", [features.whitening])(features.whitening)[0]
        costs = root.T @ root
        for columns, some in examples.by_pattern():
            fits[..., columns] = _fits(features, some, costs, n_blocks, starts)
        return cls(fits[0], fits[1:], features)

    def left_out(self, examples: Examples) -> Array:
        """Return each example's prediction from the other blocks. This takes a pass."""
        predict = partial(_predict, self.features, self.without, examples.blocks[examples.of_row])
        found = np.vstack(examples.rows.reduce(predict, add, "left out"))
        return found[np.searchsorted(np.sort(examples.numbers), examples.numbers)]


def _fits(
    features: Features, examples: Examples, costs: Array, n_blocks: int, starts: Iterable[int]
) -> list[Array]:
    """Return the fit on all examples, and then those without each block."""
    size = len(costs)
    sums = block_sums(features, examples, n_blocks)
    total = sums.sum(axis=0)
    counts = np.bincount(examples.blocks, minlength=n_blocks)

    def solve(exponent: int, block: int | None) -> Array:
        is_whole = block is None or counts[block] == len(examples.Y)
        known = total if is_whole else total - sums[block]
        means = known[-1, :-1] / known[-1, -1]
        centered = known[:size, :-1] - np.outer(known[:size, -1], means)
        matrix = centered[:, :size] + STEP**exponent / len(examples.Y) * costs
        matrix.flat[:: size + 1] += _ROUNDING * total.diagonal()[:size]
        coefficients = solve_definite(matrix, centered[:, size:])
        return np.vstack([coefficients, means[size:] - means[:size] @ coefficients])

    def held_out_error(exponent: int, block: int) -> float:
        fit = solve(exponent, block)
        misfit = np.vstack([fit[:-1], -np.eye(fit.shape[1]), fit[-1]])
        return float((misfit * (sums[block] @ misfit)).sum())

    judged = range(min(n_blocks, max(2, 1 + int(np.searchsorted(counts.cumsum(), _JUDGED)))))
    best = best_exponent(
        lambda exponent: sum(thread_map(partial(held_out_error, exponent), judged)),
        starts,
        EXPONENTS,
    )
    return thread_map(partial(solve, best), [None, *range(n_blocks)])


def _predict(features: Features, fits: Array, blocks: Array, chunk: Chunk) -> list[Array]:
    def visit(part: Array) -> Array:
        E = features.raw(chunk.X[part], chunk.start + part)
        own = blocks[chunk.start + part]
        found = np.empty((len(part), fits.shape[2]))
        for block in np.unique(own):
            found[own == block] = E[own == block] @ fits[block, :-1] + fits[block, -1]
        return found

    return thread_map(visit, batched(np.flatnonzero(chunk.weights), ROWS_AT_ONCE // 4), "blocks")
