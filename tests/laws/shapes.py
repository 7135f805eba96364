"""Laws of PointCloudLaplacian."""

import warnings

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal

from sklearn_tame import PointCloudLaplacian
from sklearn_tame.datasets import make_sphere
from sklearn_tame.exceptions import UnresolvedSpectrumWarning
from tests.laws.registry import law
from tests.reference import relative_error


def scan(seed):
    """A bumpy ball with a hole, some noise and a few strays."""
    generator = np.random.default_rng(seed)
    X = make_sphere(generator.choice([400, 3000]), tilt=0.5, random_state=seed)
    X = X[X[:, 0] < 0.8] * (1 + 0.2 * np.sin(X[X[:, 0] < 0.8] @ generator.normal(0, 2, (3, 1))))
    X += generator.choice([0, 0.01, 0.03]) * generator.normal(size=X.shape)
    return np.r_[X, generator.uniform(-4, 4, (3, 3))]


@law()
def no_geodesic_beats_the_straight_line(seed):
    X, generator = scan(seed), np.random.default_rng(seed)
    shape, new = PointCloudLaplacian().fit(X), X[:50] * 10 ** generator.uniform(0, 3, (50, 1))
    sources = np.r_[generator.integers(len(X), size=generator.choice([1, 30])), len(X) - 1]
    for at, rows in ((None, X), (new, new)):
        straight = np.linalg.norm(rows[:, None] - X[sources], axis=2).min(axis=1)
        assert (shape.geodesic_distance(sources, at) >= straight * (1 - 1e-9)).all()
    assert not shape.geodesic_distance(sources)[sources].any()


@law()
def denoising_moves_no_point_further_than_the_noise(seed):
    generator = np.random.default_rng(seed)
    X = make_sphere(generator.choice([300, 1000, 4000]), random_state=seed) * [1, 0.6, 0.4]
    noise = generator.choice([0, 0.005, 0.02])
    shape = PointCloudLaplacian().fit(X + noise * generator.normal(size=X.shape))
    assert shape.displacement_.max() <= 4 * noise


@law("sphere", "square", "cube", "density")
def more_points_give_a_better_laplacian_at_each_point(case, seed):
    def error(n):
        generator = np.random.default_rng(seed)
        if case == "sphere":
            X = make_sphere(n, tilt=0.7, random_state=seed)
            f, truth = X[:, 0] * X[:, 1], 6 * X[:, 0] * X[:, 1]
            return relative_error(PointCloudLaplacian().fit(X).apply(f), truth)
        X = generator.random((n, 3 if case == "cube" else 2)) ** 1.3
        x, density = 3 * X[:, 0] + X[:, 1], np.exp(-2 * X[:, 0]) if case == "density" else None
        truth = 10 * np.sin(x) + (case == "density") * 6 * np.cos(x)
        return relative_error(PointCloudLaplacian().fit(X, density=density).apply(np.sin(x)), truth)

    assert error(4000) < min(0.05, error(500) / 2)


@law()
def plates_three_spacings_apart_are_two_pieces(seed):
    X = np.c_[np.random.default_rng(seed).random((2000, 2)), np.arange(2000) % 2 * 3 / 1000**0.5]
    assert PointCloudLaplacian().fit(X).n_connected_components_ == 2


def _tilted_wells(generator, n_rows, width):
    """Return one slow coordinate among fast ones, and its rate by finite differences."""
    line, step = np.linspace(-2.2, 2.2, 1001, retstep=True)
    density = np.exp(
        -generator.uniform(2, 4) * (line**2 - 1) ** 2 - generator.uniform(0, 0.7) * line
    )
    flows = np.sqrt(density[1:] * density[:-1])
    diagonal = (np.r_[flows, 0] + np.r_[0, flows]) / density
    rates = eigvalsh_tridiagonal(diagonal, -np.ones(len(flows))) / step**2
    slow = generator.choice(line, n_rows, p=density / density.sum())
    return np.c_[slow, generator.normal(0, 0.4, (n_rows, width))], rates[1]


@law()
def a_rate_across_a_barrier_is_within_its_told_error_or_warned_of(seed):
    generator = np.random.default_rng(seed)
    X, true = _tilted_wells(generator, 2500, generator.integers(8, 20))
    with warnings.catch_warnings(record=True, action="always") as told:
        fitted = PointCloudLaplacian(1, operator="weighted").fit(X)
    is_warned = any(warning.category is UnresolvedSpectrumWarning for warning in told)
    assert is_warned or abs(fitted.eigenvalues_[0] / true - 1) < 3 * fitted.eigenvalue_errors_[0]


@law("cloud", "sphere", "torus")
def an_eigenvalue_is_within_three_times_its_told_error(case, seed):
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(generator.choice([800, 2000]), width := generator.choice([5, 8])))
    if case == "sphere":
        X, true = X / np.linalg.norm(X, axis=1, keepdims=True), width - 1
    elif case == "torus":
        angles = generator.uniform(0, 2 * np.pi, (len(X), 4))
        X, true = np.c_[np.cos(angles), np.sin(angles)], 1
    else:
        true = 1
    fitted = PointCloudLaplacian(3).fit(X)
    assert (np.abs(fitted.eigenvalues_ / true - 1) < 3 * fitted.eigenvalue_errors_).all()


@law()
def no_level_of_noise_changes_the_area(seed):
    generator = np.random.default_rng(seed)
    X = make_sphere(2000, random_state=seed)
    X += 10 ** generator.uniform(-2.7, -1.7) * generator.normal(size=X.shape)
    assert abs(PointCloudLaplacian().fit(X).volume_ / (4 * np.pi) - 1) < 0.05
