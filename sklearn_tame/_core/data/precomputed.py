"""Checks on precomputed kernels and distances."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp

from sklearn_tame._core.runtime.arrays import Array, Matrix, entry_rows, median, with_values

# Values that should be equal, or 0, may differ by this share of the largest one.
_ROUNDING = 1e-5
# Even among hubs in many dimensions, more of a neighbor graph's edges than this are mutual.
_MUTUAL = 0.02


def checked_distances(X: Matrix) -> Matrix:
    """Refuse negative distances, unless they are rounding. Those count as 0."""
    values = X.data if sp.issparse(X) else X
    if (least := values.min(initial=0)) < -_ROUNDING * values.max(initial=0):
        raise ValueError(
            "Negative values in data: metric='precomputed' takes distances, which cannot be "
            "negative. For similarities use kernel='precomputed'."
        )
    return with_values(X, np.maximum(values, 0)) if least < 0 and sp.issparse(X) else X


def checked_square(X: Matrix, setting: str) -> Matrix:
    """Return the matrix between the training points. A dense one is made exactly symmetric."""
    if X.shape[0] != X.shape[1]:
        raise ValueError(
            f"With {setting}='precomputed', fit takes a square matrix between the training "
            f"points, and got shape {X.shape}."
        )
    if sp.issparse(X):
        return X
    if X.dtype.kind != "f":  # a memory map comes as it is
        X = X.astype(float)
    require_symmetric(X, f"With {setting}='precomputed', the matrix")
    return np.asarray(X + X.T) / 2


def require_symmetric(X: Array, what: str) -> None:
    """Raise unless X equals its transpose to single precision."""
    allowed = _ROUNDING * max(X.max(), -X.min())
    for start in range(0, len(X), 512):
        rows = slice(start, start + 512)
        if np.abs(X[rows, start:] - X[start:, rows].T).max() > allowed:
            raise ValueError(f"{what} is not symmetric. Average it with its transpose.")


def precomputed_warnings(X: Matrix, setting: str) -> Iterator[str]:
    """Yield the signs that a square matrix does not mean what it is taken for."""
    # The root of a rounded square leaves far more than rounding on the diagonal.
    if setting == "metric" and median(X.diagonal()) > np.sqrt(_ROUNDING) * X.max():
        yield (
            "metric='precomputed' takes distances, but the diagonal of this matrix is not zero. "
            "If it holds similarities, use kernel='precomputed'."
        )
    if sp.issparse(X):
        edges = with_values(X, (entry_rows(X) != X.indices).astype(np.float32))
        given = edges.sum(axis=1)
        received = edges.sum(axis=0)
        is_mutual = edges.multiply(edges.T).sum() >= _MUTUAL * given.sum()
        if not is_mutual or ((given == 0) & (received > 0)).any():
            yield (
                "This graph is far from symmetric, as if each edge were stored once. A row is "
                "embedded from its own entries alone, so store both directions: X + X.T."
            )
