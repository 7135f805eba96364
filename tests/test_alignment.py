"""AlignedEmbedding."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy.stats import ortho_group
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics import r2_score

from sklearn_tame import AlignedEmbedding, TameDiffusionMap
from sklearn_tame.exceptions import AlignmentWarning
from tests.reference import assert_close, blob

X = blob(200)
Z = TameDiffusionMap(3).fit_transform(X)
TURN = ortho_group.rvs(3, random_state=0)


def test_a_known_turn_is_found():
    fitted = AlignedEmbedding(TameDiffusionMap(3), Z @ TURN, method="orthogonal").fit(X)
    assert_close(fitted.components_, TURN)
    assert_close(fitted.transform(X), Z @ TURN)
    assert_close(fitted.transform(da.from_array(X, chunks=90)).compute(), Z @ TURN)
    assert fitted.disparity_ == pytest.approx(0, abs=1e-12)


def test_a_known_linear_map_is_found_and_undone():
    template = X @ np.random.default_rng(0).normal(size=(3, 4)) + 5
    fitted = AlignedEmbedding(PCA(3), template, method="linear").fit(X)
    assert_close(fitted.embedding_, template)
    assert_close(fitted.inverse_transform(template), X)
    assert not hasattr(AlignedEmbedding(Nystroem(), template), "inverse_transform")


def test_the_disparity_is_what_the_columns_miss_and_warns():
    template = np.random.default_rng(0).normal(size=(200, 3))
    with pytest.warns(AlignmentWarning, match="unexplained"):
        fitted = AlignedEmbedding(PCA(3), template).fit(X)
    assert fitted.disparity_ == pytest.approx(
        1 - r2_score(template, fitted.embedding_, multioutput="variance_weighted")
    )


def test_an_old_model_works_on_a_cloned_and_pickled_refit():
    X, y = load_digits(return_X_y=True)
    old = TameDiffusionMap(30, kernel="nearest_neighbors").fit(X[:700])
    model = RidgeClassifier().fit(old.embedding_, y[:700])
    new = clone(AlignedEmbedding(old, FrozenEstimator(old))).fit(X[:900])
    steps = old, pickle.loads(pickle.dumps(new)), new.estimator_
    before, aligned, plain = (model.score(step.transform(X[900:]), y[900:]) for step in steps)
    assert aligned > max(before - 0.02, plain + 0.2)


def test_frames_keep_their_names_both_ways():
    frame = pd.DataFrame(X, columns=list("abc"), index=np.arange(200) + 3)
    old = TameDiffusionMap(3).set_output(transform="pandas").fit(frame[:150])
    new = AlignedEmbedding(old, FrozenEstimator(old)).set_output(transform="pandas")
    columns = new.fit_transform(frame)
    assert list(columns) == list(old.get_feature_names_out())
    restored = new.inverse_transform(columns)
    assert list(restored) == list("abc")
    assert restored.index.equals(frame.index)
    assert_close(restored, X, 0.2)


def test_a_chain_of_models_warns_and_an_array_cuts_it():
    first = PCA(2).fit(X[:100])
    second = AlignedEmbedding(PCA(2), FrozenEstimator(first)).fit(X[:150])
    with pytest.warns(AlignmentWarning, match="chain of earlier models"):
        chained = AlignedEmbedding(PCA(2), FrozenEstimator(second)).fit(X)
    assert_close(AlignedEmbedding(PCA(2), second.transform(X)).fit_transform(X), chained.embedding_)


@pytest.mark.parametrize(
    ("reference", "error", "message"),
    [
        (Z[:50], ValueError, "50 rows, and X has 200"),
        (Z[:, :2], ValueError, "2 columns, and estimator gives 3"),
        (PCA(3), NotFittedError, "FrozenEstimator"),
    ],
)
def test_a_reference_that_does_not_fit(reference, error, message):
    with pytest.raises(error, match=message):
        AlignedEmbedding(PCA(3), reference, method="orthogonal").fit(X)
