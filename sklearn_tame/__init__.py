"""Diffusion maps and Laplacian eigenmaps for scikit-learn, with a true ``transform``."""

from sklearn_tame._analysis.bounds import ErrorBounds
from sklearn_tame._analysis.geometry import kernel_distance
from sklearn_tame._bandwidth.rule import heat_time_schedule
from sklearn_tame._estimators.clustering import DiffusionClustering
from sklearn_tame._estimators.diffusion_map import TameDiffusionMap
from sklearn_tame._estimators.diffusion_map_cv import TameDiffusionMapCV
from sklearn_tame._estimators.graph_laplacian import NormalizedGraphLaplacianEmbedding
from sklearn_tame._estimators.manifold_classifier import ManifoldClassifier
from sklearn_tame._estimators.manifold_regressor import ManifoldRegressor
from sklearn_tame._estimators.point_cloud import PointCloudLaplacian
from sklearn_tame._format1 import provide_names as _provide_format1_names
from sklearn_tame._version import __version__

__all__ = [
    "DiffusionClustering",
    "ErrorBounds",
    "ManifoldClassifier",
    "ManifoldRegressor",
    "NormalizedGraphLaplacianEmbedding",
    "PointCloudLaplacian",
    "TameDiffusionMap",
    "TameDiffusionMapCV",
    "__version__",
    "heat_time_schedule",
    "kernel_distance",
]

_provide_format1_names(globals())
