"""Check a kernel's settings against one another, and build it."""

from copy import deepcopy
from typing import Any

from sklearn_tame._core.kernels.families import (
    POWERS,
    CallableKernel,
    DistanceKernel,
    NeighborKernel,
    PrecomputedKernel,
    ProductKernel,
)
from sklearn_tame._core.kernels.kernel import Kernel
from sklearn_tame._core.neighbors.margin import TAPER
from sklearn_tame._core.neighbors.metric import Metric
from sklearn_tame._core.runtime.parameters import require_number, require_option, require_type

_KERNEL_PARAMS = {
    "linear": (),
    "cosine": (),
    "precomputed": (),
    "poly": ("degree", "gamma", "coef0"),
}
# An adaptive bandwidth is the distance to this neighbor.
_ADAPTIVE_RANK = 8
# Fewer give sharper pictures of classes, and more keep a sheet or a lineage in one piece.
_NEIGHBORS = 10
# Ten neighbors break a curve at a chance gap about once in 5,000 rows, and these never do.
CURVE_NEIGHBORS = 24
# Graphs number their rows with 32 bits.
MOST_NEIGHBORS = 2**31 - 1


def make_kernel(
    function: Any,
    params: Any,
    metric: Any = "euclidean",
    bandwidth: Any = "auto",
    bandwidth_scale: Any = 1.0,
    n_neighbors: Any = None,
) -> Kernel:
    """Return the kernel, with its bandwidth still to be set."""
    require_option(
        "kernel", function, [*POWERS, "nearest_neighbors", *_KERNEL_PARAMS], or_callable=True
    )
    require_type("kernel_params", params, (dict, type(None)), "a dict or None")
    if not callable(metric):
        require_type("metric", metric, (str,), "the name of a metric or a callable")
    rules = ["auto", "median", "adaptive"]
    require_number("bandwidth", bandwidth, 0, exclusive=True, otherwise=rules)
    require_number("bandwidth_scale", bandwidth_scale, 0, exclusive=True)
    require_number("n_neighbors", n_neighbors, 2, MOST_NEIGHBORS, integer=True, otherwise=[None])
    # A fitted model must not change when the user's objects do.
    function, metric, given = deepcopy((function, metric, params or {}))
    if function == "nearest_neighbors":
        return _neighbor_kernel(given, metric, bandwidth, n_neighbors)
    kernel: Kernel
    count = n_neighbors and int(n_neighbors)
    if callable(function):
        kernel = CallableKernel(function, Metric.named(metric, {}), count, params=given)
    elif function in POWERS:
        rank = _ADAPTIVE_RANK if bandwidth == "adaptive" else None
        kernel = DistanceKernel(function, Metric.named(metric, given), count, scale_rank=rank)
    elif function == "precomputed":
        kernel = PrecomputedKernel(function, Metric.named(metric, {}))
    else:
        kernel = ProductKernel(function, Metric.named(metric, {}), count, params=given)

    def refuse(name: str, value: Any, reason: str) -> None:
        raise ValueError(f"kernel={function!r} cannot be combined with {name}={value!r}: {reason}.")

    if not kernel.has_bandwidth:
        if bandwidth != "auto":
            refuse("bandwidth", bandwidth, "only 'rbf' and 'exponential' have a bandwidth")
        if bandwidth_scale != 1:
            refuse("bandwidth_scale", bandwidth_scale, "only 'rbf' and 'exponential' have one")
        if metric == "precomputed":
            refuse("metric", metric, "only 'rbf' and 'exponential' are functions of a distance")
        if kernel.metric.name != "euclidean" and n_neighbors is None:
            refuse("metric", metric, "this kernel reads no distances, unless n_neighbors is set")
    if function == "precomputed" and n_neighbors is not None:
        refuse("n_neighbors", n_neighbors, "there are no distances. Pass a sparse matrix instead")
    if kernel.has_bandwidth and params and kernel.metric.name in ("euclidean", "precomputed"):
        refuse("kernel_params", params, "set its width with bandwidth")
    known = _KERNEL_PARAMS.get(function) if isinstance(function, str) else None
    if known is not None and not set(given) <= set(known):
        refuse("kernel_params", params, f"it takes {', '.join(known) or 'no parameters'}")
    return kernel


def _neighbor_kernel(params: dict, metric: Any, bandwidth: Any, n_neighbors: Any) -> Kernel:
    """Return the adaptive Gaussian on a neighbor graph, with its weak link."""
    link = params.pop("link", "auto")
    require_number("kernel_params['link']", link, 0, 0.5, otherwise=["auto"])
    if params and metric in ("euclidean", "l2", "precomputed"):
        raise ValueError(
            f"kernel='nearest_neighbors' cannot be combined with kernel_params={params!r}: it "
            "takes link, and the parameters of its metric."
        )
    kernel = NeighborKernel(
        metric=Metric.named(metric, params),
        scale_rank=1 if bandwidth in ("auto", "adaptive") else None,
        link=None if link == "auto" else float(link),
        margin=TAPER,
        curve_neighbors=None if n_neighbors else CURVE_NEIGHBORS,
    )
    return kernel.with_neighbors(int(n_neighbors or _NEIGHBORS))
