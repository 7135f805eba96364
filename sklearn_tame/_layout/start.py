"""Where the descent starts, which decides where far groups end up."""

import numpy as np
from sklearn.decomposition import PCA

from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.graph.graph import Graph
from sklearn_tame._core.graph.strays import Strays
from sklearn_tame._core.runtime.arrays import Array, Matrix, draw, take_rows
from sklearn_tame._embedding.basis import columns_of, fit_basis
from sklearn_tame._embedding.diffusion_map import TameDiffusionMap

# This many rows show the large-scale shape, which is all that a start needs.
_SAMPLE = 1000
# Values are clipped at this many times the 99th percentile of their size.
_CLIP = 1.5
# Points that start in one place would never part. This share of the spread parts them.
_JITTER = 1e-3
# A refit of a picture changes its size by less than this factor.
_SAME_SIZE = 2.5


def usual_points(graph: Graph, seed: int) -> Array:
    """Draw no strays, which would take an axis. A sample of a given graph would fall apart."""
    if graph.kernel.is_graph:
        return np.arange(graph.size)
    usual = np.flatnonzero(~Strays(graph).of_points())
    return np.sort(draw(usual, _SAMPLE, seed))


def diffusion_start(basis: TameDiffusionMap, X: Matrix, sample: Array, width: int) -> Array:
    """Return the diffusion map of a sample, at all rows. Precomputed X has the sample's columns."""
    basis.set_params(n_components=min(width, len(sample) - 1))
    fit_basis(basis, Rows(take_rows(X, sample)), None)  # its warnings concern the start alone
    return columns_of(basis, None if len(sample) == X.shape[0] else Rows(X))


def principal_start(X: Matrix, sample: Array, width: int, seed: int) -> Array:
    count = min(width, len(sample) - 1, X.shape[1])
    return (
        PCA(count, random_state=seed)
        .set_output(transform="default")
        .fit(take_rows(X, sample))
        .transform(X)
    )


def at_unit_spread(start: Array) -> Array:
    """Center the columns, draw in the far rows, and give them a spread of 1 together."""
    start = start - np.median(start, axis=0)
    limit = _CLIP * np.quantile(np.abs(start), 0.99) or np.inf
    start = np.clip(start, -limit, limit)
    return start / (start.std() or 1)


def jittered(start: Array, width: int, seed: int) -> Array:
    """Add a little noise, which also fills the columns that too few rows could not give."""
    noise = np.random.default_rng(seed).normal(size=(len(start), width))
    return np.pad(start, [(0, 0), (0, width - start.shape[1])]) + _JITTER * noise


def in_frame_of(earlier: Array, positions: Array) -> Array:
    """Give centered positions an earlier picture's center and size, since a descent keeps growing.

    A start of quite another size was no such picture, and leaves them as they are.
    """
    center = earlier.mean(axis=0)
    scale = np.vdot(earlier - center, positions) / np.vdot(positions, positions)
    return center + scale * positions if 1 / _SAME_SIZE < scale < _SAME_SIZE else positions
