"""Other libraries' objects, and the geometry that a metric brings."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.metrics.pairwise import haversine_distances, nan_euclidean_distances

from sklearn_tame import PointCloudLaplacian, TameDiffusionMap, TameDiffusionMapCV, kernel_distance
from sklearn_tame.plotting import BandwidthDisplay, EmbeddingDisplay
from tests.reference import assert_close, blob

X = blob(300)


def test_the_variables_of_a_dataset_are_names():
    dataset = pd.DataFrame(X, columns=list("abc")).to_xarray()
    with pytest.raises(ValueError, match="feature names"):
        TameDiffusionMap().fit(dataset).transform(dataset[list("bac")])


def test_an_arrow_table_goes_back_in_its_order():
    fitted = TameDiffusionMap().fit(pd.DataFrame(X, columns=list("abc")))
    table = pa.table(dict(zip(fitted.get_feature_names_out(), fitted.embedding_.T, strict=True)))
    assert_close(
        fitted.inverse_transform(table).to_pandas(), fitted.inverse_transform(fitted.embedding_)
    )
    with pytest.raises(ValueError, match="order"):
        fitted.inverse_transform(table.select([1, 0]))


def test_annotated_data_is_told_the_remedy():
    with pytest.raises(ValueError, match="X_pca"):
        TameDiffusionMap().fit(SimpleNamespace(obsm={}))


def test_a_metric_for_missing_values_takes_them():
    holed = np.where(np.arange(900).reshape(300, 3) % 31 == 0, np.nan, X)
    got = TameDiffusionMap(bandwidth=2, metric="nan_euclidean").fit(holed)
    want = TameDiffusionMap(bandwidth=2, metric="precomputed").fit(nan_euclidean_distances(holed))
    assert_close(got.transform(holed), want.embedding_, 1e-6)


def test_the_way_back_crosses_the_date_line():
    places = np.c_[X[:, 1] / 10, (X[:, 0] / 10 - 0.23) % (2 * np.pi) - np.pi]
    fitted = TameDiffusionMap(metric="haversine").fit(places)
    restored = fitted.inverse_transform(fitted.embedding_)
    assert haversine_distances(restored, places).diagonal().max() < 0.05


def test_restored_counts_are_not_negative():
    counts = np.random.default_rng(0).poisson(np.exp(np.tile(X, 4) - 2))
    fitted = TameDiffusionMap(3).fit(counts[:200])
    assert fitted.inverse_transform(fitted.transform(counts[200:])).min() >= 0


@pytest.mark.parametrize("settings", [{"kernel": "cosine"}, {"metric": "cosine"}], ids=str)
def test_length_is_no_novelty_under_a_cosine(settings):
    fitted = TameDiffusionMap(**settings).fit(X[:200])
    assert_close(fitted.score_samples(50 * X[200:]), fitted.score_samples(X[200:]), 1e-6)


def test_settings_that_cannot_be_served_are_refused():
    with pytest.raises(ValueError, match="nearest_neighbors"):
        kernel_distance(X, X, kernel="nearest_neighbors")
    with pytest.raises(ValueError, match="intrinsic_dim"):
        PointCloudLaplacian(intrinsic_dim=10**9).fit(X)
    with pytest.raises(ValueError, match="n_neighbors"):
        TameDiffusionMap(n_neighbors=2**63).fit(X)


def test_colors_keep_their_values():
    assert EmbeddingDisplay(X[:3, :2], color=[1, 2, np.inf]).plot().scatter_.norm.vmax == 2
    ages = 20 + np.arange(300) % 50
    assert_close(EmbeddingDisplay(X[:, :2], color=ages).plot().scatter_.get_array(), ages)


@pytest.mark.parametrize("n_rows", [300, 25_000])
def test_a_legend_of_text_with_missing_values(n_rows):
    names = pd.Series(["a", "b", None] * n_rows)[:n_rows]
    display = EmbeddingDisplay(blob(n_rows)[:, :2], color=names).plot(label="cells")
    assert [text.get_text() for text in display.ax_.legend().get_texts()] == ["cells"]
    display.figure_.canvas.draw()
    assert len(np.unique(display.scatter_.get_facecolors()[:, :3], axis=0)) == 3


def test_the_bandwidth_display_takes_the_search():
    search = TameDiffusionMapCV(param_grid={"bandwidth_scale": [1, 2]}).fit(X)
    got, want = (BandwidthDisplay.from_estimator(e, X) for e in (search, search.best_estimator_))
    assert_close(got.scores, want.scores)
