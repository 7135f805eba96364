"""The mathematics with dense matrices and no shortcuts, and small inputs to compare on."""

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsRegressor

from sklearn_tame import NormalizedGraphLaplacianEmbedding, PointCloudLaplacian, TameDiffusionMap
from sklearn_tame._core.solvers import choice

TRANSFORMERS = [TameDiffusionMap, NormalizedGraphLaplacianEmbedding, PointCloudLaplacian]
SOLVERS = list(choice.SOLVERS)


def blob(n, seed=0):
    """An uneven cloud with no symmetry, so that its eigenvalues are distinct."""
    X = np.random.default_rng(seed).beta([2, 3, 2], [4, 2, 3], size=(n, 3))
    return X * [7.0, 4.5, 2.5]


def rbf(sigma):
    return lambda X, Y: np.exp(-((cdist(X, Y) / sigma) ** 2) / 2)


def neighbor_kernel(X, k, metric="euclidean", **params):
    """The Gaussian of local scales, cut at the k-th nearest of the rows X."""

    def kernel(A, B):
        a, b = (np.sort(cdist(Z, X, metric, **params), axis=1) for Z in (A, B))
        distances, middle = cdist(A, B, metric, **params), (k - 1) // 2
        near = np.clip(201 - 200 * distances / np.maximum.outer(a[:, k - 1], b[:, k - 1]), 0, 1)
        s, t = a[:, middle, None], b[:, middle]
        return near * np.exp(-(distances**2) / np.maximum(s * t, np.maximum(s, t) ** 2 / 4) / 2)

    return kernel


class Reference:
    """Every eigenpair of the normalized kernel. Column 0 is the largest."""

    def __init__(self, X, kernel, alpha=0.0, weights=None):
        self.X, self.kernel, self.alpha = X, kernel, alpha
        self.w = np.full(len(X), 1 / len(X)) if weights is None else weights / weights.sum()
        self._q = kernel(X, X) @ self.w
        self._p = self.corrected(X, X) @ self.w
        roots = np.sqrt(self.w)
        values, vectors = np.linalg.eigh(roots[:, None] * self.normalized(X) * roots)
        self.lambdas, self.vectors = values[::-1], vectors[:, ::-1]

    def q(self, Z):
        return self._q if Z is self.X else self.kernel(Z, self.X) @ self.w

    def corrected(self, Z, Y):
        return self.kernel(Z, Y) / np.outer(self.q(Z), self.q(Y)) ** self.alpha

    def p(self, Z):
        return self._p if Z is self.X else self.corrected(Z, self.X) @ self.w

    def normalized(self, Z, Y=None):
        Y = self.X if Y is None else Y
        return self.corrected(Z, Y) / np.sqrt(np.outer(self.p(Z), self.p(Y)))

    def phi(self, Z, count):
        """Return the first nontrivial eigenfunctions."""
        kept = slice(1, count + 1)
        return self.normalized(Z) * np.sqrt(self.w) @ self.vectors[:, kept] / self.lambdas[kept]

    def trivial(self, Z):
        return np.sqrt(self.p(Z) / (self.w @ self.p(self.X)))[:, None]

    def psi(self, Z, count):
        return self.phi(Z, count) / self.trivial(Z)


def assert_close(got, want, atol=1e-8):
    np.testing.assert_allclose(got, want, rtol=0, atol=atol)


def assert_close_up_to_sign(got, want, atol=1e-7):
    assert_close(got * np.sign(np.sum(got * want, axis=0)), want, atol)


def relative_error(got, want):
    return np.linalg.norm(got - want) / np.linalg.norm(want)


def explained(embedding, truth):
    """The share of a coordinate's variance that neighbors in the embedding predict."""
    return cross_val_score(KNeighborsRegressor(), embedding, truth, cv=3).mean()
