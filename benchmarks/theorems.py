"""Convergence to closed forms, and learning from few labels."""

import numpy as np
from scipy.special import ive
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsClassifier
from sklearn.semi_supervised import LabelSpreading

from benchmarks.report import table
from sklearn_tame import (
    ManifoldClassifier,
    NormalizedGraphLaplacianEmbedding,
    PointCloudLaplacian,
    heat_time_schedule,
)
from sklearn_tame.datasets import make_circle


def circle_errors(m, seed, bandwidth=0.7):
    """Return the errors of the operator and of the first eigenfunction on m uniform points.

    The operator's is the Hilbert-Schmidt norm, in the kernel's own space, that Theorem 1 bounds.
    There the Fourier modes times sqrt(lambda_k) are an orthonormal basis.
    """
    X, modes = make_circle(m, random_state=seed), np.arange(-12, 13)
    lambdas = ive(modes, bandwidth**-2) / ive(0, bandwidth**-2)
    basis = np.sqrt(lambdas) * (X[:, :1] + 1j * X[:, 1:]) ** modes
    operator = np.linalg.norm(basis.conj().T @ basis / m - np.diag(lambdas))
    fitted = NormalizedGraphLaplacianEmbedding(1, bandwidth=bandwidth, solver="low_rank", tol=1e-4)
    fitted.fit(X)
    grid = np.exp(2j * np.pi * np.arange(64) / 64)
    plane = np.c_[grid.real, grid.imag]
    phi = fitted.transform(plane)
    return operator, np.sqrt(np.mean((phi - plane @ (plane.T @ phi) / 32) ** 2))


def convergence(m):
    operator, eigenfunction = np.mean([circle_errors(m, seed) for seed in range(8)], axis=0)
    X, Z = make_circle(m, random_state=0), make_circle(100, random_state=1)
    bound = NormalizedGraphLaplacianEmbedding(bandwidth=0.7).fit(X).error_bounds().operator
    cloud = PointCloudLaplacian(
        t=heat_time_schedule(m, 1) / 2, operator="unnormalized", intrinsic_dim=1
    )

    def laplacian_error(seed):
        values = cloud.fit(make_circle(m, random_state=seed)).apply(lambda P: P[:, 1], Z)
        return np.linalg.norm(2 * np.pi * values - Z[:, 1]) / np.linalg.norm(Z[:, 1])

    return f"{m:,}", operator, bound, eigenfunction, np.mean([*map(laplacian_error, range(4))])


def few_labels(n_labels):
    X, y = load_digits(return_X_y=True)
    learners = [
        ManifoldClassifier(unlabeled=-1),
        ManifoldClassifier(penalty="heat", unlabeled=-1),
        ManifoldClassifier(penalty="truncate", unlabeled=-1),
        LabelSpreading(kernel="knn", n_neighbors=7, alpha=0.9, max_iter=1000),
    ]
    scores = []
    for seed in range(5):
        known, rest = train_test_split(
            np.arange(len(y)), train_size=n_labels, stratify=y, random_state=seed
        )
        few = np.where(np.isin(np.arange(len(y)), known), y, -1)
        fits = [learner.fit(X, few) for learner in learners]
        fits.append(KNeighborsClassifier(1).fit(X[known], y[known]))
        scores.append([fit.score(X[rest], y[rest]) for fit in fits])
    return n_labels, *np.mean(scores, axis=0)


def main():
    header = ["m", "operator error", "its bound", "eigenfunction error", "Laplacian error"]
    table(header, map(convergence, [1000, 10_000, 100_000]))
    header = ["labels", "smoothness", "heat", "truncate", "LabelSpreading", "nearest neighbor"]
    table(header, map(few_labels, [50, 100]))
