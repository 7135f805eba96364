"""Independent coordinates, and the report of columns that live on a few rows."""

import dask.array as da
import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.preprocessing import scale

from benchmarks.data import roll
from sklearn_tame import PointCloudLaplacian, TameDiffusionMap
from sklearn_tame.datasets import make_circle, make_sphere
from tests.reference import SOLVERS, TRANSFORMERS, Reference, assert_close, blob, explained, rbf


def strip(length, n_rows=2500):
    return np.random.default_rng(0).uniform(size=(n_rows, 2)) * [length, 1]


@pytest.mark.parametrize("length", [1.5, 3.5, 6.5, 10.5])
def test_a_strips_width_comes_after_the_harmonics_of_its_length(length):
    X = strip(length)
    fitted = PointCloudLaplacian(select="independent", bandwidth=0.12).fit(X)
    assert fitted.selected_[0] == 0
    assert abs(fitted.selected_[1] - int(length)) <= length / 8  # (k pi / length)^2 < pi^2
    assert explained(fitted.embedding_, X[:, 1]) > 0.8


@pytest.mark.parametrize("transformer", TRANSFORMERS)
@pytest.mark.parametrize("drop_first", [True, False])
def test_every_result_speaks_of_the_selected_pairs(transformer, drop_first):
    X, settings = strip(3.5, 500), {"bandwidth": 0.2, "drop_first": drop_first}
    settings |= {"rescale": False} if "rescale" in transformer().get_params() else {}
    fitted = transformer(5 - drop_first, select="independent", **settings).fit(X)
    assert list(fitted.selected_[-4:]) == [0, 3, 1, 2]
    columns, full = fitted.selected_ + (not drop_first), transformer(8, **settings).fit(X)
    assert_close(fitted.transform(X[:20] + 0.01), full.transform(X[:20] + 0.01)[:, columns], 1e-6)
    for name in ("embedding_", "eigenvalues_", "participation_"):
        assert_close(getattr(fitted, name), getattr(full, name)[..., columns], 1e-6)
    if hasattr(fitted, "error_bounds"):
        assert_close(fitted.error_bounds().gaps, full.error_bounds().gaps[columns], 1e-6)


@pytest.mark.parametrize(
    ("X", "count"),
    [
        (np.linspace(0, 1, 400)[:, None] ** [1, 2], 1),
        (make_circle(600, tilt=0.3, random_state=0), 2),
        (roll(2000, seed=7)[0], 2),
        (make_sphere(2000, random_state=0), 3),
    ],
)
def test_auto_counts_the_coordinates(X, count):
    fitted = PointCloudLaplacian("auto", select="independent").fit(X)
    assert fitted.transform(X[:3]).shape == (3, count) == (3, len(fitted.get_feature_names_out()))


@pytest.mark.filterwarnings("error")
def test_an_approximate_fit_of_a_dask_array_gives_the_sheet():
    X, position = roll(12_000, seed=3)
    fitted = PointCloudLaplacian(select="independent").fit(da.from_array(X, chunks=(4000, 3)))
    Z = fitted.transform(X[:2000])
    assert min(explained(Z, position[:2000]), explained(Z, X[:2000, 1])) > 0.9


@pytest.mark.parametrize("solver", SOLVERS)
def test_participation_is_the_inverse_fourth_moment(solver):
    X, weights = blob(1500), np.random.default_rng(0).uniform(0.5, 2, 1500)
    fitted = TameDiffusionMap(4, bandwidth=1.0, drop_first=False, solver=solver, tol=0.005)
    reference = Reference(X, rbf(1.0), weights=weights)
    phi = np.c_[reference.trivial(X), reference.phi(X, 3)]
    fitted.fit(X, sample_weight=weights)
    np.testing.assert_allclose(fitted.participation_, 1 / (reference.w @ phi**4), rtol=0.01)


@pytest.mark.parametrize("transformer", TRANSFORMERS)
@pytest.mark.parametrize("container", [np.asarray, lambda X: da.from_array(X, chunks=(300, 3))])
def test_the_rows_that_own_a_column_are_named(transformer, container):
    X = blob(800)
    X[[17, 555]] = [[3, 2, 8], [3, 2.1, 8]]
    with pytest.warns(UserWarning, match=r"Columns \[0\].*\[17, 555\].*outliers"):
        transformer(bandwidth=1.5).fit(container(X))


@pytest.mark.filterwarnings("error")
def test_rare_pixels_do_not_own_the_default_columns():
    assert TameDiffusionMap().fit(scale(load_digits().data)).participation_.min() > 0.2
