"""Every kind of kernel has a true out-of-sample transform."""

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist
from sklearn.gaussian_process.kernels import Matern
from sklearn.manifold import SpectralEmbedding
from sklearn.metrics import pairwise_kernels
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsRegressor, KNeighborsTransformer
from sklearn.pipeline import make_pipeline

from sklearn_tame import NormalizedGraphLaplacianEmbedding as Embedding
from sklearn_tame import TameDiffusionMap
from tests.reference import Reference, assert_close, assert_close_up_to_sign, blob, rbf

X, NEW = blob(200), blob(30, seed=1)


def kth_distance(Z, k, metric="euclidean"):
    return np.sort(cdist(Z, X, metric), axis=1)[:, k - 1]


def adaptive(A, B):
    return np.exp(-(cdist(A, B) ** 2) / np.outer(kth_distance(A, 8), kth_distance(B, 8)) / 2)


def within(A, B, k, metric="euclidean"):
    radii = np.maximum.outer(kth_distance(A, k, metric), kth_distance(B, k, metric))
    return cdist(A, B, metric) <= radii


def gaussian_of(metric, sigma, **params):
    return lambda A, B: np.exp(-((cdist(A, B, metric, **params) / sigma) ** 2) / 2)


KERNELS = {
    "exponential": (
        {"kernel": "exponential", "bandwidth": 2},
        lambda A, B: np.exp(-cdist(A, B) / 2),
    ),
    "linear": ({"kernel": "linear"}, lambda A, B: A @ B.T),
    "cosine": ({"kernel": "cosine"}, lambda A, B: 1 - cdist(A, B, "cosine")),
    "poly": (
        {"kernel": "poly", "kernel_params": {"degree": 2}},
        lambda A, B: (A @ B.T / 3 + 1) ** 2,
    ),
    "process": ({"kernel": Matern(2.0)}, Matern(2.0)),
    "callable": ({"kernel": lambda A, B, s: rbf(s)(A, B), "kernel_params": {"s": 2}}, rbf(2)),
    "manhattan": ({"metric": "manhattan", "bandwidth": 2}, gaussian_of("cityblock", 2)),
    "minkowski": (
        {"metric": "minkowski", "bandwidth": 1, "kernel_params": {"p": 3}},
        gaussian_of("minkowski", 1, p=3),
    ),
    "mahalanobis": (
        {"metric": "mahalanobis", "bandwidth": 1},
        gaussian_of("mahalanobis", 1, VI=np.linalg.inv(np.cov(X.T, ddof=0))),
    ),
    "adaptive": ({"bandwidth": "adaptive"}, adaptive),
    "neighbors": (
        {"n_neighbors": 12, "bandwidth": 1},
        lambda A, B: rbf(1)(A, B) * within(A, B, 12),
    ),
    "adaptive neighbors": (
        {"n_neighbors": 12, "bandwidth": "adaptive"},
        lambda A, B: adaptive(A, B) * within(A, B, 12),
    ),
    "callable neighbors": (
        {"n_neighbors": 12, "kernel": Matern(2.0), "metric": "chebyshev"},
        lambda A, B: Matern(2.0)(A, B) * within(A, B, 12, "chebyshev"),
    ),
}


@pytest.mark.parametrize("name", KERNELS)
def test_kernel_matches_its_definition(name):
    settings, kernel = KERNELS[name]
    fitted, reference = Embedding(alpha=0.5, **settings).fit(X), Reference(X, kernel, 0.5)
    assert_close_up_to_sign(fitted.transform(NEW), reference.phi(NEW, 2))
    assert_close(fitted.transform(X), fitted.embedding_)
    assert_close(fitted.normalized_kernel(NEW, X[:50]), reference.normalized(NEW, X[:50]))
    assert_close(fitted.normalized_kernel(NEW), reference.normalized(NEW, NEW))


@pytest.mark.parametrize("name", ["linear", "cosine", "poly", "process", "mahalanobis"])
def test_low_rank_takes_any_mercer_kernel(name):
    settings, kernel = KERNELS[name]
    fitted = Embedding(solver="low_rank", tol=1e-4, **settings).fit(X)
    assert_close_up_to_sign(fitted.transform(NEW), Reference(X, kernel).phi(NEW, 2), 1e-3)


@pytest.mark.parametrize(
    "settings", [{}, {"bandwidth": "median"}, {"bandwidth": "adaptive"}, {"n_neighbors": 10}]
)
def test_precomputed_distances_equal_features(settings):
    weights = np.arange(len(X)) % 3
    want = Embedding(kernel="rbf", **settings).fit(X, sample_weight=weights)
    got = Embedding(metric="precomputed", **settings).fit(cdist(X, X), sample_weight=weights)
    assert_close(got.transform(cdist(NEW, X)), want.transform(NEW))
    assert_close(got.embedding_, want.embedding_)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array, sp.coo_matrix])
def test_precomputed_kernel(container):
    fitted = Embedding(kernel="precomputed").fit(container(rbf(1)(X, X)))
    want = Reference(X, rbf(1)).phi(NEW, 2)
    assert_close_up_to_sign(fitted.transform(container(rbf(1)(NEW, X))), want)
    assert_close_up_to_sign(fitted.transform(rbf(1)(NEW, X)), want)
    assert_close_up_to_sign(fitted.transform(sp.csr_array(rbf(1)(NEW, X))), want)


@pytest.mark.parametrize(
    "settings", [{}, {"solver": "low_rank"}, {"n_neighbors": 10}, {"metric": "cosine"}]
)
def test_wide_sparse_rows_stay_sparse(settings):
    def widened(Z):
        return sp.hstack([sp.csr_array(Z), sp.csr_array((len(Z), 100_000))])

    fitted = Embedding(**settings).fit(widened(X))
    assert sp.issparse(fitted._model.centers.points)
    want = Embedding(**settings).fit(X).transform(NEW)
    assert_close(fitted.transform(widened(NEW)), want, 0.02 if "solver" in settings else 1e-6)


def test_a_one_sided_graph_is_mirrored_and_then_extended_as_given():
    graph = KNeighborsTransformer(n_neighbors=10).fit_transform(X)
    one_sided = np.zeros(graph.shape)
    one_sided[np.repeat(np.arange(len(X)), 11), graph.indices] = np.exp(-(graph.data**2) / 2)
    reference = Reference(np.arange(len(X)), lambda A, B: np.maximum(one_sided, one_sided.T))
    fitted = Embedding(metric="precomputed", bandwidth=1.0, normalization="random_walk").fit(graph)
    psi = reference.psi(reference.X, 2)
    want = one_sided @ psi / one_sided.sum(axis=1)[:, None] / reference.lambdas[1:3]
    assert_close_up_to_sign(fitted.embedding_, want)
    assert_close(fitted.transform(graph), fitted.embedding_)


@pytest.mark.parametrize(
    ("steps", "data"),
    [
        ([KNeighborsTransformer(n_neighbors=15), Embedding(metric="precomputed")], X),
        (
            [
                KNeighborsTransformer(n_neighbors=15),
                Embedding(metric="precomputed", bandwidth="adaptive"),
            ],
            X,
        ),
        ([Embedding(metric="precomputed")], cdist(X, X)),
        ([Embedding(kernel="precomputed")], rbf(1)(X, X)),
    ],
)
def test_precomputed_input_in_cross_validation(steps, data):
    pipeline = make_pipeline(*steps, KNeighborsRegressor())
    assert cross_val_score(pipeline, data, X[:, 0], cv=3, error_score="raise").min() > 0.75
    assert cross_val_score(make_pipeline(*steps), data, cv=3, error_score="raise").mean() > 0.7


def test_a_kernel_on_strings():
    words = ["a" * (k % 9) + "b" * (k % 4) + "c" for k in range(36)]

    def counts(strings):
        return [[word.count("a"), 1.5 * word.count("b")] for word in strings]

    fitted = Embedding(kernel=lambda A, B: rbf(2)(counts(A), counts(B))).fit(words)
    want = Reference(np.array(counts(words)), rbf(2)).phi(counts(["abba"]), 2)
    assert_close(np.abs(fitted.transform(["abba"])), np.abs(want))


def test_more_copies_of_a_row_than_neighbors():
    copies = np.vstack([X, np.repeat(X[:1], 40, axis=0)])
    weights = np.r_[41.0, np.ones(len(X) - 1)]
    want = Reference(X, KERNELS["neighbors"][1], weights=weights).phi(copies, 2)
    assert_close_up_to_sign(Embedding(n_neighbors=12, bandwidth=1).fit_transform(copies), want)


def test_ties_on_the_cut_are_all_kept():
    lattice = np.indices((9, 6)).reshape(2, -1).T * 0.1 + 0.3
    fitted = Embedding(n_neighbors=3, bandwidth=0.1).fit(lattice)
    assert_close(fitted.transform(lattice[::-1])[::-1], fitted.embedding_)
    assert np.count_nonzero(fitted.normalized_kernel(lattice[[27]], lattice)) == 5


@pytest.mark.parametrize(
    ("n_rows", "solver"), [(200, "exact"), (1300, "exact"), (1300, "low_rank")]
)
def test_the_trivial_pair_is_removed_for_what_it_is(n_rows, solver):
    centered = blob(n_rows) - blob(n_rows).mean(axis=0)
    variances = np.linalg.eigvalsh(np.cov(centered.T, ddof=0))[::-1]
    assert variances[0] > 1 > variances[1]
    fitted = TameDiffusionMap(3, kernel=lambda A, B: 1 + A @ B.T, solver=solver).fit(centered)
    assert_close(fitted.eigenvalues_, variances)


def test_an_indefinite_kernel_is_ordered_by_value():
    cycle = np.roll(np.eye(6), 1, axis=0) + np.roll(np.eye(6), -1, axis=0)
    with pytest.warns(UserWarning, match="last 3 columns are zero"):
        fitted = TameDiffusionMap(5, kernel="precomputed").fit(cycle)
    assert_close(fitted.eigenvalues_, [0.5, 0.5, -0.5, -0.5, -1])
    assert list(fitted.embedding_.any(axis=0)) == [True, True, False, False, False]


def test_an_all_zero_row_is_embedded_at_zero():
    K = np.pad(rbf(1)(X, X), (0, 1))
    with pytest.warns(UserWarning, match="connected"):
        fitted = Embedding(kernel="precomputed").fit(K)
    with pytest.warns(UserWarning, match="all zero"):
        assert not fitted.transform(K[-1:]).any()
    assert not fitted.embedding_[-1].any()
    assert_close(fitted.eigenvalues_, 1 - Reference(X, rbf(1)).lambdas[1:3])


def test_spectral_embedding_is_the_random_walk_without_a_diagonal():
    K = pairwise_kernels(X, metric="rbf", gamma=0.5)
    theirs = SpectralEmbedding(affinity="precomputed", random_state=0).fit_transform(K)
    ours = Embedding(kernel="precomputed", normalization="random_walk").fit(K - np.eye(len(X)))
    assert_close_up_to_sign(ours.embedding_ / np.sqrt(K.sum() - len(X)), theirs)
