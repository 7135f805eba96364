"""Seeded property tests: what must not change the embedding."""

import numpy as np
import pytest
from scipy.stats import ortho_group

from sklearn_tame import PointCloudLaplacian, TameDiffusionMap
from tests.reference import assert_close

ESTIMATORS = [
    TameDiffusionMap(3),
    TameDiffusionMap(3, bandwidth="median", alpha=0.5),
    TameDiffusionMap(3, bandwidth="adaptive", normalization="random_walk"),
    TameDiffusionMap(3, n_neighbors=20, kernel="exponential"),
    PointCloudLaplacian(3),
]


@pytest.fixture(params=range(15))
def case(request):
    """Return an estimator, random rows, their embedding, and a generator."""
    rng = np.random.default_rng(request.param)
    n_rows, width = rng.integers(40, 400), rng.choice([2, 4, 12])
    X = rng.gamma(4, size=(n_rows, width)) * rng.uniform(0.5, 2, width)
    estimator = ESTIMATORS[request.param % len(ESTIMATORS)]
    return estimator, X, estimator.fit_transform(X), rng


def test_row_order(case):
    estimator, X, want, rng = case
    order = rng.permutation(len(X))
    assert_close(estimator.fit_transform(X[order]), want[order])


def test_rigid_motion(case):
    estimator, X, want, rng = case
    moved = X @ ortho_group.rvs(X.shape[1], random_state=rng) + rng.normal(0, 1e4, X.shape[1])
    assert_close(estimator.fit_transform(moved), want, 1e-7)


def test_units(case):
    estimator, X, want, rng = case
    assert_close(estimator.fit_transform(X * 10 ** rng.uniform(-9, 9)), want)


def test_weights_are_repeats(case):
    estimator, X, _, rng = case
    weights = rng.integers(0, 4, len(X))
    want = estimator.fit(np.repeat(X, weights, axis=0)).transform(X)
    assert_close(estimator.fit_transform(X, sample_weight=weights), want)


def test_batching(case):
    estimator, X, want, rng = case
    batches = np.split(X, np.sort(rng.choice(np.arange(1, len(X)), 5, replace=False)))
    assert_close(np.vstack([estimator.transform(batch) for batch in batches]), want)
