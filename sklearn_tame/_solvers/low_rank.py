"""The low-rank solver: K is replaced by F F^T, which leaves an r x r eigenproblem."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from operator import add

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components
from sklearn.utils.extmath import row_norms

from sklearn_tame._data.rows import Chunk, Rows
from sklearn_tame._kernels.binding import bind
from sklearn_tame._kernels.definition import Centers, Kernel
from sklearn_tame._kernels.tiled import TiledKernel
from sklearn_tame._nystrom import (
    DEGREE,
    DENSITY,
    NystromModel,
    blend,
    nystrom_coefficients,
    reciprocals,
    require_positive_degrees,
)
from sklearn_tame._solvers.check import N_PROBES, Probes, check, may_use_single_precision
from sklearn_tame._solvers.cholesky import Landmarks, add_landmarks
from sklearn_tame._solvers.defects import low_rank_defects
from sklearn_tame._solvers.pieces import LINK_ROUNDING, Pieces
from sklearn_tame._solvers.pilot import Pilot
from sklearn_tame._solvers.priority import PrioritySample
from sklearn_tame._solvers.problem import Problem, Solution
from sklearn_tame._solvers.spectrum import dense_pairs
from sklearn_tame._threads import Workers
from sklearn_tame._typing import Array, Matrix

_FIRST_RANK, _GROWTH = 256, 2.2
# How many of the worst-explained rows are kept as candidates for more landmarks.
_POOL = 8000


def highest_rank(rows: Rows) -> int:
    """Bound the effort, which is n r^2."""
    return int(np.clip(np.sqrt(5e11 / rows.n_rows), 1200, 3000))


def solve_low_rank(
    problem: Problem, rows: Rows, pilot: Pilot, limit: int, workers: Workers
) -> Iterator[Solution]:
    """Yield checked solutions of higher and higher rank, up to ``limit``."""
    kernel, pool = problem.kernel, pilot.sample.X
    claims = pilot.sample.weights / _rough_density(kernel, pool, workers)
    rank, landmarks = max(_FIRST_RANK, 4 * problem.n_checked), None
    limit = max(limit, 2 * problem.n_checked)
    while True:
        problem = replace(problem, seed=problem.seed + 2)
        landmarks = add_landmarks(
            kernel, landmarks, pool, claims, min(rank, limit), problem.seed, workers
        )
        if landmarks is None:
            return
        workers.say(f"low_rank: {len(landmarks.whitening):,} landmarks")
        model, n_pieces, worst = _solve(problem, rows, landmarks, workers)
        X, inflation, (weights, _) = worst.take(N_PROBES)
        probes = Probes(X, weights * inflation, weights)
        yield check(problem, rows, model, probes, low_rank_defects, "low_rank", n_pieces, workers)
        if len(landmarks.whitening) == limit:
            return
        pool, inflation, (_, claims) = worst.take(_POOL)
        rank, claims = int(_GROWTH * len(landmarks.whitening)) + 16, claims * inflation


def _rough_density(kernel: Kernel, X: Matrix, workers: Workers) -> Array:
    """Estimate q. The normalized kernel divides by it, so sparse places need more landmarks."""
    references = X[:256]
    sums = bind(kernel, Centers(references)).product(X, np.ones((references.shape[0], 1)), workers)
    density = np.abs(sums[:, 0]) + 0.1 * np.abs(kernel.diagonal(X))
    return np.where(density > 0, density, np.inf)


def _solve(
    problem: Problem, rows: Rows, landmarks: Landmarks, workers: Workers, quick: bool = True
) -> tuple[NystromModel, int, PrioritySample]:
    whitening = landmarks.whitening
    between = problem.kernel.matrix(landmarks.points, landmarks.points)
    diagonal = between.diagonal()
    model, trivial = _degree_model(problem, rows, landmarks, between, quick, workers)
    mean_degree = float(trivial @ trivial)
    require_positive_degrees(np.array(mean_degree), 1e-24 * diagonal.max())
    factor: Array = whitening.astype(model.tiled.dtype)
    summarize = partial(_gram, model, factor, rows.bounded(_POOL, 2000), problem.seed)
    gram, worst = rows.reduce(summarize, _add_grams, workers, "low-rank matrix")
    links = np.abs(between) > LINK_ROUNDING * np.sqrt(np.outer(diagonal, diagonal))
    pieces = Pieces(trivial, connected_components(sp.csr_matrix(links), directed=False)[1])
    eigenvalues, vectors, _ = dense_pairs(gram, pieces, problem.n_checked)
    # Single precision loses the faint links of an outlier. No probe would show that, because an
    # outlier becomes a landmark, and a landmark looks perfectly explained.
    if model.single_precision and problem.tol * np.abs(1 - eigenvalues).min() < 1e-5:
        return _solve(problem, rows, landmarks, workers, quick=False)

    # Phi(x) = F(x) . v / (q^alpha sqrt(p)), so that psi(x) is F(x) . v over the degree's sum.
    numerators = whitening @ vectors * np.sqrt(mean_degree * reciprocals(eigenvalues))
    coefficients, fallback = np.hstack([model.coefficients, numerators]), model.fallback
    if fallback is not None:
        sums = between @ coefficients
        psi = sums[:, 2:] / sums[:, DEGREE, None]
        positive = nystrom_coefficients(fallback[:, 1], fallback[:, 2], psi, eigenvalues)
        fallback = np.hstack([fallback[:, :1], positive])
    model = replace(
        model,
        coefficients=coefficients,
        fallback=fallback,
        eigenvalues=eigenvalues,
        mean_degree=mean_degree,
        single_precision=False,  # signed coefficients cancel
    )
    return model, pieces.count, worst


def _degree_model(
    problem: Problem,
    rows: Rows,
    landmarks: Landmarks,
    between: Array,
    quick: bool,
    workers: Workers,
) -> tuple[NystromModel, Array]:
    """Return the model of q and p alone, and the trivial vector among the features."""
    whitening, diagonal = landmarks.whitening, between.diagonal()
    # Whitening magnifies rounding by this much.
    gain = np.sqrt((row_norms(whitening, squared=True) * diagonal).max())
    decays = between.min() >= 0 and np.ptp(diagonal) < 1e-6 * diagonal[0]
    model = NystromModel(
        problem.kernel,
        Centers(landmarks.points),
        np.ones((len(whitening), 2)),
        np.empty(0),
        problem.alpha,
        mean_degree=1.0,
        single_precision=quick and may_use_single_precision(problem, rows, gain),
    )

    def with_sums(density: Array, degree: Array) -> NystromModel:
        signed, positive = np.stack([density, degree], axis=2)
        return replace(
            model,
            coefficients=whitening @ (whitening.T @ signed),
            fallback=np.column_stack([1 / diagonal, positive + 1e-30]) if decays else None,
        )

    def column_sums(divisor: NystromModel | None) -> Array:
        return rows.reduce(partial(_column_sums, model.tiled, divisor), add, workers, "degrees")

    density = column_sums(None)
    degree = column_sums(with_sums(density, density)) if problem.alpha else density
    return with_sums(density, degree), whitening.T @ degree[0]


def _degree_sums(
    model: NystromModel, X: Matrix, weights: Array
) -> tuple[Array, Array, Array, Array]:
    """Return a block's strip of the kernel, its K(x, x), and its sums for q and p q^alpha."""
    columns, values = model.tiled.strip(X)
    sums = (values @ model.summands[0][columns]).astype(np.float64)
    diagonal = model.kernel.diagonal(X)
    idle = (weights == 0) | (diagonal == 0)
    if model.fallback is not None:
        sums = blend(sums, 0.0)[0]
        # Whatever the landmarks miss, a row has its own part.
        sums[:, DENSITY] = np.maximum(sums[:, DENSITY], weights * diagonal)
        own = weights * diagonal / np.where(idle, 1, sums[:, DENSITY]) ** model.alpha
        sums[:, DEGREE] = np.maximum(sums[:, DEGREE], own)
    sums[idle | ~sums.any(axis=1)] = np.inf
    require_positive_degrees(sums)
    return columns, values, diagonal, sums


def _column_sums(
    tiled: TiledKernel, model: NystromModel | None, chunk: Chunk, workers: Workers
) -> Array:
    """Return K(landmarks, X) @ c, and the sum of c over the rows that are nearest each landmark.

    Here c is the weights, divided by the model's q^alpha if there is a model.
    """

    def visit(block: Array) -> Array:
        X, sources = chunk.X[block], chunk.weights[block]
        if model is None:
            columns, values = tiled.strip(X)
        else:
            columns, values, _, sums = _degree_sums(model, X, sources)
            sources = sources / sums[:, DENSITY] ** model.alpha
        result = np.zeros((2, tiled.n_centers))
        if len(columns):
            nearest = np.bincount(values.argmax(axis=1), sources, len(columns))
            result[:, columns] = sources @ values, nearest
        return result

    return workers.reduce(visit, tiled.blocks(chunk.X), add)


def _gram(
    model: NystromModel, whitening: Array, size: int, seed: int, chunk: Chunk, workers: Workers
) -> tuple[Array, PrioritySample]:
    """Return the normalized kernel in the features' space, and the rows that it explains worst."""
    claims, residuals = np.empty((2, len(chunk.weights)))

    def visit(block: Array) -> Array:
        weights = chunk.weights[block]
        columns, values, diagonal, sums = _degree_sums(model, chunk.X[block], weights)
        claims[block] = weights / (sums[:, DENSITY] ** model.alpha * sums[:, DEGREE])
        features = values.astype(whitening.dtype, copy=False) @ whitening[columns]
        residuals[block] = np.abs(diagonal - row_norms(features, squared=True))
        features *= np.sqrt(claims[block]).astype(whitening.dtype)[:, None]
        return (features.T @ features).astype(np.float64)

    gram = workers.reduce(visit, model.tiled.blocks(chunk.X), add, "blocks")
    scores = claims * residuals
    # A part of the draw is by weight alone, in case an indefinite kernel hides its residual.
    scores += chunk.weights * (0.25 * scores.sum() / (chunk.weights.sum() + 1e-300) + 1e-30)
    sample = PrioritySample.draw(
        chunk.X, scores, chunk.uniform(seed), [chunk.weights, claims], size
    )
    return gram, sample


def _add_grams(
    first: tuple[Array, PrioritySample], second: tuple[Array, PrioritySample]
) -> tuple[Array, PrioritySample]:
    return first[0] + second[0], first[1].merge(second[1])
