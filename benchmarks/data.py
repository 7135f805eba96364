"""Inputs. Each function returns points, and a coordinate that the first column should follow."""

import numpy as np
from sklearn.datasets import load_sample_image, make_swiss_roll
from sklearn.feature_extraction.image import extract_patches_2d


def roll(n, seed=0):
    return make_swiss_roll(n, noise=0.1, random_state=seed)


def noisy_roll(n, seed=0):
    """The roll, turned into 50 dimensions, with noise in all of them."""
    X, position = roll(n, seed)
    axes = np.linalg.qr(np.random.default_rng(1).normal(size=(50, 3)))[0]
    return X @ axes.T + np.random.default_rng(seed).normal(0, 0.15, (n, 50)), position


def spiral(n, seed=0, turns=2.0):
    generator = np.random.default_rng(seed)
    radius = generator.uniform(0.5, 0.5 + turns, n)
    points = radius * np.exp(2j * np.pi * radius)
    return np.c_[points.real, points.imag] + generator.normal(0, 0.02, (n, 2)), radius


def patches(n, seed=0, photo="china.jpg"):
    """Gray 7 x 7 patches of one of scikit-learn's sample photographs."""
    image = load_sample_image(photo).mean(axis=2) / 255
    every = extract_patches_2d(image, (7, 7)).reshape(-1, 49)
    X = every[np.random.default_rng(seed).choice(len(every), n, replace=False)]
    return X, X.mean(axis=1)
