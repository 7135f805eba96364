"""Diffusion maps and Laplacian eigenmaps for scikit-learn, with a true ``transform``."""

from sklearn_tame import exceptions as exceptions
from sklearn_tame._alignment.alignment import AlignedEmbedding
from sklearn_tame._analysis.bounds import ErrorBounds
from sklearn_tame._analysis.geometry import kernel_distance
from sklearn_tame._cluster.clustering import DiffusionClustering
from sklearn_tame._core.bandwidth.rule import heat_time_schedule
from sklearn_tame._core.storage.migrations import provide_names as _provide_format1_names
from sklearn_tame._core.storage.persistence import _new_instance as _new_instance
from sklearn_tame._embedding.diffusion_map import TameDiffusionMap
from sklearn_tame._embedding.graph_laplacian import NormalizedGraphLaplacianEmbedding
from sklearn_tame._embedding.point_cloud import PointCloudLaplacian
from sklearn_tame._layout.layout import DiffusionLayout
from sklearn_tame._learners.classifier import ManifoldClassifier
from sklearn_tame._learners.regressor import ManifoldRegressor
from sklearn_tame._supervised.embedding import SupervisedDiffusionMap
from sklearn_tame._trajectory.trajectory import DiffusionTrajectory
from sklearn_tame._tuning.search import TameDiffusionMapCV
from sklearn_tame._version import __version__

__all__ = [
    "AlignedEmbedding",
    "DiffusionClustering",
    "DiffusionLayout",
    "DiffusionTrajectory",
    "ErrorBounds",
    "ManifoldClassifier",
    "ManifoldRegressor",
    "NormalizedGraphLaplacianEmbedding",
    "PointCloudLaplacian",
    "SupervisedDiffusionMap",
    "TameDiffusionMap",
    "TameDiffusionMapCV",
    "__version__",
    "heat_time_schedule",
    "kernel_distance",
]

_provide_format1_names(globals())
