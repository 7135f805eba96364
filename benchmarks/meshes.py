"""Real meshes as point clouds, beside robust_laplacian and potpourri3d.

MESHES names the folder of .off files in CGAL's data, which Debian's libcgal-demo holds. The true
spectrum and the exact geodesics are those of each mesh's own triangles.
"""

import os
from pathlib import Path

import numpy as np
from scipy.sparse.linalg import eigsh

from benchmarks.report import table, timed
from benchmarks.shapes import robust
from sklearn_tame import PointCloudLaplacian

# None of these had a part in choosing our constants.
NAMES = ["bear", "blobby", "cactus", "couplingdown", "dino", "hand", "mushroom", "triceratops"]


def read_mesh(path):
    lines = [line.split() for line in path.read_text().splitlines() if line.split()]
    (n_vertices, n_faces), lines = map(int, lines[1][:2]), lines[2:]
    vertices = np.array([line[:3] for line in lines[:n_vertices]], dtype=float)
    faces = np.array([line[1:4] for line in lines[n_vertices:][:n_faces]], dtype=int)
    return (vertices - vertices.mean(axis=0)) / np.ptp(vertices), faces


def truths(vertices, faces):
    import igl
    import robust_laplacian

    stiffness, mass = robust_laplacian.mesh_laplacian(vertices, faces)
    eigenvalues = np.sort(eigsh(stiffness, 21, mass, sigma=-1e-3)[0])[1:]
    return eigenvalues, igl.exact_geodesic(
        vertices, faces, VS=np.array([0]), VT=np.arange(len(vertices))
    )


def scatter(vertices, faces, n):
    """Draw points evenly over the area."""
    generator, corners = np.random.default_rng(1), vertices[faces]
    areas = np.linalg.norm(np.cross(*np.diff(corners, axis=1).swapaxes(0, 1)), axis=1)
    drawn = corners[generator.choice(len(faces), n, p=areas / areas.sum())]
    return np.einsum("ij,ijk->ik", generator.dirichlet(np.ones(3), n), drawn)


def ours(X, count):
    return PointCloudLaplacian(count).fit(X).eigenvalues_


def our_geodesics(X):
    fitted = PointCloudLaplacian().fit(X)
    return fitted.geodesic_distance(0) if fitted.operator_ == "voronoi" else np.inf


def shown(errors):
    return [f"{error:.1%}" if np.isfinite(error) else "none" for error in errors]


def geodesics(X):
    import potpourri3d

    yield timed(lambda: potpourri3d.PointCloudHeatSolver(X).compute_distance(0))
    yield timed(our_geodesics, X)


def rows(paths):
    found, seconds = [], []
    for path in paths:
        X, faces = read_mesh(path)
        truth, distances = truths(X, faces)
        clouds = scatter(X, faces, 800), scatter(X, faces, 10_000)
        spectra = [
            timed(method, cloud, len(truth)) for cloud in clouds for method in (robust, ours)
        ]
        lengths = list(geodesics(X))
        errors = [np.abs(values / truth - 1).mean() for values, _ in spectra]
        found.append(errors + [np.abs(d - distances).mean() / distances.max() for d, _ in lengths])
        seconds.append([each for _, each in spectra + lengths])
        yield path.stem, *shown(found[-1])
    yield "**median**", *shown(np.median(found, axis=0))
    yield "**worst**", *shown(np.max(found, axis=0))
    yield "seconds in all", *np.sum(seconds, axis=0)


def main():
    if "MESHES" not in os.environ:
        print("Skipped, since MESHES is not set.")
        return
    list(
        geodesics(np.random.default_rng(0).random((2000, 3)) * [1, 1, 0])
    )  # compiling is not timed
    header = ["mesh", "800: robust", "ours", "10,000: robust", "ours", "potpourri3d", "ours"]
    table(header, rows(Path(os.environ["MESHES"], f"{name}.off") for name in NAMES))
