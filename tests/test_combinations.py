"""Options drawn together give what the dense formula gives on a clean array."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import xarray as xr
from scipy.spatial.distance import cdist

from sklearn_tame import TameDiffusionMap
from tests.reference import Reference, neighbor_kernel

N_ROWS = 120
METRICS = [
    "euclidean",
    "cityblock",
    "cosine",
    "correlation",
    "seuclidean",
    "mahalanobis",
    "canberra",
]


def read_only(X, folder):
    X = np.asfortranarray(X)
    X.setflags(write=False)
    return X


def memory_map(X, folder):
    np.save(path := folder / f"{len(X)}.npy", X)
    return np.load(path, mmap_mode="r")


def long_indices(X, folder):
    X = sp.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


CONTAINERS = {
    "list": lambda X, _: X.tolist(),
    "frame": lambda X, _: pd.DataFrame(X).add_prefix("x"),
    "nullable frame": lambda X, _: pd.DataFrame(X).convert_dtypes(),
    "xarray": lambda X, _: xr.DataArray(X),
    "masked": lambda X, _: np.ma.masked_invalid(X),
    "coordinates": lambda X, _: sp.coo_matrix(X),
    "long indices": long_indices,
    "read only": read_only,
    "memory map": memory_map,
    "dask": lambda X, _: da.from_array(X, chunks=(50, 3)),
}


def draw_rows(generator, width):
    """Return whole numbers, which every dtype holds exactly. Wide rows are mostly zeros."""
    X = generator.beta(2, 3, (N_ROWS + 15, width)) * np.linspace(250, 60, width)
    X[:, 4:] *= generator.random(X[:, 4:].shape) < 2 / width
    return X.round() + (np.arange(width) < 4)


def definition(X, weights, kernel, metric):
    """Return the settings, and the kernel as a plain function."""
    covariance = np.cov(X, rowvar=False, aweights=weights, bias=True)
    params = {"V": covariance.diagonal()} if metric == "seuclidean" else {}
    if metric == "mahalanobis":
        params = {"VI": np.linalg.inv(covariance)}
    if kernel == "nearest_neighbors":
        settings = {"n_neighbors": 30, "kernel_params": {"link": 0}}
        return settings, neighbor_kernel(np.unique(X[weights > 0], axis=0), 30, metric, **params)
    sigma, power = float(np.median(cdist(X, X, metric, **params))), 1 + (kernel == "rbf")
    return {"bandwidth": sigma}, lambda A, B: np.exp(
        -((cdist(A, B, metric, **params) / sigma) ** power) / power
    )


@pytest.mark.filterwarnings("ignore:Columns")
@pytest.mark.parametrize("seed", range(150))
def test_a_random_combination_equals_the_dense_formula(seed, tmp_path):
    generator = np.random.default_rng(seed)

    def pick(*options):
        return options[generator.integers(len(options))]

    container, metric = pick(*CONTAINERS), pick(*METRICS)
    kernel = pick("rbf", "exponential", *["nearest_neighbors"] * (container != "dask"))
    rows = draw_rows(generator, 4 if metric == "mahalanobis" else pick(4, 12, 90))
    X, new = rows[:N_ROWS], rows[N_ROWS:]
    X[0] += 3 * (metric == "seuclidean")  # which needs every feature to vary
    X[-3:] = X[:3]
    weights = pick(None, generator.integers(0, 4, N_ROWS), generator.uniform(0.2, 3, N_ROWS))
    if weights is not None:
        weights[0] = 1
    counts = np.ones(N_ROWS) if weights is None else weights + 0.0
    # The formula here has no limit on a far row's taper, so no row may lie far outside the sample.
    X, new = (np.minimum(Z, X[counts > 0].max(axis=0)) for Z in (X, new))
    solvers = ["auto"] + ["exact"] * (container != "dask")
    if kernel != "nearest_neighbors":
        is_dense = container not in ("coordinates", "long indices")
        solvers += ["low_rank"] + ["cells"] * (metric == "euclidean" and is_dense)
    alpha, dtype = pick(0, 0.5, 1), pick(np.float64, np.float32, np.int64, np.uint8)
    settings, function = definition(X, counts, kernel, metric)
    estimator = TameDiffusionMap(
        3, t=0, kernel=kernel, metric=metric, alpha=alpha, solver=pick(*solvers), **settings
    )
    given, given_new = (CONTAINERS[container](Z.astype(dtype), tmp_path) for Z in (X, new))
    estimator.fit(given, sample_weight=None if weights is None else pick(list, pd.Series)(weights))

    reference = Reference(X, function, alpha, counts)
    allowed = 1e-5 if estimator.solver_ == "exact" else estimator.tol
    np.testing.assert_allclose(
        1 - estimator.eigenvalues_, 1 - reference.lambdas[1:4], allowed, 1e-9
    )
    # Columns of nearly equal eigenvalues may turn into one another, so they are compared as a span.
    got = np.r_[np.asarray(estimator.embedding_), np.asarray(estimator.transform(given_new))]
    want = reference.phi(np.r_[X, new], 3 if estimator.solver_ == "exact" else 8)
    turn = np.linalg.lstsq(want, got, rcond=None)[0]
    assert np.sqrt(np.mean((got - want @ turn) ** 2)) < allowed
    np.testing.assert_allclose(turn.T @ turn, np.eye(3), atol=2 * allowed)
