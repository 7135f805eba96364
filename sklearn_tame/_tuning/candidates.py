"""What ``TameDiffusionMapCV`` tries when it is given no grid."""

from typing import Any

from sklearn_tame._core.data.rows import Rows

# The first candidate wins unless another beats it by this much. A neighbor kernel is built from
# the very neighbors that "neighbors" counts, so it starts a little ahead even on pure noise.
TIES = {"neighbors": 0.035, "labels": 0.01, "geodesic": 0.01}
# Among more rows, sparse graphs cut off a few near copies that the search's sample would not show.
_MANY_ROWS = 10_000
# With more columns than this, the leading ones include a sheet's second coordinate anyway.
_FEW_COLUMNS = 5


def default_grid(n_components: int, rows: Rows) -> list[dict[str, Any]]:
    """Return the candidates, with the estimator's own defaults first."""
    walk = {"normalization": "random_walk"}
    grid: list[dict[str, Any]] = [
        {},
        {"t": 0.5},  # halfway to whitened components
        {"kernel": "exponential", "bandwidth": "median", "bandwidth_scale": 4.0},
    ]
    if 1 < n_components <= _FEW_COLUMNS:
        # Without alpha, ripples in the density mix a sheet's width with a harmonic of its length.
        grid.append(walk | {"select": "independent", "alpha": 1.0})
    near = walk | {"kernel": "nearest_neighbors", "bandwidth_scale": 0.6}
    if rows.n_positive <= _MANY_ROWS:
        # Few neighbors and narrow weights sharpen the borders between classes.
        grid += [
            near | {"n_neighbors": 5},
            near | {"n_neighbors": 8},
            near | {"n_neighbors": 8, "bandwidth_scale": 0.45, "kernel_params": {"link": 0.001}},
        ]
    # This graph stays whole where those spend their first column on a few rows.
    return [*grid, near | {"n_neighbors": 15}]
