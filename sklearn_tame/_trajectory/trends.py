"""Smooth values along a branch: a local straight line, with its standard error."""

import numpy as np
import scipy.sparse as sp
from scipy.ndimage import gaussian_filter1d

from sklearn_tame._core.runtime.arrays import EPSILON, Array, Matrix, dense, positions

N_POINTS = 100
# The smoother is a Gaussian of one of these shares of the branch's time.
WIDTHS = 0.01 * 1.5 ** np.arange(9)
# Where the rows are sparse it widens, until it holds this many.
_LEAST_ROWS = 20


def trend(times: Array, weights: Array, values: Matrix, widths: Array) -> tuple[Array, ...]:
    """Return a grid from 0 to the last weighted row, and each column's mean, error and width.

    A column takes the width at which the other rows predict each row best.
    """
    members = np.flatnonzero(weights)
    times = times[members]
    weights = weights[members].astype(float)
    values = values[members]
    bins = np.rint(times / (times.max() or 1) * (N_POINTS - 1)).astype(np.intp)
    lowest, highest = (np.ravel(dense(end)) for end in (values.min(axis=0), values.max(axis=0)))
    # The rows are summed at the nearest point of the grid, so that many genes cost one product.
    binned = sp.csr_array((weights, (bins, positions(bins))), shape=(N_POINTS, len(bins)))
    origin = 0.0 if sp.issparse(values) else lowest  # an offset would cancel digits
    values = values if sp.issparse(values) else values - origin
    masses = np.bincount(bins, weights, N_POINTS)
    sums = dense(binned @ values)
    squares = dense(binned @ (values * values))

    means, errors = np.zeros((2, *sums.shape))
    least, chosen = np.full((2, len(lowest)), np.inf)
    for width in widths:
        smoother = _smoother(masses, width * N_POINTS)
        mean = smoother @ sums
        misfits = np.maximum(squares - 2 * mean * sums + masses[:, None] * mean**2, 0)
        others_shares = np.maximum(1 - np.diag(smoother) * weights.min(), EPSILON)
        left_out = others_shares**-2 @ misfits
        wins = left_out <= least
        least[wins] = left_out[wins]
        chosen[wins] = width
        means[:, wins] = mean[:, wins]
        errors[:, wins] = np.sqrt(smoother**2 @ misfits[:, wins])
    grid = np.linspace(0, times.max(), N_POINTS)
    return grid, (means + origin).clip(lowest, highest), errors, chosen


def _smoother(masses: Array, width: float) -> Array:
    """Return the matrix that takes the bins' sums to the local lines' values."""
    offsets = np.arange(N_POINTS) - np.arange(N_POINTS)[:, None]
    reach = np.array([np.bincount(np.abs(row), masses, N_POINTS).cumsum() for row in offsets])
    widths = np.maximum((reach < min(_LEAST_ROWS, masses.sum() / 2)).sum(axis=1), width)
    widths = gaussian_filter1d(widths, width, mode="nearest")
    near = np.exp(-0.5 * (offsets / widths[:, None]) ** 2)
    near /= (near @ masses)[:, None]
    middles = (near * offsets) @ masses
    offsets = offsets - middles[:, None]
    spreads = (near * offsets**2) @ masses + 1  # a bin's own width keeps the slope finite
    return near * (1 - offsets * (middles / spreads)[:, None])
