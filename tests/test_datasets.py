"""The manifolds with known spectra."""

import numpy as np
import pytest

from sklearn_tame.datasets import (
    make_circle,
    make_flat_torus,
    make_lineage,
    make_sphere,
    true_spectrum,
)
from tests.reference import assert_close


@pytest.mark.parametrize(
    ("make", "width"), [(make_circle, 2), (make_sphere, 3), (make_flat_torus, 2)]
)
def test_points_lie_on_the_manifold_with_the_tilted_density(make, width):
    X = make(100_000, tilt=0.6, random_state=0)
    assert_close(np.linalg.norm(X.reshape(-1, width), axis=1), 1)
    assert_close(X.mean(axis=0), np.eye(X.shape[1])[0] * 0.6 / width, 0.01)
    assert np.std(make(100_000, tilt=0.6, noise=0.1, random_state=0) - X) == pytest.approx(
        0.1, 0.01
    )


def test_true_spectra():
    assert list(true_spectrum("circle", 5)) == [1, 1, 4, 4, 9]
    assert list(true_spectrum("sphere", 9)) == [2] * 3 + [6] * 5 + [12]
    assert list(true_spectrum("flat_torus", 21)) == [1] * 4 + [2] * 4 + [4] * 4 + [5] * 8 + [8]


def test_a_lineage_is_a_continuous_tree():
    X, time, branch = make_lineage(4000, n_splits=2, noise=0, random_state=0)
    assert np.array_equal(np.floor(np.log2(branch + 1)), np.floor(3 * time))
    for leaf in range(3, 7):
        path = np.flatnonzero(np.isin(branch, [0, (leaf - 1) // 2, leaf]))
        path = path[time[path].argsort()]
        steps = np.linalg.norm(np.diff(X[path], axis=0), axis=1)
        assert steps.max() < 0.1 * np.linalg.norm(X[path[-1]] - X[path[0]])
