"""What ``TameDiffusionMapCV`` tries when it is given no grid."""

from typing import Any

# The first candidate wins unless another beats it by this much. A neighbor kernel is built from
# the very neighbors that "neighbors" counts, so it starts a little ahead even on pure noise.
TIES = {"neighbors": 0.035, "labels": 0.01, "geodesic": 0.01}
# (n_neighbors, bandwidth_scale). Narrow weights sharpen the borders between classes.
_GRAPHS = [(5, 0.6), (8, 0.6), (15, 0.45)]
# With more columns than this, the leading ones include a sheet's second coordinate anyway.
_FEW_COLUMNS = 5


def default_grid(n_components: int, is_lazy: bool) -> list[dict[str, Any]]:
    """Return the candidates, with the estimator's own defaults first."""
    walk = {"normalization": "random_walk"}
    grid: list[dict[str, Any]] = [
        {},
        {"t": 0.5},  # halfway to whitened components
        {"kernel": "exponential", "bandwidth": "median", "bandwidth_scale": 4.0},
    ]
    if 1 < n_components <= _FEW_COLUMNS:
        grid.append(walk | {"select": "independent"})
    if not is_lazy:  # a neighbor graph needs all the rows in one place
        near = walk | {"kernel": "nearest_neighbors"}
        grid += [near | {"n_neighbors": k, "bandwidth_scale": scale} for k, scale in _GRAPHS]
    return grid
