"""How a job uses a transformer as its basis. Nothing else reaches inside a transformer."""

from copy import copy
from dataclasses import replace
from typing import Any, cast

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags, get_tags

from sklearn_tame._analysis.support import Support
from sklearn_tame._core.data.inputs import copy_input_names, require_same_input
from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.data.validation import is_out_of_core
from sklearn_tame._core.graph.copies import DEPTH
from sklearn_tame._core.graph.graph import graph_of, has_distances, without_rows
from sklearn_tame._core.graph.strays import Strays
from sklearn_tame._core.kernels.kernel import Kernel
from sklearn_tame._core.kernels.options import make_kernel
from sklearn_tame._core.runtime.arrays import Array
from sklearn_tame._core.runtime.parameters import require_type
from sklearn_tame._core.runtime.threads import threads_of
from sklearn_tame._core.solvers.fitting.fit import STRAY_SAMPLE, Fit, Settings
from sklearn_tame._core.spectrum.fitted import Spectrum, TrainingRows
from sklearn_tame._embedding.eigenfunctions import EigenfunctionTransformer
from sklearn_tame._embedding.kernel_base import KernelTransformer


class SelfTuning:
    """Marks a transformer whose ``best_estimator_`` holds the fitted spectrum."""

    best_estimator_: Any


def clone_basis(basis: Any, default: Any = None) -> Any:
    """Return a basis to fit. A frozen one is fitted already, and stays as it is."""
    kinds = (EigenfunctionTransformer, SelfTuning, type(None))
    names = "TameDiffusionMap, TameDiffusionMapCV, NormalizedGraphLaplacianEmbedding"
    require_type("basis", unfrozen(basis), kinds, f"a {names}, PointCloudLaplacian or None")
    return default if basis is None else clone(basis)


def is_frozen(basis: Any) -> bool:
    return isinstance(basis, FrozenEstimator)


def unfrozen(basis: Any) -> Any:
    return basis.estimator if is_frozen(basis) else basis


def kernel_of(basis: Any) -> Kernel:
    """Check the settings of a basis, and return the kernel that says how to read X."""
    if is_frozen(basis):
        return fitted_kernel(basis)
    if isinstance(basis, SelfTuning):
        return make_kernel("rbf", None, cast(Any, basis).metric)
    basis._check_settings()
    return basis._kernel()


def rows_for(
    basis: Any, rows: Rows, seed: int, required: Array | None = None
) -> tuple[Rows, Array]:
    """Return the rows on which a job fits, and their numbers: all, or a sample in memory."""
    kernel = kernel_of(basis)
    if kernel.is_precomputed or not (kernel.is_local and is_out_of_core(rows.X)):
        return rows, np.arange(rows.n_rows)
    sample = rows.for_graph(seed, required)
    X, weights, numbers = sample.positive()
    return Rows(X.astype(rows.output_dtype), weights * sample.total_weight), numbers


def fit_basis(basis: Any, rows: Rows, reader: BaseEstimator | None) -> list[Warning]:
    """Fit on rows that another estimator has read, or has made, and return the warnings."""
    if is_frozen(basis):
        require_same_input(reader, basis.estimator)
        return []
    basis._forget_fit()
    if reader is None:
        basis.n_features_in_ = rows.X.shape[-1]
    else:
        copy_input_names(reader, basis)
    with threads_of(basis):
        return basis._fit_rows(rows)


def spectrum_of(basis: Any, rows: Rows | None = None) -> Spectrum:
    """Return the fitted spectrum. That of a frozen basis is carried to the job's own rows."""
    spectrum = _fitted(basis)._spectrum
    if rows is None or not is_frozen(basis):
        return spectrum
    training = TrainingRows((rows.X, rows.weights), {"rows": rows})
    return replace(spectrum, embedding=columns_of(basis, rows), training=training)


def fitted_kernel(basis: Any) -> Kernel:
    return _fitted(basis)._fitted_kernel


def columns_of(basis: Any, rows: Rows | None = None) -> Any:
    """Return the columns at some rows, or at the training rows, whatever ``set_output`` says."""
    return _fitted(basis)._own_embedding() if rows is None else _fitted(basis)._embed(rows)


def support_of(basis: Any) -> Support:
    return _fitted(basis)._support()


def finish_fit(basis: Any, rows: Rows, found: list[Warning]) -> None:
    _fitted(basis)._finish(rows, found)


def eigenproblem_of(basis: EigenfunctionTransformer, rows: Rows) -> Settings:
    basis._check_settings()
    return basis._settings(rows)


def with_solution(basis: EigenfunctionTransformer, found: Fit, rows: Rows) -> Any:
    """Return a fitted copy, from a solution of its eigenproblem that others may share."""
    fitted = copy(basis)
    psi = found.solution.psi
    fitted._store_fit(found._replace(solution=replace(found.solution, psi=copy(psi))), rows)
    fitted.n_features_in_ = rows.X.shape[1]
    return fitted


def graph_kernel(basis: Any, rows: Rows) -> Kernel:
    """Return the kernel under which a basis would search these rows for neighbors."""
    kernel = kernel_of(basis)
    if isinstance(basis, KernelTransformer):
        kernel = eigenproblem_of(basis, rows).problem.kernel
    return kernel.with_metric_scales(rows)


def require_default_metric(basis: Any, metric: Any) -> None:
    if basis is not None and metric != "euclidean":
        raise ValueError(
            f"metric={metric!r} is for the default basis, and cannot be combined with a given one. "
            "Set the metric of basis instead."
        )


def with_input_tags(tags: Tags, basis: Any, metric: Any = "euclidean") -> Tags:
    """Say that a job takes the input that its basis takes, or else its metric."""
    tags.input_tags.sparse = True
    tags.input_tags.pairwise = tags.input_tags.positive_only = metric == "precomputed"
    tags.input_tags.allow_nan |= metric == "nan_euclidean"
    if isinstance(basis, BaseEstimator):
        tags.input_tags = get_tags(basis).input_tags
    return tags


def _fitted(basis: Any) -> Any:
    basis = unfrozen(basis)
    return basis.best_estimator_ if isinstance(basis, SelfTuning) else basis


def without_strays(basis: Any, rows: Rows, hubs_too: bool = False) -> Rows:
    """Leave out the rows that would decide a job's answers for all the others."""
    if is_frozen(basis):
        return rows
    kernel = graph_kernel(basis, rows)
    has_graph = kernel.is_local or kernel.is_precomputed
    searched = rows if has_graph else rows.thinned(STRAY_SAMPLE)
    graph = graph_of(searched, kernel, kernel.highest_rank)
    is_odd = Strays(graph).of_points()
    if hubs_too and has_distances(kernel):
        is_odd |= graph.hubs(kernel.n_neighbors or DEPTH)
    return without_rows(rows, np.flatnonzero(graph.points.at_rows(is_odd)))
