"""Read the ends as users give them: rows, groups of rows, either by name, or a count."""

from collections.abc import Mapping
from numbers import Integral

import numpy as np

from sklearn_tame._analysis.pseudotime import read_positions
from sklearn_tame._core.runtime.arrays import Array, Data
from sklearn_tame._core.runtime.parameters import require_count


def read_terminals(terminals: Data, roots: Array, n_rows: int) -> list[Array] | int | None:
    """Return the positions of each end's rows, or else the number of ends to find, if any."""
    if terminals is None or isinstance(terminals, Integral):
        require_count("terminals", terminals, 1, None)
        return None if terminals is None else int(terminals)
    is_listed = np.iterable(terminals) and not isinstance(terminals, str | Mapping | set)
    if isinstance(terminals, Mapping) and terminals:
        groups = [
            np.unique(read_positions(f"terminals[{name!r}]", each, n_rows))
            for name, each in terminals.items()
        ]
    elif is_listed and any(np.ndim(each) for each in terminals):
        groups = [np.unique(read_positions("terminals", each, n_rows)) for each in terminals]
    else:
        groups = list(read_positions("terminals", terminals, n_rows)[:, None])
    positions, counts = np.unique(np.concatenate([np.unique(roots), *groups]), return_counts=True)
    if (counts > 1).any():
        raise ValueError(
            "terminals must be different rows, none of them a root. These positions stand twice: "
            f"{positions[counts > 1][:10].tolist()}."
        )
    return groups
