"""Bad input gets a quick error that names its cause."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist

from sklearn_tame import PointCloudLaplacian, TameDiffusionMap, kernel_distance
from sklearn_tame._core.runtime import memory
from tests.reference import SOLVERS, blob, rbf

X = blob(60)
D = cdist(X, X)


@pytest.mark.parametrize(
    ("name", "values"),
    {
        "n_components": [0, 2.0, True, "2"],
        "t": [-1, np.nan, np.inf, None],
        "kernel": ["gaussian", None],
        "kernel_params": [3],
        "bandwidth": [0, np.nan, np.inf, "wide", None],
        "bandwidth_scale": [0, np.nan],
        "metric": ["nonesuch", 3],
        "n_neighbors": [1, 2.5],
        "alpha": [-0.1, 1.1, np.nan],
        "normalization": ["none"],
        "drop_first": ["yes"],
        "solver": ["arpack"],
        "tol": [0, np.nan],
        "memory": [3],
        "n_jobs": [0, 1.5],
        "verbose": [-1],
    }.items(),
)
def test_a_bad_setting_is_named(name, values):
    for value in values:
        with pytest.raises(ValueError, match=name):
            TameDiffusionMap(**{name: value}).fit(X)


@pytest.mark.parametrize(
    "settings",
    [
        {"kernel": "linear", "bandwidth": 2.0},
        {"kernel": "poly", "bandwidth": "adaptive"},
        {"kernel": "linear", "bandwidth_scale": 2.0},
        {"kernel": "linear", "metric": "cosine"},
        {"kernel": "precomputed", "metric": "precomputed"},
        {"kernel": "precomputed", "n_neighbors": 5},
        {"kernel": "rbf", "kernel_params": {"gamma": 1}},
        {"kernel": "poly", "kernel_params": {"sigma": 1}},
        {"solver": "cells", "kernel": "poly"},
        {"solver": "cells", "metric": "cosine"},
        {"solver": "cells", "n_neighbors": 5},
        {"solver": "low_rank", "bandwidth": "adaptive"},
        {"solver": "low_rank", "n_components": None},
    ],
    ids=str,
)
def test_a_senseless_combination_names_both_settings(settings):
    with pytest.raises(ValueError, match=".*".join(settings)):
        TameDiffusionMap(**settings).fit(X)


def test_heat_time_and_bandwidth_exclude_each_other():
    with pytest.raises(ValueError, match=r"t=1 and bandwidth=2 .* search over"):
        PointCloudLaplacian(t=1, bandwidth=2).fit(X)


@pytest.mark.parametrize(
    ("settings", "data", "cause"),
    [
        ({}, np.where(X > 4, np.nan, X), "NaN"),
        ({}, np.where(X > 4, np.inf, X), "infinity"),
        ({}, X[:1], "1 sample"),
        ({"kernel": "precomputed"}, D[:50], "square"),
        ({"kernel": "precomputed"}, sp.csr_array(D[:50]), "square"),
        ({"kernel": "precomputed"}, np.triu(D), "not symmetric"),
        ({"kernel": "precomputed"}, 0 * D, "zero everywhere"),
        ({"metric": "precomputed"}, -D, "negative"),
        ({"metric": "precomputed"}, sp.csr_array(-D), "negative"),
        ({"metric": "precomputed", "n_neighbors": 5}, sp.csr_array(D), "n_neighbors.*metric"),
        ({"kernel": lambda A, B: np.ones(3)}, X, "shape"),
        ({"kernel": lambda A, B: np.nan * rbf(1)(A, B)}, X, "NaN"),
        ({"kernel": lambda A, B: rbf(1)(A, B + 1)}, X, "not symmetric"),
        ({"kernel": "linear"}, X - X.mean(axis=0), "Degrees must be positive.*centered"),
        (
            {"kernel": "linear", "solver": "low_rank"},
            X - X.mean(axis=0),
            "Degrees must be positive",
        ),
    ],
)
def test_bad_data_is_named(settings, data, cause):
    with pytest.raises(ValueError, match=cause):
        TameDiffusionMap(**settings).fit(data)


@pytest.mark.parametrize("weights", [-np.ones(60), np.zeros(60), np.ones(59), np.full(60, np.nan)])
@pytest.mark.parametrize("solver", SOLVERS)
def test_bad_weights_are_named(weights, solver):
    with pytest.raises(ValueError, match="sample_weight"):
        TameDiffusionMap(solver=solver).fit(X, sample_weight=weights)


def test_a_failed_refit_does_not_mix_two_models():
    fitted = TameDiffusionMap().fit(X)
    with pytest.raises(ValueError, match="1 sample"):
        fitted.fit(X[:1, :2])
    with pytest.raises(ValueError, match="not fitted"):
        fitted.transform(X[:, :2])


def test_work_too_large_is_refused_with_its_size(monkeypatch):
    fitted, many = TameDiffusionMap().fit(X), blob(100_000)
    monkeypatch.setattr(memory, "machine_bytes", lambda: 1e9)
    with pytest.raises(MemoryError, match=r"320\.0 GB.*n_components"):
        TameDiffusionMap(None, bandwidth=1.0).fit(many)
    for method in (fitted.normalized_kernel, fitted.diffusion_distance, kernel_distance):
        with pytest.raises(MemoryError, match=r"80\.0 GB.*batches"):
            method(many)
