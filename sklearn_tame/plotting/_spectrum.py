"""A plot of the eigenvalues."""

from contextlib import suppress
from typing import Any, Self

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.cbook import normalize_kwargs
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from sklearn.utils.validation import check_is_fitted

from sklearn_tame._core.runtime.arrays import Data


class SpectrumDisplay:
    """The eigenvalues, with bars of one standard error where those exist.

    Parameters
    ----------
    eigenvalues : array-like of shape (n_components,)
        The eigenvalues.
    std_error : array-like of shape (n_components,), default=None
        Their standard errors.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
        Where the plot is.
    errorbar_ : matplotlib.container.ErrorbarContainer
        The points and their bars.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_tame import TameDiffusionMap
    >>> from sklearn_tame.plotting import SpectrumDisplay
    >>> display = SpectrumDisplay.from_estimator(TameDiffusionMap(8).fit(load_iris().data))
    """

    def __init__(self, eigenvalues: Data, *, std_error: Data | None = None) -> None:
        self.eigenvalues = eigenvalues
        self.std_error = std_error

    @classmethod
    def from_estimator(cls, estimator: Any, *, ax: Any = None, **kwargs: Any) -> Self:
        """Plot a fitted transformer's ``eigenvalues_``.

        The bars come from ``error_bounds``, and are left out where that does not apply.

        Parameters
        ----------
        estimator : transformer
            One of this package's, fitted.
        ax : matplotlib.axes.Axes, default=None
            Where to draw. None makes a new figure.
        **kwargs : dict
            Passed to ``errorbar``.

        Returns
        -------
        SpectrumDisplay
            The display.
        """
        check_is_fitted(estimator)
        estimator = getattr(estimator, "best_estimator_", estimator)
        std_error = None
        if hasattr(estimator, "error_bounds"):
            with suppress(ValueError):
                std_error = estimator.error_bounds().eigenvalue_std_error
        return cls(estimator.eigenvalues_, std_error=std_error).plot(ax, **kwargs)

    def plot(self, ax: Any = None, **kwargs: Any) -> Self:
        """Draw the eigenvalues.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw. None makes a new figure.
        **kwargs : dict
            Passed to ``errorbar``.

        Returns
        -------
        SpectrumDisplay
            The display.
        """
        self.ax_ = ax = plt.subplots()[1] if ax is None else ax
        self.figure_ = ax.figure
        style = {"markersize": 4, "capsize": 3} | normalize_kwargs(kwargs, Line2D)
        if "fmt" not in style:
            style = {"marker": "o", "linestyle": "none"} | style
        positions = np.arange(len(self.eigenvalues))
        self.errorbar_ = ax.errorbar(positions, self.eigenvalues, self.std_error, **style)
        ax.set(xlabel="component", ylabel="eigenvalue")
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
        return self
