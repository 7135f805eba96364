"""The labeled rows, as ridge regression reads them."""

from typing import NamedTuple, Self

import numpy as np

from sklearn_tame._core.arrays import Array, group_sums, take_rows
from sklearn_tame._core.data.duplicates import merge_copies
from sklearn_tame._core.data.rows import Rows, Sample
from sklearn_tame._core.data.validation import is_out_of_core
from sklearn_tame._core.inputs import make_rows
from sklearn_tame._core.threads import Workers

# Leaving out this many rows, one at a time, tells an accuracy to within about 0.005.
_SAMPLE, _LEAST_SAMPLE = 5000, 2000


class Examples(NamedTuple):
    rows: Rows  # a row with no label has no weight
    Y: Array  # the targets, with a row for each of those
    sample: Sample  # distinct labeled rows, with their shares of all the weight

    @classmethod
    def of(cls, rows: Rows, numbers: Array, targets: Array, seed: int, workers: Workers) -> Self:
        """Merge the copies of each labeled row. Otherwise they would predict one another."""
        weights = np.asarray(rows.probabilities())[numbers]
        if not is_out_of_core(rows.X):
            X = rows.X if len(numbers) == rows.n_rows else take_rows(rows.X, numbers)
            first, place, masses = merge_copies(X, weights)
            targets = group_sums(place, len(first), weights / masses[place], targets)
            numbers, weights = numbers[first], masses
        Y, all_weights = np.zeros((rows.n_rows, targets.shape[1])), np.zeros(rows.n_rows)
        Y[numbers], all_weights[numbers] = targets, weights / weights.sum()
        labeled = make_rows(rows.X, all_weights)
        sample = labeled.sample(labeled.bounded(_SAMPLE, _LEAST_SAMPLE), seed, workers)
        return cls(labeled, Y, sample.distinct())

    @property
    def sample_targets(self) -> Array:
        return self.Y[self.sample.numbers]

    def first(self, count: int) -> "Examples":
        """Return a smaller problem, of the sample's first rows."""
        if self.rows.n_positive <= count:
            return self
        X, weights, numbers = (part[:count] for part in self.sample)
        sample = Sample(X, weights / weights.sum(), np.arange(len(numbers)))
        return Examples(Rows(X, weights), self.Y[numbers], sample)
