"""The ridges' left-out predictions, against refits by the dense formula."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from sklearn_tame._core.data.rows import Rows
from sklearn_tame._labels.regression.block_ridge import EXPONENTS, BlockRidge
from sklearn_tame._labels.regression.examples import Examples
from sklearn_tame._labels.regression.features import Features
from sklearn_tame._labels.regression.kernel_ridge import STEP, degrees_of, kernel_ridge
from sklearn_tame._labels.regression.ridge import Moments
from tests.reference import assert_close


class Plain(Features):
    whitening = np.triu(np.random.default_rng(0).uniform(0.5, 1, (5, 5)))

    def raw(self, X, numbers):
        return X


def examples(has_gaps):
    generator = np.random.default_rng(1)
    X, weights = generator.normal(size=(60, 5)), generator.uniform(0.5, 2, 60)
    X[50:] = X[:10] + 1e-5 * generator.normal(size=(10, 5))
    Y = X[:, :2] + generator.normal(size=(60, 2))
    is_known = np.c_[np.ones(60, bool), (generator.random(60) < 0.7) | (not has_gaps)]
    return Examples.of(Rows(X), np.arange(60), Y, is_known, weights, 0)


def refits(given, parts, column, penalty):
    E, is_known = given.X @ Plain.whitening, given.is_known[:, column]
    weights, predicted = given.weights / given.weights[is_known].sum(), np.empty(len(E))
    for part in np.unique(parts):
        seen = is_known & (parts != part)
        fit = Ridge(penalty).fit(E[seen], given.Y[seen, column], weights[seen])
        predicted[parts == part] = fit.predict(E[parts == part])
    return predicted


def test_leaving_a_group_out_equals_refitting():
    given = examples(has_gaps=False)
    assert len(np.unique(given.groups)) == 50
    ridge = Moments(Plain(), given).ridge(np.ones(5), 0.1, np.sum)
    assert_close(ridge.left_out[:, 1], refits(given, given.groups, 1, 0.1))


@pytest.mark.parametrize("has_gaps", [False, True])
def test_leaving_a_block_out_equals_refitting(has_gaps):
    given = examples(has_gaps)
    found = BlockRidge.fit(Plain(), given, [0]).left_out(given)[:, 1]
    penalties = STEP ** np.array(EXPONENTS) / given.is_known[:, 1].sum()
    misfits = [np.abs(found - refits(given, given.blocks, 1, each)).max() for each in penalties]
    assert min(misfits) < 1e-8 < 1e-4 < np.median(misfits)


def test_the_dual_form_equals_the_primal_one():
    given = examples(has_gaps=True)
    K = np.exp(-np.linalg.norm(given.X[:, None] - given.X, axis=2))
    roots = np.sqrt(degrees_of(K, given.weights))[:, None]
    a, b = kernel_ridge(K, roots[:, 0] ** 2, given.weights, given.Y, given.is_known, 0.3)
    E, seen = np.linalg.cholesky(K) / roots, given.is_known[:, 1]
    fit = Ridge(0.3 / 60).fit(E[seen], given.Y[seen, 1], given.weights[seen])
    assert_close((K @ a / roots + b)[:, 1], fit.predict(E), 1e-6)
