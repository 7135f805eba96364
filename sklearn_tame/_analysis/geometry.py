"""Kernels and distances between any two sets of rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.utils import check_array

from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.data.validation import unwrapped
from sklearn_tame._core.kernels.options import make_kernel
from sklearn_tame._core.runtime.arrays import Array, Data, Matrix, batched
from sklearn_tame._core.runtime.parameters import require_number
from sklearn_tame._core.runtime.threads import thread_map, using_n_jobs
from sklearn_tame._core.solvers.model import Model

IN_BATCHES = "Pass X and Y in batches."


def kernel_distance(
    X: Data,
    Y: Data | None = None,
    *,
    kernel: str | Callable = "rbf",
    bandwidth: float = 1.0,
    kernel_params: dict[str, Any] | None = None,
) -> Array:
    """Return the distance that a Mercer kernel defines: sqrt(K(x, x) + K(y, y) - 2 K(x, y)).

    Parameters
    ----------
    X : {array-like, sparse matrix} of shape (n_rows, n_features)
        Any rows.
    Y : {array-like, sparse matrix} of shape (n_other, n_features), default=None
        Any rows. None means X.
    kernel : {"rbf", "exponential", "linear", "poly", "cosine"} or callable, default="rbf"
        The kernel, as for :class:`TameDiffusionMap`.
    bandwidth : float, default=1.0
        The width sigma of "rbf" and "exponential".
    kernel_params : dict, default=None
        Passed to the kernel.

    Returns
    -------
    ndarray of shape (n_rows, n_other)
        The distances.

    Examples
    --------
    >>> from sklearn_tame import kernel_distance
    >>> kernel_distance([[0, 0]], [[3, 4]], kernel="linear")
    array([[5.]])
    """
    require_number("bandwidth", bandwidth, 0, exclusive=True)
    made = make_kernel(kernel, kernel_params, bandwidth="auto" if bandwidth == 1 else bandwidth)
    if made.is_precomputed:
        raise ValueError("kernel_distance evaluates the kernel, so kernel cannot be 'precomputed'.")
    if made.is_local:
        raise ValueError(
            "kernel='nearest_neighbors' depends on the training rows, so it has no distance of its "
            "own. Fit a TameDiffusionMap with it, and call diffusion_distance."
        )
    made = made.with_bandwidth(float(bandwidth))
    rows, others = (
        Rows(
            check_array(unwrapped(Z, name), "csr", dtype=[np.float64, np.float32], input_name=name)
        )
        for name, Z in (("X", X), ("Y", X if Y is None else Y))
    )
    if rows.X.shape[1] != others.X.shape[1]:
        raise ValueError(
            f"X has {rows.X.shape[1]} features and Y has {others.X.shape[1]}. They must match."
        )
    Y = others.whole().X
    of_others = made.diagonal(Y)

    def compute(part: Matrix) -> Array:
        if kernel == "linear":
            return made.metric(part, Y)
        if made.has_bandwidth:
            return np.sqrt(np.abs(2 * np.expm1(made.log_values(made.metric(part, Y)))))
        own = made.diagonal(part)[:, None] + of_others
        squares = own - 2 * made.matrix(part, Y)
        if (squares < -1e-8 * np.abs(own)).any():
            raise ValueError("A squared distance is negative, so this is not a Mercer kernel.")
        return np.sqrt(np.where(squares > 1e-14 * own, squares, 0))

    with using_n_jobs(None):
        return pairwise(compute, rows.whole().X, rows.allocate(others.n_rows, IN_BATCHES))


def pairwise(compute: Callable[[Matrix], Array], X: Matrix, result: Array) -> Array:
    """Fill the result with ``compute`` of a few rows of X at a time."""

    def fill(part: Array) -> None:
        result[part] = compute(X[part])

    thread_map(fill, batched(len(result), max(16, 2**20 // result.shape[1])))
    return result


def normalized_kernel(model: Model, left: Rows, right: Rows) -> Array:
    """Return Kn between two sets of rows."""
    kernel = model.kernel
    degrees = model.degrees_only
    if kernel.is_precomputed:
        raise ValueError(
            "normalized_kernel needs the kernel between X and Y, which precomputed input cannot "
            "supply. diffusion_kernel(X, Y, t=1) gives its part in the fitted pairs."
        )
    result = left.allocate(right.n_rows, IN_BATCHES)
    Y = kernel.like(right.whole().X, model.centers.points)

    def log_normalizer(X: Matrix) -> Array:
        _, log_density, log_degree = degrees.evaluate(X)
        logs = model.alpha * np.where(np.isfinite(log_density), log_density, 0) + log_degree / 2
        return np.where(np.isfinite(logs), logs, np.inf)

    of_others = log_normalizer(Y)
    scaled_kernel = model.bound(Y.shape[0]).against(Y)

    def compute(X: Matrix) -> Array:
        X = kernel.like(X, Y)
        return scaled_kernel(X, -log_normalizer(X)[:, None] - of_others)

    return pairwise(compute, left.whole().X, result)
