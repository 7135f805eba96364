"""Choose the implementation of a kernel."""

from typing import cast

import numpy as np
import scipy.sparse as sp

from sklearn_tame._core.kernels.kernel import Centers, Kernel
from sklearn_tame._core.kernels.operators.blocked import BlockedKernel
from sklearn_tame._core.kernels.operators.bound import BoundKernel
from sklearn_tame._core.kernels.operators.interface import FULL, Precision
from sklearn_tame._core.kernels.operators.linked import LinkedKernel
from sklearn_tame._core.kernels.operators.sparse import CutKernel, GraphKernel
from sklearn_tame._core.kernels.operators.tiled import TiledKernel
from sklearn_tame._core.neighbors.metric import Metric
from sklearn_tame._core.runtime.arrays import Matrix
from sklearn_tame._core.runtime.compiled import DENSE_ROWS

_BLOCKED_METRICS = (Metric(), Metric("manhattan"))


def bind(
    kernel: Kernel, centers: Centers, precision: Precision = FULL, n_queries: float = np.inf
) -> BoundKernel:
    """Fix the kernel's second argument, for about so many rows as its first."""
    if kernel.is_graph:
        return GraphKernel(kernel, centers, FULL, n_queries)
    if kernel.n_neighbors:
        return (CutKernel if kernel.link == 0 else LinkedKernel)(kernel, centers, FULL, n_queries)
    is_large = max(n_queries, centers.points.shape[0]) > DENSE_ROWS
    is_plain = kernel.has_bandwidth and kernel.metric in _BLOCKED_METRICS
    is_blocked = is_large and is_plain and not sp.issparse(centers.points)
    return (BlockedKernel if is_blocked else TiledKernel)(kernel, centers, precision, n_queries)


def bind_points(
    kernel: Kernel, points: Matrix, precision: Precision = FULL, n_queries: float = np.inf
) -> TiledKernel:
    """Do the same for a kernel that depends on its two arguments alone."""
    return cast(TiledKernel, bind(kernel, Centers(points), precision, n_queries))
