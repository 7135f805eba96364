"""Real meshes as point clouds, beside robust_laplacian and potpourri3d.

MESHES names a folder of .npz files. Each holds a triangle mesh's ``vertices`` and ``faces``, its
first non-zero ``eigenvalues``, and the exact ``geodesic`` distance of each vertex from the first.
"""

import os
from pathlib import Path

import numpy as np

from benchmarks.report import table, timed
from benchmarks.shapes import robust
from sklearn_tame import PointCloudLaplacian


def scatter(vertices, faces, n=10_000):
    """Draw points evenly over the area."""
    generator, corners = np.random.default_rng(1), vertices[faces]
    areas = np.linalg.norm(np.cross(*np.diff(corners, axis=1).swapaxes(0, 1)), axis=1)
    drawn = corners[generator.choice(len(faces), n, p=areas / areas.sum())]
    return np.einsum("ij,ijk->ik", generator.dirichlet(np.ones(3), n), drawn)


def ours(X, count):
    return PointCloudLaplacian(count).fit(X).eigenvalues_


def geodesics(X):
    import potpourri3d

    yield timed(lambda: potpourri3d.PointCloudHeatSolver(X).compute_distance(0))
    yield timed(lambda: PointCloudLaplacian().fit(X).geodesic_distance(0))


def rows(paths):
    found, seconds = [], []
    for path in paths:
        mesh = np.load(path)
        X, truth, distances = mesh["vertices"].astype(float), mesh["eigenvalues"], mesh["geodesic"]
        clouds = X, scatter(X, mesh["faces"])
        spectra = [
            timed(method, cloud, len(truth)) for cloud in clouds for method in (robust, ours)
        ]
        lengths = list(geodesics(X))
        errors = [np.abs(values / truth - 1).mean() for values, _ in spectra]
        found.append(errors + [np.abs(d - distances).mean() / distances.max() for d, _ in lengths])
        seconds.append([each for _, each in spectra + lengths])
        yield path.stem, *(f"{error:.1%}" for error in found[-1])
    yield "**median**", *(f"{error:.1%}" for error in np.median(found, axis=0))
    yield "seconds in all", *np.sum(seconds, axis=0)


def main():
    if "MESHES" not in os.environ:
        print("Skipped, since MESHES is not set.")
        return
    list(
        geodesics(np.random.default_rng(0).random((2000, 3)) * [1, 1, 0])
    )  # compiling is not timed
    header = ["mesh", "vertices: robust", "ours", "scatter: robust", "ours", "potpourri3d", "ours"]
    table(header, rows(sorted(Path(os.environ["MESHES"]).glob("*.npz"))))
