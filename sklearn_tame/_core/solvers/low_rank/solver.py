"""The low-rank solver: K is replaced by F F^T, which leaves an r x r eigenproblem."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import count
from operator import add

import numpy as np
import scipy.sparse as sp

from sklearn_tame._core.data.rows import Chunk, Rows
from sklearn_tame._core.kernels.kernel import Centers, Kernel
from sklearn_tame._core.kernels.operators.choice import bind_points
from sklearn_tame._core.kernels.operators.interface import FULL, SINGLE
from sklearn_tame._core.kernels.operators.matrices import DenseBlock
from sklearn_tame._core.kernels.operators.tiled import TiledKernel
from sklearn_tame._core.linalg.pieces import EDGE_ROUNDING
from sklearn_tame._core.linalg.sparse import piece_labels
from sklearn_tame._core.runtime.arrays import (
    TINY,
    Array,
    Matrix,
    clipped,
    derived_seed,
    joined,
    no_values,
    positions,
    positive_or,
    squared_norms,
)
from sklearn_tame._core.runtime.threads import say
from sklearn_tame._core.solvers.error.check import (
    CheckRows,
    blend_shares,
    check,
    draw_check_rows,
    may_use_single_precision,
)
from sklearn_tame._core.solvers.error.defects import low_rank_defects
from sklearn_tame._core.solvers.interface import Problem, Solution, Solver, Task
from sklearn_tame._core.solvers.low_rank.features import Landmarks, is_indefinite
from sklearn_tame._core.solvers.low_rank.landmarks import (
    add_indefinite_landmarks,
    add_landmarks,
    centroid_landmarks,
)
from sklearn_tame._core.solvers.low_rank.priority import PrioritySample
from sklearn_tame._core.solvers.low_rank.walk import LowRankWalk, with_coefficients
from sklearn_tame._core.solvers.model import (
    DEGREE,
    DENSITY,
    Model,
    reciprocals,
    require_positive_degrees,
)
from sklearn_tame._core.solvers.walk import Walk, density_correction

# The first attempt's rank, and the factor by which each next one grows.
_FIRST_RANK = 256
_RANK_PER_PAIR = 4
_GROWTH = 2.2
# The effort n r^2 bounds the rank, within these limits.
_MOST_EFFORT = 5e11
_HIGHEST_RANKS = (1200, 3000)
# With fewer rows for each landmark, the exact solver is quicker.
_ROWS_PER_LANDMARK = 10
# Each patch as wide as the kernel needs this many. With few patches or many dimensions, they
# beat cells.
_LANDMARKS_PER_WIDTH = 4
_FEW_WIDTHS = 25
_MANY_DIMENSIONS = 3.5
# The share of the draw that ignores the residual.
_BY_WEIGHT = 0.25
# How many of the worst-explained rows are kept as candidates for more landmarks.
_POOL = 8000
# A rough density is a sum over this many rows.
_REFERENCES = 256


def highest_rank(rows: Rows) -> int:
    return clipped(np.sqrt(_MOST_EFFORT / rows.n_rows), *_HIGHEST_RANKS)


class LowRankSolver(Solver):
    name = "low_rank"

    def unsupported(self, problem: Problem, rows: Rows) -> str | None:
        return problem.needs_all_rows

    def priority(self, task: Task) -> float:
        if not task.is_worth_approximating:
            return 0.0
        extent = task.extent
        if _LANDMARKS_PER_WIDTH * extent.n_widths >= _most_landmarks(task):
            return 0.0
        return 3.0 if extent.n_widths < _FEW_WIDTHS or extent.dimension > _MANY_DIMENSIONS else 1.0

    def attempts(self, task: Task) -> Iterator[Solution]:
        problem = task.problem
        rows = task.rows
        kernel = problem.kernel
        pool, weights, _ = task.extent.sample
        extend = add_landmarks if _is_definite(kernel, pool) else add_indefinite_landmarks
        demand = weights / _rough_density(kernel, pool)
        rank = max(_FIRST_RANK, _RANK_PER_PAIR * problem.n_checked)
        landmarks = None
        limit = max(_most_landmarks(task), 2 * problem.n_checked)
        if extend is add_landmarks and not kernel.centroid_obstacle:
            landmarks = centroid_landmarks(kernel, pool, min(rank, limit) // 2, problem.seed)
        for attempt in count():
            seed = derived_seed(problem.seed, f"low_rank {attempt}")
            more = extend(kernel, landmarks, pool, demand, min(rank, limit), seed)
            if (landmarks := more or (None if attempt else landmarks)) is None:
                return
            say(f"low_rank: {len(landmarks.whitening):,} landmarks")
            seeded = replace(problem, seed=derived_seed(seed, "pool"))
            model, n_pieces, worst, counts = _solve(seeded, rows, landmarks)
            check_rows = _check_rows(model, worst, counts, seed)
            yield check(problem, rows, model, check_rows, low_rank_defects, self.name, n_pieces)
            if len(landmarks.whitening) >= limit:
                return
            pool = worst.X
            rank = int(_GROWTH * len(landmarks.whitening)) + 16
            demand = worst.demand * counts

    def walks(self, model: Model, rows: Rows, fine: bool) -> Iterator[Walk]:
        yield LowRankWalk(model, rows)


def _most_landmarks(task: Task) -> int:
    rows_each = _ROWS_PER_LANDMARK if task.can_go_exact else 1
    return min(highest_rank(task.rows), task.rows.n_positive // rows_each)


def _is_definite(kernel: Kernel, X: Matrix) -> bool:
    if kernel.is_definite is not None:
        return kernel.is_definite
    return not is_indefinite(np.linalg.eigvalsh(kernel.matrix(X[:600], X[:600])))


def _check_rows(model: Model, pool: PrioritySample, counts: Array, seed: int) -> CheckRows:
    """Draw by what the landmarks leave unexplained, and by where each eigenfunction lives.

    A light cluster can be well explained and still own an eigenvalue, which its faint edges decide.
    """
    psi, _, log_degree = model.evaluate(pool.X)
    weights = pool.weights * counts
    presence = (weights * np.exp(log_degree))[:, None] * psi * psi
    presence = (presence / (presence.sum(axis=0) + TINY)).max(axis=1)
    unexplained = pool.scores * counts
    importance = blend_shares([unexplained, unexplained, presence])
    return draw_check_rows(pool.X, weights, pool.weights, importance, seed)


def _rough_density(kernel: Kernel, X: Matrix) -> Array:
    """Estimate q. The normalized kernel divides by it, so sparse places need more landmarks."""
    references = X[:_REFERENCES]
    sums = bind_points(kernel, references).product(X, np.ones((references.shape[0], 1)))
    density = np.abs(sums[:, 0]) + 0.1 * np.abs(kernel.diagonal(X))
    return positive_or(density, np.inf)


def _solve(
    problem: Problem, rows: Rows, landmarks: Landmarks, quick: bool = True
) -> tuple[Model, int, PrioritySample, Array]:
    between = problem.kernel.matrix(landmarks.points, landmarks.points)
    diagonal = np.abs(between.diagonal())
    signs = landmarks.signs
    model, bound, sums = _degree_model(problem, rows, landmarks, between, quick)
    trivial = landmarks.whitening.T @ sums
    mean_degree = float(trivial @ (signs * trivial))
    require_positive_degrees(np.array(mean_degree), 1e-24 * diagonal.max())
    size = rows.bounded(_POOL, 2000)
    summarize = partial(_gram, model, bound, landmarks, size, rows.is_lazy, problem.seed)
    gram, worst = rows.reduce(summarize, partial(_add_grams, size), "low-rank matrix")
    worst, counts = worst.with_counts(size)
    worst = worst if rows.is_lazy else worst._replace(X=rows.take(worst.X))
    edges = np.abs(between) > EDGE_ROUNDING * np.sqrt(np.outer(diagonal, diagonal))
    labels = piece_labels(sp.csr_array(edges))
    eigenvalues, vectors = landmarks.eigenpairs(gram, trivial, labels, problem.n_checked)
    # Single precision loses the faint edges of an outlier. No check row would show that, because an
    # outlier becomes a landmark, and a landmark looks perfectly explained.
    if model.single_precision and problem.tol * np.abs(1 - eigenvalues).min() < 1e-5:
        return _solve(problem, rows, landmarks, quick=False)

    # Phi(x) = F(x) . v / (q^alpha sqrt(p)), so that psi(x) is F(x) . v over the degree's sum.
    inverses = reciprocals(eigenvalues)
    numerators = landmarks.whitening @ vectors * np.sqrt(mean_degree * inverses)
    model = with_coefficients(model, np.hstack([model.coefficients, numerators]), inverses)
    model = replace(model, eigenvalues=eigenvalues, mean_degree=mean_degree)
    return model, int(labels.max()) + 1, worst, counts


def _degree_model(
    problem: Problem, rows: Rows, landmarks: Landmarks, between: Array, quick: bool
) -> tuple[Model, TiledKernel, Array]:
    """Return the model of q and p alone, its kernel, and the landmarks' sums for p."""
    whitening = landmarks.whitening
    diagonal = between.diagonal()
    # Whitening magnifies rounding by this much.
    gain = np.sqrt((squared_norms(whitening) * np.abs(diagonal)).max())
    decays = between.min() >= 0 and np.ptp(diagonal) < 1e-6 * diagonal[0]
    model = Model(
        problem.kernel,
        Centers(landmarks.points),
        np.ones((len(whitening), 2)),
        no_values(),
        problem.alpha,
        mean_degree=1.0,
        single_precision=quick and may_use_single_precision(problem, rows, gain),
    )
    bound = bind_points(
        problem.kernel, landmarks.points, SINGLE if model.single_precision else FULL
    )

    def with_sums(density: Array, degree: Array) -> Model:
        signed, positive = np.stack([density, degree], axis=2)
        return replace(
            model,
            coefficients=landmarks.coefficients(signed),
            fallback=np.column_stack([1 / diagonal, positive + 1e-30]) if decays else None,
        )

    def column_sums(divisor: Model | None) -> Array:
        return rows.reduce(partial(_column_sums, bound, divisor), add, "degrees")

    density = column_sums(None)
    degree = column_sums(with_sums(density, density)) if problem.alpha else density
    return with_sums(density, degree), bound, degree[0]


def _degree_sums(model: Model, K: DenseBlock, diagonal: Array, weights: Array) -> Array:
    """Return a block's sums for q and p q^alpha."""
    sums = K @ model.summands[0]
    idle = (weights == 0) | (diagonal == 0)
    if model.fallback is not None:
        sums = model.blend(sums, 0.0)[0]
        # Whatever the landmarks miss, a row has its own part.
        sums[:, DENSITY] = np.maximum(sums[:, DENSITY], weights * diagonal)
        own = weights * diagonal * density_correction(sums[:, DENSITY], model.alpha)
        sums[:, DEGREE] = np.maximum(sums[:, DEGREE], own)
    sums[idle | ~sums.any(axis=1)] = np.inf
    require_positive_degrees(sums)
    return sums


def _column_sums(bound: TiledKernel, model: Model | None, chunk: Chunk) -> Array:
    """Return K(landmarks, X) @ c, and the sum of c over the rows that are nearest each landmark.

    Here c is the weights, divided by the model's q^alpha if there is a model.
    """
    sources = chunk.weights.astype(float)
    nearest = np.empty(len(chunk.weights), np.intp)

    def weigh(block: Array, K: DenseBlock) -> Array:
        if model is not None:
            diagonal = model.kernel.diagonal(chunk.X[block])
            density = _degree_sums(model, K, diagonal, sources[block])[:, DENSITY]
            sources[block] *= density_correction(density, model.alpha)
        nearest[block] = K.widened().argmax(axis=1)
        return sources[block, None]

    sums = bound.transposed_product(chunk.X, weigh)[:, 0]
    return np.stack([sums, np.bincount(nearest, sources, bound.n_centers)])


def _gram(
    model: Model,
    bound: TiledKernel,
    landmarks: Landmarks,
    size: int,
    is_lazy: bool,
    seed: int,
    chunk: Chunk,
) -> tuple[Array, PrioritySample]:
    """Return the normalized kernel in the features' space, and the rows that it explains worst."""
    demand, diagonal = np.empty((2, len(chunk.weights)))

    def weigh(block: Array, K: DenseBlock) -> Array:
        weights = chunk.weights[block]
        diagonal[block] = model.kernel.diagonal(chunk.X[block])
        density, sums = _degree_sums(model, K, diagonal[block], weights).T
        demand[block] = weights * density_correction(density, model.alpha) / sums
        return demand[block]

    gram, explained = bound.gram(chunk.X, landmarks.whitening, landmarks.signs, weigh)
    residuals = np.abs(diagonal - explained)
    # A part of the draw ignores the residual, which an indefinite kernel can hide. It goes by
    # weight over degree, so that every kernel width of the data has a say, however light.
    scores = demand * residuals
    scores += demand * (_BY_WEIGHT * scores.sum() / (demand.sum() + TINY) + 1e-30)
    # Rows that can be fetched afterwards travel as their numbers.
    items = chunk.X if is_lazy else chunk.start + positions(scores)
    sample = PrioritySample(items, scores / chunk.uniform(seed), scores, chunk.weights, demand)
    return gram, sample.highest(size)


def _add_grams(size: int, *parts: tuple[Array, PrioritySample]) -> tuple[Array, PrioritySample]:
    grams, samples = zip(*parts, strict=True)
    return add(*grams), joined(samples).highest(size)
