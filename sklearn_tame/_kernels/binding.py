"""Choose the implementation of a kernel."""

import numpy as np
import scipy.sparse as sp

from sklearn_tame._kernels.definition import Centers, Kernel
from sklearn_tame._kernels.gaussian import GaussianKernel
from sklearn_tame._kernels.graph import GraphKernel
from sklearn_tame._kernels.local import LocalKernel
from sklearn_tame._kernels.pairwise import PairwiseKernel
from sklearn_tame._kernels.stored import KernelMatrix
from sklearn_tame._kernels.tiled import TiledKernel
from sklearn_tame._threads import Workers
from sklearn_tame._typing import Matrix


def is_plain_gaussian(kernel: Kernel, X: Matrix) -> bool:
    return (
        kernel.function == "rbf"
        and kernel.metric == "euclidean"
        and not (kernel.is_local or sp.issparse(X))
    )


def bind(
    kernel: Kernel, centers: Centers, cutoff: float = TiledKernel.cutoff, dtype: type = np.float64
) -> TiledKernel:
    """Fix the kernel's second argument. Only the Gaussian trades accuracy for speed."""
    if kernel.is_graph:
        return GraphKernel(kernel, centers)
    if kernel.is_local:
        return LocalKernel(kernel, centers)
    if is_plain_gaussian(kernel, centers.points):
        return GaussianKernel(kernel, centers, cutoff, dtype)
    return PairwiseKernel(kernel, centers)


def training_matrix(
    kernel: Kernel,
    centers: Centers,
    X: Matrix,
    workers: Workers,
    cutoff: float = TiledKernel.cutoff,
) -> tuple[TiledKernel, KernelMatrix]:
    """Return the kernel bound to the centers, whose rows X holds, and K(centers, centers)."""
    tiled, graph = bind(kernel, centers, cutoff), None
    if isinstance(tiled, LocalKernel | GraphKernel):
        if kernel.is_local and centers.scales is None and centers.radii is None:
            tiled.measure_centers(X, workers)
        graph = tiled.graph(X, workers)
    return tiled, KernelMatrix(tiled, X, workers, graph)
