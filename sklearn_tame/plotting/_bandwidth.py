"""A plot of the score against the bandwidth."""

from typing import Any, Self

import numpy as np
from matplotlib.ticker import LogLocator, NullFormatter
from sklearn.base import clone
from sklearn.model_selection import ValidationCurveDisplay, validation_curve

from sklearn_tame._core.runtime.arrays import Data
from sklearn_tame._embedding.point_cloud import PointCloudLaplacian


class BandwidthDisplay:
    """The held-out ``score`` against the bandwidth, with the automatic choice marked.

    Parameters
    ----------
    bandwidths : array-like of shape (n_bandwidths,)
        The values of sigma.
    scores : array-like of shape (n_bandwidths, n_folds)
        The held-out scores.
    automatic : float
        The sigma of ``bandwidth="auto"``.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
        Where the plot is.
    curve_ : sklearn.model_selection.ValidationCurveDisplay
        The curve.
    automatic_line_ : matplotlib.lines.Line2D
        The mark.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_tame import TameDiffusionMap
    >>> from sklearn_tame.plotting import BandwidthDisplay
    >>> X = load_iris().data
    >>> display = BandwidthDisplay.from_estimator(TameDiffusionMap(), X, bandwidths=[1, 3, 9])
    """

    def __init__(self, bandwidths: Data, scores: Data, *, automatic: float) -> None:
        self.bandwidths = bandwidths
        self.scores = scores
        self.automatic = automatic

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Data,
        *,
        bandwidths: Data | None = None,
        cv: Any = 3,
        n_jobs: int | None = None,
        ax: Any = None,
        **kwargs: Any,
    ) -> Self:
        """Cross-validate a transformer over bandwidths, and plot its scores.

        Parameters
        ----------
        estimator : transformer
            One of this package's. It is cloned, and its ``bandwidth_scale`` is set to 1. A
            search stands for its winner.
        X : array-like of shape (n_samples, n_features)
            The rows. Shuffle sorted ones, or pass a ``cv`` that does.
        bandwidths : array-like, default=None
            The values of sigma. None takes nine, from a quarter to four times the automatic one.
        cv : int or splitter, default=3
            As for :func:`~sklearn.model_selection.validation_curve`.
        n_jobs : int, default=None
            How many fits run at once.
        ax : matplotlib.axes.Axes, default=None
            Where to draw. None makes a new figure.
        **kwargs : dict
            Passed to the curve's line.

        Returns
        -------
        BandwidthDisplay
            The display.
        """
        if hasattr(estimator, "param_grid"):
            is_fitted = hasattr(estimator, "best_estimator_")
            estimator = (estimator if is_fitted else clone(estimator).fit(X)).best_estimator_
        estimator = clone(estimator).set_params(bandwidth="auto", bandwidth_scale=1.0)
        if isinstance(estimator, PointCloudLaplacian):  # its t is another way to give the bandwidth
            estimator.set_params(t=None)
        automatic = clone(estimator).fit(X).bandwidth_
        if automatic is None:
            raise ValueError(f"kernel={estimator.kernel!r} has no bandwidth to plot against.")
        bandwidths = automatic * np.geomspace(0.25, 4, 9) if bandwidths is None else bandwidths
        _, scores = validation_curve(
            estimator,
            X,
            None,
            param_name="bandwidth",
            param_range=bandwidths,
            cv=cv,
            n_jobs=n_jobs,
            error_score="raise",
        )
        return cls(bandwidths, scores, automatic=automatic).plot(ax, **kwargs)

    def plot(self, ax: Any = None, **kwargs: Any) -> Self:
        """Draw the curve and the mark.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw. None makes a new figure.
        **kwargs : dict
            Passed to the curve's line.

        Returns
        -------
        BandwidthDisplay
            The display.
        """
        scores = np.asarray(self.scores)
        self.curve_ = ValidationCurveDisplay(
            param_name="bandwidth",
            param_range=np.asarray(self.bandwidths, dtype=float),
            train_scores=scores,
            test_scores=scores,
        ).plot(ax, score_type="test", line_kw={"marker": "o"})
        for line in self.curve_.lines_:
            line.set(**kwargs)
        self.ax_ = self.curve_.ax_
        self.figure_ = self.curve_.figure_
        self.automatic_line_ = self.ax_.axvline(
            self.automatic, color="black", linestyle="--", label='bandwidth="auto"'
        )
        self.ax_.set(xscale="log", ylabel="held-out score")
        self.ax_.xaxis.set(
            major_locator=LogLocator(subs=(1, 2, 5)), minor_formatter=NullFormatter()
        )
        self.ax_.xaxis.set_major_formatter("{x:g}")
        self.ax_.legend(handles=[*self.curve_.lines_ * ("label" in kwargs), self.automatic_line_])
        return self
