"""Priority sampling (Duffield, Lund and Thorup): a weighted sample that merges across chunks."""

from typing import NamedTuple

import numpy as np

from sklearn_tame._core.runtime.arrays import Array, Matrix, taken


class PrioritySample(NamedTuple):
    """The rows of highest score / uniform, in that order. A high score is always drawn."""

    X: Matrix
    priorities: Array
    scores: Array
    weights: Array
    demand: Array  # for landmarks

    def highest(self, size: int) -> "PrioritySample":
        """Keep so many rows, and the next, whose priority is the threshold."""
        order = np.argsort(-self.priorities)[: size + 1]
        return taken(self, order[self.priorities[order] > 0])

    def with_counts(self, size: int) -> tuple["PrioritySample", Array]:
        """Return the rows above the threshold, and how many rows each stands for."""
        kept = taken(self, slice(size))
        return kept, np.maximum(1, self.priorities[size:].sum() / kept.scores)
