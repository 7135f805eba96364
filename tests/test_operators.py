"""Every KernelOperator is the dense matrix that it stands for."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from sklearn import config_context

from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.kernels.families import DistanceKernel, PrecomputedKernel, ProductKernel
from sklearn_tame._core.kernels.kernel import Centers
from sklearn_tame._core.kernels.operators.blocked import BlockedKernel
from sklearn_tame._core.kernels.operators.choice import bind, bind_points
from sklearn_tame._core.kernels.operators.dense import DenseOperator
from sklearn_tame._core.kernels.operators.interface import FULL, SINGLE
from sklearn_tame._core.kernels.operators.matrices import (
    LinkedOperator,
    SparseOperator,
)
from sklearn_tame._core.neighbors.metric import Metric
from sklearn_tame._core.solvers.low_rank.features import Landmarks, NystromOperator
from sklearn_tame._core.solvers.measure import training_matrix
from tests.reference import assert_close, blob, rbf

X = np.vstack([blob(400), blob(200, seed=1) + 30])
X = X[X[:, 0].argsort()]  # the order in which a graph keeps its points
D = cdist(X, X)
RADII = np.sort(D)[:, 7]
GAUSSIAN, ADAPTIVE = rbf(0.5)(X, X), np.exp(-(D**2) / np.outer(RADII, RADII) / 2)
CUT = GAUSSIAN * (D <= np.maximum.outer(RADII, RADII))
F = np.random.default_rng(0).random((len(X), 4))
CENTERED = X - X.mean(axis=0)


def square(kernel, data=X, points=X, precision=FULL, **config):
    with config_context(**config):
        if kernel.is_local and not kernel.is_graph:
            return training_matrix(kernel, Rows(data), precision).K
        return bind(kernel, Centers(points), precision).square(data).K


@pytest.fixture(autouse=True, params=["dense", "blocked", "compiled"])
def route(request, monkeypatch):
    if request.param != "dense":
        monkeypatch.setattr("sklearn_tame._core.kernels.operators.choice.DENSE_ROWS", 0)
        monkeypatch.setattr(BlockedKernel, "_is_compiled", request.param == "compiled")


def test_the_low_rank_kernel_is_exact_on_a_kernel_of_that_rank():
    kernel = ProductKernel("linear")
    K = NystromOperator(bind_points(kernel, X[:3]).at(X), Landmarks.whitened(kernel, X[:3]))
    np.testing.assert_allclose(K @ F, X @ X.T @ F, rtol=1e-8)


CASES = {
    "gaussian": (lambda: square(DistanceKernel(bandwidth=0.5)), GAUSSIAN),
    "from distances": (lambda: DenseOperator(DistanceKernel(bandwidth=0.5), D), GAUSSIAN),
    "wide": (lambda: square(DistanceKernel(bandwidth=40.0)), rbf(40)(X, X)),
    "half stored": (lambda: square(DistanceKernel(bandwidth=0.5), working_memory=0.3), GAUSSIAN),
    "adaptive": (lambda: square(DistanceKernel(scale_rank=8)), ADAPTIVE),
    "exponential": (lambda: square(DistanceKernel("exponential", bandwidth=0.2)), np.exp(-5 * D)),
    "signed": (lambda: square(ProductKernel("linear"), CENTERED, CENTERED), CENTERED @ CENTERED.T),
    "precomputed": (lambda: square(PrecomputedKernel("precomputed"), CUT, np.arange(len(X))), CUT),
    "neighbors": (lambda: square(DistanceKernel(bandwidth=0.5, n_neighbors=8)), CUT),
    "graph": (
        lambda: square(
            PrecomputedKernel("precomputed", is_graph=True), sp.csr_array(CUT), np.arange(len(X))
        ),
        CUT,
    ),
    "linked": (lambda: LinkedOperator(SparseOperator(sp.csr_array(CUT)), F), CUT + F @ F.T),
}
each = pytest.mark.parametrize(("make", "want"), CASES.values(), ids=CASES)


@each
def test_products_rows_and_diagonal(make, want):
    K, V = pickle.loads(pickle.dumps(make())), F - 0.5
    rounding = 1e-9 * np.abs(want).max()
    assert K.shape == want.shape
    assert_close(K @ V, want @ V, rounding)
    assert_close(K @ V[:, 0], want @ V[:, 0], rounding)
    assert_close(K.rows(np.array([599, 3, 250])), want[[599, 3, 250]], rounding)
    assert_close(K.rows(np.arange(600)), want, rounding)
    assert_close(K.diagonal(), want.diagonal(), rounding)
    magnitudes = K.magnitudes(F[:, 0])
    assert (magnitudes is None) == (want.min() >= 0)
    if magnitudes is not None:
        assert_close(magnitudes, np.abs(want) @ F[:, 0], rounding)


@each
def test_the_skeleton_has_the_same_pieces(make, want):
    trivial = np.sqrt(np.abs(want).sum(axis=1))
    count, labels = connected_components(np.abs(want) / np.outer(trivial, trivial) > 1e-14)
    pieces = make().sparsifier(1 / trivial, trivial).pieces
    assert len(set(pieces)) == len(set(zip(pieces, labels, strict=True))) == count


@pytest.mark.parametrize(
    ("kernel", "want"),
    [
        (DistanceKernel(bandwidth=40.0), rbf(40)(X, X)),
        (DistanceKernel("exponential", bandwidth=2.0), np.exp(-D / 2)),
        (ProductKernel("linear"), X @ X.T),
    ],
)
def test_every_dense_kernel_honors_single_precision(kernel, want):
    K = square(kernel, precision=SINGLE)
    assert set(K.map_blocks(lambda rows, columns, values: values.dtype)) == {np.dtype("float32")}
    np.testing.assert_allclose(K @ F, want @ F, rtol=1e-5)


@pytest.mark.parametrize(
    ("kernel", "want"),
    [
        (DistanceKernel(bandwidth=0.5), GAUSSIAN),
        (DistanceKernel(bandwidth=40.0), rbf(40)(X, X)),
        (DistanceKernel("exponential", bandwidth=2.0), np.exp(-D / 2)),
        (
            DistanceKernel("exponential", bandwidth=2.0, metric=Metric("manhattan")),
            np.exp(-cdist(X, X, "cityblock") / 2),
        ),
        (ProductKernel("linear"), X @ X.T),
    ],
)
def test_operations_on_a_whole_chunk_equal_the_dense_formulas(kernel, want):
    bound, K = bind_points(kernel, X[::3]), want[:, ::3]
    factor, signs = F[::3] - 0.5, np.array([1.0, -1, 1, 1])
    features, weights = K @ factor, (K @ F[::3, 0]) ** 2

    def weigh(block, rows):
        return (rows @ F[::3, 0]) ** 2

    gram, squares = bound.gram(X, factor, signs, weigh)
    for found, true in [
        (bound.product(X, factor), features),
        (bound.transposed_product(X, lambda block, rows: F[block]), K.T @ F),
        (gram, features.T * weights @ features),
        (squares, features**2 @ signs),
    ]:
        assert_close(found, true, 1e-9 * np.abs(true).max())
