"""What the default bandwidth does, over many shapes and seeds."""

import warnings

import numpy as np
from scipy.stats import spearmanr
from sklearn import datasets

from benchmarks import data
from benchmarks.report import table
from sklearn_tame import PointCloudLaplacian, TameDiffusionMap
from sklearn_tame.datasets import make_circle, make_flat_torus, make_sphere, true_spectrum

SHAPES = {
    "swiss roll": data.roll,
    "with a hole": lambda n, seed: datasets.make_swiss_roll(n, random_state=seed, hole=True),
    "in 50 noisy dimensions": data.noisy_roll,
    "S curve": lambda n, seed: datasets.make_s_curve(n, noise=0.05, random_state=seed),
    "spiral, 2 turns": data.spiral,
    "spiral, 4 turns": lambda n, seed: data.spiral(n, seed, turns=4),
}
SEEDS = {500: 20, 2000: 5, 100_000: 1}
MANIFOLDS = {"circle": make_circle, "sphere": make_sphere, "flat_torus": make_flat_torus}
SIZES = [500, 2000, 10_000, 100_000]


def unrolled(name):
    def succeeds(X, position):
        return abs(spearmanr(TameDiffusionMap().fit_transform(X)[:, 0], position)[0]) > 0.9

    counts = (sum(succeeds(*SHAPES[name](n, seed)) for seed in range(SEEDS[n])) for n in SEEDS)
    return name, *(
        f"{count} of {trials}" for count, trials in zip(counts, SEEDS.values(), strict=True)
    )


def spectrum(name):
    fits = (PointCloudLaplacian(8).fit(MANIFOLDS[name](n, tilt=0.7, random_state=0)) for n in SIZES)
    return name, *(
        f"{np.abs(fit.eigenvalues_ / true_spectrum(name, 8) - 1).max():.1%}" for fit in fits
    )


def main():
    warnings.simplefilter("ignore", UserWarning)
    table(["seeds unrolled", *(f"{n:,} points" for n in SEEDS)], map(unrolled, SHAPES))
    table(["worst of 8 eigenvalues", *(f"{n:,} points" for n in SIZES)], map(spectrum, MANIFOLDS))
