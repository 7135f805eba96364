"""Pseudotime and t="multiscale" follow their formulas, and order cells."""

import pickle

import dask.array as da
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import spearmanr

from sklearn_tame import TameDiffusionMap
from sklearn_tame.datasets import make_lineage
from tests.reference import Reference, assert_close, assert_close_up_to_sign, blob, rbf

X, NEW = blob(200), blob(30, seed=1)
REFERENCE = Reference(X, rbf(0.9))
WEIGHTS = REFERENCE.lambdas[1:11] / (1 - REFERENCE.lambdas[1:11])


def test_multiscale_columns_sum_over_all_times():
    sums = (REFERENCE.lambdas[1:11, None] ** np.arange(1, 3000)).sum(axis=1)
    fitted = TameDiffusionMap(10, t="multiscale", bandwidth=0.9, rescale=False).fit(X)
    assert_close_up_to_sign(fitted.transform(NEW), REFERENCE.phi(NEW, 10) * sums, 1e-6)
    with pytest.raises(ValueError, match="number for t"):
        fitted.diffusion_distance(NEW)
    with pytest.raises(ValueError, match="drop_first"):
        TameDiffusionMap(t="multiscale", drop_first=False).fit(X)


@pytest.mark.parametrize("root", [3, 198, [3, 8, 9], X[:, 0] < 0.6])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"t": 2, "normalization": "random_walk"},
        {"t": 9999, "normalization": "random_walk"},
        {"n_components": 11, "drop_first": False, "normalization": "random_walk"},
    ],
)
def test_pseudotime_is_the_distance_in_multiscale_coordinates(root, settings):
    fitted = TameDiffusionMap(10, bandwidth=0.9).set_params(**settings).fit(X)
    old, new = (REFERENCE.psi(Z, 10) * WEIGHTS for Z in (X, NEW))
    old, new = [cdist(Z, np.atleast_2d(old[root])).min(axis=1) for Z in (old, new)]
    assert_close(fitted.pseudotime(root), old / old.max(), 1e-6)
    loaded = pickle.loads(pickle.dumps(fitted))
    assert_close(loaded.pseudotime(root, da.from_array(NEW, 7)).compute(), new / old.max(), 1e-6)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("n_splits", [0, 1, 3])
def test_new_cells_are_ordered_along_a_lineage(n_splits):
    cells, time, _ = make_lineage(2500, n_splits=n_splits, random_state=4)
    fitted = TameDiffusionMap(10, kernel="nearest_neighbors").fit(cells[:2000])
    assert spearmanr(fitted.pseudotime(time[:2000] < 0.02, cells[2000:]), time[2000:])[0] > 0.93


@pytest.mark.parametrize(
    "settings", [{"kernel": "nearest_neighbors"}, {"n_components": 10, "bandwidth": 50.0}]
)
def test_a_fit_that_cannot_order_the_rows_takes_their_graph(settings):
    cells, time, _ = make_lineage(800, n_splits=2, random_state=0)
    assert (
        spearmanr(TameDiffusionMap(**settings).fit(cells).pseudotime(time.argmin()), time)[0] > 0.93
    )


def test_a_wide_precomputed_kernel_is_warned_of():
    with pytest.warns(UserWarning, match="straight-line"):
        TameDiffusionMap(10, kernel="precomputed").fit(rbf(5)(X, X)).pseudotime(0)


def test_a_piece_out_of_reach_is_infinitely_late():
    line = np.r_[np.linspace(0, 10, 100), np.linspace(50, 52, 20)][:, None]
    with pytest.warns(UserWarning, match="2 pieces"):
        fitted = TameDiffusionMap(8, bandwidth=0.3).fit(line)
    with pytest.warns(UserWarning, match="cannot reach 20"):
        time = fitted.pseudotime(0)
    assert np.isinf(time[100:]).all()
    assert time[:100].max() == 1
    assert spearmanr(time[:100], line[:100])[0] > 0.99
    assert np.isfinite(fitted.pseudotime([0, 110])).all()


@pytest.mark.parametrize("root", [200, -1, 1.5, [], "a", np.zeros(200, bool), [[1]], None])
def test_a_bad_root_is_named(root):
    with pytest.raises(ValueError, match="root must be"):
        TameDiffusionMap(bandwidth=0.9).fit(X).pseudotime(root)
