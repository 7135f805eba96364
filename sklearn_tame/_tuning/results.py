"""The table of a search's results, and its ranks."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.stats import rankdata
from sklearn.exceptions import FitFailedWarning

from sklearn_tame._core.runtime.arrays import positions
from sklearn_tame._tuning.evaluation import Outcome


def tabulate(
    grid: list[dict[str, Any]],
    outcomes: list[list[Outcome]],
    head_start: float,
    are_in_sample: bool,
) -> dict[str, Any]:
    """Return ``cv_results_``. The first candidate ranks as if it had scored ``head_start`` more."""
    scores = np.array([[outcome.score for outcome in fold] for fold in outcomes], dtype=float)
    means = scores.mean(axis=0)
    results = dict[str, Any](params=grid)
    if np.isnan(means).all():
        raise ValueError("Every candidate scored NaN. Check the function given as scoring.")
    for name in sorted({name for params in grid for name in params}):
        results[f"param_{name}"] = column = np.ma.masked_all(len(grid), dtype=object)
        for number in (number for number, params in enumerate(grid) if name in params):
            column[number] = grid[number][name]
    results |= {f"split{number}_test_score": fold for number, fold in enumerate(scores)}
    is_unsound = np.any(
        [
            [o.is_collapsed or (o.is_too_narrow and are_in_sample) for o in fold]
            for fold in outcomes
        ],
        axis=0,
    )
    has_failed = np.any(
        [[o.error is not None for o in fold] for fold in outcomes], axis=0
    ) | np.isnan(means)
    merits = np.nan_to_num(means, nan=-np.inf) + head_start * (positions(grid) == 0)
    # Sound candidates come first, then unsound ones, then failures. Rounding breaks no tie.
    order = rankdata(-np.clip(merits, -1e200, 1e200).round(9), "min") + len(grid) * (
        is_unsound + 2 * has_failed
    )
    ranks = rankdata(order, "min").astype(np.int32)
    return results | {
        "mean_test_score": means,
        "std_test_score": scores.std(axis=0),
        "rank_test_score": ranks,
    }


def failure_warnings(
    grid: list[dict[str, Any]], outcomes: list[list[Outcome]]
) -> Iterator[Warning]:
    """Report the candidates that raised an error. If all did, raise the first one."""
    errors = {n: o.error for fold in outcomes for n, o in enumerate(fold) if o.error is not None}
    if len(errors) == len(grid):
        raise errors[0]
    if errors:
        number, error = min(errors.items())
        yield FitFailedWarning(
            f"{len(errors)} of {len(grid)} candidates failed, and were given error_score. To see "
            f"where, set error_score='raise'. The first is {grid[number]}: {error}"
        )
