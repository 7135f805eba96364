"""DiffusionTrajectory, on simulated trees whose chances are known."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.stats import spearmanr
from sklearn.metrics import adjusted_rand_score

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


def fork(seed):
    """A trunk of length 1, and branches of 1 and 2."""
    generator = np.random.default_rng(seed)
    side = generator.integers(2, size=2000)
    time = generator.random(2000) * (2 + side)
    beyond = np.maximum(time - 1, 0)
    cells = np.c_[time - beyond, beyond * (1 - side), beyond * side, np.zeros((2000, 7))]
    ends = {"short": np.argmax(time * (1 - side)), "long": np.argmax(time * side)}
    cells += 0.07 * generator.normal(size=cells.shape)
    return cells, time, side, DiffusionTrajectory(time.argmin(), terminals=ends).fit(cells)


@pytest.mark.parametrize("seed", range(3))
def test_pseudotime_is_the_length_of_the_way(seed):
    cells, time, _, fitted = fork(seed)
    assert np.abs(fitted.pseudotime_ - time / 3).mean() < 0.05
    assert fitted.pseudotime_[fitted.terminals_[0]] == pytest.approx(2 / 3, abs=0.12)
    assert_close(fitted.pseudotime(cells[::9]), fitted.pseudotime_[::9], 1e-3)


def test_named_ends_and_their_trends():
    cells, time, side, fitted = fork(0)
    assert (fitted.predict(cells) == np.array(["short", "long"])[side])[time > 1.3].mean() > 0.98
    assert fitted.predict(cells[:1] + 100)[0] is None
    noise = np.random.default_rng(0).normal(size=(2000, 200))
    values = np.c_[(time > 1.4) * side, noise]
    found = fitted.trends(values)
    assert found.mean[:, -1, 0] == pytest.approx([0, 1], abs=0.05)
    assert np.abs(found.mean[0, :, 0]).max() < 0.05
    assert (found.mean / np.maximum(found.std, 1e-9))[..., 1:].std() == pytest.approx(1, abs=0.12)
    assert_close(fitted.trends(sp.csr_matrix(values)).std, found.std, 1e-6)


def test_a_trend_ignores_a_branch_that_has_no_end():
    cells, time, side, both = fork(0)
    fitted = DiffusionTrajectory(time.argmin(), terminals=both.terminals_[1:]).fit(cells)
    assert fitted.trends((time > 1.7) * (1 - side)).mean.max() < 0.05


def test_a_late_root_and_a_high_count_make_no_end():
    fitted = DiffusionTrajectory(np.argsort(TIME)[90], terminals=4).fit(X)
    assert sorted(BRANCH[fitted.terminals_]) == [1, 2]


def test_stability_tells_a_true_end_from_a_false_one():
    midway = np.argmin(np.abs(TIME - np.median(TIME[BRANCH == 0])))
    fitted = DiffusionTrajectory(ROOT, terminals=[*ENDS, midway]).fit(X)
    found = fitted.stability(X, n_resamples=4, verbose=0)
    assert found.support.tolist() == [1, 1, 0]
    assert 0 < found.std.mean() < 0.1
    with pytest.raises(ValueError, match="order"):
        fitted.stability(X[::-1])


def test_replicates_and_heavy_tails_keep_their_fates():
    generator, is_late = np.random.default_rng(0), TIME > 0.75
    copies = np.repeat(X[:150], 12, axis=0) + 0.01 * generator.normal(size=(1800, X.shape[1]))
    spread = X + 0.3 * generator.normal(size=X.shape) * generator.lognormal(0, 0.7, (900, 1))
    for rows, root, new in [(copies, 12 * TIME[:150].argmin(), X), (spread, ROOT, spread)]:
        fitted = DiffusionTrajectory(root).fit(rows)
        assert np.isfinite(fitted.pseudotime(new)).mean() > 0.99
        assert adjusted_rand_score(BRANCH[is_late], fitted.predict(new)[is_late]) > 0.9


def test_a_distant_type_hides_no_other_end():
    far = X[ROOT] + 2.5 * X.std() * np.random.default_rng(0).normal(size=X.shape[1])
    bridge = X[ROOT] + np.linspace(0.15, 0.95, 6)[:, None] * (far - X[ROOT])
    group = far + 0.1 * X.std() * np.random.default_rng(1).normal(size=(60, X.shape[1]))
    fitted = DiffusionTrajectory(ROOT).fit(np.r_[X, bridge, group])
    assert {1, 2} <= set(BRANCH[fitted.terminals_[fitted.terminals_ < len(X)]])


def test_each_trend_takes_its_own_width_and_stays_in_range():
    fitted = DiffusionTrajectory(ROOT).fit(X)

    def means(time):
        return np.stack([8 * np.exp(-0.5 * ((time - 0.4) / 0.03) ** 2), 5 + time], axis=-1)

    counts = np.random.default_rng(0).poisson(means(fitted.pseudotime_))
    found = fitted.trends(counts)
    assert (found.width[:, 0] < found.width[:, 1] / 2).all()
    assert found.mean[..., 0].max() > 6.5
    assert found.mean.min() >= 0
    assert np.mean(np.abs(found.mean - means(found.time)) <= 2 * found.std + 0.02) > 0.8
    assert fitted.trends(sp.csr_array(counts), width=0.2).mean[..., 0].max() < 4
