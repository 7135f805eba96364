"""A walk that is fine enough for f - P f, which is far smaller than f."""

import warnings
from collections.abc import Iterable

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from sklearn_tame._analysis.signals import Signal
from sklearn_tame._core.kernels.operators.choice import bind_points
from sklearn_tame._core.kernels.operators.interface import CONNECTIVITY
from sklearn_tame._core.runtime.arrays import TINY, stack
from sklearn_tame._core.runtime.threads import say
from sklearn_tame._core.solvers.model import Model
from sklearn_tame._core.solvers.walk import Walk

_N_CHECK_ROWS = 256
# A few hundred check rows only estimate the error, so we aim below tol.
_MARGIN = 1.25
# A check row with less than this share of the largest degree has no true row to speak of.
_FAINT = 1e-9


def checked_walk(model: Model, walks: Iterable[Walk], signal: Signal | None, tol: float) -> Walk:
    """Return the first walk whose f - P f is within ``tol`` of that of true kernel rows, or warn.

    ``signal`` holds the f to check. None means the leading eigenfunctions.
    """
    for walk in walks:
        if walk.is_exact:
            return walk
        if signal is None:
            psi = model.evaluate(walk.data.X).psi[:, :3]
            signal = Signal(psi, None, psi, False)
        error = _MARGIN * _step_error(model, walk, signal)
        say(f"the operator is off by {error:.2g}")
        if error <= tol:
            return walk
    warnings.warn(
        f"The operator's estimated error is {error:.2g}, above tol={tol:g}. Fit with a "
        "larger bandwidth or with solver='exact', or raise tol.",
        ConvergenceWarning,
        stacklevel=5,
    )
    return walk


def _step_error(model: Model, walk: Walk, signal: Signal) -> float:
    """Return the largest relative error in f - P f, in root mean square over random rows."""
    X, weights, _ = walk.data
    generator = np.random.default_rng(0)
    mean = weights @ signal.training
    drawn = np.unique(generator.choice(len(weights), _N_CHECK_ROWS, p=weights))
    check_rows = X[drawn]
    values = signal.training[drawn]
    functions = signal.training - mean
    if signal.X is not None:  # rows off the sample are checked as well
        drawn = generator.permutation(len(signal.at_X))[:_N_CHECK_ROWS]
        check_rows = stack([check_rows, model.kernel.like(signal.X[drawn], check_rows)])
        values = np.vstack([values, signal.at_X[drawn]])
    ours = walk.average(walk.restrict(functions), check_rows).psi
    sources = weights * walk.correction[walk.inverse_index] if model.alpha else weights
    columns = sources[:, None] * np.column_stack([np.ones(len(weights)), functions])
    K = bind_points(model.kernel, check_rows, CONNECTIVITY).at(X, store=False)
    sums = K.transposed_product(columns)
    reached = np.abs(sums[:, 0]) > _FAINT * np.abs(sums[:, 0]).max()
    true = sums[reached, 1:] / sums[reached, :1]
    errors = np.linalg.norm(ours[reached] - true, axis=0)
    sizes = np.linalg.norm(values[reached] - mean - true, axis=0)
    rounding = 1e-4 * np.linalg.norm(true, axis=0) + TINY
    return float((errors / np.maximum(sizes, rounding)).max(initial=0))
