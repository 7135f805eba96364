"""Memory maps, and Dask arrays on a real cluster."""

import os
import pickle
import subprocess
import sys

import dask.array as da
import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster
from sklearn import config_context
from sklearn.datasets import make_swiss_roll
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV

from sklearn_tame import (
    DiffusionClustering,
    DiffusionLayout,
    DiffusionTrajectory,
    ManifoldClassifier,
    PointCloudLaplacian,
    TameDiffusionMap,
)
from sklearn_tame.datasets import make_lineage
from tests.reference import assert_close, blob, relative_error

X = blob(9000)
X = X[X[:, 0].argsort()]
CHUNKS = ((3000, 0, 5, 1995, 4000), (2, 1))


@pytest.fixture(autouse=True)
def too_large_to_gather():
    with config_context(working_memory=0.25):
        yield


@pytest.fixture(scope="module")
def client():
    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **settings) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture
def mapped(tmp_path):
    np.save(tmp_path / "rows.npy", X.astype(np.float32))
    return np.load(tmp_path / "rows.npy", mmap_mode="r")


@pytest.mark.parametrize("solver", ["cells", "low_rank"])
def test_a_memory_map_is_referred_to_and_not_pickled(mapped, solver):
    fitted = TameDiffusionMap(solver=solver).fit(mapped)
    assert np.shares_memory(fitted._training[0], mapped)
    assert_close(fitted.embedding_, TameDiffusionMap(solver=solver).fit_transform(np.array(mapped)))
    assert fitted.heat(X[:, 0], 1.0).shape == (len(X),)
    loaded = pickle.loads(pickle.dumps(fitted))
    assert_close(loaded.transform(mapped), loaded.embedding_, 1e-5)
    with pytest.raises(ValueError, match="pickle does not keep"):
        loaded.heat(X[:, 0], 1.0)


def test_nan_in_a_memory_map_is_found(tmp_path):
    np.save(tmp_path / "rows.npy", np.vstack([X, [np.nan, 0, 0]]))
    with pytest.raises(ValueError, match="NaN"):
        TameDiffusionMap().fit(np.load(tmp_path / "rows.npy", mmap_mode="r"))


@pytest.mark.parametrize("solver", ["cells", "low_rank"])
def test_sorted_uneven_and_empty_chunks_give_the_same_fit(client, solver):
    weights = np.where(np.arange(len(X)) < 3000, 0, 1 + np.arange(len(X)) % 3)
    with config_context(working_memory=1024):
        here = PointCloudLaplacian(solver=solver).fit(X, sample_weight=weights)
    there = PointCloudLaplacian(solver=solver)
    there.fit(da.from_array(X, CHUNKS), sample_weight=da.from_array(weights, 700))
    assert there.bandwidth_ == pytest.approx(here.bandwidth_)
    assert there.approximation_error_ <= there.tol
    assert there.eigenvalues_ == pytest.approx(here.eigenvalues_, rel=here.tol)
    assert isinstance(there.embedding_, da.Array)
    assert relative_error(there.embedding_.compute()[3000:], here.embedding_[3000:]) < 0.02
    assert relative_error(there.measure_.compute(), here.measure_) < 0.02
    assert there.score(da.from_array(X, CHUNKS)) == pytest.approx(there.score(X), abs=1e-4)
    assert there.score(X) == pytest.approx(here.score(X), abs=0.05)  # each draws its landmarks


@pytest.mark.filterwarnings("ignore::sklearn_tame.exceptions.DisconnectedGraphWarning")
@pytest.mark.parametrize("kind", ["sheet", "replicates", "cloud"])
def test_strays_are_left_out_with_no_weights_from_the_client(client, monkeypatch, kind):
    generator, roll = np.random.default_rng(0), make_swiss_roll(24_000, random_state=0)[0]
    rows = {
        "sheet": roll,
        "replicates": generator.normal(np.tile(roll[:800], (30, 1)), 1e-6),
        "cloud": generator.normal(0, [6, 4, *[1] * 4], (24_000, 6)),
    }[kind]
    rows[5::4000] = generator.normal(0, 500, rows[5::4000].shape)
    with config_context(working_memory=1024):
        here = TameDiffusionMap().fit(rows)
    lazy = da.from_array(rows, ((9000, 0, 15_000), -1))
    monkeypatch.setattr(da, "from_array", lambda *_, **__: pytest.fail("The client sent an array."))
    there = TameDiffusionMap().fit(lazy)
    assert there.strays_.tolist() == here.strays_.tolist()
    assert len(there.strays_) > 0
    assert (there.strays_ % 4000 == 5).all()
    assert there.bandwidth_ == pytest.approx(here.bandwidth_)


def test_unknown_chunk_sizes_and_small_arrays(client):
    lazy = da.from_array(X, 2000)
    selected = lazy[lazy[:, 1] > 4]
    assert_close(
        TameDiffusionMap().fit_transform(selected).compute(),
        TameDiffusionMap().fit_transform(X[X[:, 1] > 4]),
    )


def test_losing_a_worker_does_not_change_the_answer(client, tmp_path):
    def die_once(block, block_id=None):
        if block_id[0] == 2:
            with open(tmp_path / "visits", "a") as visits:
                visits.write("x")
            if (tmp_path / "visits").stat().st_size == 3:
                os._exit(1)
        return block

    lazy = da.from_array(X, (2000, 3))
    want = TameDiffusionMap().fit(lazy)
    got = TameDiffusionMap().fit(lazy.map_blocks(die_once, meta=X[:0]))
    assert (tmp_path / "visits").stat().st_size > 3
    np.testing.assert_array_equal(got.transform(X), want.transform(X))


@pytest.mark.parametrize("settings", [{"solver": "exact"}, {"n_components": None}])
def test_settings_that_need_all_the_data_say_so(settings):
    with pytest.raises(ValueError, match=f"{next(iter(settings))}.* one place"):
        TameDiffusionMap(**settings).fit(da.from_array(X))


def test_the_graph_jobs_fit_a_sample_and_answer_for_the_rest(client):
    cells, time, branch = make_lineage(6000, random_state=0)
    lazy, is_late = da.from_array(cells, (2500, -1)), time > 0.8
    few = np.where(is_late & (np.arange(6000) % 100 == 0), branch, -1)
    learner = ManifoldClassifier(unlabeled=-1)
    for job in (DiffusionTrajectory(time.argmin()), DiffusionClustering(3), learner):
        found = job.fit(lazy, few).predict(lazy)
        assert job.n_samples_fit_ < 6000
        assert adjusted_rand_score(branch[is_late], np.asarray(found)[is_late]) > 0.95
    layout = DiffusionLayout(max_iter=20).fit(lazy)
    assert_close(layout.embedding_[:50].compute(), layout.transform(cells[:50]))


def test_a_pickle_works_without_dask(client, tmp_path):
    fitted = PointCloudLaplacian().fit(da.from_array(X, (2000, 3)))
    with pytest.raises(ValueError, match="one place"):
        fitted.heat(X[:, 0], 1.0)
    joblib.dump((fitted, X[:9], fitted.transform(X[:9])), tmp_path / "fit.pkl")
    with pytest.raises(AttributeError, match="pickle does not keep"):
        _ = joblib.load(tmp_path / "fit.pkl")[0].embedding_
    program = (
        "import sys, joblib, sklearn_tame; fitted, X, want = joblib.load(sys.argv[1]);"
        "assert abs(fitted.transform(X) - want).max() < 1e-9;"
        "assert not {'dask', 'matplotlib'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program, tmp_path / "fit.pkl"]).returncode == 0


def test_grid_search_on_the_dask_backend(client):
    search = GridSearchCV(TameDiffusionMap(), {"t": [1, 200]}, cv=2, n_jobs=2, error_score="raise")
    want = search.set_params(n_jobs=1).fit(blob(400)).cv_results_["mean_test_score"]
    with joblib.parallel_config(backend="dask"):
        assert_close(
            search.set_params(n_jobs=2).fit(blob(400)).cv_results_["mean_test_score"], want
        )
