"""Rows whose date lies beyond the fitted span.

What a fit learned of a date, such as a trend or a day's mean target, says nothing of such a row.
So it borrows those coordinates from the training rows that are most like it otherwise, and gets
the mean of their answers. How recent these donors must be is measured on the last training rows.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Self

import numpy as np

from sklearn_tame._core.data.duplicates import distinct_rows
from sklearn_tame._core.graph.interpolation import NearestRows
from sklearn_tame._core.runtime.arrays import Array
from sklearn_tame._core.runtime.records import record

DONORS = 10
_MOST_KEPT = 500
# The donors are the latest rows, as one of these shares of all.
_WINDOWS = 4.0 ** -np.arange(4)
# The choice is made twice, with these shares of the latest rows held out.
_HELD_OUT = (1 / 5, 1 / 3)


@record
class Horizon:
    """One end of a date's span. Its fields are stored."""

    feature: int
    sign: int  # 1 for the future, and -1 for the past
    end: float  # of sign times the feature
    is_borrowed: Array  # a mask of the coordinates
    donors: Array  # their coordinates

    def is_passed(self, X: Array) -> Array:
        return self.sign * X[:, self.feature] > self.end

    def borrow(self, Z: Array) -> Array:
        """Return a copy of each row of coordinates for each of its donors."""
        search = NearestRows.euclidean(self.donors * ~self.is_borrowed)
        nearest = search.nearest(Z * ~self.is_borrowed, DONORS)[1]
        nearest = nearest.take(range(DONORS), axis=1, mode="wrap")
        return np.where(self.is_borrowed, self.donors[nearest], Z[:, None])

    def narrowed(self, function: Callable[..., Array]) -> Self:
        """Keep the window of donors that serves best. They come in order, the latest first."""

        def best_window(share: float) -> float:
            held, earlier = np.split(self.donors, [1 + int(share * len(self.donors))])
            held = _thinned(held)
            # In one batch, the rows are enough for the compiled product.
            copies = [replace(self, donors=_latest(earlier, w)).borrow(held) for w in _WINDOWS]
            answers = mean_answer(function, np.concatenate(copies))
            misses = np.split(answers, len(_WINDOWS)) - function(held)
            return _WINDOWS[(misses**2).sum(axis=(1, 2)).argmin()]

        # A drift may turn round, so the more cautious choice counts.
        return replace(self, donors=_latest(self.donors, max(map(best_window, _HELD_OUT))))


def mean_answer(function: Callable[..., Array], copies: Array) -> Array:
    """Average over each row's copies. Equal ones get one answer, so no rounding breaks a tie."""
    first, inverse_index = distinct_rows(rows := np.concatenate(copies))
    return function(rows[first])[inverse_index.reshape(-1, DONORS)].mean(axis=1)


def _latest(Z: Array, window: float) -> Array:
    return _thinned(Z[: max(DONORS, int(window * len(Z)))])


def _thinned(Z: Array) -> Array:
    return Z[:: 1 + len(Z) // _MOST_KEPT].copy()
