"""Keep the eigenfunctions that earlier ones do not predict.

The idea is that of Dsilva, Talmon, Coifman and Kevrekidis, "Parsimonious representation of
nonlinear dynamical systems through manifold learning", 2018.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.graph.interpolation import NearestRows
from sklearn_tame._core.linalg.local import LocalPlanes
from sklearn_tame._core.runtime.arrays import Array, as_double, derived_seed, positive_or
from sklearn_tame._core.solvers.interface import Problem, Solution

# A strip's second coordinate comes after as many harmonics as it is times longer than wide.
_MOST_PAIRS = 48
# Enough rows to resolve that many harmonics.
_ROWS = 2000
# Between two changes of sign, a pair needs room for this many neighborhoods.
_NEIGHBORHOODS = 4
# Keeps a plane from tilting across a curve, along which its neighbors lie.
_RIDGE = 0.01
# The RMS error of the prediction, in standard deviations, is about 1 for a new direction. It is
# below 0.4 for a harmonic.
_LEAST_RESIDUAL = 0.5
_LEAST_PARTICIPATION = 0.02


def solve_independent(
    solve: Callable[[Problem], Solution], problem: Problem, rows: Rows, is_auto: bool
) -> tuple[Solution, Array]:
    """Return the selected pairs, and their positions. ``is_auto`` keeps all independent ones."""
    asked = problem.n_pairs or 0
    most = max(min(max(_MOST_PAIRS, 2 * asked), rows.n_positive - 1), asked)
    wanted = most if is_auto else asked
    seed = derived_seed(problem.seed, "select")
    X, _, numbers = rows.sample(rows.bounded(_ROWS, _ROWS // 2), seed).distinct()
    # A surface of everyday proportions needs only the first, cheaper try.
    for count in sorted({min(2 * wanted + 8, most), most}):
        solution = solve(replace(problem, n_pairs=count))
        # A pair that lives on a few rows is no coordinate of the others.
        shares = solution.diagnostics.participation[1:]
        spread = np.flatnonzero(shares >= min(_LEAST_PARTICIPATION, shares.max()))
        psi = solution.model.evaluate(X).psi if solution.psi is None else solution.psi[numbers]
        kept = spread[independent_columns(as_double(psi[:, spread]), wanted)]
        if len(kept) == wanted:
            break
    if not is_auto:
        kept = np.r_[kept, np.setdiff1d(np.arange(count), kept)[: wanted - len(kept)]]
    return solution.select(kept), kept


def independent_columns(psi: Array, wanted: int) -> Array:
    """Return the first column, and each next one that those before it do not predict."""
    spreads = psi.std(axis=0)
    psi = psi / positive_or(spreads)
    kept = [0]
    while len(kept) < wanted and len(psi) > 2:
        count = 5 + 2 * len(kept)  # the row itself, and twice as many as fix a plane
        # Pair k changes sign about k times. If the rows cannot resolve that, it only looks new.
        resolved = max(len(psi) // (_NEIGHBORHOODS * count), 3 * (len(kept) + 1))
        known = psi[:, kept]
        later = psi[:, kept[-1] + 1 : resolved]
        if not later.size:
            break
        others = NearestRows.euclidean(known).nearest_others(known, count - 1)[1]
        predicted = LocalPlanes(known, known, others, np.ones(others.shape)).mixture(_RIDGE) @ later
        squares = np.mean((later - predicted) ** 2, axis=0)
        if not (is_new := squares > _LEAST_RESIDUAL**2).any():
            break
        first = int(is_new.argmax())
        # Two close pairs share a direction between them, and the one that has most of it is taken.
        if squares[first] < 0.5:
            first += int(squares[first : first + 2].argmax())
        kept.append(kept[-1] + 1 + first)
    return np.array(kept[:wanted], dtype=np.intp)
