"""Smooth values along a branch: a local straight line, with its standard error."""

import numpy as np
import scipy.sparse as sp
from scipy.ndimage import gaussian_filter1d

from sklearn_tame._core.runtime.arrays import Array, Matrix, dense

N_POINTS = 100
# The smoother is a Gaussian of this share of the branch's time, or as wide as holds this many rows.
_WIDTH, _LEAST_ROWS = 0.06, 20


def trend(times: Array, weights: Array, values: Matrix) -> tuple[Array, Array, Array]:
    """Return a grid from 0 to the last weighted row, and each column's mean and its error there."""
    members = np.flatnonzero(weights)
    times, weights = times[members], weights[members].astype(np.float64)
    grid, steps = np.linspace(0, times.max(), N_POINTS), np.arange(N_POINTS)
    places = np.rint(times / (times.max() or 1) * (N_POINTS - 1)).astype(np.intp)
    # The rows are summed at the nearest point of the grid, so that many genes cost one product.
    binned = sp.csr_array((weights, (places, members)), shape=(N_POINTS, values.shape[0]))
    origin = 0.0 if sp.issparse(values) else values[members[0]]  # an offset would cancel digits
    values = values if sp.issparse(values) else values - origin
    masses, sums = np.bincount(places, weights, N_POINTS), dense(binned @ values)
    squares = dense(binned @ (values * values))

    offsets = steps - steps[:, None]
    reach = np.array([np.bincount(np.abs(row), masses, N_POINTS).cumsum() for row in offsets])
    widths = np.maximum((reach < min(_LEAST_ROWS, masses.sum() / 2)).sum(axis=1), _WIDTH * N_POINTS)
    widths = gaussian_filter1d(widths, _WIDTH * N_POINTS, mode="nearest")
    near = np.exp(-0.5 * (offsets / widths[:, None]) ** 2)
    near /= (near @ masses)[:, None]
    middles = (near * offsets) @ masses
    offsets = offsets - middles[:, None]
    spreads = (near * offsets**2) @ masses + 1  # a bin's own width keeps the slope finite
    smoother = near * (1 - offsets * (middles / spreads)[:, None])

    mean = smoother @ sums
    misfits = np.maximum(squares - 2 * mean * sums + masses[:, None] * mean**2, 0)
    return grid, mean + origin, np.sqrt(smoother**2 @ misfits)
