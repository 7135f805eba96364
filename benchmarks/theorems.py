"""Convergence to closed forms."""

import numpy as np
from scipy.special import ive

from benchmarks.report import table
from sklearn_tame import (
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


def main():
    header = ["m", "operator error", "its bound", "eigenfunction error", "Laplacian error"]
    table(header, map(convergence, [1000, 10_000, 100_000]))
