"""DiffusionTrajectory, on simulated trees whose chances are known."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr

from sklearn_tame import DiffusionTrajectory, TameDiffusionMap
from sklearn_tame.datasets import make_lineage
from sklearn_tame.exceptions import DisconnectedGraphWarning
from tests.reference import assert_close

X, TIME, BRANCH = make_lineage(900, random_state=5)
ROOT = TIME.argmin()
ENDS = [np.argmax(TIME * (BRANCH == leaf)) for leaf in (2, 1)]


def true_chances(branch, leaves):
    """Each fork is even, so all the leaves that lie ahead are equally likely."""
    is_ahead = np.zeros((len(branch), len(leaves)))
    for column, node in enumerate(leaves):
        while node >= 0:
            is_ahead[branch == node, column], node = 1, (node - 1) // 2
    return is_ahead / is_ahead.sum(axis=1, keepdims=True)


@pytest.mark.parametrize(("n_splits", "n_rows"), [(0, 800), (1, 1500), (2, 4000)])
def test_every_end_is_found_and_new_cells_get_the_right_chances(n_splits, n_rows):
    X, time, branch = make_lineage(n_rows + 500, n_splits=n_splits, random_state=11)
    fitted = DiffusionTrajectory(time[:n_rows].argmin()).fit(X[:n_rows])
    leaves, new = branch[fitted.terminals_], slice(n_rows, None)
    assert sorted(leaves) == list(range(2**n_splits - 1, 2 ** (n_splits + 1) - 1))
    distances = np.abs(fitted.predict_proba(X[new]) - true_chances(branch[new], leaves)).sum(1) / 2
    assert distances.mean() < 0.15
    assert spearmanr(fitted.pseudotime(X[new]), time[new])[0] > 0.9
    assert_close(fitted.predict_proba(X[:n_rows]), fitted.probabilities_, 1e-6)


def test_an_uneven_fork_has_uneven_odds_at_the_root():
    kept = np.flatnonzero((BRANCH != 1) | (np.arange(900) % 3 == 0))
    fitted = DiffusionTrajectory(TIME[kept].argmin()).fit(X[kept])
    common = list(BRANCH[kept][fitted.terminals_]).index(2)
    assert fitted.probabilities_[TIME[kept] < 0.1, common].mean() == pytest.approx(0.75, abs=0.1)


def test_given_ends_keep_their_order_in_any_container():
    fitted = DiffusionTrajectory(TIME < 0.01, terminals=ENDS).fit(X)
    assert list(fitted.terminals_) == ENDS
    assert np.array_equal(fitted.predict(X[TIME > 0.8]), 2 - BRANCH[TIME > 0.8])
    assert_close(
        fitted.predict_proba(da.from_array(X, chunks=400)).compute(), fitted.probabilities_
    )
    other = DiffusionTrajectory(TIME < 0.01, terminals=ENDS).fit(pd.DataFrame(X))
    assert_close(other.probabilities_, fitted.probabilities_)


@pytest.mark.parametrize("basis", [None, TameDiffusionMap(10, bandwidth=1.5)], ids=str)
def test_an_island_gets_no_chances(basis):
    island = 20 + 0.3 * np.random.default_rng(0).normal(size=(70, 50))
    with pytest.warns(DisconnectedGraphWarning, match="cannot reach 60"):
        fitted = DiffusionTrajectory(ROOT, basis=basis).fit(np.r_[X, island[:60]])
    assert sorted(BRANCH[fitted.terminals_]) == [1, 2]
    assert fitted.pseudotime_[:900].max() == pytest.approx(1)
    assert np.isnan(fitted.probabilities_[900:]).all()
    assert (fitted.predict(island[60:]) == -1).all()
    with pytest.raises(ValueError, match=r"cannot reach the terminals \[905\]"):
        DiffusionTrajectory(ROOT, terminals=[ENDS[0], 905], basis=basis).fit(np.r_[X, island])


def test_a_few_strays_are_no_end():
    strays = X[ROOT] + 3 + 0.3 * np.random.default_rng(0).normal(size=(3, 50))
    fitted = DiffusionTrajectory(ROOT).fit(np.r_[X, strays])
    assert sorted(np.r_[BRANCH, 0, 0, 0][fitted.terminals_]) == [1, 2]


@pytest.mark.parametrize(
    ("root", "terminals", "message"),
    [
        (900, None, "root must be among"),
        ("first", None, "root must be the position"),
        (ROOT, [], "terminals must be the position"),
        (ROOT, [5, 2000], "terminals must be among"),
        (ROOT, [5, 5], "different rows"),
        (ROOT, [5, ROOT], "none of them a root"),
    ],
)
def test_a_bad_root_or_bad_ends(root, terminals, message):
    with pytest.raises(ValueError, match=message):
        DiffusionTrajectory(root, terminals=terminals).fit(X)
