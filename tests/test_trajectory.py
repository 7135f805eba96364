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


def test_a_rare_branch_keeps_its_cells():
    kept = np.flatnonzero((BRANCH != 1) | (np.arange(900) % 8 == 0))
    time, branch = TIME[kept], BRANCH[kept]
    ends = [np.argmax(time * (branch == leaf)) for leaf in (1, 2)]
    chances = DiffusionTrajectory(time.argmin(), terminals=ends).fit(X[kept]).probabilities_
    assert_close(chances[ends], np.eye(2), 1e-6)
    assert (chances[(branch == 1) & (time > 0.7), 0] > 0.5).all()


def test_rows_beyond_a_given_end_belong_to_it():
    middle = np.argmin(np.abs(TIME - 0.65) + (BRANCH != 1))
    fitted = DiffusionTrajectory(ROOT, terminals=[middle, ENDS[0]]).fit(X)
    assert np.array_equal(fitted.predict(X[TIME > 0.7]), BRANCH[TIME > 0.7] - 1)


def test_ends_as_groups_or_as_a_count():
    groups = [(BRANCH == leaf) & (TIME > 0.9) for leaf in (1, 2)]
    fitted = DiffusionTrajectory(ROOT, terminals=groups).fit(X)
    assert_close(fitted.probabilities_[groups[1], 1], np.ones(groups[1].sum()), 1e-6)
    assert list(BRANCH[fitted.terminals_]) == [1, 2]
    assert len(DiffusionTrajectory(ROOT, terminals=1).fit(X).terminals_) == 1


def test_each_root_is_a_start():
    fitted = DiffusionTrajectory(ENDS).fit(X)
    assert list(BRANCH[fitted.terminals_]) == [0]
    assert fitted.pseudotime_[ENDS].max() == 0


def test_the_basis_grows_with_the_branches():
    generator, arm = np.random.default_rng(3), np.arange(1500) % 15
    length = generator.random(1500)
    star = generator.normal(length[:, None] * np.eye(15)[arm], 0.03)
    fitted = DiffusionTrajectory(np.argmax(length * (arm == 0))).fit(star)
    assert sorted(arm[fitted.terminals_]) == list(range(1, 15))
    assert fitted.firmness_.min() > 1.5


def test_the_order_of_the_rows_does_not_matter():
    cells, time, _ = make_lineage(2600, random_state=2)
    first = DiffusionTrajectory(time.argmin()).fit(cells)
    second = DiffusionTrajectory(time[::-1].argmin()).fit(cells[::-1])
    assert np.abs(first.probabilities_ - second.probabilities_[::-1]).max() < 0.02


def test_a_far_row_gets_no_chances():
    fitted = DiffusionTrajectory(ROOT).fit(X)
    assert np.isnan(fitted.predict_proba(np.array([X[0], X[1] + 30]))).all(axis=1).tolist() == [
        False,
        True,
    ]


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
        (ROOT, [5, -1], "terminals must be among"),
        (ROOT, 0, "terminals must be"),
        (ROOT, [5, 5], "different rows"),
        (ROOT, [5, ROOT], "none of them a root"),
    ],
)
def test_a_bad_root_or_bad_ends(root, terminals, message):
    with pytest.raises(ValueError, match=message):
        DiffusionTrajectory(root, terminals=terminals).fit(X)
