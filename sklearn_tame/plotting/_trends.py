"""A plot of one value along each branch of a trajectory."""

from typing import Any, Self

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.cbook import normalize_kwargs
from matplotlib.lines import Line2D

from sklearn_tame._core.runtime.arrays import Data, dense


class TrendDisplay:
    """A line for each branch, in a band of two standard errors.

    Parameters
    ----------
    time, mean, std : array-like of shape (n_terminals, n_points)
        What :meth:`~sklearn_tame.DiffusionTrajectory.trends` returns for one value.
    names : array-like of shape (n_terminals,), default=None
        The ends' names, for the legend.
    value_name : str, default=None
        The label of the vertical axis.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
        Where the plot is.
    lines_, bands_ : list of matplotlib artists
        Those of each branch.

    Examples
    --------
    >>> from sklearn_tame import DiffusionTrajectory
    >>> from sklearn_tame.datasets import make_lineage
    >>> from sklearn_tame.plotting import TrendDisplay
    >>> X, time, _ = make_lineage(500, random_state=0)
    >>> display = TrendDisplay.from_estimator(DiffusionTrajectory(time.argmin()).fit(X), X[:, 0])
    """

    def __init__(
        self, time: Data, mean: Data, std: Data, *, names: Data = None, value_name: Any = None
    ) -> None:
        self.time = time
        self.mean = mean
        self.std = std
        self.names = names
        self.value_name = value_name

    @classmethod
    def from_estimator(cls, estimator: Any, values: Data, *, ax: Any = None, **kwargs: Any) -> Self:
        """Plot the trends of one value.

        Parameters
        ----------
        estimator : DiffusionTrajectory
            A fitted one.
        values : array-like of shape (n_samples,) or (n_samples, 1)
            The value at each training row. The name of a series labels the axis.
        ax : matplotlib.axes.Axes, default=None
            Where to draw. None makes a new figure.
        **kwargs : dict
            Passed to ``plot`` of the axes.

        Returns
        -------
        TrendDisplay
            The display.
        """
        name = getattr(values, "name", None)
        values = np.squeeze(dense(values))
        if values.ndim != 1:
            raise ValueError("values must be one column. Make a display for each.")
        names = [
            f"end {each}" if isinstance(each, np.integer) else each for each in estimator.classes_
        ]
        found = estimator.trends(values)
        return cls(found.time, found.mean, found.std, names=names, value_name=name).plot(
            ax, **kwargs
        )

    def plot(self, ax: Any = None, **kwargs: Any) -> Self:
        """Draw the trends.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw. None makes a new figure.
        **kwargs : dict
            Passed to ``plot`` of the axes.

        Returns
        -------
        TrendDisplay
            The display.
        """
        self.ax_ = ax = plt.subplots()[1] if ax is None else ax
        self.figure_ = ax.figure
        self.lines_ = []
        self.bands_ = []
        for k, (time, mean, std) in enumerate(np.stack([self.time, self.mean, self.std], axis=1)):
            label = {} if self.names is None else {"label": str(self.names[k])}
            (line,) = ax.plot(time, mean, **label | normalize_kwargs(kwargs, Line2D))
            style = {"color": line.get_color(), "alpha": 0.25, "linewidth": 0}
            self.lines_.append(line)
            self.bands_.append(ax.fill_between(time, mean - 2 * std, mean + 2 * std, **style))
        ax.set(xlabel="pseudotime", ylabel=self.value_name)
        if self.names is not None:
            ax.legend()
        return self
