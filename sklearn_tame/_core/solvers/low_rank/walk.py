"""The walk among all rows, under the low-rank kernel."""

from dataclasses import replace

import numpy as np

from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.kernels.operators.choice import bind_points
from sklearn_tame._core.runtime.arrays import Array, positions, ratio
from sklearn_tame._core.solvers.low_rank.features import Landmarks, NystromOperator
from sklearn_tame._core.solvers.model import Model
from sklearn_tame._core.solvers.walk import Walk


class LowRankWalk(Walk):
    _K: NystromOperator

    def __init__(self, model: Model, rows: Rows) -> None:
        data = rows.whole()
        points = model.centers.points
        to_landmarks = bind_points(model.kernel, points).at(data.X)
        K = NystromOperator(to_landmarks, Landmarks.whitened(model.kernel, points))
        trusted = data.weights > 0
        if model.fallback is not None:  # rows beyond the landmarks' reach receive, but do not give
            trusted &= model.blend(to_landmarks @ model.degrees_only.summands[0], 0.0)[1] == 1
        super().__init__(model, K, data, np.where(trusted, positions(trusted), -1))

    def _summing(self, columns: Array) -> Model:
        return with_coefficients(self._model, self._K.coefficients(columns))


def with_coefficients(model: Model, coefficients: Array, gains: Array | float = 1.0) -> Model:
    """Give a model new signed coefficients, and a fallback that averages their psi at landmarks."""
    if (fallback := model.fallback) is not None:
        sums = model.kernel.matrix(model.centers.points, model.centers.points) @ coefficients
        psi = ratio(sums[:, 2:], sums[:, 1:2])
        fallback = np.hstack([fallback[:, :3], fallback[:, 2:3] * psi * gains])
    return replace(model, coefficients=coefficients, fallback=fallback, single_precision=False)
