"""Data whose truth is known: manifolds with their spectra, and a lineage with its times."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from sklearn_tame._core.runtime.arrays import Array
from sklearn_tame._core.runtime.parameters import require_count, require_number, require_option

__all__ = ["make_circle", "make_flat_torus", "make_lineage", "make_sphere", "true_spectrum"]


def make_circle(
    n_samples: int = 1000, *, tilt: float = 0.0, noise: float = 0.0, random_state: Any = None
) -> Array:
    """Sample the unit circle, whose length is 2 pi.

    Parameters
    ----------
    n_samples : int, default=1000
        The number of points.
    tilt : float, default=0.0
        In [0, 1]. The density is proportional to 1 + tilt * X[:, 0], so 0 is uniform.
    noise : float, default=0.0
        The standard deviation of Gaussian noise on each coordinate.
    random_state : int, RandomState or None, default=None
        Seeds the draw.

    Returns
    -------
    ndarray of shape (n_samples, 2)
        The points.
    """
    return _sample_spheres(1, 2, n_samples, tilt, noise, random_state)


def make_sphere(
    n_samples: int = 1000, *, tilt: float = 0.0, noise: float = 0.0, random_state: Any = None
) -> Array:
    """Sample the unit sphere, whose area is 4 pi.

    Parameters
    ----------
    n_samples : int, default=1000
        The number of points.
    tilt : float, default=0.0
        In [0, 1]. The density is proportional to 1 + tilt * X[:, 0], so 0 is uniform.
    noise : float, default=0.0
        The standard deviation of Gaussian noise on each coordinate.
    random_state : int, RandomState or None, default=None
        Seeds the draw.

    Returns
    -------
    ndarray of shape (n_samples, 3)
        The points.
    """
    return _sample_spheres(1, 3, n_samples, tilt, noise, random_state)


def make_flat_torus(
    n_samples: int = 1000, *, tilt: float = 0.0, noise: float = 0.0, random_state: Any = None
) -> Array:
    """Sample the product of two unit circles, whose area is 4 pi^2.

    Parameters
    ----------
    n_samples : int, default=1000
        The number of points.
    tilt : float, default=0.0
        In [0, 1]. The density is proportional to 1 + tilt * X[:, 0], so 0 is uniform.
    noise : float, default=0.0
        The standard deviation of Gaussian noise on each coordinate.
    random_state : int, RandomState or None, default=None
        Seeds the draw.

    Returns
    -------
    ndarray of shape (n_samples, 4)
        The points.
    """
    return _sample_spheres(2, 2, n_samples, tilt, noise, random_state)


def make_lineage(
    n_samples: int = 1000,
    *,
    n_features: int = 50,
    n_splits: int = 1,
    noise: float = 0.3,
    random_state: Any = None,
) -> tuple[Array, Array, Array]:
    """Sample cells that develop from one root, along a tree that splits in two at even times.

    Along each branch, a random half of the genes switch up or down by about 1, each at its own
    time. So the branches are curved, and distance from the root is a poor guide to time.

    Parameters
    ----------
    n_samples : int, default=1000
        The number of cells.
    n_features : int, default=50
        The number of genes.
    n_splits : int, default=1
        How many times each path splits, at most 10. 0 gives one curve, and 1 gives a Y.
    noise : float, default=0.3
        The standard deviation of Gaussian noise on each gene.
    random_state : int, RandomState or None, default=None
        Seeds the tree and the draw.

    Returns
    -------
    X : ndarray of shape (n_samples, n_features)
        The genes' levels.
    time : ndarray of shape (n_samples,)
        Each cell's time, uniform in [0, 1].
    branch : ndarray of shape (n_samples,)
        Each cell's branch. The trunk is 0, and branch b splits into 2 b + 1 and 2 b + 2.

    Examples
    --------
    >>> from sklearn_tame.datasets import make_lineage
    >>> X, time, branch = make_lineage(300, random_state=0)
    >>> X.shape, sorted(set(branch[time > 0.5].tolist()))
    ((300, 50), [1, 2])
    """
    require_count("n_samples", n_samples, 1)
    require_count("n_features", n_features, 1)
    require_number("n_splits", n_splits, 0, 10, integer=True)
    require_number("noise", noise, 0)
    generator = check_random_state(random_state)
    shape = (2 ** (n_splits + 1) - 1, n_features)
    changes = generator.normal(size=shape) * (generator.uniform(size=shape) < 0.5)
    onsets = generator.uniform(0, 0.7, shape)
    time = generator.uniform(size=n_samples)
    X = noise * generator.normal(size=(n_samples, n_features))
    branch = np.zeros(n_samples, dtype=int)
    for level in range(n_splits + 1):
        progress = time * (n_splits + 1) - level
        if level:
            children = 2 * branch + generator.randint(1, 3, n_samples)
            branch = np.where(progress >= 0, children, branch)
        ramp = np.clip((progress[:, None] - onsets[branch]) / 0.3, 0, 1)
        X += changes[branch] * ramp * ramp * (3 - 2 * ramp)
    return X, time, branch


def true_spectrum(manifold: str, n_eigenvalues: int) -> Array:
    """Return a manifold's first Laplace-Beltrami eigenvalues after 0, with their repeats.

    They are what ``PointCloudLaplacian(n_eigenvalues).eigenvalues_`` estimates, at any tilt.

    Parameters
    ----------
    manifold : {"circle", "sphere", "flat_torus"}
        One of this module's manifolds.
    n_eigenvalues : int
        How many to return.

    Returns
    -------
    ndarray of shape (n_eigenvalues,)
        The eigenvalues, ascending.

    Examples
    --------
    >>> from sklearn_tame.datasets import true_spectrum
    >>> true_spectrum("sphere", 5)
    array([2., 2., 2., 6., 6.])
    """
    require_option("manifold", manifold, ["circle", "sphere", "flat_torus"])
    require_count("n_eigenvalues", n_eigenvalues, 1)
    positions = np.arange(1, n_eigenvalues + 1)
    if manifold == "circle":
        return np.ceil(positions / 2) ** 2
    if manifold == "sphere":
        degrees = np.floor(np.sqrt(positions))
        return degrees * (degrees + 1)
    highest = int(np.sqrt(n_eigenvalues)) + 1
    squares = np.arange(-highest, highest + 1.0) ** 2
    return np.sort(np.add.outer(squares, squares), axis=None)[positions]


def _sample_spheres(
    factors: int, width: int, n_samples: int, tilt: float, noise: float, random_state: Any
) -> Array:
    """Sample a product of unit spheres, each in ``width`` dimensions."""
    require_count("n_samples", n_samples, 1)
    require_number("tilt", tilt, 0, 1)
    require_number("noise", noise, 0)
    generator = check_random_state(random_state)
    X = generator.normal(size=(n_samples, factors, width))
    X = (X / np.linalg.norm(X, axis=2, keepdims=True)).reshape(n_samples, -1)
    # A point and its mirror image share the uniform density in the ratio of the tilted one.
    X[:, 0] *= np.where(generator.uniform(-1, 1, n_samples) < tilt * X[:, 0], 1, -1)
    return X + noise * generator.normal(size=X.shape)
