"""The Voronoi Laplacian beside robust_laplacian, on shapes whose spectra have closed forms."""

import numpy as np
from scipy.sparse.linalg import eigsh

from benchmarks.report import isolated, peak_gigabytes, table, timed
from sklearn_tame import PointCloudLaplacian
from sklearn_tame.datasets import make_sphere, true_spectrum


def robust(X, count):
    import robust_laplacian

    L, M = robust_laplacian.point_cloud_laplacian(X)
    return np.sort(eigsh(L, count + 1, M, sigma=-0.1, tol=1e-4)[0])[1:]


def voronoi(X, count):
    return PointCloudLaplacian(count).fit(X).eigenvalues_


def gaussian(X, count):
    return PointCloudLaplacian(count, operator="laplace_beltrami").fit(X).eigenvalues_


def error(found, truth):
    return f"{np.abs(found / truth - 1).mean():.2%}"


def rectangle_spectrum(count):
    """Return the least eigenvalues of a 1.5 x 1 rectangle with a free edge."""
    i, j = np.indices((count + 1, count + 1)).reshape(2, -1)
    return np.sort(np.pi**2 * ((i / 1.5) ** 2 + j**2))[1 : count + 1]


def accuracies(n=5000):
    generator, (i, j) = np.random.default_rng(0), np.indices((17, 9)).reshape(2, -1) - [[8], [0]]
    sphere, (u, v) = make_sphere(n, tilt=0.5, random_state=0), generator.uniform(size=(2, n))
    round_spectrum, grid = true_spectrum("sphere", 15), np.indices((91, 61)).reshape(2, -1) / 60
    flat_spectrum = rectangle_spectrum(15)
    shapes = {
        "sphere, unevenly sampled": (sphere, round_spectrum),
        "the same, with noise of 0.02": (generator.normal(sphere, 0.02), round_spectrum),
        "hemisphere": (np.c_[sphere[:, :2], abs(sphere[:, 2])], np.repeat([2, 6, 12], [2, 3, 4])),
        "rectangle": (np.c_[1.5 * u, v, 0 * v], flat_spectrum),
        "rectangle, a grid": (np.c_[*grid, 0 * grid[0]], flat_spectrum),
        "open cylinder": (
            np.c_[np.cos(2 * np.pi * u), np.sin(2 * np.pi * u), 3 * v],
            np.sort(i**2 + (np.pi * j / 3) ** 2)[1:16],
        ),
    }
    for name, (X, truth) in shapes.items():
        yield name, *(error(method(X, len(truth)), truth) for method in (gaussian, robust, voronoi))


def measure(method, n, count):
    # robust_laplacian 1.1 loses area on a dense sphere, and is at its best on a plane through 0.
    X = np.random.default_rng(0).uniform(size=(n, 3)) * [1.5, 1, 0]
    method(X[:2000], 10)  # compiling is not timed
    found, seconds = timed(method, X, count)
    return seconds, peak_gigabytes(), error(found, rectangle_spectrum(count))


def costs():
    for n, count in [(3000, 20), (10_000, 100), (100_000, 100), (1_000_000, 10)]:
        theirs, ours = (isolated(measure, method, n, count) for method in (robust, voronoi))
        yield f"{n:,}", count, *theirs, *ours, theirs[0] / ours[0]


def main():
    table(["shape", "our kernel", "robust_laplacian", "our default"], accuracies())
    sides = (f"{side} {column}" for side in ("their", "our") for column in ("s", "GB", "error"))
    table(["points", "pairs", *sides, "speed-up"], costs())
