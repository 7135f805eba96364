"""Choose the implementation of a kernel."""

import scipy.sparse as sp

from sklearn_tame._core.kernels.kernel import Centers, Kernel
from sklearn_tame._core.kernels.operators.bound import BoundKernel
from sklearn_tame._core.kernels.operators.gaussian import GaussianKernel
from sklearn_tame._core.kernels.operators.interface import FULL, Precision
from sklearn_tame._core.kernels.operators.linked import LinkedKernel
from sklearn_tame._core.kernels.operators.manhattan import ManhattanKernel
from sklearn_tame._core.kernels.operators.sparse import CutKernel, GraphKernel
from sklearn_tame._core.kernels.operators.tiled import PairwiseKernel, TiledKernel
from sklearn_tame._core.neighbors.metric import Metric
from sklearn_tame._core.runtime.arrays import Matrix


def bind(kernel: Kernel, centers: Centers, precision: Precision = FULL) -> BoundKernel:
    """Fix the kernel's second argument."""
    if kernel.is_graph:
        return GraphKernel(kernel, centers, FULL)
    if kernel.n_neighbors:
        return (CutKernel if kernel.link == 0 else LinkedKernel)(kernel, centers, FULL)
    return _tiled(kernel, centers, precision)


def bind_points(kernel: Kernel, points: Matrix, precision: Precision = FULL) -> TiledKernel:
    """Fix the second argument of a kernel that depends on its two arguments alone."""
    return _tiled(kernel, Centers(points), precision)


def _tiled(kernel: Kernel, centers: Centers, precision: Precision) -> TiledKernel:
    is_dense = not sp.issparse(centers.points)
    if is_dense and kernel.is_gaussian:
        return GaussianKernel(kernel, centers, precision)
    if is_dense and kernel.has_bandwidth and kernel.metric == Metric("manhattan"):
        return ManhattanKernel(kernel, centers, precision)
    return PairwiseKernel(kernel, centers, precision)
