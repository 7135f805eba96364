"""Choose the implementation of a kernel."""

import numpy as np
import scipy.sparse as sp

from sklearn_tame._core.kernels.kernel import Centers, Kernel
from sklearn_tame._core.kernels.operators.bound import BoundKernel
from sklearn_tame._core.kernels.operators.interface import FULL, Precision
from sklearn_tame._core.kernels.operators.linked import LinkedKernel
from sklearn_tame._core.kernels.operators.sparse import CutKernel, GraphKernel
from sklearn_tame._core.kernels.operators.tiled import TiledKernel
from sklearn_tame._core.neighbors.metric import Metric
from sklearn_tame._core.runtime.arrays import Matrix
from sklearn_tame._core.runtime.compiled import DENSE_ROWS

_COMPILED_METRICS = (Metric(), Metric("manhattan"))


def bind(
    kernel: Kernel, centers: Centers, precision: Precision = FULL, n_queries: float = np.inf
) -> BoundKernel:
    """Fix the kernel's second argument, for about so many rows as its first."""
    if kernel.is_graph:
        return GraphKernel(kernel, centers, FULL)
    bound: BoundKernel
    if kernel.n_neighbors:
        bound = (CutKernel if kernel.link == 0 else LinkedKernel)(kernel, centers, FULL)
    else:
        bound = _tiled(kernel, centers, precision, n_queries)
    bound.n_queries = n_queries
    return bound


def bind_points(kernel: Kernel, points: Matrix, precision: Precision = FULL) -> TiledKernel:
    """Do the same for a kernel that depends on its two arguments alone."""
    return _tiled(kernel, Centers(points), precision, np.inf)


def _tiled(kernel: Kernel, centers: Centers, precision: Precision, n_queries: float) -> TiledKernel:
    is_large = max(n_queries, centers.points.shape[0]) > DENSE_ROWS
    is_dense = not sp.issparse(centers.points)
    if is_large and is_dense and kernel.has_bandwidth and kernel.metric in _COMPILED_METRICS:
        from sklearn_tame._core.kernels.operators.compiled import CompiledKernel

        return CompiledKernel(kernel, centers, precision)
    return TiledKernel(kernel, centers, precision)
