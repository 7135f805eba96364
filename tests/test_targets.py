"""How the search reads targets, folds and failures."""

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn import config_context
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import make_pipeline

from sklearn_tame import TameDiffusionMap, TameDiffusionMapCV
from tests.reference import assert_close, blob

X = blob(300)
GRID = {"bandwidth_scale": [0.7, 1.5]}


def search(**settings):
    return TameDiffusionMapCV(**{"param_grid": GRID} | settings)


def test_every_way_to_mark_a_missing_label_agrees():
    y, is_known = (X[:, 0] > 2.3).astype(int), np.arange(300) < 100
    want = search(unlabeled=-1).fit(X, np.where(is_known, y, -1)).best_score_
    assert search().fit(X, np.where(is_known, y, np.nan)).best_score_ == pytest.approx(want)
    assert want > 0.7


def test_a_sparse_target_equals_a_dense_one():
    Y = (X > X.mean(axis=0)).astype(float)
    assert search().fit(X, sp.csr_array(Y)).best_score_ == search().fit(X, Y).best_score_


@pytest.mark.parametrize("by_routing", [False, True])
def test_the_splitter_gets_the_rows_and_the_groups(by_routing):
    seen, groups = [], np.arange(300) % 6

    class Splitter(GroupKFold):
        def split(self, X, y=None, groups=None):
            seen.append((X, groups))
            return super().split(X, y, groups)

    with config_context(enable_metadata_routing=by_routing):
        step = search(cv=Splitter(3))
        (make_pipeline(step) if by_routing else step).fit(X, groups=groups)
    assert_close(seen[0][0], X)
    assert_close(seen[0][1], groups)


def test_a_callable_scorer_gets_the_weights():
    def scorer(estimator, X, y, sample_weight):
        return np.ptp(sample_weight) / sample_weight.min()

    weights = 1 + np.arange(300) % 2
    assert search(scoring=scorer).fit(X, sample_weight=weights).best_score_ == pytest.approx(1)


def test_a_failing_candidate_follows_error_score():
    grid, centered = [{"kernel": ["linear"]}, {"n_components": [3]}], X - X.mean(axis=0)
    with pytest.warns(FitFailedWarning):
        fitted = search(param_grid=grid).fit(centered)
    assert np.isnan(fitted.cv_results_["mean_test_score"][0])
    assert (fitted.best_index_, fitted.cv_results_["rank_test_score"][1]) == (1, 1)
    rebuilt = TameDiffusionMap().set_params(**fitted.best_params_).fit(centered)
    assert_close(rebuilt.embedding_, fitted.transform(centered))
    with pytest.raises(ValueError, match="Degrees must be positive"):
        search(param_grid=grid, error_score="raise").fit(centered)
