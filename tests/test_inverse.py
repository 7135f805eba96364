"""inverse_transform maps back, and takes noise away."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_tame import TameDiffusionMap
from tests.reference import SOLVERS, TRANSFORMERS, assert_close, blob, relative_error

X, NEW = blob(1500), blob(100, seed=1)


def round_trip(fitted, rows):
    return fitted.inverse_transform(fitted.transform(rows))


@pytest.mark.parametrize("transformer", TRANSFORMERS)
@pytest.mark.parametrize("solver", SOLVERS)
def test_an_embedding_that_loses_nothing_is_undone(transformer, solver):
    fitted = transformer(3, bandwidth=6.0, solver=solver).fit(X)
    stored = pickle.dumps(fitted)
    assert relative_error(round_trip(fitted, NEW), NEW) < 0.005
    assert_close(round_trip(pickle.loads(stored), NEW), round_trip(fitted, NEW), 1e-6)
    assert len(pickle.dumps(fitted)) == pytest.approx(len(stored), abs=50)


def test_a_noisy_curve_comes_back_to_the_curve():
    generator = np.random.default_rng(0)
    angles = generator.uniform(0, 5, 2200)
    clean = np.pad(np.c_[np.cos(angles), np.sin(angles)], [(0, 0), (0, 18)])
    noisy = clean + generator.normal(0, 0.05, clean.shape)
    fitted = TameDiffusionMap(1, bandwidth=0.3, normalization="random_walk").fit(noisy[200:])
    # Only the noise along the curve, 1 part in 20, cannot be told from the signal.
    assert np.mean((round_trip(fitted, noisy[:200]) - clean[:200]) ** 2) < 0.05**2 / 10


@pytest.mark.parametrize("training_noise", [0, 5])
def test_digits_are_denoised_better_than_by_any_pca(training_noise):
    digits, generator = load_digits().data, np.random.default_rng(3)
    new, old = digits[::6], np.delete(digits, np.s_[::6], axis=0)
    old, noisy = generator.normal(old, training_noise), generator.normal(new, 5)
    steps = [TameDiffusionMap(30), *map(PCA, range(5, 40, 5))]
    ours, *theirs = (relative_error(round_trip(step.fit(old), noisy), new) for step in steps)
    assert ours < 0.92 * min(theirs)


@pytest.mark.parametrize(
    "container",
    [
        lambda Z: Z.astype(np.float32),
        lambda Z: sp.csr_array(np.pad(Z, [(0, 0), (0, 100)])),
        lambda Z: da.from_array(Z, chunks=(400, 3)),
        lambda Z: np.repeat(Z, 3, axis=0),
    ],
    ids=["float32", "sparse", "dask", "repeats"],
)
def test_any_container(container):
    fitted = TameDiffusionMap(3, bandwidth=6.0).fit(container(X))
    back = np.asarray(round_trip(fitted, new := container(NEW)))
    assert back.dtype == new.dtype
    assert relative_error(back, new.toarray() if sp.issparse(new) else np.asarray(new)) < 0.005


def test_rows_of_no_weight_are_not_used_and_far_queries_stay_near_the_data():
    data, weights = np.r_[X, X[:500] + 0.01], np.r_[np.ones(1500), np.zeros(500)]
    fitted, plain = TameDiffusionMap().fit(data, sample_weight=weights), TameDiffusionMap().fit(X)
    assert_close(round_trip(fitted, NEW), round_trip(plain, NEW), 1e-6)
    assert np.abs(plain.inverse_transform([[50, 0], [1e200, -1e200]])).max() < 2 * X.max()


@pytest.mark.filterwarnings("error")
def test_names_come_back_through_a_pipeline():
    frame = pd.DataFrame(X, columns=list("abc"))
    pipeline = make_pipeline(StandardScaler(), TameDiffusionMap(3)).set_output(transform="pandas")
    embedded = pipeline.fit_transform(frame)
    assert relative_error(pipeline.inverse_transform(embedded), X) < 0.005
    assert list(pipeline[-1].inverse_transform(embedded).columns) == list("abc")
    with pytest.raises(ValueError, match="order"):
        pipeline.inverse_transform(embedded.iloc[:, ::-1])


def test_what_cannot_be_mapped_back_is_refused():
    assert not hasattr(TameDiffusionMap(metric="precomputed"), "inverse_transform")
    assert not hasattr(TameDiffusionMap(kernel="precomputed"), "inverse_transform")
    with pytest.raises(ValueError, match="2 columns"):
        TameDiffusionMap().fit(NEW).inverse_transform(NEW)
