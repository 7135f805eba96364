"""Check a kernel's settings against one another, and build it."""

from typing import Any

from sklearn_tame._kernels.definition import KERNEL_NAMES, Kernel
from sklearn_tame._parameters import require_number, require_option, require_type

_KERNEL_PARAMS = {
    "linear": (),
    "cosine": (),
    "precomputed": (),
    "poly": ("degree", "gamma", "coef0"),
}


def make_kernel(
    function: Any,
    params: Any,
    metric: Any = "euclidean",
    bandwidth: Any = "auto",
    bandwidth_scale: Any = 1.0,
    n_neighbors: Any = None,
) -> Kernel:
    """Return the kernel, with its bandwidth still to be set."""
    require_option("kernel", function, KERNEL_NAMES, or_callable=True)
    require_type("kernel_params", params, (dict, type(None)), "a dict or None")
    if not callable(metric):
        require_type("metric", metric, (str,), "the name of a metric or a callable")
    rules = ["auto", "median", "adaptive"]
    require_number("bandwidth", bandwidth, 0, exclusive=True, otherwise=rules)
    require_number("bandwidth_scale", bandwidth_scale, 0, exclusive=True)
    require_number("n_neighbors", n_neighbors, 2, integer=True, otherwise=[None])
    kernel = Kernel(
        function,
        dict(params or {}),
        "euclidean" if metric == "l2" else metric,
        adaptive=bandwidth == "adaptive",
        n_neighbors=n_neighbors and int(n_neighbors),
    )

    def refuse(name: str, value: Any, reason: str) -> None:
        raise ValueError(f"kernel={function!r} cannot be combined with {name}={value!r}: {reason}.")

    if not kernel.has_bandwidth:
        if bandwidth != "auto":
            refuse("bandwidth", bandwidth, "only 'rbf' and 'exponential' have a bandwidth")
        if bandwidth_scale != 1:
            refuse("bandwidth_scale", bandwidth_scale, "only 'rbf' and 'exponential' have one")
        if metric == "precomputed":
            refuse("metric", metric, "only 'rbf' and 'exponential' are functions of a distance")
        if kernel.metric != "euclidean" and n_neighbors is None:
            refuse("metric", metric, "this kernel reads no distances, unless n_neighbors is set")
    if function == "precomputed" and n_neighbors is not None:
        refuse("n_neighbors", n_neighbors, "there are no distances. Pass a sparse matrix instead")
    if kernel.has_bandwidth and params and kernel.metric in ("euclidean", "precomputed"):
        refuse("kernel_params", params, "set its width with bandwidth")
    known = _KERNEL_PARAMS.get(function) if isinstance(function, str) else None
    if known is not None and not set(kernel.params) <= set(known):
        refuse("kernel_params", params, f"it takes {', '.join(known) or 'no parameters'}")
    return kernel
