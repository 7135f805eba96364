"""Priority sampling (Duffield, Lund and Thorup): a weighted sample that merges across chunks."""

from typing import NamedTuple

import numpy as np

from sklearn_tame._core.runtime.arrays import Array, Matrix, stack


class PrioritySample(NamedTuple):
    """The rows of highest score / uniform, in that order. A high score is always drawn."""

    X: Matrix
    priorities: Array
    scores: Array
    labels: Array  # numbers that travel with each row
    size: int

    @classmethod
    def draw(
        cls, X: Matrix, scores: Array, uniform: Array, labels: list[Array], size: int
    ) -> "PrioritySample":
        return cls(X, scores / uniform, scores, np.column_stack(labels), size).highest()

    def merge(self, other: "PrioritySample") -> "PrioritySample":
        joined = (stack(parts) for parts in zip(self[:4], other[:4], strict=True))
        return PrioritySample(*joined, self.size).highest()  # type: ignore[call-arg]

    def take(self, count: int) -> tuple[Matrix, Array, Array]:
        """Return some rows, how many rows each stands for, and the columns of their labels."""
        count = min(count, self.size)
        threshold = self.priorities[count] if count < len(self.scores) else 0.0
        return self.X[:count], np.maximum(1, threshold / self.scores[:count]), self.labels[:count].T

    def highest(self) -> "PrioritySample":
        order = np.argsort(-self.priorities)[: self.size + 1]
        order = order[self.priorities[order] > 0]
        return PrioritySample(
            self.X[order], self.priorities[order], self.scores[order], self.labels[order], self.size
        )
