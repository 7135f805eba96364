"""Find the columns that live on a handful of rows."""

from collections.abc import Iterator
from functools import partial
from operator import add

import numpy as np

from sklearn_tame._core.data.rows import Chunk, Rows
from sklearn_tame._core.runtime.arrays import Array
from sklearn_tame._core.solvers.interface import Solution
from sklearn_tame.exceptions import LocalizationWarning

# A handful is at most this many rows and this share of the sample. A column lives on it if it
# holds this much of the column's mean square, of which alpha=1 leaves half to the other rows.
_HANDFUL = 10
_SMALL_SHARE = 0.02
_LOCALIZED = 0.45
# Late eigenfunctions are local on any data, so only so many are examined.
_LEADING = 10


def find_localized(solution: Solution, rows: Rows) -> tuple[Array, Array]:
    """Return the pairs that live on a handful of rows, and those rows."""
    shares = solution.diagnostics.participation[1 : 1 + _LEADING]
    small = min(_SMALL_SHARE, 2 * _HANDFUL / rows.n_positive)
    if not len(suspects := np.flatnonzero((shares > 0) & (shares < small))):
        return suspects, suspects
    parts = rows.reduce(partial(_heaviest, solution, suspects), add, "outliers")
    masses, numbers = map(np.vstack, zip(*parts, strict=True))
    order = np.argsort(-masses, axis=0)[:_HANDFUL]
    heaviest = np.take_along_axis(masses, order, axis=0)
    is_localized = heaviest.sum(axis=0) > _LOCALIZED
    is_named = is_localized & (heaviest > heaviest[0] / _HANDFUL)
    return suspects[is_localized], np.unique(np.take_along_axis(numbers, order, axis=0)[is_named])


def localization_warnings(pairs: Array, named: Array, first_column: int) -> Iterator[Warning]:
    if len(pairs):
        yield LocalizationWarning(
            f"Columns {(first_column + pairs).tolist()} live on a few rows, at positions "
            f"{named.tolist()} of X, and say little about the others. Those rows may be a small "
            "cluster, or outliers. If you do not want columns for them, remove them, tame heavy "
            "tails with a logarithm or ranks, or widen the kernel."
        )


def _heaviest(solution: Solution, columns: Array, chunk: Chunk) -> list[tuple[Array, Array]]:
    """Return the largest w phi^2 in each column, and their rows."""
    if solution.psi is None or solution.log_degree is None:
        psi, _, log_degree = solution.model.evaluate(chunk.X)
    else:
        span = slice(chunk.start, chunk.start + len(chunk.weights))
        psi = solution.psi[span]
        log_degree = solution.log_degree[span]
    masses = chunk.weights * solution.model.trivial(log_degree) ** 2
    masses = masses[:, None] * psi[:, columns] ** 2
    order = np.argsort(-masses, axis=0)[:_HANDFUL]
    return [(np.take_along_axis(masses, order, axis=0), chunk.start + order)]
