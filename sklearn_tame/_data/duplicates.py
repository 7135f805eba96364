"""Find the distinct rows."""

import numpy as np
import scipy.sparse as sp

from sklearn_tame._typing import Array, Matrix


def distinct_rows(X: Matrix) -> tuple[Array, Array]:
    """Return the number of each distinct row's first copy, and each row's place in that list.

    The list's order depends on the values alone, and not on the order of the rows.
    """
    if sp.issparse(X):
        spans = map(slice, X.indptr[:-1], X.indptr[1:])
        keys = [X.indices[s].astype(np.int64).tobytes() + X.data[s].tobytes() for s in spans]
        return np.unique(np.array(keys, dtype=object), return_index=True, return_inverse=True)[1:]
    if X.dtype.kind != "f":  # strings and other objects, for a callable kernel
        return np.arange(len(X)), np.arange(len(X))
    first, place = np.arange(len(X)), np.arange(len(X))
    if len(np.unique(X[:, 0])) < len(X):
        rows = np.ascontiguousarray(X + 0.0)  # adding zero makes -0.0 and 0.0 the same bytes
        as_bytes = rows.view(np.dtype((np.void, rows[0].nbytes))).ravel()
        first, place = np.unique(as_bytes, return_index=True, return_inverse=True)[1:]
    # Sorting by value, unlike by bytes, gives the same order in any units.
    order = np.lexsort(X[first, : min(X.shape[1], 4)].T[::-1])
    return first[order], np.argsort(order)[place]
