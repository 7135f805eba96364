"""How a job uses a transformer as its basis. Nothing else reaches inside a transformer."""

from copy import copy
from dataclasses import replace
from typing import Any, cast

from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags, get_tags

from sklearn_tame._core.data.rows import Rows
from sklearn_tame._core.fitting.fit import Fit, Settings
from sklearn_tame._core.inputs import copy_input_names
from sklearn_tame._core.kernels.kernel import Kernel
from sklearn_tame._core.kernels.options import make_kernel
from sklearn_tame._core.parameters import require_type
from sklearn_tame._core.spectrum import Spectrum
from sklearn_tame._embedding.eigenfunctions import EigenfunctionTransformer


class SelfTuning:
    """Marks a transformer whose ``best_estimator_`` holds the fitted spectrum."""

    best_estimator_: Any


def clone_basis(basis: Any, default: Any = None) -> Any:
    kinds = (EigenfunctionTransformer, SelfTuning, type(None))
    names = "TameDiffusionMap, TameDiffusionMapCV, NormalizedGraphLaplacianEmbedding"
    require_type("basis", basis, kinds, f"a {names}, PointCloudLaplacian or None")
    return default if basis is None else clone(basis)


def kernel_of(basis: Any) -> Kernel:
    """Check the settings of a basis, and return the kernel that says how to read X."""
    if isinstance(basis, SelfTuning):
        return make_kernel("rbf", None, cast(Any, basis).metric)
    basis._check_settings()
    return basis._kernel()


def fit_basis(basis: Any, rows: Rows, reader: BaseEstimator) -> list[Warning]:
    """Fit on rows that another estimator has read, and return the warnings."""
    basis._forget_fit()
    copy_input_names(reader, basis)
    return basis._fit_rows(rows)


def spectrum_of(basis: Any) -> Spectrum:
    return _fitted(basis)._spectrum


def columns_of(basis: Any, rows: Rows | None = None) -> Any:
    """Return the columns at some rows, or at the training rows, whatever ``set_output`` says."""
    return _fitted(basis)._own_embedding() if rows is None else _fitted(basis)._embed(rows)


def eigenproblem_of(basis: EigenfunctionTransformer, rows: Rows) -> Settings:
    return basis._full_settings(kernel_of(basis), rows)


def with_solution(basis: EigenfunctionTransformer, found: Fit, rows: Rows) -> Any:
    """Return a fitted copy, from a solution of its eigenproblem that others may share."""
    fitted, psi = copy(basis), found.solution.psi
    fitted._store_fit(found._replace(solution=replace(found.solution, psi=copy(psi))), rows)
    fitted.n_features_in_ = rows.X.shape[1]
    return fitted


def with_input_tags(tags: Tags, basis: Any) -> Tags:
    """Say that a job takes the input that its basis takes."""
    tags.input_tags.sparse = True
    if isinstance(basis, BaseEstimator):
        tags.input_tags = get_tags(basis).input_tags
    return tags


def _fitted(basis: Any) -> Any:
    return basis.best_estimator_ if isinstance(basis, SelfTuning) else basis
