"""A walk that is fine enough for f - P f, which is far smaller than f."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from sklearn_tame._analysis.walks import Walk, cell_walk, exact_walk, make_walk
from sklearn_tame._data.rows import Rows
from sklearn_tame._kernels.binding import bind
from sklearn_tame._kernels.definition import Centers
from sklearn_tame._kernels.stored import KernelMatrix
from sklearn_tame._nystrom import NystromModel
from sklearn_tame._solvers.choice import AFFORDABLE
from sklearn_tame._solvers.partition import partition
from sklearn_tame._solvers.pieces import LINK_ROUNDING
from sklearn_tame._threads import Workers
from sklearn_tame._typing import Array

_N_PROBES = 256
# The effort allowed, in multiples of the fit's own number of cells.
_MOST_REFINEMENT = 40
# A few hundred probes only estimate the error, so we aim below tol.
_MARGIN = 1.25


def checked_walk(
    model: NystromModel,
    solver: str,
    rows: Rows,
    functions: Array | None,
    tol: float,
    workers: Workers,
) -> Walk:
    """Return a walk whose f - P f is within ``tol`` of that of true kernel rows, or warn.

    ``functions`` holds the f to check. None means the leading eigenfunctions.
    """
    if solver == "exact":
        return make_walk(model, solver, rows, workers)
    if rows.n_positive <= AFFORDABLE:
        return exact_walk(model, rows, workers)
    walk = make_walk(model, solver, rows, workers)
    if functions is None:
        functions = model.evaluate(walk.data.X, workers).psi[:, :3]
    functions = functions - walk.data.weights @ functions
    count = model.centers.points.shape[0]
    limit = _MOST_REFINEMENT * count
    while (error := _MARGIN * _step_error(model, walk, functions)) > tol:
        workers.say(f"the operator on {count:,} centers is off by {error:.2g}")
        if solver == "low_rank" or count == limit:
            warnings.warn(
                f"The operator's estimated error is {error:.2g}, above tol={tol:g}. Fit with a "
                "larger bandwidth or with solver='exact', or raise tol.",
                ConvergenceWarning,
                stacklevel=4,
            )
            break
        count = min(int(count * max(2, 1.1 * error / tol)), limit)
        if count > rows.n_positive / 3:
            return exact_walk(model, rows, workers)
        walk = cell_walk(model, rows, partition(rows, count, 0, workers).centroids, workers)
    return walk


def _step_error(model: NystromModel, walk: Walk, functions: Array) -> float:
    """Return the largest relative error in f - P f, in root mean square over random rows."""
    X, weights, _ = walk.data
    drawn = np.unique(np.random.default_rng(0).choice(len(weights), _N_PROBES, p=weights))
    sources = weights * walk.correction[walk.place] if model.alpha else weights
    probes = bind(model.kernel, Centers(X[drawn]), LINK_ROUNDING)
    columns = sources[:, None] * np.column_stack([np.ones(len(weights)), functions])
    sums = KernelMatrix(probes, X, walk.workers, budget=0).transposed_product(columns)
    true = sums[:, 1:] / np.where(sums[:, :1] != 0, sums[:, :1], np.inf)
    errors = np.linalg.norm(walk.average(walk.restrict(functions), X[drawn]).psi - true, axis=0)
    sizes = np.linalg.norm(functions[drawn] - true, axis=0)
    rounding = 1e-4 * np.linalg.norm(true, axis=0) + 1e-300
    return float((errors / np.maximum(sizes, rounding)).max(initial=0))
