"""A walk that is fine enough for f - P f, which is far smaller than f."""

import warnings
from collections.abc import Iterable

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from sklearn_tame._model import Model
from sklearn_tame._operators.choice import bind_points
from sklearn_tame._operators.interface import LINKS
from sklearn_tame._solvers.walk import Walk
from sklearn_tame._typing import Array

_N_PROBES = 256
# A few hundred probes only estimate the error, so we aim below tol.
_MARGIN = 1.25


def checked_walk(model: Model, walks: Iterable[Walk], functions: Array | None, tol: float) -> Walk:
    """Return the first walk whose f - P f is within ``tol`` of that of true kernel rows, or warn.

    ``functions`` holds the f to check. None means the leading eigenfunctions.
    """
    for walk in walks:
        if walk.is_exact:
            return walk
        if functions is None:
            functions = model.evaluate(walk.data.X, walk.workers).psi[:, :3]
        error = _MARGIN * _step_error(model, walk, functions - walk.data.weights @ functions)
        walk.workers.say(f"the operator is off by {error:.2g}")
        if error <= tol:
            return walk
    warnings.warn(
        f"The operator's estimated error is {error:.2g}, above tol={tol:g}. Fit with a "
        "larger bandwidth or with solver='exact', or raise tol.",
        ConvergenceWarning,
        stacklevel=4,
    )
    return walk


def _step_error(model: Model, walk: Walk, functions: Array) -> float:
    """Return the largest relative error in f - P f, in root mean square over random rows."""
    X, weights, _ = walk.data
    drawn = np.unique(np.random.default_rng(0).choice(len(weights), _N_PROBES, p=weights))
    sources = weights * walk.correction[walk.place] if model.alpha else weights
    columns = sources[:, None] * np.column_stack([np.ones(len(weights)), functions])
    K = bind_points(model.kernel, X[drawn], LINKS).at(X, walk.workers, store=False)
    sums = K.transposed_product(columns)
    true = sums[:, 1:] / np.where(sums[:, :1] != 0, sums[:, :1], np.inf)
    errors = np.linalg.norm(walk.average(walk.restrict(functions), X[drawn]).psi - true, axis=0)
    sizes = np.linalg.norm(functions[drawn] - true, axis=0)
    rounding = 1e-4 * np.linalg.norm(true, axis=0) + 1e-300
    return float((errors / np.maximum(sizes, rounding)).max(initial=0))
