"""A scatter plot of two columns of an embedding."""

from typing import Any, Self

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.cbook import normalize_kwargs
from matplotlib.collections import PathCollection
from matplotlib.lines import Line2D
from sklearn.pipeline import Pipeline
from sklearn.utils import check_consistent_length
from sklearn.utils.validation import check_is_fitted

from sklearn_tame._core.data.labels import is_missing, plain
from sklearn_tame._core.runtime.arrays import Array, Data, draw, positions

# Beyond this many points, one is drawn for each occupied square of a grid.
_MOST_POINTS = 20_000
_GRID = 250
_MOST_NEW_POINTS = 1000
# Whole numbers of at most this many values are classes, as many as one palette tells apart.
_MOST_CLASSES = 10
_SCALE = {"cmap", "norm", "vmin", "vmax"}


class EmbeddingDisplay:
    """Two columns of an embedding, with new points marked apart.

    Above 20,000 points, one point stands for each small square of the picture, and is more
    opaque where the square holds more. So outliers stay visible, and a million points draw fast.

    Parameters
    ----------
    embedding : array-like of shape (n_samples, 2)
        The training points.
    new_embedding : array-like of shape (n_new, 2), default=None
        Other points. At most 1,000 of them are drawn, as outlined triangles.
    color, new_color : array-like of shape (n_samples,) and (n_new,), default=None
        A number or a label for each point. Both share one color scale. Infinite values take
        its ends, and missing ones are gray.
    components : pair of int, default=(0, 1)
        The columns' numbers, for the axis labels.

    Attributes
    ----------
    ax_, figure_ : matplotlib Axes and Figure
        Where the plot is.
    scatter_, new_scatter_ : matplotlib.collections.PathCollection
        The points. The second is None without new points.
    colorbar_ : matplotlib.colorbar.Colorbar or None
        The scale of the colors, if they are numbers. Up to 20 classes get a legend instead.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_tame import TameDiffusionMap
    >>> from sklearn_tame.plotting import EmbeddingDisplay
    >>> X, y = load_iris(return_X_y=True)
    >>> fitted = TameDiffusionMap().fit(X[::2])
    >>> display = EmbeddingDisplay.from_estimator(fitted, X[1::2], color=y[::2])
    """

    def __init__(
        self,
        embedding: Data,
        *,
        new_embedding: Data | None = None,
        color: Data | None = None,
        new_color: Data | None = None,
        components: tuple[int, int] = (0, 1),
    ) -> None:
        self.embedding = embedding
        self.new_embedding = new_embedding
        self.color = color
        self.new_color = new_color
        self.components = components

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Data | None = None,
        *,
        color: Data | None = None,
        new_color: Data | None = None,
        components: tuple[int, int] = (0, 1),
        ax: Any = None,
        **kwargs: Any,
    ) -> Self:
        """Plot a fitted transformer's ``embedding_``, and its transform of new rows.

        Parameters
        ----------
        estimator : transformer or Pipeline
            One of this package's, fitted, or a pipeline that ends in one.
        X : array-like of shape (n_new, n_features), default=None
            New rows.
        color, new_color : array-like of shape (n_samples,) and (n_new,), default=None
            A number or a label for each training row, and for each new row.
        components : pair of int, default=(0, 1)
            Which columns to show.
        ax : matplotlib.axes.Axes, default=None
            Where to draw. None makes a new figure.
        **kwargs : dict
            Passed to ``scatter`` for the training points.

        Returns
        -------
        EmbeddingDisplay
            The display.
        """
        check_is_fitted(estimator)
        last = estimator[-1] if isinstance(estimator, Pipeline) else estimator
        width = last.embedding_.shape[1]
        columns = list(components)
        if len(columns) != 2 or max(columns) >= width:
            raise ValueError(
                f"components must be two of the embedding's {width} columns, and is {components}."
            )
        new = None if X is None else np.asarray(estimator.transform(X))[:, columns]
        return cls(
            np.asarray(last.embedding_[:, columns]),
            new_embedding=new,
            color=color,
            new_color=new_color,
            components=components,
        ).plot(ax, **kwargs)

    def plot(self, ax: Any = None, **kwargs: Any) -> Self:
        """Draw the points.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            Where to draw. None makes a new figure.
        **kwargs : dict
            Passed to ``scatter`` for the training points.

        Returns
        -------
        EmbeddingDisplay
            The display.
        """
        check_consistent_length(self.embedding, self.color)
        check_consistent_length(self.new_embedding, self.new_color)
        self.ax_ = ax = plt.subplots(layout="constrained")[1] if ax is None else ax
        self.figure_ = ax.figure
        self.new_scatter_: Any = None
        self.colorbar_: Any = None
        points = np.asarray(self.embedding)
        shown, opacity = _thin(points)
        color, new_color, scale, names = _color_scale(self.color, self.new_color)
        given = normalize_kwargs(kwargs, PathCollection)
        if given.keys() & {"c", "norm"}:  # those bring their own range
            scale = {}
        scale |= {name: given.pop(name) for name in _SCALE & given.keys()}
        style = {"s": np.clip(30_000 / len(shown), 2.5, 25), "alpha": opacity, "rasterized": True}
        style["linewidth"] = None if given.keys() & {"edgecolor", "marker"} else 0
        if color is not None and not given.keys() & {"c", "color", "facecolor"}:
            style["c"] = color[shown]
        for name, value in given.items():  # a size or a color for each point is thinned with them
            is_each = not isinstance(value, str) and np.shape(value)[:1] == points.shape[:1]
            style[name] = np.asarray(value)[shown] if is_each else value
        opacity = style.pop("alpha")
        self.scatter_ = ax.scatter(*points[shown].T, **style, **scale if "c" in style else {})
        self.scatter_.set_alpha(opacity)
        handles = []
        if self.new_embedding is not None:
            handles.append(self._draw_new(new_color, scale, len(shown)))
        painted = self.scatter_ if color is not None else self.new_scatter_
        if painted is not None and painted.get_array() is not None and "c" not in given:
            if names is None:
                self.colorbar_ = self.figure_.colorbar(painted, ax=ax, label=_name_of(self.color))
                self.colorbar_.solids.set_alpha(1)
            elif len(names) <= 2 * _MOST_CLASSES:
                handles = [
                    Line2D([], [], marker="o", ls="", color=painted.to_rgba(code), label=str(name))
                    for code, name in enumerate(names)
                ] + handles
        if handles:
            beside = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "frameon": False}
            ax.legend(handles=handles, **beside if len(handles) > 1 else {})
        ax.set(xlabel=f"component {self.components[0]}", ylabel=f"component {self.components[1]}")
        return self

    def _draw_new(self, color: Array | None, scale: dict[str, Any], n_training: int) -> Line2D:
        """Draw the new points so that the training points still show, and return their key."""
        new = np.asarray(self.new_embedding)
        some = draw(len(new), _MOST_NEW_POINTS)
        fill = {"facecolors": "none"} if color is None else {"c": color[some], **scale}
        self.new_scatter_ = self.ax_.scatter(
            new[some, 0],
            new[some, 1],
            s=np.clip(3000 / len(some), 8, 32),
            marker="^",
            edgecolors="black",
            linewidths=0.4,
            label="new points",
            zorder=0.9 if 2 * len(some) > n_training else 1.1,  # the fewer lie on top
            **fill,
        )
        return Line2D([], [], marker="^", ls="", color="black", mfc="none", label="new points")


def _name_of(color: Data) -> str:
    return str(getattr(color, "name", None) or "")


def _thin(points: Array) -> tuple[Array, Array | float]:
    """Return the numbers of the points to draw, and their opacity."""
    if len(points) <= _MOST_POINTS:
        return positions(points), 0.8
    shifted = points - points.min(axis=0)
    squares = (shifted / (shifted.max(axis=0) + 1e-30) * (_GRID - 1)).astype(int) @ [_GRID, 1]
    order = draw(len(points))
    _, first, counts = np.unique(squares[order], return_index=True, return_counts=True)
    return order[first], np.interp(
        np.log(counts), [0, np.log(np.quantile(counts, 0.9) + 1)], [0.35, 1]
    )


def _color_scale(
    color: Data | None, new_color: Data | None
) -> tuple[Any, Any, dict[str, Any], Any]:
    """Turn both colors into numbers on one scale. The last result names classes, or is None."""
    parts = [np.asarray(part) for part in (color, new_color) if part is not None] or [np.zeros(1)]
    values = np.concatenate(parts)
    known = ~is_missing(values)
    given = plain(values[known])
    classes, codes = np.unique(given, return_inverse=True)
    is_number = given.dtype.kind in "fiu" and "category" not in (
        str(getattr(c, "dtype", "")) for c in (color, new_color)
    )
    values = np.full(len(values), np.nan)
    if is_number and (given.dtype.kind == "f" or len(classes) > _MOST_CLASSES):
        finite = given[np.isfinite(given)]
        low, high = (finite.min(), finite.max()) if len(finite) else (0, 1)
        values[known] = np.clip(given, low, high)
        name = "viridis"
        names = None
    else:
        count = next(
            (size for size in (_MOST_CLASSES, 2 * _MOST_CLASSES) if len(classes) <= size), None
        )
        values[known] = codes
        name = f"tab{count}" if count else "turbo"
        low = -0.5
        high = (count or len(classes)) - 0.5
        names = classes
    cmap = plt.get_cmap(name).with_extremes(bad="lightgray")
    scale = {"cmap": cmap, "vmin": low, "vmax": high, "plotnonfinite": True}
    first, second = np.split(values, [0 if color is None else len(color)])
    return None if color is None else first, None if new_color is None else second, scale, names
