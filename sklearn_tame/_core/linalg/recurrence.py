"""One step of a three-term recurrence in a large sparse matrix, compiled."""

import numpy as np
import scipy.sparse as sp

from sklearn_tame._core.runtime.arrays import Array
from sklearn_tame._core.runtime.compiled import compiled
from sklearn_tame._core.runtime.lanes import LANES, add_scaled, load, prefetch, store, zeros

# Rows of V lie all over memory, so each is asked for this many entries before its turn.
_AHEAD = 24


def in_lanes(V: Array) -> Array:
    """Return the columns in sets of LANES, filled up with zeros. Each row is one line of cache."""
    shape = -(-V.shape[1] // LANES), len(V), LANES
    room = np.zeros(np.prod(shape) + LANES, V.dtype)
    start = -room.ctypes.data // V.itemsize % LANES
    sets = room[start : start + np.prod(shape)].reshape(shape)
    for number, lanes in enumerate(sets):
        columns = V[:, number * LANES : (number + 1) * LANES]
        lanes[:, : columns.shape[1]] = columns
    return sets


def advance(
    V: Array,
    rhs: Array,
    previous: Array,
    gain: float,
    momentum: float,
    span: slice,
    S: sp.csr_array,
) -> None:
    """In some rows, previous <- gain (S V + rhs) + (1 + momentum - gain) V - momentum previous."""
    _advance(S.indptr, S.indices, S.data, span.start, V, rhs, previous, gain, momentum)


@compiled
def _advance(
    starts: Array,
    columns: Array,
    values: Array,
    first_row: int,
    V: Array,
    rhs: Array,
    previous: Array,
    gain: float,
    momentum: float,
) -> None:
    for number in range(len(V)):
        own, right, before = V[number], rhs[number], previous[number]
        for row in range(len(starts) - 1):
            i = first_row + row
            total = load(right, i)
            for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                prefetch(own, columns[min(int(np.int64(entry)) + _AHEAD, len(columns) - 1)])
                total = add_scaled(total, values[entry], load(own, columns[entry]))
            total = add_scaled(zeros(own), gain, total)
            total = add_scaled(total, 1 + momentum - gain, load(own, i))
            store(before, i, add_scaled(total, -momentum, load(before, i)))
