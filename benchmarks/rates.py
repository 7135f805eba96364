"""The Laplacian's eigenvalues in many dimensions, beside klap and pydiffmap."""

import warnings

import numpy as np
from klap import GaussianKernel
from pydiffmap.diffusion_map import DiffusionMap
from scipy.linalg import eigh_tridiagonal

from benchmarks.report import table, timed
from sklearn_tame import PointCloudLaplacian

N_ROWS = 4000
# The peers have no rule for their width, so each gets the best of these shares of the spread.
WIDTHS = (0.25, 0.5, 1, 2)


def normal_cloud(dimension, generator):
    """The weighted Laplacian's eigenvalues are whole multiples of 1 / variance."""
    spreads = np.r_[1.8, 1.4, np.ones(dimension - 2)]
    return generator.normal(size=(N_ROWS, dimension)) * spreads, spreads[:2] ** -2


def sphere(dimension, generator):
    X = generator.normal(size=(N_ROWS, dimension + 1))
    return X / np.linalg.norm(X, axis=1, keepdims=True), np.full(2, dimension)


def two_wells(dimension, generator):
    """One slow coordinate among fast ones. Its rate comes from finite differences on a line."""
    line, step = np.linspace(-2, 2, 1001, retstep=True)
    density = np.exp(-2.5 * (line**2 - 1) ** 2)
    flows = np.sqrt(density[1:] * density[:-1]) / step**2
    diagonal = (np.r_[flows, 0] + np.r_[0, flows]) / density
    rates = eigh_tridiagonal(diagonal, np.full(len(flows), -(step**-2)), eigvals_only=True)
    slow = generator.choice(line, N_ROWS, p=density / density.sum())
    return np.c_[slow, generator.normal(0, 0.4, (N_ROWS, dimension - 1))], rates[1:2]


def by_klap(X, sigma, count):
    kernel = GaussianKernel(sigma=2**0.5 * sigma)
    kernel.fit(X, p=300, k=count, L_reg=1e-9, R_reg=1e-9)
    return np.sort(kernel.eigenvalues)[1:]


def by_pydiffmap(X, sigma, count):
    fitted = DiffusionMap.from_sklearn(n_evecs=count, epsilon=sigma**2 / 2, alpha=0.5, k=64).fit(X)
    return np.sort(-fitted.evals)


def compare(name, X, truth):
    def error(values):
        return np.abs(values / truth - 1).max()

    fitted, seconds = timed(PointCloudLaplacian(len(truth), operator="weighted").fit, X)
    row = [name, f"{error(fitted.eigenvalues_):.0%}", f"{fitted.eigenvalue_errors_.max():.0%}"]
    row.append(seconds)
    spread = np.sqrt(X.var(axis=0).sum())
    for peer in (by_klap, by_pydiffmap):
        trials = [timed(peer, X, share * spread, len(truth)) for share in WIDTHS]
        values, seconds = min(trials, key=lambda trial: error(trial[0]))
        row += [f"{error(values):.0%}", seconds]
    return row


def main():
    warnings.simplefilter("ignore")
    generator = np.random.default_rng(100)
    cases = {
        "a normal cloud in 5 dimensions": normal_cloud(5, generator),
        "the same in 20": normal_cloud(20, generator),
        "a sphere of 5 dimensions": sphere(5, generator),
        "two wells in 5 dimensions": two_wells(5, generator),
        "the same in 12": two_wells(12, generator),
    }
    table(
        ["data", "our error", "our estimate of it", "s", "klap", "s", "pydiffmap", "s"],
        (compare(name, *case) for name, case in cases.items()),
    )
