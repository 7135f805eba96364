"""With no arguments, the estimators do what their users came for."""

import warnings

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine
from sklearn.decomposition import PCA
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import scale

from benchmarks.data import noisy_roll, roll, spiral
from sklearn_tame import PointCloudLaplacian, TameDiffusionMap
from sklearn_tame.datasets import make_circle, make_flat_torus, make_sphere, true_spectrum
from tests.reference import blob


@pytest.mark.parametrize("make", [roll, noisy_roll, spiral])
@pytest.mark.parametrize(("n_rows", "seed"), [(500, 0), (500, 1), (500, 2), (1500, 3), (30_000, 4)])
def test_defaults_unroll(make, n_rows, seed):
    X, position = make(n_rows, seed)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        embedding = TameDiffusionMap(normalization="random_walk").fit_transform(X)
    assert abs(spearmanr(embedding[:, 0], position)[0]) > 0.95


@pytest.mark.parametrize(
    ("load", "width"), [(load_digits, 20), (load_wine, 5), (load_breast_cancer, 10), (load_iris, 3)]
)
def test_defaults_feed_a_classifier_as_pca_does(load, width):
    X, y = load(return_X_y=True)
    X = X if load is load_digits else scale(X)
    folds = StratifiedKFold(4, shuffle=True, random_state=0)
    ours, theirs = (
        cross_val_score(make_pipeline(step, KNeighborsClassifier()), X, y, cv=folds).mean()
        for step in (TameDiffusionMap(width), PCA(width))
    )
    assert ours > theirs - 0.03


@pytest.mark.parametrize(
    ("make", "name", "dimension", "volume"),
    [
        (make_circle, "circle", 1, 2 * np.pi),
        (make_sphere, "sphere", 2, 4 * np.pi),
        (make_flat_torus, "flat_torus", 2, 4 * np.pi**2),
    ],
)
@pytest.mark.parametrize("noise", [0, 0.01])
def test_defaults_give_the_spectrum_under_uneven_sampling(make, name, dimension, volume, noise):
    fitted = PointCloudLaplacian(8).fit(make(8000, tilt=0.6, noise=noise, random_state=0))
    np.testing.assert_allclose(fitted.eigenvalues_, true_spectrum(name, 8), rtol=0.1)
    assert fitted.intrinsic_dim_ == dimension
    assert fitted.volume_ == pytest.approx(volume, rel=0.08)


@pytest.mark.parametrize("shape", [(300,), (20, 20), (45, 30), (14, 14, 14)])
def test_a_lattice_has_its_own_dimension(shape):
    lattice = np.indices(shape).reshape(len(shape), -1).T
    assert PointCloudLaplacian().fit(np.pad(lattice, [(0, 0), (0, 2)])).intrinsic_dim_ == len(shape)


@pytest.mark.parametrize(("n_rows", "width"), [(500, 2), (500, 3), (20_000, 2), (20_000, 3)])
def test_a_thin_tail_does_not_own_the_first_column(n_rows, width):
    X = np.random.default_rng(0).normal(size=(n_rows, width)) * [2, 1, 0.8][:width]
    embedding = TameDiffusionMap(normalization="random_walk").fit_transform(X)
    assert abs(np.corrcoef(embedding[:, 0], X[:, 0])[0, 1]) > 0.9


def test_median_bandwidth():
    X = blob(300)
    assert TameDiffusionMap(bandwidth="median").fit(X).bandwidth_ == pytest.approx(
        np.median(pdist(X))
    )


def test_a_narrow_kernel_in_high_dimension_is_warned_of():
    with pytest.warns(UserWarning, match="too narrow.*bandwidth"):
        TameDiffusionMap(bandwidth=7.0).fit(load_digits().data[:800])
