"""The displays draw what the estimators hold."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_score

from sklearn_tame import DiffusionTrajectory, PointCloudLaplacian, TameDiffusionMap
from sklearn_tame.datasets import make_lineage
from sklearn_tame.plotting import BandwidthDisplay, EmbeddingDisplay, SpectrumDisplay, TrendDisplay
from tests.reference import assert_close, blob

X, NEW = blob(200), blob(10, seed=1)


@pytest.fixture
def ax():
    yield plt.subplots()[1]
    plt.close("all")


def test_embedding_with_new_points_on_one_color_scale(ax):
    fitted = TameDiffusionMap(3).fit(X)
    display = EmbeddingDisplay.from_estimator(
        fitted, NEW, color=["a", "b"] * 100, new_color=["b"] * 10, components=(2, 0), ax=ax
    )
    assert display.ax_ is ax
    assert_close(display.scatter_.get_offsets(), fitted.embedding_[:, [2, 0]])
    assert_close(
        np.sort(display.new_scatter_.get_offsets()[:, 0]), np.sort(fitted.transform(NEW)[:, 2])
    )
    assert set(display.new_scatter_.get_array()) == {display.scatter_.get_array()[1]}
    with pytest.raises(ValueError, match="3 columns"):
        EmbeddingDisplay.from_estimator(fitted, components=(0, 3))


def test_many_points_are_thinned_but_outliers_stay(ax):
    points = np.vstack([np.random.default_rng(0).normal(size=(300_000, 2)), [9, 9]])
    drawn = EmbeddingDisplay(points, color=points[:, 0]).plot(ax).scatter_.get_offsets()
    assert len(drawn) < 30_000
    assert (drawn == 9).all(axis=1).any()


def test_spectrum_has_bars_only_where_the_theory_gives_them(ax):
    fitted = TameDiffusionMap(4).fit(X)
    line, _, (bars,) = SpectrumDisplay.from_estimator(fitted, ax=ax).errorbar_
    assert_close(line.get_ydata().astype(float), fitted.eigenvalues_)
    heights = np.ptp(np.array(bars.get_segments())[:, :, 1], axis=1)
    assert_close(heights / 2, fitted.error_bounds().eigenvalue_std_error)
    for other in (TameDiffusionMap(alpha=1), PointCloudLaplacian()):
        assert not SpectrumDisplay.from_estimator(other.fit(X), ax=ax).errorbar_.has_yerr


def test_bandwidth_curve_marks_the_automatic_choice(ax):
    display = BandwidthDisplay.from_estimator(TameDiffusionMap(), X, bandwidths=[0.5, 2], ax=ax)
    want = cross_val_score(TameDiffusionMap(bandwidth=2), X, cv=3).mean()
    assert display.curve_.lines_[0].get_ydata()[1] == pytest.approx(want)
    assert display.automatic_line_.get_xdata()[0] == TameDiffusionMap().fit(X).bandwidth_


def test_matplotlibs_keywords_are_obeyed(ax):
    fitted, shared = (
        TameDiffusionMap().fit(X),
        {"ax": ax, "lw": 3, "label": "a", "rasterized": False},
    )
    scatter = EmbeddingDisplay.from_estimator(fitted, color=X[:, 0], vmin=-1, **shared).scatter_
    assert (scatter.norm.vmin, scatter.get_linewidth()[0], scatter.get_rasterized()) == (
        -1,
        3,
        False,
    )
    assert EmbeddingDisplay.from_estimator(fitted, ax=ax, c=X[:, 1], vmax=9).scatter_.norm.vmax == 9
    spectrum = SpectrumDisplay.from_estimator(fitted, ms=9, marker="s", **shared)
    curve = BandwidthDisplay.from_estimator(
        PointCloudLaplacian(t=0.5), X, bandwidths=[1, 2], ms=9, marker="s", **shared
    )
    for line in (spectrum.errorbar_[0], curve.curve_.lines_[0]):
        assert (line.get_markersize(), line.get_marker(), line.get_linewidth()) == (9, "s", 3)
    assert np.ptp(curve.scores, axis=0).min() > 0


def test_a_trend_is_drawn_for_each_named_end():
    cells, time, branch = make_lineage(500, random_state=0)
    ends = {name: np.argmax(time * (branch == k)) for k, name in [(1, "red"), (2, "white")]}
    fitted = DiffusionTrajectory(time.argmin(), terminals=ends).fit(cells)
    display = TrendDisplay.from_estimator(fitted, pd.Series(time, name="age"), lw=3)
    assert [line.get_label() for line in display.lines_] == ["red", "white"]
    assert display.lines_[1].get_ydata()[-1] == pytest.approx(time.max(), rel=0.1)
    assert display.ax_.get_ylabel() == "age"
