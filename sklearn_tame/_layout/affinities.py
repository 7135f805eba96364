"""The affinities p_ij of the t-SNE loss: how strongly each pair of neighbors attracts."""

import numpy as np
import scipy.sparse as sp

from sklearn_tame._core.neighbors.margin import TIE_FACTOR
from sklearn_tame._core.neighbors.metric import Metric
from sklearn_tame._core.runtime.arrays import (
    Array,
    Matrix,
    batched,
    entry_rows,
    keep_entries,
    median,
    positive_or,
    row_counts,
    span_of,
    stack,
    with_values,
)
from sklearn_tame._core.runtime.threads import thread_map

# A row's weights are as even as this share of its neighbors would be, so the last has almost none.
_PERPLEXITY_SHARE = 1 / 3
_LEAST_PERPLEXITY = 2.0
# ln beta is found by bisection within this range, in units of the mean squared distance.
_LOG_RANGE = 10.0
_BISECTIONS = 14
# Weights below this share of a usual one are a quarter of the edges, and 2 % of the pull.
_NEGLIGIBLE = 0.04
_BATCH = 2**12


def affinities(distances: sp.csr_array, count: int, metric: Metric) -> Matrix:
    """Return symmetric affinities whose rows sum to 1 on average. ``count`` includes the row."""
    n_others = min(count, median(row_counts(distances))) - 1
    perplexity = max(_PERPLEXITY_SHARE * n_others, _LEAST_PERPLEXITY)

    def convert(rows: Array) -> sp.csr_array:
        part = distances[span_of(rows)]
        part = keep_entries(part, part.indices != rows[entry_rows(part)])
        weights = _gaussian_weights(part, metric, perplexity)
        return keep_entries(with_values(part, weights), weights > _NEGLIGIBLE / perplexity)

    forward = stack(thread_map(convert, batched(distances.shape[0], _BATCH)))
    return sp.csr_array((forward + forward.T) * np.float32(0.5))


def _gaussian_weights(graph: sp.csr_array, metric: Metric, perplexity: float) -> Array:
    """Return exp(-beta d^2) on the edges, with each row's sum 1 and its entropy ln(perplexity)."""
    counts = row_counts(graph)
    starts = graph.indptr[:-1][counts > 0]
    counts = counts[counts > 0]
    if not len(counts):
        return np.empty(0, np.float32)

    def sums(values: Array) -> Array:
        return np.add.reduceat(values, starts)

    squares = metric.to_chord(graph.data) ** 2
    # Neighbors that are equally far but for rounding must stay equal.
    least_unit = (TIE_FACTOR - 1) ** 0.5 * squares[starts]
    squares -= np.repeat(squares[starts], counts)
    units = np.maximum(sums(squares) / counts, least_unit)
    squares = (squares / np.repeat(positive_or(units), counts)).astype(np.float32)
    log_beta = np.zeros(len(counts), np.float32)
    step = _LOG_RANGE
    for _ in range(_BISECTIONS):
        exponents = np.minimum(squares * np.repeat(np.exp(log_beta), counts), np.float32(60))
        weights = np.exp(-exponents)
        totals = sums(weights)
        entropies = np.log(totals) + sums(weights * exponents) / totals
        step /= 2
        log_beta += np.float32(step) * np.sign(entropies - np.float32(np.log(perplexity)))
    return weights / np.repeat(totals, counts)
