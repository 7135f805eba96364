"""DiffusionLayout: its forces against their definitions, and its pictures."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from scipy.stats import spearmanr
from sklearn.datasets import load_digits, make_blobs
from sklearn.neighbors import KNeighborsClassifier, KNeighborsTransformer

from sklearn_tame import DiffusionLayout
from sklearn_tame._layout import layout
from sklearn_tame._layout.forces import Forces
from sklearn_tame._layout.repulsion import Mesh, exact_repulsion
from sklearn_tame.datasets import make_lineage
from sklearn_tame.plotting import EmbeddingDisplay
from tests.reference import assert_close, blob, relative_error

DIGITS, LABELS = load_digits(return_X_y=True)
GROUPS, GROUP = make_blobs(300, 5, centers=4, center_box=(-50, 50), random_state=0)


@pytest.fixture(scope="module")
def digits():
    return DiffusionLayout().fit(DIGITS[:1200:2])


def vote(Z, labels, new, truth):
    return KNeighborsClassifier().fit(Z, labels).score(new, truth)


@pytest.mark.parametrize("n_axes", [1, 2, 3])
def test_the_forces_are_the_gradient_of_the_loss(n_axes):
    generator = np.random.default_rng(n_axes)
    P = generator.uniform(size=(12, 12)) * (generator.uniform(size=(12, 12)) < 0.4)
    P = np.triu(P, 1) + np.triu(P, 1).T
    P, Y = P / P.sum(), generator.normal(size=(12, n_axes))

    def loss(Y):
        squares = cdist(Y, Y, "sqeuclidean")
        return 3 * (P * np.log1p(squares)).sum() + np.log((1 / (1 + squares)).sum() - 12)

    steps = 1e-6 * np.eye(Y.size).reshape(-1, *Y.shape)
    gradient = np.reshape([(loss(Y + step) - loss(Y - step)) / 2e-6 for step in steps], Y.shape)
    assert_close(Forces(sp.csr_array(12 * P))(Y, 3.0), -12 / 4 * gradient, 1e-6)


@pytest.mark.parametrize("n_axes", [1, 2, 3])
def test_the_mesh_converges_to_the_exact_repulsion(n_axes):
    Y = make_blobs(1500, n_axes, center_box=(-4, 4), random_state=0)[0].astype(np.float32)
    exact, errors = exact_repulsion(Y.astype(float)), []
    for step in (0.5, 0.25):
        shape = tuple(int(extent / step) + 3 for extent in np.ptp(Y, axis=0))
        errors.append(
            relative_error(Mesh(shape, step).repulsion(Y, Y.min(axis=0).astype(float)), exact)
        )
    assert errors[0] < 0.05
    assert errors[1] < errors[0] / 2


def test_new_digits_land_among_their_own(digits):
    new = digits.transform(DIGITS[1:1200:2])
    assert vote(digits.embedding_, LABELS[:1200:2], new, LABELS[1:1200:2]) > 0.92


def test_transform_is_one_function_of_a_row(digits):
    together = digits.transform(DIGITS[1200:1260])
    assert_close(np.vstack([digits.transform(row[None]) for row in DIGITS[1200:1260]]), together)
    assert_close(digits.transform(DIGITS[:1200:2]), digits.embedding_)
    lazy = digits.transform(da.from_array(DIGITS[1200:1260], chunks=25))
    assert isinstance(lazy, da.Array)
    assert_close(lazy.compute(), together)


def test_the_other_methods_and_the_display(digits):
    new = DIGITS[1:200:2]
    restored = digits.inverse_transform(digits.transform(new))
    assert relative_error(restored, new) < 0.75 * relative_error(DIGITS.mean(axis=0), new)
    assert digits.score_samples(16 - new).mean() < digits.score_samples(new).mean() - 0.5
    display = EmbeddingDisplay.from_estimator(digits, new)
    assert_close(np.sort(display.new_scatter_.get_offsets(), 0), np.sort(digits.transform(new), 0))


def test_a_given_start_keeps_the_picture(digits):
    X = DIGITS[:1300:2]
    start = digits.transform(X)
    assert relative_error(DiffusionLayout(init=start).fit_transform(X), start) < 0.25


def test_one_seed_gives_one_picture_whatever_the_container_and_the_threads():
    X = np.round(10 * blob(200))
    want = DiffusionLayout(max_iter=40).fit_transform(X)
    for given in (pd.DataFrame(X), X.astype(int), sp.csr_array(X), da.from_array(X, chunks=70)):
        assert np.array_equal(DiffusionLayout(max_iter=40, n_jobs=1).fit_transform(given), want)


@pytest.mark.parametrize(
    "settings",
    [{"n_components": 1}, {"n_components": 3}, {"metric": "cosine"}, {"init": "pca"}],
    ids=str,
)
def test_separate_groups_stay_apart(settings):
    fitted = DiffusionLayout(**settings).fit(GROUPS[:240])
    assert vote(fitted.embedding_, GROUP[:240], fitted.transform(GROUPS[240:]), GROUP[240:]) == 1


@pytest.mark.parametrize("is_graph", [False, True])
def test_precomputed_distances(is_graph):
    old, new = GROUPS[:240], GROUPS[240:]
    search = KNeighborsTransformer(n_neighbors=20).fit(old)
    distances = search.transform if is_graph else lambda X: cdist(X, old)
    fitted = DiffusionLayout(metric="precomputed").fit(distances(old))
    assert vote(fitted.embedding_, GROUP[:240], fitted.transform(distances(new)), GROUP[240:]) == 1


def test_copies_and_a_far_row_do_not_spoil_the_picture():
    Z = DiffusionLayout().fit_transform(np.r_[GROUPS, GROUPS[[0] * 200], [[1e9] * 5]])
    assert_close(Z[300:500], Z[[0] * 200])
    assert np.abs(Z[-1]).max() < 2 * np.abs(Z[:300]).max()
    assert vote(Z[:240], GROUP[:240], Z[240:300], GROUP[240:]) == 1


@pytest.mark.parametrize("n_rows", [2, 3, 7])
def test_very_few_rows_get_different_places(n_rows):
    Z = DiffusionLayout().fit_transform(blob(n_rows))
    assert np.isfinite(Z).all()
    assert len(np.unique(Z.round(3), axis=0)) == n_rows


def test_strong_attraction_orders_a_continuum():
    X, time, _ = make_lineage(500, n_splits=0, random_state=0)
    Z = DiffusionLayout(1, attraction=30).fit_transform(X)
    assert abs(spearmanr(Z[:, 0], time)[0]) > 0.95


def test_three_columns_have_a_limit(monkeypatch):
    monkeypatch.setattr(layout, "_MOST_ROWS_IN_SPACE", 50)
    with pytest.raises(ValueError, match="at most 50 rows"):
        DiffusionLayout(3).fit(blob(51))


def test_verbose_shows_progress(capsys):
    DiffusionLayout(max_iter=20, verbose=1).fit(blob(50))
    assert "/20" in capsys.readouterr().err
