"""Scoring without labels, and the cache that makes a search cheap."""

import numpy as np
import pytest
from sklearn.datasets import make_swiss_roll
from sklearn.gaussian_process.kernels import RBF
from sklearn.model_selection import GridSearchCV

from sklearn_tame import TameDiffusionMap
from sklearn_tame._core.solvers.fitting import fit as fitting
from tests.reference import TRANSFORMERS, assert_close, blob

X = blob(150)
ROLL = make_swiss_roll(1200, noise=0.1, random_state=0)[0]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("transformer", TRANSFORMERS)
def test_a_search_without_labels_finds_the_unrolled_roll(transformer):
    search = GridSearchCV(transformer(), {"bandwidth": [0.25, 1.2, 4, 15]}, cv=3).fit(ROLL)
    assert search.best_params_ == {"bandwidth": 1.2}


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_search_over_kernel_objects():
    search = GridSearchCV(TameDiffusionMap(kernel=RBF()), {"kernel__length_scale": [0.25, 1.2, 6]})
    assert search.set_params(cv=3).fit(ROLL).best_params_ == {"kernel__length_scale": 1.2}


def test_an_isometric_embedding_scores_one():
    line = np.random.default_rng(0).normal(size=(300, 1))
    fitted = TameDiffusionMap(1, kernel="poly", kernel_params={"degree": 1}).fit(line - line.mean())
    assert fitted.score(np.linspace(-1, 1, 20)[:, None]) > 0.999


@pytest.fixture
def solves(monkeypatch):
    """Return a list that grows each time that an eigenproblem is solved."""
    calls, solve = [], fitting.solve
    monkeypatch.setattr(fitting, "solve", lambda *a, **k: calls.append(1) or solve(*a, **k))
    return calls


def test_t_and_normalization_share_one_solution(tmp_path, solves):
    for settings in ({"t": 1}, {"t": 3}, {"normalization": "random_walk"}):
        cached = TameDiffusionMap(memory=str(tmp_path), **settings).fit(X)
        assert_close(cached.embedding_, TameDiffusionMap(**settings).fit_transform(X), 0)
    assert len(solves) == 1 + 3


def test_every_change_that_matters_misses_the_cache(tmp_path, solves):
    changed = X.copy()
    changed[77, 1] += 1e-9
    fits = [({}, X, None), ({}, changed, None), ({}, X, np.arange(150)), ({}, X.astype("f"), None)]
    fits += [
        ({name: value}, X, None)
        for name, value in [
            ("n_components", 3),
            ("bandwidth", 1.0),
            ("bandwidth_scale", 2.0),
            ("alpha", 1.0),
            ("kernel", "exponential"),
            ("metric", "manhattan"),
            ("n_neighbors", 30),
            ("solver", "cells"),
            ("tol", 0.01),
            ("random_state", 1),
        ]
    ]
    for settings, data, weights in 2 * fits:
        fitted = TameDiffusionMap(memory=str(tmp_path), **settings).fit(data, sample_weight=weights)
        assert_close(fitted.transform(data), fitted.embedding_, 1e-6)
    assert len(solves) == len(fits)


def test_a_cached_fit_warns_again(tmp_path):
    for _ in range(2):
        with pytest.warns(UserWarning, match="not connected"):
            TameDiffusionMap(bandwidth=1.0, memory=str(tmp_path)).fit(np.vstack([X, X + 100]))
